//! Sets paths and refs to states on record.
//!
//! A `plan` says what each is to become. `planner` derives that from steps, `sources` finds the bytes, and `whole` keeps
//! databases in one piece. `apply` carries a plan out as a step of its own, by way of `staging` and `executor`.

mod apply;
mod executor;
mod plan;
mod planner;
mod sources;
mod staging;
mod whole;

pub use apply::{Setter, Undoer};
pub use plan::Plan;
pub use planner::Conflicts;
