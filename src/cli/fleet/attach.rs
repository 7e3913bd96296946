use super::launch::{Launch, become_command};
use crate::cli::naming::Who;
use crate::cli::{Context, output};
use crate::error::{Error, Result};
use crate::fleet::launch;
use crate::fleet::{Fleet, Worker};
use crate::words::suggest;
use std::io::{self, IsTerminal};

/// How much of an ended session's screen is shown again.
const LAST_LINES: usize = 15;

/// Go back to a worker's terminal, or open a guarded shell there if it has ended
///
/// With a command, it runs that as the worker instead.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  treeguard attach fix-login\n  treeguard attach fix-login --detach -- claude --continue"
)]
pub struct Attach {
    #[command(flatten)]
    who: Who,
    #[command(flatten)]
    launch: Launch,
    #[arg(long, hide = true)]
    in_session: bool,
}

impl Attach {
    pub fn run(self, fleet: &Fleet, context: &Context) -> Result<u8> {
        let worker = &context.worker(fleet, self.who.name())?;
        let launch = self.launch;
        if !launch.is_wanted() {
            if let Some(mut tmux) = launch::way_back(worker)? {
                if !io::stdin().is_terminal() && std::env::var_os("TMUX").is_none() {
                    return Err(Error::new(format!("{} runs in tmux, and this is no terminal", worker.name)).hint(
                        format!(
                            "to run a command beside it: {} -- COMMAND",
                            suggest("treeguard attach").worker(&worker.name)
                        ),
                    ));
                }
                return become_command(&mut tmux);
            }
            introduce_shell(worker)?;
        }
        if !launch.detach {
            return launch.run_here(fleet, worker, self.in_session);
        }
        launch.check()?;
        match launch.lacks_program(fleet, worker)? {
            Some(status) => Ok(status),
            None => launch.start_detached(fleet, worker).map(|()| 0),
        }
    }
}

fn introduce_shell(worker: &Worker) -> Result<()> {
    let screen = launch::screen(worker)?;
    if screen.running {
        output::note(format!("{} is running, but not in a tmux session of treeguard's", worker.name));
    } else if let Some(command) = worker.last_command()? {
        let status = screen.exit_status.map(|status| format!(" with status {status}")).unwrap_or_default();
        output::note(format!("the last command of {} has ended{status}: {command}", worker.name));
    }
    if let Some(text) = screen.text.filter(|text| !text.is_empty()) {
        let lines: Vec<_> = text.lines().collect();
        output::note(format!("its screen ended with:\n{}", lines[lines.len().saturating_sub(LAST_LINES)..].join("\n")));
    }
    output::note("this is a guarded shell in its worktree; `exit` leaves it");
    Ok(())
}
