//! A workspace: one worker's mounts, the guard process that serves them, and the way in.

mod aftermath;
pub mod asker;
pub mod at;
mod control;
pub mod doctor;
mod enter;
pub mod guard;
pub mod inheritance;
mod inside;
mod keeper;
mod members;
mod mounts;
pub mod port;
mod protocol;
pub mod shim;
mod start;
mod supervise;
pub mod tools;
mod warm;

pub use asker::{ASKED_BY, ASKED_FROM};
pub use control::Control;
pub use enter::{Entry, exec};
pub use inside::Inside;
pub use protocol::{Info, Wishes};
pub use start::{hold_starts, join};
pub use supervise::{die_like, supervise};

use crate::repo::Worktree;

/// The file, in a worktree's state folder, that holds the ID of its latest workspace.
const WORKER_FILE: &str = "worker";

/// The ID that the worktree's latest workspace had, or else its folder's name.
pub fn last_worker(worktree: &Worktree) -> String {
    let noted = std::fs::read_to_string(worktree.state_dir().join(WORKER_FILE));
    noted.ok().filter(|id| !id.is_empty()).unwrap_or_else(|| worktree.folder_name())
}

/// When the worktree's latest workspace started.
pub fn last_start(worktree: &Worktree) -> Option<std::time::SystemTime> {
    worktree.state_dir().join(WORKER_FILE).metadata().and_then(|found| found.modified()).ok()
}
