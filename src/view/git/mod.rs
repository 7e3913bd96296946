//! The worker's view of `.git`: where each part lies, and what a change to it sets off.
//!
//! `GitRouter` answers lookups and changes nothing on disk. `Bookkeeper` is told of each change by the door.
//! A path is *pinned* if it is reached through `WT/.git`, which shows as a whole repository of its own.

mod anchors;
mod bookkeeper;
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
mod publisher;
mod pushes;
mod readers;
mod reftable;
mod restorer;
mod router;
mod values;

pub use bookkeeper::is_bookkeeping;
pub use branches::Branches;
pub use intent::{adds_unasked, only_looks};
pub use locks::{Locks, clear_locks};
pub use made::MADE_BY;
pub use packed::PackedView;
pub use parts::{GitParts, added_remotes, is_workers_own};
pub use pinned::Shape;
pub use pushes::Pushes;
pub use readers::Readers;
pub use reftable::Transactions;
pub use router::{GitRouter, is_steady};
pub use values::{GitValues, OutsideValues};
