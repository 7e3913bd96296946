//! The work that would go with a worker.

use super::nested::{self, Nested};
use crate::error::{Context, Error, Result};
use crate::fleet::anchors;
use crate::fleet::bases;
use crate::fleet::describe::some;
use crate::fleet::git::{self, Combined, Draft, commit_of};
use crate::fleet::upstream::Upstream;
use crate::fleet::{Fleet, Worker};
use crate::repo::ObjectId;
use crate::words::{count, suggest};
use std::path::PathBuf;

#[derive(Default)]
pub struct UnsavedWork {
    pub uncommitted: Vec<PathBuf>,
    unfinished: Option<&'static str>,
    unmerged: usize,
    pub stashes: Vec<ObjectId>,
    /// Commits that only this worktree leads to.
    pub strays: Vec<ObjectId>,
    /// Submodules and other repositories in it that hold work of their own.
    pub repositories: Vec<PathBuf>,
    /// No work, but not to be deleted outright.
    pub ignored: Vec<PathBuf>,
}

pub(super) fn unsaved_work(fleet: &Fleet, worker: &Worker) -> Result<UnsavedWork> {
    let mut unsaved_work = UnsavedWork { unmerged: unmerged(fleet, worker)?, ..UnsavedWork::default() };
    if let Ok(checkout) = worker.checkout() {
        unsaved_work.uncommitted = Draft::of(&checkout)?.uncommitted()?;
        unsaved_work.unfinished = checkout.unfinished();
        // A policy that cannot be read spares no folder, so more is kept.
        let mut passed_over = fleet.settings().unwrap_or_default().native;
        passed_over.extend(checkout.inherited()?.copies().map(|(root, _)| root.to_owned()));
        let mut found = Nested::default();
        nested::survey(&checkout.path, "".as_ref(), &passed_over.into_iter().collect(), &mut found)?;
        (unsaved_work.ignored, unsaved_work.repositories) = (found.ignored, found.repositories);
    } else if worker.worktree.admin.join("index").exists() {
        unsaved_work.uncommitted = worker.git().args(["diff", "--cached", "--name-only", "-z"]).paths()?;
    }
    unsaved_work
        .repositories
        .extend(nested::unpushed_modules(&worker.worktree.admin).context("cannot read its submodules")?);
    unsaved_work.repositories.sort();
    unsaved_work.repositories.dedup();
    unsaved_work.stashes = anchors::stashes(fleet, worker)?;
    for file in ["MERGE_AUTOSTASH", "rebase-merge/autostash", "rebase-apply/autostash"] {
        unsaved_work.stashes.extend(noted_commit(worker, file)?);
    }
    unsaved_work.strays = strays(fleet, worker)?;
    Ok(unsaved_work)
}

fn unmerged(fleet: &Fleet, worker: &Worker) -> Result<usize> {
    let Some(head) = commit_of(worker.git(), "HEAD")? else { return Ok(0) };
    let record = worker.record()?;
    let branch = worker.branch();
    let beyond = || fleet.git().args(["rev-list", "--count", &head, "--not"]);
    if bases::trunk(fleet)?.is_none() && record.base.is_none() {
        return git::count(beyond().args(["--tags", "--remotes"]));
    }
    let standing = bases::standing(fleet, worker, None)?;
    let anywhere = ["--branches", "--tags", "--remotes"].into_iter().filter(|_| branch.is_none());
    let upstream = Upstream::of(fleet, &standing.base)?.map(|it| it.tips(worker)).unwrap_or_default();
    let merged = standing.merged().chain(&upstream).chain(&record.published_start);
    let count = git::count(beyond().args(merged).args(anywhere))?;
    let Some(checkout) = worker.checkout().ok().filter(|_| count > 0 && branch.is_some()) else { return Ok(count) };
    // After a squash or a rebase made elsewhere, the base has its changes but not its commits. Its branch then stays.
    for tip in [&standing.base_tip].into_iter().chain(&upstream) {
        if let Ok(Combined::Clean(tree)) = checkout.merged_tree(tip, &head)
            && git::differences(fleet.git(), tip, &tree, &[])?.is_empty()
            && !git::differences(fleet.git(), &bases::fork_past(fleet, &standing, &upstream)?, &head, &[])?.is_empty()
        {
            return Ok(0);
        }
    }
    Ok(count.min(standing.ahead))
}

fn strays(fleet: &Fleet, worker: &Worker) -> Result<Vec<ObjectId>> {
    let mut found = worker.git().args(["for-each-ref", "--format=%(objectname)", "refs/worktree"]).ids()?;
    for file in ["rebase-merge/orig-head", "rebase-apply/orig-head", "MERGE_HEAD"] {
        found.extend(noted_commit(worker, file)?);
    }
    let reflog = worker.git().args(["log", "--walk-reflogs", "--no-show-signature", "--format=%gs", "HEAD", "--"]);
    found.extend(left_behind(&git::lines(reflog).unwrap_or_default()));
    found.sort();
    found.dedup();
    let mut reaching = Vec::from_iter(commit_of(worker.git(), "HEAD")?);
    reaching.extend(anchors::private_refs(fleet, worker)?);
    let mut strays = Vec::new();
    for commit in found {
        let only_here = fleet.git().args(["rev-list", "-1", &commit, "--not", "--branches", "--tags", "--remotes"]);
        if commit_of(fleet.git(), &commit)?.is_some() && !only_here.args(&reaching).run()?.is_empty() {
            strays.push(commit);
        }
    }
    Ok(strays)
}

fn noted_commit(worker: &Worker, file: &str) -> Result<Option<ObjectId>> {
    let text = std::fs::read_to_string(worker.worktree.admin.join(file)).unwrap_or_default();
    Ok(text.lines().next().map(|name| commit_of(worker.git(), name)).transpose()?.flatten())
}

/// From a reflog's messages, the commits that a detached `HEAD` was left on.
///
/// A checkout names the branch that it leaves, or else the commit. Git reads that itself for `@{-1}`, so it is never
/// translated.
fn left_behind(reflog: &[String]) -> impl Iterator<Item = ObjectId> {
    let left = |line: &String| ObjectId::parse(line.strip_prefix("checkout: moving from ")?.split_once(' ')?.0);
    reflog.iter().filter_map(left)
}

impl UnsavedWork {
    pub fn is_empty(&self) -> bool {
        self.described().is_empty()
    }

    pub fn must_be_empty(&self, worker: &Worker) -> Result<()> {
        let described = self.described();
        let [diff, remove] = ["treeguard diff", "treeguard remove --force"].map(|it| suggest(it).worker(&worker.name));
        if described.is_empty() {
            return Ok(());
        }
        Err(Error::refusal(format!("{} holds work: {}", worker.name, described.join("; ")))
            .hint(format!("see it with `{diff}`; `{remove}` saves it first")))
    }

    fn described(&self) -> Vec<String> {
        let kinds = [
            (self.unmerged > 0).then(|| count(self.unmerged, "unmerged commit")),
            (!self.uncommitted.is_empty()).then(|| some(&self.uncommitted, "uncommitted file")),
            self.unfinished.map(|command| format!("a `git {command}` in progress")),
            (!self.stashes.is_empty()).then(|| count(self.stashes.len(), "stashed change")),
            (!self.strays.is_empty()).then(|| format!("{} on no branch", count(self.strays.len(), "commit"))),
            (!self.repositories.is_empty())
                .then(|| format!("{} with unpushed work", some(&self.repositories, "inner checkout"))),
        ];
        kinds.into_iter().flatten().collect()
    }
}
