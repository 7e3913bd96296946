//! One worker's steps, read with a word on whatever is amiss with them.

use super::dependencies;
use super::report::StepReport;
use crate::error::{Context, Result};
use crate::fleet::{Fleet, Worker, describe};
use crate::guard::{HistoryClient, caller};
use crate::history::query::patch::{Form, Patch};
use crate::history::query::{Chosen, ContentFinder, Reader, Scope, Selection};
use crate::history::{History, Step, nanoseconds};
use crate::inherit::Record;
use crate::policy::Hidden;
use crate::view::ownership;
use crate::words::{quoted, suggest};
use jiff::Timestamp;
use std::cell::Cell;
use std::path::{Path, PathBuf};

pub struct HistoryReader<'a> {
    pub(super) fleet: &'a Fleet<'a>,
    pub(super) worker: &'a Worker,
    pub(super) history_client: HistoryClient,
    hidden: Hidden,
    has_told_of_damage: Cell<bool>,
}

impl<'a> HistoryReader<'a> {
    pub fn open(fleet: &'a Fleet<'a>, worker: &'a Worker) -> Result<Self> {
        let history_client = HistoryClient::open(fleet.repo(), &worker.worktree)?;
        let user = fleet.user();
        history_client.settings()?;
        if history_client.roll_back()? {
            user.warn("an earlier undo did not finish, and has been rolled back");
        }
        let History { store, budget, .. } = &**history_client.history();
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
            let name = Worker::of(maker).name;
            user.note(&format!(
                "what {name} did here is in its own history: `{}`",
                suggest("treeguard history").worker(&name)
            ));
        }
        let hidden = caller::hidden(fleet.repo(), &worker.worktree)?;
        Ok(Self { fleet, worker, history_client, hidden, has_told_of_damage: Cell::new(false) })
    }

    pub fn history(&self) -> &History {
        self.history_client.history()
    }

    /// The steps that began from that time on, and any others that ended then. The oldest comes first.
    pub fn steps_since(&self, since: Option<Timestamp>) -> Result<Vec<Step>> {
        let mut reader = self.history_client.read(&[])?;
        reader.read_back_to(since.map_or(i64::MIN, nanoseconds)).context("cannot read the history")?;
        self.mention_damage(&reader);
        Ok(reader.into_steps())
    }

    /// Those of the steps that are worth a row, each with it.
    pub fn rows<'s>(
        &self, steps: &'s [Step], since: Option<Timestamp>, paths: &[PathBuf],
    ) -> Vec<(&'s Step, StepReport)> {
        let finder = ContentFinder::new(self.history(), steps);
        let recent = steps.iter().filter(|step| Some(step.time) >= since);
        recent.filter_map(|step| Some((step, StepReport::of(&finder, step, paths)?))).collect()
    }

    /// `caller` is the step of the command that asks. The steps in `cut` are sealed first.
    pub fn choose(&self, selection: Selection, paths: &[PathBuf], caller: Option<u64>, cut: &[u64]) -> Result<Chosen> {
        let inherited = Record::read(&self.worker.worktree)?;
        let is_of_worth = |folder: &Path| dependencies::is_of_worth(self.history(), &inherited, folder);
        self.choose_in(selection, &Scope { history: self.history(), paths, caller, is_of_worth: &is_of_worth }, cut)
    }

    pub(super) fn choose_in(&self, selection: Selection, scope: &Scope, cut: &[u64]) -> Result<Chosen> {
        let mut reader = self.history_client.read(cut)?;
        let numbers = selection.choose(&mut reader, scope);
        self.mention_damage(&reader);
        Ok(Chosen::among(self.history(), reader.into_steps(), numbers?))
    }

    /// The same steps, once those in `cut` are sealed.
    pub(super) fn choose_again(&self, chosen: &Chosen, cut: &[u64]) -> Result<Chosen> {
        let steps = chosen.steps();
        let mut reader = self.history_client.read(cut)?;
        let start = steps.iter().map(|step| nanoseconds(step.time)).min().unwrap_or(i64::MAX);
        reader.read_back_to(start).context("cannot read the history")?;
        Ok(Chosen::among(self.history(), reader.into_steps(), steps.iter().map(|step| step.number).collect()))
    }

    fn mention_damage(&self, reader: &Reader) {
        let file = self.history().store.journal_file();
        for damage in reader.damage().iter().filter(|_| !self.has_told_of_damage.get()) {
            let offset = damage.offset;
            let after = damage.after;
            let file = file.display();
            self.fleet.user().warn(&format!("skipped a damaged record after step {after}: at byte {offset} of {file}"));
        }
        self.has_told_of_damage.set(self.has_told_of_damage.get() || !reader.damage().is_empty());
    }

    pub fn patch(&self, finder: &ContentFinder, steps: &[&Step], paths: &[PathBuf], form: Form) -> Result<Patch> {
        let patch = Patch::of(finder, steps, paths, &self.hidden, form)?;
        if !patch.left_out.is_empty() {
            let listed = describe::listed(&patch.left_out);
            self.fleet.user().warn(&format!("these are left out, as too large or not kept:{listed}"));
        }
        Ok(patch)
    }
}
