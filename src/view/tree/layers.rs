//! Moves things between a route's two layers: copies up, and records removals.

use super::Tree;
use crate::policy::{GitPart, Zone};
use crate::sys::{Errno, Spot, copy, fail, files, is};
use crate::view::route::{Located, Veil};
use rustix::fs::RenameFlags;
use std::io;

impl Tree {
    /// Runs an action that makes `at`'s top, with the folders above it made as needed.
    pub(super) fn in_top<T>(&self, at: &Located, action: impl Fn(&Spot) -> io::Result<T>) -> io::Result<T> {
        let mut tries = 0;
        loop {
            match action(&at.route.top) {
                // Git prunes empty folders of refs and objects at any moment, so one try may not do.
                Err(error) if is(&error, Errno::NOENT) && tries < 3 => self.make_parent(at)?,
                done => return done,
            }
            tries += 1;
        }
    }

    fn make_parent(&self, at: &Located) -> io::Result<()> {
        // `git gc` elsewhere removes the empty folders of objects. Git makes one just before use, and does not try twice.
        if at.route.git_part() == Some(GitPart::ObjectScratch) && at.route.rel.iter().count() == 3 {
            let dir = at.route.top.parent().ok_or(Errno::NOENT)?;
            return make_dirs_like(&dir, dir.parent());
        }
        // The folder above a private folder is no part of the view.
        let shows = self
            .locate(at.path.parent().ok_or(Errno::NOENT)?)
            .map_or(at.route.zone == Zone::PrivateFolder, |parent| parent.is_dir());
        if !shows {
            return fail(Errno::NOENT);
        }
        make_dirs_like(
            &at.route.top.parent().ok_or(Errno::NOENT)?,
            at.route.lower.as_ref().and_then(|(lower, _)| lower.parent()),
        )
    }

    /// Makes sure that what shows lies in the top layer.
    pub(super) fn copy_up(&self, at: &mut Located) -> io::Result<()> {
        let original = at.existing()?.identity;
        if at.in_top {
            return Ok(());
        }
        let _alone = self.copying.lock();
        if !at.route.top.exists() {
            self.in_top(at, |top| copy::entry(at.spot(), top))?;
        }
        let copy = at.route.top.stat()?;
        self.originals.insert(copy.identity, original);
        at.now_is(copy);
        Ok(())
    }

    /// Gathers all that shows at and beneath a path in its top layer, so that one rename moves it.
    pub(super) fn copy_up_all(&self, at: &mut Located) -> io::Result<()> {
        self.copy_up(at)?;
        if !at.is_layered_dir() {
            return Ok(());
        }
        for mut child in self.children(at)? {
            self.copy_up_all(&mut child)?;
            let place = at.route.top.join(child.path.file_name().unwrap_or_default());
            if child.route.top.path() != place.path() {
                self.take_away(&child, |top| copy::relocate(top, &place, RenameFlags::NOREPLACE))?;
            }
        }
        Ok(())
    }

    /// Makes a path vanish from the view. `from_top` removes or moves what the top layer has.
    ///
    /// The lower layer is veiled first, so that a crash in between shows the worker's file and never an older one.
    pub(super) fn take_away(&self, at: &Located, from_top: impl FnOnce(&Spot) -> io::Result<()>) -> io::Result<()> {
        let route = &at.route;
        if route.zone.is_in_worktree() {
            self.tell_mains_path(at)?;
        } else if !at.in_top && matches!(route.zone, Zone::Linked | Zone::PrivateFolder) {
            self.make_parent(at)?;
            route.top.parent().ok_or(Errno::BUSY)?.touch()?;
        }
        match route.lower.as_ref().filter(|(lower, _)| lower.exists()).map(|(_, veil)| veil) {
            Some(Veil::Removed) if !self.layer.removed.covers(&route.rel) => self.layer.removed.cover(&route.rel)?,
            Some(Veil::RemovedInGit) => self.layer.removed_in_git.cover(&route.rel)?,
            // The veil would hide the packed ref too, which the caller counts on.
            Some(Veil::RemovedRef) if self.git.is_packed(files::bytes(&route.rel))? => return fail(Errno::ROFS),
            Some(Veil::RemovedRef) => self.layer.removed_in_git.set(files::bytes(&route.rel), b"")?,
            Some(Veil::WorkersDeletions | Veil::WorkersChanges) => self.layer.hidden.cover(&route.rel)?,
            Some(Veil::None) if !at.in_top => return fail(Errno::BUSY),
            _ => {}
        }
        if at.in_top || (matches!(route.lower, Some((_, Veil::WorkersChanges))) && route.top.exists()) {
            from_top(&route.top)?;
        }
        Ok(())
    }

    /// What leaves the worktree leaves main's path too. Only an inherited file shows main's own there again.
    fn tell_mains_path(&self, at: &Located) -> io::Result<()> {
        let (rel, hidden) = (&at.route.rel, &self.layer.hidden);
        if self.is_on_record(rel) {
            return hidden.remove(files::bytes(rel)).and_then(|()| hidden.remove_beneath(rel));
        }
        // Git removes a folder of the worktree whenever it falls empty. That is no reason to hide main's files in it.
        let hides = self.main.as_ref().is_some_and(|main| main.top.join(rel).exists())
            && !(at.is_dir() && at.route.top.list()?.is_empty());
        if hides { hidden.cover(rel) } else { Ok(()) }
    }

    /// Keeps the lower layer's entries out of a folder whose top layer has all that it should show.
    pub(super) fn veil_content(&self, at: &Located) -> io::Result<()> {
        let rel = &at.route.rel;
        let (lower, journal) = match (&at.route.lower, &self.main) {
            (Some((lower, Veil::Removed)), _) => (lower.clone(), &self.layer.removed),
            (Some((lower, Veil::RemovedInGit)), _) => (lower.clone(), &self.layer.removed_in_git),
            (Some((lower, Veil::WorkersDeletions | Veil::WorkersChanges)), _) => (lower.clone(), &self.layer.hidden),
            (None, Some(main)) if at.route.zone.is_in_worktree() && !self.is_on_record(rel) => {
                (main.top.join(rel), &self.layer.hidden)
            }
            _ => return Ok(()),
        };
        if lower.is_dir() { journal.cover(rel) } else { Ok(()) }
    }
}

/// Makes a folder and those above it, each with the mode and times of its model where there is one.
fn make_dirs_like(dir: &Spot, model: Option<Spot>) -> io::Result<()> {
    if dir.exists() {
        return Ok(());
    }
    make_dirs_like(&dir.parent().ok_or(Errno::NOENT)?, model.as_ref().and_then(Spot::parent))?;
    match model.filter(Spot::is_dir) {
        Some(model) => copy::entry(&model, dir).or_else(|error| if dir.is_dir() { Ok(()) } else { Err(error) }),
        None => dir.make_dirs(0o755),
    }
}
