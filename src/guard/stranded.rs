//! Finds the processes that are inside a guard by the mounts that they see. So it works after the daemon has died.

use super::{Control, Info};
use crate::error::Result;
use crate::repo::Worktree;
use crate::sys::files;
use crate::sys::namespace::{self, Mount};
use crate::sys::process::{self, Process};
use std::ffi::CStr;

/// The mount helper is inside too, but is none of the worker's processes.
pub(super) const HELPER_NAME: &CStr = c"treeguard-mount";

/// The source of one mount in each of a worktree's guards.
pub(super) fn mark(worktree: &Worktree) -> String {
    format!("treeguard-{}", files::hashed_name(files::bytes(&worktree.admin)))
}

/// Those that see one guard's filesystem.
pub(super) fn on_device(device: u64) -> Vec<u32> {
    workers_among(process::seeing_mounts(|mounts| mounts.iter().any(|mount| mount.device == device)))
}

/// Those in any guard of the worktree, whether its daemon is alive or not.
pub fn all(worktree: &Worktree) -> Vec<u32> {
    let mark = mark(worktree);
    workers_among(process::seeing_mounts(|mounts| mounts.iter().any(|mount| mount.source == *mark)))
}

/// Those that are left in an earlier guard of the worktree, whose daemon has ended. `guard` is the present one.
pub fn processes(worktree: &Worktree, guard: Option<&Info>) -> Result<Vec<u32>> {
    let mark = mark(worktree);
    let beside = |guard: Option<&Info>| {
        let is_served = |mounts: &[Mount]| guard.is_some_and(|info| mounts.iter().any(|it| it.device == info.device));
        workers_among(process::seeing_mounts(|mounts| mounts.iter().any(|it| it.source == *mark) && !is_served(mounts)))
    };
    if beside(guard).is_empty() {
        return Ok(Vec::new());
    }
    // A guard may have started since it was asked for.
    Ok(beside(Control::of(worktree).info()?.as_ref()))
}

/// True too for a process that has gone.
pub fn is_in_a_guard(pid: u32) -> bool {
    let is_ours = |mount: &Mount| files::bytes(&mount.source).starts_with(b"treeguard-");
    namespace::mounts(&pid.to_string()).map_or(true, |mounts| mounts.iter().any(is_ours))
}

fn workers_among(mut pids: Vec<u32>) -> Vec<u32> {
    let name = |pid| Process::of_thread(pid).and_then(|process| process.name());
    pids.retain(|&pid| name(pid).is_some_and(|name| name.as_bytes() != HELPER_NAME.to_bytes()));
    pids
}
