//! What git and the disk say of the main checkout's own files.

use crate::repo::base::Base;
use crate::repo::config::Config;
use crate::repo::generated::CACHE_TAG;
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

    /// The innermost submodule above a path that main has checked out.
    pub fn submodule_above<'a>(&self, rel: &'a Path) -> Option<&'a Path> {
        let top = files::prefixes(rel.parent()?).filter(|dir| self.root.join(dir).join(".git").exists()).last()?;
        let modules = Config::read(&self.root.join(".gitmodules").path()).ok()?;
        let mut paths = modules.0.iter().filter(|it| it.name.ends_with(b".path")).filter_map(|it| it.value.as_ref());
        paths.any(|path| top.starts_with(files::path(path))).then_some(top)
    }

    /// Whether it lies in a folder that says of itself that it holds build output.
    pub fn is_in_cache(&self, rel: &Path) -> bool {
        files::prefixes(rel).any(|dir| self.root.join(dir).join(CACHE_TAG).exists())
    }
}
