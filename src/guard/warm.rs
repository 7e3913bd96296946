//! Has the kernel learn a worktree in the background, so that the first `git status` finds it cached.

use crate::sys::Stat;
use ignore::{WalkBuilder, WalkState};
use std::path::{Path, PathBuf};

/// Asks what git would ask, and no more. It must run inside the guard.
pub fn walk(top: &Path) {
    let mut walk = WalkBuilder::new(top);
    walk.standard_filters(false).git_ignore(true).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
    // With two callers, the guard never waits for the next request.
    walk.threads(2).build_parallel().run(|| {
        let mut listed: Option<PathBuf> = None;
        Box::new(move |entry| {
            // Listing a folder brings its files' attributes along, but marks its own time of access as unknown.
            if let Some(folder) = listed.take() {
                let _ = (Stat::of_path(&folder), Stat::of_path(&folder.join(".gitignore")));
            }
            listed = entry
                .ok()
                .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_dir()))
                .map(ignore::DirEntry::into_path);
            WalkState::Continue
        })
    });
}
