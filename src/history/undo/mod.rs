//! Takes steps back. `select` chooses them, `plan` works out what that takes, and `apply` does it as a step of its own.

mod apply;
mod plan;
mod select;

pub use apply::{Setter, Undoer};
pub use plan::{Conflicts, Plan};
pub use select::Selection;
