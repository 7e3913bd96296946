//! What a worker's commands changed, and taking that back, for the command line and for MCP.

mod chronicle;
mod dependencies;
mod report;
mod revive;
mod undo;

pub use chronicle::Chronicle;
pub use report::{Changes, StepReport, Undone};
pub use undo::{Undoing, undo};
