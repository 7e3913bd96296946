//! The `hide` setting: which paths of a checkout no worker gets to see.

use super::Settings;
use crate::error::Result;
use crate::repo::ignored::Ignored;
use crate::repo::{Git, Patterns, Repo, Tracked, Worktree};
use crate::sys::walk::Next;
use crate::sys::{ReadPath, files};
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Hidden(Option<Rules>);

struct Rules {
    patterns: Patterns,
    /// By main's rules, which the worker cannot change.
    ignored: Ignored,
    /// Git would take a hidden file that it tracks for deleted.
    tracked: Tracked,
}

impl Hidden {
    pub fn new(repo: &Repo, worktree: &Worktree, settings: &Settings) -> Result<Self> {
        let patterns = Patterns::new(&settings.hide);
        if patterns.is_empty() {
            return Ok(Self(None));
        }
        let top = repo.main.as_ref().unwrap_or(&worktree.path);
        let tracked = Tracked::of(top)?.only(|rel| patterns.may_cover(rel));
        Ok(Self(Some(Rules { patterns, ignored: Ignored::new(top, &repo.common), tracked })))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// `rel` lies in any checkout, and need not exist.
    pub fn covers(&self, rel: &Path) -> bool {
        self.0.as_ref().is_some_and(|Rules { patterns, ignored, tracked }| {
            !files::bytes(rel).is_empty()
                && [false, true].into_iter().any(|is_dir| patterns.cover(rel, is_dir) && ignored.matches(rel, is_dir))
                && !tracked.any_at(rel)
        })
    }

    /// Main's files that match, and show all the same since git does not ignore them.
    pub fn missed(&self, main: &Path) -> Vec<PathBuf> {
        let Some(rules) = &self.0 else { return Vec::new() };
        let all = Git::at(main).args(["ls-files", "-z", "--cached", "--others", "--exclude-standard"]).paths();
        all.into_iter().flatten().filter(|rel| rules.patterns.cover(rel, false) && !self.covers(rel)).collect()
    }

    /// One hidden file in the real folder `dir`, which lies at `rel` in its checkout. A folder that cannot be listed may
    /// hold one, and so counts as one.
    pub fn find_in(&self, dir: &ReadPath, rel: &Path) -> Option<PathBuf> {
        self.0.as_ref()?;
        let mut found = None;
        let unreadable = dir.walk(|visited| {
            if found.is_none() {
                found = Some(files::join(rel, visited.rel)).filter(|inner| self.covers(inner));
            }
            if found.is_some() { Next::Skip } else { Next::Enter }
        });
        found.or_else(|| Some(files::join(rel, &unreadable.first()?.rel)))
    }
}
