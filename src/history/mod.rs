//! What each of a worker's commands changed, and the way back.
//!
//! A *step* is one command with all its processes, or one burst of an agent's own file tools. It is a list of changes,
//! each with the state of one path or ref before and after. While it runs it is a *draft*, which keeps what each write
//! would destroy. When it ends it is *sealed*: reduced to its net changes, and added to the store.
//!
//! | part | job |
//! | --- | --- |
//! | `undo`, `patch`, `losses` | take steps back, show them, and tell whether they destroyed work |
//! | `record` | finds the command behind a write, and drafts and seals its step |
//! | `content` | finds the bytes that a file had |
//! | `site`, `objects` | a worktree's files and git's records, as they are now |
//! | `store` | the steps and the kept files on disk, within their budget |
//! | `step`, `state` | the records |

mod content;
mod head;
pub mod losses;
mod objects;
pub mod patch;
pub mod record;
mod site;
mod state;
mod step;
mod store;
mod text;
pub mod undo;

pub use content::Content;
pub use site::{History, Values};
pub use state::{Area, Key, State};
pub use step::{Effect, Kind, Step};
pub use store::{Budget, Damage, Store};
pub use text::Text;
