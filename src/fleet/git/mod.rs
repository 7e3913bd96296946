//! Git steps that either happen whole or change nothing.

mod advance;
mod carried;
mod checkout;
mod combine;
mod draft;
mod intent;
mod worktree;

pub use advance::recover;
pub use checkout::Checkout;
pub use combine::{Author, Combined};
pub use draft::Draft;
pub use worktree::{Start, add_worktree, copy_submodules};

use crate::error::{Context, Result};
use crate::repo::{Git, ObjectId, refs};
use crate::sys::files;
use std::path::{Path, PathBuf};

/// For commands that need no working tree.
pub fn in_git_dir(git_dir: &Path) -> Git {
    Git::at(git_dir).arg("--git-dir=.")
}

/// The branch that a checkout is on, or that it is rebasing.
pub fn branch_in_use(git_dir: &Path) -> Option<String> {
    let name = refs::branches_in_use(git_dir).into_iter().next()?;
    String::from_utf8(name.short_branch()?.to_vec()).ok().filter(|name| is_branch_name(name))
}

pub fn is_branch_name(name: &str) -> bool {
    !ObjectId::is_valid(name.as_bytes())
        && !matches!(name, "HEAD" | "@")
        && !name.starts_with(['-', '/'])
        && !name.contains("//")
        && !name.contains(char::is_control)
        && git2::Reference::is_valid_name(&format!("refs/heads/{name}"))
}

pub fn commit_of(git: Git, name: &str) -> Result<Option<ObjectId>> {
    git.args(["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")]).optional_id()
}

pub fn count(git: Git) -> Result<usize> {
    git.line()?.parse().context("git printed no number")
}

pub fn lines(git: Git) -> Result<Vec<String>> {
    Ok(git.line()?.lines().map(String::from).collect())
}

/// The paths in which two commits or trees differ. `options` may narrow them.
pub fn differences(git: Git, from: &str, to: &str, options: &[&str]) -> Result<Vec<PathBuf>> {
    git.args(["diff-tree", "-r", "-z", "--name-only", "--no-renames"]).args(options).args([from, to, "--"]).paths()
}

/// A commit of treeguard's own with the files of `content`. It needs no identity and no signing key.
pub fn scratch_commit<'a>(
    git: Git, content: &str, parents: impl IntoIterator<Item = &'a ObjectId>, message: &str,
) -> Result<ObjectId> {
    let git = ["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"].into_iter().fold(git, |git, name| git.env(name, "treeguard"));
    let git = ["GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"].into_iter().fold(git, |git, name| git.env(name, ""));
    git.args(["commit-tree", "-m", message, &format!("{content}^{{tree}}")])
        .args(parents.into_iter().flat_map(|parent| ["-p", parent]))
        .id()
}

/// Paths for a command that was given `-z --stdin`.
pub(super) fn nul_separated<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| files::bytes(path).iter().copied().chain([0])).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn branch_names_are_those_that_git_takes_for_nothing_else() {
        for name in ["a", "fix/login", "BUG-779", "café", "v1.2"] {
            assert!(super::is_branch_name(name), "{name}");
        }
        for name in ["", "-f", "HEAD", "@", "a b", "../x", "/a", "a/", "a//b", ".a", "a.lock", "a\0", "a~1", "@{-1}"] {
            assert!(!super::is_branch_name(name), "{name:?}");
        }
    }
}
