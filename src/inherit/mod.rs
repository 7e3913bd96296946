//! Inherited files: a worktree's own copies of what git ignores in main, such as `.env` and `node_modules`.
//!
//! `search` finds them, `transfer` copies them whole or not at all, and `follow` keeps them current. `record` says
//! what was inherited, and `changes` what has become of it.

mod changes;
mod copy;
mod databases;
mod dependencies;
pub mod dotenv;
mod draft;
pub mod environment;
mod follow;
mod inheritor;
mod job;
pub mod lockfiles;
mod manifest;
pub mod outdated;
mod record;
mod replaced;
mod repoint;
mod reporter;
mod search;
mod site;
mod transfer;
mod walk;

pub use changes::{InheritedChange, changes};
#[cfg(test)]
pub use dependencies::is_build_state;
pub use inheritor::Inheritor;
pub use manifest::Manifest;
pub use record::Record;
pub use reporter::Reporter;
pub use site::source;
