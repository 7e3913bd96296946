//! A folder is renamed before it is deleted, so that git never sees half of it.

use crate::error::{Context, Result};
use crate::sys::{Errno, copy, files, is};
use std::path::{Path, PathBuf};

/// Returns where the folder is now. One that is part of a container's image cannot be renamed, and stays where it is.
pub fn move_to(folder: &Path, dir: &Path) -> Result<PathBuf> {
    let trash = dir.join(format!("{}{}", files::TRASH, copy::random_name().context("cannot name a folder")?));
    match std::fs::rename(folder, &trash) {
        Err(error) if is(&error, Errno::XDEV) => Ok(folder.to_owned()),
        moved => moved.map(|()| trash).context(format_args!("cannot move {}", folder.display())),
    }
}

pub fn is_trash(path: &Path) -> bool {
    path.file_name().is_some_and(|name| files::bytes(name).starts_with(files::TRASH.as_bytes()))
}

pub fn delete(folder: &Path) -> Result<()> {
    files::remove_tree(folder).context(format_args!("cannot delete {}", folder.display()))
}
