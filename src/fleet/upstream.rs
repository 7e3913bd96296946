//! The remote branch behind a base, where pull requests are merged.

use super::git::commit_of;
use super::{Fleet, Worker};
use crate::error::{Error, Result};
use crate::repo::{ObjectId, RefName};
use crate::view::private;
use crate::words::suggest;

pub struct Upstream {
    /// As in `origin/main`.
    pub name: String,
    remote: String,
    reference: RefName,
    pub tip: ObjectId,
}

impl Upstream {
    /// The branch that `base` tracks, or else its namesake on `origin`.
    pub fn of(fleet: &Fleet, base: &str) -> Result<Option<Self>> {
        let format = "--format=%(upstream) %(upstream:remotename)";
        let tracked = fleet.git().args(["for-each-ref", "--count=1", format, &format!("refs/heads/{base}")]).line()?;
        let tracked = tracked.strip_prefix("refs/remotes/").and_then(|rest| rest.split_once(' '));
        let (name, remote) =
            tracked.map_or((format!("origin/{base}"), "origin"), |(name, remote)| (name.into(), remote));
        let reference = format!("refs/remotes/{name}");
        let tip = commit_of(fleet.git(), &reference)?;
        Ok(tip.map(|tip| Self { name, remote: remote.into(), reference: RefName::new(reference), tip }))
    }

    pub fn required(fleet: &Fleet, base: &str) -> Result<Self> {
        Self::of(fleet, base)?.ok_or_else(|| {
            Error::new(format!("the branch {base} has no upstream")).hint(format!(
                "fetch it once, and name it with `{}`",
                suggest("git branch --set-upstream-to REMOTE/BRANCH").word(base)
            ))
        })
    }

    pub fn remote(&self) -> &str {
        &self.remote
    }

    /// Its tip as main last fetched it, and as the worker did.
    pub fn tips(&self, worker: &Worker) -> Vec<ObjectId> {
        [self.tip.clone()].into_iter().chain(private::ref_value(&worker.worktree, &self.reference)).collect()
    }
}
