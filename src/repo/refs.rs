//! The shared refs, read from their files.

use super::RefName;
use super::packed::{self, PackedRefs};
use crate::concurrency::Memo;
use crate::sys::optional;
use crate::sys::{Errno, ReadPath, files, is};
use std::io;
use std::path::Path;
use std::sync::Arc;

pub struct Refs {
    common: ReadPath,
    /// By the stamp of its file.
    packed: Memo<u64, PackedRefs>,
}

impl Refs {
    pub fn new(common: ReadPath) -> Self {
        Self { common, packed: Memo::default() }
    }

    /// The shared `packed-refs` as it is now. The same `Arc` means the same content.
    pub fn packed(&self) -> io::Result<Arc<PackedRefs>> {
        let path = self.common.join("packed-refs").path();
        self.packed.get(crate::sys::stat::stamp_of(&files::resolve(&path)), || {
            PackedRefs::parse(optional(files::read_limited(&path, packed::LARGEST))?.unwrap_or_default())
        })
    }

    /// Whether other refs lie beneath this name.
    pub fn is_folder(&self, name: &RefName) -> bool {
        self.common.join(name.as_path()).is_dir()
    }

    /// An object ID or `ref: …`; empty if there is no such ref.
    pub fn value(&self, name: &RefName) -> io::Result<Vec<u8>> {
        // The loose file comes first: git packs a ref before it removes that.
        match optional(self.common.join(name.as_path()).read()) {
            Ok(Some(content)) => Ok(content.trim_ascii().to_vec()),
            Err(error) if !is(&error, Errno::ISDIR) => Err(error),
            _ => Ok(self.packed()?.get(name.as_bytes()).unwrap_or_default().to_vec()),
        }
    }
}

/// The branch that `HEAD` names in a checkout's git folder.
pub fn head_branch(git_dir: &Path) -> Option<RefName> {
    line(git_dir, "HEAD")?.strip_prefix(b"ref: refs/heads/").map(RefName::branch)
}

/// The branches that a checkout has in use: checked out, or under a rebase or a bisection.
pub fn branches_in_use(git_dir: &Path) -> Vec<RefName> {
    let busy = ["rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"]
        .into_iter()
        .filter_map(|name| line(git_dir, name));
    let busy = busy.map(|name| RefName::branch(name.strip_prefix(b"refs/heads/").unwrap_or(&name)));
    head_branch(git_dir).into_iter().chain(busy).collect()
}

fn line(git_dir: &Path, name: &str) -> Option<Vec<u8>> {
    Some(files::read_limited(&git_dir.join(name), 64 << 10).ok()?.trim_ascii().to_vec())
}
