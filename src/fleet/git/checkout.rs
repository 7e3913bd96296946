//! The state of one working tree: main's or a worker's.

use crate::error::{Error, Result};
use crate::repo::Git;
use crate::sys::files;
use crate::words::quoted;
use std::path::PathBuf;

pub struct Checkout {
    pub path: PathBuf,
    pub git_dir: PathBuf,
}

/// Files that git keeps while a command waits to be continued.
const UNFINISHED: [(&str, &str); 8] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply/applying", "am"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("sequencer", "cherry-pick"),
    ("BISECT_LOG", "bisect"),
];

impl Checkout {
    pub fn git(&self) -> Git {
        Git::at(&self.path)
    }

    /// Changed, staged and untracked files. An untracked repository ends with a slash.
    pub fn uncommitted(&self) -> Result<Vec<PathBuf>> {
        uncommitted(self.git())
    }

    /// The git command that is half done here.
    pub fn unfinished(&self) -> Option<&'static str> {
        UNFINISHED.into_iter().find(|(file, _)| self.git_dir.join(file).exists()).map(|(_, command)| command)
    }

    pub fn must_be_settled(&self) -> Result<()> {
        let Some(command) = self.unfinished() else { return Ok(()) };
        let give_up = if command == "bisect" { "reset" } else { "--abort" };
        Err(Error::refusal(format!("a `git {command}` is in progress in {}", self.path.display()))
            .hint(format!("finish it, or give it up with `git -C {} {command} {give_up}`", quoted(&self.path))))
    }
}

/// The options overrule every setting that would hide a change.
pub(super) fn uncommitted(git: Git) -> Result<Vec<PathBuf>> {
    let options = ["--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=none"];
    let entries = git.arg("status").args(options).paths()?;
    let mut paths: Vec<PathBuf> =
        entries.iter().filter_map(|entry| Some(files::path(files::bytes(entry).get(3..)?).into())).collect();
    paths.sort();
    paths.dedup();
    Ok(paths)
}
