//! Sets paths and refs to states on record.
//!
//! A `plan` says what each is to become. `goals` derives that from steps, `sources` finds the bytes, and `whole` keeps
//! databases in one piece. `apply` carries a plan out as a step of its own, by way of `staging` and `changer`.

mod apply;
mod changer;
mod goals;
mod plan;
mod sources;
mod staging;
mod whole;

pub use apply::{Setter, Undoer};
pub use goals::Conflicts;
pub use plan::Plan;
