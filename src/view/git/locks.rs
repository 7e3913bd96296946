//! Git's lock files that the worker holds. They are on record, so that none outlives a killed worker or guard.

use crate::error::{Context, Result};
use crate::repo::lockfile::{self, lock_of};
use crate::repo::reftable::LIST;
use crate::repo::{RefName, Repo, Worktree};
use crate::sys::{Errno, ReadPath, RootedPath, Stat, fail, files, is};
use crate::view::layer::{Layer, WriterLock};
use parking_lot::Mutex;
use rustix::fs::OFlags;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub struct Locks {
    shared: RootedPath,
    drafts: PathBuf,
    layer: Arc<Layer>,
    /// Held while a lock file is made, so that a second try at it cannot replace the first one's record.
    creating: Mutex<()>,
    /// Held while a shared file is rewritten, since each has one draft.
    rewriting: Mutex<()>,
}

/// Tells one file from the next that takes its name.
pub fn mark_of(file: &ReadPath) -> io::Result<Vec<u8>> {
    file.stat().map(mark)
}

fn mark(stat: Stat) -> Vec<u8> {
    format!("{}:{}", stat.identity.inode, stat.identity.birth).into()
}

/// Reports a failure that comes after the change that it belongs to, and so cannot stop it.
pub fn report(result: io::Result<()>) {
    if let Err(error) = result {
        tracing::warn!("cannot update the worker's git records: {error}");
    }
}

/// Removes the locks of a guard that was killed, and of its worker.
pub fn clear_locks(repo: &Repo, worktree: &Worktree, lock: &WriterLock) -> Result<()> {
    let shared = RootedPath::root(&repo.common).context("cannot open the git folder")?;
    Locks::new(repo, shared, Arc::new(Layer::open(worktree, lock)?)).recover();
    Ok(())
}

impl Locks {
    pub fn new(repo: &Repo, shared: RootedPath, layer: Arc<Layer>) -> Self {
        Self { shared, drafts: repo.state_dir(), layer, creating: Mutex::default(), rewriting: Mutex::default() }
    }

    /// The file is on record before it gets its name, so a guard that is killed at any point leaves no unknown lock.
    pub fn create(&self, lock: &RootedPath, flags: OFlags, mode: u32) -> io::Result<File> {
        let _alone = self.creating.lock();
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
        let key = self.key_of(&lock.path());
        self.layer.locks.set(&key, &mark(Stat::of(&file)?))?;
        lock.link_from(&file).inspect_err(|_| report(self.layer.locks.remove(&key)))?;
        Ok(file)
    }

    pub fn note_taken(&self, lock: &ReadPath) -> io::Result<()> {
        self.layer.locks.set(&self.key_of(&lock.path()), &mark_of(lock)?)
    }

    pub fn note_released(&self, lock: &ReadPath) -> io::Result<()> {
        self.layer.locks.remove(&self.key_of(&lock.path()))
    }

    pub fn holds(&self, lock: &ReadPath) -> bool {
        self.layer.locks.get(&self.key_of(&lock.path())).is_some_and(|noted| mark_of(lock).is_ok_and(|it| it == noted))
    }

    /// Whether the worker holds the real lock of a shared ref.
    pub fn holds_ref(&self, name: &RefName) -> bool {
        self.holds(&self.shared.read_only().join(lock_of(name.as_path())))
    }

    /// Whether the worker has locked its own copy of a file.
    pub fn holds_private(&self, rel: impl AsRef<Path>) -> bool {
        self.layer.git.join(lock_of(rel.as_ref())).exists()
    }

    /// Edits a file of the shared git folder in the guard's own name, under git's lock for it.
    pub fn rewrite_shared(
        &self, name: &str, timeout: Duration, edit: impl Fn(&Path) -> io::Result<()>,
    ) -> io::Result<()> {
        let _alone = self.rewriting.lock();
        lockfile::rewrite(&self.shared.join(name).path(), &self.draft(name), timeout, edit)
    }

    /// Called when no process of the worker can write any more.
    pub fn release_all(&self) {
        for key in self.layer.locks.keys_starting(b"") {
            let lock = self.shared.join(files::path(&key));
            if self.holds(&lock.read_only()) {
                report(lock.unlink());
            }
            report(self.layer.locks.remove(&key));
        }
        for name in ["config.lock", "packed-refs.lock", "packed-refs.new"] {
            report(self.layer.git.join(name).remove_all());
        }
        let tables = self.layer.git.join("reftable");
        report(tables.list().and_then(|left| left.iter().try_for_each(|it| tables.join(&it.name).remove_all())));
    }

    /// As `release_all`, for the locks that a killed guard took in its own name too.
    pub fn recover(&self) {
        for name in ["config", "packed-refs", LIST] {
            lockfile::recover(&self.shared.join(name).path(), &self.draft(name));
        }
        self.release_all();
    }

    /// Where a new version of a shared file is prepared. The finished draft becomes that file's lock.
    fn draft(&self, name: &str) -> PathBuf {
        self.drafts.join(format!("{}-{}.draft", name.replace('/', "-"), self.layer.id))
    }

    /// The path within the shared git folder, which holds the worktree's own folder and the layer too.
    fn key_of(&self, lock: &Path) -> Vec<u8> {
        files::bytes(files::within(lock, &self.shared.path()).unwrap_or(lock)).to_vec()
    }
}
