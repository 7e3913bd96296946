//! The questions to a journal. None of them changes anything.
//!
//! `reader` reads steps from the newest back, and `select` says how far. `finder` finds the bytes of a state on record.

mod finder;
mod last_seen;
pub mod losses;
mod net;
pub mod patch;
mod reader;
mod select;
mod unfold;
pub mod versions;

pub use finder::{ContentFinder, Found};
pub use last_seen::{Seen, last_seen, unrecorded_commits, vacated_folders, whole_worktree};
pub use net::net_changes;
pub use reader::{Reader, all_steps, latest_step};
pub use select::{Chosen, Scope, Selection};
pub use unfold::unfolded;
