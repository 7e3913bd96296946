//! The lock that lets one command at a time start a guard.

use crate::error::{Context, Result};
use crate::repo::Worktree;
use crate::sys::files;

/// No other command starts a guard for the worktree while the file is open.
pub fn hold_starts(worktree: &Worktree) -> Result<std::fs::File> {
    let state = worktree.make_state_dir()?;
    let lock =
        files::append_to(&state.join("start.lock")).context(format_args!("cannot write in {}", state.display()))?;
    lock.lock().context("cannot lock a file in the git folder")?;
    Ok(lock)
}
