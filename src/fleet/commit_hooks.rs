//! Git's own hooks for a commit that `merge` makes.
//!
//! They may be the worker's code, as husky's are, so they run guarded. Their worktree is a throw-away one in the state in
//! which `git merge` calls them: on the base, with the result staged.

use super::git::{self, Checkout};
use super::{Fleet, Worker};
use crate::error::{Context, Error, Result};
use crate::repo::ObjectId;
use std::ffi::OsStr;

const SCRIPT: &str = r#"set -e
base=$1 theirs=$2 message=$3
git -c core.hooksPath=/dev/null update-ref --no-deref HEAD "$base"
if [ -n "$theirs" ]; then
    echo "$theirs" >"$(git rev-parse --git-path MERGE_HEAD)"
    git hook run --ignore-missing pre-merge-commit
fi
own=$(git rev-parse --git-path MERGE_MSG)
cat "$message" >"$own"
git hook run --ignore-missing commit-msg -- "$own"
cat "$own" >"$message""#;

/// A commit that is about to be made.
pub struct Proposal<'a> {
    pub tree: &'a ObjectId,
    pub base: &'a ObjectId,
    /// `None` for a squash, which is no merge commit.
    pub theirs: Option<&'a ObjectId>,
    pub message: Vec<u8>,
}

/// Returns the message as the hooks have left it.
pub fn run(fleet: &Fleet, worker: &Worker, from: &Checkout, proposal: Proposal) -> Result<Vec<u8>> {
    let Proposal { tree, base, theirs, message } = proposal;
    let events: &[&str] = if theirs.is_some() { &["pre-merge-commit", "commit-msg"] } else { &["commit-msg"] };
    if !has_any(fleet, from, events)? {
        return Ok(message);
    }
    let step = "cannot pass the message to git's hooks";
    let file = tempfile::NamedTempFile::new().context(step)?;
    std::fs::write(&file, message).context(step)?;
    let commit = git::scratch_commit(fleet.git(), tree, [base], "A merge for git's hooks")?;
    let words = ["sh", "-c", SCRIPT, "sh", base, theirs.map_or("", |it| it)].map(OsStr::new);
    if fleet.show(&mut worker.guarded_on(&commit, words.into_iter().chain([file.path().as_os_str()])))? {
        return std::fs::read(&file).context(step);
    }
    Err(Error::refusal(format!("git's {} hook failed, so {} was not merged", events.join(" or "), worker.name))
        .hint("mend the work, give another message with --message, or go without the hooks, with --no-hooks"))
}

/// A relative `core.hooksPath` leads into each checkout, and either side may bring a hook along.
fn has_any(fleet: &Fleet, from: &Checkout, events: &[&str]) -> Result<bool> {
    let defined = from.git().args(["config", "--get-regexp", "^hook[.].*[.]event$"]).answer()?.unwrap_or_default();
    let folder = from.git().args(["config", "-z", "--type=path", "--default=", "core.hooksPath"]).paths()?.pop();
    let folder = folder.unwrap_or_else(|| fleet.repo().common.join("hooks"));
    Ok(events.iter().any(|event| {
        [fleet.repo().home(), &from.path].iter().any(|top| top.join(&folder).join(event).is_file())
            || defined.lines().any(|line| line.ends_with(event))
    }))
}
