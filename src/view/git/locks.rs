//! Git's lock files that the worker holds. They are on record, so that none outlives a killed worker or guard.

use super::{GitView, complain};
use crate::policy::git_table::ref_name;
use crate::policy::{Change, GitPart};
use crate::repo::lockfile::{self, lock_of};
use crate::repo::{Repo, Worktree};
use crate::sys::{Errno, Spot, Stat, fail, files, is};
use crate::view::layer::Layer;
use crate::view::route::Route;
use rustix::fs::OFlags;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

/// Tells one file from the next that takes its name.
pub fn mark_of(file: &Spot) -> io::Result<Vec<u8>> {
    file.stat().map(mark)
}

fn mark(stat: Stat) -> Vec<u8> {
    format!("{}:{}", stat.identity.inode, stat.identity.birth).into()
}

impl GitView {
    /// The file is on record before it gets its name, so a guard that is killed at any point leaves no unknown lock.
    pub fn create_lock(&self, lock: &Spot, flags: OFlags, mode: u32) -> io::Result<File> {
        let _alone = self.locking.lock();
        if lock.exists() {
            return fail(Errno::EXIST);
        }
        let file = match lock.parent().ok_or(Errno::EXIST)?.open(flags | OFlags::TMPFILE, mode) {
            // The disk has no unnamed files, the caller does not mean to write, or git has just pruned the folder.
            Err(error) if [Errno::OPNOTSUPP, Errno::INVAL, Errno::PERM].iter().any(|&errno| is(&error, errno)) => {
                return lock.open(flags | OFlags::CREATE | OFlags::EXCL, mode);
            }
            opened => opened?,
        };
        let key = self.key_of(lock);
        self.layer.locks.set(&key, &mark(Stat::of(&file)?))?;
        lock.link_from(&file).inspect_err(|_| complain(self.layer.locks.remove(&key)))?;
        Ok(file)
    }

    pub fn holds(&self, lock: &Spot) -> bool {
        is_on_record(&self.layer, &self.key_of(lock), lock)
    }

    /// Whether the worker holds the real lock of a shared ref.
    pub fn holds_lock_of(&self, reference: &[u8]) -> bool {
        self.holds(&self.shared.join(lock_of(files::path(reference))))
    }

    pub(super) fn lock_changed(&self, route: &Route, change: Change) -> io::Result<()> {
        let key = self.key_of(&route.top);
        if matches!(change, Change::Create | Change::MoveIn) {
            if route.rel == Path::new("packed-refs.lock") {
                self.begin_packed_rewrite()?;
            }
            return self.layer.locks.set(&key, &mark_of(&route.top)?);
        }
        self.layer.locks.remove(&key)?;
        match route.git_part() {
            Some(GitPart::Branch) => self.forget_if_deleted(ref_name(&route.rel)),
            Some(GitPart::OwnHead) => self.settle_head(),
            _ => Ok(()),
        }
    }

    /// The path within the shared git folder, which holds the worktree's own folder and the layer too.
    fn key_of(&self, lock: &Spot) -> Vec<u8> {
        let path = lock.path();
        files::bytes(files::within(&path, &self.repo.common).unwrap_or(&path)).to_vec()
    }
}

/// Called when no process of the worker can write any more.
pub fn release(shared: &Spot, layer: &Layer) {
    for key in layer.locks.keys_starting(b"") {
        let lock = shared.join(files::path(&key));
        if is_on_record(layer, &key, &lock) {
            complain(lock.unlink());
        }
        complain(layer.locks.remove(&key));
    }
    for name in ["config.lock", "packed-refs.lock", "packed-refs.new"] {
        complain(layer.git.join(name).remove_all());
    }
}

/// As `release`, for the locks of a killed guard's own too. Only the holder of the guard's lock may call it.
pub fn clear_locks(repo: &Repo, worktree: &Worktree) -> io::Result<()> {
    let layer = Layer::open(worktree).map_err(io::Error::other)?;
    recover(repo, &Spot::root(&repo.common)?, &layer);
    Ok(())
}

pub fn recover(repo: &Repo, shared: &Spot, layer: &Layer) {
    for name in ["config", "packed-refs"] {
        lockfile::recover(&repo.common.join(name), &draft(repo, layer, name));
    }
    release(shared, layer);
}

/// Where a new version of a shared file is prepared. The finished draft becomes that file's lock.
pub fn draft(repo: &Repo, layer: &Layer, name: &str) -> PathBuf {
    repo.state_dir().join(format!("{name}-{}.draft", layer.id))
}

fn is_on_record(layer: &Layer, key: &[u8], lock: &Spot) -> bool {
    layer.locks.get(key).is_some_and(|noted| mark_of(lock).is_ok_and(|mark| mark == noted))
}
