//! The filesystem that a worker sees. Each part uses only those below it.
//!
//! | part | job |
//! | --- | --- |
//! | `fuse` | translates the kernel's requests and sends the replies |
//! | `fs` | the operations on nodes and open files. It needs no mount |
//! | `outside` | hears of changes that did not pass through the mount, and repeats them for watchers inside |
//! | `cache` | what the kernel knows, and how that is kept true |
//! | `private`, `ownership` | answer the commands outside: what a worker has changed privately, and what is its own |
//! | `worker_view`, `history`, `inspect` | the whole view: for a guard, for an undo with no guard, and for a command that only looks |
//! | `parts` | puts the parts below together for those three |
//! | `edit` | makes the changes, by path |
//! | `access` | decides whether a change may happen, logs it, and tells the history |
//! | `overlay` | finds what a path shows. It changes nothing |
//! | `git`, `inherited`, `secrets` | the rules for `.git`, and for inherited files |
//! | `route`, `layer` | where a path leads on disk, and the private layer there |
//!
//! # Words
//!
//! The *worker* is all that runs inside one guard. An *escape* is a change that aims at something that is not the
//! worker's. One at main's path is *redirected*: it lands in the worktree. One that tools make all the time is
//! *routine*, and a redirected one that is not is *stray*. *Inherited* files are copies of main's ignored ones.
//!
//! As in overlayfs, a path has an *upper* file, where changes land, and may have a *lower* one, which shows where the
//! upper is absent and never changes. At main's path, the upper is the worktree's file and the lower is main's. A lower
//! file is *copied up* before its first change. A *whiteout* hides a lower file that the worker removed.
//!
//! So most files have a second path, their *alias*. The kernel caches each path apart: the worktree's is one *side*, and
//! all others are the other. A path's *zone* says which rules hold there.
//!
//! # Lock order
//!
//! A thread takes these from the top down, and never goes back up while it holds one.
//!
//! 1. The watcher's `heard_until`, which no request takes.
//! 2. The kernel's locks of folders and pages. The caller holds them until it has its reply. Telling the kernel to
//!    forget a name or a file's pages needs them too, so no request does that itself: see `cache::Invalidator`.
//! 3. One claim of `cache::PathLocks`, taken once, at the start of a request.
//! 4. One file's lock: for a copy in `edit::CopyUp`, for opening it in `cache::Prefetcher`, or for the index of its
//!    database in `fs::WalIndex`. Or the review in `secrets`.
//! 5. One of these: the state of a generated file in `git`, the making of a git lock, the rewriting of a shared git
//!    file, the table of file locks, the making of a reftable snapshot,
//!    or the act of `replay::ReplayResponder`.
//! 6. One author's step, and then the one `Recorder` of all steps, in `history::record`. A file may be copied under that.
//! 7. The inode table's `structure`, and then one node.
//! 8. All others: caches, journals, the log. Nothing else is locked, and nothing slow is done, while one is held.
//!
//! Any other copy, and any git process, runs under 3 and 4 at most, which hold up only a rename or a copy of that same path.

mod access;
mod cache;
mod edit;
mod fs;
mod fuse;
mod git;
pub mod history;
mod inherited;
mod inspect;
pub mod layer;
mod outside;
mod overlay;
pub mod ownership;
mod parts;
pub mod private;
mod route;
mod secrets;
#[cfg(test)]
mod tests;
mod worker_view;

pub use fuse::Server;
pub use git::clear_locks;
pub use inspect::Inspector;
pub use layer::{PrivateArea, WriterLock};
pub use outside::replay::helper as replay_helper;
pub use worker_view::WorkerView;
