//! What `new` and `attach` share: starting a worker's command.

use crate::cli::guard::run::not_started;
use crate::cli::output;
use crate::error::Result;
use crate::fleet::hooks::RunHooks;
use crate::fleet::{Fleet, Worker, launch, tmux};
use crate::guard;
use crate::interrupt;
use crate::sys::raw::Signals;
use crate::sys::supervise::{die_like, supervise};
use crate::words::suggest;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::Command;

#[derive(Debug, clap::Args)]
pub struct Launch {
    /// Start the command in tmux, and return
    #[arg(long, short)]
    pub detach: bool,
    /// Remove the worker when the command ends, unless it holds work
    #[arg(long)]
    pub rm: bool,
    /// Run no hook
    #[arg(long)]
    pub no_hooks: bool,
    /// The command to run under the guard, and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

impl Launch {
    pub fn is_wanted(&self) -> bool {
        self.detach || self.rm || !self.command.is_empty()
    }

    /// Fails early, before a worker is made for nothing.
    pub fn check(&self) -> Result<()> {
        if self.detach { tmux::must_be_installed() } else { Ok(()) }
    }

    /// The exit status, if the worker does not have the program.
    pub fn lacks_program(&self, fleet: &Fleet, worker: &Worker) -> Result<Option<u8>> {
        let command = launch::or_shell(self.command.clone());
        let missing = io::Error::from(rustix::io::Errno::NOENT);
        Ok((!launch::can_run(fleet, worker, &command)?).then(|| not_started(&command[0], &missing)))
    }

    pub fn start_detached(&self, fleet: &Fleet, worker: &Worker) -> Result<()> {
        let flags = Vec::from_iter(self.rm.then_some("--rm").into_iter().chain(self.no_hooks.then_some("--no-hooks")));
        launch::start_detached(fleet, worker, &launch::or_shell(self.command.clone()), &flags)?;
        output::note(format!(
            "started {} in tmux; `{}` shows it",
            worker.name,
            suggest("treeguard attach").worker(&worker.name)
        ));
        Ok(())
    }

    /// Ends as the command does. `in_session` says that this process is what a tmux session runs.
    pub fn run_here(self, fleet: &Fleet, worker: &Worker, in_session: bool) -> Result<u8> {
        // A shell is no agent, and does not replace the last command.
        let mut command = if self.command.is_empty() && !self.rm {
            worker.guarded_aloud(launch::or_shell(self.command))
        } else {
            launch::prepare(worker, &launch::or_shell(self.command))?
        };
        if !self.rm && !in_session {
            return become_command(&mut command);
        }
        interrupt::check()?;
        let mask = Signals::none().block();
        let status = match supervise(&mut command) {
            Ok(status) => status,
            Err(cause) => return Ok(not_started(command.get_program(), &cause)),
        };
        mask.set_mask();
        if in_session {
            let code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
            launch::session_ended(fleet, worker, code.unwrap_or(1) as u8)?;
        }
        if self.rm {
            launch::remove_if_spent(fleet, worker, RunHooks::unless(self.no_hooks));
        }
        die_like(status)
    }
}

pub fn become_command(command: &mut Command) -> Result<u8> {
    interrupt::check()?;
    let cause = guard::exec(command);
    Ok(not_started(command.get_program(), &cause))
}

#[derive(Debug, clap::Args)]
pub struct Handover {
    file: PathBuf,
}

impl Handover {
    pub fn run(self) -> Result<u8> {
        become_command(&mut launch::Handover::take(&self.file)?)
    }
}
