//! The steps of one removal.

use super::idle::{Ancestors, must_be_idle, stop};
use super::keep::keep;
use super::trash::{self, delete};
use crate::error::{Context, Error, Result};
use crate::fleet::bases;
use crate::fleet::hooks;
use crate::fleet::hooks::{RunHooks, Venue};
use crate::fleet::locks;
use crate::fleet::locks::Lock;
use crate::fleet::record::Record;
use crate::fleet::removal::save;
use crate::fleet::removal::unsaved_work;
use crate::fleet::upstream::Upstream;
use crate::fleet::{Fleet, Worker};
use crate::guard::{self, IfBusy};
use crate::history::{Store, removed};
use crate::interrupt;
use crate::policy::settings::Moment;
use crate::repo::ObjectId;
use crate::view::ownership;
use crate::words::{count, suggest};
use jiff::Timestamp;
use serde::Serialize;
use std::fs;
use std::path::PathBuf;

#[derive(Debug, Clone, Copy, Default)]
pub struct Removal {
    pub force: bool,
    pub hooks: RunHooks,
}

#[derive(Debug, Default, Serialize)]
pub struct Removed {
    pub worker: String,
    pub deleted_branch: Option<String>,
    /// The refs that hold its work: first its commits and files, then any stashes and stray commits.
    pub saved: Vec<String>,
    /// Tells it from other removed workers of its name.
    pub id: Option<String>,
    /// It held something that the repository's branches do not.
    #[serde(skip)]
    pub held_work: bool,
    /// For people: what was kept, and how to get it back.
    pub advice: Vec<String>,
}

pub fn remove(fleet: &Fleet, worker: &Worker, order: Removal) -> Result<Removed> {
    let _locked = locks::acquire(fleet, Lock::Worker(worker))?;
    remove_locked(fleet, worker, order)
}

/// The caller holds the worker's lock.
pub(super) fn remove_locked(fleet: &Fleet, worker: &Worker, order: Removal) -> Result<Removed> {
    let mut removed = Removed { worker: worker.name.clone(), ..Removed::default() };
    let made = if order.force { made_within(fleet, worker)? } else { Vec::new() };
    must_be_removable(fleet, worker, &made)?;
    if !order.force {
        must_be_idle(worker, Ancestors::Excused)?;
        maker_must_be_idle(fleet, worker)?;
        unsaved_work::unsaved_work(fleet, worker)?.must_be_empty(worker)?;
    }
    run_pre_remove(fleet, worker, order)?;
    interrupt::check()?;
    guard::ensure_upgraded(&worker.worktree)?;
    // Nobody enters from here on, so what is found next is all there is.
    let _starts = guard::hold_starts(&worker.worktree)?;
    let _guard = stop(worker, IfBusy::by_flag(order.force))?;
    let mut saved_within = Vec::new();
    for inner in &made {
        let done = remove(fleet, inner, order)?;
        // Said at once, since the rest may yet fail.
        for line in &done.advice {
            fleet.user().note(&format!("{}: {line}", inner.name));
        }
        saved_within.extend(done.saved);
    }
    let unsaved_work = unsaved_work::unsaved_work(fleet, worker)?;
    if !order.force {
        unsaved_work.must_be_empty(worker)?;
    }
    let list = locks::acquire(fleet, Lock::WorktreeList)?;
    interrupt::check()?;

    let record = worker.record()?;
    let base = bases::standing(fleet, worker, None).ok();
    let own_branch = record.made_branch.as_ref().filter(|branch| fleet.may_move(worker, branch).unwrap_or(false));
    if !unsaved_work.is_empty() {
        removed.saved = save::save(fleet, worker, &unsaved_work)?;
    }
    let kept = keep(fleet, worker, &unsaved_work)?;
    removed.held_work = !unsaved_work.is_empty() || !kept.is_empty() || !worker.is_present();
    removed.id = worker.worktree.id();
    let store = Store::of(&worker.worktree).context("cannot open the history")?;
    let trash = unregister(fleet, worker)?;
    let removal = removed::Removal {
        time: Timestamp::now(),
        held_work: removed.held_work,
        saved: removed.saved.first().cloned(),
    };

    // The worker has gone, so a failure from here on leaves only litter.
    let upstream = base.as_ref().and_then(|it| Upstream::of(fleet, &it.base).ok().flatten()).map(|it| it.tip);
    let landed = Vec::from_iter(base.into_iter().flat_map(|standing| standing.landed).chain(upstream));
    let mut tidy = || {
        removal.note(&store).context("cannot write the history")?;
        if let Some(branch) = own_branch {
            retire_branch(fleet, branch, &record, &landed, &mut removed)?;
        }
        Result::Ok(())
    };
    tidy().unwrap_or_else(|error| fleet.user().warn(&error.to_string()));
    drop(list);
    if let Some(trash) = trash {
        let _busy = fleet.user().busy(&format!("deleting the files of {}", worker.name));
        delete(&trash).unwrap_or_else(|error| fleet.user().warn(&error.to_string()));
    }
    if let Some(saved) = removed.saved.first() {
        removed.advice.push(format!("saved its work as {saved}"));
    }
    if !kept.is_empty() {
        removed.advice.push(format!("kept {}", kept.join(" and ")));
    }
    removed.advice.extend(way_back(fleet, worker, &removal));
    removed.saved.extend(saved_within);
    Ok(removed)
}

/// `None` if its records expire at once.
fn way_back(fleet: &Fleet, worker: &Worker, removal: &removed::Removal) -> Option<String> {
    let days = fleet.settings().unwrap_or_default().history_days;
    let term = match removal.expires(fleet.repo(), days) {
        Some(end) if end <= removal.time => return None,
        Some(end) => format!(" within {}", count(end.duration_since(removal.time).as_hours() / 24, "day")),
        None => String::new(),
    };
    Some(format!("to bring it back{term}: {}", suggest("treeguard undo").with_worker(&worker.name)))
}

/// The worktrees that it has made in its own, the innermost first.
fn made_within(fleet: &Fleet, worker: &Worker) -> Result<Vec<Worker>> {
    let mut inner = fleet.workers()?;
    inner.retain(|it| it.worktree != worker.worktree && it.worktree.path.starts_with(&worker.worktree.path));
    inner.retain(|it| ownership::was_made_by_a_worker(&it.worktree));
    inner.sort_by(|a, b| b.worktree.path.cmp(&a.worktree.path));
    Ok(inner)
}

/// A subagent runs in the guard of the worker that made its worktree.
pub(super) fn maker_must_be_idle(fleet: &Fleet, worker: &Worker) -> Result<()> {
    match ownership::maker_of(fleet.repo(), &worker.worktree)?.map(Worker::of) {
        Some(maker) if maker.is_running()? => {
            Err(Error::refusal(format!("{} was made by {}, which is running", worker.name, maker.name))
                .hint("end that first, or save its work and remove it anyway with --force"))
        }
        _ => Ok(()),
    }
}

/// What not even `--force` overrules. `going_too` may lie within it.
pub(super) fn must_be_removable(fleet: &Fleet, worker: &Worker, going_too: &[Worker]) -> Result<()> {
    for other in going_too {
        must_be_unlocked(other)?;
    }
    must_be_unlocked(worker)?;
    let path = &worker.worktree.path;
    let is_inner = |other: &&Worker| {
        other.worktree.path.starts_with(path)
            && !going_too.iter().chain([worker]).any(|it| it.worktree == other.worktree)
    };
    if let Some(inner) = fleet.workers()?.iter().find(is_inner) {
        return Err(Error::refusal(format!("the worktree of {} lies within that of {}", inner.name, worker.name))
            .hint("remove that one first, or move it with `git worktree move`"));
    }
    let mounts = crate::sys::namespace::mounts("self").context("cannot read the list of mounts")?;
    if let Some(mount) = mounts.iter().find(|mount| mount.point.starts_with(path)) {
        return Err(Error::refusal(format!("something is mounted at {}", mount.point.display()))
            .hint("unmount it first, or its files would be deleted with the worktree"));
    }
    let is_its_own =
        || crate::repo::Place::of(path).is_ok_and(|place| place.worktree.as_ref() == Some(&worker.worktree));
    if fleet.repo().common.starts_with(path) || path.symlink_metadata().is_ok() && !is_its_own() {
        return Err(Error::refusal(format!("{} is no longer just the worktree of {}", path.display(), worker.name))
            .hint("mend it with `git worktree repair`, or move the folder aside"));
    }
    Ok(())
}

fn run_pre_remove(fleet: &Fleet, worker: &Worker, order: Removal) -> Result<()> {
    let Some(hook) =
        hooks::find(fleet, Moment::PreRemove, if worker.is_present() { order.hooks } else { RunHooks::No })?
    else {
        return Ok(());
    };
    let base = bases::standing(fleet, worker, None).map(|standing| standing.base).unwrap_or_default();
    if hooks::run(fleet, &hook, worker, &base, Venue::Worktree)? {
        return Ok(());
    }
    Err(Error::refusal(format!("the pre_remove hook failed, so {} was not removed", worker.name))
        .hint("mend the hook, or go without it, with --no-hooks"))
}

/// Takes the worktree off git's list. Returns the folder that now has its files.
fn unregister(fleet: &Fleet, worker: &Worker) -> Result<Option<PathBuf>> {
    let path = &worker.worktree.path;
    let set_aside = || trash::move_to(path, path.parent().unwrap_or(path));
    let trash = worker.is_present().then(set_aside).transpose()?;
    // By hand, since `git worktree remove` deletes this folder file by file, and can stop half way.
    let admin = &worker.worktree.admin;
    let unlist = || {
        let aside = trash::move_to(admin, &fleet.repo().state_dir())?;
        // Without this file git no longer lists it.
        (aside == *admin)
            .then(|| fs::remove_file(admin.join("gitdir")))
            .transpose()
            .context(format_args!("cannot remove {}", admin.display()))?;
        Result::Ok(aside)
    };
    let aside = unlist().inspect_err(|_| trash.iter().for_each(|trash| drop(fs::rename(trash, path))))?;
    delete(&aside).unwrap_or_else(|error| fleet.user().warn(&error.to_string()));
    Ok(trash)
}

/// Deletes the branch that `new` made, if all of it is somewhere else.
fn retire_branch(
    fleet: &Fleet, branch: &str, record: &Record, landed: &[ObjectId], removed: &mut Removed,
) -> Result<()> {
    let Some(tip) = bases::tip_of(fleet, branch)? else { return Ok(()) };
    if fleet.checkout_of(branch)?.is_some() || bases::trunk(fleet)?.as_deref() == Some(branch) {
        return Ok(());
    }
    let others = [&format!("--exclude={branch}"), "--branches", "--tags"];
    let only_here = fleet.git().args(["rev-list", "-1", &tip, "--not"]).args(others).args(landed).args(&removed.saved);
    if !only_here.args(&record.published_start).arg("--").run()?.is_empty() {
        removed.advice.push(format!("kept the branch {branch}, since no other has its commits"));
        return Ok(());
    }
    fleet.git().shielded().args(["branch", "--quiet", "-D", "--", branch]).run()?;
    removed.deleted_branch = Some(branch.to_owned());
    for entry in &record.landed {
        bases::tell_followers(fleet, branch, &entry.tip, &entry.result)?;
    }
    let rebase = |follower: &Worker| {
        Record::update(&follower.worktree, |theirs| (theirs.base, theirs.stacked_on) = (record.base.clone(), None))
    };
    for other in &bases::followers(fleet, branch)? {
        rebase(other)?;
    }
    Ok(())
}

fn must_be_unlocked(worker: &Worker) -> Result<()> {
    if let Ok(reason) = fs::read(worker.worktree.admin.join("locked")) {
        let reason = String::from_utf8_lossy(reason.trim_ascii());
        let reason = if reason.is_empty() { String::new() } else { format!(" ({reason})") };
        return Err(Error::refusal(format!("the worktree of {} is locked{reason}", worker.name)).hint(format!(
            "if nothing needs it any more, run `{}`",
            suggest("git worktree unlock").path(&worker.worktree.path)
        )));
    }
    Ok(())
}
