//! File locks, so that commands queue instead of colliding. The kernel releases one when its process dies.

use super::{Fleet, Worker};
use crate::error::{Context, Error, Result};
use crate::interrupt;
use crate::sys::files;
use std::fs::{File, TryLockError};
use std::path::Path;

/// A wait longer than this many pauses is announced.
const QUIET_ROUNDS: u32 = 50;

pub struct LockFile(File);

/// Where more than one is needed, they are taken in this order: merges, a worker, the list.
#[derive(Clone, Copy)]
pub enum Lock<'a> {
    Merges,
    Worker(&'a Worker),
    /// Git trips over a worktree that another git is half way through adding or removing.
    WorktreeList,
}

pub(super) fn acquire(fleet: &Fleet, lock: Lock) -> Result<LockFile> {
    let mut rounds = 0;
    let file = open(fleet, lock)?;
    while !file.try_take()? {
        rounds += 1;
        if rounds == QUIET_ROUNDS {
            fleet.user().note(&match lock {
                Lock::Merges => "waiting for another merge".into(),
                Lock::Worker(worker) => format!("waiting for another command on {}", worker.name),
                Lock::WorktreeList => "waiting for another worktree to be made or removed".into(),
            });
        }
        interrupt::pause()?;
    }
    match lock {
        Lock::Worker(worker) if lock.is_gone() => Err(Error::new(format!("{} has been removed", worker.name))),
        _ => Ok(file),
    }
}

/// `None` if somebody else has it.
pub(super) fn acquire_if_free(fleet: &Fleet, lock: Lock) -> Result<Option<LockFile>> {
    let file = open(fleet, lock)?;
    Ok((file.try_take()? && !lock.is_gone()).then_some(file))
}

fn open(fleet: &Fleet, lock: Lock) -> Result<LockFile> {
    let open = |path: &Path| files::append_to(path).context(format_args!("cannot open {}", path.display()));
    Ok(LockFile(match lock {
        Lock::Merges => open(&fleet.repo().make_state_dir()?.join("merge.lock"))?,
        Lock::WorktreeList => open(&fleet.repo().make_state_dir()?.join("worktrees.lock"))?,
        Lock::Worker(worker) => open(&worker.worktree.make_state_dir()?.join("fleet.lock"))?,
    }))
}

impl LockFile {
    fn try_take(&self) -> Result<bool> {
        match self.0.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(false),
            taken => taken.map(|()| true).context("cannot lock a file in the git folder"),
        }
    }
}

impl Lock<'_> {
    /// Whether the worker was removed while this command waited.
    fn is_gone(self) -> bool {
        matches!(self, Self::Worker(worker) if !worker.worktree.state_dir().exists())
    }
}
