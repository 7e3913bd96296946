//! Faithful copies that appear whole or not at all.

use super::files::copy_content;
use super::stat::timespec;
use super::{Errno, ReadPath, RootedPath, Stat, files, is, sqlite};
use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags, RenameFlags, Timestamps, Uid, XattrFlags};
use std::fs::File;
use std::io;

/// Copies one entry to `to`, which must not exist. A folder is made empty.
pub fn entry<Access>(from: &RootedPath<Access>, to: &RootedPath) -> io::Result<()> {
    let stat = from.stat()?;
    match stat.kind {
        FileType::RegularFile => {
            let source = from.open_to_read(OFlags::NONBLOCK)?;
            return file(&source, to, |copy| copy_content(&source, copy, Stat::of(&source)?.size));
        }
        FileType::Directory => to.make_dir(stat.mode)?,
        FileType::Symlink => to.symlink(&from.read_link()?)?,
        kind => to.make_node(kind, stat.mode, stat.rdev)?,
    }
    metadata(&stat, &to.open(OFlags::PATH, 0)?)
}

/// Copies an entry, with all that it holds, to `to`, which must not exist.
pub fn tree<Access>(from: &RootedPath<Access>, to: &RootedPath) -> io::Result<()> {
    entry(from, to)?;
    for child in &from.list()? {
        tree(&from.join(&child.name), &to.join(&child.name))?;
    }
    Ok(())
}

/// Puts a copy of `from` in the place of `to`, which may exist, and may be `from` itself.
pub fn over<Access>(from: &RootedPath<Access>, to: &RootedPath) -> io::Result<()> {
    with_temporary(to, RenameFlags::empty(), |temporary| tree(from, temporary))
}

/// Renames, by a copy where the two places are on different disks.
pub fn relocate(from: &RootedPath, to: &RootedPath, flags: RenameFlags) -> io::Result<()> {
    match from.rename(to, flags) {
        Err(error) if is(&error, Errno::XDEV) && (flags - RenameFlags::NOREPLACE).is_empty() => {
            with_temporary(to, flags, |temporary| tree(from, temporary))?;
            from.remove_all()
        }
        renamed => renamed,
    }
}

/// As `entry`, for an SQLite database that may be in use.
pub fn database(from: &ReadPath, to: &RootedPath) -> io::Result<()> {
    file(&from.open_to_read(OFlags::NONBLOCK)?, to, |copy| sqlite::copy_whole(from, copy))
}

fn file(source: &File, to: &RootedPath, write: impl Fn(&File) -> io::Result<()>) -> io::Result<()> {
    let stat = Stat::of(source)?;
    let fill = |copy: &File| {
        write(copy)?;
        extended_attributes(source, copy);
        metadata(&stat, copy)
    };
    match to.parent().ok_or(Errno::EXIST)?.open(OFlags::TMPFILE | OFlags::WRONLY, 0o600) {
        Ok(copy) => fill(&copy).and_then(|()| to.link_from(&copy)),
        Err(error) if is(&error, Errno::OPNOTSUPP) => with_temporary(to, RenameFlags::empty(), |temporary| {
            fill(&temporary.open(OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY, 0o600)?)
        }),
        Err(error) => Err(error),
    }
}

fn with_temporary(
    to: &RootedPath, flags: RenameFlags, make: impl FnOnce(&RootedPath) -> io::Result<()>,
) -> io::Result<()> {
    let temporary = to.parent().ok_or(Errno::BUSY)?.join(format!(".treeguard-{}", random_name()?));
    let placed = make(&temporary).and_then(|()| temporary.rename(to, flags));
    if placed.is_err() {
        let _ = temporary.remove_all();
    }
    placed
}

pub fn random_name() -> io::Result<String> {
    let mut random = [0; 6];
    rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())?;
    Ok(hex::encode(random))
}

/// Best effort, as `cp -a` does it: the new disk may have none, and some need privileges.
pub fn extended_attributes(source: &File, copy: &File) {
    let Ok(length @ 1..) = fs::flistxattr(source, &mut [0u8; 0]) else { return };
    let mut names = vec![0; length];
    let mut value = vec![0; 64 << 10];
    let length = fs::flistxattr(source, &mut names[..]).unwrap_or(0);
    for name in names[..length].split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        if let Ok(length) = fs::fgetxattr(source, name, &mut value[..]) {
            let _ = fs::fsetxattr(copy, name, &value[..length], XattrFlags::empty());
        }
    }
}

fn metadata(stat: &Stat, copy: &File) -> io::Result<()> {
    let path = files::fd_path(copy);
    // Only root can give a file away; anyone else's copy is their own.
    let _ = fs::chown(&path, Some(Uid::from_raw(stat.uid)), Some(Gid::from_raw(stat.gid)));
    if !stat.is_symlink() {
        fs::chmod(&path, Mode::from_raw_mode(stat.mode))?;
    }
    let times = Timestamps { last_access: timespec(stat.atime), last_modification: timespec(stat.mtime) };
    Ok(fs::utimensat(fs::CWD, &path, &times, AtFlags::empty())?)
}
