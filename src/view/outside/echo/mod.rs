//! Lets watchers inside hear the changes that did not pass through the worktree's mount.
//!
//! The kernel sends inotify events only for calls that succeed on a mount. So `sieve` tells such changes from the
//! worker's own, and `repeater` has `helper`, in the namespace, make a like call for each. `pretender` answers that
//! call with success and does nothing. No request ever waits for any of this.

pub mod helper;
mod pretender;
mod queue;
mod repeater;
mod sieve;

pub use pretender::Pretender;
pub use repeater::Repeater;
pub use sieve::{News, Sieve};
