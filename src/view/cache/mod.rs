//! What the kernel knows of the view, and how that is kept true.
//!
//! The kernel names files by *node*, and caches each answer for as long as it is told to. `nodes` is the table of those
//! nodes, `resolver` goes between nodes and paths, and `entries` decides what may be cached. That is only what `watches`
//! hears of. When a file changes by one path, `aliases` finds what is then stale by the others, and `invalidator` has
//! the kernel drop it.

mod aliases;
mod entries;
mod handles;
mod inotify;
mod invalidator;
mod nodes;
mod parts;
mod path_locks;
mod prefetch;
mod resolver;
mod roots;
mod watches;

pub use aliases::Aliases;
pub use entries::{Attr, Entries, Entry, Lookup, nameless};
pub use handles::{DescriptorBudget, Handle, Handles, Mode, Slot, for_disk};
pub use inotify::{Inotify, Listener};
pub use invalidator::{Invalidator, Item, Kernel, Part, Stale};
pub use nodes::{InodeTable, NONE, Name, Node, NodeId, Notified, Owner, Side};
pub use parts::KernelCache;
pub use path_locks::Intent;
pub use prefetch::{OpenLock, Prefetcher};
pub use resolver::Resolver;
pub use roots::Roots;
pub use watches::Watches;
