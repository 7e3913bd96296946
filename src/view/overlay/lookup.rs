//! Finds which of a path's two files shows, and what a folder holds.

use super::{AreaMap, MainCheckout, Router};
use crate::policy::{GitPart, Hidden, Zone};
use crate::sys::{ReadPath, Stat, files, optional, sqlite};
use crate::tools::table;
use crate::view::git;
use crate::view::inherited::Inherited;
use crate::view::layer::Layer;
use crate::view::route::{Located, LowerRule, Route};
use rustix::fs::OFlags;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Overlay {
    router: Router,
    areas: Arc<AreaMap>,
    layer: Arc<Layer>,
    git: Arc<git::GitRouter>,
    /// `None` in a bare layout.
    main: Option<(Arc<MainCheckout>, Arc<Inherited>)>,
    shared_folders: Vec<PathBuf>,
}

impl Overlay {
    pub fn new(
        router: Router, areas: Arc<AreaMap>, layer: Arc<Layer>, git: Arc<git::GitRouter>,
        main: Option<(Arc<MainCheckout>, Arc<Inherited>)>, shared_folders: Vec<PathBuf>,
    ) -> Self {
        Self { router, areas, layer, git, main, shared_folders }
    }

    pub fn areas(&self) -> &AreaMap {
        &self.areas
    }

    pub fn hidden(&self) -> &Hidden {
        self.router.hidden()
    }

    /// Where a path leads, without a look at what is there.
    pub fn route(&self, path: &Path) -> io::Result<Route> {
        self.router.route(path)
    }

    /// Fails with `ENOENT` only for a path outside every area.
    pub fn locate(&self, path: &Path) -> io::Result<Located> {
        self.locate_by(path, ReadPath::find)
    }

    /// As `locate`, for each of many names in one folder.
    pub fn locator<'a>(&'a self, dir: &'a Located) -> impl Fn(&OsStr) -> io::Result<Located> + 'a {
        let open = dir.route.upper.open_to_read(OFlags::PATH | OFlags::DIRECTORY);
        move |name| {
            self.locate_by(&files::join(&dir.path, name.as_ref()), |upper| match &open {
                Ok(open) if upper.is_child_of(&dir.route.upper, name) => optional(Stat::at(open, name)),
                _ => upper.find(),
            })
        }
    }

    fn locate_by(
        &self, path: &Path, find_upper: impl FnOnce(&ReadPath) -> io::Result<Option<Stat>>,
    ) -> io::Result<Located> {
        let mut at = Located { path: path.to_owned(), route: self.route(path)?, stat: None, in_upper: true };
        if matches!(at.route.zone, Zone::Hidden | Zone::Git(GitPart::Hidden)) {
            return Ok(at);
        }
        if !at.route.upper_is_outdated {
            at.stat = find_upper(&at.route.upper)?;
        }
        let Some((lower, rule)) = &at.route.lower else { return Ok(at) };
        // A file of the worktree's must not stand in the way to a checkout.
        let is_in_the_way = |upper: &Stat| !upper.is_dir() && at.route.zone == Zone::Main && self.leads_to_a_mount(&at);
        match (at.stat.filter(|upper| !is_in_the_way(upper)), *rule) {
            (None, rule) if !self.is_removed(&at.route, rule) => {
                if let Some(stat) = lower.find()?
                    && self.lower_shows(&at, rule, &stat)?
                {
                    (at.stat, at.in_upper) = (Some(stat), false);
                }
            }
            (Some(ours), LowerRule::UntilChanged) => {
                if let Some(theirs) = lower.find()? {
                    self.choose_inherited_copy(&mut at, ours, theirs)?;
                }
            }
            (Some(ours), LowerRule::UntilRemoved | LowerRule::UntilDeleted) if ours.is_dir() => {
                at.stat = Some(lower.find()?.filter(Stat::is_dir).map_or(ours, |theirs| merged(ours, theirs)));
            }
            _ => {}
        }
        Ok(at)
    }

    /// For an inherited path that both the worktree and main have. `at` comes with the worktree's.
    fn choose_inherited_copy(&self, at: &mut Located, ours: Stat, theirs: Stat) -> io::Result<()> {
        let was_replaced = theirs.kind != ours.kind || !self.lower_shows(at, LowerRule::UntilChanged, &theirs)?;
        let Some((_, inherited)) = self.main.as_ref().filter(|_| !was_replaced) else { return Ok(()) };
        if ours.is_dir() {
            // `cp -r` refuses to copy a folder onto itself, so the two paths must show two inode numbers.
            at.stat = Some(Stat { identity: theirs.identity, ..merged(ours, theirs) });
        } else if inherited.yields_to_main(&at.route, &ours, &theirs) && !sqlite::is_database(&at.route.upper) {
            (at.stat, at.in_upper) = (Some(theirs), false);
        }
        Ok(())
    }

    /// The whiteouts that can be told without a look at the lower file.
    fn is_removed(&self, route: &Route, rule: LowerRule) -> bool {
        match rule {
            LowerRule::UntilRemoved => self.layer.removed.covers(&route.rel),
            LowerRule::UntilRemovedInGit => self.layer.removed_in_git.covers(&route.rel),
            LowerRule::Always | LowerRule::UntilRefRemoved | LowerRule::UntilDeleted | LowerRule::UntilChanged => false,
        }
    }

    fn lower_shows(&self, at: &Located, rule: LowerRule, lower: &Stat) -> io::Result<bool> {
        let rel = &at.route.rel;
        if rel.file_name().is_some_and(table::is_an_address_file) {
            return Ok(false);
        }
        // A database's logs show only beside the file that they belong to.
        if let Some(database) = sqlite::database_of(&at.path).filter(|_| at.route.git_part().is_none())
            && let database = self.locate(database)?
            && database.in_upper
            && database.route.lower().is_some_and(sqlite::is_database)
        {
            return Ok(false);
        }
        let was_deleted = match (rule, &self.main) {
            (LowerRule::UntilRefRemoved, _) => {
                !at.route.upper_is_outdated && self.layer.removed_in_git.contains(files::bytes(rel))
            }
            (LowerRule::UntilChanged, _) => {
                return Ok(!self.layer.hidden_at_main.covers(rel) || self.leads_to_a_mount(at));
            }
            (LowerRule::UntilDeleted, Some((main, _))) if !self.leads_to_a_mount(at) => {
                if self.layer.hidden_at_main.covers(rel) || main.is_in_cache(rel) {
                    return Ok(false);
                }
                // The worktree lacks it now, so if it once had it, the worker deleted it.
                main.was_in_worktree(rel)?
            }
            _ => false,
        };
        // A deleted folder still shows if others have since added something to it.
        Ok(!was_deleted || (lower.is_dir() && !self.is_empty(at)?))
    }

    /// For a path in main: whether a checkout or a `share` folder lies at or beneath it.
    fn leads_to_a_mount(&self, at: &Located) -> bool {
        self.areas.current().any_under(&at.path) || self.shared_folders.iter().any(|it| it.starts_with(&at.route.rel))
    }

    /// The names that a folder may hold. `locate` tells which of them show.
    pub fn names(&self, dir: &Located) -> io::Result<Vec<OsString>> {
        let names_in = |dir: &ReadPath| io::Result::Ok(dir.list()?.into_iter().map(|entry| entry.name));
        let route = &dir.route;
        let mut names: Vec<OsString> = names_in(&route.upper)?.collect();
        let own = names.len();
        if let Some(lower) = route.lower() {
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

    pub fn children(&self, dir: &Located) -> io::Result<Vec<Located>> {
        let names = if dir.is_dir() { self.names(dir)? } else { Vec::new() };
        let all = names.iter().map(|name| self.locate(&dir.path.join(name)));
        all.filter(|child| !child.as_ref().is_ok_and(|child| child.stat.is_none())).collect()
    }

    pub fn is_empty(&self, dir: &Located) -> io::Result<bool> {
        for name in self.names(dir)? {
            if self.locate(&dir.path.join(name))?.stat.is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// A folder of two layers changes when either does.
fn merged(upper: Stat, lower: Stat) -> Stat {
    if lower.ctime > upper.ctime { Stat { mtime: lower.mtime, ctime: lower.ctime, ..upper } } else { upper }
}
