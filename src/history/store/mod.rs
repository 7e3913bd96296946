//! A worker's history on disk, in the folder `history` of its records. Only its owner may enter it.
//!
//! | name | content |
//! | --- | --- |
//! | `journal` | the sealed steps, a line for each, in the order in which they ended |
//! | `drafts/N` | what step N has begun to change. Whoever drafts it holds its lock |
//! | `contents/` | each version of a file that is kept |
//! | `next`, `usage` | the next step's number, and the bytes in use |
//! | `spare` | room that is given up on a full disk, so that a removal and an undo still work |
//! | `prompt`, `bypassed` | the person's latest prompt, and the folders whose writes the guard does not see |
//! | `head`, `removed` | what was last checked out, and when the worktree went |
//! | `undo-pending`, `undo-staged`, `undo-index` | an undo that has begun, the files that it has made ready, and its index |
//! | `returning` | a removed worker is on its way back |
//! | `*.lock` | one command at a time for an undo, and for `head` |

mod contents;
mod disk;
pub mod drafts;
mod folder;
mod journal;
pub mod lines;

pub use contents::digest;
pub use folder::{FOLDER, Store, UPGRADED};
pub use journal::{Damage, Journal, NewestFirst, Usage};
