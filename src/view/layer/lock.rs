//! A private layer has one writer at a time: its guard, or a command while no guard runs.

use crate::error::{Context, Error, Result};
use crate::repo::Worktree;
use crate::repo::records::GUARD_LOCK;
use crate::sys::files;
use std::fs::File;
use std::time::{Duration, Instant};

/// How long a guard that is ending may take to finish with the layer.
const HANDOVER: Duration = Duration::from_secs(20);

pub struct WriterLock {
    _file: File,
}

impl WriterLock {
    pub fn take(worktree: &Worktree) -> Result<Self> {
        Self::take_within(worktree, HANDOVER)
    }

    pub fn take_within(worktree: &Worktree, timeout: Duration) -> Result<Self> {
        let file = files::append_to(&worktree.make_state_dir()?.join(GUARD_LOCK));
        let file = file.context("cannot write in the git folder")?;
        let deadline = Instant::now() + timeout;
        while file.try_lock().is_err() {
            if Instant::now() > deadline {
                return Err(Error::new("an earlier guard of this worktree neither answers nor ends")
                    .hint("end that treeguard process, and try again"));
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(Self { _file: file })
    }
}
