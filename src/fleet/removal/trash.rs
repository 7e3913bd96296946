//! A folder is renamed before it is deleted, so that git never sees half of it.

use crate::error::{Context, Result};
use crate::sys::{copy, files};
use std::path::{Path, PathBuf};

const PREFIX: &str = ".treeguard-trash-";

/// A new name for trash in that folder.
pub fn name_in(dir: &Path) -> Result<PathBuf> {
    Ok(dir.join(format!("{PREFIX}{}", copy::random_name().context("cannot name a folder")?)))
}

pub fn is_trash(path: &Path) -> bool {
    path.file_name().is_some_and(|name| files::bytes(name).starts_with(PREFIX.as_bytes()))
}

pub fn delete(folder: &Path) -> Result<()> {
    files::remove_tree(folder).context(format_args!("cannot delete {}", folder.display()))
}
