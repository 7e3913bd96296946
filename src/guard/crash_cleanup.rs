//! The mount helper's last jobs, when the guard has ended without dismissing it: it was killed, or cut its worker off.
//!
//! It removes the git locks that would stop other checkouts. And for as long as any process is left inside, it makes
//! each new worktree read-only there, since no guard will cover it.

use super::stranded;
use crate::error::{Context, Result};
use crate::history::record;
use crate::policy::{Options, Settings};
use crate::repo::{Place, Repo, Worktree};
use crate::sys::{Identity, Stat, namespace};
use crate::view::{self, WriterLock};
use parking_lot::Mutex;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

/// If the layer's lock is held for longer, the next guard has it, and that clears up by itself.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);
/// How often worktrees are looked for, and after how many such rounds the processes inside.
const POLL: Duration = Duration::from_millis(100);
const ROUNDS: usize = 10;

pub struct CrashCleanup {
    /// `None` until the guard is whole.
    duty: Mutex<Option<Duty>>,
    outside: Mutex<Outside>,
}

#[derive(Clone)]
struct Duty {
    worktree: Worktree,
    /// That of the guard's FUSE mounts.
    device: u64,
    locks_may_be_left: bool,
}

/// The way to a thread that stays outside the mount namespace, where the real git folder shows.
struct Outside {
    orders: Sender<Duty>,
    /// The paths of all worktrees, once for each order.
    worktrees: Receiver<Vec<PathBuf>>,
}

impl CrashCleanup {
    /// Call it before the mount namespace is made.
    pub fn prepare() -> io::Result<Self> {
        let (orders, ordered) = mpsc::channel();
        let (answers, worktrees) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            for duty in ordered {
                let _ = answers.send(work_outside(&duty).unwrap_or_default());
            }
        })?;
        Ok(Self { duty: Mutex::default(), outside: Mutex::new(Outside { orders, worktrees }) })
    }

    pub fn answer_for(&self, worktree: Worktree, device: u64) {
        *self.duty.lock() = Some(Duty { worktree, device, locks_may_be_left: true });
    }

    /// The guard has released the git locks itself.
    pub fn note_locks_released(&self) {
        for duty in self.duty.lock().iter_mut() {
            duty.locks_may_be_left = false;
        }
    }

    /// Ends the process when all is done. A second caller waits for that.
    pub fn run(&self) -> ! {
        let outside = self.outside.lock();
        let mut covered = Vec::new();
        let Some(mut duty) = self.duty.lock().clone() else { std::process::exit(0) };
        for round in 0.. {
            let _ = outside.orders.send(duty.clone());
            duty.locks_may_be_left = false;
            let worktrees = outside.worktrees.recv().unwrap_or_default();
            if round % ROUNDS == 0 && stranded::on_device(duty.device).is_empty() {
                break;
            }
            for path in worktrees.iter().filter(|path| **path != duty.worktree.path) {
                cover(path, &mut covered);
            }
            thread::sleep(POLL);
        }
        std::process::exit(0)
    }
}

/// Fails if the worktree has gone, and there is then nothing to do.
fn work_outside(Duty { worktree, locks_may_be_left, .. }: &Duty) -> Result<Vec<PathBuf>> {
    let repo = Place::of(&worktree.admin)?.repo;
    if *locks_may_be_left
        && let Ok(lock) = WriterLock::take_within(worktree, LOCK_TIMEOUT)
        && let Err(error) = view::clear_locks(&repo, worktree, &lock)
    {
        tracing::warn!("cannot remove the worker's git locks: {error}");
    }
    // The sooner a killed guard's steps are sealed, the less of a person's later edits can be taken for theirs.
    if *locks_may_be_left && let Err(error) = seal_steps(&repo, worktree) {
        tracing::warn!("{error}");
    }
    Ok(repo.worktrees()?.into_iter().map(|other| other.path).collect())
}

fn seal_steps(repo: &Repo, worktree: &Worktree) -> Result<()> {
    let history = view::history::open(repo, worktree, &Settings::load(repo, &Options::default())?)?;
    record::recover(&history, None).context("cannot seal the worker's steps")
}

/// A worktree that the guard had covered cannot be reached any more, and needs nothing.
fn cover(worktree: &Path, covered: &mut Vec<Identity>) {
    let Some(found) = Stat::of_path(worktree).ok().filter(|found| !covered.contains(&found.identity)) else { return };
    covered.push(found.identity);
    let bound = rustix::mount::mount_bind_recursive(worktree, worktree).map_err(io::Error::from);
    if let Err(error) = bound.and_then(|()| namespace::make_read_only(worktree)) {
        tracing::warn!("cannot make {} read-only: {error}", worktree.display());
    }
}
