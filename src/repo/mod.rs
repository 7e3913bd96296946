//! What git says: checkouts, refs, config, and tracked and ignored paths.

pub mod base;
pub mod config;
mod discover;
pub mod format;
pub mod generated;
pub mod git;
pub mod ignored;
pub mod includes;
pub mod lockfile;
mod names;
pub mod packed;
mod patterns;
pub mod port;
pub mod push;
pub mod records;
pub mod refs;
pub mod reftable;
mod sharing;
mod tracked;

pub use discover::{Place, Repo, Worktree};
pub use git::Git;
pub use names::{ObjectId, RefName};
pub use patterns::Patterns;
pub use tracked::Tracked;
