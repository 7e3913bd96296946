//! Moves what git cannot hold out of a worktree that is about to go.
//!
//! `removed/NAME/` has `files` from the worktree, the `private` layer, and submodules' git folders in `modules`.
//! Changed inherited files go to `private/files`.

use super::holdings::Holdings;
use crate::error::{Context, Result};
use crate::fleet::describe::some;
use crate::fleet::{Fleet, Worker};
use crate::inherit::Record;
use crate::sys::{RootedPath, copy};
use crate::view::private::{self, PrivateChange};
use crate::words::count;
use rustix::fs::RenameFlags;
use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

/// After this long `clean` deletes such a folder, unless it belongs to saved work.
pub const DAYS_KEPT: u64 = 30;

pub struct Kept {
    folder: PathBuf,
    moves: Vec<(RootedPath, RootedPath)>,
    contents: Vec<String>,
}

pub struct Keeper<'a> {
    fleet: &'a Fleet<'a>,
}

impl<'a> Keeper<'a> {
    pub fn new(fleet: &'a Fleet<'a>) -> Self {
        Self { fleet }
    }

    /// Moves all of it, or none.
    pub(super) fn keep(&self, worker: &Worker, holdings: &Holdings, name: &str) -> Result<Kept> {
        let record = Record::read(&worker.worktree)?;
        let changes = private::changes(&worker.worktree, &record)?;
        let inherited = self.inherited_to_keep(worker, &record, &changes);
        let mut kept =
            Kept { folder: self.fleet.repo().kept_dir().join(name), moves: Vec::new(), contents: Vec::new() };
        let _busy = self.fleet.user().busy(&format!("putting the ignored files of {} aside", worker.name));
        let moved = kept
            .fill(worker, holdings, &inherited, &changes)
            .context(format_args!("cannot move files to {}", kept.folder.display()));
        moved.inspect_err(|_| kept.put_back())?;
        Ok(kept)
    }

    /// Of dependencies, the files that were written. Any other entry goes whole, if it was written or main has lost it.
    fn inherited_to_keep(&self, worker: &Worker, record: &Record, changes: &[PrivateChange]) -> Vec<PathBuf> {
        let written = changes.iter().filter(|change| !change.deleted && !change.in_layer).map(|change| {
            record
                .find(&change.path)
                .filter(|(_, entry)| entry.install.is_none())
                .map_or(&*change.path, |(root, _)| root)
        });
        let is_last_copy =
            |root: &&Path| !self.fleet.repo().home().join(root).exists() && worker.worktree.path.join(root).exists();
        let last =
            record.copies().filter(|(_, entry)| entry.install.is_none()).map(|(root, _)| root).filter(is_last_copy);
        let owned = record.entries().filter(|(_, entry)| entry.holds_work).map(|(root, _)| root);
        BTreeSet::from_iter(written.chain(last).chain(owned)).into_iter().map(Path::to_owned).collect()
    }
}

impl Kept {
    fn fill(
        &mut self, worker: &Worker, holdings: &Holdings, inherited: &[PathBuf], changes: &[PrivateChange],
    ) -> io::Result<()> {
        let worktree = &worker.worktree;
        let written = changes.iter().filter(|change| !change.deleted && change.in_layer).count();
        if written > 0 {
            self.take(&worktree.state_dir(), "layer".as_ref(), "private".as_ref())?;
            self.contents.push(count(written, "private change"));
        }
        for path in inherited {
            let place = Path::new("private/files").join(path);
            let is_free =
                self.folder.join(&place).symlink_metadata().is_err_and(|it| it.kind() == io::ErrorKind::NotFound);
            self.take(&worktree.path, path, &if is_free { place } else { Path::new("files").join(path) })?;
        }
        self.contents.extend((!inherited.is_empty()).then(|| some(inherited, "inherited path")));
        // Uncommitted files too: a filter or a line-ending rule may have changed them on their way into the ref.
        let mut paths: Vec<_> =
            holdings.ignored.iter().chain(&holdings.repositories).chain(&holdings.uncommitted).collect();
        paths.sort();
        for path in paths.into_iter().filter(|_| worker.is_present()) {
            self.take(&worktree.path, path, &Path::new("files").join(path))?;
        }
        if !holdings.ignored.is_empty() {
            self.contents.push(some(&holdings.ignored, "ignored path"));
        }
        if !holdings.repositories.is_empty() {
            self.take(&worktree.admin, "modules".as_ref(), "modules".as_ref())?;
            self.contents.push(some(&holdings.repositories, "inner checkout"));
        }
        Ok(())
    }

    fn take(&mut self, top: &Path, rel: &Path, place: &Path) -> io::Result<()> {
        let from = RootedPath::root(top)?.join(crate::sys::files::normalize(rel));
        if from.find()?.is_none() {
            return Ok(());
        }
        std::fs::create_dir_all(&self.folder)?;
        let to = RootedPath::root(&self.folder)?.join(crate::sys::files::normalize(place));
        to.parent().map(|folder| folder.make_dirs(0o700)).transpose()?;
        copy::relocate(&from, &to, RenameFlags::NOREPLACE)?;
        self.moves.push((from, to));
        Ok(())
    }

    pub fn put_back(&self) {
        for (from, to) in self.moves.iter().rev() {
            let _ = copy::relocate(to, from, RenameFlags::NOREPLACE);
        }
    }

    pub fn folder(&self) -> Option<&Path> {
        (!self.moves.is_empty()).then_some(&self.folder)
    }

    pub fn advice(&self, with_saved_work: bool) -> Option<String> {
        let term = if with_saved_work { String::new() } else { format!(" for {DAYS_KEPT} days") };
        let contents = Some(self.contents.join(" and ")).filter(|contents| !contents.is_empty())?;
        Some(format!("kept {contents}{term} in {}", self.folder.display()))
    }
}
