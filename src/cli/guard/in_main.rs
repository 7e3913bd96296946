//! What a shim does about an agent that is started in the main checkout.

use crate::agents;
use crate::cli::{Context, output};
use crate::error::{Context as _, Error, Result};
use crate::policy::settings::InMain;
use crate::policy::{Options, Settings};
use crate::repo::Repo;
use crate::sys::{files, process};
use crate::tools::table::has_any;
use crate::words::{quoted, suggest};
use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::Stdio;

/// With these an agent does no work on the project.
const HARMLESS_FLAGS: [&str; 3] = ["--version", "--help", "-h"];
const HARMLESS_COMMANDS: [&str; 9] = ["-v", "-V", "auth", "login", "logout", "mcp", "update", "upgrade", "doctor"];

pub enum Admission {
    Unguarded,
    /// In a guard of the main checkout.
    Main,
    /// In this folder of a worker's worktree.
    Worker(PathBuf),
}

pub fn admit(repo: &Repo, context: &Context, program: &OsStr, args: &[OsString]) -> Result<Admission> {
    let Some(rel) = repo.main.as_ref().and_then(|main| files::within(&context.dir, main)) else {
        return Ok(Admission::Unguarded);
    };
    if has_any(args, &HARMLESS_FLAGS) || has_any(&args[..args.len().min(1)], &HARMLESS_COMMANDS) {
        return Ok(Admission::Unguarded);
    }
    let words = Vec::from_iter([program.to_owned()].into_iter().chain(args.iter().cloned()));
    let name = quoted(program);
    let new = suggest("treeguard new --").word(program);
    let warn_of = |reason: &str| {
        if io::stdin().is_terminal() && io::stderr().is_terminal() {
            output::warning(format!("{name} runs unguarded, since {reason}"));
        }
        Ok(Admission::Unguarded)
    };
    match Settings::load(repo, &Options::default())?.in_main {
        // An undo would take back the agent's own records, and all else in the home folder.
        InMain::Guard if std::env::home_dir().is_some_and(|home| files::resolve(&home).starts_with(repo.home())) => {
            warn_of("this repository is your home folder")
        }
        InMain::Guard if agents::starts_a_service(&words) => warn_of("its service works for every folder"),
        InMain::Guard => Ok(Admission::Main),
        _ if has_any(args, &["--worktree"]) => Ok(Admission::Unguarded),
        InMain::Allow => Ok(Admission::Unguarded),
        InMain::Warn => warn_of(&format!(
            "this is the main checkout\n`{new}` gives it a worker, and so does `in_main = \"new\"` in the policy"
        )),
        InMain::Refuse => Err(Error::new(format!("the policy lets no {name} start in the main checkout"))
            .hint(format!("give it a worker with `{new}`, or change `in_main`"))),
        InMain::New => {
            let note = repo.state_dir().join(format!("last-worker-{}", files::hashed_name(files::bytes(program))));
            let top = if agents::resumes(&words) {
                let noted = std::fs::read(&note).ok().map(|top| files::path(&top).to_owned());
                match noted.filter(|top| top.join(".git").exists()) {
                    Some(top) => top,
                    None => return Ok(Admission::Main),
                }
            } else {
                new_worker(context)?
            };
            files::replace(&note, files::bytes(&top), 0o600).context("cannot write in the git folder")?;
            Ok(Admission::Worker(Some(files::join(&top, rel)).filter(|dir| dir.is_dir()).unwrap_or(top)))
        }
    }
}

/// Another process makes it, so that this one's signals reach the agent as they were.
fn new_worker(context: &Context) -> Result<PathBuf> {
    let input = if io::stdin().is_terminal() { Stdio::inherit() } else { Stdio::null() };
    let mut new = process::myself();
    new.arg("-C").arg(&context.dir).arg("new").stdin(input).stderr(Stdio::inherit());
    let made = new.output().context("cannot make a worker")?;
    let path = made.stdout.strip_suffix(b"\n").filter(|_| made.status.success());
    path.map(|path| files::path(path).to_owned())
        .ok_or_else(|| Error::new("the agent was not started, since it has no worker"))
}
