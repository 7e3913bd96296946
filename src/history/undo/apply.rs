//! Carries a plan out, whole or not at all.
//!
//! Its changes are recorded as any step's are, which keeps all that they replace. An undo that fails or is killed half way
//! is so itself a step, and taking that step back rolls it back.

use super::executor::{PlanExecutor, release_the_index};
use super::plan::Plan;
use super::planner::Conflicts;
use super::staging::{self, Staged};
use crate::error::{Context, Result};
use crate::history::objects;
use crate::history::query::{Chosen, ContentFinder, Reader};
use crate::history::record::{self, OwnStep};
use crate::history::site::History;
use crate::history::state::{Area, Key, PathState};
use crate::history::step::{Kind, Step, nanoseconds};
use crate::history::store::Store;
use std::fs::File;
use std::io;
use std::sync::Arc;

/// It holds the number of an undo that has begun to make its changes.
const PENDING: &str = "undo-pending";

/// Changes the worker's refs and settings, by the rules of its guard.
pub trait Setter {
    /// Refuses if the worker may not make one of these changes.
    fn check(&self, values: &[(Key, PathState)]) -> Result<()>;
    fn set(&self, values: &[(Key, PathState)]) -> Result<()>;
}

/// Only one exists for a worktree at a time.
pub struct Undoer<'a> {
    history: &'a Arc<History>,
    setter: &'a dyn Setter,
    _lock: File,
}

impl<'a> Undoer<'a> {
    /// Waits for any other.
    pub fn new(history: &'a Arc<History>, setter: &'a dyn Setter) -> Result<Self> {
        Ok(Self { history, setter, _lock: history.store.lock("undo.lock").context("cannot lock the history")? })
    }

    /// Whether an undo is making its changes, or was killed while it did.
    pub fn is_pending(store: &Store) -> bool {
        store.path(PENDING).exists()
    }

    /// Rolls back an undo that did not finish. Returns whether there was one.
    pub fn roll_back(&self) -> Result<bool> {
        let history = self.history;
        let cannot = "cannot roll back an undo that did not finish";
        if !Self::is_pending(&history.store) {
            return Ok(false);
        }
        release_the_index(history);
        let first = history.store.note(PENDING).unwrap_or(u64::MAX);
        let chosen = self.unfinished(first).context(cannot)?;
        let finder = ContentFinder::new(history, &chosen.all);
        let plan = Plan::to_take_back(&finder, &chosen, &[], Conflicts::LeaveAlone)?;
        if plan.effects().next().is_some() {
            let staged = staging::stage(&finder, &plan).context(cannot)?;
            let command = format!("treeguard: roll back step {first}");
            let step = OwnStep::begin(history, Kind::Aborted, command).context(cannot)?;
            self.change(&plan, &staged, step).context(cannot)?;
        }
        self.clear().context(cannot)?;
        Ok(!chosen.steps().is_empty())
    }

    /// A rollback can be killed too. So this returns the unfinished undo, and every earlier attempt to roll it back.
    fn unfinished(&self, first: u64) -> io::Result<Chosen> {
        // After a kill of the guard, its helper may be sealing that very step.
        record::recover(self.history, Some(first))?;
        let mut reader = Reader::new(self.history)?;
        let start =
            |reader: &Reader| reader.steps().iter().find(|it| it.number == first).map(|it| nanoseconds(it.time));
        while start(&reader).is_none() && !reader.has_reached(i64::MIN) {
            reader.read_more()?;
        }
        reader.read_back_to(start(&reader).unwrap_or(i64::MAX))?;
        let is_unfinished = |step: &&Step| match step.kind {
            Kind::Aborted => step.number >= first,
            _ => step.number == first && step.interrupted,
        };
        let numbers = reader.steps().iter().filter(is_unfinished).map(|step| step.number).collect();
        Ok(Chosen::among(self.history, reader.into_steps(), numbers))
    }

    /// Refuses what `apply` would refuse because of the worker's rights.
    pub fn check(&self, plan: &Plan) -> Result<()> {
        let values = values(plan);
        if values.is_empty() { Ok(()) } else { self.setter.check(&values) }
    }

    /// `steps` are those that the finder was made of. Returns the step that this makes.
    pub fn apply(
        &self, finder: &ContentFinder, steps: &[Step], plan: &Plan, kind: Kind, command: String,
    ) -> Result<Option<Step>> {
        let history = self.history;
        let prepare = || {
            let staged = staging::stage(finder, plan).context("cannot prepare the files, so nothing was changed")?;
            let refs = plan.actions.iter().filter(|(key, _)| key.area() == Area::Ref).map(|(_, action)| &action.target);
            let index = staged.files.get(&Key::own_index()).map(|(file, _)| file);
            objects::bring_back(history, steps, &Vec::from_iter(refs), index)?;
            let step = OwnStep::begin(history, kind, command);
            let step = step.and_then(|step| history.store.set_note(PENDING, &step.number).map(|()| step));
            Result::Ok((staged, step.context("cannot write the history, so nothing was changed")?))
        };
        let (staged, step) = prepare().inspect_err(|_| drop(self.clear()))?;
        match self.change(plan, &staged, step) {
            Ok(step) => {
                self.clear().context("cannot write the history")?;
                Ok(step)
            }
            Err(error) => Err(match self.roll_back() {
                Ok(_) => error.hint("nothing was changed; try again"),
                Err(also) => error.hint(format!("{also}; the next `treeguard history` or `undo` tries that again")),
            }),
        }
    }

    fn clear(&self) -> io::Result<()> {
        self.history.store.drop_note(PENDING)?;
        staging::clear(self.history)
    }

    /// The step is sealed whether or not that works.
    fn change(&self, plan: &Plan, staged: &Staged, mut step: OwnStep) -> Result<Option<Step>> {
        let values = values(plan);
        let mut executor = PlanExecutor { history: self.history, plan, step: &mut step };
        let set = || if values.is_empty() { Ok(()) } else { self.setter.set(&values) };
        let done = executor.change_values(&values, set).and_then(|()| executor.change_files(staged));
        if done.is_err() {
            step.recording().set_kind(Kind::Aborted);
        }
        let sealed = done.and(step.finish().context("cannot write the history"))?;
        for &(content, size) in &staged.lent {
            self.history.store.contents.discard(content, size);
        }
        Ok(sealed)
    }
}

fn values(plan: &Plan) -> Vec<(Key, PathState)> {
    let values = plan.actions.iter().filter(|(key, _)| !key.is_on_disk());
    values.map(|(key, action)| (key.clone(), action.target.clone())).collect()
}
