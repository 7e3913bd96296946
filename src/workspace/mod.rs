//! A workspace: one worker's mounts, the guard process that serves them, and the way in.
//!
//! A command calls `join`, which starts a `guard` if there is none, and then `Entry::enter`. All else that it wants of a
//! guard goes through `Control`. The guard stays outside the mount namespace, and has `mount_helper` make the mounts.

pub mod asker;
pub mod at;
pub mod attention;
mod circumstances;
mod control;
mod crash_cleanup;
pub mod doctor;
mod enter;
pub mod errand;
pub mod guard;
mod inheritance;
mod inside;
mod last_start;
mod limits;
mod members;
mod mount_helper;
mod mounts;
pub mod private;
mod protocol;
pub mod push_hooks;
pub mod restore;
pub mod servers;
pub mod shim;
mod start;
mod start_lock;
pub mod stranded;
mod timeline;
mod upgrading;
mod warm;

pub use asker::{ASKED_BY, ASKED_FROM};
pub use control::{Control, IfBusy};
pub use enter::{Entry, STEP_NAME, exec, stand_in};
pub use inside::Inside;
pub use last_start::{give_name, last_start, last_worker, rename};
pub use protocol::{Info, JoinRequest};
pub use start::join;
pub use start_lock::hold_starts;
pub use timeline::Timeline;
pub use upgrading::ensure_upgraded;
