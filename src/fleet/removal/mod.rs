//! Removes a worker. Work stops that, or is saved first; what git does not have goes into its history.

pub mod clean;
mod holdings;
mod idle;
mod keep;
pub mod list;
mod nested;
mod remove;
mod save;
mod trash;

pub use remove::{Removal, Removed, Remover};
