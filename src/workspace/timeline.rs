//! A worktree's history, with its guard asked for what only that can do: to seal a step, and to set the worker's refs.

use super::protocol::Request;
use super::{Control, hold_starts, last_worker};
use crate::audit::{self, Event, Op};
use crate::error::{Context, Error, Result};
use crate::history::record::{self, Draft, Threat};
use crate::history::undo::{Setter, Undoer};
use crate::history::{Area, Damage, Effect, History, Key, Kind, State, Step};
use crate::policy::{Decision, Options, Rule, Settings};
use crate::repo::{Repo, Worktree};
use crate::view::history::{self, NewValues};
use crate::view::{WriterLock, private};
use std::collections::BTreeSet;
use std::sync::Arc;

/// So many refs go to the guard in one message, which has a limit.
const VALUES_AT_ONCE: usize = 1000;

pub struct Timeline {
    history: Arc<History>,
    settings: Settings,
}

impl Timeline {
    pub fn open(repo: &Repo, worktree: &Worktree) -> Result<Self> {
        let settings = Settings::load(repo, &Options::default())?;
        Ok(Self { history: history::open(repo, worktree, &settings)?, settings })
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

    /// The steps from that number on. Those that have ended are sealed first, and those in `cut` too.
    pub fn steps(&self, first: u64, cut: &[u64]) -> Result<(Vec<Step>, Vec<Damage>)> {
        // A guard of the first release knows no steps.
        if !private::is_old(&self.history.worktree) {
            self.control().for_info(&Request::Settle(cut.into()), &[])?;
        }
        let read = || {
            record::recover(&self.history)?;
            self.history.budget.enforce(&self.history.store)?;
            record::all_steps(&self.history, first)
        };
        read().context("cannot read the history")
    }

    /// Makes a step of a command of treeguard's own, which changes these paths and refs past the guard.
    pub fn record<T>(
        &self, command: &str, keys: impl IntoIterator<Item = Key>, work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if self.history.budget.is_zero() {
            return work();
        }
        let draft = Draft::begin(self.history.clone(), Step::new(Kind::Command, command.into()));
        let Ok(mut draft) = draft.inspect_err(|error| tracing::warn!("cannot add this step to the history: {error}"))
        else {
            return work();
        };
        let mut keys =
            BTreeSet::from_iter(keys.into_iter().flat_map(|key| std::iter::successors(Some(key), Key::parent)));
        keys.retain(|key| draft.records(key));
        for key in &keys {
            draft.before(key, None, if key.is_index() { Threat::Unlink } else { Threat::Overwrite });
        }
        let done = work();
        keys.iter().for_each(|key| draft.after(key, None));
        if let Err(error) = record::seal(draft) {
            tracing::warn!("cannot add this step to the history: {error}");
        }
        done
    }

    /// Logs what an undo has changed, and tells the guard.
    pub fn announce(&self, undo: &Step) -> Result<()> {
        let History { repo, worktree, .. } = &*self.history;
        let (log, worker) = (audit::open_log(repo)?, last_worker(worktree));
        for change in undo.real_changes() {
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
                history::set_values(repo, worktree, self.settings.clone(), &WriterLock::take(worktree)?, new)
            }
            _ => Ok(()),
        }
    }

    fn send_all(&self, values: &[(Key, State)], dry_run: bool) -> Result<()> {
        if private::is_old(&self.history.worktree) && self.control().info()?.is_some() {
            return Err(Error::refusal("this worktree's guard is of the first release, which cannot set its refs")
                .hint("end what runs in it, and try again"));
        }
        values.chunks(VALUES_AT_ONCE).try_for_each(|some| self.send(NewValues { values: some.into(), dry_run }))
    }
}

impl Setter for Timeline {
    fn check(&self, values: &[(Key, State)]) -> Result<()> {
        self.send_all(values, true)
    }

    fn set(&self, values: &[(Key, State)]) -> Result<()> {
        self.send_all(values, false)
    }
}
