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
        self.claim(at)?;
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

    /// From its first change on, a name stays inherited, whatever then appears in the worktree.
    fn claim(&self, at: &Located) -> io::Result<()> {
        match &at.route.inherited_root {
            Some(root) if at.route.zone == Zone::Inherited => self.layer.claimed.set(files::bytes(root), b""),
            _ => Ok(()),
        }
    }

    /// Makes sure that what shows lies in the top layer.
    pub(super) fn copy_up(&self, at: &mut Located) -> io::Result<()> {
        let original = at.existing()?.identity;
        if at.in_top {
            return Ok(());
        }
        let _alone = self.copying.lock();
        if !at.route.top.exists() {
            self.in_top(at, |top| match at.stat.is_some_and(|stat| stat.is_symlink()) {
                true => top.symlink(&self.read_link(at)?),
                false => copy::entry(at.spot(), top),
            })?;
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
            if child.route.zone != at.route.zone {
                let place = at.route.top.join(child.path.file_name().unwrap_or_default());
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
        let is_root = route.inherited_root.as_ref() == Some(&route.rel);
        if is_root && route.zone == Zone::Inherited {
            // A folder that showed only for this name's sake stays.
            make_dirs_like(
                &self.top.join(&route.rel).parent().ok_or(Errno::BUSY)?,
                route.lower.as_ref().and_then(|(lower, _)| lower.parent()),
            )?;
        } else if !at.in_top && matches!(route.zone, Zone::Inherited | Zone::PrivateFolder) {
            self.claim(at)?;
            self.make_parent(at)?;
            route.top.parent().ok_or(Errno::BUSY)?.touch()?;
        }
        match route.lower.as_ref().filter(|(lower, _)| lower.exists()).map(|(_, veil)| veil) {
            _ if is_root => self.layer.removed.cover(&route.rel)?,
            Some(Veil::Removed) if !self.layer.removed.covers(&route.rel) => self.layer.removed.cover(&route.rel)?,
            Some(Veil::RemovedInGit) => self.layer.removed_in_git.cover(&route.rel)?,
            // The veil would hide the packed ref too, which the caller counts on.
            Some(Veil::RemovedRef) if self.git.is_packed(files::bytes(&route.rel))? => return fail(Errno::ROFS),
            Some(Veil::RemovedRef) => self.layer.removed_in_git.set(files::bytes(&route.rel), b"")?,
            // Git removes a folder of the worktree whenever it falls empty. That is no reason to hide main's files in it.
            Some(Veil::AllButCarriers) if at.is_dir() && route.top.list()?.is_empty() => {}
            Some(Veil::AllButCarriers | Veil::WorkersDeletions) => self.layer.hidden.cover(&route.rel)?,
            Some(Veil::None) if !at.in_top => return fail(Errno::BUSY),
            _ => {}
        }
        if at.in_top {
            from_top(&route.top)?;
        }
        if is_root { self.layer.claimed.remove(files::bytes(&route.rel)) } else { Ok(()) }
    }

    /// Keeps the lower layer's entries out of a folder whose top layer has all that it should show.
    pub(super) fn veil_content(&self, at: &Located) -> io::Result<()> {
        let journal = match &at.route.lower {
            Some((_, Veil::Removed)) => &self.layer.removed,
            Some((_, Veil::RemovedInGit)) => &self.layer.removed_in_git,
            Some((_, Veil::WorkersDeletions | Veil::AllButCarriers)) => &self.layer.hidden,
            _ => return Ok(()),
        };
        if at.route.lower.iter().any(|(lower, _)| lower.is_dir()) { journal.cover(&at.route.rel) } else { Ok(()) }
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
