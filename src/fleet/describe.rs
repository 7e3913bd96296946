//! Names and paths in messages and in JSON.

use crate::words::{count, quoted};
use serde::Serializer;
use std::path::{Path, PathBuf};

const MOST_NAMED: usize = 20;

/// One path on each line, to follow a colon.
pub fn listed(paths: &[PathBuf]) -> String {
    let more = paths.len().checked_sub(MOST_NAMED).filter(|&more| more > 0).map(|more| format!("\nand {more} more"));
    let line = |path: &PathBuf| format!("\n{}", path.to_string_lossy().replace('\n', "\\n"));
    paths.iter().take(MOST_NAMED).map(line).chain(more).collect()
}

/// Text that is safe in a ref, a file name and a tmux session's name.
pub fn slug(text: &str) -> String {
    text.chars().take(40).map(|c| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' }).collect()
}

pub fn path<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&path.to_string_lossy())
}

pub fn paths<S: Serializer>(paths: &[PathBuf], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

/// The paths, with their number and what they are, for a list of reasons.
pub fn some(paths: &[PathBuf], noun: &str) -> String {
    const SHOWN: usize = 5;
    let mut names: Vec<_> = paths.iter().take(SHOWN).map(quoted).collect();
    names.extend((paths.len() > SHOWN).then(|| "…".into()));
    format!("{} ({})", count(paths.len(), noun), names.join(", "))
}
