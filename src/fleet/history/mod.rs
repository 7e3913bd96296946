//! What a worker's commands changed, and taking that back, for the command line and for MCP.

mod chronicle;
mod report;
mod undo;

pub use chronicle::Chronicle;
pub use report::{Changes, StepReport};
pub use undo::{Undoing, Undone, undo};
