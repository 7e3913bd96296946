//! System calls. `raw` holds all of the crate's unsafe code.

pub mod copy;
mod errno;
pub mod files;
#[cfg(test)]
pub mod fuzz;
pub mod kernel;
pub mod message;
pub mod namespace;
pub mod process;
#[allow(unsafe_code)]
pub mod raw;
pub mod rooted;
pub mod sockets;
pub mod sqlite;
pub mod stat;
pub mod supervise;
pub mod walk;

pub use errno::{Errno, fail, is, optional};
pub use rooted::{ReadPath, RootedPath};
pub use stat::{Identity, Stat};
