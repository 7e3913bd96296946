//! Lets watchers inside hear the changes that did not pass through the worktree's mount.
//!
//! The kernel sends inotify events only for calls that succeed on a mount. So `own_changes` tells such changes from the
//! worker's own, and `replayer` has `helper`, in the namespace, make a like call for each. `responder` answers that
//! call with success and does nothing. No request ever waits for any of this.

pub mod helper;
mod own_changes;
mod queue;
mod replayer;
mod responder;

pub use own_changes::{News, OwnChangeFilter};
pub use replayer::EventReplayer;
pub use responder::ReplayResponder;
