//! Converts what earlier releases stored. All other code knows only today's formats.
//!
//! | file | converts |
//! | --- | --- |
//! | `history` | a worker's records, by way of the next three |
//! | `steps` | the history of format 2 |
//! | `saved` | the versions that writes by main's path had replaced |
//! | `kept` | what `remove` had put aside |
//! | `layer` | a private layer of format 1 |

mod history;
mod kept;
pub mod layer;
mod saved;
mod steps;

pub use history::{is_due, of_repository, of_worktree};
