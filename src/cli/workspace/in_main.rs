//! What a shim does about an agent that is started in the main checkout.

use crate::cli::{Context, output};
use crate::error::{Context as _, Error, Result};
use crate::policy::settings::InMain;
use crate::policy::{Options, Settings};
use crate::repo::Repo;
use crate::sys::{files, process};
use crate::tools::table::has_any;
use crate::words::quoted;
use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::Stdio;

/// With these an agent does no work on the project, or does it in a worktree of its own.
const HARMLESS_FLAGS: [&str; 4] = ["--version", "--help", "-h", "--worktree"];
const HARMLESS_COMMANDS: [&str; 9] = ["-v", "-V", "auth", "login", "logout", "mcp", "update", "upgrade", "doctor"];

/// Returns the folder of a new worker in which to start it, if it gets one.
pub fn admit(repo: &Repo, context: &Context, program: &OsStr, args: &[OsString]) -> Result<Option<PathBuf>> {
    let Some(rel) = repo.main.as_ref().and_then(|main| files::within(&context.dir, main)) else { return Ok(None) };
    if has_any(args, &HARMLESS_FLAGS) || has_any(&args[..args.len().min(1)], &HARMLESS_COMMANDS) {
        return Ok(None);
    }
    let (program, settings) = (quoted(program), Settings::load(repo, &Options::default())?);
    let unguarded = format!("{program} runs unguarded, since this is the main checkout");
    match settings.in_main {
        InMain::Warn if io::stdin().is_terminal() && io::stderr().is_terminal() => output::warning(format!(
            "{unguarded}\n`treeguard new -- {program}` gives it a worker, and so does `in_main = \"new\"` in the policy"
        )),
        InMain::Warn | InMain::Allow => {}
        InMain::Refuse => {
            return Err(Error::new(format!("the policy lets no {program} start in the main checkout"))
                .hint(format!("give it a worker with `treeguard new -- {program}`, or change `in_main`")));
        }
        InMain::New => {
            let top = new_worker(context)?;
            return Ok(Some(Some(files::join(&top, rel)).filter(|dir| dir.is_dir()).unwrap_or(top)));
        }
    }
    Ok(None)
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
