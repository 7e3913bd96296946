//! The hooks that each `git push` in a guard runs. See `view::git::pushes` for how it comes to them.

use super::Control;
use super::protocol::{Reply, Request};
use crate::error::{Context, Error, Result};
use crate::repo::push::{Order, Push, Stage, Update, without_credentials};
use crate::repo::{Git, ObjectId};
use crate::sys::files;
use crate::sys::process::{self, Lineage};
use crate::words::quoted;
use rustix::fs::Access;
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};

/// The hidden command that the hooks run. Its arguments are the stage, the hook's name, and git's own.
pub const COMMAND: &str = "__push-hook";
/// In the stage.
pub const FOLDER: &str = "hooks";
const PRE_PUSH: &str = "pre-push";
/// `--no-verify` does not skip this one, which git runs as it notes what the remote has now.
const REF_CHANGE: &str = "reference-transaction";

pub(super) fn install(stage: &Path) -> io::Result<()> {
    let program = quoted(std::env::current_exe()?);
    std::fs::create_dir(stage.join(FOLDER))?;
    for name in [PRE_PUSH, REF_CHANGE] {
        let script = format!("#!/bin/sh\nexec {program} {COMMAND} {} {name} \"$@\"\n", quoted(stage));
        files::replace(&stage.join(FOLDER).join(name), script.as_bytes(), 0o555)?;
    }
    Ok(())
}

/// Returns the exit status for git.
pub fn run(stage: &Path, name: &str, args: &[OsString], input: &[u8]) -> Result<u8> {
    let pid = Lineage::of(std::process::id()).map_or(0, |own| own.parent);
    let order = Order::parse(&process::arguments(pid)).unwrap_or_default();
    let control = Control::in_dir(stage);
    let text = String::from_utf8_lossy(input);
    let rows = text.lines().map(|line| Vec::from_iter(line.split(' ')));
    let remote = without_credentials(&args.first().map(|word| word.to_string_lossy()).unwrap_or_default());
    if name == REF_CHANGE {
        if order.skips_hooks && args.first().is_some_and(|state| state == "prepared") {
            for push in rows.filter_map(|row| as_noted_by_git(&row)) {
                let _ = ask(&control, push);
            }
        }
        return run_projects_hook(name, args, input);
    }
    let mut updates = Vec::from_iter(rows.filter_map(|row| as_proposed(&row)));
    let url = args.get(1).map(OsString::as_os_str).unwrap_or_default();
    let is_mirror = order.is_mirror || is_set_to_mirror(&remote);
    if is_mirror {
        let mut deletions = deletions_by_mirror(url)?;
        deletions.retain(|deletion| updates.iter().all(|update| update.name != deletion.name));
        updates.extend(deletions);
    }
    let stage = if (order.is_forced || is_mirror) && !order.is_dry_run { Stage::Wanted } else { Stage::Harmless };
    if updates.iter().any(|update| update.drops_commits) {
        let default_branch = default_branch_at(url);
        let refused = ask(&control, Push { remote: remote.clone(), updates: updates.clone(), stage, default_branch })?;
        if !refused.is_empty() {
            let problem = format!("this push would drop commits from {} at {remote}", refused.join(", "));
            return Err(Error::refusal(format!("{problem}, which is not yours to rewind or delete"))
                .hint("fetch it and build on it, or push a branch of your own; `own` in the policy grants a branch"));
        }
    }
    let status = run_projects_hook(name, args, input)?;
    if status == 0 && !order.is_dry_run {
        // A sandbox may hide the guard's socket. What drops no commit goes through all the same.
        let _ = ask(&control, Push { remote, updates, stage: Stage::Sent, default_branch: None });
    }
    Ok(status)
}

fn ask(control: &Control, push: Push) -> Result<Vec<String>> {
    match control.call(&Request::Push(push), &[])? {
        Some((Reply::Refused(names), _)) => Ok(names),
        _ => {
            Err(Error::new("cannot ask the guard whether this push may drop commits")
                .hint("run it outside any sandbox"))
        }
    }
}

fn git() -> Git {
    Git::at(".".as_ref())
}

fn is_set_to_mirror(remote: &str) -> bool {
    let value = git().args(["config", "--bool", &format!("remote.{remote}.mirror")]).answer();
    value.is_ok_and(|value| value.as_deref() == Some("true"))
}

/// Git does not tell its hook of the branches that a mirror deletes, which are all that it does not have here.
fn deletions_by_mirror(url: &OsStr) -> Result<Vec<Update>> {
    let here = git().args(["for-each-ref", "--format=%(refname)", "refs/heads"]).line()?;
    let here = HashSet::<&str>::from_iter(here.lines());
    let there = git().args(["ls-remote", "--heads", "--"]).arg(url).line()?;
    let gone = there.lines().filter_map(|line| line.split_once('\t')).filter(|(_, name)| !here.contains(name));
    Ok(gone.map(|(old, name)| Update { name: name.into(), old: object(old), new: None, drops_commits: true }).collect())
}

fn default_branch_at(url: &OsStr) -> Option<String> {
    let listed = git().args(["ls-remote", "--symref", "--"]).arg(url).arg("HEAD").line().ok()?;
    Some(listed.strip_prefix("ref: ")?.split_once('\t')?.0.to_owned())
}

fn object(text: &str) -> Option<String> {
    ObjectId::parse(text).filter(|id| !id.is_null()).map(|id| id.to_string())
}

/// A row of `pre-push` has the local ref and its value, and then the remote's.
fn as_proposed(row: &[&str]) -> Option<Update> {
    let [.., new, name, old] = row else { return None };
    let old = object(old);
    let new = object(new);
    let drops_commits = match (&old, &new) {
        (Some(old), Some(new)) => git().args(["merge-base", "--is-ancestor", old, new]).run().is_err(),
        (old, _) => old.is_some(),
    };
    Some(Update { name: name.to_string(), old, new, drops_commits })
}

/// A row of `reference-transaction` has the old value, if git has looked, the new one, and the ref.
fn as_noted_by_git(row: &[&str]) -> Option<Push> {
    let [_, new, tracking] = row else { return None };
    let (remote, branch) = tracking.strip_prefix("refs/remotes/")?.split_once('/')?;
    let old = git().args(["rev-parse", "-q", "--verify", tracking]).answer().ok()?;
    let update = Update { name: format!("refs/heads/{branch}"), old, new: object(new), drops_commits: false };
    (update.old != update.new).then(|| Push {
        remote: remote.into(),
        updates: vec![update],
        stage: Stage::Sent,
        default_branch: None,
    })
}

/// Any other git process reads the real `core.hooksPath`.
fn run_projects_hook(name: &str, args: &[OsString], input: &[u8]) -> Result<u8> {
    let mut where_is_it = Command::new("git");
    let found =
        where_is_it.args(["rev-parse", "--git-path", &format!("hooks/{name}")]).output().context("cannot run git")?;
    if !found.status.success() {
        return Err(Git::failure(&found));
    }
    let hook = Path::new(".").join(files::path(found.stdout.strip_suffix(b"\n").unwrap_or(&found.stdout)));
    if rustix::fs::access(&hook, Access::EXEC_OK).is_err() {
        return Ok(0);
    }
    // Git, too, has the shell run a hook that has no `#!` line.
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#"exec "$0" "$@""#]).arg(&hook).args(args).stdin(Stdio::piped());
    let mut child = command.spawn().context(format_args!("cannot run {}", hook.display()))?;
    // A hook need not read its input.
    let _ = child.stdin.take().map(|mut pipe| pipe.write_all(input));
    Ok(child.wait().context("cannot wait for a hook")?.code().map_or(1, |code| code as u8))
}
