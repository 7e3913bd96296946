//! Ends all that runs inside a worker's guard, and keeps everything else.

use super::Worker;
use super::record::Record;
use crate::error::{Error, Result};
use crate::guard::stranded;
use crate::interrupt;
use crate::sys::{files, process};
use rustix::process::{Pid, Signal, kill_process};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

/// Each signal, and for how long since the start it is the one to send. An interactive shell heeds only the second.
const STAGES: [(Signal, Duration); 3] = [
    (Signal::TERM, Duration::from_secs(3)),
    (Signal::HUP, Duration::from_secs(5)),
    (Signal::KILL, Duration::from_secs(10)),
];
const SESSION_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, Serialize)]
pub struct Stopped {
    pub worker: String,
    pub ended: BTreeSet<u32>,
    /// Those of them that had to be killed.
    pub killed: BTreeSet<u32>,
}

pub fn stop(worker: &Worker) -> Result<Stopped> {
    let session = worker.session()?;
    if session.is_some() {
        Record::update(&worker.worktree, |record| record.stopped = true)?;
    }
    let start = Instant::now();
    let mut sent = BTreeMap::new();
    while let inside = stranded::all(&worker.worktree)
        && !inside.is_empty()
    {
        let Some((signal, _)) = STAGES.into_iter().find(|(_, until)| start.elapsed() < *until) else {
            return Err(Error::refusal(format!("the processes {inside:?} of {} do not end", worker.name))
                .hint("they may wait for a disk; `treeguard unmount --force` cuts them off"));
        };
        // A `treeguard run` would pass the signal on, and many programs take a second one for an order to quit at once.
        for pid in inside.into_iter().filter(|&pid| signal == Signal::KILL || !is_a_wrapper(pid)) {
            if let Some(target) = Pid::from_raw(pid as i32).filter(|_| sent.insert(pid, signal) != Some(signal)) {
                let _ = kill_process(target, signal).and_then(|()| kill_process(target, Signal::CONT));
            }
        }
        interrupt::pause()?;
    }
    // A session notes its command's status and screen, and then ends by itself.
    let start = Instant::now();
    while worker.is_running()? && start.elapsed() < SESSION_TIMEOUT {
        interrupt::pause()?;
    }
    if let Some(session) = &session
        && session.is_up()
    {
        session.kill();
    }
    let killed = sent.iter().filter(|(_, signal)| **signal == Signal::KILL).map(|(pid, _)| *pid).collect();
    Ok(Stopped { worker: worker.name.clone(), ended: sent.into_keys().collect(), killed })
}

fn is_a_wrapper(pid: u32) -> bool {
    let words = process::arguments(pid);
    words.first().is_some_and(|program| files::path(program).ends_with("treeguard"))
        && words.iter().take_while(|word| *word != b"--").any(|word| word == b"run")
}
