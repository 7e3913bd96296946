//! Removes a worker. Work stops that, or is saved first; what git does not have goes into its history.

pub mod clean;
pub mod holdings;
mod idle;
mod keep;
pub mod list;
mod nested;
pub mod remove;
pub mod save;
mod trash;

pub use remove::{Removal, Removed};
