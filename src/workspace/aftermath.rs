//! The keeper's last job: after a guard that was killed, it removes the git locks that would stop other checkouts.

use super::guard;
use crate::error::{Context, Result};
use crate::repo::{Place, Worktree};
use parking_lot::Mutex;
use std::io;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// If the guard's lock is held for longer, the next guard has it, and that clears up by itself.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Aftermath {
    /// `None` while the guard has nothing to leave behind.
    worktree: Mutex<Option<Worktree>>,
    clearer: Mutex<Option<(Sender<Worktree>, JoinHandle<()>)>>,
}

impl Aftermath {
    /// Call it before the mount namespace is made. Its thread then stays outside, where the real git folder shows.
    pub fn prepare() -> io::Result<Self> {
        let (order, orders) = mpsc::channel();
        let clearer = thread::Builder::new().spawn(move || {
            if let Ok(Err(error)) = orders.recv().map(|worktree| clear_up(&worktree)) {
                tracing::warn!("{error}");
            }
        })?;
        Ok(Self { worktree: Mutex::default(), clearer: Mutex::new(Some((order, clearer))) })
    }

    pub fn answer_for(&self, worktree: Option<Worktree>) {
        *self.worktree.lock() = worktree;
    }

    /// Clears up if need be, and ends the process. A second caller waits for the first.
    pub fn settle(&self) -> ! {
        let mut clearer = self.clearer.lock();
        if let Some(((order, thread), worktree)) = clearer.take().zip(self.worktree.lock().take()) {
            let _ = order.send(worktree);
            let _ = thread.join();
        }
        std::process::exit(0)
    }
}

fn clear_up(worktree: &Worktree) -> Result<()> {
    let Ok(_lock) = guard::take_over(&worktree.state_dir(), PATIENCE) else { return Ok(()) };
    let repo = Place::of(&worktree.admin)?.repo;
    crate::view::clear_locks(&repo, worktree).context("cannot remove the worker's git locks")
}
