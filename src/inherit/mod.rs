//! Inherited files: a worktree's own copies of what git ignores in main, such as `.env` and `node_modules`.
//!
//! `search` finds them, `transfer` copies them whole or not at all, and `follow` keeps them current. `record` says
//! what was inherited, and `changes` what has become of it.

mod changes;
mod copy;
mod dependencies;
mod draft;
pub mod environment;
mod follow;
mod inheritor;
pub mod lockfiles;
mod manifest;
mod record;
mod repoint;
mod search;
mod transfer;
mod walk;

pub use changes::{Change, changes};
pub use dependencies::has_dependency_name;
pub use inheritor::Inheritor;
pub use manifest::Manifest;
pub use record::Record;
pub use transfer::source;

/// Whoever waits for the files.
pub trait Reporter {
    /// Something that is said once, and tells where data went or how much of it is coming.
    fn notice(&self, text: &str);
    fn warn(&self, text: &str);
    /// Called now and then once a copy has taken a second, and last with `done == total`.
    fn progress(&self, done: usize, total: usize);
}

/// For a repository that has nothing to inherit.
impl Reporter for () {
    fn notice(&self, _: &str) {}
    fn warn(&self, _: &str) {}
    fn progress(&self, _: usize, _: usize) {}
}
