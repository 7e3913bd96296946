//! A linked worktree under its worker's name, whichever tool made it.

use super::git::{self, Checkout};
use super::record::Record;
use super::tmux::Session;
use crate::error::{Error, Result};
use crate::guard::{self, ASKED_BY, Control, stranded};
use crate::repo::{Git, RefName, Worktree};
use crate::sys::process;
use crate::view::ownership;
use crate::words::{quoted, suggest};
use jiff::Timestamp;
use std::ffi::OsStr;
use std::process::Command;

/// In a throw-away worktree's state folder. It is locked while the trial lasts.
pub(super) const TRIAL_MARK: &str = "trial.lock";

#[derive(Debug, Clone)]
pub struct Worker {
    pub name: String,
    pub worktree: Worktree,
}

impl Worker {
    pub fn of(worktree: Worktree) -> Self {
        Self { name: guard::last_worker(&worktree), worktree }
    }

    /// The branch that is checked out, or under a rebase.
    pub fn branch(&self) -> Option<String> {
        git::branch_in_use(&self.worktree.admin)
    }

    /// The ref that a commit in its worktree moves.
    pub(super) fn reference(&self) -> RefName {
        self.branch().map_or(RefName::new("HEAD"), RefName::branch)
    }

    /// False if it was removed, or if its folder was deleted or moved behind git's back.
    pub fn is_present(&self) -> bool {
        let link = self.worktree.path.join(".git");
        !self.worktree.is_removed()
            && (link.is_file() || (link.is_dir() && (link.is_symlink() || self.worktree.is_main())))
    }

    pub(super) fn checkout(&self) -> Result<Checkout> {
        self.must_be_present()?;
        Ok(Checkout { path: self.worktree.path.clone(), git_dir: self.worktree.admin.clone() })
    }

    pub fn must_be_present(&self) -> Result<()> {
        if self.is_present() {
            return Ok(());
        }
        let way_back = format!("`{}` brings it back", suggest("treeguard undo").with_worker(&self.name));
        if self.worktree.is_removed() {
            return Err(Error::new(format!("there is no worker `{}`, since it was removed", self.name)).hint(way_back));
        }
        Err(Error::new(format!("the worktree of {} is no longer at {}", self.name, self.worktree.path.display()))
            .hint(format!("if it was moved, run `git worktree repair` there; if it was deleted, {way_back}")))
    }

    /// Git for its `HEAD` and index. It works without the worktree's folder.
    pub(super) fn git(&self) -> Git {
        git::in_git_dir(&self.worktree.admin)
    }

    pub(super) fn record(&self) -> Result<Record> {
        Record::read(&self.worktree)
    }

    pub(super) fn created(&self) -> Option<Timestamp> {
        self.worktree.created()?.try_into().ok()
    }

    /// The command that treeguard last started for it, as one would type it.
    pub fn last_command(&self) -> Result<Option<String>> {
        let words: Vec<_> = self.record()?.command.iter().map(quoted).collect();
        Ok((!words.is_empty()).then(|| words.join(" ")))
    }

    /// Its tmux session, if that is still up.
    pub(super) fn session(&self) -> Result<Option<Session>> {
        Ok(self.record()?.session.filter(Session::is_up))
    }

    /// Whether it is only the throw-away worktree of a `try`.
    pub(super) fn is_trial(&self) -> bool {
        self.worktree.state_dir().join(TRIAL_MARK).exists()
    }

    /// Whether a process is inside its guard, be the guard alive or not, or its tmux session is up.
    pub fn is_running(&self) -> Result<bool> {
        let guard = Control::of(&self.worktree).info()?;
        Ok(guard.as_ref().is_some_and(|info| info.occupied)
            || self.session()?.is_some()
            || !stranded::processes(&self.worktree, guard.as_ref())?.is_empty())
    }

    /// A command that runs as this worker, in its worktree, as under `run --quiet`.
    pub(super) fn guarded(&self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        self.treeguard(&["run", "--quiet"], words)
    }

    /// As `guarded`, for the user's own command: with `run`'s warnings and its count of escapes.
    pub fn guarded_aloud(&self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        self.treeguard(&["run"], words)
    }

    /// As `guarded`, in a throw-away worktree that has this commit and no more.
    pub(super) fn guarded_on(&self, commit: &str, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        self.treeguard(&["try", "--from", commit], words)
    }

    /// Whether treeguard has made it or guarded it. Any other worktree is the person's own.
    pub fn is_known(&self) -> Result<bool> {
        Ok(guard::last_start(&self.worktree).is_some()
            || ownership::was_made_by_a_worker(&self.worktree)
            || self.record()?.base.is_some())
    }

    fn treeguard(&self, order: &[&str], words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = process::myself();
        command.arg("-C").arg(&self.worktree.path).args(order).arg("--").args(words);
        command.env("TREEGUARD_WORKER", &self.name).env("PWD", &self.worktree.path).env_remove(ASKED_BY);
        for name in crate::repo::git::LOCATION_VARIABLES {
            command.env_remove(name);
        }
        command
    }
}
