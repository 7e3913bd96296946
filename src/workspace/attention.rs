//! Whether a worker's agent waits for the person, as its hooks last said.

use super::last_start;
use crate::repo::Worktree;
use crate::sys::optional;
use std::{fs, io};

/// In the worktree's state folder. It is empty.
const FILE: &str = "waiting";

pub fn note(worktree: &Worktree, is_waiting: bool) -> io::Result<()> {
    let file = worktree.state_dir().join(FILE);
    if is_waiting { fs::write(file, "") } else { optional(fs::remove_file(file)).map(drop) }
}

/// What an agent said in an earlier workspace no longer counts.
pub fn is_wanted(worktree: &Worktree) -> bool {
    let noted = worktree.state_dir().join(FILE).metadata().and_then(|found| found.modified());
    noted.is_ok_and(|time| Some(time) >= last_start(worktree))
}
