use crate::cli::naming::Who;
use crate::cli::{Context, output};
use crate::error::Result;
use crate::fleet::{Fleet, stop};

/// End a worker's processes, and keep its worktree
///
/// Each gets SIGTERM, after 3 seconds SIGHUP, and after 5 SIGKILL. That takes in its agent, and the servers that its
/// commands have left.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  treeguard stop fix-login")]
pub struct Stop {
    #[command(flatten)]
    who: Who,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Stop {
    pub fn run(self, fleet: &Fleet, context: &Context) -> Result<u8> {
        let stopped = stop::stop(&match context.worker_even_if_removed(fleet, self.who.name())? {
            main if main.worktree.is_main() => main,
            _ => context.worker(fleet, self.who.name())?,
        })?;
        match (stopped.ended.len(), stopped.killed.len()) {
            _ if self.json => output::json(&stopped)?,
            (0, _) => output::note(format!("nothing runs in {}", stopped.worker)),
            (_, 0) => output::note(format!("stopped {}", stopped.worker)),
            (all, killed) => {
                output::note(format!("stopped {}; {killed} of its {all} processes had to be killed", stopped.worker))
            }
        }
        Ok(0)
    }
}
