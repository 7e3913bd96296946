//! What a command that a guard runs for a worker learns of the process that asked for it.

use crate::error::{Error, Result};
use crate::policy::{Hidden, Options, Settings};
use crate::repo::{Place, Repo, Worktree};
use crate::sys::{files, process};
use std::ffi::OsString;
use std::process::Command;

/// The worker's ID, and its working directory.
pub const ASKED_BY: &str = "TREEGUARD_ASKED_BY";
pub const ASKED_FROM: &str = "TREEGUARD_ASKED_FROM";
/// The caller runs in a sandbox of its own within the guard.
const SANDBOXED: &str = "TREEGUARD_ASKED_SANDBOXED";
const STEP: &str = "TREEGUARD_ASKED_IN_STEP";
/// Comes before the name of each variable of the caller's, which so has no effect on the command itself.
const PREFIX: &str = "TREEGUARD_ASKER_";
/// These take effect as they are.
const PASSED_ON: [&str; 7] = ["TERM", "NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "COLUMNS", "LINES", "TZ"];

/// The variables of this process that decide how a command's output looks.
pub fn terminal_environment() -> Vec<(OsString, OsString)> {
    std::env::vars_os().filter(|(name, _)| PASSED_ON.iter().any(|passed| name == passed)).collect()
}

pub(super) fn describe(
    command: &mut Command, environment: &[(OsString, OsString)], is_sandboxed: bool, step: Option<u64>,
) {
    for name in PASSED_ON.into_iter().chain([SANDBOXED, STEP]) {
        command.env_remove(name);
    }
    for (name, value) in environment {
        command.env([PREFIX.as_ref(), name.as_os_str()].join("".as_ref()), value);
        command.envs(PASSED_ON.iter().any(|passed| name == passed).then_some((name, value)));
    }
    command.envs(is_sandboxed.then_some((SANDBOXED, "1"))).envs(step.map(|step| (STEP, step.to_string())));
}

/// The step of the command that asks, if that has written anything.
pub fn step() -> Option<u64> {
    std::env::var_os(ASKED_BY).and(std::env::var(STEP).ok())?.parse().ok()
}

/// Whether a worker's guard runs this command. An agent in a guard of the main checkout is no worker, and acts for the person.
pub fn is_a_worker() -> bool {
    std::env::var_os(ASKED_BY).is_some() && !Place::of(".".as_ref()).is_ok_and(|place| place.worktree.is_none())
}

/// A variable of the process that asks, or of this one if nobody does.
pub fn variable(name: &str) -> Option<OsString> {
    process::variable(&if std::env::var_os(ASKED_BY).is_some() { format!("{PREFIX}{name}") } else { name.to_owned() })
}

/// Refuses if a worker asks, and this is another's worktree. A guard starts the command in the caller's own.
pub fn must_be_asked_by(worktree: &Worktree) -> Result<()> {
    if !is_a_worker() || Place::of(".".as_ref())?.worktree.as_ref() == Some(worktree) {
        return Ok(());
    }
    Err(Error::refusal("a worker can undo only its own steps").hint("run the command outside, in a shell of your own"))
}

/// The variables with which to run a program for the caller. `None` if that would take it out of its sandbox.
pub fn environment() -> Option<Vec<(OsString, OsString)>> {
    let own = |(name, value): (OsString, _)| {
        Some((files::path(files::bytes(&name).strip_prefix(PREFIX.as_bytes())?).into(), value))
    };
    std::env::var_os(SANDBOXED).is_none().then(|| std::env::vars_os().filter_map(own).collect())
}

/// What the caller may not see. That is nothing for a person's own command.
pub fn hidden(repo: &Repo, worktree: &Worktree) -> Result<Hidden> {
    match std::env::var_os(ASKED_BY) {
        Some(_) => Hidden::new(repo, worktree, &Settings::load(repo, &Options::default())?),
        None => Ok(Hidden::default()),
    }
}
