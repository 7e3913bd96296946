//! What each worker is doing, and where two have changed the same file.

use super::git;
use super::{Fleet, Worker, describe, tmux};
use crate::audit::{self, reader::Reader};
use crate::error::{Context, Result};
use crate::inherit::{Record, lockfiles};
use crate::view::private;
use crate::workspace::{Control, at, port};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

/// Each worker takes several calls of git, so this many are looked at side by side.
const THREADS: usize = 8;

#[derive(Debug, Default, Serialize)]
pub struct Status {
    pub worker: String,
    #[serde(serialize_with = "describe::path")]
    pub worktree: PathBuf,
    pub branch: Option<String>,
    /// The guard's.
    pub pid: Option<u32>,
    pub running: bool,
    /// Its workspace stays until `unmount`.
    pub mounted: bool,
    #[serde(serialize_with = "describe::paths")]
    pub mounted_at: Vec<PathBuf>,
    /// Its folder is no longer where git has it on record.
    pub missing: bool,
    pub session: Option<String>,
    pub command: Option<String>,
    pub exit_status: Option<u8>,
    pub port: Option<u16>,
    pub base: Option<String>,
    pub ahead: Option<usize>,
    pub behind: Option<usize>,
    #[serde(serialize_with = "describe::paths")]
    pub uncommitted: Vec<PathBuf>,
    /// The git command that is half done.
    pub in_progress: Option<&'static str>,
    pub stashes: usize,
    pub escapes: u64,
    pub private_changes: usize,
    /// Those that the inherited dependencies were not installed from.
    #[serde(serialize_with = "describe::paths")]
    pub differing_lockfiles: Vec<PathBuf>,
    pub overlaps: Vec<Overlap>,
    /// What could not be found out. The fields that depend on it are empty.
    pub problems: Vec<String>,
    #[serde(skip)]
    pub changed: BTreeSet<PathBuf>,
}

/// Files with unmerged changes in both this worker and another.
#[derive(Debug, Serialize)]
pub struct Overlap {
    pub worker: String,
    #[serde(serialize_with = "describe::paths")]
    pub paths: Vec<PathBuf>,
}

impl Fleet<'_> {
    pub fn status(&self) -> Result<Vec<Status>> {
        let workers = self.workers();
        let mut all: Vec<_> = workers.iter().map(|_| Status::default()).collect();
        let share = workers.len().div_ceil(THREADS).max(1);
        std::thread::scope(|threads| {
            for (workers, all) in workers.chunks(share).zip(all.chunks_mut(share)) {
                threads.spawn(|| workers.iter().zip(all).for_each(|(worker, status)| self.describe(worker, status)));
            }
        });
        if let Err(error) = self.count_escapes(&workers, &mut all) {
            all.iter_mut().for_each(|status| status.problems.push(error.message.clone()));
        }
        find_overlaps(&mut all);
        Ok(all)
    }

    /// One worker's trouble does not hide the others.
    fn describe(&self, worker: &Worker, status: &mut Status) {
        let worktree = &worker.worktree;
        (status.worker, status.worktree) = (worker.name.clone(), worktree.path.clone());
        (status.branch, status.missing) = (worker.branch(), !worker.is_present());
        (status.port, status.mounted_at) = (port::assigned(worktree), at::places(worktree));
        let parts = [Self::describe_processes, Self::describe_commits, Self::describe_files];
        status.problems = parts.iter().filter_map(|part| Some(part(self, worker, status).err()?.message)).collect();
        status.problems.dedup();
    }

    fn describe_processes(&self, worker: &Worker, status: &mut Status) -> Result<()> {
        if let Some(info) = Control::of(&worker.worktree).info()? {
            (status.pid, status.running, status.mounted) = (Some(info.pid), info.occupied, info.mounted);
        }
        status.session = tmux::session(worker)?.map(|session| session.name);
        status.running |= status.session.is_some();
        (status.command, status.exit_status) = (worker.last_command()?, worker.record()?.exit_status);
        Ok(())
    }

    fn describe_commits(&self, worker: &Worker, status: &mut Status) -> Result<()> {
        status.stashes = self.stashes(worker)?.len();
        let standing = self.standing(worker, None)?;
        if let Some(head) = standing.head.as_ref().filter(|_| standing.ahead > 0) {
            status.changed.extend(git::differences(self.git(), &self.fork(&standing)?, head, &[])?);
        }
        (status.base, status.ahead, status.behind) = (Some(standing.base), Some(standing.ahead), Some(standing.behind));
        Ok(())
    }

    fn describe_files(&self, worker: &Worker, status: &mut Status) -> Result<()> {
        let inherited = Record::read(&worker.worktree)?;
        if let Ok(checkout) = worker.checkout() {
            (status.uncommitted, status.in_progress) = (checkout.uncommitted()?, checkout.unfinished());
            status.changed.extend(status.uncommitted.iter().cloned());
            status.differing_lockfiles = lockfiles::differing(&self.repo, &worker.worktree, &inherited);
        }
        status.private_changes = private::changes(&worker.worktree, &inherited)?.len();
        Ok(())
    }

    /// The log outlives worktrees, so the escapes of an earlier worker of the same name are left out.
    fn count_escapes(&self, workers: &[Worker], all: &mut [Status]) -> Result<()> {
        let births: Vec<_> = workers.iter().map(Worker::created).collect();
        let count = |event: &audit::Event, _: &str| {
            for (status, birth) in all.iter_mut().zip(&births) {
                let is_its = status.worker == event.worker && birth.is_none_or(|birth| event.time >= birth);
                status.escapes += u64::from(is_its && event.raises_alarm());
            }
            Ok(())
        };
        Reader::alarms(&audit::log_dir(&self.repo)).finish(count).context("cannot read the log")
    }
}

fn find_overlaps(all: &mut [Status]) {
    let mut overlaps: BTreeMap<usize, Vec<Overlap>> = BTreeMap::new();
    for (index, one) in all.iter().enumerate() {
        for other in all.iter().filter(|other| other.worktree != one.worktree) {
            let paths: Vec<_> = one.changed.intersection(&other.changed).cloned().collect();
            if !paths.is_empty() {
                overlaps.entry(index).or_default().push(Overlap { worker: other.worker.clone(), paths });
            }
        }
    }
    overlaps.into_iter().for_each(|(index, found)| all[index].overlaps = found);
}
