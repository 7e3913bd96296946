//! Reads refs without starting git, in either format.

use super::RefName;
use super::format::uses_reftable;
use super::packed::{self, PackedRefs};
use super::reftable::{LIST, Stack};
use crate::concurrency::Memo;
use crate::sys::optional;
use crate::sys::{Errno, ReadPath, files, is};
use std::io;
use std::path::Path;
use std::sync::Arc;

/// Holds what `remove --force` has saved, until the user deletes it.
pub const SAVED: &str = "refs/treeguard/saved";

pub struct Refs {
    common: ReadPath,
    /// By the stamp of its file.
    packed: Memo<u64, PackedRefs>,
    /// `None` unless the repository uses reftable.
    stack: Option<Memo<u64, Stack>>,
}

impl Refs {
    pub fn new(common: ReadPath) -> Self {
        Self { stack: uses_reftable(&common.path()).then(Memo::default), common, packed: Memo::default() }
    }

    pub fn is_reftable(&self) -> bool {
        self.stack.is_some()
    }

    /// The shared reftable stack as it is now. The same `Arc` means the same content.
    pub fn stack(&self) -> io::Result<Arc<Stack>> {
        let known = self.stack.as_ref().ok_or(Errno::NOENT)?;
        known.get(self.common.join(LIST).stat()?.stamp(), || Stack::read(&self.common.path()))
    }

    /// 0 if the ref has no file of its own.
    pub fn loose_stamp(&self, name: &RefName) -> u64 {
        self.common.join(name.as_path()).stat().map_or(0, |stat| stat.stamp())
    }

    /// The loose refs beneath a name.
    pub fn loose_in(&self, folder: &RefName) -> io::Result<Vec<RefName>> {
        let files = self.common.join(folder.as_path()).all_files()?;
        let names = files.iter().map(|rel| RefName::new(files::bytes(&folder.as_path().join(rel))));
        Ok(names.filter(RefName::is_well_formed).collect())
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
        if self.is_reftable() {
            return Ok(self.stack()?.value(name));
        }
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
    own_ref(git_dir, "HEAD")?.strip_prefix(b"ref: refs/heads/").map(RefName::branch)
}

/// The value of a ref of which each checkout has its own, such as `HEAD` or `REVERT_HEAD`.
pub fn own_ref(git_dir: &Path, name: &str) -> Option<Vec<u8>> {
    if uses_reftable(git_dir) {
        Some(Stack::read(git_dir).ok()?.target(&RefName::new(name))?.text())
    } else {
        line(git_dir, name)
    }
}

/// Whether a checkout has a branch in use, or is going to move it.
pub fn uses_branch(git_dir: &Path, branch: &RefName) -> bool {
    branches_in_use(git_dir).contains(branch) || branches_to_update(git_dir).contains(branch)
}

/// The other branches that a `git rebase --update-refs` will move when it ends.
fn branches_to_update(git_dir: &Path) -> Vec<RefName> {
    let text = line(git_dir, "rebase-merge/update-refs").unwrap_or_default();
    text.split(|&byte| byte == b'\n')
        .filter_map(|line| line.strip_prefix(b"refs/heads/"))
        .map(RefName::branch)
        .collect()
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
