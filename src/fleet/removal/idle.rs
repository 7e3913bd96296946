//! Nothing may run in a worktree that is about to go.

use crate::error::{Error, Result};
use crate::fleet::Worker;
use crate::guard::{Control, IfBusy, at};
use crate::interrupt;
use crate::sys::process;
use crate::view::WriterLock;
use crate::words::suggest;

/// How many pauses an agent has in which to end by itself, once its terminal has closed.
const GRACE: u32 = 300;

/// Whether the processes that started this command count as users of the worktree.
#[derive(PartialEq, Eq)]
pub enum Ancestors {
    Excused,
    Count,
}

pub fn must_be_idle(worker: &Worker, ancestors: Ancestors) -> Result<()> {
    let name = &worker.name;
    let force = "or save its work and remove it anyway with --force";
    if worker.is_running()? {
        return Err(Error::refusal(format!("{name} is running"))
            .hint(format!("end it first, as `{}` does, {force}", suggest("treeguard stop").worker(name))));
    }
    // An agent that was started without the guard is known only by where it stands.
    let excused = if ancestors == Ancestors::Excused { process::ancestors() } else { vec![std::process::id()] };
    let is_a_user = |(pid, program): &(u32, String)| {
        !excused.contains(pid) && !matches!(program.as_str(), "git" | "treeguard" | "exe" | "tmux: server")
    };
    match process::standing_in(&worker.worktree.path).find(is_a_user) {
        Some((pid, program)) => {
            Err(Error::refusal(format!("{name} is in use: {program} (pid {pid}) runs in its folder"))
                .hint(format!("end that or leave the folder, {force}")))
        }
        None => Ok(()),
    }
}

/// Ends the worker's guard, and its session if that is to be cut off. Returns the lock that a guard would need.
pub fn stop(worker: &Worker, if_busy: IfBusy) -> Result<WriterLock> {
    if let Some(session) = worker.session()?.filter(|_| if_busy == IfBusy::CutOff) {
        session.kill();
        let mut rounds = 0..GRACE;
        while worker.is_running()? && rounds.next().is_some() {
            interrupt::pause()?;
        }
    }
    Control::of(&worker.worktree).unmount(if_busy)?;
    at::unmount_all(&worker.worktree)?;
    WriterLock::take(&worker.worktree)
}
