//! What redirected writes left, replaced or unlinked, kept for `treeguard restore`.
//!
//! `saved/v1/WORKTREE/PATH/` is named by hashes, and holds `path` and one file per version, named by its time.

use crate::repo::{Repo, Worktree};
use crate::sys::files;
use jiff::Timestamp;
use parking_lot::Mutex;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

pub const LARGEST_FILE: u64 = 8 << 20;
/// For each worktree. Past it, the oldest versions go.
const LARGEST_TOTAL: u64 = 256 << 20;
/// Of one path's versions the first few stay, since they hold what the worker first replaced, and the latest.
const FIRST_KEPT: usize = 4;
const LATEST_KEPT: usize = 16;

pub struct Saved {
    dir: PathBuf,
    /// The bytes in use, once they have been counted.
    total: Mutex<Option<u64>>,
}

pub struct Version {
    pub time: Timestamp,
    pub size: u64,
    pub mode: u32,
    pub file: PathBuf,
}

impl Saved {
    pub fn of(repo: &Repo, worktree: &Worktree) -> Self {
        Self { dir: repo.state_dir().join("saved/v1").join(hashed(&worktree.path)), total: Mutex::default() }
    }

    /// Keeps `content` as the newest version of `rel`, unless it is empty or is that already.
    pub fn keep(&self, rel: &Path, content: &[u8], mode: u32) -> io::Result<()> {
        let mut total = self.total.lock();
        let (dir, versions) = (self.dir.join(hashed(rel)), self.versions(rel));
        let same = |newest: &Version| {
            newest.size == content.len() as u64 && fs::read(&newest.file).is_ok_and(|old| old == content)
        };
        if content.is_empty() || versions.last().is_some_and(same) {
            return Ok(());
        }
        let used = total.get_or_insert_with(|| self.all().iter().map(|version| version.size).sum());
        if versions.is_empty() {
            DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
            files::replace(&dir.join("path"), files::bytes(rel), 0o600)?;
        }
        files::replace(&dir.join(Timestamp::now().as_nanosecond().to_string()), content, (mode & 0o777) | 0o400)?;
        *used += content.len() as u64;
        if versions.len() >= FIRST_KEPT + LATEST_KEPT {
            discard(&versions[FIRST_KEPT], used);
        }
        if *used > LARGEST_TOTAL {
            for version in self.all() {
                if *used > LARGEST_TOTAL / 4 * 3 {
                    discard(&version, used);
                }
            }
        }
        Ok(())
    }

    /// Oldest first.
    pub fn versions(&self, rel: &Path) -> Vec<Version> {
        versions_in(&self.dir.join(hashed(rel)))
    }

    /// The paths, within the worktree, that have a version.
    pub fn paths(&self) -> Vec<PathBuf> {
        let dirs = files::children(&self.dir).into_iter().filter(|dir| !versions_in(dir).is_empty());
        let mut paths: Vec<PathBuf> =
            dirs.filter_map(|dir| Some(files::path(&fs::read(dir.join("path")).ok()?).into())).collect();
        paths.sort();
        paths
    }

    pub fn clear(&self) -> io::Result<()> {
        files::remove_tree(&self.dir)
    }

    fn all(&self) -> Vec<Version> {
        let mut all: Vec<_> = files::children(&self.dir).iter().flat_map(|dir| versions_in(dir)).collect();
        all.sort_by_key(|version| version.time);
        all
    }
}

fn discard(version: &Version, used: &mut u64) {
    if fs::remove_file(&version.file).is_ok() {
        *used = used.saturating_sub(version.size);
    }
}

fn versions_in(dir: &Path) -> Vec<Version> {
    let version = |file: PathBuf| {
        let time = Timestamp::from_nanosecond(file.file_name()?.to_str()?.parse().ok()?).ok()?;
        let found = file.metadata().ok()?;
        Some(Version { time, size: found.len(), mode: found.mode() & 0o777, file })
    };
    files::children(dir).into_iter().filter_map(version).collect()
}

fn hashed(path: &Path) -> String {
    files::hashed_name(files::bytes(path))
}
