//! One worktree's history, with the files and git's values that it is about.

use super::state::{Area, Key, Stamp, State};
use super::store::{Budget, Store};
use crate::concurrency::{Cache, Memo};
use crate::policy::Settings;
use crate::repo::Tracked;
use crate::repo::ignored::Ignored;
use crate::repo::{Repo, Worktree};
use crate::sys::RootedPath;
use crate::sys::stat::stamp_of;
use std::io;
use std::path::Path;

/// Reads the worker's refs and settings, some of which only its private layer has.
pub trait Values: Send + Sync {
    fn get(&self, key: &Key) -> io::Result<State>;
}

pub struct History {
    pub repo: Repo,
    pub worktree: Worktree,
    pub store: Store,
    pub budget: Budget,
    files: RootedPath,
    git_dirs: RootedPath,
    values: Box<dyn Values>,
    ignored: Ignored,
    /// By the index's stamp.
    tracked: Memo<u64, Tracked>,
    /// The hashes of recent indexes' entries. What one step leaves, the next one finds.
    pub(super) indexes: Cache<Stamp, u64>,
}

impl History {
    pub fn open(repo: &Repo, worktree: &Worktree, settings: &Settings, values: Box<dyn Values>) -> io::Result<Self> {
        Ok(Self {
            store: Store::of(repo, worktree)?,
            budget: Budget::of(settings),
            files: RootedPath::root(&worktree.path)?,
            git_dirs: RootedPath::root(worktree.admin.parent().unwrap_or(&worktree.admin))?,
            ignored: Ignored::new(&worktree.path, &repo.common),
            tracked: Memo::default(),
            indexes: Cache::new(4),
            repo: repo.clone(),
            worktree: worktree.clone(),
            values,
        })
    }

    /// For a key that is on disk.
    pub(super) fn path(&self, key: &Key) -> RootedPath {
        (if key.area() == Area::Worktree { &self.files } else { &self.git_dirs }).join(key.path())
    }

    /// The key of a real file, by its full path.
    pub fn key_of(&self, real: &Path) -> Option<Key> {
        let areas = [(Area::GitDir, &self.git_dirs), (Area::Worktree, &self.files)];
        areas.into_iter().find_map(|(area, top)| Some(Key::new(area, crate::sys::files::within(real, &top.path())?)))
    }

    pub fn own_index(&self) -> Key {
        Key::new(Area::GitDir, &Path::new(self.worktree.admin_name()).join("index"))
    }

    pub fn look(&self, key: &Key) -> State {
        let on_disk = || {
            let path = self.path(key);
            State::of(path.find()?.as_ref()).map_or_else(|| Ok(State::Link(path.read_link()?.as_path().into())), Ok)
        };
        let state = if key.is_on_disk() { on_disk() } else { self.values.get(key) };
        state
            .inspect_err(|error| tracing::info!("cannot read {}: {error}", key.path().display()))
            .unwrap_or(State::Unknown)
    }

    /// A folder that cannot be listed is empty.
    pub fn names_in(&self, dir: &Key) -> Vec<std::ffi::OsString> {
        self.path(dir).list().unwrap_or_default().into_iter().map(|entry| entry.name).collect()
    }

    /// By the worktree's own rules.
    pub(super) fn ignores(&self, key: &Key, state: &State) -> bool {
        key.area() == Area::Worktree && self.ignored.matches_in_repository(key.path(), state.is_dir())
    }

    /// Only the paths that pass `wanted` are remembered, so it must be the same each time.
    pub(super) fn tracks_any_at(&self, rel: &Path, wanted: fn(&Path) -> bool) -> bool {
        let read = || Tracked::of(&self.worktree.path).map(|all| all.only(wanted));
        self.tracked.get(stamp_of(&self.worktree.admin.join("index")), read).is_ok_and(|tracked| tracked.any_at(rel))
    }

    pub(super) fn ignores_folder(&self, rel: &Path) -> bool {
        self.ignored.matches_in_repository(rel, true)
    }
}
