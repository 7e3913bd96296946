//! A worker's life: create, sync, merge and remove, without ever losing work.
//!
//! `Fleet` knows the workers, and each operation is a type of its own that works on it. `git` holds the steps that know
//! nothing of workers, and `removal` all that deletes.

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
mod roster;
pub mod status;
pub mod stop;
pub mod sync;
pub mod tmux;
pub mod trial;
mod upstream;
mod user;
mod worker;

pub use roster::Fleet;
pub use user::User;
pub use worker::Worker;
