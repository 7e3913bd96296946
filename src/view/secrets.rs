//! Keeps inherited secrets out of commits while a guard runs, whatever becomes of the worktree's `.gitignore`.
//!
//! A copy that git no longer ignores leaves the worktree, and comes back once git ignores it again. One that the worker
//! has changed stays, and `git add` takes it only by its name.

use super::inherited::Inherited;
use crate::error::Result;
use crate::inherit::Inheritor;
use crate::policy::Settings;
use crate::repo::ignored::Ignored;
use crate::repo::{Repo, Worktree};
use parking_lot::Mutex;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct InheritedSecrets {
    repo: Repo,
    worktree: Worktree,
    settings: Settings,
    inherited: Arc<Inherited>,
    ignored: Ignored,
    reviewing: Mutex<()>,
}

impl InheritedSecrets {
    pub fn new(repo: &Repo, worktree: &Worktree, settings: &Settings, inherited: Arc<Inherited>) -> Self {
        Self {
            ignored: Ignored::new(&worktree.path, &repo.common),
            repo: repo.clone(),
            worktree: worktree.clone(),
            settings: settings.clone(),
            inherited,
            reviewing: Mutex::default(),
        }
    }

    /// The inherited entry that a path is or lies in, if git neither ignores nor tracks that path.
    pub fn exposed_root(&self, rel: &Path) -> Option<PathBuf> {
        let record = self.inherited.record();
        let (root, _) = record.find(rel).filter(|(_, entry)| entry.may_be_secret())?;
        if self.ignored.matches_anywhere(rel, false) {
            return None;
        }
        // Git may have begun to track it since the last start.
        self.inherited.refresh();
        self.inherited.is_on_record(rel).unwrap_or(true).then(|| root.to_owned())
    }

    /// Called when a `.gitignore` has been written.
    pub fn review(&self) -> Result<()> {
        let _alone = self.reviewing.lock();
        let record = self.inherited.record();
        let is_exposed = |root: &Path| !self.ignored.matches_anywhere(root, self.worktree.path.join(root).is_dir());
        let is_needed =
            record.has_withheld() || record.entries().any(|(root, entry)| entry.may_be_secret() && is_exposed(root));
        if is_needed && let Some(mut inheritor) = Inheritor::new(&self.repo, &self.worktree, &self.settings, &())? {
            inheritor.match_what_git_ignores()?;
            self.inherited.refresh();
        }
        Ok(())
    }
}
