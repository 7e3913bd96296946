//! Changes that did not pass through the worktree's mount: those of programs outside, and those by another path.

mod events;
pub mod replay;
mod watcher;
mod worktrees;

pub use watcher::Watcher;
pub use worktrees::watch_worktrees;
