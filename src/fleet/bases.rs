//! Where a worker's commits stand against its base.

use super::git::{self, Author, Checkout, Combined, commit_of};
use super::record::{Landed, Record};
use super::{Fleet, Worker};
use crate::error::{Error, Result};
use crate::repo::ObjectId;

/// How far back a base's reflog is searched for the commit that a worker started from.
const EARLIER_TIPS: &str = "--max-count=500";

pub struct Standing {
    /// `None` before the branch's first commit.
    pub head: Option<ObjectId>,
    pub base: String,
    pub base_tip: ObjectId,
    /// Commits of the worker that are in the base under other IDs, as after a squash.
    pub landed: Vec<ObjectId>,
    /// What the worker took from its base before that was amended or rebased. It is not to be carried along.
    rewritten: Option<ObjectId>,
    pub ahead: usize,
    pub behind: usize,
}

/// The branch that workers start from and return to, unless told otherwise.
pub(super) fn trunk(fleet: &Fleet) -> Result<Option<String>> {
    let remote = || fleet.git().args(["symbolic-ref", "-q", "refs/remotes/origin/HEAD"]).answer().ok().flatten();
    let remote = std::iter::once_with(|| Some(remote()?.strip_prefix("refs/remotes/origin/")?.to_owned())).flatten();
    let usual = ["main", "master"].map(String::from);
    for branch in git::branch_in_use(&fleet.repo().common).into_iter().chain(remote).chain(usual) {
        if tip_of(fleet, &branch)?.is_some() {
            return Ok(Some(branch));
        }
    }
    Ok(None)
}

pub(super) fn tip_of(fleet: &Fleet, branch: &str) -> Result<Option<ObjectId>> {
    commit_of(fleet.git(), &format!("refs/heads/{branch}"))
}

/// Against `base` if one is given, else the one on record, else the trunk.
pub(super) fn standing(fleet: &Fleet, worker: &Worker, base: Option<&str>) -> Result<Standing> {
    let (base, base_tip) = choose(fleet, base, worker.record()?.base.as_deref())?;
    standing_against(fleet, worker, &base, base.clone(), base_tip)
}

/// `base` is the local `branch`, or its upstream.
pub(super) fn standing_against(
    fleet: &Fleet, worker: &Worker, branch: &str, base: String, base_tip: ObjectId,
) -> Result<Standing> {
    let record = worker.record()?;
    let head = commit_of(worker.git(), "HEAD")?;
    let mut landed = Vec::new();
    let taken = record.stacked_on.filter(|_| record.base.as_ref() == Some(&base));
    let rewritten = if_rewritten(fleet, taken, &base_tip, "%at %ae")?;
    for entry in record.landed {
        if holds(fleet, &base_tip, &entry.result)? && commit_of(fleet.git(), &entry.tip)?.is_some() {
            landed.push(entry.tip);
        }
    }
    let mut standing = Standing { head, base, base_tip, landed, rewritten, ahead: 0, behind: 0 };
    let Some(head) = standing.head.clone() else { return Ok(standing) };
    let only_in = |tip: &ObjectId| fleet.git().args(["rev-list", "--count", tip, "--not"]);
    standing.ahead = git::count(only_in(&head).args(standing.known()))?;
    standing.behind = git::count(only_in(&standing.base_tip).arg(&head))?;
    if standing.ahead > 0 && standing.behind > 0 && standing.rewritten.is_none() {
        // As after `git pull --rebase`. The worker's merged commits may be among these, so a version keeps its subject too.
        standing.rewritten = if_rewritten(fleet, fork_point(fleet, branch, &head)?, &standing.base_tip, "%at %ae %s")?;
        if standing.is_rewritten() {
            standing.ahead = git::count(only_in(&head).args(standing.known()))?;
        }
    }
    Ok(standing)
}

/// The latest commit of `head` that the branch has ever had. Git's own `--fork-point` misses one that was merged in.
fn fork_point(fleet: &Fleet, branch: &str, head: &ObjectId) -> Result<Option<ObjectId>> {
    let reflog = ["rev-list", "--walk-reflogs", EARLIER_TIPS, &format!("refs/heads/{branch}"), "--"];
    match fleet.git().args(reflog).ids()? {
        tips if tips.is_empty() => Ok(None),
        tips => fleet.git().args(["merge-base", head]).args(tips).optional_id(),
    }
}

/// `old`, if `new` lacks commits of it and has another version of each: one with the same patch, or the same `traits`.
fn if_rewritten(fleet: &Fleet, old: Option<ObjectId>, new: &ObjectId, traits: &str) -> Result<Option<ObjectId>> {
    let Some(old) = old else { return Ok(None) };
    if commit_of(fleet.git(), &old)?.is_none() || holds(fleet, new, &old)? {
        return Ok(None);
    }
    let options = ["rev-list", "--no-commit-header", "--no-merges", "--cherry-mark", "--left-right"];
    let range = [format!("--format=%m{traits}"), format!("{old}...{new}")];
    let commits = git::lines(fleet.git().args(options).args(range))?;
    let marked = |mark| commits.iter().filter_map(move |commit| commit.strip_prefix(mark));
    let mut gained = Vec::from_iter(marked('>'));
    let has_version = |lost| gained.iter().position(|it| *it == lost).map(|at| gained.swap_remove(at)).is_some();
    let lacks_any = marked('<').chain(marked('=')).next().is_some();
    Ok((lacks_any && marked('<').all(has_version)).then_some(old))
}

fn choose(fleet: &Fleet, wanted: Option<&str>, recorded: Option<&str>) -> Result<(String, ObjectId)> {
    let with_tip = |branch: &str| tip_of(fleet, branch).map(|tip| tip.map(|tip| (branch.to_owned(), tip)));
    if let Some(branch) = wanted {
        return with_tip(branch)?.filter(|_| git::is_branch_name(branch)).ok_or_else(|| {
            Error::new(format!("there is no branch `{branch}`")).hint("name one that `git branch` lists")
        });
    }
    if let Some(found) = recorded.map(with_tip).transpose()?.flatten() {
        return Ok(found);
    }
    trunk(fleet)?.as_deref().map(with_tip).transpose()?.flatten().ok_or_else(|| {
        Error::new("there is no branch to compare the worker with")
            .hint("check a branch out in the main checkout; in a bare repository, point HEAD at one")
    })
}

/// Tells the workers that build on `branch` that its history up to `old` now stands as `new`.
pub(super) fn tell_followers(fleet: &Fleet, branch: &str, old: &ObjectId, new: &ObjectId) -> Result<()> {
    for follower in followers(fleet, branch)? {
        let mut landed = follower.record()?.landed;
        for entry in &mut landed {
            if holds(fleet, old, &entry.result)? {
                entry.result = new.to_owned();
            }
        }
        landed.push(Landed { tip: old.to_owned(), result: new.to_owned() });
        Record::update(&follower.worktree, |record| record.landed = landed)?;
    }
    Ok(())
}

/// The workers whose base is `branch`.
pub(super) fn followers(fleet: &Fleet, branch: &str) -> Result<Vec<Worker>> {
    let follows = |worker: &Worker| worker.record().is_ok_and(|record| record.base.as_deref() == Some(branch));
    Ok(fleet.workers()?.into_iter().filter(follows).collect())
}

/// Whether `commit` is in the history of `tip`.
pub(super) fn holds(fleet: &Fleet, tip: &ObjectId, commit: &ObjectId) -> Result<bool> {
    Ok(commit_of(fleet.git(), commit)?.is_some()
        && fleet.git().args(["merge-base", "--is-ancestor", commit, tip]).answer()?.is_some())
}

/// The commit from which the worker's unmerged work starts; the empty tree if it shares none with its base.
pub(super) fn fork(fleet: &Fleet, standing: &Standing) -> Result<ObjectId> {
    fork_past(fleet, standing, &[])
}

/// As `fork`, with the history of `tips` taken for merged too.
pub(super) fn fork_past(fleet: &Fleet, standing: &Standing, tips: &[ObjectId]) -> Result<ObjectId> {
    let shared = |head| fleet.git().args(["merge-base", head]).args(standing.known()).args(tips).optional_id();
    match standing.head.as_deref().map(shared).transpose()?.flatten() {
        Some(commit) => Ok(commit),
        None => fleet.git().args(["hash-object", "-t", "tree", "/dev/null"]).id(),
    }
}

/// The worker's commit, provided that it shares history with its base.
pub(super) fn shared_head<'s>(fleet: &Fleet, worker: &Worker, standing: &'s Standing) -> Result<&'s ObjectId> {
    match &standing.head {
        Some(head) if fleet.git().args(["merge-base", head, &standing.base_tip]).answer()?.is_some() => Ok(head),
        _ => Err(Error::refusal(format!("{} shares no history with {}", worker.name, standing.base))
            .hint("in a shallow clone, fetch more with `git fetch --unshallow`")),
    }
}

/// A commit with the base's files whose history also has what has landed, for git to merge against.
pub(super) fn base_with_landed(fleet: &Fleet, standing: &Standing) -> Result<ObjectId> {
    if standing.known().count() == 1 {
        return Ok(standing.base_tip.clone());
    }
    git::scratch_commit(fleet.git(), &standing.base_tip, standing.known(), "The base, with what has landed")
}

impl Standing {
    /// A commit with these files that merges the base into `head`.
    pub fn merge_into(&self, at: &Checkout, head: &ObjectId, tree: &str) -> Result<ObjectId> {
        let message = format!("Merge branch '{}'\n", self.base);
        at.commit(tree, &[head, &self.base_tip], message.as_bytes(), Author::User)
    }

    pub fn is_rewritten(&self) -> bool {
        self.rewritten.is_some()
    }

    /// The worker's commits as they would be on the base's tip. `None` if it has merges, since what they settled would go.
    pub fn rebased(&self, at: &Checkout, head: &ObjectId) -> Result<Option<Combined>> {
        let listed = |options: &[&str]| at.git().arg("rev-list").args(options).arg("--not");
        if !listed(&["--merges", "-1", head]).args(self.known()).ids()?.is_empty() {
            return Ok(None);
        }
        // As in git's own rebase, a commit whose patch the base has is left out. Git must see the base's side to tell.
        let range = format!("{}...{head}", self.base_tip);
        let own = listed(&["--reverse", "--topo-order", "--cherry-pick", "--right-only", &range]);
        at.replayed(&own.args(self.known().skip(1)).ids()?, &self.base_tip).map(Some)
    }

    /// The tips of all the history that the base has.
    pub fn known(&self) -> impl Iterator<Item = &ObjectId> {
        self.merged().chain(&self.rewritten)
    }

    /// As `known`, without what is only inferred. Nothing is deleted on the strength of that.
    pub fn merged(&self) -> impl Iterator<Item = &ObjectId> {
        [&self.base_tip].into_iter().chain(&self.landed)
    }
}
