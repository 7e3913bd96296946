//! The folder in which copies are built, so that the worktree never holds half of one.

use super::Record;
use crate::error::{Context, Result};
use crate::repo::Worktree;
use crate::sys::raw::{self, Signals};
use crate::sys::{RootedPath, files};
use std::fs;
use std::path::PathBuf;

/// It goes, with all that it still holds, when this is dropped. Until then an interrupt waits.
pub struct Draft {
    pub top: RootedPath,
    held: Signals,
    mask: Signals,
}

/// In the worktree, and in its state folder.
fn places(worktree: &Worktree) -> [PathBuf; 2] {
    [worktree.path.join(".treeguard-draft"), Record::dir(worktree).join("draft")]
}

impl Draft {
    pub fn new(worktree: &Worktree) -> Result<Self> {
        let [near, aside] = places(worktree);
        let make = || {
            files::make_private_dir(&Record::dir(worktree))?;
            // Made in the worktree, it passes that folder's group and default ACL on.
            files::make_private_dir(&near)?;
            match fs::rename(&near, &aside) {
                Ok(()) => RootedPath::root(&aside),
                // The state folder is on another disk.
                Err(_) => fs::write(near.join(".gitignore"), "*\n").and_then(|()| RootedPath::root(&near)),
            }
        };
        let held =
            Signals::of([libc::SIGINT, libc::SIGTERM, libc::SIGHUP].into_iter().filter(|&it| !raw::is_ignored(it)));
        let mask = held.block();
        let top = make().context(format_args!("cannot make {}", near.display())).inspect_err(|_| {
            Self::sweep(worktree);
            mask.set_mask();
        })?;
        Ok(Self { top, held, mask })
    }

    /// Removes what a start that was killed has left.
    pub fn sweep(worktree: &Worktree) {
        for place in &places(worktree) {
            let _ = files::remove_tree(place);
        }
    }

    pub fn is_interrupted(&self) -> bool {
        self.held.any_pending()
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = files::remove_tree(&self.top.path());
        self.mask.set_mask();
    }
}
