//! Asks to hear when a worktree is added, moved or removed.

use crate::repo::{Repo, Worktree};
use crate::sys::files;
use crate::view::cache::{Inotify, Listener};
use rustix::fs::inotify::WatchFlags;
use std::path::Path;

/// Returns false if some such change would go unheard, so that the caller must look for itself.
pub fn watch_worktrees(inotify: &Inotify, repo: &Repo, worktree: &Worktree) -> bool {
    let (list, watch) =
        (repo.common.join("worktrees"), |path: &Path, events| inotify.add(Listener::Worktrees, path, events));
    let mut reliable = watch(&list, WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE).is_ok();
    // A folder that is held open reports its removal only to its parent.
    reliable &= worktree.path.parent().is_some_and(|parent| watch(parent, WatchFlags::DELETE).is_ok());
    // A move of any folder above a checkout moves that too. One that the user cannot read is not the user's to move.
    let above = [&*worktree.path, &repo.common, repo.home()].into_iter().flat_map(Path::ancestors);
    for folder in above.filter(|folder| rustix::fs::access(*folder, rustix::fs::Access::READ_OK).is_ok()) {
        reliable &= watch(folder, WatchFlags::MOVE_SELF).is_ok();
    }
    let Ok(admins) = files::children(&list) else { return false };
    for admin in admins.iter().filter(|admin| admin.is_dir()) {
        // Git writes `gitdir` just after it has made the folder, and again for `git worktree move`.
        let gitdir = admin.join("gitdir");
        let events = WatchFlags::CLOSE_WRITE | WatchFlags::DELETE_SELF;
        reliable &= match watch(&gitdir, events) {
            Ok(None) => watch(admin, WatchFlags::CREATE).is_ok() && watch(&gitdir, events).is_ok(),
            added => added.is_ok(),
        };
    }
    reliable
}
