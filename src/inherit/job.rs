//! One path to copy from main, and what it may replace.

use crate::sys::files;
use std::path::{Path, PathBuf};

pub struct Job {
    pub root: PathBuf,
    /// The path within that entry; empty for all of it.
    pub within: PathBuf,
    pub replaces: Replaces,
}

/// What a copy may take the place of. The history keeps that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replaces {
    /// If the worktree has something there, that stays and the copy is dropped.
    Nothing,
    /// An earlier copy, which nobody has changed.
    Copy,
    /// The worker's changes.
    Work,
}

impl Job {
    pub fn whole(root: &Path, replaces: Replaces) -> Self {
        Self { root: root.to_owned(), within: PathBuf::new(), replaces }
    }

    pub fn path(&self) -> PathBuf {
        files::join(&self.root, &self.within)
    }

    pub fn is_whole(&self) -> bool {
        files::bytes(&self.within).is_empty()
    }
}
