//! Commits all of a worker's files, with a pause in which the caller checks what was staged.
//!
//! It is guarded, since the repository's filters and hooks are programs that the worker may have changed. Both git
//! commands run under one shell, so that they are one step of the worker's history.

use super::Worker;
use super::hooks::RunHooks;
use crate::error::{Context, Result};
use crate::guard::STEP_NAME;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::{Child, Stdio};

/// Git refuses to be told to leave out what it ignores anyway.
const SCRIPT: &str = r#"
    verify=$1; shift
    for path; do shift; git check-ignore -q -- "./$path" || set -- "$@" ":(exclude,literal)$path"; done
    git add --all -- . "$@" >&2 </dev/null && echo && read -r _ && git commit "$verify" --quiet --message="$0" >&2 </dev/null"#;

/// Dropping it commits nothing.
pub struct Commit(Child);

impl Commit {
    /// Nothing at the paths `left_out` is staged. Git's output goes to `sink`.
    pub fn start(worker: &Worker, message: &str, left_out: &[PathBuf], hooks: RunHooks, sink: Stdio) -> Result<Self> {
        let verify = if hooks == RunHooks::Yes { "--verify" } else { "--no-verify" };
        let mut command = worker.guarded(["sh", "-c", SCRIPT, message, verify]);
        command.args(left_out);
        command.env(STEP_NAME, "git commit, before a merge").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(sink);
        command.spawn().map(Self).context("cannot run git")
    }

    pub fn has_staged(&mut self) -> bool {
        self.0.stdout.as_mut().is_some_and(|output| output.read_exact(&mut [0]).is_ok())
    }

    /// Returns whether the commit was made.
    pub fn finish(mut self) -> Result<bool> {
        crate::interrupt::check()?;
        // A shell that has ended takes no input, and its status says why.
        let _ = self.0.stdin.take().map(|mut input| input.write_all(b"\n"));
        Ok(self.0.wait().context("cannot run git")?.success())
    }
}

impl Drop for Commit {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}
