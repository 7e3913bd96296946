//! Folders of dependencies and caches. Tools can make them again, and their many files would slow every install.

use crate::history::site::History;
use crate::history::state::{Area, Key};
use crate::sys::files;
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};

const NAMES: &str = "node_modules .venv venv vendor deps __pycache__ .pytest_cache .mypy_cache .ruff_cache .tox .nox \
    .cache .gradle .next .nuxt .turbo .nx .parcel-cache .svelte-kit .angular .pnpm-store";
/// People commit files in these, ignored or not.
const OFTEN_TRACKED: &str = "node_modules vendor deps .cache";
/// A folder with one of these says of itself what it is.
const MARKS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
const MOST_KNOWN: usize = 10_000;

/// Such a folder counts only if git ignores it and tracks nothing in it: a `vendor` may hold anyone's work.
#[derive(Default)]
pub struct Caches {
    /// An answer lasts for the step, so that a folder stays a cache while `rm -r` takes its mark or `.gitignore` away.
    known: FxHashMap<PathBuf, bool>,
}

impl Caches {
    /// The cache that a path lies in.
    pub fn above<'k>(&mut self, history: &History, key: &'k Key) -> Option<&'k Path> {
        let dir = key.path().parent().filter(|_| key.area() == Area::Worktree)?;
        let cache = files::prefixes(dir).find(|dir| self.is_cache(history, dir));
        let is_mark = || MARKS.iter().any(|mark| key.path().ends_with(mark)) && history.ignores_folder(dir);
        cache.or_else(|| {
            is_mark().then(|| self.known.insert(dir.to_owned(), true))?;
            Some(dir)
        })
    }

    pub fn is_cache(&mut self, history: &History, dir: &Path) -> bool {
        if let Some(&known) = self.known.get(dir) {
            return known;
        }
        let is_marked = |mark: &&str| history.path(&Key::new(Area::Worktree, &dir.join(mark))).exists();
        let is_cache = (has_name(dir) || MARKS.iter().any(is_marked))
            && history.ignores_folder(dir)
            && !(is_named(dir, OFTEN_TRACKED) && history.tracks_any_at(dir, may_hold_work));
        if self.known.len() >= MOST_KNOWN {
            self.known.retain(|_, is_cache| *is_cache);
        }
        self.known.insert(dir.to_owned(), is_cache);
        is_cache
    }

    /// Called when a folder has moved, or a `.gitignore` was written.
    pub fn look_again(&mut self) {
        self.known.retain(|_, is_cache| *is_cache);
    }
}

pub fn has_name(dir: &Path) -> bool {
    is_named(dir, NAMES)
}

fn is_named(dir: &Path, names: &str) -> bool {
    dir.file_name().is_some_and(|name| names.split(' ').any(|known| name == known))
}

fn may_hold_work(rel: &Path) -> bool {
    files::prefixes(rel).any(|dir| is_named(dir, OFTEN_TRACKED))
}
