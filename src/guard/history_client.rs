//! A worktree's history, with its guard asked for what only that can do: to seal a step, and to set the worker's refs.

use super::protocol::Request;
use super::{Control, ensure_upgraded, hold_starts, last_worker};
use crate::audit::{self, Event, Op};
use crate::error::{Context, Result};
use crate::history::query::{self, Reader};
use crate::history::record::{self, OwnStep};
use crate::history::undo::{Setter, Undoer};
use crate::history::{Area, Effect, History, Key, Kind, PathState, Step};
use crate::policy::{Decision, Options, Rule, Settings};
use crate::repo::{Repo, Worktree};
use crate::view::WriterLock;
use crate::view::history::{self, NewValues};
use std::sync::Arc;

/// So many refs go to the guard in one message, which has a limit.
const VALUES_AT_ONCE: usize = 1000;

pub struct HistoryClient {
    history: Arc<History>,
    /// A policy that cannot be read must not stand between a person and their files. It stops only what depends on it.
    settings: Result<Settings>,
}

impl HistoryClient {
    pub fn open(repo: &Repo, worktree: &Worktree) -> Result<Self> {
        ensure_upgraded(worktree)?;
        let settings = Settings::load(repo, &Options::default());
        Ok(Self { history: history::open(repo, worktree, &settings.clone().unwrap_or_default())?, settings })
    }

    pub fn settings(&self) -> Result<Settings> {
        self.settings.clone()
    }

    pub fn history(&self) -> &Arc<History> {
        &self.history
    }

    pub fn undoer(&self) -> Result<Undoer<'_>> {
        Undoer::new(&self.history, self)
    }

    /// Rolls back an undo that was killed. Returns whether there was one.
    pub fn roll_back(&self) -> Result<bool> {
        let has_rolled_back = Undoer::is_pending(&self.history.store) && self.undoer()?.roll_back()?;
        has_rolled_back.then(|| self.control().reload()).transpose().map(|done| done.is_some())
    }

    /// Seals the steps that have ended, and those in `cut` too.
    pub fn settle(&self, cut: &[u64]) -> Result<()> {
        self.control().for_info(&Request::Settle(cut.into()), &[])?;
        record::recover(&self.history, None).context("cannot read the history")?;
        self.enforce_budget()
    }

    /// Without the policy the budget is not known. A removed worker's records stay whole until they expire.
    fn enforce_budget(&self) -> Result<()> {
        if self.settings.is_err() || self.history.worktree.is_removed() {
            return Ok(());
        }
        self.history.budget.enforce(&self.history.store).context("cannot keep the history within its budget")
    }

    /// As `settle`, and then opens the steps.
    pub fn read(&self, cut: &[u64]) -> Result<Reader> {
        self.settle(cut)?;
        Reader::new(&self.history).context("cannot read the history")
    }

    /// Makes a step of a command of treeguard's own, which changes these paths and refs past the guard.
    pub fn record<T>(
        &self, command: &str, keys: impl IntoIterator<Item = Key>, work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if self.history.budget.is_zero() {
            return work();
        }
        let done = OwnStep::around(&self.history, Kind::Command, command.into(), keys, work);
        done.context("cannot write the history, so nothing was changed")?
    }

    /// Logs what an undo has changed, and tells the guard.
    pub fn log_undo(&self, undo: &Step) -> Result<()> {
        let History { repo, worktree, .. } = &*self.history;
        let log = audit::open_log(repo)?;
        let worker = last_worker(worktree);
        for change in query::unfolded(undo).real_changes().filter(|change| change.moved_from.is_none()) {
            let (path, decision, rule) = match change.key.area() {
                Area::Worktree => (worktree.path.join(change.key.path()), Decision::Allowed, Rule::WORKTREE),
                Area::Ref if change.key.path() == "HEAD" => {
                    (worktree.admin.join("HEAD"), Decision::Allowed, Rule::GIT_OWN)
                }
                Area::Ref if change.key.path().starts_with("refs/heads") => {
                    (repo.common.join(change.key.path()), Decision::Allowed, Rule::OWN_BRANCH)
                }
                _ => continue,
            };
            let op =
                match (Effect::between(&change.before, &change.after), change.before.is_dir(), change.after.is_dir()) {
                    (Some(Effect::Removed), true, _) => Op::Rmdir,
                    (Some(Effect::Removed), ..) => Op::Unlink,
                    (_, true, true) => Op::Chmod,
                    (.., true) => Op::Mkdir,
                    _ => Op::Write,
                };
            let event = Event::new(&worker, op, decision, rule.name, &path).with_target(Some(&path));
            log.record(&Event {
                pid: std::process::id(),
                process: "treeguard".into(),
                step: Some(undo.number),
                ..event
            });
        }
        self.control().catch_up()?;
        self.enforce_budget()
    }

    /// Tells the guard that what the worktree inherits has changed.
    pub fn reload(&self) -> Result<()> {
        self.control().reload()
    }

    fn control(&self) -> Control {
        Control::of(&self.history.worktree)
    }

    fn send(&self, new: NewValues) -> Result<()> {
        let History { repo, worktree, .. } = &*self.history;
        let _no_start = hold_starts(worktree)?;
        let request = Request::SetValues(new);
        match (self.control().for_info(&request, &[])?, &request) {
            (None, Request::SetValues(new)) => {
                history::set_values(repo, worktree, self.settings()?, &WriterLock::take(worktree)?, new)
            }
            _ => Ok(()),
        }
    }

    fn send_all(&self, values: &[(Key, PathState)], dry_run: bool) -> Result<()> {
        for some in values.chunks(VALUES_AT_ONCE) {
            self.send(NewValues { values: some.into(), dry_run })?;
        }
        Ok(())
    }
}

impl Setter for HistoryClient {
    fn check(&self, values: &[(Key, PathState)]) -> Result<()> {
        self.send_all(values, true)
    }

    fn set(&self, values: &[(Key, PathState)]) -> Result<()> {
        self.send_all(values, false)
    }
}
