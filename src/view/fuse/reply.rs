//! The filesystem's answers, in the form that FUSE takes.

use crate::sys::kernel;
use crate::sys::namespace::OWN_IDS;
use crate::view::cache::{Attr, Entry, Lookup};
use crate::view::fs::{Opened, Page};
use fuser::{FileAttr, FileHandle, FileType, FopenFlags, Generation, INodeNo};
use fuser::{
    ReplyAttr, ReplyCreate, ReplyData, ReplyDirectoryPlus, ReplyEmpty, ReplyEntry, ReplyOpen, ReplyWrite, ReplyXattr,
};
use rustix::fs::FileType as Kind;
use std::ffi::OsStr;
use std::io;
use std::time::SystemTime;

pub trait Answer<T>: Send + Sized + 'static {
    fn accept(self, value: T);
    fn refuse(self, errno: fuser::Errno);

    fn send(self, result: io::Result<T>) {
        match result {
            Ok(value) => self.accept(value),
            Err(error) => self.refuse(errno(&error)),
        }
    }
}

pub fn errno(error: &io::Error) -> fuser::Errno {
    fuser::Errno::from_i32(error.raw_os_error().unwrap_or_else(|| {
        tracing::warn!("a call fails with EIO: {error}");
        libc::EIO
    }))
}

macro_rules! answers {
    ($($reply:ty, $value:ty, |$this:ident, $taken:pat_param| $accept:expr;)*) => {$(
        impl Answer<$value> for $reply {
            fn accept(self, $taken: $value) {
                let $this = self;
                $accept
            }

            fn refuse(self, errno: fuser::Errno) {
                self.error(errno)
            }
        }
    )*};
}

answers! {
    ReplyEmpty, (), |reply, ()| reply.ok();
    ReplyData, Vec<u8>, |reply, data| reply.data(&data);
    ReplyWrite, usize, |reply, count| reply.written(count as u32);
    ReplyAttr, Attr, |reply, attr| reply.attr(&attr.lifetime, &file_attr(attr.inode, &attr));
    ReplyOpen, Opened, |reply, opened| reply.opened(FileHandle(opened.handle), open_flags(&opened));
    ReplyEntry, Entry, |reply, entry| reply.entry_with_ttls(&entry.attr.lifetime, &entry.lifetime, &file_attr(entry.node, &entry.attr), Generation(0));
    ReplyEntry, Lookup, |reply, found| match found {
        Lookup::Found(entry) => reply.accept(entry),
        // Node 0 is an absent name that the kernel may remember.
        Lookup::Absent(lifetime) => reply.entry(&lifetime, &plain_folder(0), Generation(0)),
    };
    ReplyCreate, (Entry, Opened), |reply, (entry, opened)| {
        let attr = file_attr(entry.node, &entry.attr);
        reply.created_with_ttls(&entry.attr.lifetime, &entry.lifetime, &attr, Generation(0), FileHandle(opened.handle), open_flags(&opened))
    };
    ReplyXattr, (usize, Vec<u8>), |reply, (length, buffer)| match buffer.get(..length) {
        Some(value) if !buffer.is_empty() => reply.data(value),
        _ => reply.size(length as u32),
    };
}

impl Page for ReplyDirectoryPlus {
    fn has_room(&self, name: &OsStr) -> bool {
        const HEADER: usize = 152;
        (HEADER + name.len()).next_multiple_of(8) <= self.remaining_capacity()
    }

    fn add(&mut self, position: u64, name: &OsStr, entry: &Entry) {
        let attr = file_attr(entry.node, &entry.attr);
        self.add_with_ttls(
            INodeNo(entry.attr.inode),
            position,
            name,
            &entry.attr.lifetime,
            &entry.lifetime,
            &attr,
            Generation(0),
        );
    }
}

fn open_flags(opened: &Opened) -> FopenFlags {
    let mut flags = FopenFlags::empty();
    flags.set(FopenFlags::FOPEN_KEEP_CACHE, opened.keep_cache);
    flags.set(FopenFlags::FOPEN_DIRECT_IO, opened.direct);
    flags.set(FopenFlags::FOPEN_NOFLUSH, !opened.flush && !*kernel::ACTS_OLD);
    flags
}

fn file_attr(inode: u64, Attr { stat, .. }: &Attr) -> FileAttr {
    // A user namespace knows one user and one group, and the kernel lets nobody change a file of any other.
    // So all files show as the user's own, and the disk refuses what the user may not do.
    let (uid, gid) = if OWN_IDS.0 == 0 { (stat.uid, stat.gid) } else { *OWN_IDS };
    let major = rustix::fs::major(stat.rdev);
    let minor = rustix::fs::minor(stat.rdev);
    FileAttr {
        size: stat.size,
        blocks: stat.blocks,
        atime: stat.atime,
        mtime: stat.mtime,
        ctime: stat.ctime,
        kind: match stat.kind {
            Kind::Directory => FileType::Directory,
            Kind::Symlink => FileType::Symlink,
            Kind::Fifo => FileType::NamedPipe,
            Kind::Socket => FileType::Socket,
            Kind::CharacterDevice => FileType::CharDevice,
            Kind::BlockDevice => FileType::BlockDevice,
            Kind::RegularFile | Kind::Unknown => FileType::RegularFile,
        },
        perm: stat.mode as u16,
        nlink: stat.links,
        uid,
        gid,
        rdev: (minor & 0xff) | (major << 8) | ((minor & !0xff) << 12),
        blksize: stat.block_size,
        ..plain_folder(inode)
    }
}

pub fn plain_folder(inode: u64) -> FileAttr {
    let epoch = SystemTime::UNIX_EPOCH;
    FileAttr {
        ino: INodeNo(inode),
        size: 0,
        blocks: 0,
        atime: epoch,
        mtime: epoch,
        ctime: epoch,
        crtime: epoch,
        kind: FileType::Directory,
        perm: 0o555,
        nlink: 2,
        uid: OWN_IDS.0,
        gid: OWN_IDS.1,
        rdev: 0,
        blksize: 4096,
        flags: 0,
    }
}
