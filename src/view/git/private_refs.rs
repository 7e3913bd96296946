//! Which refs are real and which are the worker's private copies.
//!
//! A fetch in a worker moves only its private copy of a remote ref. When a later fetch elsewhere moves the shared one,
//! that is the newer news, and the private copy is *superseded*: it stops showing at once, and is deleted later.

use super::anchors::Anchors;
use super::branches::Branches;
use super::locks::Locks;
use crate::repo::RefName;
use crate::repo::refs::Refs;
use crate::sys::{files, optional};
use crate::view::layer::Layer;
use std::io;
use std::path::Path;
use std::sync::Arc;

/// Stands in the journal for a shared value, and equals none. So the copy is superseded as soon as it is unlocked.
const UNTIL_UNLOCKED: &[u8] = b"held";

pub struct PrivateRefs {
    layer: Arc<Layer>,
    shared: Arc<Refs>,
    branches: Arc<Branches>,
    locks: Arc<Locks>,
    anchors: Arc<Anchors>,
}

impl PrivateRefs {
    pub fn new(
        layer: Arc<Layer>, shared: Arc<Refs>, branches: Arc<Branches>, locks: Arc<Locks>, anchors: Arc<Anchors>,
    ) -> Self {
        Self { layer, shared, branches, locks, anchors }
    }

    /// Whether the worker may move the real ref. Where that cannot be found out, it may not.
    pub fn is_own(&self, name: &RefName) -> bool {
        match name.short_branch() {
            // The question was settled when the lock was taken, and nobody else can move the branch meanwhile.
            Some(_) => self.locks.holds_ref(name) || self.branches.may_move(name),
            None => self.is_real_remote(name).unwrap_or(false),
        }
    }

    /// A remote ref that is named after one of the worker's branches is real, unless it has a private copy already.
    pub fn is_real_remote(&self, name: &RefName) -> io::Result<bool> {
        let Some(branch) = name.local_branch() else { return Ok(false) };
        if self.layer.remotes.contains(name.as_bytes()) && !self.is_superseded(name)? {
            return Ok(false);
        }
        let is_folder = || self.layer.git.join(name.as_path()).is_dir() || self.shared.is_folder(name);
        Ok(self.locks.holds_ref(name) || (self.branches.is_own(&branch)? && !self.is_locked(name) && !is_folder()))
    }

    pub fn is_superseded(&self, name: &RefName) -> io::Result<bool> {
        let Some(then) = self.layer.remotes.get(name.as_bytes()) else { return Ok(false) };
        Ok(then != self.shared.value(name)? && !self.is_locked(name))
    }

    /// The shared refs that the worker has deleted for itself.
    pub fn removed(&self) -> io::Result<Vec<RefName>> {
        let mut removed = Vec::new();
        for name in self.layer.removed_in_git.keys_starting(b"refs/").into_iter().map(RefName::new) {
            removed.extend((!self.is_superseded(&name)?).then_some(name));
        }
        Ok(removed)
    }

    /// Called after the worker has moved or deleted its private copy.
    pub fn note_changed(&self, name: &RefName) -> io::Result<()> {
        self.note_shared_value(name)?;
        self.anchor([name])
    }

    /// The private copy of a remote ref shows until the shared ref leaves the value that it has now.
    pub fn note_shared_value(&self, name: &RefName) -> io::Result<()> {
        if name.is_remote() {
            self.layer.remotes.set(name.as_bytes(), &self.shared.value(name)?)?;
        }
        Ok(())
    }

    pub fn anchor<'a>(&self, names: impl IntoIterator<Item = &'a RefName>) -> io::Result<()> {
        self.anchors.update(names)
    }

    /// Whether the worker holds the lock of its private copy.
    pub fn is_locked(&self, name: &RefName) -> bool {
        self.locks.holds_private(name.as_path())
    }

    /// Keeps the shared ref from showing, if there is one.
    pub fn hide_shared(&self, name: &RefName) -> io::Result<()> {
        let never_shows = name.as_bytes() == b"refs/stash" || self.shared.value(name)?.is_empty();
        if never_shows { Ok(()) } else { self.layer.removed_in_git.set(name.as_bytes(), b"") }
    }

    /// Hides a ref that exists only in `packed-refs`.
    pub fn remove_packed(&self, name: &RefName) -> io::Result<()> {
        self.drop_if_superseded(name)?;
        self.layer.removed_in_git.set(name.as_bytes(), b"")?;
        self.note_changed(name)
    }

    /// Gives a locked remote ref this value until it is unlocked. An empty value makes it absent.
    pub fn hold_while_locked(&self, name: &RefName, value: &[u8]) -> io::Result<()> {
        // What the worker itself has set is no news from elsewhere, and it stays anyway while it is locked.
        if self.layer.remotes.contains(name.as_bytes()) || (value.is_empty() && self.shared.value(name)?.is_empty()) {
            return Ok(());
        }
        self.layer.remotes.set(name.as_bytes(), UNTIL_UNLOCKED)?;
        if value.is_empty() {
            return self.layer.removed_in_git.set(name.as_bytes(), b"");
        }
        self.layer.git.join(name.as_path()).replace(&[value, b"\n"].concat(), 0o644)
    }

    pub fn drop_if_superseded(&self, name: &RefName) -> io::Result<()> {
        if self.is_superseded(name)? {
            self.drop_copy(name)?;
            self.anchor([name])?;
        }
        Ok(())
    }

    fn drop_copy(&self, name: &RefName) -> io::Result<()> {
        for rel in [name.as_path(), &Path::new("logs").join(name.as_path())] {
            let copy = self.layer.git.join(rel);
            if !copy.is_dir() {
                optional(copy.unlink())?;
            }
            self.layer.removed_in_git.remove(files::bytes(rel))?;
        }
        self.layer.remotes.remove(name.as_bytes())
    }

    /// Deletes the superseded copies whose names start so.
    pub fn drop_superseded(&self, start: &[u8]) -> io::Result<()> {
        let mut dropped = Vec::new();
        for name in self.layer.remotes.keys_starting(start).into_iter().map(RefName::new) {
            if self.is_superseded(&name)? {
                self.drop_copy(&name)?;
                dropped.push(name);
            }
        }
        self.anchor(&dropped)
    }
}
