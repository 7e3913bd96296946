//! The state of one working tree: main's or a worker's.

use super::{commit_of, nul_separated};
use crate::error::{Error, Result};
use crate::inherit::Record;
use crate::repo::{Git, ObjectId, Place, Worktree, refs};
use crate::sys::files;
use crate::view::ownership;
use crate::words::suggest;
use std::collections::BTreeSet;
use std::path::PathBuf;

pub struct Checkout {
    pub path: PathBuf,
    pub git_dir: PathBuf,
}

/// Files that git keeps while a command waits to be continued.
const UNFINISHED: [(&str, &str); 4] =
    [("rebase-merge", "rebase"), ("rebase-apply/applying", "am"), ("rebase-apply", "rebase"), ("MERGE_HEAD", "merge")];
/// And refs, which are no files with reftable.
const UNFINISHED_REFS: [(&str, &str); 2] = [("CHERRY_PICK_HEAD", "cherry-pick"), ("REVERT_HEAD", "revert")];

impl Checkout {
    pub fn git(&self) -> Git {
        Git::at(&self.path)
    }

    /// Empty for the main checkout.
    pub fn inherited(&self) -> Result<Record> {
        Record::read(&Worktree { path: self.path.clone(), admin: self.git_dir.clone() })
    }

    /// Changed, staged and untracked files, but no inherited one that git does not track, nor a worker's worktree.
    /// An untracked repository ends with a slash.
    pub fn uncommitted(&self) -> Result<Vec<PathBuf>> {
        uncommitted(self.git(), self)
    }

    /// Takes the new files that `tree` lacks out of the index. Returns the other staged changes that it lacks.
    pub fn unstage_all_but(&self, tree: &ObjectId) -> Result<Vec<PathBuf>> {
        let unlike = |tree: &str, filter: &str| {
            let options = ["diff-index", "--cached", "-z", "--name-only", "--no-renames", filter, tree, "--"];
            self.git().args(options).paths().map(BTreeSet::from_iter)
        };
        let head = commit_of(self.git(), "HEAD")?.unwrap_or_else(|| tree.to_owned());
        let added = &unlike(tree, "--diff-filter=A")? & &unlike(&head, "--diff-filter=A")?;
        if !added.is_empty() {
            self.git()
                .args(["update-index", "--force-remove", "-z", "--stdin"])
                .input(&nul_separated(&added))?
                .run()?;
        }
        Ok(Vec::from_iter(&unlike(tree, "--diff-filter=ADMT")? & &unlike(&head, "--diff-filter=ADMT")?))
    }

    /// The git command that is half done here.
    pub fn unfinished(&self) -> Option<&'static str> {
        let by_file = UNFINISHED.into_iter().find(|(file, _)| self.git_dir.join(file).exists());
        let by_ref = || UNFINISHED_REFS.into_iter().find(|(name, _)| refs::own_ref(&self.git_dir, name).is_some());
        let between_steps = || {
            let steps = std::fs::read(self.git_dir.join("sequencer/todo")).ok()?;
            Some(if steps.starts_with(b"revert") { "revert" } else { "cherry-pick" })
        };
        let bisecting = || self.git_dir.join("BISECT_LOG").exists().then_some("bisect");
        by_file.or_else(by_ref).map(|(_, command)| command).or_else(between_steps).or_else(bisecting)
    }

    pub fn must_be_settled(&self) -> Result<()> {
        let Some(command) = self.unfinished() else { return Ok(()) };
        let give_up = if command == "bisect" { "reset" } else { "--abort" };
        Err(Error::refusal(format!("a `git {command}` is in progress in {}", self.path.display())).hint(format!(
            "finish it, or give it up with `{}`",
            suggest("git -C").path(&self.path).word(command).word(give_up)
        )))
    }
}

/// The options overrule every setting that would hide a change.
pub(super) fn uncommitted(git: Git, checkout: &Checkout) -> Result<Vec<PathBuf>> {
    let inherited = checkout.inherited()?;
    let is_a_worker = |path: &[u8]| {
        let place = path.ends_with(b"/").then(|| Place::of(&checkout.path.join(files::path(path))).ok()).flatten();
        place
            .and_then(|it| it.worktree)
            .is_some_and(|it| it.admin != checkout.git_dir && ownership::was_made_by_a_worker(&it))
    };
    let options = ["--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=none"];
    let entries = git.arg("status").args(options).paths()?;
    let path = |entry: &PathBuf| match files::bytes(entry).split_at_checked(3)? {
        (b"?? ", path) if inherited.covers(files::path(path)) || is_a_worker(path) => None,
        (_, path) => Some(files::path(path).to_owned()),
    };
    let mut paths: Vec<PathBuf> = entries.iter().filter_map(path).collect();
    paths.sort();
    paths.dedup();
    Ok(paths)
}
