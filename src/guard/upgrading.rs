//! Has a worktree's records converted before a command reads them, at a moment when no guard uses them.

use super::{Control, IfBusy, hold_starts};
use crate::error::Result;
use crate::repo::Worktree;
use crate::upgrade;
use crate::view::WriterLock;

/// Fails if a guard of an earlier release still runs there.
pub fn ensure_upgraded(worktree: &Worktree) -> Result<()> {
    if !upgrade::is_due(worktree) {
        return Ok(());
    }
    let _no_start = hold_starts(worktree)?;
    let control = Control::of(worktree);
    // A guard of this release starts only after the upgrade, so another command has done it meanwhile.
    if control.info()?.is_some() {
        return Ok(());
    }
    // This ends a guard that only lingers.
    control.unmount(IfBusy::Refuse)?;
    let _no_guard = WriterLock::take(worktree)?;
    upgrade::of_worktree(worktree)
}
