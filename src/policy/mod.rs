//! The settings, and the one function that decides what becomes of a write. Nothing here touches a worker's files.

mod areas;
mod decide;
mod file;
pub mod git_table;
mod hidden;
mod load;
pub mod refs;
pub mod settings;
mod verdict;

pub use areas::{Area, Areas};
pub use decide::{Facts, WriteKind, Zone, decide};
pub use git_table::GitPart;
pub use hidden::Hidden;
pub use load::{POLICY_FILE, fingerprint};
pub use settings::{DotGit, OnEscape, Options, Settings};
pub use verdict::{Decision, Rule, Verdict};
