//! What each of a worker's commands changed, and the way back.
//!
//! A *change* is one path or ref, with its state before and after. A *step* is a label on changes: one command with all
//! its processes, or one use of an agent's own file tools. While a step runs it is a *draft*. When it ends it is *sealed*:
//! what it left is stored, and it is added to the worker's journal.
//!
//! | part | job |
//! | --- | --- |
//! | `undo` | sets paths and refs to earlier states, whole or not at all |
//! | `query` | the questions to the journal: which steps, what they changed, which versions a file had |
//! | `record` | finds the command behind a write, and keeps what the write would destroy |
//! | `removed`, `budget`, `eviction` | how long a removed worker's records last, and what a live one's may hold |
//! | `objects`, `databases` | git's objects that a step needs, and which files make one database |
//! | `site` | `History`: the store, and the worktree as it is now |
//! | `store` | the journal and the contents of files, on disk |
//! | `step`, `state`, `head` | the records |

mod budget;
pub mod databases;
mod eviction;
pub mod head;
pub mod objects;
pub mod query;
pub mod record;
pub mod removed;
pub mod site;
pub mod state;
pub mod step;
pub mod store;
#[cfg(test)]
mod tests;
pub mod text;
pub mod undo;

pub use budget::Budget;
pub use head::Head;
pub use site::{History, Values};
pub use state::{Area, Key, PathState};
pub use step::{Effect, Kind, Step, nanoseconds};
pub use store::Store;
pub use text::Text;
