//! The thread, in the guard's namespace, that makes the calls.
//!
//! A call that missed the guard would be a real one. So each stays on the guard's mount and follows no symlink.

use crate::sys::files::any_path;
use crate::sys::{Errno, message};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, ResolveFlags, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT};
use serde::{Deserialize, Serialize};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Call {
    /// Gives `CREATE`, for a file of this type.
    Make(u32),
    /// Gives `DELETE`, and `DELETE_SELF` to the file's own watchers.
    Remove { is_dir: bool },
    /// Gives `MODIFY`.
    Modify,
    /// Gives `ATTRIB`.
    Touch,
    /// Gives `CLOSE_WRITE`.
    Close,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    pub call: Call,
}

/// Obeys until the guard hangs up. `root` is where its whole filesystem is mounted.
pub fn serve(root: &Path, guard: &UnixStream) -> io::Result<()> {
    let root = fs::open(root, OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    if fs::fstatfs(&root)?.f_type as u64 != libc::FUSE_SUPER_MAGIC as u64 {
        return Err(io::Error::other("the guard's mount has gone"));
    }
    message::send(guard, &rustix::thread::gettid().as_raw_pid(), &[])?;
    loop {
        let (order, _) = message::receive(guard)?;
        message::send(guard, &obey(&root, &order).is_ok(), &[])?;
    }
}

fn obey(root: &OwnedFd, Order { path, call }: &Order) -> rustix::io::Result<()> {
    let open = |path: &Path, flags| {
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
        fs::openat2(root, Path::new(".").join(path), flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty(), resolve)
    };
    let (dir, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    let dir = || open(dir, OFlags::PATH | OFlags::DIRECTORY);
    let set_times = |access| {
        let time = |tv_nsec| Timespec { tv_sec: 0, tv_nsec };
        let times = Timestamps { last_access: time(access), last_modification: time(UTIME_NOW) };
        fs::utimensat(open(path, OFlags::PATH)?, "", &times, AtFlags::EMPTY_PATH)
    };
    match *call {
        Call::Make(kind) => match FileType::from_raw_mode(kind) {
            FileType::Directory => fs::mkdirat(dir()?, name, Mode::RWXU),
            FileType::Symlink => fs::symlinkat(".", dir()?, name),
            kind => fs::mknodat(dir()?, name, kind, Mode::RUSR, 0),
        },
        Call::Remove { is_dir } => {
            fs::unlinkat(dir()?, name, if is_dir { AtFlags::REMOVEDIR } else { AtFlags::empty() })
        }
        Call::Modify => set_times(UTIME_OMIT),
        Call::Touch => set_times(UTIME_NOW),
        Call::Close => open(path, OFlags::WRONLY | OFlags::NONBLOCK).map(drop),
    }
}
