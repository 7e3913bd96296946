//! The operations that the kernel asks for, on nodes and open files. They need no mount.
//!
//! Each claims its paths, has `edit` make the change, and then brings the cache in line. What the kernel must drop is
//! added to a `Stale`, which the caller hands to the invalidator with the reply.

mod coherence;
mod files;
mod filesystem;
mod folders;
mod listing;
mod locks;
mod metadata;
mod wal_index;

pub use files::Opened;
pub use filesystem::FileSystem;
pub use listing::Page;
pub use locks::{Wait, Wanted};
