//! The process that serves one guard's filesystem and its control socket, until nobody needs them.

mod linger;
mod outside;
mod process;
mod requests;
mod setup;
mod state;
mod warnings;

pub use process::{COMMAND, DIAGNOSTICS, FOR_MAIN, main};
