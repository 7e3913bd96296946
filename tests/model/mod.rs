//! A reference model of what a worker sees. `tests/guard/model` plays it on a real mount, and `src/view/tests` without one.

mod calls;
mod oracle;
mod picture;
mod reference;

pub use calls::{Call, Item, Picture, Process};
pub use oracle::Oracle;
pub use picture::{Checkout, look};
pub use reference::{Reference, Way};

/// The names that operations use: at the top, and beneath it.
pub const TOP_NAMES: [&str; 9] = ["a", "b", "README.md", "docs", "notes", "data", "node_modules", ".env", ".worktrees"];
const NAMES: [&str; 3] = ["a", "b", "c"];

/// The project's files at the start. Each holds its own path.
pub const TRACKED: [&str; 3] = ["README.md", "docs/a", "docs/b/c"];
pub const UNTRACKED: [&str; 9] = [
    "b",
    "notes/a",
    "notes/b/a",
    "data/a",
    "data/c/b",
    ".env",
    "node_modules/a",
    "node_modules/b/a",
    "node_modules/b/c/a",
];
pub const INHERITED: [&str; 2] = [".env", "node_modules"];
