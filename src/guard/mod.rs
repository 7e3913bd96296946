//! A guard: one checkout's mounts, the daemon that serves them, and the way in.
//!
//! A command calls `join`, which starts a `daemon` if there is none, and then `Joined::enter`. The daemon stays outside the
//! mount namespace, and has `mount_helper` make the mounts.
//!
//! | files | job |
//! | --- | --- |
//! | `start`, `enter`, `inheritance`, `upgrading`, `warm` | the way in, and what happens first |
//! | `control`, `protocol` | how any command asks the daemon for something |
//! | `inside`, `caller` | a treeguard command that starts inside: the daemon runs it outside, where the records are |
//! | `host_command` | the same for an agent in the main checkout, whose commands start other guards |
//! | `history_client`, `restore`, `private` | a worktree's history and private changes, with the daemon's help if one runs |
//! | `daemon`, `members`, `fingerprint` | the serving process, who is inside, and whether it may serve the next command |
//! | `mounts`, `mount_helper`, `at`, `crash_cleanup` | the mounts, and what becomes of them when the daemon dies |
//! | `shim`, `push_hooks` | the small programs by which an agent's start and a `git push` reach treeguard |
//! | `doctor`, `limits` | whether this machine can run a guard |

pub mod at;
pub mod attention;
pub mod caller;
mod control;
mod crash_cleanup;
pub mod daemon;
pub mod doctor;
mod enter;
mod fingerprint;
mod history_client;
pub mod host_command;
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
mod upgrading;
mod warm;

pub use caller::{ASKED_BY, ASKED_FROM};
pub use control::{Control, IfBusy};
pub use enter::{Joined, STEP_NAME, exec, stand_in};
pub use history_client::HistoryClient;
pub use inside::Inside;
pub use last_start::{give_name, last_start, last_worker, rename};
pub use protocol::{Info, JoinRequest};
pub use start::join;
pub use start_lock::hold_starts;
pub use upgrading::ensure_upgraded;
