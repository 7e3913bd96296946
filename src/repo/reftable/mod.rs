//! Git's reftable format: refs and reflogs as a *stack* of tables that never change, of which a later one wins.
//!
//! The file `tables.list` names the stack. A transaction writes one more table, and renames a new list onto the old.

mod decode;
mod encode;
mod records;
mod stack;
mod table;

pub use encode::encode;
pub use records::{LogEntry, Records, RefRecord, Target};
pub use stack::{LIST, Stack};
pub use table::Table;
