//! The worker's view of `.git`: where each part lies, and what a change to it sets off. `parts` owns the state.
//!
//! | files | job |
//! | --- | --- |
//! | `router` | answers lookups, and changes nothing on disk |
//! | `records` | is told of each change to a file under `.git`, and keeps the records below in step |
//! | `branches`, `private_refs`, `anchors` | which refs are the worker's own, which are private, and keeping those from `git gc` |
//! | `packed`, `folded`, `config`, `exclude`, `generated` | the files that are made for the worker from shared ones |
//! | `readers`, `locks`, `intent` | what a git process has read, has locked, and is about to do |
//! | `reftable`, `stack_writer` | refs in that format |
//! | `values`, `mains_values`, `state_writer` | refs and settings as the history reads them, and as an undo sets them |
//! | `made`, `pushes`, `pinned` | worktrees that the worker adds; `git push`; `.git` as a directory |
//!
//! With reftable, git ends a commit by renaming a new `tables.list` into place. For a worker's shared stack that has its own way:
//! `edit::Renamer` has `Transactions::read` take it apart into refs, each with its verdict from `policy::refs`.
//! `AccessControl::admit_ref_changes` admits those, and
//! `Transactions::commit` writes them, the worker's own branches by way of `SharedStackWriter`.

mod anchors;
mod branches;
mod config;
mod exclude;
mod folded;
mod generated;
mod intent;
mod locks;
mod made;
mod mains_values;
mod packed;
mod parts;
mod pinned;
mod private_refs;
mod pushes;
mod readers;
mod records;
mod reftable;
mod router;
mod stack_writer;
mod state_writer;
#[cfg(test)]
mod tests;
mod values;

pub use branches::Branches;
pub use intent::{adds_unasked, only_looks};
pub use locks::{Locks, clear_locks};
pub use made::MADE_BY;
pub use packed::PackedView;
pub use parts::{GitParts, added_remotes, is_workers_own};
pub use pinned::Shape;
pub use pushes::Pushes;
pub use readers::Readers;
pub use records::is_bookkeeping;
pub use reftable::Transactions;
pub use router::{GitRouter, is_steady};
pub use values::{GitStateReader, OutsideValues};
