//! The names of git's objects and refs.

use crate::sys::files;
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::fmt;
use std::ops::Deref;
use std::path::Path;

/// A commit's, tree's or blob's full hash, as git prints it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ObjectId(String);

impl ObjectId {
    /// `None` unless it is a SHA-1 or a SHA-256 in hexadecimal.
    pub fn parse(text: impl AsRef<[u8]>) -> Option<Self> {
        let text = str::from_utf8(text.as_ref()).ok()?;
        Self::is_valid(text.as_bytes()).then(|| Self(text.to_owned()))
    }

    pub fn is_valid(text: &[u8]) -> bool {
        matches!(text.len(), 40 | 64) && text.iter().all(u8::is_ascii_hexdigit)
    }

    /// Git writes all zeros for "no object".
    pub fn is_null(&self) -> bool {
        self.0.bytes().all(|digit| digit == b'0')
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// An ID is also one of the ways to name a revision.
impl Deref for ObjectId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        to.write_str(&self.0)
    }
}

impl AsRef<OsStr> for ObjectId {
    fn as_ref(&self) -> &OsStr {
        self.0.as_ref()
    }
}

/// A ref's full name, such as `refs/heads/main` or `HEAD`. It need not be UTF-8.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RefName(Vec<u8>);

impl RefName {
    pub fn new(full: impl Into<Vec<u8>>) -> Self {
        Self(full.into())
    }

    pub fn branch(short: impl AsRef<[u8]>) -> Self {
        Self([b"refs/heads/", short.as_ref()].concat())
    }

    /// The ref that a file in a git folder stands for: the ref itself, its reflog, or the lock of either.
    pub fn of_file(rel: &Path) -> Self {
        let name = files::bytes(rel);
        let name = name.strip_suffix(b".lock").unwrap_or(name);
        Self::new(name.strip_prefix(b"logs/").unwrap_or(name))
    }

    /// `x` for `refs/heads/x`.
    pub fn short_branch(&self) -> Option<&[u8]> {
        self.0.strip_prefix(b"refs/heads/")
    }

    pub fn is_remote(&self) -> bool {
        self.0.starts_with(b"refs/remotes/")
    }

    /// Whether git would take it, so that it is also safe as a path.
    pub fn is_well_formed(&self) -> bool {
        let is_bad = |part: &[u8]| part.is_empty() || part.starts_with(b".") || part.ends_with(b".lock");
        !self.0.split(|&byte| byte == b'/').any(is_bad) && !self.0.iter().any(|&byte| byte <= b' ')
    }

    /// `refs/heads/x` for `refs/remotes/origin/x`.
    pub fn local_branch(&self) -> Option<Self> {
        self.0.strip_prefix(b"refs/remotes/")?.splitn(2, |&byte| byte == b'/').nth(1).map(Self::branch)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Its file, within a git folder.
    pub fn as_path(&self) -> &Path {
        files::path(&self.0)
    }
}

impl fmt::Display for RefName {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        self.as_path().display().fmt(to)
    }
}

impl AsRef<OsStr> for RefName {
    fn as_ref(&self) -> &OsStr {
        self.as_path().as_os_str()
    }
}
