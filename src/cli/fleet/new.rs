use super::launch::Launch;
use crate::cli::{Context, output};
use crate::error::{Error, Result};
use crate::fleet::Fleet;
use crate::fleet::create::Creation;
use crate::fleet::create::Creator;
use crate::fleet::hooks::RunHooks;
use crate::sys::files;
use std::io::{self, IsTerminal, Write};

/// Make a worker, with a branch and a worktree, and run a command as that worker
///
/// With no command it prints the worktree's path; with --detach or --rm and no command it starts a shell.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  treeguard new fix-login -- claude\n  treeguard new docs --detach -- codex")]
pub struct New {
    /// The name of the worker and of its branch. A branch that exists is carried on
    name: String,
    /// Where the branch starts [default: the main checkout's commit]. A branch also becomes the worker's base
    #[arg(long, value_name = "REF")]
    from: Option<String>,
    #[command(flatten)]
    pub launch: Launch,
    /// Print the worker as JSON
    #[arg(long)]
    json: bool,
}

impl New {
    pub fn run(self, fleet: &Fleet, context: &Context) -> Result<u8> {
        let launch = self.launch;
        let runs_here = launch.is_wanted() && !launch.detach;
        if self.json && runs_here {
            return Err(Error::new("--json would mix with the command's own output").hint("add --detach"));
        }
        launch.check()?;
        let order = Creation {
            name: &self.name,
            from: self.from.as_deref(),
            dir: &context.dir,
            hooks: RunHooks::unless(launch.no_hooks),
        };
        let (worker, created) = Creator::new(fleet).create(&order)?;
        if launch.is_wanted() {
            let start = || match launch.lacks_program(fleet, &worker)? {
                None if launch.detach => launch.start_detached(fleet, &worker).map(|()| None),
                status => Ok(status),
            };
            if let Some(failure) = start().transpose() {
                Creator::new(fleet).take_back(&worker);
                return failure;
            }
        }
        if runs_here {
            return launch.run_here(fleet, &worker, false);
        } else if self.json {
            output::json(&created)?;
        } else if io::stdout().is_terminal() {
            output::line(output::safe_path(&created.worktree))?;
        } else {
            output::written(io::stdout().write_all(&[files::bytes(&created.worktree), b"\n"].concat()))?;
        }
        Ok(0)
    }
}
