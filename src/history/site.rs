//! One worktree's history, with the files and git's values that it is about.

use super::budget::Budget;
use super::head::Head;
use super::state::{Area, Key, OWN_GIT_DIR, PathState, Stamp};
use super::store::Store;
use crate::concurrency::Cache;
use crate::policy::Settings;
use crate::repo::generated::GeneratedFolders;
use crate::repo::{Repo, Worktree};
use crate::sys::walk::Next;
use crate::sys::{RootedPath, files, optional};
use std::io;
use std::path::Path;
use std::sync::Arc;

/// Reads the worker's refs and settings, some of which only its private layer has.
pub trait Values: Send + Sync {
    fn get(&self, key: &Key) -> io::Result<PathState>;
}

struct NoValues;

impl Values for NoValues {
    fn get(&self, _: &Key) -> io::Result<PathState> {
        Ok(PathState::Absent)
    }
}

pub struct History {
    pub repo: Repo,
    pub worktree: Worktree,
    pub store: Store,
    pub budget: Budget,
    pub generated: GeneratedFolders,
    files: RootedPath,
    /// Its own git folder, and the folder that has those of the linked worktrees.
    own_git_dir: RootedPath,
    git_dirs: RootedPath,
    values: Box<dyn Values>,
    /// The hashes of recent indexes' entries. What one step leaves, the next one finds.
    pub(super) indexes: Cache<Stamp, u64>,
}

impl History {
    pub fn open(repo: &Repo, worktree: &Worktree, settings: &Settings, values: Box<dyn Values>) -> io::Result<Self> {
        let store = Store::of(worktree)?;
        // Another worktree may lie where a removed one did. So all of a removed one's paths lead nowhere.
        let root = |path: &Path| {
            if worktree.is_removed() {
                Ok(store.path("nowhere"))
            } else {
                optional(RootedPath::root(path)).map(|root| root.unwrap_or_else(|| store.path("nowhere")))
            }
        };
        let (own_git_dir, git_dirs) = if worktree.is_main() {
            let common = root(&worktree.admin)?;
            (common.clone(), common.join("worktrees"))
        } else {
            let all = root(worktree.admin.parent().unwrap_or(&worktree.admin))?;
            (all.join(worktree.admin_name()), all)
        };
        Ok(Self {
            budget: Budget::of(settings),
            generated: GeneratedFolders::new(&worktree.path, &worktree.admin, &repo.common),
            files: root(&worktree.path)?,
            own_git_dir,
            git_dirs,
            indexes: Cache::new(4),
            repo: repo.clone(),
            worktree: worktree.clone(),
            store,
            values,
        })
    }

    /// For a caller that records only files, and has no way to read the worker's refs.
    pub fn of_files(repo: &Repo, worktree: &Worktree, settings: &Settings) -> io::Result<Arc<Self>> {
        Self::open(repo, worktree, settings, Box::new(NoValues)).map(Arc::new)
    }

    /// For a key that is on disk.
    pub fn path(&self, key: &Key) -> RootedPath {
        match files::within(key.path(), OWN_GIT_DIR.as_ref()) {
            _ if key.area() == Area::Worktree => self.files.join(key.path()),
            Some(rel) => self.own_git_dir.join(rel),
            None => self.git_dirs.join(key.path()),
        }
    }

    /// The key of a real file, by its full path.
    pub fn key_of(&self, real: &Path) -> Option<Key> {
        let own = files::within(real, &self.worktree.admin).map(Key::in_own_git_dir);
        let others = files::within(real, &self.git_dirs.path()).map(|rel| Key::new(Area::GitDir, rel));
        // Main's own git folder holds the others, and a linked worktree's lies among them.
        let in_git = if self.worktree.admin == self.repo.common { others.or(own) } else { own.or(others) };
        in_git.or_else(|| Some(Key::new(Area::Worktree, files::within(real, &self.files.path())?)))
    }

    pub fn look(&self, key: &Key) -> PathState {
        let on_disk = || {
            let path = self.path(key);
            PathState::of(path.find()?.as_ref())
                .map_or_else(|| Ok(PathState::Link(path.read_link()?.as_path().into())), Ok)
        };
        let state = if key.is_on_disk() { on_disk() } else { self.values.get(key) };
        state
            .inspect_err(|error| tracing::info!("cannot read {}: {error}", key.path().display()))
            .unwrap_or(PathState::Unknown)
    }

    pub fn head(&self) -> Head {
        Head::by(|key| self.look(key))
    }

    /// What a folder holds. One that cannot be listed is empty.
    pub fn children(&self, dir: &Key) -> Vec<Key> {
        self.path(dir).list().unwrap_or_default().iter().map(|entry| dir.join(&entry.name)).collect()
    }

    /// Visits all that lies beneath a folder. `visit` returns whether to look into what it was given.
    pub fn walk(&self, dir: &Key, mut visit: impl FnMut(&Key, PathState) -> bool) {
        self.path(dir).walk(|visited| {
            let key = dir.join(visited.rel.as_os_str());
            if visit(&key, self.look(&key)) { Next::Enter } else { Next::Skip }
        });
    }

    /// A path, and all that lies beneath it.
    pub fn tree(&self, top: &Key) -> Vec<Key> {
        let mut keys = vec![top.clone()];
        self.walk(top, |key, _| {
            keys.push(key.clone());
            true
        });
        keys
    }
}
