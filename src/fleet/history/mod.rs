//! What a worker's commands changed, and taking that back, for the command line and for MCP.
//!
//! `undo` chooses the steps with the `reader`, has `crate::history::undo` plan and apply the change, and makes a `report`.
//! It reaches a running guard through `guard::HistoryClient`. For a removed worker it hands over to `revive`.

mod dependencies;
mod reader;
mod report;
mod revive;
mod undo;

pub use reader::HistoryReader;
pub use report::{Changes, StepReport, UndoReport};
pub use undo::{UndoOptions, undo};
