//! Finds what a path of the view is, and what a folder holds.

use super::inherit::Standing;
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
        self.route(path).ok().filter(|route| route.zone == Zone::Worktree)?.top.open(flags, 0).ok()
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
                if let Some(mut stat) = lower.find()?
                    && self.shows(&at, *veil, &stat)?
                {
                    at.in_top = false;
                    if stat.is_symlink() {
                        stat.size = files::bytes(&self.read_link(&at)?).len() as u64;
                    }
                    at.stat = Some(stat);
                }
            }
            // A folder of two layers changes when either does.
            (Some(top), Some((lower, Veil::Removed | Veil::WorkersDeletions))) if top.is_dir() => {
                if let Some(lower) = lower.find()?.filter(|lower| lower.is_dir() && lower.ctime > top.ctime) {
                    at.stat = Some(Stat { mtime: lower.mtime, ctime: lower.ctime, ..top });
                }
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
                None => self.route_in_checkout(rel, false)?,
            },
            Area::Main => {
                let nested = files::prefixes(rel).find(|prefix| prefix.ends_with(".git"));
                match nested.filter(|dot_git| root.join(dot_git).exists()) {
                    Some(_) => Route::plain(Zone::GitLink, rel, real()),
                    None => self.route_in_checkout(rel, true)?,
                }
            }
        })
    }

    fn route_in_checkout(&self, rel: &Path, by_main: bool) -> io::Result<Route> {
        let (zone, veil) =
            if by_main { (Zone::Main, Veil::WorkersDeletions) } else { (Zone::Worktree, Veil::AllButCarriers) };
        let own = Route::plain(zone, rel, self.top.join(rel));
        if by_main && matches!(self.areas.read().locate(&own.top.path()), Some((Area::OtherWorktree, ..))) {
            return Ok(Route { zone: Zone::OtherWorktree, ..own });
        }
        let Some(main) = &self.main else { return Ok(own) };
        Ok(match self.standing(main, rel, by_main)? {
            Standing::Inherited(root) => {
                let copy = Route {
                    inherited_root: Some(root.to_owned()),
                    ..Route::plain(Zone::Inherited, rel, self.layer.files.join(rel))
                };
                if self.belongs_to_main(main, rel) { copy.over(main.top.join(rel), Veil::Removed) } else { copy }
            }
            // Two installs of the same dependencies must not be mixed.
            Standing::Replaced(root) if !self.leads_to_a_mount(main, rel) => {
                Route { inherited_root: Some(root.to_owned()), ..own }
            }
            _ => own.over(main.top.join(rel), veil),
        })
    }

    /// The part of `shows` that needs no disk.
    fn may_show(&self, at: &Located, veil: Veil) -> bool {
        let rel = &at.route.rel;
        match veil {
            Veil::Removed => {
                !self.layer.removed.covers(rel)
                    || self.main.as_ref().is_some_and(|main| main.inheritance.is_shared(rel))
            }
            Veil::RemovedInGit => !self.layer.removed_in_git.covers(rel),
            Veil::AllButCarriers => self.main.as_ref().is_some_and(|main| main.inheritance.is_carrier(rel)),
            Veil::None | Veil::RemovedRef | Veil::WorkersDeletions => true,
        }
    }

    fn shows(&self, at: &Located, veil: Veil, lower: &Stat) -> io::Result<bool> {
        let rel = &at.route.rel;
        let only_for_its_content = match (veil, &self.main) {
            (Veil::RemovedRef, _) => self.layer.removed_in_git.contains(files::bytes(rel)),
            (Veil::AllButCarriers, _) => true,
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
        match (&route.lower, &self.main) {
            (Some((lower, Veil::AllButCarriers)), Some(main)) => {
                names.extend(
                    names_in(lower)?.filter(|name| main.inheritance.may_show(&files::join(&route.rel, name.as_ref()))),
                );
            }
            (Some((lower, _)), _) => names.extend(names_in(lower)?),
            _ => {}
        }
        match route.zone {
            Zone::Git(_) => names.extend(self.git.more_names(route)?),
            // Main may have lost what the worker has its own copy of.
            Zone::Worktree | Zone::Main => names.extend(self.claimed_in(&route.rel)),
            _ => {}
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

    fn claimed_in(&self, dir: &Path) -> Vec<OsString> {
        let claimed = self.layer.claimed.keys_starting(files::bytes(dir));
        claimed
            .iter()
            .filter_map(|name| Some(files::within(files::path(name), dir)?.iter().next()?.to_owned()))
            .collect()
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

    /// An inherited link that leaves main by `..` would lead elsewhere from the worktree, so it shows as absolute.
    pub fn read_link(&self, at: &Located) -> io::Result<PathBuf> {
        let target = at.spot().read_link()?;
        if let Some(main) =
            self.repo.main.as_ref().filter(|_| at.route.zone == Zone::Inherited && !at.in_top && target.is_relative())
        {
            let absolute = files::normalize(&at.spot().path().with_file_name("").join(&target));
            if !absolute.starts_with(main) {
                return Ok(absolute);
            }
        }
        Ok(target)
    }

    /// The same file's path in the other checkout: in main for the worktree's, and the other way round.
    pub fn twin(&self, at: &Located) -> Option<PathBuf> {
        let main = self
            .repo
            .main
            .as_ref()
            .filter(|_| matches!(at.route.zone, Zone::Worktree | Zone::Main | Zone::Inherited))?;
        let in_worktree = files::join(&self.worktree.path, &at.route.rel);
        Some(if in_worktree == at.path { files::join(main, &at.route.rel) } else { in_worktree })
    }
}
