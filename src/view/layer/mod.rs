//! The private layer on disk: a worker's own copies of shared things, and its record of what it removed.

mod journal;
mod lock;
mod store;

pub use journal::Journal;
pub use lock::WriterLock;
pub use store::{FORMAT, Layer, PrivateArea, read_format};
