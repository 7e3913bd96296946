//! What each worker is doing, and where two have changed the same file.

use super::git;
use super::{Fleet, Worker, describe};
use crate::audit::fold::Escapes;
use crate::audit::{self, reader::Reader};
use crate::error::{Context, Result};
use crate::fleet::anchors;
use crate::fleet::bases;
use crate::guard::servers::{self, Server};
use crate::guard::{Control, Info, at, attention, stranded};
use crate::history::Store;
use crate::history::query::latest_step;
use crate::history::record::is_agents_name;
use crate::inherit::{Record, lockfiles};
use crate::repo::Worktree;
use crate::repo::port;
use crate::sys::process;
use crate::view::private;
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
    /// Its agent has ended a turn, or asks something, as far as its hooks tell.
    pub waiting: bool,
    pub servers: Vec<Server>,
    pub latest_step: Option<LatestStep>,
    /// Its guard stays until `unmount`.
    pub mounted: bool,
    #[serde(serialize_with = "describe::paths")]
    pub mounted_at: Vec<PathBuf>,
    /// Its folder is no longer where git has it on record.
    pub missing: bool,
    pub session: Option<String>,
    pub command: Option<String>,
    pub exit_status: Option<u8>,
    pub stopped: bool,
    pub port: Option<u16>,
    pub base: Option<String>,
    pub ahead: Option<usize>,
    pub behind: Option<usize>,
    #[serde(serialize_with = "describe::paths")]
    pub uncommitted: Vec<PathBuf>,
    /// The git command that is half done.
    pub in_progress: Option<&'static str>,
    pub stashes: usize,
    /// The events that raised an alarm, and the same as people count them: by step and file.
    pub escapes: u64,
    pub distinct_escapes: u64,
    pub private_changes: usize,
    /// The folders of other tools in `.git` that it has changed for itself alone.
    #[serde(serialize_with = "describe::paths")]
    pub private_tool_folders: Vec<PathBuf>,
    /// Those that the inherited dependencies were not installed from.
    #[serde(serialize_with = "describe::paths")]
    pub differing_lockfiles: Vec<PathBuf>,
    pub overlaps: Vec<Overlap>,
    /// What could not be found out. The fields that depend on it are empty.
    pub problems: Vec<String>,
    #[serde(skip)]
    pub changed: BTreeSet<PathBuf>,
}

#[derive(Debug, Serialize)]
pub struct LatestStep {
    pub step: u64,
    #[serde(serialize_with = "crate::audit::in_milliseconds")]
    pub time: jiff::Timestamp,
    pub command: String,
}

/// Files with unmerged changes in both this worker and another.
#[derive(Debug, Serialize)]
pub struct Overlap {
    pub worker: String,
    #[serde(serialize_with = "describe::paths")]
    pub paths: Vec<PathBuf>,
}

pub fn status(fleet: &Fleet) -> Result<Vec<Status>> {
    let workers = fleet.workers()?;
    let guards = Control::info_of_each(workers.iter().map(|worker| &worker.worktree));
    let mut all: Vec<_> = workers.iter().zip(guards).map(|(worker, guard)| of_guard(fleet, worker, guard)).collect();
    let share = workers.len().div_ceil(THREADS).max(1);
    std::thread::scope(|threads| {
        for (workers, all) in workers.chunks(share).zip(all.chunks_mut(share)) {
            threads.spawn(|| workers.iter().zip(all).for_each(|(worker, status)| describe(fleet, worker, status)));
        }
    });
    if let Err(error) = count_escapes(fleet, &workers, &mut all) {
        for status in &mut all {
            status.problems.push(error.to_string());
        }
    }
    find_overlaps(&mut all);
    Ok(all)
}

/// The main checkout's own guard, if it has ever had one.
pub fn of_main(fleet: &Fleet) -> Option<Status> {
    let main = fleet.guarded_main()?;
    let mut status = of_guard(fleet, &main, Control::of(&main.worktree).info());
    (status.worker, status.worktree, status.branch) = (main.name.clone(), main.worktree.path.clone(), main.branch());
    let mut look = || {
        status.uncommitted = main.checkout()?.uncommitted()?;
        describe_activity(fleet, &main, &mut status)?;
        count_escapes(fleet, std::slice::from_ref(&main), std::slice::from_mut(&mut status))
    };
    if let Err(error) = look() {
        status.problems.push(error.to_string());
    }
    Some(status)
}

fn of_guard(fleet: &Fleet, worker: &Worker, guard: Result<Option<Info>>) -> Status {
    let mut status = Status::default();
    let look = |guard: Option<Info>| {
        if let Some(info) = &guard {
            (status.pid, status.running, status.mounted) = (Some(info.pid), info.occupied, info.mounted);
            status.problems.extend(info.stale_policy(fleet.repo()));
        }
        stranded::processes(&worker.worktree, guard.as_ref())
    };
    match guard.and_then(look) {
        Ok(pids) if pids.is_empty() => {}
        Ok(pids) => {
            let pids = Vec::from_iter(pids.iter().map(u32::to_string)).join(", ");
            status.running = true;
            status
                .problems
                .push(format!("its guard has ended, so every write by pid {pids} fails; end that, and start it again"));
        }
        Err(error) => status.problems.push(error.with_hint().replace('\n', "; ")),
    }
    status
}

/// One worker's trouble does not hide the others.
fn describe(fleet: &Fleet, worker: &Worker, status: &mut Status) {
    let worktree = &worker.worktree;
    (status.worker, status.worktree) = (worker.name.clone(), worktree.path.clone());
    (status.branch, status.missing) = (worker.branch(), !worker.is_present());
    (status.port, status.mounted_at) = (port::assigned(worktree), at::places(worktree));
    if worktree.is_another_users() {
        return;
    }
    let parts = [describe_session, describe_activity, describe_commits, describe_files];
    let problems: Vec<_> =
        parts.iter().filter_map(|part| Some(part(fleet, worker, status).err()?.to_string())).collect();
    status.problems.extend(problems);
    status.problems.dedup();
}

fn describe_session(_: &Fleet, worker: &Worker, status: &mut Status) -> Result<()> {
    status.session = worker.session()?.map(|session| session.name);
    status.running |= status.session.is_some();
    let record = worker.record()?;
    status.command = worker.last_command()?;
    status.exit_status = record.exit_status;
    status.stopped = record.stopped;
    Ok(())
}

fn describe_activity(_: &Fleet, Worker { worktree, .. }: &Worker, status: &mut Status) -> Result<()> {
    if let Some((pid, program)) = unguarded_agent(worktree) {
        status.problems.push(format!("{program} (pid {pid}) runs there without the guard"));
    }
    if status.running {
        (status.waiting, status.servers) = (attention::is_wanted(worktree), servers::of(worktree));
    }
    if crate::guard::last_start(worktree).is_some() {
        crate::guard::ensure_upgraded(worktree)?;
        let latest = Store::of(worktree).and_then(|store| latest_step(&store));
        let latest = latest.context("cannot read the history")?;
        status.latest_step =
            latest.map(|step| LatestStep { step: step.number, time: step.time, command: step.command });
    }
    Ok(())
}

fn describe_commits(fleet: &Fleet, worker: &Worker, status: &mut Status) -> Result<()> {
    status.stashes = anchors::stashes(fleet, worker)?.len();
    let standing = bases::standing(fleet, worker, None)?;
    if let Some(head) = standing.head.as_ref().filter(|_| standing.ahead > 0) {
        status.changed.extend(git::differences(fleet.git(), &bases::fork(fleet, &standing)?, head, &[])?);
    }
    (status.base, status.ahead, status.behind) = (Some(standing.base), Some(standing.ahead), Some(standing.behind));
    Ok(())
}

fn describe_files(fleet: &Fleet, worker: &Worker, status: &mut Status) -> Result<()> {
    let inherited = Record::read(&worker.worktree)?;
    if let Ok(checkout) = worker.checkout() {
        (status.uncommitted, status.in_progress) = (checkout.uncommitted()?, checkout.unfinished());
        status.changed.extend(status.uncommitted.iter().cloned());
        status.differing_lockfiles = lockfiles::differing(fleet.repo(), &worker.worktree, &inherited);
    }
    let changes = private::changes(&worker.worktree, &inherited)?;
    status.private_changes = private::count(&changes, &inherited);
    status.private_tool_folders = private::tool_folders(&changes);
    Ok(())
}

/// The log outlives worktrees, so the escapes of an earlier worker of the same name are left out.
fn count_escapes(fleet: &Fleet, workers: &[Worker], all: &mut [Status]) -> Result<()> {
    let births: Vec<_> = workers.iter().map(Worker::created).collect();
    let mut distinct = Vec::from_iter(workers.iter().map(|_| Escapes::default()));
    let count = |event: &audit::Event, _: &str| {
        for ((status, birth), distinct) in all.iter_mut().zip(&births).zip(&mut distinct) {
            if status.worker == event.worker && birth.is_none_or(|birth| event.time >= birth) && event.raises_alarm() {
                status.escapes += 1;
                distinct.add(event);
            }
        }
        Ok(())
    };
    let read = Reader::alarms(&audit::log_dir(fleet.repo())).finish(count);
    for (status, distinct) in all.iter_mut().zip(distinct) {
        status.distinct_escapes = distinct.count();
    }
    read.context("cannot read the log")
}

/// Claude Code serves its own worktrees from outside, and its hooks guard those.
fn unguarded_agent(worktree: &Worktree) -> Option<(u32, String)> {
    if worktree.is_main() || worktree.path.parent()?.ends_with(".claude/worktrees") {
        return None;
    }
    crate::guard::last_start(worktree).map(drop).or(worktree.id().map(drop))?;
    process::standing_in(&worktree.path).find(|(pid, name)| is_agents_name(name) && !stranded::is_in_a_guard(*pid))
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
    for (index, found) in overlaps {
        all[index].overlaps = found;
    }
}
