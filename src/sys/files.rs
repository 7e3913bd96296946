//! Paths as bytes, and small whole files.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Permissions};
use std::hash::{BuildHasher, Hash};
use std::io::{self, BufRead, Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

/// A folder is given a name that starts so before it is deleted. `clean` deletes those that a crash has left.
pub const TRASH: &str = ".treeguard-trash-";

pub fn bytes(path: &(impl AsRef<OsStr> + ?Sized)) -> &[u8] {
    path.as_ref().as_bytes()
}

pub fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// As `Path::join`, but an empty `rel` adds no slash.
pub fn join(base: &Path, rel: &Path) -> PathBuf {
    let mut joined = PathBuf::with_capacity(bytes(base).len() + bytes(rel).len() + 1);
    joined.push(base);
    if !bytes(rel).is_empty() {
        joined.push(rel);
    }
    joined
}

/// As `Path::strip_prefix`, several times faster, for paths with no `.`, `..` or spare slash.
pub fn within<'a>(whole: &'a Path, base: &Path) -> Option<&'a Path> {
    match bytes(whole).strip_prefix(bytes(base))? {
        rest if rest.is_empty() || bytes(base).is_empty() => Some(path(rest)),
        [b'/', rest @ ..] => Some(path(rest)),
        _ => None,
    }
}

/// `a`, `a/b` and `a/b/c` for `a/b/c`.
pub fn prefixes(rel: &Path) -> impl Iterator<Item = &Path> {
    let all = bytes(rel);
    memchr::memchr_iter(b'/', all).chain([all.len()]).filter(|&end| end > 0).map(|end| path(&all[..end]))
}

/// Removes `.` and `..` without asking the disk.
pub fn normalize(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
    }
    plain
}

/// Resolves the symlinks in as much of an absolute path as exists.
pub fn resolve(path: &Path) -> PathBuf {
    let existing = path.ancestors().find_map(|base| Some((base.canonicalize().ok()?, path.strip_prefix(base).ok()?)));
    normalize(&existing.map_or_else(|| path.to_owned(), |(base, rest)| base.join(rest)))
}

/// A path that leads to this very file, even if it has no name.
pub fn fd_path(file: &impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

/// Reads a regular file, and refuses one above `limit` bytes without reading it.
pub fn read_limited(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    read_up_to(file, limit)
}

pub fn read_up_to(file: File, limit: u64) -> io::Result<Vec<u8>> {
    let check = |length: u64| {
        let size = || if limit >> 20 > 0 { format!("{} MiB", limit >> 20) } else { format!("{} KiB", limit >> 10) };
        let too_large = || io::Error::new(io::ErrorKind::FileTooLarge, format!("it is larger than {}", size()));
        if length > limit { Err(too_large()) } else { Ok(length as usize) }
    };
    let mut content = Vec::with_capacity(check(file.metadata()?.len())?);
    // It may still be growing.
    file.take(limit + 1).read_to_end(&mut content)?;
    check(content.len() as u64).map(|_| content)
}

pub fn have_same_bytes(mut one: impl BufRead, mut other: impl BufRead) -> io::Result<bool> {
    loop {
        let left = one.fill_buf()?;
        let right = other.fill_buf()?;
        let length = left.len().min(right.len());
        if length == 0 || left[..length] != right[..length] {
            return Ok(left.is_empty() && right.is_empty());
        }
        one.consume(length);
        other.consume(length);
    }
}

/// Shares the blocks where the disk can, and otherwise copies all but the holes.
pub fn copy_content(mut source: &File, mut copy: &File, size: u64) -> io::Result<()> {
    if rustix::fs::ioctl_ficlone(copy, source).is_ok() {
        return Ok(());
    }
    let mut end = 0;
    while end < size {
        let start = match rustix::fs::seek(source, rustix::fs::SeekFrom::Data(end)) {
            Err(rustix::io::Errno::NXIO) => break,
            start => start?,
        };
        end = rustix::fs::seek(source, rustix::fs::SeekFrom::Hole(start))?;
        source.seek(io::SeekFrom::Start(start))?;
        copy.seek(io::SeekFrom::Start(start))?;
        io::copy(&mut source.take(end.saturating_sub(start)), &mut copy)?;
    }
    copy.set_len(size.max(end))
}

/// Replaces a file, so that a reader sees all of the old content or all of the new.
pub fn replace(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    file.write_all(content)?;
    file.as_file().set_permissions(Permissions::from_mode(mode))?;
    file.persist(path)?;
    Ok(())
}

/// Makes a folder that only its owner may enter. Its parent must exist.
pub fn make_private_dir(path: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made,
    }
}

/// Makes a folder that its group may use too, or opens it to the group if it is this user's. Its parent must exist.
pub fn make_shared_dir(path: &Path) -> io::Result<()> {
    const SHARED: u32 = 0o2770;
    make_private_dir(path)?;
    let found = path.metadata()?;
    if found.mode() & SHARED == SHARED || found.uid() != rustix::process::geteuid().as_raw() {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(SHARED))?;
    for file in children(path)?.iter().filter(|child| child.symlink_metadata().is_ok_and(|found| found.is_file())) {
        let _ = fs::set_permissions(file, Permissions::from_mode(0o660));
    }
    Ok(())
}

/// The mode for a file of treeguard's own: for its owner alone, unless the group shares its folder.
pub fn mode_for(path: &Path) -> u32 {
    let is_shared = path.parent().and_then(|dir| dir.metadata().ok()).is_some_and(|dir| dir.mode() & 0o020 != 0);
    if is_shared { 0o660 } else { 0o600 }
}

/// Opens a file for appending, and makes it with `mode_for`. It also serves as a lock file.
pub fn append_to(path: &Path) -> io::Result<File> {
    let open = |create| File::options().read(true).append(true).create(create).mode(0o600).open(path);
    super::optional(open(false))?.map_or_else(
        || open(true).inspect(|file| drop(file.set_permissions(Permissions::from_mode(mode_for(path))))),
        Ok,
    )
}

/// Whether a folder is there, but closed to this user.
pub fn is_closed(dir: &Path) -> bool {
    rustix::fs::access(dir, rustix::fs::Access::READ_OK | rustix::fs::Access::EXEC_OK) == Err(super::Errno::ACCESS)
}

/// The paths in a folder, sorted; none if there is no such folder.
pub fn children(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = super::optional(fs::read_dir(dir))?.into_iter().flatten();
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// Removes a file or a folder, read-only parts and all. It need not exist.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    fn open_up(folder: &Path) {
        if folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
            for child in children(folder).iter().flatten() {
                open_up(child);
            }
        }
    }
    let attempt = || match super::optional(path.symlink_metadata())? {
        Some(found) if found.is_dir() => super::optional(fs::remove_dir_all(path)).map(drop),
        Some(_) => fs::remove_file(path),
        None => Ok(()),
    };
    attempt().or_else(|_| {
        open_up(path);
        attempt()
    })
}

/// Tells whether some values have changed. Another release may compute it otherwise, so only a cache may store it.
pub fn fingerprint_of(values: impl Hash) -> u64 {
    rustc_hash::FxBuildHasher.hash_one(values)
}

/// A hash that every release computes alike, for use in stored names (FNV-1a).
pub fn stable_hash(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// That hash as a file's name.
pub fn hashed_name(text: impl AsRef<[u8]>) -> String {
    format!("{:016x}", stable_hash(text.as_ref()))
}

/// Serde for a path that need not be UTF-8, in messages between treeguard's own processes.
pub mod any_path {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use std::path::{Path, PathBuf};

    pub fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        std::ffi::OsString::deserialize(from).map(Into::into)
    }
}
