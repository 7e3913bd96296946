//! The FUSE adapter. It only translates requests and sends replies.

use super::pace::Pace;
use super::reply::{Answer, errno, plain_folder};
use crate::audit::Op;
use crate::policy::WriteKind;
use crate::sys::files::{bytes, fd_path};
use crate::sys::raw::RangeLock;
use crate::sys::{self, fail, is};
use crate::view::access::Caller;
use crate::view::cache::{NodeId, Stale};
use crate::view::edit::{Attributes, NewEntry, Removal};
use crate::view::fs::{FileSystem, Opened, Wait, Wanted};
use fuser::*;
use rustix::fs::{self as disk, OFlags};
use std::cell::RefCell;
use std::ffi::OsStr;
use std::io::{self, IoSlice};
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub struct Adapter {
    fs: Arc<FileSystem>,
    /// The node that this connection's root stands for. Without one, it is the *bare root*, which only holds a
    /// folder for each mount, named by its node.
    root: Option<NodeId>,
    pace: Pace,
}

/// A panic fails its own call and no other.
fn caught<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| fail(sys::Errno::IO))
}

fn caller(request: &Request) -> Caller {
    Caller { thread: request.pid(), uid: request.uid().unwrap_or(0), gid: request.gid().unwrap_or(0), umask: 0 }
}

fn open_flags(flags: i32) -> OFlags {
    OFlags::from_bits_retain(flags as u32)
}

fn time(time: TimeOrNow) -> disk::Timespec {
    match time {
        TimeOrNow::SpecificTime(time) => sys::stat::timespec(time),
        TimeOrNow::Now => disk::Timespec { tv_sec: 0, tv_nsec: disk::UTIME_NOW },
    }
}

impl Adapter {
    pub fn new(fs: Arc<FileSystem>, root: Option<NodeId>, pace: Pace) -> Self {
        Self { fs, root, pace }
    }

    fn node(&self, ino: INodeNo) -> NodeId {
        self.root.filter(|_| ino == INodeNo::ROOT).unwrap_or(ino.0)
    }

    fn is_bare_root(&self, ino: INodeNo) -> bool {
        ino == INodeNo::ROOT && self.root.is_none()
    }

    fn answer<T>(&self, reply: impl Answer<T>, work: impl FnOnce(&FileSystem) -> io::Result<T>) {
        self.pace.serve(|| reply.send(caught(|| work(&self.fs))));
    }

    /// As `answer`, for a request on `ino` that may leave the kernel with something stale.
    fn change<T: Send + 'static>(
        &self, ino: INodeNo, reply: impl Answer<T>, work: impl FnOnce(&FileSystem, &mut Stale) -> io::Result<T>,
    ) {
        self.pace.serve(|| {
            let mut stale = Stale::default();
            let result = caught(|| work(&self.fs, &mut stale));
            self.fs.cache.invalidator.reply_after(self.node(ino), stale, move || reply.send(result));
        });
    }

    /// Whether the request only repeats a change for watchers, and must not be carried out.
    fn is_replay(&self, request: &Request) -> bool {
        self.fs.responder.is_helper(request.pid())
    }

    fn make(&self, request: &Request, umask: u32, parent: INodeNo, name: &OsStr, entry: NewEntry, reply: ReplyEntry) {
        self.change(parent, reply, |fs, stale| {
            if self.is_replay(request) {
                fs.responder.make(self.node(parent), name)
            } else {
                fs.folders().make(Caller { umask, ..caller(request) }, (self.node(parent), name), entry, stale)
            }
        });
    }

    fn remove(&self, request: &Request, parent: INodeNo, name: &OsStr, removal: Removal, reply: ReplyEmpty) {
        self.change(parent, reply, |fs, stale| {
            if self.is_replay(request) {
                fs.responder.remove()
            } else {
                fs.folders().remove(caller(request), (self.node(parent), name), removal, stale)
            }
        });
    }

    /// A call that must wait, for the lock or for the kernel's pages, does so on a thread of its own.
    fn lock(
        &self, request: &Request, ino: INodeNo, handle: FileHandle, wanted: Wanted, sleep: bool, reply: ReplyEmpty,
    ) {
        let fs = self.fs.clone();
        let id = request.request_id().0;
        let handle = handle.0;
        let must_wait = move |tried: &io::Result<()>| {
            tried.as_ref().is_err_and(|error| is(error, sys::Errno::AGAIN))
                && (sleep || matches!(wanted, Wanted::Whole(_)))
        };
        let is_index = fs.coherence.index(ino.0).is_some();
        let mut tried = None;
        if !is_index {
            let result = caught(|| fs.locks.try_lock(handle, wanted));
            let must_refresh = result.is_ok() && !wanted.is_release() && fs.coherence.may_be_stale(handle);
            if !must_refresh && !must_wait(&result) {
                return reply.send(result);
            }
            tried = Some(result);
        }
        fs.locks.begin_waiting(id);
        let finish = move |fs: &FileSystem| {
            if wanted.is_release() {
                return fs.coherence.refresh(handle).and_then(|()| fs.locks.try_lock(handle, wanted));
            }
            let mut result = tried.unwrap_or_else(|| fs.locks.try_lock(handle, wanted));
            if must_wait(&result) {
                result = fs.locks.wait_for(handle, wanted, if sleep { Wait::Interruptibly(id) } else { Wait::Briefly });
            }
            // SQLite looks at its index again after a lock that it did not get, too.
            fs.coherence.refresh(handle).and(result)
        };
        let work = move || {
            reply.send(caught(|| finish(&fs)));
            fs.locks.end_waiting(id);
        };
        if std::thread::Builder::new().name("lock".into()).spawn(work).is_err() {
            self.fs.locks.end_waiting(id);
        }
    }

    fn edit_xattr(
        &self, request: &Request, ino: INodeNo, reply: ReplyEmpty, edit: impl FnOnce(&Path) -> rustix::io::Result<()>,
    ) {
        self.change(ino, reply, |fs, stale| {
            fs.metadata()
                .edit(caller(request), self.node(ino), (Op::Xattr, WriteKind::Edit), stale, |file| {
                    Ok(edit(&fd_path(file))?)
                })
                .map(drop)
        });
    }

    fn read_xattr(
        &self, ino: INodeNo, size: u32, reply: ReplyXattr,
        read: impl FnOnce(&Path, &mut [u8]) -> rustix::io::Result<usize>,
    ) {
        self.answer(reply, |fs| {
            let mut buffer = vec![0; size as usize];
            Ok((read(&fd_path(&*fs.metadata().real_file(self.node(ino))?), &mut buffer)?, buffer))
        });
    }
}

impl Filesystem for Adapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        let needed = InitFlags::FUSE_DO_READDIRPLUS
            | InitFlags::FUSE_AUTO_INVAL_DATA
            | InitFlags::FUSE_ATOMIC_O_TRUNC
            | InitFlags::FUSE_DONT_MASK
            | InitFlags::FUSE_POSIX_LOCKS
            | InitFlags::FUSE_FLOCK_LOCKS
            | InitFlags::FUSE_PARALLEL_DIROPS
            | InitFlags::FUSE_CACHE_SYMLINKS
            | InitFlags::FUSE_HANDLE_KILLPRIV_V2;
        config.add_capabilities(needed).map_err(|lacking| io::Error::other(format!("the kernel lacks {lacking:?}")))?;
        let _ = config.set_max_write(1 << 20);
        let _ = config.set_max_background(128);
        Ok(())
    }

    fn interrupt(&self, _: &Request, request: RequestId) -> Result<(), Errno> {
        if self.fs.locks.interrupt(request.0) { Ok(()) } else { Err(Errno::EAGAIN) }
    }

    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        if let Some(pretended) =
            self.is_replay(request).then(|| self.fs.responder.lookup(self.node(parent), name)).flatten()
        {
            return reply.accept(pretended);
        }
        if !self.is_bare_root(parent) {
            return self.answer(reply, |fs| fs.folders().lookup((self.node(parent), name)));
        }
        match self.fs.cache.roots.all().iter().find(|root| name == root.node.to_string().as_str()) {
            Some(root) => reply.entry_with_ttls(
                &Duration::ZERO,
                &Duration::from_secs(u32::MAX.into()),
                &plain_folder(root.node),
                Generation(0),
            ),
            None => reply.error(Errno::ENOENT),
        }
    }

    fn forget(&self, _: &Request, ino: INodeNo, lookups: u64) {
        self.pace.serve(|| self.fs.cache.entries().forget(ino.0, lookups));
    }

    fn batch_forget(&self, _: &Request, nodes: &[Forget]) {
        self.pace.serve(|| nodes.iter().for_each(|node| self.fs.cache.entries().forget(node.ino().0, node.nlookup())));
    }

    fn getattr(&self, _: &Request, ino: INodeNo, handle: Option<FileHandle>, reply: ReplyAttr) {
        if self.is_bare_root(ino) {
            return reply.attr(&Duration::from_secs(60), &plain_folder(ino.0));
        }
        self.answer(reply, |fs| fs.metadata().get(self.node(ino), handle.map(|handle| handle.0)));
    }

    fn setattr(
        &self, request: &Request, ino: INodeNo, mode: Option<u32>, uid: Option<u32>, gid: Option<u32>,
        size: Option<u64>, atime: Option<TimeOrNow>, mtime: Option<TimeOrNow>, _: Option<SystemTime>,
        handle: Option<FileHandle>, _: Option<SystemTime>, _: Option<SystemTime>, _: Option<SystemTime>,
        _: Option<BsdFileFlags>, clear_set_id: bool, reply: ReplyAttr,
    ) {
        let mut wanted = Attributes {
            mode: mode.map(|mode| mode & 0o7777),
            uid,
            gid,
            size,
            atime: atime.map(time),
            mtime: mtime.map(time),
        };
        let node = self.node(ino);
        let handle = handle.map(|handle| handle.0);
        self.change(ino, reply, |fs, stale| {
            if self.is_replay(request) {
                return fs.metadata().get(node, None);
            }
            // `ftruncate` has the permit that its descriptor got, and the disk sets the times itself.
            if let Some((handle, size)) = handle.zip(size) {
                fs.files().write(handle, size, stale, |file| file.set_len(size))?;
                (wanted.size, wanted.mtime) = (None, None);
            }
            let attr = fs.metadata().set(caller(request), node, handle, &wanted, stale)?;
            if clear_set_id && size.is_some() && fs.metadata().is_set_id(node) {
                fs.metadata().clear_set_id(node, &*fs.metadata().real_file(node)?)?;
                return fs.metadata().get(node, handle);
            }
            Ok(attr)
        });
    }

    fn readlink(&self, _: &Request, ino: INodeNo, reply: ReplyData) {
        self.answer(reply, |fs| Ok(bytes(&fs.metadata().read_link(ino.0)?).to_vec()));
    }

    fn mknod(
        &self, request: &Request, parent: INodeNo, name: &OsStr, mode: u32, umask: u32, rdev: u32, _: Owner,
        reply: ReplyEntry,
    ) {
        let device = disk::makedev((rdev >> 8) & 0xfff, (rdev & 0xff) | ((rdev >> 12) & 0xf_ff00));
        self.make(request, umask, parent, name, NewEntry::Node { mode, device }, reply);
    }

    fn mkdir(
        &self, request: &Request, parent: INodeNo, name: &OsStr, mode: u32, umask: u32, _: Owner, reply: ReplyEntry,
    ) {
        self.make(request, umask, parent, name, NewEntry::Dir { mode }, reply);
    }

    fn symlink(&self, request: &Request, parent: INodeNo, name: &OsStr, target: &Path, _: Owner, reply: ReplyEntry) {
        self.make(request, 0, parent, name, NewEntry::Symlink(target), reply);
    }

    fn unlink(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.remove(request, parent, name, Removal::Unlink, reply);
    }

    fn rmdir(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.remove(request, parent, name, Removal::Rmdir, reply);
    }

    fn rename(
        &self, request: &Request, parent: INodeNo, name: &OsStr, to_parent: INodeNo, to_name: &OsStr,
        flags: RenameFlags, _: Option<Owner>, reply: ReplyEmpty,
    ) {
        let from = (self.node(parent), name);
        let to = (self.node(to_parent), to_name);
        let flags = disk::RenameFlags::from_bits_retain(flags.bits());
        self.change(parent, reply, |fs, stale| fs.folders().rename(caller(request), from, to, flags, stale));
    }

    fn link(&self, request: &Request, ino: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.change(parent, reply, |fs, stale| {
            fs.folders().link(caller(request), ino.0, (self.node(parent), name), stale)
        });
    }

    fn open(&self, request: &Request, ino: INodeNo, flags: OpenFlags, clear_set_id: bool, reply: ReplyOpen) {
        self.change(ino, reply, |fs, stale| {
            if self.is_replay(request) {
                return Ok(Opened::PRETENDED);
            }
            let opened = fs.files().open(caller(request), ino.0, open_flags(flags.0), stale)?;
            if clear_set_id {
                let _ = fs.metadata().clear_set_id(ino.0, &*fs.files().file(opened.handle)?);
            }
            Ok(opened)
        });
    }

    fn create(
        &self, request: &Request, parent: INodeNo, name: &OsStr, mode: u32, umask: u32, flags: i32, _: bool, _: Owner,
        reply: ReplyCreate,
    ) {
        self.change(parent, reply, |fs, stale| {
            fs.files().create(
                Caller { umask, ..caller(request) },
                (self.node(parent), name),
                open_flags(flags),
                mode & 0o7777,
                stale,
            )
        });
    }

    fn tmpfile(
        &self, request: &Request, parent: INodeNo, mode: u32, umask: u32, flags: i32, _: bool, _: Owner,
        reply: ReplyCreate,
    ) {
        self.answer(reply, |fs| {
            fs.files().create_unnamed(
                Caller { umask, ..caller(request) },
                self.node(parent),
                open_flags(flags),
                mode & 0o7777,
            )
        });
    }

    fn read(
        &self, _: &Request, _: INodeNo, handle: FileHandle, offset: u64, size: u32, _: OpenFlags, _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        thread_local!(static BUFFER: RefCell<Vec<u8>> = RefCell::default());
        self.pace.serve(|| {
            BUFFER.with_borrow_mut(|buffer| {
                buffer.resize(buffer.len().max(size as usize), 0);
                match caught(|| self.fs.files().read(handle.0, offset, &mut buffer[..size as usize])) {
                    Ok(filled) => reply.data(&buffer[..filled]),
                    Err(error) => reply.error(errno(&error)),
                }
            })
        });
    }

    fn write(
        &self, _: &Request, ino: INodeNo, handle: FileHandle, offset: u64, data: &[u8], how: WriteFlags,
        flags: OpenFlags, _: Option<LockOwner>, reply: ReplyWrite,
    ) {
        // The kernel's idea of the end is stale if someone outside appends too. A mapped page goes to its own place.
        let is_mapped = how.contains(WriteFlags::FUSE_WRITE_CACHE);
        let append = open_flags(flags.0).contains(OFlags::APPEND) && !is_mapped;
        self.change(ino, reply, |fs, stale| {
            fs.files().write(handle.0, if append { u64::MAX } else { offset }, stale, |file| {
                if how.contains(WriteFlags::FUSE_WRITE_KILL_SUIDGID) && fs.metadata().is_set_id(ino.0) {
                    fs.metadata().clear_set_id(ino.0, file)?;
                }
                if append {
                    let flags = rustix::io::ReadWriteFlags::APPEND;
                    return Ok(rustix::io::pwritev2(file, &[IoSlice::new(data)], offset, flags)?);
                }
                match fs.coherence.index_at(ino.0, offset) {
                    Some(index) if is_mapped => index.write_back(file, offset as usize, data).map(|()| data.len()),
                    Some(index) => {
                        file.write_at(data, offset).inspect(|&count| index.note_write(offset as usize, &data[..count]))
                    }
                    None => file.write_at(data, offset),
                }
            })
        });
    }

    fn fallocate(
        &self, _: &Request, ino: INodeNo, handle: FileHandle, offset: u64, length: u64, mode: i32, reply: ReplyEmpty,
    ) {
        let mode = disk::FallocateFlags::from_bits_retain(mode as u32);
        self.change(ino, reply, |fs, stale| {
            fs.files().write(handle.0, offset, stale, |file| Ok(disk::fallocate(file, mode, offset, length)?))
        });
    }

    fn copy_file_range(
        &self, _: &Request, _: INodeNo, from: FileHandle, mut from_offset: u64, ino: INodeNo, to: FileHandle,
        mut offset: u64, length: u64, _: CopyFileRangeFlags, reply: ReplyWrite,
    ) {
        self.change(ino, reply, |fs, stale| {
            let source = fs.files().file(from.0)?;
            let length = length.min(1 << 30) as usize;
            fs.files().write(to.0, offset, stale, |file| {
                Ok(disk::copy_file_range(&*source, Some(&mut from_offset), file, Some(&mut offset), length)?)
            })
        });
    }

    fn lseek(&self, _: &Request, _: INodeNo, handle: FileHandle, offset: i64, whence: i32, reply: ReplyLseek) {
        let from = if whence == libc::SEEK_DATA {
            disk::SeekFrom::Data(offset as u64)
        } else {
            disk::SeekFrom::Hole(offset as u64)
        };
        match caught(|| Ok(disk::seek(&*self.fs.files().file(handle.0)?, from)?)) {
            Ok(offset) => reply.offset(offset as i64),
            Err(error) => reply.error(errno(&error)),
        }
    }

    fn flush(&self, _: &Request, _: INodeNo, handle: FileHandle, owner: LockOwner, reply: ReplyEmpty) {
        self.answer(reply, |fs| fs.files().flush(handle.0, owner.0));
    }

    fn release(
        &self, _: &Request, _: INodeNo, handle: FileHandle, _: OpenFlags, _: Option<LockOwner>, _: bool,
        reply: ReplyEmpty,
    ) {
        self.answer(reply, |fs| {
            fs.files().release(handle.0);
            Ok(())
        });
    }

    fn fsync(&self, _: &Request, _: INodeNo, handle: FileHandle, data_only: bool, reply: ReplyEmpty) {
        self.answer(reply, |fs| {
            let file = fs.files().file(handle.0)?;
            if data_only { file.sync_data() } else { file.sync_all() }
        });
    }

    /// Refusing it makes the kernel stop asking, and list folders from its cache.
    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        reply.error(Errno::ENOSYS);
    }

    fn readdirplus(&self, request: &Request, ino: INodeNo, _: FileHandle, after: u64, mut reply: ReplyDirectoryPlus) {
        if self.is_bare_root(ino) {
            return reply.ok();
        }
        self.pace.serve(|| {
            match caught(|| self.fs.listings.list(caller(request), self.node(ino), after, &mut reply)) {
                Ok(()) => reply.ok(),
                Err(error) if is(&error, sys::Errno::STALE) => reply.error(Errno::ENOENT),
                Err(error) => reply.error(errno(&error)),
            }
        });
    }

    fn fsyncdir(&self, _: &Request, ino: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        self.answer(reply, |fs| fs.folders().sync(self.node(ino)));
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        match disk::statvfs(&self.fs.view().worktree().path) {
            Ok(disk) => reply.statfs(
                disk.f_blocks,
                disk.f_bfree,
                disk.f_bavail,
                disk.f_files,
                disk.f_ffree,
                disk.f_bsize as u32,
                disk.f_namemax as u32,
                disk.f_frsize as u32,
            ),
            Err(error) => reply.error(errno(&error.into())),
        }
    }

    fn setxattr(
        &self, request: &Request, ino: INodeNo, name: &OsStr, value: &[u8], flags: i32, _: u32, reply: ReplyEmpty,
    ) {
        self.edit_xattr(request, ino, reply, |path| {
            disk::setxattr(path, name, value, disk::XattrFlags::from_bits_retain(flags as u32))
        });
    }

    fn removexattr(&self, request: &Request, ino: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.edit_xattr(request, ino, reply, |path| disk::removexattr(path, name));
    }

    fn getxattr(&self, _: &Request, ino: INodeNo, name: &OsStr, size: u32, reply: ReplyXattr) {
        // The kernel asks before a file's first write. The disk clears capabilities by itself, and this mount honours none.
        if name == "security.capability" {
            return self.answer(reply, |_| fail(sys::Errno::NODATA));
        }
        self.read_xattr(ino, size, reply, |path, buffer| disk::getxattr(path, name, buffer));
    }

    fn listxattr(&self, _: &Request, ino: INodeNo, size: u32, reply: ReplyXattr) {
        self.read_xattr(ino, size, reply, |path, buffer| disk::listxattr(path, buffer));
    }

    fn getlk(
        &self, _: &Request, _: INodeNo, handle: FileHandle, owner: LockOwner, start: u64, end: u64, kind: i32,
        pid: u32, reply: ReplyLock,
    ) {
        match caught(|| self.fs.locks.obstacle(handle.0, owner.0, RangeLock { start, end, kind, pid: pid as i32 })) {
            Ok(lock) => reply.locked(lock.start, lock.end, lock.kind, lock.pid as u32),
            Err(error) => reply.error(errno(&error)),
        }
    }

    fn setlk(
        &self, request: &Request, ino: INodeNo, handle: FileHandle, owner: LockOwner, start: u64, end: u64, kind: i32,
        pid: u32, sleep: bool, reply: ReplyEmpty,
    ) {
        self.lock(
            request,
            ino,
            handle,
            Wanted::Range { owner: owner.0, lock: RangeLock { start, end, kind, pid: pid as i32 } },
            sleep,
            reply,
        );
    }

    fn flock(
        &self, request: &Request, ino: INodeNo, handle: FileHandle, _: LockOwner, kind: i32, _: u32, sleep: bool,
        reply: ReplyEmpty,
    ) {
        self.lock(request, ino, handle, Wanted::Whole(kind), sleep, reply);
    }

    fn ioctl(
        &self, _: &Request, _: INodeNo, _: FileHandle, _: IoctlFlags, _: u32, _: &[u8], _: u32, reply: ReplyIoctl,
    ) {
        self.pace.serve(|| reply.error(Errno::ENOTTY));
    }

    fn statx(&self, _: &Request, _: INodeNo, _: Option<FileHandle>, _: u32, _: StatxMask, reply: ReplyStatx) {
        reply.error(Errno::ENOSYS);
    }

    fn poll(
        &self, _: &Request, _: INodeNo, _: FileHandle, _: PollNotifier, _: PollEvents, _: PollFlags, reply: ReplyPoll,
    ) {
        reply.error(Errno::ENOSYS);
    }
}
