//! Brings a worker up to date with its base.

use super::bases::Standing;
use super::git::{self, Checkout, Combined};
use super::locks::Lock;
use super::{Fleet, Worker, describe};
use crate::error::{Error, Result};
use crate::fleet::bases::Bases;
use crate::fleet::locks::Locks;
use crate::interrupt;
use crate::repo::ObjectId;
use crate::words::quoted;
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Synced {
    pub worker: String,
    pub base: String,
    pub result: SyncResult,
    pub head: ObjectId,
    /// The remote that the branch went to.
    pub pushed: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SyncResult {
    UpToDate,
    Rebased,
    /// Its history has merges, and a rebase would drop what was settled in them.
    Merged,
}

pub struct Syncer<'a> {
    fleet: &'a Fleet<'a>,
    locks: Locks<'a>,
    bases: Bases<'a>,
}

impl<'a> Syncer<'a> {
    pub fn new(fleet: &'a Fleet<'a>) -> Self {
        Self { fleet, locks: Locks::new(fleet), bases: Bases::new(fleet) }
    }

    pub fn sync(&self, worker: &Worker, push: bool) -> Result<Synced> {
        let _locked = self.locks.acquire(Lock::Worker(worker))?;
        let checkout = worker.checkout()?;
        checkout.must_be_settled()?;
        let destination = push.then(|| self.push_destination(worker)).transpose()?;
        let standing = self.bases.standing(worker, None)?;
        let old = self.bases.shared_head(worker, &standing)?;
        let (result, head) = match standing.behind {
            0 => (SyncResult::UpToDate, old.to_owned()),
            _ => self.caught_up(worker, &checkout, &standing, old)?,
        };
        if head != *old {
            interrupt::check()?;
            checkout.advance(&worker.reference(), old, &head, &format!("treeguard sync: onto {}", standing.base))?;
            if let Some(branch) = worker.branch().filter(|_| result == SyncResult::Rebased) {
                self.bases.tell_followers(&branch, old, &head)?;
            }
        }
        if let Some((remote, branch)) = &destination {
            self.push(worker, remote, branch)?;
        }
        let pushed = destination.map(|(remote, _)| remote);
        Ok(Synced { worker: worker.name.clone(), base: standing.base, result, head, pushed })
    }

    fn caught_up(
        &self, worker: &Worker, checkout: &Checkout, standing: &Standing, head: &ObjectId,
    ) -> Result<(SyncResult, ObjectId)> {
        let own =
            |options: &[&str]| self.fleet.git().arg("rev-list").args(options).arg("--not").args(standing.known()).ids();
        let (result, verb, combined) = if own(&["--merges", "-1", head])?.is_empty() {
            // As in git's own rebase, a commit whose patch the base has already is left out.
            let range = format!("{}...{head}", standing.base_tip);
            let commits = own(&["--reverse", "--topo-order", "--cherry-pick", "--right-only", &range])?;
            (SyncResult::Rebased, "rebase", checkout.replayed(&commits, &standing.base_tip)?)
        } else {
            let combined = match checkout.merged_tree(head, &self.bases.base_with_landed(standing)?)? {
                Combined::Clean(tree) => Combined::Clean(standing.merge_into(checkout, head, &tree)?),
                conflict => conflict,
            };
            (SyncResult::Merged, "merge", combined)
        };
        match combined {
            Combined::Clean(commit) => Ok((result, commit)),
            Combined::Conflict(paths) => Err(conflict(worker, standing, verb, &paths)),
        }
    }

    /// The remote, and the branch.
    fn push_destination(&self, worker: &Worker) -> Result<(String, String)> {
        let branch = worker.branch().ok_or_else(|| {
            Error::refusal(format!("{} is on no branch, so there is none to push", worker.name))
                .hint("make one there with `git switch -c NAME`")
        })?;
        let remotes = git::lines(self.fleet.git().arg("remote"))?;
        let mut choices = Vec::new();
        for key in
            [format!("branch.{branch}.pushRemote"), "remote.pushDefault".into(), format!("branch.{branch}.remote")]
        {
            choices.extend(worker.git().args(["config", &key]).answer()?);
        }
        let only = remotes.first().filter(|_| remotes.len() == 1).cloned();
        match choices.into_iter().chain(["origin".into()]).chain(only).find(|remote| remotes.contains(remote)) {
            Some(remote) => Ok((remote, branch)),
            None => Err(Error::new("there is no remote to push to").hint("add `origin`, or set remote.pushDefault")),
        }
    }

    /// Guarded, like every hook that runs in a worktree. It replaces only commits that this branch once had.
    fn push(&self, worker: &Worker, remote: &str, branch: &str) -> Result<()> {
        let refspec = format!("refs/heads/{branch}:refs/heads/{branch}");
        let words =
            ["git", "push", "--set-upstream", "--force-with-lease", "--force-if-includes", "--", remote, &refspec];
        if self.fleet.show(&mut worker.guarded(words))? {
            return Ok(());
        }
        Err(Error::refusal(format!("{} is up to date with its base, but the push to {remote} failed", worker.name))
            .hint("if somebody else has pushed to the branch, pull their commits in the worktree first"))
    }
}

/// `verb` is the git command with which to meet the conflict in the worktree.
pub(super) fn conflict(worker: &Worker, standing: &Standing, verb: &str, paths: &[std::path::PathBuf]) -> Error {
    let (name, base) = (&worker.name, &standing.base);
    let step = match standing.landed.last() {
        Some(landed) if verb == "rebase" => format!("git rebase --onto {} {landed}", quoted(base)),
        _ => format!("git {verb} {}", quoted(base)),
    };
    Error::refusal(format!("{name} conflicts with {base}, so nothing was changed:{}", describe::listed(paths)))
        .hint(format!("settle it with `{step}` in the worktree; `treeguard attach {}` takes you there", quoted(name)))
}
