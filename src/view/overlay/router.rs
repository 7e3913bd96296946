//! From a path of the view to its upper and lower file.

use super::AreaMap;
use crate::policy::git_table::DotGitPath;
use crate::policy::{Area, DotGit, GitPart, Hidden, Settings, Zone};
use crate::sys::{Errno, ReadPath, files, is};
use crate::view::git;
use crate::view::inherited::Inherited;
use crate::view::layer::Layer;
use crate::view::route::{LowerRule, Route};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Whether a path's last name is that in which a version-control tool keeps a checkout's state.
fn is_a_repository(path: &Path) -> bool {
    let name = path.file_name().map_or(&b""[..], files::bytes);
    matches!(name, b".git" | b".jj" | b".hg" | b".sl" | b".svn" | b".bzr" | b".pijul" | b"_darcs" | b".fslckout")
}

pub struct Router {
    areas: Arc<AreaMap>,
    layer: Arc<Layer>,
    git: Arc<git::GitRouter>,
    dot_git: DotGit,
    /// The folders of the worktree that stay on the real disk. The empty path stands for all of it.
    native: Vec<PathBuf>,
    /// `None` in a bare layout.
    inherited: Option<Arc<Inherited>>,
    hidden: Hidden,
}

impl Router {
    pub fn new(
        areas: Arc<AreaMap>, layer: Arc<Layer>, git: Arc<git::GitRouter>, settings: &Settings,
        inherited: Option<Arc<Inherited>>, hidden: Hidden,
    ) -> Self {
        Self { areas, layer, git, dot_git: settings.dot_git, native: settings.native_folders(), inherited, hidden }
    }

    pub fn hidden(&self) -> &Hidden {
        &self.hidden
    }

    /// Fails with `ENOENT` only for a path outside every area.
    pub fn route(&self, path: &Path) -> io::Result<Route> {
        let areas = self.areas.current();
        let (area, root, rel) = areas.locate(path).ok_or(Errno::NOENT)?;
        let real = |zone| Route::new(zone, rel, root.join(rel));
        if matches!(area, Area::Worktree | Area::Main)
            && files::bytes(rel).ends_with(b".git")
            && let Some(route) = self.git.made_gitfile(&self.areas.worktree_path().join(rel))
        {
            return Ok(route);
        }
        Ok(match area {
            Area::Worktree | Area::Main | Area::OtherWorktree if self.hidden.covers(rel) => real(Zone::Hidden),
            // Other worktrees lie within it, and so do treeguard's own copies of their files.
            Area::TrueMain => match self.route(&root.join(rel).path())?.zone {
                Zone::Hidden | Zone::Git(GitPart::Hidden) => real(Zone::Hidden),
                _ => real(Zone::Protected),
            },
            Area::Protected => real(Zone::Protected),
            Area::OtherWorktree => real(Zone::OtherWorktree),
            Area::SharedGit => self.git.route(self.git.shared_path(), rel)?,
            Area::PrivateFolder => Route::new(Zone::PrivateFolder, path, self.layer.outside_copy(path).read_only())
                .over(root.join(rel), LowerRule::UntilRemoved),
            Area::Worktree => match files::within(rel, Path::new(".git")) {
                Some(inner) if self.dot_git == DotGit::Directory => self.git.route(DotGitPath::Pinned, inner)?,
                Some(_) => real(Zone::GitLink),
                None if self.inherited.as_ref().is_some_and(|it| it.record().covers(rel)) => real(Zone::Inherited),
                None => real(Zone::Worktree),
            },
            Area::Main => match files::prefixes(rel).filter(|it| is_a_repository(it)).find(|it| root.join(it).exists())
            {
                Some(_) => real(Zone::GitLink),
                None => self.route_at_main(root, rel)?,
            },
        })
    }

    fn route_at_main(&self, main: &ReadPath, rel: &Path) -> io::Result<Route> {
        let own = Route::new(Zone::Main, rel, self.areas.worktree().join(rel));
        if matches!(self.areas.current().locate(&own.upper.path()), Some((Area::OtherWorktree, ..))) {
            return Ok(Route { zone: Zone::OtherWorktree, ..own });
        }
        // The worktree's file would lie on another device here, so `cp` would take it for two files and empty it.
        if self.native.iter().any(|folder| rel.starts_with(folder)) && self.linked_root(main, rel).is_none() {
            return Ok(Route::new(Zone::MainOfNative, rel, main.join(rel)));
        }
        if let Some(root) = self.linked_root(main, rel) {
            let copy = Route::new(Zone::Linked, rel, self.layer.files.read_only().join(rel));
            return Ok(Route { is_link_target: root == rel, ..copy }.over(main.join(rel), LowerRule::UntilRemoved));
        }
        if let Some(inherited) = &self.inherited
            && let Some((root, entry)) = inherited.record().find(rel)
            && inherited.is_on_record(rel)?
        {
            let zone = if entry.own { Zone::Main } else { Zone::InheritedAtMain };
            return Ok(Route { zone, ..own }.over(inherited.mains_copy(root, rel)?, LowerRule::UntilChanged));
        }
        Ok(own.over(main.join(rel), LowerRule::UntilDeleted))
    }

    /// The name, at or above `rel`, that in the worktree is only a symlink to main's. It has no copy to take a write.
    fn linked_root<'a>(&self, main: &ReadPath, rel: &'a Path) -> Option<&'a Path> {
        let ours = self.areas.worktree();
        let meets_a_link = ours.join(rel).stat().map_or_else(|error| is(&error, Errno::LOOP), |it| it.is_symlink());
        // Reading a link sets its time of access, so one whose name main lacks is left alone.
        let is_it = |name: &&Path| main.join(name).exists() && ours.join(name).leads_to(&main.join(name));
        meets_a_link.then(|| files::prefixes(rel).find(is_it)).flatten()
    }
}
