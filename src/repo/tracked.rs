//! The paths in a checkout's index, for many questions at the price of one call of git.

use super::Git;
use crate::error::Result;
use crate::sys::files;
use rustc_hash::FxHashSet;
use std::path::{Path, PathBuf};

/// Sorted by their bytes, as git lists them.
#[derive(Default)]
pub struct Tracked(Vec<PathBuf>);

impl Tracked {
    pub fn of(checkout: &Path) -> Result<Self> {
        Git::at(checkout).args(["ls-files", "-z"]).paths().map(Self)
    }

    pub fn only(mut self, wanted: impl Fn(&Path) -> bool) -> Self {
        self.0.retain(|path| wanted(path));
        self.0.shrink_to_fit();
        self
    }

    /// The folders that hold a tracked file, at any depth.
    pub fn folders(&self) -> FxHashSet<PathBuf> {
        let mut folders = FxHashSet::default();
        for path in &self.0 {
            let new = Vec::from_iter(path.ancestors().skip(1).take_while(|dir| !folders.contains(*dir)));
            folders.extend(new.into_iter().map(Path::to_owned));
        }
        folders
    }

    pub fn contains(&self, rel: &Path) -> bool {
        self.first_from(files::bytes(rel)) == Some(files::bytes(rel))
    }

    /// Whether git tracks the path, or anything beneath it.
    pub fn any_at(&self, rel: &Path) -> bool {
        let folder = [files::bytes(rel), b"/"].concat();
        self.contains(rel) || self.first_from(&folder).is_some_and(|path| path.starts_with(&folder))
    }

    fn first_from(&self, start: &[u8]) -> Option<&[u8]> {
        self.0.get(self.0.partition_point(|path| files::bytes(path) < start)).map(files::bytes)
    }
}
