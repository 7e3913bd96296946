//! Finds what a path of the view is, and what a folder holds.

use super::{Caller, MainCheckout, Tree};
use crate::policy::git_table::Side;
use crate::policy::{Area, DotGit, GitPart, Zone};
use crate::sys::spot::optional;
use crate::sys::{Errno, Spot, Stat, files};
use crate::view::route::{Located, Route, Veil};
use rustix::fs::OFlags;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

impl Tree {
    /// Fails with `ENOENT` only for a path outside every area.
    pub fn locate(&self, path: &Path) -> io::Result<Located> {
        self.locate_by(path, Spot::find)
    }

    /// As `locate`, for each of many names in one folder.
    pub fn locator<'a>(&'a self, dir: &'a Located) -> impl Fn(&OsStr) -> io::Result<Located> + 'a {
        let open = dir.route.top.open(OFlags::PATH | OFlags::DIRECTORY, 0);
        move |name| {
            self.locate_by(&files::join(&dir.path, name.as_ref()), |top| match &open {
                Ok(open) if top.is_child_of(&dir.route.top, name) => optional(Stat::at(open, name)),
                _ => top.find(),
            })
        }
    }

    /// Opens a file of the worktree's own for reading. `None` for any other path, and where that fails.
    pub fn open_own(&self, path: &Path, flags: OFlags) -> Option<File> {
        self.route(path).ok().filter(|route| route.zone.is_in_worktree())?.top.open(flags, 0).ok()
    }

    fn locate_by(&self, path: &Path, find_top: impl FnOnce(&Spot) -> io::Result<Option<Stat>>) -> io::Result<Located> {
        let route = self.route(path)?;
        let mut at = Located { path: path.to_owned(), route, stat: None, in_top: true };
        if at.route.zone == Zone::Git(GitPart::Hidden) {
            return Ok(at);
        }
        at.stat = find_top(&at.route.top)?;
        match (at.stat, &at.route.lower) {
            (None, Some((lower, veil))) if self.may_show(&at, *veil) => {
                if let Some(stat) = lower.find()?
                    && self.shows(&at, *veil, &stat)?
                {
                    (at.stat, at.in_top) = (Some(stat), false);
                }
            }
            (Some(top), Some((lower, veil @ Veil::WorkersChanges))) => match lower.find()? {
                Some(theirs) if theirs.kind != top.kind || !self.shows(&at, *veil, &theirs)? => {}
                // `cp -r` refuses to copy a folder onto itself.
                Some(theirs) if top.is_dir() => {
                    at.stat = Some(Stat { identity: theirs.identity, ..later(top, theirs) })
                }
                Some(theirs) if self.yields_to_main(&at, &top, (lower, &theirs)) => {
                    (at.stat, at.in_top) = (Some(theirs), false)
                }
                _ => {}
            },
            (Some(top), Some((lower, Veil::Removed | Veil::WorkersDeletions))) if top.is_dir() => {
                at.stat = Some(lower.find()?.filter(Stat::is_dir).map_or(top, |lower| later(top, lower)));
            }
            _ => {}
        }
        Ok(at)
    }

    fn route(&self, path: &Path) -> io::Result<Route> {
        let areas = self.areas();
        let (area, root, rel) = areas.locate(path).ok_or(Errno::NOENT)?;
        let real = || root.join(rel);
        Ok(match area {
            Area::OtherWorktree => Route::plain(Zone::OtherWorktree, rel, real()),
            Area::SharedGit => self.git.route(Side::Shared, rel, self)?,
            Area::PrivateFolder => {
                Route::plain(Zone::PrivateFolder, path, self.layer.outside_copy(path)).over(real(), Veil::Removed)
            }
            Area::Worktree => match files::within(rel, Path::new(".git")) {
                Some(inner) if self.settings.dot_git == DotGit::Directory => {
                    self.git.route(Side::Pinned, inner, self)?
                }
                Some(_) => Route::plain(Zone::GitLink, rel, real()),
                None if self.main.as_ref().is_some_and(|main| main.inheritance.record().covers(rel)) => {
                    Route::plain(Zone::Inherited, rel, real())
                }
                None => Route::plain(Zone::Worktree, rel, real()),
            },
            Area::Main => {
                let nested = files::prefixes(rel).find(|prefix| prefix.ends_with(".git"));
                match nested.filter(|dot_git| root.join(dot_git).exists()) {
                    Some(_) => Route::plain(Zone::GitLink, rel, real()),
                    None => self.route_at_main(self.main.as_ref().ok_or(Errno::NOENT)?, rel),
                }
            }
        })
    }

    fn route_at_main(&self, main: &MainCheckout, rel: &Path) -> Route {
        let own = Route::plain(Zone::Main, rel, self.top.join(rel));
        if matches!(self.areas.read().locate(&own.top.path()), Some((Area::OtherWorktree, ..))) {
            return Route { zone: Zone::OtherWorktree, ..own };
        }
        if let Some(root) = self.linked_root(main, rel) {
            let copy = Route::plain(Zone::Linked, rel, self.layer.files.join(rel));
            return Route { is_link_target: root == rel, ..copy }.over(main.top.join(rel), Veil::Removed);
        }
        match main.inheritance.record().find(rel).filter(|_| self.is_on_record(rel)) {
            Some((root, entry)) => Route { zone: if entry.own { Zone::Main } else { Zone::InheritedAtMain }, ..own }
                .over(self.mains_copy(main, root, rel), Veil::WorkersChanges),
            None => own.over(main.top.join(rel), Veil::WorkersDeletions),
        }
    }

    /// The part of `shows` that needs no disk.
    fn may_show(&self, at: &Located, veil: Veil) -> bool {
        let rel = &at.route.rel;
        match veil {
            Veil::Removed => !self.layer.removed.covers(rel),
            Veil::RemovedInGit => !self.layer.removed_in_git.covers(rel),
            Veil::None | Veil::RemovedRef | Veil::WorkersDeletions | Veil::WorkersChanges => true,
        }
    }

    fn shows(&self, at: &Located, veil: Veil, lower: &Stat) -> io::Result<bool> {
        let rel = &at.route.rel;
        let only_for_its_content = match (veil, &self.main) {
            (Veil::RemovedRef, _) => self.layer.removed_in_git.contains(files::bytes(rel)),
            (Veil::WorkersChanges, Some(main)) => {
                return Ok(!self.layer.hidden.covers(rel) || self.leads_to_a_mount(main, rel));
            }
            (Veil::WorkersDeletions, Some(main)) if !self.leads_to_a_mount(main, rel) => {
                let is_cache = |dir: &Path| main.top.join(dir).join("CACHEDIR.TAG").exists();
                if self.layer.hidden.covers(rel) || files::prefixes(rel).any(is_cache) {
                    return Ok(false);
                }
                // The worktree started out with it, and lacks it: the worker deleted it.
                main.base.contains(rel)?
            }
            _ => false,
        };
        Ok(!only_for_its_content || (lower.is_dir() && !self.is_empty(at)?))
    }

    fn leads_to_a_mount(&self, main: &MainCheckout, rel: &Path) -> bool {
        self.areas.read().any_under(&main.top.join(rel).path())
            || self.settings.share.iter().any(|folder| folder.starts_with(rel))
    }

    /// The names that a folder may hold. `locate` tells which of them show.
    fn names(&self, dir: &Located) -> io::Result<Vec<OsString>> {
        let names_in = |spot: &Spot| io::Result::Ok(spot.list()?.into_iter().map(|entry| entry.name));
        let route = &dir.route;
        let mut names: Vec<OsString> = names_in(&route.top)?.collect();
        let own = names.len();
        if let Some((lower, _)) = &route.lower {
            names.extend(names_in(lower)?);
        }
        if route.git_part().is_some() {
            names.extend(self.git.more_names(route)?);
        }
        if names.len() > own {
            names.sort_unstable();
            names.dedup();
        }
        Ok(names)
    }

    /// As `names`, for a process that lists the folder.
    pub fn list(&self, caller: Caller, dir: &Located) -> io::Result<Vec<OsString>> {
        self.git.note_listing(caller.thread, &dir.route)?;
        self.names(dir)
    }

    pub fn open_to_read(&self, caller: Caller, at: &Located, flags: OFlags) -> io::Result<File> {
        at.spot().open(flags, 0).inspect(|file| self.git.note_reading(caller.thread, &at.route, file))
    }

    pub fn children(&self, dir: &Located) -> io::Result<Vec<Located>> {
        let names = if dir.is_dir() { self.names(dir)? } else { Vec::new() };
        let all = names.iter().map(|name| self.locate(&dir.path.join(name)));
        all.filter(|child| !child.as_ref().is_ok_and(|child| child.stat.is_none())).collect()
    }

    pub(super) fn is_empty(&self, dir: &Located) -> io::Result<bool> {
        for name in self.names(dir)? {
            if self.locate(&dir.path.join(name))?.stat.is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The same file's path in the other checkout: in main for the worktree's, and the other way round.
    pub fn twin(&self, at: &Located) -> Option<PathBuf> {
        let main = self.repo.main.as_ref().filter(|_| at.route.zone.lands_in_worktree())?;
        let in_worktree = files::join(&self.worktree.path, &at.route.rel);
        Some(if in_worktree == at.path { files::join(main, &at.route.rel) } else { in_worktree })
    }
}

/// A folder of two layers changes when either does.
fn later(top: Stat, lower: Stat) -> Stat {
    if lower.ctime > top.ctime { Stat { mtime: lower.mtime, ctime: lower.ctime, ..top } } else { top }
}
