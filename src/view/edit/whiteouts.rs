//! Records which lower files no longer show.

use super::CopyUp;
use crate::policy::Zone;
use crate::sys::{Errno, ReadPath, RootedPath, fail, files};
use crate::view::access::WriteToken;
use crate::view::git::PackedView;
use crate::view::inherited::Inherited;
use crate::view::layer::Layer;
use crate::view::route::{Located, LowerRule};
use std::io;

pub struct Whiteouts<'a> {
    pub(in crate::view) layer: &'a Layer,
    pub(in crate::view) copy_up: &'a CopyUp,
    pub(in crate::view) packed: &'a PackedView,
    /// The main checkout's top. `None` in a bare layout.
    pub(in crate::view) main: Option<(&'a ReadPath, &'a Inherited)>,
}

impl Whiteouts<'_> {
    /// Makes a path vanish from the view. `remove_upper` removes or moves what the upper layer has.
    ///
    /// The whiteout comes first, so that a crash in between shows the worker's file and never an older one.
    pub fn take_away(
        &self, token: &WriteToken, at: &Located, remove_upper: impl FnOnce(&RootedPath) -> io::Result<()>,
    ) -> io::Result<()> {
        let route = &at.route;
        let layer = &self.layer;
        if route.zone.is_in_worktree() {
            self.update_mains_whiteout(at)?;
        } else if !at.in_upper && matches!(route.zone, Zone::Linked | Zone::PrivateFolder) {
            // A removal changes its folder's time, and only an upper folder can show that.
            self.copy_up.make_parents(token, at)?;
            token.upper(at).parent().ok_or(Errno::BUSY)?.touch()?;
        }
        match route.lower.as_ref().filter(|(lower, _)| lower.exists()).map(|(_, whiteout)| whiteout) {
            Some(LowerRule::UntilRemoved) if !layer.removed.covers(&route.rel) => layer.removed.cover(&route.rel)?,
            Some(LowerRule::UntilRemovedInGit) => layer.removed_in_git.cover(&route.rel)?,
            // Git drops a ref from `packed-refs` before it deletes the loose one. So this is `git pack-refs`, which
            // counts on the packed ref to stay, and the whiteout would hide that too.
            Some(LowerRule::UntilRefRemoved) if self.packed.refs()?.get(files::bytes(&route.rel)).is_some() => {
                return fail(Errno::ROFS);
            }
            Some(LowerRule::UntilRefRemoved) => layer.removed_in_git.set(files::bytes(&route.rel), b"")?,
            Some(LowerRule::UntilDeleted | LowerRule::UntilChanged) => layer.hidden_at_main.cover(&route.rel)?,
            Some(LowerRule::Always) if !at.in_upper => return fail(Errno::BUSY),
            _ => {}
        }
        let hides_an_upper = matches!(route.lower, Some((_, LowerRule::UntilChanged))) && route.upper.exists();
        if at.in_upper || hides_an_upper { remove_upper(&token.upper(at)) } else { Ok(()) }
    }

    /// What leaves the worktree leaves main's path too. Only an inherited file shows main's own there again.
    fn update_mains_whiteout(&self, at: &Located) -> io::Result<()> {
        let (Some((main, inherited)), rel) = (&self.main, &at.route.rel) else { return Ok(()) };
        if inherited.is_on_record(rel)? {
            return self.layer.hidden_at_main.uncover(rel);
        }
        // Git removes a folder of the worktree whenever it falls empty. That is no reason to hide main's files in it.
        let hides = main.join(rel).exists() && !(at.is_dir() && at.route.upper.list()?.is_empty());
        if hides { self.layer.hidden_at_main.cover_even_if_full(rel) } else { Ok(()) }
    }

    /// Keeps the lower layer's entries out of a folder whose upper layer has all that it should show.
    pub fn make_opaque(&self, _: &WriteToken, at: &Located) -> io::Result<()> {
        let rel = &at.route.rel;
        let (lower, journal) = match (&at.route.lower, &self.main) {
            (Some((lower, LowerRule::UntilRemoved)), _) => (lower.clone(), &self.layer.removed),
            (Some((lower, LowerRule::UntilRemovedInGit)), _) => (lower.clone(), &self.layer.removed_in_git),
            (Some((lower, LowerRule::UntilDeleted | LowerRule::UntilChanged)), _) => {
                (lower.clone(), &self.layer.hidden_at_main)
            }
            (None, Some((main, inherited))) if at.route.zone.is_in_worktree() && !inherited.is_on_record(rel)? => {
                (main.join(rel), &self.layer.hidden_at_main)
            }
            _ => return Ok(()),
        };
        if lower.is_dir() { journal.cover(rel) } else { Ok(()) }
    }

    /// An inherited file that was written by main's path shows there from now on, whatever it holds.
    pub fn hide_mains_copy(&self, _: &WriteToken, at: &Located) -> io::Result<()> {
        match &at.route.lower {
            Some((lower, LowerRule::UntilChanged)) if lower.find()?.is_some_and(|theirs| !theirs.is_dir()) => {
                self.layer.hidden_at_main.set(files::bytes(&at.route.rel), b"")
            }
            _ => Ok(()),
        }
    }

    /// Called before a file is made or emptied. For an inherited one, by the worktree's path, main's copy then shows
    /// at main's path again, which is what `sed … MAIN/.env >.env` is about to read.
    pub fn show_mains_copy(&self, _: &WriteToken, at: &Located) -> io::Result<Option<&Inherited>> {
        let Some((_, inherited)) = self.main else { return Ok(None) };
        if !at.route.zone.is_in_worktree() || inherited.record().find(&at.route.rel).is_none() {
            return Ok(None);
        }
        self.layer.hidden_at_main.remove(files::bytes(&at.route.rel))?;
        Ok(Some(inherited))
    }
}
