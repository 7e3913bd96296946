//! The filesystem.
//!
//! `tree` is what a worker sees and may do, by absolute path, and needs no mount. `git` adds the rules for
//! `.git`, `layer` stores what is private, and `kernel` serves all that over FUSE and keeps the kernel's caches true.

mod git;
mod kernel;
mod layer;
pub mod private;
mod recent;
mod route;
mod tree;

pub use git::clear_locks;
pub use kernel::View;
pub use kernel::echo::helper as echo_helper;
pub use tree::Tree;
