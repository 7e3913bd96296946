//! Removes a worker. Work stops that, or is saved first; what git does not have goes into its history.

pub mod clean;
mod idle;
mod keep;
pub mod list;
mod nested;
pub mod remove;
pub mod save;
mod trash;
pub mod unsaved_work;

pub use remove::{Removal, Removed};
