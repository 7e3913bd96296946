use crate::cli::Context;
use crate::error::{Error, Result};
use crate::fleet::trial;
use crate::fleet::trial::Trial;
use crate::fleet::{Fleet, Worker};
use crate::guard::caller;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;

/// Run a command on the worker's base, to see whether it fails there too
///
/// The command runs guarded, in a throw-away worktree with inherited files, and keeps its streams and exit status.
/// An agent can call this from inside its guard. If treeguard itself fails the status is 125.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  treeguard try -- pytest tests/test_login.py")]
pub struct Try {
    /// The branch, tag or commit to run it on [default: the worker's base]
    #[arg(long, value_name = "REF")]
    from: Option<String>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

impl Try {
    pub fn run(self, fleet: &Fleet, context: &Context) -> Result<u8> {
        let environment = match context.asked_by {
            Some(_) => caller::environment().ok_or_else(|| {
                Error::new("the command would run outside the sandbox that it was asked for in")
                    .hint("have the agent run `treeguard try` outside its own sandbox")
            })?,
            None => std::env::vars_os().collect(),
        };
        let worker = context.place()?.worktree.map(Worker::of);
        let from = self.from.as_deref();
        let command = &self.command;
        let status =
            trial::run(fleet, &Trial { worker: worker.as_ref(), from, dir: &context.dir, command, environment })?;
        Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
    }
}
