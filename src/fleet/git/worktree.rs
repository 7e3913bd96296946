//! Adds a worktree, with its files.

use crate::error::{Context, Result};
use crate::repo::{Git, Place, Repo, Worktree};
use std::path::Path;

pub enum Start<'a> {
    Branch(&'a str),
    /// On a detached `HEAD`, and with no hook run.
    Throwaway(&'a str),
    /// On a branch, or else detached at a commit. It has no files and no index, and no hook is run.
    Empty(&'a str),
}

pub fn add_worktree(repo: &Repo, path: &Path, start: Start) -> Result<Worktree> {
    let (settings, option, name): (&[&str], _, _) = match start {
        Start::Branch(name) => (&[], None, name),
        Start::Empty(name) => (&["-c", "core.hooksPath=/dev/null"], Some("--no-checkout"), name),
        Start::Throwaway(commit) => (&["-c", "core.hooksPath=/dev/null"], Some("--detach"), commit),
    };
    // git-crypt looks for its keys in the worktree's own git folder, so they must be there before the files are.
    let keys = Some(repo.common.join("git-crypt")).filter(|keys| keys.is_dir());
    let options = option.into_iter().chain(keys.as_ref().map(|_| "--no-checkout"));
    repo.git_at(repo.home())
        .args(settings)
        .args(["worktree", "add", "--quiet"])
        .args(options)
        .arg("--")
        .arg(path)
        .arg(name)
        .run()?;
    let worktree = Place::of(path)?.linked_worktree()?.clone();
    if let Some(keys) = keys {
        std::os::unix::fs::symlink(keys, worktree.admin.join("git-crypt")).context("cannot link git-crypt's keys")?;
        if !matches!(start, Start::Empty(_)) {
            Git::at(path).args(settings).args(["checkout", "--quiet", "--force"]).run()?;
        }
    }
    Ok(worktree)
}
