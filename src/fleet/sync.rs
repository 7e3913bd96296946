//! Brings a worker up to date with its base.

use super::bases::Standing;
use super::git::{self, Checkout, Combined, differences};
use super::locks::Lock;
use super::push::Destination;
use super::record::Record;
use super::upstream::Upstream;
use super::{Fleet, Worker, describe};
use crate::error::{Error, Result};
use crate::fleet::bases;
use crate::fleet::locks;
use crate::guard::HistoryClient;
use crate::history::{Area, Key};
use crate::interrupt;
use crate::repo::ObjectId;
use crate::words::{count, suggest};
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

#[derive(Clone, Copy)]
pub struct SyncOptions {
    pub fetch: bool,
    pub push: bool,
}

pub struct Syncer<'a> {
    fleet: &'a Fleet<'a>,
    /// The remotes that it has fetched from.
    fetched: Vec<String>,
}

impl<'a> Syncer<'a> {
    pub fn new(fleet: &'a Fleet<'a>) -> Self {
        Self { fleet, fetched: Vec::new() }
    }

    pub fn sync(&mut self, worker: &Worker, SyncOptions { fetch, push }: SyncOptions) -> Result<Synced> {
        let _locked = locks::acquire(self.fleet, Lock::Worker(worker))?;
        let checkout = worker.checkout()?;
        checkout.must_be_settled()?;
        self.fleet.must_own_its_branch(worker)?;
        let destination = push.then(|| Destination::of(worker)).transpose()?;
        let standing = bases::standing(self.fleet, worker, None)?;
        let standing = if fetch { self.fetched(worker, standing)? } else { standing };
        let old = bases::shared_head(self.fleet, worker, &standing)?;
        let (result, head) = match standing.behind {
            0 => (SyncResult::UpToDate, old.to_owned()),
            _ => self.caught_up(worker, &checkout, &standing, old)?,
        };
        if head != *old {
            interrupt::check()?;
            let history_client = HistoryClient::open(self.fleet.repo(), &worker.worktree)?;
            let reference = worker.reference();
            let files = differences(checkout.git(), old, &head, &["--ignore-submodules=all"])?;
            let keys = files.iter().map(|path| Key::new(Area::Worktree, path));
            history_client.record("treeguard sync", keys.chain([Key::own_index(), Key::of_ref(&reference)]), || {
                checkout.advance_carrying(&reference, old, &head, &format!("treeguard sync: onto {}", standing.base))
            })?;
            if let Some(branch) = worker.branch().filter(|_| result == SyncResult::Rebased) {
                bases::tell_followers(self.fleet, &branch, old, &head)?;
            }
        }
        if let Some(taken) = worker.record()?.stacked_on {
            // Once the base has any of the worker's own commits, the two can no longer be told apart.
            let is_apart = bases::holds(
                self.fleet,
                &taken,
                &self.fleet.git().args(["merge-base", old, &standing.base_tip]).id()?,
            )?;
            Record::update(&worker.worktree, |record| record.stacked_on = is_apart.then(|| standing.base_tip.clone()))?;
        }
        if let Some(destination) = &destination {
            destination.push(self.fleet, worker)?;
            self.mention_what_was_pushed(worker, &checkout, &standing);
        }
        let pushed = destination.map(|destination| destination.remote);
        Ok(Synced { worker: worker.name.clone(), base: standing.base, result, head, pushed })
    }

    /// A pull request may hold less than the worktree, or more than the worker's work.
    fn mention_what_was_pushed(&self, worker: &Worker, checkout: &Checkout, standing: &Standing) {
        let name = &worker.name;
        let base = &standing.base;
        let user = self.fleet.user();
        if let Some(left) = checkout.uncommitted().ok().filter(|paths| !paths.is_empty()) {
            user.warn(&format!("the push of {name} lacks {}", describe::some(&left, "uncommitted file")));
        }
        if let Ok(Some(upstream)) = Upstream::of(self.fleet, base)
            && let unpushed = self.fleet.git().args(["rev-list", "--count", &standing.base_tip, "--not"])
            && let Ok(commits @ 1..) = git::count(unpushed.args(upstream.tips(worker)))
        {
            let commits = count(commits, "commit");
            user.warn(&format!("the push of {name} includes {commits} of {base} that {} lacks", upstream.name));
        }
    }

    fn caught_up(
        &self, worker: &Worker, checkout: &Checkout, standing: &Standing, head: &ObjectId,
    ) -> Result<(SyncResult, ObjectId)> {
        let (result, verb, combined) = if let Some(rebased) = standing.rebased(checkout, head)? {
            (SyncResult::Rebased, "rebase", rebased)
        } else {
            let combined = match checkout.merged_tree(head, &bases::base_with_landed(self.fleet, standing)?)? {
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

    /// Where the worker stands against the base's upstream, if that has all of the base; and else against the base.
    fn fetched(&mut self, worker: &Worker, standing: Standing) -> Result<Standing> {
        let base = &standing.base;
        let is_stacked = bases::trunk(self.fleet)?.as_ref() != Some(base);
        if is_stacked && Upstream::of(self.fleet, base)?.is_none() {
            return Ok(standing);
        }
        let remote = Upstream::required(self.fleet, base)?.remote().to_owned();
        if !self.fetched.contains(&remote) {
            let git = self.fleet.repo().git_at(self.fleet.repo().home()).args(["fetch", "--quiet", "--", &remote]);
            if !self.fleet.show(&mut git.into_command())? {
                return Err(Error::new(format!("cannot fetch from {remote}")).hint("try again, or leave --fetch out"));
            }
            self.fetched.push(remote);
        }
        let Upstream { name, tip, .. } = Upstream::required(self.fleet, base)?;
        if bases::holds(self.fleet, &standing.base_tip, &tip)? {
            return Ok(standing);
        }
        if bases::holds(self.fleet, &tip, &standing.base_tip)? {
            return bases::standing_against(self.fleet, worker, base, name, tip);
        }
        self.fleet.user().warn(&format!(
            "{base} and {name} have diverged, so {} follows {base}; `git pull --rebase` on {base} joins them",
            worker.name
        ));
        Ok(standing)
    }

    /// All workers that are there and that treeguard has made or guarded, each after the one whose branch is its base.
    pub fn bases_first(&self) -> Result<Vec<Worker>> {
        let workers = self.fleet.workers()?;
        let below = |worker: &&Worker| {
            let base = worker.record().ok()?.base?;
            workers.iter().find(|other| other.branch().as_ref() == Some(&base))
        };
        // A record that cannot be read is reported when its worker is synced.
        let is_wanted = |worker: &&Worker| worker.is_present() && worker.is_known().unwrap_or(true);
        let mut ordered = Vec::from_iter(workers.iter().filter(is_wanted));
        ordered.sort_by_cached_key(|&worker| std::iter::successors(Some(worker), below).take(workers.len()).count());
        Ok(ordered.into_iter().cloned().collect())
    }
}

/// `verb` is the git command with which to meet the conflict in the worktree.
pub(super) fn conflict(worker: &Worker, standing: &Standing, verb: &str, paths: &[std::path::PathBuf]) -> Error {
    let name = &worker.name;
    let base = &standing.base;
    let step = match standing.known().skip(1).last() {
        Some(landed) if verb == "rebase" => suggest("git rebase --onto").word(base).word(landed.as_str()),
        _ => suggest("git").word(verb).word(base),
    };
    Error::refusal(format!("{name} conflicts with {base}, so no file was changed:{}", describe::listed(paths))).hint(
        format!(
            "settle it with `{step}` in the worktree; `{}` takes you there",
            suggest("treeguard attach").worker(name)
        ),
    )
}
