//! Removes the workers that are done with, and what dead ones have left.

use super::idle::{Caller, must_be_idle};
use super::keep::DAYS_KEPT;
use super::save::SAVED;
use super::{Removal, Removed, TRASH_PREFIX, delete};
use crate::error::{Error, Result};
use crate::fleet::turn::Queue;
use crate::fleet::{Fleet, Worker, describe, git, interrupt};
use crate::sys::files;
use crate::view::private;
use crate::workspace::{Control, at};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A worker that has done nothing yet is left alone for this long: its agent may be about to start.
const NEW_FOR: SignedDuration = SignedDuration::from_hours(1);

#[derive(Debug, Default, Serialize)]
pub struct Cleaned {
    pub dry_run: bool,
    pub removed: Vec<Removed>,
    pub left: Vec<Left>,
    /// Spent anchors, which were deleted.
    pub anchors: Vec<String>,
    /// Folders and dead mounts that were deleted.
    #[serde(serialize_with = "describe::paths")]
    pub leftovers: Vec<PathBuf>,
    /// Refs that stay, since they hold the work of workers that have gone.
    pub saved: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Left {
    pub worker: String,
    pub reason: String,
    /// It could not be examined or removed.
    pub failed: bool,
}

impl Fleet<'_> {
    pub fn clean(&self, dry_run: bool, no_hooks: bool) -> Result<Cleaned> {
        let mut cleaned = Cleaned { dry_run, ..Cleaned::default() };
        let (workers, trunk) = (self.workers(), self.trunk()?);
        for worker in &workers {
            if Control::of(&worker.worktree).info().is_ok_and(|info| info.is_none()) {
                cleaned.leftovers.extend(at::places(&worker.worktree));
                (!dry_run).then(|| at::unmount_all(&worker.worktree)).transpose()?;
            }
            match self.clean_worker(worker, trunk.as_deref(), dry_run, no_hooks) {
                Ok(removed) => cleaned.removed.push(removed),
                Err(error) => {
                    cleaned.left.push(Left {
                        worker: worker.name.clone(),
                        reason: error.message,
                        failed: !error.refusal,
                    });
                }
            }
            if interrupt::received().is_some() {
                return Ok(cleaned);
            }
        }
        cleaned.leftovers.extend(self.sweep_trials(dry_run));
        self.clean_anchors(&mut cleaned)?;
        for folder in self.litter(&workers)? {
            match (!dry_run).then(|| delete(&folder)).transpose() {
                Ok(_) => cleaned.leftovers.push(folder),
                Err(error) => self.user.warn(&error.message),
            }
        }
        Ok(cleaned)
    }

    fn clean_worker(&self, worker: &Worker, trunk: Option<&str>, dry_run: bool, no_hooks: bool) -> Result<Removed> {
        let leave = |why: &str| Err(Error::refusal(format!("{} {why}", worker.name)));
        let Some(_turn) = self.turn_if_free(Queue::Worker(worker))? else {
            return leave("is busy with another command");
        };
        self.must_be_removable(worker)?;
        must_be_idle(worker, Caller::Counts)?;
        self.holdings(worker)?.must_be_empty(worker)?;
        let branch = worker.branch();
        if Control::of(&worker.worktree).info()?.is_some() {
            return leave("is mounted");
        } else if trunk.is_some() && branch.as_deref() == trunk {
            return leave("is on the branch that workers merge into");
        } else if branch.is_some_and(|branch| !self.followers(&branch).is_empty()) {
            return leave("is the base of another worker");
        } else if !worker.worktree.path.parent().is_some_and(Path::exists) {
            return leave("may be on a disk that is not mounted");
        } else if is_new(worker)? {
            return leave("is new, and has not been used yet");
        }
        if dry_run {
            return Ok(Removed { worker: worker.name.clone(), ..Removed::default() });
        }
        // Only a hook is likely to refuse now, and the cure for that is worth saying.
        self.remove_in_turn(worker, Removal { force: false, no_hooks })
            .map_err(|error| Error { message: describe::with_hint(&error), ..error })
    }

    fn clean_anchors(&self, cleaned: &mut Cleaned) -> Result<()> {
        // Listed before the layers are, so that a layer made just now is not taken for dead.
        let mut anchors = self.anchors_of("")?;
        let admins = files::children(&self.repo.common.join("worktrees"));
        let layer = |admin| private::layer_id(&crate::repo::Worktree { path: PathBuf::new(), admin });
        let alive: Vec<_> = admins.into_iter().filter_map(layer).collect();
        anchors.retain(|anchor| !alive.iter().any(|layer| layer == anchor.layer()));
        for anchor in &anchors {
            (if self.is_spent(anchor)? { &mut cleaned.anchors } else { &mut cleaned.saved }).push(anchor.name.clone());
        }
        cleaned.saved.extend(git::lines(self.git().args(["for-each-ref", "--format=%(refname)", SAVED]))?);
        if cleaned.dry_run { Ok(()) } else { self.drop_anchors(&anchors) }
    }

    /// Folders of removals that were cut short, and kept files whose time is up.
    fn litter(&self, workers: &[Worker]) -> Result<Vec<PathBuf>> {
        let _list = self.turn(Queue::WorktreeList)?;
        let mut places: BTreeSet<PathBuf> = [self.repo.state_dir(), self.worktrees_folder()?].into();
        places.extend(workers.iter().filter_map(|worker| Some(worker.worktree.path.parent()?.to_owned())));
        let is_trash = |path: &PathBuf| {
            path.file_name().is_some_and(|name| files::bytes(name).starts_with(TRASH_PREFIX.as_bytes()))
        };
        let mut litter: Vec<_> = places.iter().flat_map(|place| files::children(place)).filter(is_trash).collect();
        for folder in files::children(&self.repo.kept_dir()) {
            let age = folder.metadata().and_then(|found| found.modified()).ok().and_then(|time| time.elapsed().ok());
            if age.is_some_and(|age| age > Duration::from_hours(24 * DAYS_KEPT))
                && !self.is_saved(&folder.file_name().unwrap_or_default().to_string_lossy())?
            {
                litter.push(folder);
            }
        }
        Ok(litter)
    }
}

fn is_new(worker: &Worker) -> Result<bool> {
    let is_young = worker.created().is_some_and(|time| Timestamp::now().duration_since(time) < NEW_FOR);
    let has_committed = worker.worktree.admin.join("COMMIT_EDITMSG").exists();
    Ok(is_young && worker.is_present() && !has_committed && worker.record()?.command.is_empty())
}
