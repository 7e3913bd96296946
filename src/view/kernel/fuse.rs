//! The FUSE adapter. It only translates requests and sends replies.

use super::View;
use super::invalidate::Stale;
use super::locks::Wanted;
use super::nodes::Id;
use super::pace::Pace;
use super::reply::{Answer, errno, plain_folder};
use crate::audit::Op;
use crate::policy::Change;
use crate::sys::files::{bytes, fd_path};
use crate::sys::raw::RangeLock;
use crate::sys::{self, fail, is};
use crate::view::tree::{Attributes, Caller, Kind};
use fuser::*;
use rustix::fs::{self, OFlags};
use std::cell::RefCell;
use std::ffi::OsStr;
use std::io::{self, IoSlice};
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub struct Adapter {
    view: Arc<View>,
    /// The node that this connection's root stands for. Without one, the root holds the faces.
    top: Option<Id>,
    pace: Pace,
}

/// A panic fails its own call and no other.
fn caught<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| fail(sys::Errno::IO))
}

fn caller(request: &Request) -> Caller {
    Caller { thread: request.pid(), uid: request.uid().unwrap_or(0), gid: request.gid().unwrap_or(0) }
}

fn open_flags(flags: i32) -> OFlags {
    OFlags::from_bits_retain(flags as u32)
}

fn time(time: TimeOrNow) -> fs::Timespec {
    match time {
        TimeOrNow::SpecificTime(time) => sys::stat::timespec(time),
        TimeOrNow::Now => fs::Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW },
    }
}

impl Adapter {
    pub fn new(view: Arc<View>, top: Option<Id>, pace: Pace) -> Self {
        Self { view, top, pace }
    }

    fn node(&self, ino: INodeNo) -> Id {
        self.top.filter(|_| ino == INodeNo::ROOT).unwrap_or(ino.0)
    }

    fn is_bare_root(&self, ino: INodeNo) -> bool {
        ino == INodeNo::ROOT && self.top.is_none()
    }

    fn answer<T>(&self, reply: impl Answer<T>, work: impl FnOnce(&View) -> io::Result<T>) {
        self.pace.serve(|| reply.send(caught(|| work(&self.view))));
    }

    fn change<T: Send + 'static>(&self, reply: impl Answer<T>, work: impl FnOnce(&View, &mut Stale) -> io::Result<T>) {
        self.pace.serve(|| {
            let mut stale = Stale::default();
            let result = caught(|| work(&self.view, &mut stale));
            self.view.queues.finish(stale, move || reply.send(result));
        });
    }

    /// A call that must wait does so on a thread of its own.
    fn lock(&self, request: &Request, handle: FileHandle, wanted: Wanted, sleep: bool, reply: ReplyEmpty) {
        match caught(|| self.view.try_lock(handle.0, wanted)) {
            Err(error) if is(&error, sys::Errno::AGAIN) && (sleep || matches!(wanted, Wanted::Whole(_))) => {}
            done => return reply.send(done),
        }
        let (view, id) = (self.view.clone(), request.request_id().0);
        view.locks.begin_waiting(id);
        let wait = move || {
            reply.send(caught(|| view.wait_for_lock(handle.0, wanted, sleep.then_some(id))));
            view.locks.end_waiting(id);
        };
        if std::thread::Builder::new().name("lock".into()).spawn(wait).is_err() {
            self.view.locks.end_waiting(id);
        }
    }

    fn edit_xattr(
        &self, request: &Request, ino: INodeNo, reply: ReplyEmpty, edit: impl FnOnce(&Path) -> rustix::io::Result<()>,
    ) {
        self.change(reply, |view, stale| {
            view.edit(caller(request), self.node(ino), (Op::Xattr, Change::Edit), stale, |file| {
                Ok(edit(&fd_path(file))?)
            })
            .map(drop)
        });
    }

    fn read_xattr(
        &self, ino: INodeNo, size: u32, reply: ReplyXattr,
        read: impl FnOnce(&Path, &mut [u8]) -> rustix::io::Result<usize>,
    ) {
        self.answer(reply, |view| {
            let mut buffer = vec![0; size as usize];
            Ok((read(&fd_path(&*view.real_file(self.node(ino))?), &mut buffer)?, buffer))
        });
    }
}

impl Filesystem for Adapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        let needed = InitFlags::FUSE_DO_READDIRPLUS
            | InitFlags::FUSE_AUTO_INVAL_DATA
            | InitFlags::FUSE_ATOMIC_O_TRUNC
            | InitFlags::FUSE_POSIX_LOCKS
            | InitFlags::FUSE_FLOCK_LOCKS
            | InitFlags::FUSE_PARALLEL_DIROPS
            | InitFlags::FUSE_CACHE_SYMLINKS
            | InitFlags::FUSE_HANDLE_KILLPRIV_V2;
        config
            .add_capabilities(needed)
            .map_err(|lacking| io::Error::other(format!("the kernel lacks {lacking:?}; Linux 5.11 has all")))?;
        let _ = config.set_max_write(1 << 20);
        let _ = config.set_max_background(128);
        Ok(())
    }

    fn interrupt(&self, _: &Request, request: RequestId) -> Result<(), Errno> {
        if self.view.locks.interrupt(request.0) { Ok(()) } else { Err(Errno::EAGAIN) }
    }

    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        if let Some(pretended) = self.view.pretend_lookup(caller(request), self.node(parent), name) {
            return reply.accept(pretended);
        }
        if !self.is_bare_root(parent) {
            return self.answer(reply, |view| view.lookup(self.node(parent), name));
        }
        match self.view.faces.read().iter().find(|face| name == face.node.to_string().as_str()) {
            Some(face) => reply.entry_with_ttls(
                &Duration::ZERO,
                &Duration::from_secs(u32::MAX.into()),
                &plain_folder(face.node),
                Generation(0),
            ),
            None => reply.error(Errno::ENOENT),
        }
    }

    fn forget(&self, _: &Request, ino: INodeNo, lookups: u64) {
        self.pace.serve(|| self.view.forget(ino.0, lookups));
    }

    fn batch_forget(&self, _: &Request, nodes: &[Forget]) {
        self.pace.serve(|| nodes.iter().for_each(|node| self.view.forget(node.ino().0, node.nlookup())));
    }

    fn getattr(&self, _: &Request, ino: INodeNo, handle: Option<FileHandle>, reply: ReplyAttr) {
        if self.is_bare_root(ino) {
            return reply.attr(&Duration::from_secs(60), &plain_folder(ino.0));
        }
        self.answer(reply, |view| view.getattr(self.node(ino), handle.map(|handle| handle.0)));
    }

    fn setattr(
        &self, request: &Request, ino: INodeNo, mode: Option<u32>, uid: Option<u32>, gid: Option<u32>,
        size: Option<u64>, atime: Option<TimeOrNow>, mtime: Option<TimeOrNow>, _: Option<SystemTime>,
        handle: Option<FileHandle>, _: Option<SystemTime>, _: Option<SystemTime>, _: Option<SystemTime>,
        _: Option<BsdFileFlags>, clear_set_id: bool, reply: ReplyAttr,
    ) {
        let wanted = Attributes {
            mode: mode.map(|mode| mode & 0o7777),
            uid,
            gid,
            size,
            atime: atime.map(time),
            mtime: mtime.map(time),
        };
        let (node, handle) = (self.node(ino), handle.map(|handle| handle.0));
        self.change(reply, |view, stale| {
            let attr = view.set_attributes(caller(request), node, handle, wanted, stale)?;
            if clear_set_id && size.is_some() && attr.stat.mode & 0o6000 != 0 {
                view.clear_set_id(node, &*view.real_file(node)?)?;
                return view.getattr(node, handle);
            }
            Ok(attr)
        });
    }

    fn readlink(&self, _: &Request, ino: INodeNo, reply: ReplyData) {
        self.answer(reply, |view| {
            let _paths = view.paths.read();
            Ok(bytes(&view.locate(ino.0)?.spot().read_link()?).to_vec())
        });
    }

    fn mknod(
        &self, request: &Request, parent: INodeNo, name: &OsStr, mode: u32, _: u32, rdev: u32, _: Owner,
        reply: ReplyEntry,
    ) {
        let device = fs::makedev((rdev >> 8) & 0xfff, (rdev & 0xff) | ((rdev >> 12) & 0xf_ff00));
        self.change(reply, |view, stale| {
            view.make(caller(request), self.node(parent), name, Kind::Node { mode, device }, stale)
        });
    }

    fn mkdir(&self, request: &Request, parent: INodeNo, name: &OsStr, mode: u32, _: u32, _: Owner, reply: ReplyEntry) {
        self.change(reply, |view, stale| {
            view.make(caller(request), self.node(parent), name, Kind::Dir { mode }, stale)
        });
    }

    fn symlink(&self, request: &Request, parent: INodeNo, name: &OsStr, target: &Path, _: Owner, reply: ReplyEntry) {
        self.change(reply, |view, stale| {
            view.make(caller(request), self.node(parent), name, Kind::Symlink(target), stale)
        });
    }

    fn unlink(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.change(reply, |view, stale| view.remove(caller(request), self.node(parent), name, false, stale));
    }

    fn rmdir(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.change(reply, |view, stale| view.remove(caller(request), self.node(parent), name, true, stale));
    }

    fn rename(
        &self, request: &Request, parent: INodeNo, name: &OsStr, to_parent: INodeNo, to_name: &OsStr,
        flags: RenameFlags, _: Option<Owner>, reply: ReplyEmpty,
    ) {
        let (from, to, flags) = (
            (self.node(parent), name),
            (self.node(to_parent), to_name),
            fs::RenameFlags::from_bits_retain(flags.bits()),
        );
        self.change(reply, |view, stale| view.rename(caller(request), from, to, flags, stale));
    }

    fn link(&self, request: &Request, ino: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.change(reply, |view, stale| view.link(caller(request), ino.0, self.node(parent), name, stale));
    }

    fn open(&self, request: &Request, ino: INodeNo, flags: OpenFlags, clear_set_id: bool, reply: ReplyOpen) {
        self.change(reply, |view, stale| {
            let opened = view.open(caller(request), ino.0, open_flags(flags.0), stale)?;
            if clear_set_id {
                let _ = view.clear_set_id(ino.0, &view.handle(opened.handle)?.file());
            }
            Ok(opened)
        });
    }

    fn create(
        &self, request: &Request, parent: INodeNo, name: &OsStr, mode: u32, _: u32, flags: i32, _: bool, _: Owner,
        reply: ReplyCreate,
    ) {
        self.change(reply, |view, stale| {
            view.create(caller(request), self.node(parent), name, open_flags(flags), mode & 0o7777, stale)
        });
    }

    fn tmpfile(
        &self, request: &Request, parent: INodeNo, mode: u32, _: u32, flags: i32, _: bool, _: Owner, reply: ReplyCreate,
    ) {
        self.answer(reply, |view| {
            view.create_unnamed(caller(request), self.node(parent), open_flags(flags), mode & 0o7777)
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
                match caught(|| self.view.read(handle.0, offset, &mut buffer[..size as usize])) {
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
        let append = open_flags(flags.0).contains(OFlags::APPEND) && !how.contains(WriteFlags::FUSE_WRITE_CACHE);
        self.change(reply, |view, stale| {
            view.write(handle.0, stale, |file| {
                if how.contains(WriteFlags::FUSE_WRITE_KILL_SUIDGID)
                    && view.nodes.with(ino.0, |node| node.mode & 0o6000 != 0) == Some(true)
                {
                    view.clear_set_id(ino.0, file)?;
                }
                match append {
                    true => Ok(rustix::io::pwritev2(
                        file,
                        &[IoSlice::new(data)],
                        offset,
                        rustix::io::ReadWriteFlags::APPEND,
                    )?),
                    false => file.write_at(data, offset),
                }
            })
        });
    }

    fn fallocate(
        &self, _: &Request, _: INodeNo, handle: FileHandle, offset: u64, length: u64, mode: i32, reply: ReplyEmpty,
    ) {
        let mode = fs::FallocateFlags::from_bits_retain(mode as u32);
        self.change(reply, |view, stale| {
            view.write(handle.0, stale, |file| Ok(fs::fallocate(file, mode, offset, length)?))
        });
    }

    fn copy_file_range(
        &self, _: &Request, _: INodeNo, from: FileHandle, mut from_offset: u64, _: INodeNo, to: FileHandle,
        mut offset: u64, length: u64, _: CopyFileRangeFlags, reply: ReplyWrite,
    ) {
        self.change(reply, |view, stale| {
            let (source, length) = (view.handle(from.0)?.file(), length.min(1 << 30) as usize);
            view.write(to.0, stale, |file| {
                Ok(fs::copy_file_range(&*source, Some(&mut from_offset), file, Some(&mut offset), length)?)
            })
        });
    }

    fn lseek(&self, _: &Request, _: INodeNo, handle: FileHandle, offset: i64, whence: i32, reply: ReplyLseek) {
        let from = if whence == libc::SEEK_DATA {
            fs::SeekFrom::Data(offset as u64)
        } else {
            fs::SeekFrom::Hole(offset as u64)
        };
        match caught(|| Ok(fs::seek(&*self.view.handle(handle.0)?.file(), from)?)) {
            Ok(offset) => reply.offset(offset as i64),
            Err(error) => reply.error(errno(&error)),
        }
    }

    fn flush(&self, _: &Request, _: INodeNo, handle: FileHandle, owner: LockOwner, reply: ReplyEmpty) {
        self.answer(reply, |view| view.flush(handle.0, owner.0));
    }

    fn release(
        &self, _: &Request, _: INodeNo, handle: FileHandle, _: OpenFlags, _: Option<LockOwner>, _: bool,
        reply: ReplyEmpty,
    ) {
        self.answer(reply, |view| {
            view.release(handle.0);
            Ok(())
        });
    }

    fn fsync(&self, _: &Request, _: INodeNo, handle: FileHandle, data_only: bool, reply: ReplyEmpty) {
        self.answer(reply, |view| {
            let file = view.handle(handle.0)?.file();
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
        self.pace.serve(|| match caught(|| self.view.list(caller(request), self.node(ino), after, &mut reply)) {
            Ok(()) => reply.ok(),
            Err(error) if is(&error, sys::Errno::STALE) => reply.error(Errno::ENOENT),
            Err(error) => reply.error(errno(&error)),
        });
    }

    fn fsyncdir(&self, _: &Request, ino: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        self.answer(reply, |view| view.sync_dir(self.node(ino)));
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        match fs::statvfs(&self.view.tree.worktree.path) {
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
            fs::setxattr(path, name, value, fs::XattrFlags::from_bits_retain(flags as u32))
        });
    }

    fn removexattr(&self, request: &Request, ino: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.edit_xattr(request, ino, reply, |path| fs::removexattr(path, name));
    }

    fn getxattr(&self, _: &Request, ino: INodeNo, name: &OsStr, size: u32, reply: ReplyXattr) {
        // The kernel asks before a file's first write. The disk clears capabilities by itself, and this mount honours none.
        if name == "security.capability" {
            return self.answer(reply, |_| fail(sys::Errno::NODATA));
        }
        self.read_xattr(ino, size, reply, |path, buffer| fs::getxattr(path, name, buffer));
    }

    fn listxattr(&self, _: &Request, ino: INodeNo, size: u32, reply: ReplyXattr) {
        self.read_xattr(ino, size, reply, |path, buffer| fs::listxattr(path, buffer));
    }

    fn getlk(
        &self, _: &Request, _: INodeNo, handle: FileHandle, owner: LockOwner, start: u64, end: u64, kind: i32,
        pid: u32, reply: ReplyLock,
    ) {
        match caught(|| self.view.lock_in_the_way(handle.0, owner.0, RangeLock { start, end, kind, pid: pid as i32 })) {
            Ok(lock) => reply.locked(lock.start, lock.end, lock.kind, lock.pid as u32),
            Err(error) => reply.error(errno(&error)),
        }
    }

    fn setlk(
        &self, request: &Request, _: INodeNo, handle: FileHandle, owner: LockOwner, start: u64, end: u64, kind: i32,
        pid: u32, sleep: bool, reply: ReplyEmpty,
    ) {
        self.lock(
            request,
            handle,
            Wanted::Range { owner: owner.0, lock: RangeLock { start, end, kind, pid: pid as i32 } },
            sleep,
            reply,
        );
    }

    fn flock(
        &self, request: &Request, _: INodeNo, handle: FileHandle, _: LockOwner, kind: i32, _: u32, sleep: bool,
        reply: ReplyEmpty,
    ) {
        self.lock(request, handle, Wanted::Whole(kind), sleep, reply);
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
