//! Adds a worktree, with its files.

use crate::error::{Context, Result};
use crate::repo::{Git, Place, Repo, Worktree};
use crate::sys::files;
use std::path::{Path, PathBuf};

pub enum Start<'a> {
    Branch(&'a str),
    /// On a detached `HEAD`, and with no hook run.
    Throwaway(&'a str),
    /// On a branch, or else detached at a commit. It has no files and no index, and no hook is run.
    Empty(&'a str),
}

pub fn add_worktree(repo: &Repo, path: &Path, start: Start) -> Result<Worktree> {
    let (option, name) = match start {
        Start::Branch(name) => (None, name),
        Start::Empty(name) => (Some("--no-checkout"), name),
        Start::Throwaway(commit) => (Some("--detach"), commit),
    };
    let prepared = |git: Git| if matches!(start, Start::Branch(_)) { git } else { git.without_hooks() };
    // git-crypt looks for its keys in the worktree's own git folder, so they must be there before the files are.
    let keys = Some(repo.common.join("git-crypt")).filter(|keys| keys.is_dir());
    let options = option.into_iter().chain(keys.as_ref().map(|_| "--no-checkout"));
    prepared(repo.git_at(repo.home()))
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
            prepared(Git::at(path)).args(["checkout", "--quiet", "--force"]).run()?;
        }
    }
    Ok(worktree)
}

/// Gives a throw-away checkout the submodules that any of `others` has checked out, with no use of the network.
/// Returns those whose commit none of them has.
pub fn copy_submodules(top: &Path, others: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut lacking = Vec::new();
    if !top.join(".gitmodules").exists() {
        return Ok(lacking);
    }
    for entry in Git::at(top).args(["ls-files", "--stage", "-z"]).paths()? {
        let Some(gitlink) = files::bytes(&entry).strip_prefix(b"160000 ") else { continue };
        let Some(tab) = memchr::memchr(b'\t', gitlink) else { continue };
        let commit = String::from_utf8_lossy(&gitlink[..tab.saturating_sub(2)]);
        let rel = files::path(&gitlink[tab + 1..]);
        let sources = Vec::from_iter(others.iter().map(|other| other.join(rel)).filter(|it| it.join(".git").exists()));
        let has_it = |source: &&PathBuf| Git::at(source).args(["cat-file", "-e", &commit]).run().is_ok();
        let place = top.join(rel);
        if let Some(source) = sources.iter().find(has_it) {
            let clone = ["clone", "--quiet", "--shared", "--no-checkout", "--"];
            Git::at(top).without_hooks().args(clone).arg(source).arg(&place).run()?;
            Git::at(&place).without_hooks().args(["checkout", "--quiet", "--detach", &commit]).run()?;
            lacking.extend(copy_submodules(&place, &sources)?.iter().map(|inner| rel.join(inner)));
        } else if !sources.is_empty() {
            lacking.push(rel.to_owned());
        }
    }
    Ok(lacking)
}
