//! Removes a worker. Work stops that, or is saved first; what git ignores is put aside for a while.

mod anchors;
pub mod clean;
mod holdings;
mod idle;
mod keep;
mod nested;
mod save;

use super::record::Record;
use super::turn::Queue;
use super::{Fleet, Worker, interrupt};
use crate::error::{Context, Error, Result};
use crate::policy::settings::Moment;
use crate::sys::files;
use crate::words::{count, quoted};
use crate::workspace;
use idle::{Caller, must_be_idle, stop};
use serde::Serialize;
use std::fs;
use std::path::{Path, PathBuf};

/// A worktree is renamed to this before it is deleted, so that git never sees half of it.
const TRASH_PREFIX: &str = ".treeguard-trash-";

#[derive(Debug, Clone, Copy, Default)]
pub struct Removal {
    pub force: bool,
    pub no_hooks: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Removed {
    pub worker: String,
    pub deleted_branch: Option<String>,
    /// The refs that hold its work: first its commits and files, then any stashes and stray commits.
    pub saved: Vec<String>,
    /// The folder that has what git cannot hold.
    pub kept: Option<String>,
    /// For people: what was kept, and how to get it back.
    pub advice: Vec<String>,
}

impl Fleet<'_> {
    pub fn remove(&self, worker: &Worker, order: Removal) -> Result<Removed> {
        let _turn = self.turn(Queue::Worker(worker))?;
        self.remove_in_turn(worker, order)
    }

    fn remove_in_turn(&self, worker: &Worker, order: Removal) -> Result<Removed> {
        self.must_be_removable(worker)?;
        if !order.force {
            must_be_idle(worker, Caller::Excused)?;
            self.holdings(worker)?.must_be_empty(worker)?;
        }
        self.run_pre_remove(worker, order)?;
        interrupt::check()?;
        // Nobody enters from here on, so what is found next is all there is.
        let _starts = workspace::hold_starts(&worker.worktree)?;
        let _guard = stop(worker, order.force)?;
        let holdings = self.holdings(worker)?;
        if !order.force {
            holdings.must_be_empty(worker)?;
        }
        let list = self.turn(Queue::WorktreeList)?;
        interrupt::check()?;

        let (record, layer) = (worker.record()?, crate::view::private::layer_id(&worker.worktree));
        let base = self.standing(worker, None).ok();
        let mut removed = Removed { worker: worker.name.clone(), ..Removed::default() };
        let name = self.name_for_remains(worker)?;
        if !holdings.is_empty() {
            removed.saved = self.save(worker, &holdings, &name)?;
        }
        let kept = self.keep(worker, &holdings, &name)?;
        let trash = self.unregister(worker).inspect_err(|_| kept.put_back())?;

        // The worker has gone, so a failure from here on leaves only litter.
        let landed = base.as_ref().map(|standing| standing.landed.clone()).unwrap_or_default();
        let mut tidy = || {
            if let Some(branch) = &record.made_branch {
                self.retire_branch(branch, &record, &landed, &mut removed)?;
            }
            layer.as_deref().map_or(Ok(()), |layer| self.drop_anchors(&self.anchors_of(layer)?).map(drop))
        };
        tidy().unwrap_or_else(|error| self.user.warn(&error.message));
        drop(list);
        if let Some(trash) = trash {
            let _busy = self.user.busy(&format!("deleting the files of {}", worker.name));
            delete(&trash).unwrap_or_else(|error| self.user.warn(&error.message));
        }
        let has_branch = self.tip_of(&worker.name)?.is_some();
        removed.advice.extend(save::advice(&removed.saved, &worker.name, has_branch));
        removed.advice.extend(kept.advice(!removed.saved.is_empty()));
        removed.kept = kept.folder().map(|folder| folder.to_string_lossy().into_owned());
        Ok(removed)
    }

    /// What not even `--force` overrules.
    fn must_be_removable(&self, worker: &Worker) -> Result<()> {
        let path = &worker.worktree.path;
        if let Ok(reason) = fs::read(worker.worktree.admin.join("locked")) {
            let reason = String::from_utf8_lossy(reason.trim_ascii());
            let reason = if reason.is_empty() { String::new() } else { format!(" ({reason})") };
            return Err(Error::refusal(format!("the worktree of {} is locked{reason}", worker.name))
                .hint(format!("if nothing needs it any more, run `git worktree unlock {}`", quoted(path))));
        }
        let is_inner = |other: &&Worker| other.worktree != worker.worktree && other.worktree.path.starts_with(path);
        if let Some(inner) = self.workers().iter().find(is_inner) {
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
        if self.repo.common.starts_with(path) || path.symlink_metadata().is_ok() && !is_its_own() {
            return Err(Error::refusal(format!(
                "{} is no longer just the worktree of {}",
                path.display(),
                worker.name
            ))
            .hint("mend it with `git worktree repair`, or move the folder aside"));
        }
        Ok(())
    }

    fn run_pre_remove(&self, worker: &Worker, order: Removal) -> Result<()> {
        let Some(hook) = self.hook(Moment::PreRemove, order.no_hooks || !worker.is_present())? else { return Ok(()) };
        let base = self.standing(worker, None).map(|standing| standing.base).unwrap_or_default();
        if self.run_hook(&hook, worker, &base, None)? {
            return Ok(());
        }
        Err(Error::refusal(format!("the pre_remove hook failed, so {} was not removed", worker.name))
            .hint("mend the hook, or go without it, with --no-hooks"))
    }

    /// Takes the worktree off git's list. Returns the folder that now has its files.
    fn unregister(&self, worker: &Worker) -> Result<Option<PathBuf>> {
        let path = &worker.worktree.path;
        let step = format!("cannot move {}", path.display());
        let trash = path.with_file_name(format!("{TRASH_PREFIX}{}", crate::sys::copy::random_name().context(&step)?));
        let trash = Some(trash).filter(|_| worker.is_present());
        if let Some(trash) = &trash {
            fs::rename(path, trash).context(&step)?;
        }
        // By hand, since `git worktree remove` deletes this folder file by file, and can stop half way.
        let aside =
            self.repo.state_dir().join(format!("{TRASH_PREFIX}{}", crate::sys::copy::random_name().context(&step)?));
        if let Err(cause) = fs::rename(&worker.worktree.admin, &aside) {
            let _ = trash.map(|trash| fs::rename(trash, path));
            return Err(cause).context(format_args!("cannot remove {}", worker.worktree.admin.display()));
        }
        delete(&aside).unwrap_or_else(|error| self.user.warn(&error.message));
        Ok(trash)
    }

    /// Deletes the branch that `new` made, if all of it is somewhere else.
    fn retire_branch(&self, branch: &str, record: &Record, landed: &[String], removed: &mut Removed) -> Result<()> {
        let Some(tip) = self.tip_of(branch)? else { return Ok(()) };
        if self.checkout_of(branch).is_some() || self.trunk()?.as_deref() == Some(branch) {
            return Ok(());
        }
        let others = [&format!("--exclude={branch}"), "--branches", "--tags"];
        let only_here =
            self.git().args(["rev-list", "-1", &tip, "--not"]).args(others).args(landed).args(&removed.saved);
        if !only_here.args(&record.published_start).arg("--").run()?.is_empty() {
            removed.advice.push(format!("kept the branch {branch}, since no other has its commits"));
            return Ok(());
        }
        self.git().shielded().args(["branch", "--quiet", "-D", "--", branch]).run()?;
        removed.deleted_branch = Some(branch.to_owned());
        for entry in &record.landed {
            self.tell_followers(branch, &entry.tip, &entry.result)?;
        }
        let rebase = |follower: &Worker| Record::update(&follower.worktree, |theirs| theirs.base = record.base.clone());
        self.followers(branch).iter().try_for_each(rebase)
    }
}

fn delete(folder: &Path) -> Result<()> {
    files::remove_tree(folder).context(format_args!("cannot delete {}", folder.display()))
}

/// The paths, with their number and what they are, for a list of reasons.
fn some(paths: &[PathBuf], noun: &str) -> String {
    const SHOWN: usize = 5;
    let mut names: Vec<_> = paths.iter().take(SHOWN).map(quoted).collect();
    names.extend((paths.len() > SHOWN).then(|| "…".into()));
    format!("{} ({})", count(paths.len(), noun), names.join(", "))
}
