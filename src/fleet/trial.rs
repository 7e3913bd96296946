//! Runs a command in a throw-away worktree, to see how it fares without the worker's changes.

use super::git::{Start, add_worktree, commit_of, copy_submodules};
use super::locks::Lock;
use super::worker::TRIAL_MARK;
use super::{Fleet, Worker};
use crate::audit::checkouts;
use crate::error::{Context, Error, Result};
use crate::fleet::anchors;
use crate::fleet::bases;
use crate::fleet::locks;
use crate::guard::{self, Control, IfBusy};
use crate::history::removed;
use crate::inherit::{Record, lockfiles};
use crate::interrupt;
use crate::repo::ignored::Ignored;
use crate::repo::{ObjectId, Worktree};
use crate::sys::{copy, files, process};
use crate::view::WriterLock;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

pub struct Trial<'a> {
    /// `None` in the main checkout.
    pub worker: Option<&'a Worker>,
    pub from: Option<&'a str>,
    /// Where it was asked for. The command runs in the same folder of the new worktree.
    pub dir: &'a Path,
    pub command: &'a [OsString],
    pub environment: Vec<(OsString, OsString)>,
}

/// It ends whatever the command leaves running, so this process must have no other children.
pub fn run(fleet: &Fleet, trial: &Trial) -> Result<ExitStatus> {
    let commit = commit(fleet, trial)?;
    sweep(fleet)?;
    let (worktree, _mark) = add_throwaway(fleet, trial.worker, &commit)?;
    for lockfile in lockfiles::differing(fleet.repo(), &worktree, &Record::read(&worktree)?) {
        let name = lockfile.display();
        fleet.user().warn(&format!("main's dependencies were installed from another {name} than this commit has"));
    }
    process::adopt_orphans().context("cannot watch over the command")?;
    let status = add_submodules(fleet, trial, &worktree)
        .and_then(|()| command(fleet, trial, &worktree))
        .and_then(|mut command| interrupt::run(&mut command));
    let _ = Control::of(&worktree).unmount(IfBusy::CutOff);
    process::end_children();
    interrupt::in_spite(|| discard(fleet, &worktree)).unwrap_or_else(|error| fleet.user().warn(&error.to_string()));
    status
}

/// The worktrees of trials that were killed, each with its mark, which keeps others from sweeping it too.
pub(super) fn abandoned(fleet: &Fleet) -> Result<Vec<(Worktree, File)>> {
    let claim = |worktree: Worktree| {
        let mark = File::open(worktree.state_dir().join(TRIAL_MARK)).ok().filter(|mark| mark.try_lock().is_ok())?;
        Some((worktree, mark))
    };
    Ok(fleet.repo().worktrees()?.into_iter().filter_map(claim).collect())
}

/// Removes those, and returns their paths.
pub(super) fn sweep(fleet: &Fleet) -> Result<Vec<PathBuf>> {
    let swept = abandoned(fleet)?.into_iter().filter(|(worktree, _mark)| discard(fleet, worktree).is_ok());
    Ok(swept.map(|(worktree, _)| worktree.path).collect())
}

fn commit(fleet: &Fleet, trial: &Trial) -> Result<ObjectId> {
    let here = fleet.repo().git_at(trial.worker.map_or(fleet.repo().home(), |worker| &worker.worktree.path));
    match (trial.from, trial.worker) {
        (None, Some(worker)) => Ok(bases::standing(fleet, worker, None)?.base_tip),
        (from, _) => commit_of(here, from.unwrap_or("HEAD")).ok().flatten().ok_or_else(|| {
            Error::new(format!("`{}` names no commit", from.unwrap_or("HEAD")))
                .hint("give --from a branch, a shared tag or a commit that is here already")
        }),
    }
}

fn add_throwaway(fleet: &Fleet, worker: Option<&Worker>, commit: &ObjectId) -> Result<(Worktree, File)> {
    let name = format!("treeguard-try-{}", copy::random_name().context("cannot name a folder")?);
    // Beside the worker it is on the same disk, and finds the same settings in the folders above it.
    let beside = worker.map_or_else(
        || fleet.worktrees_folder().map(|dir| dir.join(&name)),
        |it| Ok(it.worktree.path.with_file_name(&name)),
    )?;
    let shows_in_main = fleet.repo().main.as_ref().is_some_and(|main| {
        files::within(&beside, main).is_some_and(|rel| !Ignored::new(main, &fleet.repo().common).matches(rel, true))
    });
    let is_open = beside.parent().is_some_and(|dir| rustix::fs::access(dir, rustix::fs::Access::WRITE_OK).is_ok());
    let path = if is_open && !shows_in_main { beside } else { files::resolve(&std::env::temp_dir()).join(&name) };

    let _list = locks::acquire(fleet, Lock::WorktreeList)?;
    let add = || {
        let worktree = add_worktree(fleet.repo(), &path, Start::Throwaway(commit))?;
        let mark =
            files::append_to(&worktree.make_state_dir()?.join(TRIAL_MARK)).context("cannot write in the git folder")?;
        mark.lock().context("cannot lock a file in the git folder").map(|()| (worktree, mark))
    };
    add().inspect_err(|_| {
        drop(fleet.git().shielded().args(["worktree", "remove", "--force", "--force", "--"]).arg(&path).run())
    })
}

fn add_submodules(fleet: &Fleet, trial: &Trial, throwaway: &Worktree) -> Result<()> {
    let own = trial.worker.map(|worker| worker.worktree.path.clone());
    let others = Vec::from_iter(fleet.repo().main.clone().into_iter().chain(own));
    match copy_submodules(&throwaway.path, &others)?.first() {
        Some(path) => Err(Error::new(format!("the submodule {} lacks the commit that is needed", path.display()))
            .hint("run `git fetch` in it, in the main checkout")),
        None => Ok(()),
    }
}

fn command(fleet: &Fleet, trial: &Trial, throwaway: &Worktree) -> Result<Command> {
    let own = trial.worker.map(|worker| &*worker.worktree.path);
    let moved = |path: &Path| Some(files::join(&throwaway.path, path.strip_prefix(own?).ok()?));
    let in_main = || Some(files::join(&throwaway.path, trial.dir.strip_prefix(fleet.repo().main.as_ref()?).ok()?));
    let dir = moved(trial.dir).or_else(in_main).unwrap_or_else(|| throwaway.path.clone());
    if !dir.is_dir() {
        return Err(Error::new(format!("that commit has no folder for {}", trial.dir.display()))
            .hint("run this in a folder that it has, such as the top"));
    }
    let mut command = process::myself();
    command.arg("-C").arg(&dir).args(["run", "--quiet"]).env_clear().envs(trial.environment.iter().cloned());
    command.env("PWD", &dir);
    for name in crate::repo::git::LOCATION_VARIABLES.into_iter().chain([guard::ASKED_BY]) {
        command.env_remove(name);
    }
    if let Some(worker) = trial.worker {
        command.env("TREEGUARD_WORKER", &worker.name).arg("--stand-in-for").arg(&worker.worktree.path);
        command.args(Control::of(&worker.worktree).info()?.iter().flat_map(|info| info.flags()));
    }
    command.arg("--").args(trial.command);
    Ok(command)
}

fn discard(fleet: &Fleet, worktree: &Worktree) -> Result<()> {
    Control::of(worktree).unmount(IfBusy::CutOff)?;
    let _no_guard = WriterLock::take(worktree)?;
    let step = format!("cannot delete {}", worktree.path.display());
    files::remove_tree(&worktree.path).context(&step)?;
    checkouts::forget_worktree(fleet.repo(), worktree).context(&step)?;
    anchors::drop_all(fleet, worktree)?;
    let _list = locks::acquire(fleet, Lock::WorktreeList)?;
    let records = worktree.once_removed(fleet.repo());
    files::remove_tree(&worktree.admin).context(&step)?;
    records.map_or(Ok(()), |records| removed::delete(fleet.repo(), &records))
}
