//! Removes the workers that are done with, and what dead ones have left.

use super::idle::{Ancestors, must_be_idle};
use super::trash::{delete, is_trash};
use super::{Removal, Removed};
use crate::error::{Context, Error, Result};
use crate::fleet::anchors;
use crate::fleet::bases;
use crate::fleet::hooks::RunHooks;
use crate::fleet::locks;
use crate::fleet::locks::Lock;
use crate::fleet::removal::remove;
use crate::fleet::removal::unsaved_work;
use crate::fleet::trial;
use crate::fleet::{Fleet, Worker, describe, git};
use crate::guard::{Control, at};
use crate::history::removed;
use crate::interrupt;
use crate::repo::Worktree;
use crate::repo::refs::SAVED;
use crate::sys::files;
use crate::upgrade;
use crate::view::{ownership, private};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// A worker that has done nothing yet is left alone for this long: its agent may be about to start.
const NEW_FOR: SignedDuration = SignedDuration::from_hours(1);

#[derive(Debug, Clone, Copy)]
pub struct CleanOptions {
    pub dry_run: bool,
    pub hooks: RunHooks,
}

#[derive(Debug, Default, Serialize)]
pub struct Cleaned {
    pub dry_run: bool,
    pub removed: Vec<Removed>,
    pub left: Vec<Left>,
    /// The removed workers whose time was up, and whose records were deleted.
    pub expired: Vec<String>,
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

pub fn clean(fleet: &Fleet, order @ CleanOptions { dry_run, .. }: CleanOptions) -> Result<Cleaned> {
    let mut cleaned = Cleaned { dry_run, ..Cleaned::default() };
    let mut workers = fleet.workers()?;
    let trunk = bases::trunk(fleet)?;
    // One that lies in another must go first.
    workers.sort_by_cached_key(|worker| !ownership::was_made_by_a_worker(&worker.worktree));
    for (worker, guard) in workers.iter().zip(Control::info_of_each(workers.iter().map(|worker| &worker.worktree))) {
        if matches!(guard, Ok(None)) {
            cleaned.leftovers.extend(at::places(&worker.worktree));
            (!dry_run).then(|| at::unmount_all(&worker.worktree)).transpose()?;
        }
        match guard.and_then(|_| clean_worker(fleet, worker, trunk.as_deref(), order)) {
            Ok(removed) => cleaned.removed.push(removed),
            Err(error) => {
                cleaned.left.push(Left {
                    worker: worker.name.clone(),
                    reason: error.to_string(),
                    failed: !error.refusal,
                });
            }
        }
        if interrupt::received().is_some() {
            return Ok(cleaned);
        }
    }
    cleaned.leftovers.extend(if dry_run {
        trial::abandoned(fleet)?.into_iter().map(|(worktree, _)| worktree.path).collect()
    } else {
        trial::sweep(fleet)?
    });
    expire(fleet, &mut cleaned)?;
    // The anchors of another user's worker cannot be told from those of a dead one.
    if !workers.iter().any(|worker| worker.worktree.is_another_users()) {
        clean_anchors(fleet, &mut cleaned)?;
    }
    for folder in litter(fleet, &workers)? {
        match (!dry_run).then(|| delete(&folder)).transpose() {
            Ok(_) => cleaned.leftovers.push(folder),
            Err(error) => fleet.user().warn(&error.to_string()),
        }
    }
    Ok(cleaned)
}

fn clean_worker(
    fleet: &Fleet, worker: &Worker, trunk: Option<&str>, CleanOptions { dry_run, hooks }: CleanOptions,
) -> Result<Removed> {
    let leave = |why: &str| Err(Error::refusal(format!("{} {why}", worker.name)));
    if !worker.is_known()? {
        return leave("was neither made nor guarded by treeguard");
    }
    let Some(_locked) = locks::acquire_if_free(fleet, Lock::Worker(worker))? else {
        return leave("is busy with another command");
    };
    remove::must_be_removable(fleet, worker, &[])?;
    remove::maker_must_be_idle(fleet, worker)?;
    must_be_idle(worker, Ancestors::Count)?;
    unsaved_work::unsaved_work(fleet, worker)?.must_be_empty(worker)?;
    let branch = worker.branch();
    if Control::of(&worker.worktree).info()?.is_some() {
        return leave("is mounted");
    } else if trunk.is_some() && branch.as_deref() == trunk {
        return leave("is on the branch that workers merge into");
    } else if branch.map(|branch| bases::followers(fleet, &branch)).transpose()?.is_some_and(|all| !all.is_empty()) {
        return leave("is the base of another worker");
    } else if !worker.worktree.path.parent().is_some_and(Path::exists) {
        return leave("may be on a disk that is not mounted");
    } else if is_new(worker)? {
        return leave("is under an hour old and has no commit yet, so its work may be about to start");
    }
    if dry_run {
        return Ok(Removed { worker: worker.name.clone(), ..Removed::default() });
    }
    // Only a hook is likely to refuse now, and the cure for that is worth saying.
    remove::remove_locked(fleet, worker, Removal { force: false, hooks }).map_err(|error| {
        let mut whole = Error::new(error.with_hint());
        whole.refusal = error.refusal;
        whole
    })
}

fn expire(fleet: &Fleet, cleaned: &mut Cleaned) -> Result<()> {
    let repo = fleet.repo();
    upgrade::of_repository(repo)?;
    for worktree in removed::expired(repo, fleet.settings()?.history_days)? {
        cleaned.expired.push(Worker::of(worktree.clone()).name);
        if !cleaned.dry_run {
            removed::delete(repo, &worktree)?;
        }
    }
    Ok(())
}

fn clean_anchors(fleet: &Fleet, cleaned: &mut Cleaned) -> Result<()> {
    // Listed before the layers are, so that a layer made just now is not taken for dead.
    let mut anchors = anchors::of_layer(fleet, "")?;
    let admins =
        files::children(&fleet.repo().common.join("worktrees")).context("cannot read the list of worktrees")?;
    let mut worktrees = Vec::from_iter(admins.into_iter().map(|admin| Worktree { path: PathBuf::new(), admin }));
    worktrees.extend(fleet.repo().removed_worktrees().context("cannot read the records of removed workers")?);
    let ids = worktrees.iter().flat_map(|worktree| [private::layer_id(worktree), worktree.id()]);
    let alive = Vec::from_iter(ids.flatten());
    anchors.retain(|anchor| !alive.iter().any(|layer| layer == anchor.layer()));
    for anchor in &anchors {
        (if anchors::is_spent(fleet, anchor)? { &mut cleaned.anchors } else { &mut cleaned.saved })
            .push(anchor.name.clone());
    }
    cleaned.saved.extend(git::lines(fleet.git().args(["for-each-ref", "--format=%(refname)", SAVED]))?);
    if cleaned.dry_run { Ok(()) } else { anchors::drop_spent(fleet, &anchors) }
}

/// The folders of removals that were cut short.
fn litter(fleet: &Fleet, workers: &[Worker]) -> Result<Vec<PathBuf>> {
    let _list = locks::acquire(fleet, Lock::WorktreeList)?;
    let mut places: BTreeSet<PathBuf> = [fleet.repo().state_dir(), fleet.worktrees_folder()?].into();
    places.extend(workers.iter().filter_map(|worker| Some(worker.worktree.path.parent()?.to_owned())));
    let list = |dir: &Path| files::children(dir).context(format_args!("cannot read {}", dir.display()));
    // What lies in a folder that cannot be read could not be deleted either.
    let mut litter: Vec<_> =
        places.iter().flat_map(|place| list(place).unwrap_or_default()).filter(|it| is_trash(it)).collect();
    litter.retain(|folder| !files::is_closed(folder));
    Ok(litter)
}

fn is_new(worker: &Worker) -> Result<bool> {
    let is_young = worker.created().is_some_and(|time| Timestamp::now().duration_since(time) < NEW_FOR);
    let has_committed = worker.worktree.admin.join("COMMIT_EDITMSG").exists();
    Ok(is_young && worker.is_present() && !has_committed && worker.record()?.command.is_empty())
}
