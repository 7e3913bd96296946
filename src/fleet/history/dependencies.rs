//! The history does not keep a folder of dependencies. Where one is to come back, it is inherited from main again.

use crate::error::{Context, Result};
use crate::fleet::{Fleet, User};
use crate::guard::{HistoryClient, hold_starts};
use crate::history::query::{ContentFinder, Seen, all_steps, last_seen};
use crate::history::undo::{Plan, Undoer};
use crate::history::{Area, History, Kind};
use crate::inherit::{Inheritor, Record, Reporter};
use crate::repo::generated::Generated;
use crate::sys::files;
use std::path::{Path, PathBuf};

struct Told<'a>(&'a dyn User);

impl Reporter for Told<'_> {
    fn notice(&self, text: &str) {
        self.0.note(text);
    }

    fn warn(&self, text: &str) {
        self.0.warn(text);
    }

    fn wants_warnings(&self) -> bool {
        false
    }

    fn progress(&self, _: usize, _: usize) {}
}

/// Whether a person would miss a folder that is not on record. Nobody misses a cache.
pub fn is_of_worth(history: &History, inherited: &Record, folder: &Path) -> bool {
    inherited.copies().any(|(root, _)| root == folder)
        || Generated::by_looks(&history.worktree.path.join(folder)) == Some(Generated::Dependencies)
}

/// The inherited entries that have gone, that main still has, and that lie in these folders.
pub fn missing(history: &History, folders: &[&Path]) -> Result<Vec<PathBuf>> {
    let top = &history.worktree.path;
    let main = history.repo.home();
    let inherited = Record::read(&history.worktree)?;
    let is_missing = |root: &&Path| {
        folders.iter().any(|folder| root.starts_with(folder))
            && top.join(root).symlink_metadata().is_err()
            && main.join(root).exists()
    };
    Ok(inherited.copies().map(|(root, _)| root).filter(is_missing).map(Path::to_owned).collect())
}

/// The outermost folder of dependencies that a path is or lies in. That folder need not be there.
pub fn folder_of<'p>(history: &History, path: &'p Path) -> Option<&'p Path> {
    let is_one = |dir: &&Path| Generated::by_name(dir) == Some(Generated::Dependencies);
    files::prefixes(path).find(is_one).filter(|dir| history.generated.may_be_generated(dir))
}

/// The inherited entries that went with the worktree and that main has lost too. They are taken off the record, so that
/// they do not count as removed by the worker, and are inherited again once main has them.
pub fn give_up_on<'s>(history: &History, seen: impl Fn(&Path) -> Option<&'s Seen>) -> Result<Vec<PathBuf>> {
    let mut record = Record::read(&history.worktree)?;
    let is_lost = |root: &&Path| {
        history.worktree.path.join(root).symlink_metadata().is_err()
            && seen(root).is_none_or(|seen| seen.state.is_dir() && folder_of(history, root).is_some())
    };
    let lost = Vec::from_iter(record.copies().map(|(root, _)| root).filter(is_lost).map(Path::to_owned));
    if !lost.is_empty() {
        for root in &lost {
            record.forget(root);
        }
        record.save()?;
    }
    Ok(lost)
}

pub fn inherit_again(fleet: &Fleet, history_client: &HistoryClient, roots: &[PathBuf]) -> Result<()> {
    if roots.is_empty() {
        return Ok(());
    }
    let worktree = &history_client.history().worktree;
    let settings = history_client.settings()?;
    let told = Told(fleet.user());
    let _busy = fleet.user().busy("copying the inherited files from main");
    let _no_start = hold_starts(worktree)?;
    Inheritor::new(fleet.repo(), worktree, &settings, &told)?.map_or(Ok(()), |mut it| it.inherit_again(roots))
}

/// Makes again, in these fresh copies, what the steps before `step` had changed by hand.
pub fn redo_changes_by_hand(
    history_client: &HistoryClient, undoer: &Undoer, roots: &[PathBuf], step: u64,
) -> Result<()> {
    let history = history_client.history();
    let steps = all_steps(&history.store).context("cannot read the history")?;
    let mut seen = last_seen(steps.iter().filter(|earlier| earlier.number < step));
    seen.retain(|key, _| {
        key.area() == Area::Worktree && roots.iter().any(|root| key.path().starts_with(root) && key.path() != root)
    });
    let finder = ContentFinder::new(history, &steps);
    let plan = Plan::to_reach(&finder, seen.into_iter().map(|(key, seen)| (key, seen.state, false)))?;
    if plan.effects().next().is_some() {
        undoer.apply(
            &finder,
            &steps,
            &plan,
            Kind::Background,
            "treeguard undo: the changes by hand to dependencies".into(),
        )?;
    }
    Ok(())
}
