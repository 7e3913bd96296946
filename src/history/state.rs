//! What a path or a ref was at one moment.

use super::text::Text;
use crate::repo::RefName;
use crate::sys::stat::timespec;
use crate::sys::{Stat, files};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};

/// Stands for the worktree's own git folder, whose name may change when a removed worker comes back. Git gives no folder
/// a name that starts with a dot.
pub const OWN_GIT_DIR: &str = ".own";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Area {
    Worktree,
    /// The git folder of this worktree, or of one that the worker made. The path starts with `OWN_GIT_DIR`, or with the
    /// name of that one's folder.
    GitDir,
    Ref,
    /// One setting of the worker's git config.
    Config,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(pub Area, pub Text);

impl Key {
    pub fn new(area: Area, path: &Path) -> Self {
        Self(area, path.into())
    }

    pub fn of_ref(name: &RefName) -> Self {
        Self::new(Area::Ref, name.as_path())
    }

    pub fn in_own_git_dir(rel: impl AsRef<Path>) -> Self {
        Self::new(Area::GitDir, OWN_GIT_DIR.as_ref()).join(rel)
    }

    pub fn own_index() -> Self {
        Self::in_own_git_dir("index")
    }

    /// The path beneath `folder`, which is empty for that folder itself.
    pub fn within(&self, folder: &Self) -> Option<&Path> {
        files::within(&self.1, &folder.1).filter(|_| self.0 == folder.0)
    }

    pub fn area(&self) -> Area {
        self.0
    }

    pub fn path(&self) -> &Path {
        &self.1
    }

    /// Otherwise it is one of git's values, which have no file of their own.
    pub fn is_on_disk(&self) -> bool {
        matches!(self.0, Area::Worktree | Area::GitDir)
    }

    pub fn join(&self, rel: impl AsRef<Path>) -> Self {
        Self::new(self.0, &files::join(&self.1, rel.as_ref()))
    }

    /// `None` at the area's top.
    pub fn parent(&self) -> Option<Self> {
        self.1
            .parent()
            .filter(|dir| self.is_on_disk() && !files::bytes(dir).is_empty())
            .map(|dir| Self::new(self.0, dir))
    }

    /// Whether it is git's index: the worktree's, a submodule's, or that of a repository within the worktree.
    pub fn is_index(&self) -> bool {
        self.1.ends_with(if self.0 == Area::GitDir { "index" } else { ".git/index" }) && self.is_on_disk()
    }

    /// Whether it is the larger part of a split index.
    pub fn is_shared_index(&self) -> bool {
        self.0 == Area::GitDir && self.1.file_name().is_some_and(|name| files::bytes(name).starts_with(b"sharedindex."))
    }

    /// Whether git merely notes it in passing. A change of that alone is no step's work, and no reason to refuse an undo.
    pub fn is_incidental(&self) -> bool {
        self.0 != Area::Worktree
            && ["ORIG_HEAD", "AUTO_MERGE", "MERGE_RR"]
                .iter()
                .any(|name| self.1.file_name().is_some_and(|it| it == *name))
    }

    /// As a person would name it: `src/a.py`, `.git/index`, `refs/stash`, `config user.name`.
    pub fn shown(&self) -> PathBuf {
        match self.0 {
            Area::Worktree | Area::Ref => self.1.to_path_buf(),
            Area::GitDir => Path::new(".git").iter().chain(self.1.iter().skip(1)).collect(),
            Area::Config => files::path(&[b"config ", self.1.bytes()].concat()).to_owned(),
        }
    }
}

/// The entries of a map that lie beneath a folder. Keys are ordered so that these follow the folder's own.
pub fn beneath<'m, T>(map: &'m BTreeMap<Key, T>, folder: &Key) -> impl Iterator<Item = (&'m Key, &'m T)> {
    let later = map.range((Bound::Excluded(folder), Bound::Unbounded));
    later.take_while(move |(key, _)| key.within(folder).is_some())
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PathState {
    /// Also for a socket or a device, which cannot be made again.
    Absent,
    File(FileState),
    Dir {
        mode: u32,
        id: u64,
    },
    Link(Text),
    Pipe {
        mode: u32,
    },
    /// A ref's value, with its reflog if it is private; or the values of a setting.
    Value(Vec<Text>),
    /// It could not be read.
    Unknown,
}

/// Tells one content of one file from the next, without reading it: the file's ID, its size and its time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp(pub u64, pub u64, pub i64);

/// The name of a file's content in the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Content {
    /// The hash of its bytes; for a large file, that of the list of its blocks' hashes.
    Hashed(#[serde(with = "hex")] Hash),
    /// The file itself, which was moved in as it lost its name. It is known by its step's number and one of its own.
    Moved(u64, u32),
}

pub type Hash = [u8; 20];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileState {
    pub stamp: Stamp,
    pub mode: u32,
    pub links: u32,
    /// `None` if it was not stored. Another record of the same stamp may have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Content>,
    /// For an index, a hash of its entries. A mere refresh leaves that as it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entries: Option<u64>,
}

impl Stamp {
    pub fn of(stat: &Stat) -> Self {
        let time = timespec(stat.mtime);
        Self(id_of(stat), stat.size, time.tv_sec.saturating_mul(1_000_000_000).saturating_add(time.tv_nsec))
    }

    pub fn id(self) -> u64 {
        self.0
    }

    pub fn size(self) -> u64 {
        self.1
    }

    /// Its time of modification, in nanoseconds.
    pub fn time(self) -> i64 {
        self.2
    }
}

/// The same for all names of a file, and after a restart of the machine, when a disk's number may change.
pub fn id_of(stat: &Stat) -> u64 {
    stat.identity.inode ^ stat.identity.birth.rotate_left(32)
}

impl PathState {
    /// `None` for a symlink, whose target must be read.
    pub fn of(stat: Option<&Stat>) -> Option<Self> {
        let Some(stat @ &Stat { mode, links, .. }) = stat else { return Some(Self::Absent) };
        Some(match stat.kind {
            rustix::fs::FileType::RegularFile => {
                Self::File(FileState { stamp: Stamp::of(stat), mode, links, content: None, entries: None })
            }
            rustix::fs::FileType::Directory => Self::Dir { mode, id: id_of(stat) },
            rustix::fs::FileType::Fifo => Self::Pipe { mode },
            rustix::fs::FileType::Symlink => return None,
            _ => Self::Absent,
        })
    }

    pub fn file(&self) -> Option<&FileState> {
        if let Self::File(file) = self { Some(file) } else { None }
    }

    pub fn file_mut(&mut self) -> Option<&mut FileState> {
        if let Self::File(file) = self { Some(file) } else { None }
    }

    pub fn content(&self) -> Option<Content> {
        self.file()?.content
    }

    pub fn is_dir(&self) -> bool {
        matches!(self, Self::Dir { .. })
    }

    /// Whether nothing has changed from one to the other, as far as can be told without reading a file.
    pub fn looks_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File(one), Self::File(other)) => (one.stamp, one.mode) == (other.stamp, other.mode),
            (Self::Dir { mode, .. }, Self::Dir { mode: other, .. }) => mode == other,
            _ => self == other && *self != Self::Unknown,
        }
    }
}
