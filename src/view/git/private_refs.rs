//! Private refs over shared ones, and when a remote ref is which.

use super::GitView;
use crate::policy::git_table::branch_name;
use crate::repo::lockfile::lock_of;
use crate::sys::files;
use std::io;
use std::path::Path;

impl GitView {
    /// Called after the worker has moved or deleted its private version of a ref.
    pub(super) fn private_ref_changed(&self, reference: &[u8]) -> io::Result<()> {
        if reference.starts_with(b"refs/remotes/") {
            self.layer.remotes.set(reference, &self.refs.value(reference)?)?;
        }
        self.anchor_ref(reference)
    }

    /// Whether a remote ref is the real one. One that is private stays so until the shared one moves.
    pub(super) fn is_own_remote(&self, reference: &[u8]) -> io::Result<bool> {
        self.give_way(reference)?;
        let Some(branch) = branch_name(reference).filter(|_| !self.layer.remotes.contains(reference)) else {
            return Ok(false);
        };
        Ok(self.holds_lock_of(reference)
            || (self.is_own_branch(branch)? && !self.is_locked_privately(reference) && !self.is_folder(reference)))
    }

    fn is_locked_privately(&self, reference: &[u8]) -> bool {
        self.layer.git.join(lock_of(files::path(reference))).exists()
    }

    fn is_folder(&self, reference: &[u8]) -> bool {
        [&self.layer.git, &self.shared].iter().any(|root| root.join(files::path(reference)).is_dir())
    }

    /// Drops the private version of a remote ref if the shared one has moved since: that is the newer news.
    pub(super) fn give_way(&self, reference: &[u8]) -> io::Result<()> {
        match self.layer.remotes.get(reference) {
            Some(then) if then != self.refs.value(reference)? && !self.is_locked_privately(reference) => {}
            _ => return Ok(()),
        }
        for rel in [files::path(reference), &Path::new("logs").join(files::path(reference))] {
            let _ = self.layer.git.join(rel).unlink();
            self.layer.removed_in_git.remove(files::bytes(rel))?;
        }
        self.layer.remotes.remove(reference)?;
        self.anchor_ref(reference)
    }
}
