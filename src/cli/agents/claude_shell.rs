use crate::agents::claude::OwnWorktree;
use crate::cli::Context;
use crate::cli::guard::options::Flags;
use crate::cli::guard::run::{Run, run_here};
use crate::error::{Error, Result};
use crate::guard::{self, host_command};
use std::ffi::OsString;
use std::process::Command;

/// Run one of Claude Code's shell commands, guarded if it comes from one of its own worktrees; `setup` installs the call
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  treeguard claude-shell -- bash -c 'git status'")]
pub struct ClaudeShell {
    #[arg(required = true, last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl ClaudeShell {
    pub fn run(self, context: &Context) -> Result<u8> {
        let (program, args) = self.command.split_first().ok_or_else(|| Error::new("no command was given"))?;
        let mut command = Command::new(program);
        command.args(args);
        let is_a_workers = context.inside.as_ref().is_some_and(|inside| !inside.is_main());
        let own = if is_a_workers { None } else { OwnWorktree::of_command(&context.dir)? };
        match own {
            Some(own) if !own.is_held_by_sandbox()? => {
                // An ID that Claude Code inherited would make one worker of all its worktrees.
                let flags = Flags { id: Some(guard::last_worker(&own.worktree)), ..Flags::default() };
                Run { flags, quiet: true, command: self.command, ..Run::default() }.start_in(
                    (own.repo, own.worktree),
                    context,
                    command,
                )
            }
            // It only looks at the worktree, so it goes back into the guard that it came from.
            None if host_command::is_this_process() => {
                let repo = context.repo()?;
                let main = repo.main_worktree().ok_or_else(|| Error::new("cannot find the main checkout"))?;
                Run { quiet: true, command: self.command, ..Run::default() }.start_in((repo, main), context, command)
            }
            _ => run_here(context, &mut command),
        }
    }
}
