//! The gateway to real files: a path beneath an open folder, reached without following any symlink.

use super::{Errno, Stat, files, is, optional};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RawDir, RenameFlags, ResolveFlags};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Longer paths are opened in pieces, since the kernel takes at most 4,096 bytes at once.
const LONGEST_PATH: usize = 3800;
/// A worker can leave a file of any size where the guard expects a ref. None that git makes is larger.
const LARGEST_READ: u64 = 1 << 30;
const LEASE_WAITS: u32 = 200;

#[derive(Debug)]
struct Root {
    fd: OwnedFd,
    path: PathBuf,
    /// `fd` is no folder, but a file that exists only in memory.
    is_lone_file: bool,
}

#[derive(Debug, Clone)]
pub enum Writable {}
#[derive(Debug, Clone)]
pub enum ReadOnly {}

#[derive(Debug, Clone)]
pub struct RootedPath<Access = Writable> {
    root: Arc<Root>,
    rel: PathBuf,
    access: PhantomData<Access>,
}

/// A path that has no method that changes a file.
pub type ReadPath = RootedPath<ReadOnly>;

pub struct DirEntry {
    pub name: OsString,
    pub kind: FileType,
    pub inode: u64,
}

impl<Access> RootedPath<Access> {
    fn with_rel<Other>(&self, rel: PathBuf) -> RootedPath<Other> {
        RootedPath { root: self.root.clone(), rel, access: PhantomData }
    }

    pub fn read_only(&self) -> ReadPath {
        self.with_rel(self.rel.clone())
    }

    pub fn join(&self, rel: impl AsRef<Path>) -> Self {
        self.with_rel(files::join(&self.rel, rel.as_ref()))
    }

    pub fn parent(&self) -> Option<Self> {
        self.rel.parent().map(|rel| self.with_rel(rel.to_owned()))
    }

    pub fn is_child_of(&self, dir: &Self, name: &OsStr) -> bool {
        Arc::ptr_eq(&self.root, &dir.root) && files::within(&self.rel, &dir.rel).map(Path::as_os_str) == Some(name)
    }

    /// The path on disk, for people. Nothing is opened through it.
    pub fn path(&self) -> PathBuf {
        files::join(&self.root.path, &self.rel)
    }

    fn in_parent<T>(&self, action: impl FnOnce(BorrowedFd, &OsStr) -> io::Result<T>) -> io::Result<T> {
        let bytes = self.rel.as_os_str().as_bytes();
        match memchr::memrchr(b'/', bytes) {
            None if bytes.is_empty() => action(self.root.fd.as_fd(), OsStr::new(".")),
            None => action(self.root.fd.as_fd(), self.rel.as_os_str()),
            Some(cut) => {
                let dir = beneath(self.root.fd.as_fd(), &bytes[..cut], OFlags::PATH | OFlags::DIRECTORY, 0)?;
                action(dir.as_fd(), OsStr::from_bytes(&bytes[cut + 1..]))
            }
        }
    }

    fn open_with(&self, flags: OFlags, mode: u32) -> io::Result<File> {
        Ok(match files::bytes(&self.rel) {
            b"" if self.root.is_lone_file => {
                fs::open(files::fd_path(&self.root.fd), flags | OFlags::CLOEXEC, Mode::empty())?
            }
            b"" => beneath(self.root.fd.as_fd(), b".", flags, mode)?,
            rel => beneath(self.root.fd.as_fd(), rel, flags | OFlags::NOFOLLOW, mode)?,
        }
        .into())
    }

    /// Flags that would write are dropped.
    pub fn open_to_read(&self, flags: OFlags) -> io::Result<File> {
        self.open_with(flags - (OFlags::ACCMODE | OFlags::TRUNC | OFlags::CREATE), 0)
    }

    pub fn stat(&self) -> io::Result<Stat> {
        // Opening tells that a name is absent in one call.
        match files::bytes(&self.rel).contains(&b'/') {
            true => Stat::of(self.open_to_read(OFlags::PATH)?),
            // The kernel would take a file with no link for a removed one.
            false if self.root.is_lone_file => Ok(Stat { links: 1, ..Stat::at(&self.root.fd, self.rel.as_os_str())? }),
            false => Stat::at(&self.root.fd, self.rel.as_os_str()),
        }
    }

    /// As `stat`, with `None` where nothing has this name.
    pub fn find(&self) -> io::Result<Option<Stat>> {
        optional(self.stat())
    }

    pub fn exists(&self) -> bool {
        self.stat().is_ok()
    }

    pub fn is_dir(&self) -> bool {
        self.stat().is_ok_and(|stat| stat.is_dir())
    }

    pub fn read(&self) -> io::Result<Vec<u8>> {
        files::read_up_to(self.open_to_read(OFlags::NONBLOCK)?, LARGEST_READ)
    }

    pub fn read_link(&self) -> io::Result<PathBuf> {
        self.in_parent(|dir, name| Ok(OsString::from_vec(fs::readlinkat(dir, name, Vec::new())?.into_bytes()).into()))
    }

    /// Whether this is a symlink that names `other`, by whichever way to that one's folder.
    pub fn leads_to(&self, other: &Self) -> bool {
        let Ok(target) = self.read_link() else { return false };
        let target = files::normalize(&self.path().with_file_name("").join(target));
        let other = other.path();
        target == other
            || (target.file_name() == other.file_name()
                && target.parent().map(files::resolve).as_deref() == other.parent())
    }

    /// False too if either cannot be read.
    pub fn has_same_content(&self, other: &Self) -> bool {
        let open = |path: &Self| path.open_to_read(OFlags::NONBLOCK).map(io::BufReader::new);
        open(self).and_then(|one| files::have_same_bytes(one, open(other)?)).unwrap_or(false)
    }

    /// The folder's entries, or none if it is not a folder.
    pub fn list(&self) -> io::Result<Vec<DirEntry>> {
        let Some(dir) = optional(self.open_to_read(OFlags::DIRECTORY))? else { return Ok(Vec::new()) };
        let mut buffer = Vec::with_capacity(32 << 10);
        let mut reader = RawDir::new(&dir, buffer.spare_capacity_mut());
        let mut entries = Vec::new();
        while let Some(entry) = reader.next() {
            let Some(entry) = optional(entry.map_err(Into::into))? else { break };
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name != "." && name != ".." {
                let kind = match entry.file_type() {
                    FileType::Unknown => Stat::at(&dir, name).map_or(FileType::Unknown, |stat| stat.kind),
                    kind => kind,
                };
                entries.push(DirEntry { name: name.to_owned(), kind, inode: entry.ino() });
            }
        }
        Ok(entries)
    }
}

impl ReadPath {
    /// A file that exists only in memory, for as long as this path or a descriptor leads to it.
    pub fn in_memory(content: &[u8], mode: u32) -> io::Result<Self> {
        let mut file = File::from(fs::memfd_create("treeguard", fs::MemfdFlags::CLOEXEC)?);
        file.write_all(content)?;
        fs::fchmod(&file, Mode::from_raw_mode(mode))?;
        let root = Root { fd: file.into(), path: PathBuf::new(), is_lone_file: true };
        Ok(Self { root: Arc::new(root), rel: PathBuf::new(), access: PhantomData })
    }

    /// The file that has this path now, also once it has been removed.
    pub fn held(path: &Path) -> io::Result<Self> {
        let fd = fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let root = Root { fd, path: PathBuf::new(), is_lone_file: true };
        Ok(Self { root: Arc::new(root), rel: PathBuf::new(), access: PhantomData })
    }

    /// Only access control may call this, which `clippy.toml` enforces.
    pub fn assume_writable(&self) -> RootedPath {
        self.with_rel(self.rel.clone())
    }
}

impl RootedPath {
    /// Opens the folder that all paths joined from this one stay beneath.
    pub fn root(path: &Path) -> io::Result<Self> {
        let fd = fs::open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        let root = Root { fd, path: path.to_owned(), is_lone_file: false };
        Ok(Self { root: Arc::new(root), rel: PathBuf::new(), access: PhantomData })
    }

    /// Calls `action` with the parent folder and the last name.
    pub fn at<T>(&self, action: impl FnOnce(BorrowedFd, &OsStr) -> io::Result<T>) -> io::Result<T> {
        self.in_parent(action)
    }

    pub fn open(&self, flags: OFlags, mode: u32) -> io::Result<File> {
        self.open_with(flags, mode)
    }

    /// As `files::replace`.
    pub fn replace(&self, content: &[u8], mode: u32) -> io::Result<()> {
        self.at(|dir, name| files::replace(&files::fd_path(&dir).join(name), content, mode))
    }

    pub fn make_dir(&self, mode: u32) -> io::Result<()> {
        self.at(|dir, name| Ok(fs::mkdirat(dir, name, Mode::from_raw_mode(mode))?))
    }

    /// Makes this folder and those above it, but never the root: a removed worktree stays removed.
    pub fn make_dirs(&self, mode: u32) -> io::Result<()> {
        let made = match (self.make_dir(mode), self.parent()) {
            (Err(error), Some(parent)) if is(&error, Errno::NOENT) => {
                parent.make_dirs(mode)?;
                self.make_dir(mode)
            }
            (made, _) => made,
        };
        made.or_else(|error| if is(&error, Errno::EXIST) { Ok(()) } else { Err(error) })
    }

    pub fn symlink(&self, target: &Path) -> io::Result<()> {
        self.at(|dir, name| Ok(fs::symlinkat(target, dir, name)?))
    }

    pub fn make_node(&self, kind: FileType, mode: u32, device: u64) -> io::Result<()> {
        self.at(|dir, name| Ok(fs::mknodat(dir, name, kind, Mode::from_raw_mode(mode), device)?))
    }

    /// Gives an open file this name too.
    pub fn link_from(&self, file: impl AsFd) -> io::Result<()> {
        self.at(|dir, name| Ok(fs::linkat(fs::CWD, files::fd_path(&file), dir, name, AtFlags::SYMLINK_FOLLOW)?))
    }

    pub fn touch(&self) -> io::Result<()> {
        let now = fs::Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW };
        let times = fs::Timestamps { last_access: now, last_modification: now };
        self.at(|dir, name| Ok(fs::utimensat(dir, name, &times, AtFlags::SYMLINK_NOFOLLOW)?))
    }

    pub fn unlink(&self) -> io::Result<()> {
        self.at(|dir, name| Ok(fs::unlinkat(dir, name, AtFlags::empty())?))
    }

    pub fn remove_dir(&self) -> io::Result<()> {
        self.at(|dir, name| Ok(fs::unlinkat(dir, name, AtFlags::REMOVEDIR)?))
    }

    /// Removes whatever has this name, with all that it holds.
    pub fn remove_all(&self) -> io::Result<()> {
        match self.find()? {
            None => Ok(()),
            Some(stat) if stat.is_dir() => {
                for entry in &self.list()? {
                    self.join(&entry.name).remove_all()?;
                }
                self.remove_dir()
            }
            Some(_) => self.unlink(),
        }
    }

    pub fn rename(&self, to: &Self, flags: RenameFlags) -> io::Result<()> {
        self.at(|dir, name| to.at(|to_dir, to_name| Ok(fs::renameat_with(dir, name, to_dir, to_name, flags)?)))
    }
}

fn beneath(dir: BorrowedFd, rel: &[u8], flags: OFlags, mode: u32) -> io::Result<OwnedFd> {
    if rel.len() > LONGEST_PATH
        && let Some(cut) = memchr::memrchr(b'/', &rel[..LONGEST_PATH])
    {
        let nearer = beneath(dir, &rel[..cut], OFlags::PATH | OFlags::DIRECTORY, 0)?;
        return beneath(nearer.as_fd(), &rel[cut + 1..], flags, mode);
    }
    let resolve = ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH;
    let open = || fs::openat2(dir, rel, flags | OFlags::CLOEXEC, Mode::from_raw_mode(mode), resolve);
    // The history takes a lease for a moment, which fails an `open` that may not wait.
    for _ in 0..LEASE_WAITS {
        match open() {
            Err(Errno::AGAIN) => std::thread::sleep(std::time::Duration::from_millis(1)),
            opened => return Ok(opened?),
        }
    }
    Ok(open()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_symlink_is_followed() {
        let dir = tempfile::tempdir().unwrap();
        let root = RootedPath::root(dir.path()).unwrap();
        root.join("real").make_dir(0o755).unwrap();
        root.join("link").symlink(Path::new("real")).unwrap();
        assert!(root.join("link/file").open(OFlags::CREATE | OFlags::WRONLY, 0o644).is_err());
        assert!(root.join("link/file").replace(b"text", 0o644).is_err());
        assert!(root.join("link/dir").make_dirs(0o755).is_err());
        assert!(root.join("real").list().unwrap().is_empty());
    }

    #[test]
    fn paths_may_be_longer_than_the_kernel_takes() {
        let dir = tempfile::tempdir().unwrap();
        let deep = RootedPath::root(dir.path()).unwrap().join(vec!["d".repeat(200); 30].join("/"));
        deep.make_dirs(0o755).unwrap();
        assert!(deep.is_dir());
    }

    #[test]
    fn a_removed_root_is_not_made_again() {
        let dir = tempfile::tempdir().unwrap();
        let root = RootedPath::root(dir.path()).unwrap();
        std::fs::remove_dir(dir.path()).unwrap();
        assert!(root.join("a/b").make_dirs(0o755).is_err());
        assert!(!dir.path().exists());
    }
}
