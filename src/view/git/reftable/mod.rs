//! The worker's refs in a repository that uses reftable.
//!
//! Its stack is the shared one with a table or two on top, which are made in memory from its private refs. Git adds a
//! table of its own to that. The guard takes it apart ref by ref: own branches go to the shared stack, and private refs
//! to the same files of the layer as in any other repository.

mod holds;
mod private;
mod shown;
mod transaction;

pub use private::PrivateStore;
pub use shown::StackView;
pub use transaction::Transactions;
