//! A worktree's history on disk. Only its owner may enter it.
//!
//! | name | content |
//! | --- | --- |
//! | `steps` | the sealed steps, a line for each |
//! | `drafts/N` | what step N has begun to change. Whoever drafts it holds its lock |
//! | `kept/N/` | the files that step N replaced or removed |
//! | `next`, `usage` | the next step's number, and the bytes in use |
//! | `prompt`, `bypassed` | the person's latest prompt, and the folders whose writes the guard does not see |

mod budget;
mod folder;
pub mod lines;

pub use budget::{Budget, Disk};
pub use folder::{Damage, Store};
