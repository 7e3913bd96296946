//! A worker's life: create, sync, merge and remove, without ever losing work.
//!
//! `Fleet` knows the workers, and each operation is a file of functions that take it. `git` holds the steps that know
//! nothing of workers, `removal` all that deletes, and `history` the commands about steps.

pub mod anchors;
pub mod bases;
pub mod carry;
mod commit;
mod commit_hooks;
pub mod create;
mod describe;
pub mod diff;
mod git;
pub mod history;
pub mod hooks;
pub mod launch;
pub mod locks;
pub mod merge;
mod names;
mod push;
mod record;
pub mod removal;
pub mod status;
pub mod stop;
pub mod sync;
pub mod tmux;
pub mod trial;
mod upstream;
mod user;
mod worker;
mod workers;

pub use user::User;
pub use worker::Worker;
pub use workers::Fleet;
