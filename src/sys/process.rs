//! This process, further copies of it, and others as `/proc` shows them.

use super::namespace::{self, Mount};
use jiff::{SignedDuration, Timestamp};
use procfs_core::process::{Stat, Status};
use procfs_core::{FromBufRead, FromRead};
use rustc_hash::FxHashMap;
use rustix::process::{Pid, Signal, WaitOptions};
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

/// The value of an environment variable that is set and not empty.
pub fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// Runs this very program again, even if its file has since been replaced.
pub fn myself() -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("treeguard");
    command
}

/// The kernel counts a thread for a moment after it was joined, and lets no process with two enter a namespace.
pub fn await_lone_thread() {
    let is_alone = || fs::read_dir("/proc/self/task").map_or(true, |threads| threads.count() <= 1);
    for _ in (0..1000).take_while(|_| !is_alone()) {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

/// The process behind a thread. The open file follows an `exec`, and fails once the process has gone.
pub struct Process {
    pub pid: u32,
    name: File,
    thread: Option<File>,
}

impl Process {
    pub fn of_thread(thread: u32) -> Option<Self> {
        let pid = status(thread)?.tgid as u32;
        let comm = |id: u32| File::open(format!("/proc/{id}/comm")).ok();
        Some(Self { pid, name: comm(pid)?, thread: if pid == thread { None } else { Some(comm(thread)?) } })
    }

    /// Its thread may have gone all the same.
    pub fn is_alive(&self) -> bool {
        self.name.read_at(&mut [0], 0).is_ok()
    }

    /// `None` once the thread has gone, since its ID may then belong to another.
    pub fn name(&self) -> Option<String> {
        let mut name = [0; 64];
        if let Some(thread) = &self.thread {
            thread.read_at(&mut name, 0).ok()?;
        }
        let length = self.name.read_at(&mut name, 0).ok()?;
        Some(String::from_utf8_lossy(&name[..length.saturating_sub(1)]).into_owned())
    }
}

/// A process's place among the others.
#[derive(Debug, Clone, Copy)]
pub struct Lineage {
    pub pid: u32,
    pub parent: u32,
    pub group: u32,
    /// When it started, in clock ticks since the machine did. It tells two processes of one ID apart.
    pub ticks: u64,
    /// Otherwise it is a mere fork of its parent.
    pub has_started_a_program: bool,
}

impl Lineage {
    pub fn of(pid: u32) -> Option<Self> {
        const PF_FORKNOEXEC: u32 = 0x40;
        let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = Stat::from_read(String::from_utf8_lossy(&line).as_bytes()).ok()?;
        let has_started_a_program = stat.flags & PF_FORKNOEXEC == 0;
        Some(Self {
            pid,
            parent: stat.ppid as u32,
            group: stat.pgrp as u32,
            ticks: stat.starttime,
            has_started_a_program,
        })
    }

    pub fn started(&self) -> Timestamp {
        let up = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
        let since_boot =
            SignedDuration::from_millis((self.ticks * 1000 / rustix::param::clock_ticks_per_second()) as i64);
        let age = SignedDuration::new(up.tv_sec, up.tv_nsec as i32) - since_boot;
        Timestamp::now().checked_sub(age).unwrap_or(Timestamp::MIN)
    }
}

pub fn reads_a_terminal(pid: u32) -> bool {
    let is_terminal =
        |input: std::path::PathBuf| input.starts_with("/dev/pts") || input.to_string_lossy().starts_with("/dev/tty");
    fs::read_link(format!("/proc/{pid}/fd/0")).is_ok_and(is_terminal)
}

/// `None` once the process has gone.
fn status(pid: u32) -> Option<Status> {
    // A process may give itself any bytes for a name.
    Status::from_buf_read(String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/status")).ok()?).as_bytes()).ok()
}

fn parent_of(pid: u32) -> Option<u32> {
    Some(status(pid)?.ppid as u32)
}

/// Empty if it has ended.
pub fn arguments(pid: u32) -> Vec<Vec<u8>> {
    let words = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    words.split(|&byte| byte == 0).map(Vec::from).collect()
}

/// A variable of the environment that a process was started with.
pub fn variable_of(pid: u32, name: &str) -> Option<Vec<u8>> {
    let all = fs::read(format!("/proc/{pid}/environ")).ok()?;
    all.split(|&byte| byte == 0).find_map(|it| Some(it.strip_prefix(name.as_bytes())?.strip_prefix(b"=")?.to_vec()))
}

/// By a signal, or by a debugger.
pub fn is_stopped(pid: Pid) -> bool {
    status(pid.as_raw_pid() as u32).is_some_and(|status| status.state.starts_with(['T', 't']))
}

fn all() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc").into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// This process, its parent, and so on.
pub fn ancestors() -> Vec<u32> {
    std::iter::successors(Some(std::process::id()), |&pid| parent_of(pid)).collect()
}

/// Makes this process the parent of each descendant that loses its own.
pub fn adopt_orphans() -> std::io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

/// Asks the children of this process to end, and kills those that take over a second.
pub fn end_children() {
    for round in 0..500 {
        while let Ok(Some(_)) = rustix::process::wait(WaitOptions::NOHANG) {}
        let children: Vec<_> = all().filter(|&pid| parent_of(pid) == Some(std::process::id())).collect();
        if children.is_empty() {
            return;
        }
        for child in children.into_iter().filter_map(|pid| Pid::from_raw(pid as i32)) {
            let _ = rustix::process::kill_process(child, if round < 100 { Signal::TERM } else { Signal::KILL });
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}

/// False where one has entered a sandbox since: each kind needs a mount namespace, or "no new privileges".
pub fn are_confined_alike(one: Pid, other: Pid) -> bool {
    let confinement = |pid: Pid| {
        let pid = pid.as_raw_pid() as u32;
        Some((fs::metadata(format!("/proc/{pid}/ns/mnt")).ok()?.ino(), status(pid)?.nonewprivs))
    };
    confinement(one).is_some_and(|one| Some(one) == confinement(other))
}

/// The processes whose working directory is in `dir`, each with its name.
pub fn standing_in(dir: &Path) -> impl Iterator<Item = (u32, String)> {
    let here = all().filter(move |pid| fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|cwd| cwd.starts_with(dir)));
    here.filter_map(|pid| Some((pid, Process::of_thread(pid)?.name()?)))
}

/// The processes whose table of mounts passes the test.
pub fn seeing_mounts(test: impl Fn(&[Mount]) -> bool) -> Vec<u32> {
    let namespace_of = |process: &str| fs::metadata(format!("/proc/{process}/ns/mnt")).map(|found| found.ino());
    let mut verdicts = FxHashMap::default();
    all()
        .filter(|pid| {
            let pid = pid.to_string();
            let Ok(id) = namespace_of(&pid) else { return false };
            if let Some(&verdict) = verdicts.get(&id) {
                return verdict;
            }
            let Ok(mounts) = namespace::mounts(&pid) else { return false };
            *verdicts.entry(id).or_insert(test(&mounts))
        })
        .collect()
}
