//! Removes a worker. Work stops that, or is saved first; what git ignores is put aside for a while.

pub mod clean;
mod holdings;
mod idle;
mod keep;
mod nested;
mod remove;
mod save;
mod trash;

pub(super) use keep::DAYS_KEPT;
pub use remove::{Removal, Removed, Remover};
