//! Which of a step's changes are not recorded, since they lie in a folder that a tool can make again.
//!
//! Recording an install's thousands of files would slow it down. A few changes among dependencies are someone's work,
//! though, so those are recorded until there are too many.

use crate::history::site::History;
use crate::history::state::{Area, Key};
use crate::repo::generated::Generated;
use crate::sys::files;
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};

/// More changes than this to one folder of dependencies are an install.
const MOST_BY_HAND: usize = 100;
const MOST_KNOWN: usize = 10_000;

#[derive(Default)]
pub struct SkippedFolders {
    /// For each folder, its kind and the length of the path of the outermost one of that kind. A folder stays generated
    /// for the whole step, also while `rm -r` takes its mark or the `.gitignore` away.
    known: FxHashMap<PathBuf, Option<(Generated, usize)>>,
    changes_by_hand: FxHashMap<PathBuf, usize>,
}

impl SkippedFolders {
    /// The generated folder that `dir` is or lies in.
    pub fn folder_at<'p>(&mut self, history: &History, dir: &'p Path) -> Option<(Generated, &'p Path)> {
        let found = match self.known.get(dir) {
            Some(known) => *known,
            None => {
                let above = self.folder_at(history, dir.parent()?).map(|(kind, top)| (kind, files::bytes(top).len()));
                let kind = history.generated.kind_of(dir, above.map(|(kind, _)| kind));
                let found = kind.map(|kind| above.filter(|it| it.0 == kind).unwrap_or((kind, files::bytes(dir).len())));
                if self.known.len() % MOST_KNOWN == MOST_KNOWN - 1 {
                    self.look_again();
                }
                self.known.insert(dir.to_owned(), found);
                found
            }
        };
        found.map(|(kind, length)| (kind, files::path(&files::bytes(dir)[..length])))
    }

    /// The generated folder that a path lies in.
    pub fn folder_above<'k>(&mut self, history: &History, key: &'k Key) -> Option<(Generated, &'k Path)> {
        let dir = key.path().parent().filter(|_| key.area() == Area::Worktree)?;
        let found = self.folder_at(history, dir);
        let is_new_mark =
            |_: &Generated| found.is_none() && dir.parent().is_some() && history.generated.may_be_generated(dir);
        let Some(kind) = Generated::by_mark(key.path()).filter(is_new_mark) else { return found };
        self.look_again();
        self.known.insert(dir.to_owned(), Some((kind, files::bytes(dir).len())));
        Some((kind, dir))
    }

    /// Counts one more path as changed. If it is not to be recorded, returns the folder that is the reason.
    pub fn spares<'k>(&mut self, history: &History, key: &'k Key) -> Option<&'k Path> {
        let (kind, folder) = self.folder_above(history, key)?;
        if kind == Generated::Cache {
            return Some(folder);
        }
        let changes = self.changes_by_hand.entry(folder.to_owned()).or_default();
        *changes += 1;
        (*changes > MOST_BY_HAND).then_some(folder)
    }

    /// Called when a folder has moved, or a `.gitignore` was written.
    pub fn look_again(&mut self) {
        self.known.retain(|_, found| found.is_some());
    }
}
