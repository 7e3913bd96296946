//! State that threads share, built so that none holds a lock while another's slow work runs.

mod cache;
mod keyed_lock;
mod memo;

pub use cache::Cache;
pub use keyed_lock::{KeyGuard, KeyedLock};
pub use memo::Memo;
