//! Which checkout, or other guarded folder, an absolute path lies in.

use crate::sys::files;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Area {
    Worktree,
    Main,
    /// The shared git folder, at its own path.
    SharedGit,
    OtherWorktree,
    PrivateFolder,
    Protected,
    /// Main as it is on disk, at the path of `$TREEGUARD_MAIN`. Only `hide` needs the guard there.
    TrueMain,
}

/// Areas nest, as a worktree does in main, and the innermost counts.
#[derive(Debug, Clone)]
pub struct Areas<T>(Vec<(PathBuf, Area, T)>);

impl<T> Areas<T> {
    pub fn new(mut areas: Vec<(PathBuf, Area, T)>) -> Self {
        areas.sort_by_key(|(top, ..)| std::cmp::Reverse(files::bytes(top).len()));
        Self(areas)
    }

    /// The area, what is kept with it, and the path within it.
    pub fn locate<'p>(&self, path: &'p Path) -> Option<(Area, &T, &'p Path)> {
        self.0.iter().find_map(|(top, area, kept)| Some((*area, kept, files::within(path, top)?)))
    }

    /// Whether an area starts at or beneath `path`.
    pub fn any_under(&self, path: &Path) -> bool {
        self.0.iter().any(|(top, ..)| files::within(top, path).is_some())
    }

    /// Outer areas come first.
    pub fn iter(&self) -> impl Iterator<Item = &(PathBuf, Area, T)> {
        self.0.iter().rev()
    }
}
