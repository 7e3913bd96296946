//! The policy's hooks, and the user's approval of those that came with the repository.

use super::{Fleet, Worker};
use crate::error::{Context, Error, Result};
use crate::interrupt;
use crate::policy::settings::{Hook, Moment};
use crate::repo::git::LOCATION_VARIABLES;
use crate::sys::namespace::OWN_IDS;
use crate::sys::{Stat, files};
use crate::words::quoted;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Tells a hook, and any treeguard that it starts, which hook it is.
pub(super) const VARIABLE: &str = "TREEGUARD_HOOK";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum RunHooks {
    #[default]
    Yes,
    No,
}

impl RunHooks {
    pub fn unless(no_hooks: bool) -> Self {
        if no_hooks { Self::No } else { Self::Yes }
    }
}

/// Where a hook runs.
#[derive(Clone, Copy)]
pub(super) enum Venue<'a> {
    Worktree,
    /// In a worktree that has this commit and no more.
    Throwaway(&'a str),
    Unguarded(&'a Path),
}

pub fn all(fleet: &Fleet) -> Result<Vec<Hook>> {
    Ok(fleet.settings()?.hooks)
}

pub fn is_approved(fleet: &Fleet, hook: &Hook) -> bool {
    !hook.needs_approval || std::fs::read(approval(fleet, hook)).is_ok_and(|text| text == hook.command.as_bytes())
}

/// The approval is the text itself. It lies where neither a clone nor a worker can put it.
pub fn approve(fleet: &Fleet, hook: &Hook) -> Result<()> {
    fleet.repo().make_state_dir()?;
    files::replace(&approval(fleet, hook), hook.command.as_bytes(), 0o600).context("cannot record the approval")
}

/// Where users share the repository, each approves for themselves.
fn approval(fleet: &Fleet, hook: &Hook) -> PathBuf {
    let repo = fleet.repo();
    let me = OWN_IDS.0;
    let usual = repo.state_dir().join(format!("approved-{}", hook.moment.name()));
    let is_anothers = repo.shared && Stat::of_path(&usual).is_ok_and(|found| found.uid != me);
    if is_anothers { usual.with_extension(me.to_string()) } else { usual }
}

/// The hook to run at this moment. With no approval, one that comes after the act is left out, and one that
/// could stop the act stops it.
pub(super) fn find(fleet: &Fleet, moment: Moment, run: RunHooks) -> Result<Option<Hook>> {
    let hooks = if run == RunHooks::No { Vec::new() } else { all(fleet)? };
    let Some(hook) = hooks.into_iter().find(|hook| hook.moment == moment) else { return Ok(None) };
    if is_approved(fleet, &hook) {
        return Ok(Some(hook));
    }
    if fleet.user().approves(&hook) {
        approve(fleet, &hook)?;
        return Ok(Some(hook));
    }
    interrupt::check()?;
    let problem = format!("the repository's {} hook is not approved: {}", moment.name(), quoted(&hook.command));
    let cure = "read it, and approve it with `treeguard approve`";
    if matches!(moment, Moment::PreMerge | Moment::PreRemove) {
        return Err(Error::refusal(problem).hint(format!("{cure}; or go without it, with --no-hooks")));
    }
    fleet.user().warn(&format!("{problem}\nit does not run; {cure}"));
    Ok(None)
}

/// Tells whether it succeeded.
pub(super) fn run(fleet: &Fleet, hook: &Hook, worker: &Worker, base: &str, venue: Venue) -> Result<bool> {
    let mut command = worker.guarded(["sh", "-c", &hook.command]);
    if let Venue::Throwaway(commit) = venue {
        command = worker.guarded_on(commit, ["sh", "-c", &hook.command]);
    } else if let Venue::Unguarded(dir) = venue {
        command = Command::new("sh");
        command.args(["-c", &hook.command]).current_dir(dir).env("PWD", dir);
        command.env("TREEGUARD_WORKER", &worker.name).env("TREEGUARD_ROOT", &worker.worktree.path);
        for name in LOCATION_VARIABLES {
            command.env_remove(name);
        }
    }
    command.env(VARIABLE, hook.moment.name()).env("TREEGUARD_BASE", base);
    command.env("TREEGUARD_BRANCH", worker.branch().unwrap_or_default());
    fleet.user().note(&format!("running the {} hook of {}", hook.moment.name(), worker.name));
    fleet.show(&mut command)
}
