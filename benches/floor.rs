//! The benchmark's floor: a FUSE filesystem that passes each request to a folder and does nothing else.
//!
//! It has no policy, log, history or locks, lets the kernel cache everything for good, and never sleeps while requests
//! keep coming. Like treeguard, it sees each `open`, and each write before that returns.
//!
//! Usage: `floor FOLDER MOUNT_POINT`

use fuser::*;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{self as disk, AtFlags, Mode, OFlags};
use rustix::io::Result;
use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

const FOREVER: Duration = Duration::from_secs(86_400);
const LOOKOUT: Duration = Duration::from_micros(100);

static DEVICE: OnceLock<OwnedFd> = OnceLock::new();

/// A node's ID is its inode number, and a handle's is its descriptor.
#[derive(Default)]
struct Tables {
    folders: FxHashMap<u64, Arc<OwnedFd>>,
    names: FxHashMap<u64, (Arc<OwnedFd>, OsString)>,
    handles: FxHashMap<u64, OwnedFd>,
    listing: (u64, Vec<OsString>),
    buffer: Vec<u8>,
}

struct Floor(Mutex<Tables>);

fn attr(ino: u64, stat: &disk::Stat) -> FileAttr {
    let time = |seconds, nanos| UNIX_EPOCH + Duration::new(seconds as u64, nanos as u32);
    FileAttr {
        ino: INodeNo(ino),
        size: stat.st_size as u64,
        blocks: stat.st_blocks as u64,
        atime: time(stat.st_atime, stat.st_atime_nsec),
        mtime: time(stat.st_mtime, stat.st_mtime_nsec),
        ctime: time(stat.st_ctime, stat.st_ctime_nsec),
        crtime: UNIX_EPOCH,
        kind: match disk::FileType::from_raw_mode(stat.st_mode) {
            disk::FileType::Directory => FileType::Directory,
            disk::FileType::Symlink => FileType::Symlink,
            _ => FileType::RegularFile,
        },
        perm: stat.st_mode as u16 & 0o7777,
        nlink: stat.st_nlink as _,
        uid: stat.st_uid,
        gid: stat.st_gid,
        rdev: 0,
        blksize: 4096,
        flags: 0,
    }
}

impl Tables {
    fn folder(&self, ino: INodeNo) -> &Arc<OwnedFd> {
        &self.folders[&ino.0]
    }

    fn enter(&mut self, parent: INodeNo, name: &OsStr) -> Result<FileAttr> {
        let dir = self.folder(parent).clone();
        let stat = disk::statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW)?;
        let found = attr(stat.st_ino, &stat);
        if found.kind == FileType::Directory {
            self.folders.insert(stat.st_ino, disk::openat(&dir, name, OFlags::PATH, Mode::empty())?.into());
        }
        self.names.insert(stat.st_ino, (dir, name.into()));
        Ok(found)
    }

    fn attr(&self, ino: INodeNo, handle: Option<FileHandle>) -> Result<FileAttr> {
        let (dir, name) = &self.names[&ino.0];
        let by_name = || disk::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW);
        Ok(attr(ino.0, &handle.map_or_else(by_name, |handle| disk::fstat(&self.handles[&handle.0]))?))
    }

    fn keep_open(&mut self, file: OwnedFd, flags: i32) -> (FileHandle, FopenFlags) {
        let (id, mut how) = (file.as_raw_fd() as u64, FopenFlags::FOPEN_KEEP_CACHE | FopenFlags::FOPEN_NOFLUSH);
        how.set(FopenFlags::FOPEN_DIRECT_IO, flags & libc::O_ACCMODE == libc::O_WRONLY);
        self.handles.insert(id, file);
        (FileHandle(id), how)
    }
}

/// Runs the work, sends its value or its error, and looks out for the next request.
macro_rules! serve {
    ($floor:ident, $reply:ident, |$tables:ident| $work:expr, |$value:pat_param| $send:expr) => {{
        let $tables = &mut *$floor.0.lock();
        match attempt(|| $work) {
            Ok($value) => $send,
            Err(error) => $reply.error(Errno::from_i32(error.raw_os_error())),
        }
        look_out();
    }};
}

fn attempt<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    work()
}

fn look_out() {
    let (Some(device), started) = (DEVICE.get(), Instant::now()) else { return };
    while poll(&mut [PollFd::new(device, PollFlags::IN)], Some(&Timespec::default())) == Ok(0)
        && started.elapsed() < LOOKOUT
    {
        std::thread::yield_now();
    }
}

fn for_disk(flags: i32) -> OFlags {
    OFlags::from_bits_retain(flags as u32) & (OFlags::ACCMODE | OFlags::TRUNC)
}

fn timespec(time: Option<TimeOrNow>) -> Timespec {
    match time {
        Some(TimeOrNow::SpecificTime(time)) => {
            time.duration_since(UNIX_EPOCH).unwrap_or_default().try_into().unwrap_or_default()
        }
        Some(TimeOrNow::Now) => Timespec { tv_sec: 0, tv_nsec: disk::UTIME_NOW },
        None => Timespec { tv_sec: 0, tv_nsec: disk::UTIME_OMIT },
    }
}

impl Floor {
    fn make(&self, parent: INodeNo, name: &OsStr, reply: ReplyEntry, make: impl FnOnce(&Tables) -> Result<()>) {
        serve!(self, reply, |it| make(it).and_then(|()| it.enter(parent, name)), |found| reply.entry(
            &FOREVER,
            &found,
            Generation(0)
        ));
    }

    fn remove(&self, parent: INodeNo, name: &OsStr, flags: AtFlags, reply: ReplyEmpty) {
        serve!(self, reply, |it| disk::unlinkat(it.folder(parent), name, flags), |()| reply.ok());
    }
}

impl Filesystem for Floor {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> std::io::Result<()> {
        let _ = config.set_max_write(1 << 20);
        let _ = config.add_capabilities(
            InitFlags::FUSE_DO_READDIRPLUS
                | InitFlags::FUSE_ATOMIC_O_TRUNC
                | InitFlags::FUSE_PARALLEL_DIROPS
                | InitFlags::FUSE_CACHE_SYMLINKS
                | InitFlags::FUSE_HANDLE_KILLPRIV_V2,
        );
        Ok(())
    }

    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        // Node 0 is an absent name that the kernel may remember.
        let absent = |it: &Tables| it.attr(INodeNo::ROOT, None).map(|any| FileAttr { ino: INodeNo(0), ..any });
        static ABSENT: OnceLock<Result<FileAttr>> = OnceLock::new();
        serve!(self, reply, |it| it.enter(parent, name).or_else(|_| *ABSENT.get_or_init(|| absent(it))), |found| reply
            .entry(&FOREVER, &found, Generation(0)));
    }

    fn forget(&self, _: &Request, _: INodeNo, _: u64) {
        look_out();
    }

    fn batch_forget(&self, _: &Request, _: &[Forget]) {
        look_out();
    }

    fn getattr(&self, _: &Request, ino: INodeNo, handle: Option<FileHandle>, reply: ReplyAttr) {
        serve!(self, reply, |it| it.attr(ino, handle), |found| reply.attr(&FOREVER, &found));
    }

    fn setattr(
        &self, _: &Request, ino: INodeNo, mode: Option<u32>, _: Option<u32>, _: Option<u32>, size: Option<u64>,
        atime: Option<TimeOrNow>, mtime: Option<TimeOrNow>, _: Option<SystemTime>, handle: Option<FileHandle>,
        _: Option<SystemTime>, _: Option<SystemTime>, _: Option<SystemTime>, _: Option<BsdFileFlags>, _: bool,
        reply: ReplyAttr,
    ) {
        let set = |it: &Tables| {
            let (dir, name) = &it.names[&ino.0];
            if let Some(mode) = mode {
                disk::chmodat(dir, name, Mode::from_raw_mode(mode), AtFlags::empty())?;
            }
            if let Some(size) = size {
                disk::ftruncate(disk::openat(dir, name, OFlags::WRONLY, Mode::empty())?, size)?;
            }
            if atime.or(mtime).is_some() {
                let times = disk::Timestamps { last_access: timespec(atime), last_modification: timespec(mtime) };
                disk::utimensat(dir, name, &times, AtFlags::SYMLINK_NOFOLLOW)?;
            }
            it.attr(ino, handle)
        };
        serve!(self, reply, |it| set(it), |found| reply.attr(&FOREVER, &found));
    }

    fn readlink(&self, _: &Request, ino: INodeNo, reply: ReplyData) {
        let read = |(dir, name): &(Arc<OwnedFd>, OsString)| disk::readlinkat(dir, name, []);
        serve!(self, reply, |it| read(&it.names[&ino.0]), |target| reply.data(target.as_bytes()));
    }

    fn mkdir(&self, _: &Request, parent: INodeNo, name: &OsStr, mode: u32, _: u32, _: Owner, reply: ReplyEntry) {
        self.make(parent, name, reply, |it| disk::mkdirat(it.folder(parent), name, Mode::from_raw_mode(mode)));
    }

    fn symlink(&self, _: &Request, parent: INodeNo, name: &OsStr, target: &Path, _: Owner, reply: ReplyEntry) {
        self.make(parent, name, reply, |it| disk::symlinkat(target, it.folder(parent), name));
    }

    fn link(&self, _: &Request, ino: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.make(parent, name, reply, |it| {
            let (dir, old) = &it.names[&ino.0];
            disk::linkat(dir, old, it.folder(parent), name, AtFlags::empty())
        });
    }

    fn unlink(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.remove(parent, name, AtFlags::empty(), reply);
    }

    fn rmdir(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.remove(parent, name, AtFlags::REMOVEDIR, reply);
    }

    fn rename(
        &self, _: &Request, parent: INodeNo, name: &OsStr, to_parent: INodeNo, to_name: &OsStr, _: RenameFlags,
        _: Option<Owner>, reply: ReplyEmpty,
    ) {
        let rename = |it: &mut Tables| {
            disk::renameat(it.folder(parent), name, it.folder(to_parent), to_name)?;
            it.enter(to_parent, to_name)
        };
        serve!(self, reply, |it| rename(it), |_| reply.ok());
    }

    fn open(&self, _: &Request, ino: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        let open = |it: &mut Tables| {
            let (dir, name) = &it.names[&ino.0];
            let file = disk::openat(dir, name, for_disk(flags.0), Mode::empty())?;
            Ok(it.keep_open(file, flags.0))
        };
        serve!(self, reply, |it| open(it), |(handle, how)| reply.opened(handle, how));
    }

    fn create(
        &self, _: &Request, parent: INodeNo, name: &OsStr, mode: u32, _: u32, flags: i32, _: bool, _: Owner,
        reply: ReplyCreate,
    ) {
        let create = |it: &mut Tables| {
            let file =
                disk::openat(it.folder(parent), name, for_disk(flags) | OFlags::CREATE, Mode::from_raw_mode(mode))?;
            Ok((it.enter(parent, name)?, it.keep_open(file, flags)))
        };
        serve!(self, reply, |it| create(it), |(made, (handle, how))| reply.created(
            &FOREVER,
            &made,
            Generation(0),
            handle,
            how
        ));
    }

    fn read(
        &self, _: &Request, _: INodeNo, handle: FileHandle, offset: u64, size: u32, _: OpenFlags, _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let read = |it: &mut Tables| rustix::io::pread(&it.handles[&handle.0], &mut it.buffer[..size as usize], offset);
        serve!(self, reply, |it| read(it), |count| reply.data(&it.buffer[..count]));
    }

    fn write(
        &self, _: &Request, _: INodeNo, handle: FileHandle, offset: u64, data: &[u8], _: WriteFlags, _: OpenFlags,
        _: Option<LockOwner>, reply: ReplyWrite,
    ) {
        serve!(self, reply, |it| rustix::io::pwrite(&it.handles[&handle.0], data, offset), |count| reply
            .written(count as u32));
    }

    fn release(
        &self, _: &Request, _: INodeNo, handle: FileHandle, _: OpenFlags, _: Option<LockOwner>, _: bool,
        reply: ReplyEmpty,
    ) {
        serve!(self, reply, |it| Ok(it.handles.remove(&handle.0)), |_| reply.ok());
    }

    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        reply.error(Errno::ENOSYS);
    }

    fn readdirplus(&self, _: &Request, ino: INodeNo, _: FileHandle, after: u64, mut reply: ReplyDirectoryPlus) {
        let list = |it: &mut Tables, reply: &mut ReplyDirectoryPlus| {
            if after == 0 || it.listing.0 != ino.0 {
                let dir = disk::Dir::new(disk::openat(it.folder(ino), ".", OFlags::DIRECTORY, Mode::empty())?)?;
                let names = dir.flatten().map(|entry| OsStr::from_bytes(entry.file_name().to_bytes()).to_owned());
                it.listing = (ino.0, names.filter(|name| name != "." && name != "..").collect());
            }
            // A position is a hash of the name, so it holds while other names come and go.
            let position = |name: &OsString| u64::from(crc32fast::hash(name.as_bytes())) + 1;
            let mut names = Vec::from_iter(it.listing.1.iter().map(|name| (position(name), name.clone())));
            names.retain(|(position, _)| *position > after);
            names.sort_unstable();
            for (position, name) in names {
                if it.enter(ino, &name).is_ok_and(|it| reply.add(it.ino, position, name, &FOREVER, &it, Generation(0)))
                {
                    break;
                }
            }
            Ok(())
        };
        serve!(self, reply, |it| list(it, &mut reply), |()| reply.ok());
    }

    fn ioctl(
        &self, _: &Request, _: INodeNo, _: FileHandle, _: IoctlFlags, _: u32, _: &[u8], _: u32, reply: ReplyIoctl,
    ) {
        reply.error(Errno::ENOTTY);
        look_out();
    }
}

fn main() -> std::io::Result<()> {
    let [_, folder, point] = Vec::from_iter(std::env::args_os()).try_into().expect("usage: floor FOLDER MOUNT_POINT");
    let maximum = rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum;
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: maximum, maximum },
    )?;
    let top = Arc::new(disk::open(&folder, OFlags::PATH, Mode::empty())?);
    let mut tables = Tables { buffer: vec![0; 1 << 20], ..Tables::default() };
    tables.folders.insert(INodeNo::ROOT.0, top.clone());
    tables.names.insert(INodeNo::ROOT.0, (top, ".".into()));
    let session = Session::new(Floor(tables.into()), point, &Config::default())?;
    let _ = DEVICE.set(session.as_fd().try_clone_to_owned()?);
    session.run()
}
