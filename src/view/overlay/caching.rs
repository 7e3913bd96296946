//! What a cache must know of a path, so that it need not know the rules behind it.

use crate::policy::Zone;
use crate::sys::files;
use crate::view::git;
use crate::view::route::{Located, Route};
use std::path::Path;

/// Whether it may be cached for a moment although no change to it is heard of.
pub fn is_steady(at: &Located, worktree: &Path) -> bool {
    match at.route.zone {
        Zone::Git(part) => git::is_steady(part, at),
        // Every path through a symlink to main, or into a nested worktree, leads through these folders.
        Zone::Main | Zone::MainOfNative => {
            at.is_dir() && (files::bytes(&at.route.rel).is_empty() || worktree.starts_with(&at.path))
        }
        _ => false,
    }
}

/// Whether programs outside replace the file at any moment, unheard, and each of its names has rules of its own.
/// Such a file is known by its path alone.
pub fn is_volatile(route: &Route) -> bool {
    route.git_part().is_some()
}

/// Git takes `$PWD` for its working directory if the inode number is the same, and would then lock the wrong index.
/// So a checkout at main's path must not share its number with the worktree's folder.
pub fn needs_own_inode_number(at: &Located) -> bool {
    at.route.zone == Zone::Main && at.is_dir() && at.route.lower().is_some_and(|lower| lower.join(".git").exists())
}
