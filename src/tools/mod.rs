//! What everyday tools need in order to work in a guard as they do outside. Nothing here starts a process.

pub mod config_files;
pub mod editable;
mod python;
pub mod table;

use crate::sys::process;
use std::path::PathBuf;

/// The path in a variable that is set and not empty.
fn path_in(variable: &str) -> Option<PathBuf> {
    process::variable(variable).map(Into::into)
}

/// Writes a file, and makes the folders above it.
#[cfg(test)]
pub fn put(path: &std::path::Path, content: &str) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}
