//! What a worktree's latest guard was.

use crate::error::{Context, Result};
use crate::repo::Worktree;
use crate::repo::records::NAME;
use crate::sys::files;
use std::time::SystemTime;

/// In the worktree's state folder. It holds the worker's ID.
const FILE: &str = "worker";

pub fn give_name(worktree: &Worktree, name: &str) -> Result<()> {
    if worktree.folder_name() == name {
        return Ok(());
    }
    files::replace(&worktree.make_state_dir()?.join(NAME), name.as_bytes(), 0o600)
        .context("cannot write in the git folder")
}

/// For a worktree that has no guard.
pub fn rename(worktree: &Worktree, name: &str) -> Result<()> {
    files::replace(&worktree.state_dir().join(NAME), name.as_bytes(), 0o600)
        .context("cannot write in the git folder")?;
    note_start(worktree, name)
}

pub(super) fn note_start(worktree: &Worktree, worker: &str) -> Result<()> {
    files::replace(&worktree.state_dir().join(FILE), worker.as_bytes(), 0o600).context("cannot write in the git folder")
}

/// The ID that it had, or else the name that it was given.
pub fn last_worker(worktree: &Worktree) -> String {
    let noted = std::fs::read_to_string(worktree.state_dir().join(FILE));
    noted.ok().filter(|id| !id.is_empty()).unwrap_or_else(|| worktree.given_name())
}

pub fn last_start(worktree: &Worktree) -> Option<SystemTime> {
    worktree.state_dir().join(FILE).metadata().and_then(|found| found.modified()).ok()
}
