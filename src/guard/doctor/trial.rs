//! The main job, tried on a throw-away repository.

use crate::error::{Context, Error, Result};
use crate::guard::IfBusy;
use crate::guard::{self, ASKED_BY, JoinRequest};
use crate::policy::{OnEscape, Options};
use crate::repo::{Git, Place};
use crate::sys::{namespace, process};
use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

const TIMEOUT: Duration = Duration::from_secs(30);
const STRAY: &str = "treeguard-trial";

pub fn run() -> Result<String> {
    let scratch = tempfile::tempdir()
        .context("cannot make a folder for the trial")
        .map_err(|error| error.hint("set TMPDIR to a writable folder"))?;
    let main = scratch.path().join("main");
    let worker = scratch.path().join("worker");
    // The user's hooks, templates and signing have no place in this repository.
    let git = |dir: &Path| {
        let settings = ["user.name=treeguard", "user.email=doctor@example.invalid", "core.hooksPath=/dev/null"];
        Git::at(dir).args(settings.into_iter().flat_map(|setting| ["-c", setting]))
    };
    git(scratch.path()).args(["init", "--template="]).arg(&main).run()?;
    git(&main).args(["commit", "--allow-empty", "--no-gpg-sign", "--message=trial"]).run()?;
    git(&main).args(["worktree", "add", "--detach"]).arg(&worker).run()?;

    let options = Options { on_escape: Some(OnEscape::Redirect), ..Options::default() };
    let place = Place::of(&worker)?;
    let entry =
        guard::join(&place.repo, place.linked_worktree()?, &JoinRequest { options, ..JoinRequest::default() }, &())?;
    let wrote = write_inside(&worker, &main.join(STRAY), &scratch.path().join("errors"));
    entry.control.unmount(IfBusy::CutOff)?;
    wrote?;
    if main.join(STRAY).exists() || !worker.join(STRAY).exists() {
        return Err(Error::new("a write to the main checkout did not land in the worktree").hint(
            "do not rely on treeguard on this machine; please report this, with the output of `treeguard doctor`",
        ));
    }
    let namespaces = if namespace::may_mount() { "a mount namespace" } else { "user and mount namespaces" };
    Ok(format!("a stray write landed in its worktree, through {namespaces}"))
}

fn write_inside(worker: &Path, path: &Path, errors: &Path) -> Result<()> {
    let step = "a command failed inside the trial guard";
    let mut command = process::myself();
    command.args(["run", "--quiet", "--", "/bin/sh", "-c", r#"echo trial >"$0""#]).arg(path);
    command.current_dir(worker).env_remove(ASKED_BY).stdin(Stdio::null()).stdout(Stdio::null());
    let mut child = command.stderr(File::create(errors).context(step)?).spawn().context(step)?;
    let deadline = Instant::now() + TIMEOUT;
    while Instant::now() < deadline {
        match child.try_wait().context(step)? {
            Some(status) if status.success() => return Ok(()),
            Some(_) => return Err(Error::new(fs::read_to_string(errors).unwrap_or_default().trim())).context(step),
            None => std::thread::sleep(Duration::from_millis(5)),
        }
    }
    let _ = child.kill();
    Err(Error::new("it did not end")).context(step)
}
