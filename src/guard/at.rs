//! `mount --at`: the worker's view at a folder that every program can enter.

use super::protocol::Request;
use super::{Control, mount_helper};
use crate::error::{Context, Error, Result};
use crate::repo::{Repo, Worktree};
use crate::sys::{files, message, namespace};
use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The type of these mounts. Their source is the worktree.
const FILESYSTEM: &str = "fuse.treeguard-at";

/// The folders at which a worktree's view is mounted.
pub fn places(worktree: &Worktree) -> Vec<PathBuf> {
    all().filter(|mount| mount.source == worktree.path).map(|mount| mount.point).collect()
}

/// For a path under such a mount, the same path in the worktree.
pub fn in_worktree(path: &Path) -> Option<PathBuf> {
    all().find_map(|mount| Some(files::join(&mount.source, path.strip_prefix(&mount.point).ok()?)))
}

fn all() -> impl Iterator<Item = namespace::Mount> {
    namespace::mounts("self").unwrap_or_default().into_iter().filter(|mount| mount.kind == FILESYSTEM)
}

/// Makes sure that `dir` is an empty folder outside the repository, or has this worktree's view already.
pub fn prepare(repo: &Repo, worktree: &Worktree, dir: &Path) -> Result<PathBuf> {
    let dir = files::resolve(dir);
    if all().any(|mount| mount.point == dir) && rustix::fs::statfs(&dir).is_err() {
        unmount(&dir)?;
    }
    let checkouts =
        repo.worktrees()?.into_iter().map(|worktree| worktree.path).chain([repo.home().into(), repo.common.clone()]);
    let problem = if places(worktree).contains(&dir) {
        return Ok(dir);
    } else if checkouts.into_iter().any(|top| dir.starts_with(top)) {
        "it lies in the repository"
    } else if all().any(|mount| mount.point == dir)
        || !files::children(&dir).context(format_args!("cannot read {}", dir.display()))?.is_empty()
    {
        "it is not empty"
    } else {
        std::fs::create_dir_all(&dir).context(format_args!("cannot make {}", dir.display()))?;
        return Ok(dir);
    };
    Err(Error::new(format!("cannot mount at {}: {problem}", dir.display()))
        .hint("name an empty folder outside the repository"))
}

/// Mounts the view of a running guard at a prepared folder.
pub fn mount(worktree: &Worktree, dir: &Path) -> Result<()> {
    if places(worktree).iter().any(|place| place == dir) {
        return Ok(());
    }
    let device = if namespace::is_root() {
        let device = mount_helper::open_device()?;
        mount_helper::mount_fuse(&device, &worktree.path, dir, FILESYSTEM)?;
        device.into()
    } else {
        mount_unprivileged(&worktree.path, dir)?
    };
    let served = Control::of(worktree).for_info(&Request::ServeAt, &[device.as_fd()]);
    drop(device);
    if !matches!(served, Ok(Some(_))) {
        unmount(dir)?;
        served?.ok_or_else(|| Error::new("the guard ended before it could serve the mount"))?;
    }
    // Until its first `stat`, the kernel does not know who owns the mount's top.
    dir.metadata().map(drop).context(format_args!("cannot enter {}", dir.display()))
}

pub fn unmount_all(worktree: &Worktree) -> Result<()> {
    for dir in &places(worktree) {
        unmount(dir)?;
    }
    Ok(())
}

fn mount_unprivileged(source: &Path, dir: &Path) -> Result<OwnedFd> {
    let mut options = b"default_permissions,subtype=treeguard-at,fsname=".to_vec();
    for &byte in files::bytes(source) {
        options.extend(b",\\".contains(&byte).then_some(b'\\').into_iter().chain([byte]));
    }
    let (socket, theirs) = UnixStream::pair().context("cannot make a socket")?;
    let mut command = Command::new("fusermount3");
    command.env("_FUSE_COMMFD", "0").stdin(OwnedFd::from(theirs)).arg("-o").arg(OsString::from_vec(options));
    fusermount(command, dir)?;
    let mut fds = Vec::new();
    message::receive_some(&socket, &mut Vec::new(), &mut fds).context("fusermount3 sent no device")?;
    fds.pop().ok_or_else(|| Error::new("fusermount3 sent no device"))
}

fn unmount(dir: &Path) -> Result<()> {
    if namespace::is_root() {
        return rustix::mount::unmount(dir, rustix::mount::UnmountFlags::DETACH)
            .context(format_args!("cannot unmount {}", dir.display()));
    }
    let mut command = Command::new("fusermount3");
    command.stdin(Stdio::null()).args(["-u", "-z"]);
    fusermount(command, dir)
}

fn fusermount(mut command: Command, dir: &Path) -> Result<()> {
    let output = command
        .arg("--")
        .arg(dir)
        .output()
        .context("cannot run fusermount3")
        .map_err(|error| error.hint("install the fuse3 package"))?;
    if output.status.success() {
        return Ok(());
    }
    Err(Error::new(String::from_utf8_lossy(&output.stderr).trim())
        .hint("the folder must be your own; `treeguard doctor` checks the rest"))
}
