//! Pushes a worker's branch. All of it runs in the guard, where the worker's own remotes and settings are.

use super::{Fleet, Worker};
use crate::error::{Context, Error, Result};
use crate::repo::Git;
use std::collections::BTreeMap;
use std::process::Stdio;

pub struct Destination {
    pub remote: String,
    branch: String,
}

impl Destination {
    pub fn of(worker: &Worker) -> Result<Self> {
        let branch = worker.branch().ok_or_else(|| {
            Error::refusal(format!("{} is on no branch, so there is none to push", worker.name))
                .hint("make one there with `git switch -c NAME`")
        })?;
        let listed = worker
            .guarded(["git", "config", "--list", "-z"])
            .stdin(Stdio::null())
            .output()
            .context("cannot run git")?;
        if !listed.status.success() {
            return Err(Git::failure(&listed));
        }
        let text = String::from_utf8_lossy(&listed.stdout);
        let settings: BTreeMap<_, _> = text.split('\0').filter_map(|entry| entry.split_once('\n')).collect();
        let remotes =
            Vec::from_iter(settings.keys().filter_map(|key| key.strip_prefix("remote.")?.strip_suffix(".url")));
        let keys =
            [format!("branch.{branch}.pushremote"), "remote.pushdefault".into(), format!("branch.{branch}.remote")];
        let chosen = keys.iter().filter_map(|key| settings.get(key.as_str()).copied());
        let only = remotes.first().copied().filter(|_| remotes.len() == 1);
        match chosen.chain(["origin"]).chain(only).find(|remote| remotes.contains(remote)) {
            Some(remote) => Ok(Self { remote: remote.into(), branch }),
            None => Err(Error::new("there is no remote to push to").hint("add `origin`, or set remote.pushDefault")),
        }
    }

    /// It replaces only commits that this branch once had.
    pub fn push(&self, fleet: &Fleet, worker: &Worker) -> Result<()> {
        let remote = &self.remote;
        let refspec = format!("refs/heads/{0}:refs/heads/{0}", self.branch);
        let words =
            ["git", "push", "--set-upstream", "--force-with-lease", "--force-if-includes", "--", remote, &refspec];
        if fleet.show(&mut worker.guarded(words))? {
            return Ok(());
        }
        Err(Error::refusal(format!("{} is up to date with its base, but the push to {remote} failed", worker.name))
            .hint("if somebody else has pushed to the branch, pull their commits in the worktree first"))
    }
}
