//! What git and the disk say of the main checkout's own files.

use crate::repo::base::Base;
use crate::repo::ignored::Ignored;
use crate::repo::{Repo, Worktree};
use crate::sys::{ReadPath, files};
use std::io;
use std::path::Path;

pub struct MainCheckout {
    root: ReadPath,
    base: Base,
    ignored: Ignored,
}

impl MainCheckout {
    pub fn new(root: ReadPath, repo: &Repo, worktree: &Worktree) -> Self {
        Self { base: Base::new(repo, worktree), ignored: Ignored::new(&root.path(), &repo.common), root }
    }

    /// Whether the worktree had this path when it branched off.
    pub fn was_in_worktree(&self, rel: &Path) -> io::Result<bool> {
        Ok(self.base.contains(rel)?)
    }

    /// By main's rules, which the worker cannot change.
    pub fn ignores(&self, rel: &Path, is_dir: bool) -> bool {
        // Git tracks some files that its rules match. Where that cannot be found out, the file counts as tracked.
        self.ignored.matches(rel, is_dir) && self.base.contains(rel).is_ok_and(|tracked| !tracked)
    }

    /// Whether it lies in a folder that says of itself that it holds build output.
    pub fn is_in_cache(&self, rel: &Path) -> bool {
        files::prefixes(rel).any(|dir| self.root.join(dir).join("CACHEDIR.TAG").exists())
    }
}
