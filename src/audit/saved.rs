//! What redirected writes left, replaced or unlinked, kept for `treeguard restore`.
//!
//! `saved/v1/WORKTREE/PATH/` is named by hashes, and holds `path` and one file per version, named by its time.

use crate::repo::{Repo, Worktree};
use crate::sys::{RootedPath, files};
use jiff::Timestamp;
use parking_lot::Mutex;
use std::fs::{self};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub const LARGEST_FILE: u64 = 8 << 20;
/// For each worktree. Past it, the oldest versions go.
const LARGEST_TOTAL: u64 = 256 << 20;
/// Of one path's versions the first few stay, since they hold what the worker first replaced, and the latest.
const FIRST_KEPT: usize = 4;
const LATEST_KEPT: usize = 16;

pub struct Saved {
    common: PathBuf,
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
        Self {
            common: repo.common.clone(),
            dir: repo.state_dir().join("saved/v1").join(hashed(&worktree.path)),
            total: Mutex::default(),
        }
    }

    /// Keeps `content` as the newest version of `rel`, unless it is empty or is that already.
    pub fn keep(&self, rel: &Path, content: &[u8], mode: u32) -> io::Result<()> {
        let (dir, versions) = (self.dir.join(hashed(rel)), self.versions(rel)?);
        let same = |newest: &Version| {
            newest.size == content.len() as u64 && fs::read(&newest.file).is_ok_and(|old| old == content)
        };
        if content.is_empty() || versions.last().is_some_and(same) {
            return Ok(());
        }
        if versions.is_empty() {
            // Only beneath the git folder: if the repository has been moved, its old path must not be made again.
            RootedPath::root(&self.common)?.join(files::within(&dir, &self.common).unwrap_or(&dir)).make_dirs(0o700)?;
            files::replace(&dir.join("path"), files::bytes(rel), 0o600)?;
        }
        files::replace(&dir.join(Timestamp::now().as_nanosecond().to_string()), content, (mode & 0o777) | 0o400)?;
        let freed = if versions.len() >= FIRST_KEPT + LATEST_KEPT { discard(&versions[FIRST_KEPT]) } else { 0 };
        let known = self.total.lock().as_mut().map(|total| {
            *total = (*total + content.len() as u64).saturating_sub(freed);
            *total
        });
        if known.is_none_or(|total| total > LARGEST_TOTAL) { self.count_and_trim() } else { Ok(()) }
    }

    fn count_and_trim(&self) -> io::Result<()> {
        let mut all = Vec::new();
        for dir in files::children(&self.dir)? {
            all.extend(versions_in(&dir)?);
        }
        let mut total: u64 = all.iter().map(|version| version.size).sum();
        if total > LARGEST_TOTAL {
            all.sort_by_key(|version| version.time);
            for version in &all {
                total -= if total > LARGEST_TOTAL / 4 * 3 { discard(version) } else { 0 };
            }
        }
        *self.total.lock() = Some(total);
        Ok(())
    }

    /// Oldest first.
    pub fn versions(&self, rel: &Path) -> io::Result<Vec<Version>> {
        versions_in(&self.dir.join(hashed(rel)))
    }

    /// The paths, within the worktree, that have a version.
    pub fn paths(&self) -> io::Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for dir in files::children(&self.dir)? {
            if !versions_in(&dir)?.is_empty() {
                paths.push(files::path(&fs::read(dir.join("path"))?).to_owned());
            }
        }
        paths.sort();
        Ok(paths)
    }

    pub fn clear(&self) -> io::Result<()> {
        files::remove_tree(&self.dir)
    }
}

/// Returns the bytes that it has freed.
fn discard(version: &Version) -> u64 {
    fs::remove_file(&version.file).map_or(0, |()| version.size)
}

fn versions_in(dir: &Path) -> io::Result<Vec<Version>> {
    let version = |file: PathBuf| {
        let time = Timestamp::from_nanosecond(file.file_name()?.to_str()?.parse().ok()?).ok()?;
        let found = file.metadata().ok()?;
        Some(Version { time, size: found.len(), mode: found.mode() & 0o777, file })
    };
    Ok(files::children(dir)?.into_iter().filter_map(version).collect())
}

fn hashed(path: &Path) -> String {
    files::hashed_name(files::bytes(path))
}
