//! User and mount namespaces, and the mounts made in them.

use super::{files, raw};
use rustix::fs::StatVfsMountFlags as Flag;
use rustix::mount::{self, MountFlags, MountPropagationFlags};
use rustix::process::{getegid, geteuid};
use rustix::thread::{CapabilitySet, capabilities};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

/// This process's user and group, which its user namespace keeps.
pub static OWN_IDS: LazyLock<(u32, u32)> = LazyLock::new(|| (geteuid().as_raw(), getegid().as_raw()));

pub fn is_root() -> bool {
    geteuid().is_root()
}

/// The source of each empty folder that is mounted over a real one.
pub const COVER: &str = "treeguard";

/// Whether it can make mounts without a user namespace of its own. Root in a container usually cannot.
pub fn may_mount() -> bool {
    is_root() && capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_ADMIN))
}

/// Enters a new user namespace that keeps the uid and gid. The process must have one thread.
pub fn new_user() -> io::Result<()> {
    let (uid, gid) = *OWN_IDS;
    raw::unshare(UnshareFlags::NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
    fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))
}

/// Enters a new mount namespace, which hears of mounts outside and tells of none.
pub fn new_mount() -> io::Result<()> {
    raw::unshare(UnshareFlags::NEWNS)?;
    Ok(mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?)
}

pub fn enter(user: Option<impl AsFd>, mount: impl AsFd) -> io::Result<()> {
    // The kernel refuses a move into the user namespace that the process is in.
    let own = rustix::fs::stat("/proc/self/ns/user").map(|found| found.st_ino).ok();
    if let Some(user) = user.filter(|user| rustix::fs::fstat(user).map(|found| found.st_ino).ok() != own) {
        move_into_link_name_space(user.as_fd(), Some(LinkNameSpaceType::User))?;
    }
    Ok(move_into_link_name_space(mount.as_fd(), Some(LinkNameSpaceType::Mount))?)
}

/// Makes the mount at `path`, and every mount beneath it, read-only.
pub fn make_read_only(path: &Path) -> io::Result<()> {
    for mount in mounts("self")?.iter().filter(|mount| mount.point.starts_with(path)) {
        // A mount that another one covers cannot be reached, and needs nothing.
        let Ok(status) = rustix::fs::statvfs(&mount.point) else { continue };
        // A user namespace may not drop the flags that it inherited.
        let kept =
            [(Flag::NOSUID, MountFlags::NOSUID), (Flag::NODEV, MountFlags::NODEV), (Flag::NOEXEC, MountFlags::NOEXEC)];
        let flags =
            kept.iter().filter(|(had, _)| status.f_flag.contains(*had)).map(|&(_, flag)| flag).collect::<MountFlags>();
        mount::mount_remount(&mount.point, flags | MountFlags::BIND | MountFlags::RDONLY, "")?;
    }
    Ok(())
}

/// Covers a folder with an empty, read-only one, unless that has been done.
pub fn hide(folder: &Path) -> io::Result<()> {
    let status = rustix::fs::statfs(folder)?;
    if status.f_type as u64 == libc::TMPFS_MAGIC as u64 && status.f_flags as u64 & Flag::RDONLY.bits() != 0 {
        return Ok(());
    }
    Ok(mount::mount(COVER, folder, "tmpfs", MountFlags::RDONLY | MountFlags::NOSUID, c"mode=0700")?)
}

/// Covers a folder with an empty one that can be written, unless that has been done.
pub fn cover(folder: &Path) -> io::Result<()> {
    let folder = folder.canonicalize()?;
    if mounts("self")?.iter().any(|mount| mount.point == folder && mount.source == Path::new(COVER)) {
        return Ok(());
    }
    Ok(mount::mount(COVER, folder, "tmpfs", MountFlags::NOSUID, c"mode=0700")?)
}

pub struct Mount {
    pub device: u64,
    pub point: PathBuf,
    pub kind: String,
    pub source: PathBuf,
}

/// The mounts that a process sees; `process` is a pid or `self`.
pub fn mounts(process: &str) -> io::Result<Vec<Mount>> {
    let table = fs::read(format!("/proc/{process}/mountinfo"))?;
    Ok(table.split(|&byte| byte == b'\n').filter_map(parse_mount).collect())
}

/// The crates for this file refuse a path that is not UTF-8, and one such mount would hide all the others.
fn parse_mount(line: &[u8]) -> Option<Mount> {
    let fields: Vec<&[u8]> = line.split(|&byte| byte == b' ').collect();
    let (major, minor) = str::from_utf8(fields.get(2)?).ok()?.split_once(':')?;
    let tail = fields.iter().position(|&field| field == b"-")?;
    Some(Mount {
        device: rustix::fs::makedev(major.parse().ok()?, minor.parse().ok()?),
        point: unescape(fields.get(4)?),
        kind: String::from_utf8_lossy(fields.get(tail + 1)?).into(),
        source: unescape(fields.get(tail + 2)?),
    })
}

/// The kernel writes a space, tab, newline or backslash as three octal digits.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut plain = Vec::new();
    while let [first, rest @ ..] = field {
        let octal = rest.get(..3).and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok());
        let (byte, used) = octal.filter(|_| *first == b'\\').map_or((*first, 1), |byte| (byte, 4));
        plain.push(byte);
        field = &field[used..];
    }
    files::path(&plain).to_owned()
}
