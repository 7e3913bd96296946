//! Whether a worker's agent waits for the person, as its hooks last said.

use super::{last_start, stranded};
use crate::repo::Worktree;
use crate::sys::optional;
use crate::sys::process::Lineage;
use jiff::Timestamp;
use std::time::Duration;
use std::{fs, io};

/// In the worktree's state folder. It is empty.
const FILE: &str = "waiting";
/// A file's time comes from a coarse clock.
const CLOCK_TICK: Duration = Duration::from_millis(10);

pub fn note(worktree: &Worktree, is_waiting: bool) -> io::Result<()> {
    let file = worktree.state_dir().join(FILE);
    if is_waiting { fs::write(file, "") } else { optional(fs::remove_file(file)).map(drop) }
}

/// What an agent has said counts only while something that ran then still does.
pub fn is_wanted(worktree: &Worktree) -> bool {
    let Ok(noted) = worktree.state_dir().join(FILE).metadata().and_then(|found| found.modified()) else { return false };
    let is_older = |pid| {
        Lineage::of(pid)
            .is_some_and(|it| Timestamp::try_from(noted + CLOCK_TICK).is_ok_and(|noted| it.started() <= noted))
    };
    Some(noted) >= last_start(worktree) && stranded::all(worktree).into_iter().any(is_older)
}
