//! The folders that the guard covers: the checkouts, the git folder and the private folders.

use crate::error::{Context, Error, Result};
use crate::policy::{Area, Areas};
use crate::repo::{Repo, Worktree};
use crate::sys::{ReadPath, RootedPath, Stat, files};
use parking_lot::RwLock;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct AreaMap {
    areas: RwLock<Arc<Areas<ReadPath>>>,
    worktree: ReadPath,
    main: Option<ReadPath>,
    /// The worktree's own git folder.
    admin: ReadPath,
    /// The paths of the worktree, the main checkout and the shared git folder.
    paths: (PathBuf, Option<PathBuf>, PathBuf),
}

fn open(path: &Path) -> Result<ReadPath> {
    RootedPath::root(path).map(|root| root.read_only()).context(format_args!("cannot open {}", path.display()))
}

/// Whether an open folder is still the one at its path.
fn is_in_place(root: &ReadPath) -> bool {
    matches!((root.stat(), Stat::of_path(&root.path())), (Ok(held), Ok(named)) if held.identity == named.identity)
}

impl AreaMap {
    pub fn open(repo: &Repo, worktree: &Worktree) -> Result<Self> {
        let main_path = repo.main.clone().filter(|main| *main != worktree.path);
        let own = open(&worktree.path)?;
        let main = main_path.as_deref().map(open).transpose()?;
        let roots = [(Area::Worktree, own.clone()), (Area::SharedGit, open(&repo.common)?)];
        let roots = roots.into_iter().chain(main.clone().map(|root| (Area::Main, root)));
        let areas = RwLock::new(Arc::new(Areas::new(roots.map(|(area, root)| (root.path(), area, root)).collect())));
        let paths = (worktree.path.clone(), main_path, repo.common.clone());
        Ok(Self { areas, worktree: own, main, admin: open(&worktree.admin)?, paths })
    }

    pub fn current(&self) -> Arc<Areas<ReadPath>> {
        self.areas.read().clone()
    }

    pub fn worktree(&self) -> &ReadPath {
        &self.worktree
    }

    pub fn worktree_path(&self) -> &Path {
        &self.paths.0
    }

    /// `None` in a bare layout, and in main's own guard.
    pub fn main(&self) -> Option<&ReadPath> {
        self.main.as_ref()
    }

    /// Whether the worktree or its repository has been removed or moved.
    pub fn is_gone(&self) -> bool {
        ![&self.worktree, &self.admin].into_iter().chain(&self.main).all(is_in_place)
    }

    /// The same file's path in the other checkout: in main for the worktree's, and the other way round.
    ///
    /// `None` where that path is taken. With the worktree at `MAIN/trees/a`, the file `trees/a/x` of the worktree has
    /// no alias, since `MAIN/trees/a/x` is its file `x`. Nor has its folder `trees`, since main's holds a checkout.
    pub fn alias(&self, path: &Path) -> Option<PathBuf> {
        let areas = self.areas.read();
        let (worktree, main, _) = &self.paths;
        let (area, _, rel) = areas.locate(path)?;
        let (other, top) = match area {
            Area::Worktree => (Area::Main, main.as_ref()?),
            Area::Main => (Area::Worktree, worktree),
            _ => return None,
        };
        let alias = files::join(top, rel);
        let is_free = areas.locate(&alias)?.0 == other && (alias == *top || !areas.any_under(&alias));
        is_free.then_some(alias)
    }

    /// Takes up the worktrees that have been added or removed. Returns the paths at which the areas changed.
    pub fn set_other_worktrees(&self, others: &[Worktree]) -> Vec<PathBuf> {
        let mut slot = self.areas.write();
        let stays = |(top, area, root): &(PathBuf, Area, ReadPath)| {
            *area != Area::OtherWorktree || (others.iter().any(|other| other.path == *top) && is_in_place(root))
        };
        let (mut areas, gone): (Vec<_>, Vec<_>) = slot.iter().cloned().partition(stays);
        let mut changed: Vec<_> = gone.into_iter().map(|(top, ..)| top).collect();
        for other in others {
            if !areas.iter().any(|(top, ..)| *top == other.path)
                && let Ok(root) = open(&other.path)
            {
                changed.push(other.path.clone());
                areas.push((other.path.clone(), Area::OtherWorktree, root));
            }
        }
        *slot = Arc::new(Areas::new(areas));
        changed
    }

    /// Gives a folder outside the repository a private layer.
    pub fn add_private(&self, folder: &Path) -> Result<()> {
        self.add_outside(folder, Area::PrivateFolder, "a private folder", "for ignored files in it, use `inherit`")
    }

    /// Blocks every write to a folder outside the repository.
    pub fn add_protected(&self, folder: &Path) -> Result<()> {
        self.add_outside(folder, Area::Protected, "protected", "for paths in main, use `block`")
    }

    /// Shows main as it is on disk at one more path.
    pub fn add_true_main(&self, path: &Path) {
        let mut slot = self.areas.write();
        let added = self.main.clone().map(|root| (path.into(), Area::TrueMain, root));
        *slot = Arc::new(Areas::new(slot.iter().cloned().chain(added).collect()));
    }

    fn add_outside(&self, folder: &Path, area: Area, role: &str, other_way: &str) -> Result<()> {
        let mut slot = self.areas.write();
        let (worktree, _, common) = &self.paths;
        let problem = match slot.locate(folder) {
            Some((found, ..)) if found == area => return Ok(()),
            // Of two settings for one folder, the stricter counts.
            Some((Area::Protected, _, rel)) if files::bytes(rel).is_empty() => return Ok(()),
            Some((found, ..)) if !matches!(found, Area::Protected | Area::PrivateFolder) => "it lies in the repository",
            _ if common.starts_with(folder) || worktree.starts_with(folder) => "it holds the repository",
            _ if !folder.is_dir() => "it is not a folder",
            _ => {
                let added = (folder.to_owned(), area, open(folder)?);
                *slot = Arc::new(Areas::new(slot.iter().cloned().chain([added]).collect()));
                return Ok(());
            }
        };
        Err(Error::new(format!("{} cannot be {role}: {problem}", folder.display()))
            .hint(format!("name a folder apart from the repository; {other_way}")))
    }
}
