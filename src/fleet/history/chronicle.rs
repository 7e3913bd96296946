//! One worker's steps, read with a word on whatever is amiss with them.

use crate::error::Result;
use crate::fleet::{Fleet, Worker, describe};
use crate::history::patch::{Form, Patch};
use crate::history::{Content, History, Step};
use crate::policy::Hidden;
use crate::view::ownership;
use crate::words::quoted;
use crate::workspace::{Timeline, asker};
use std::path::PathBuf;

pub struct Chronicle<'a> {
    pub(super) fleet: &'a Fleet<'a>,
    pub(super) worker: &'a Worker,
    pub(super) timeline: Timeline,
    hidden: Hidden,
}

impl<'a> Chronicle<'a> {
    pub fn open(fleet: &'a Fleet<'a>, worker: &'a Worker) -> Result<Self> {
        worker.checkout()?;
        let (timeline, user) = (Timeline::open(fleet.repo(), &worker.worktree)?, fleet.user());
        if timeline.roll_back()? {
            user.warn("an earlier undo did not finish, and has been rolled back");
        }
        let History { store, budget, .. } = &**timeline.history();
        if budget.is_zero() {
            user.warn("no steps are recorded, since `history_size` or `history_days` is 0");
        }
        for (folder, _) in store.bypassed().iter().filter(|(_, time)| *time >= budget.horizon()) {
            user.note(&match folder.bytes() {
                b"" => "what commands did to the worktree's files under --native is not on record".into(),
                _ => format!(
                    "what commands did in {} is not on record, since it is a `native` or `share` folder",
                    quoted(&**folder)
                ),
            });
        }
        if let Some(maker) = ownership::maker_of(fleet.repo(), &worker.worktree)? {
            user.note(&format!(
                "what {0} did here is in its own history: `treeguard history {0}`",
                quoted(Worker::of(maker).name)
            ));
        }
        Ok(Self { fleet, worker, timeline, hidden: asker::hidden(fleet.repo(), &worker.worktree)? })
    }

    /// Oldest first.
    pub fn steps(&self) -> Result<Vec<Step>> {
        let (steps, damage) = self.timeline.steps(0, &[])?;
        for damage in damage {
            let (file, line, after) = (self.timeline.history().store.steps_file(), damage.line, damage.after);
            self.fleet
                .user()
                .warn(&format!("skipped a damaged record after step {after}: line {line} of {}", file.display()));
        }
        Ok(steps)
    }

    /// `all` must hold every step from the first of these on.
    pub fn content<'s>(&'s self, all: &'s [Step], chosen: &[&Step]) -> Content<'s> {
        let first = chosen.iter().map(|step| step.number).min().unwrap_or(u64::MAX);
        Content::new(self.timeline.history(), later_than(all, first))
    }

    pub fn patch(&self, content: &Content, steps: &[&Step], paths: &[PathBuf], form: Form) -> Result<Patch> {
        let patch = Patch::of(content, steps, paths, &self.hidden, form)?;
        if !patch.left_out.is_empty() {
            let listed = describe::listed(&patch.left_out);
            self.fleet.user().warn(&format!("these are left out, as too large or not kept:{listed}"));
        }
        Ok(patch)
    }
}

/// The steps that can hold what step `first` left. One that began earlier may have written later.
pub(super) fn later_than(all: &[Step], first: u64) -> &[Step] {
    let began = all.iter().find(|step| step.number == first).map_or(i64::MAX, |step| step.time.as_nanosecond() as i64);
    let is_later = |step: &Step| step.number >= first || step.changes.last().is_some_and(|change| change.time >= began);
    &all[all.iter().position(is_later).unwrap_or(all.len())..]
}
