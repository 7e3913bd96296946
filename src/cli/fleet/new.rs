use super::launch::Launch;
use crate::cli::{Context, output};
use crate::error::{Error, Result};
use crate::fleet::Fleet;
use crate::fleet::carry::Carry;
use crate::fleet::create;
use crate::fleet::create::CreateOptions;
use crate::fleet::hooks::RunHooks;
use crate::sys::files;
use std::io::{self, IsTerminal, Write};

/// Make a worker, with a branch and a worktree, and run a command as that worker
///
/// With no command it prints the worktree's path; with --detach or --rm and no command it starts a shell.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  treeguard new fix-login -- claude\n  treeguard new docs --detach -- codex")]
pub struct New {
    /// The name of the worker and of its branch. A branch that exists is taken up [default: a made-up name]
    name: Option<String>,
    /// Move the main checkout's uncommitted work into the worker
    #[arg(long, conflicts_with = "from")]
    carry: bool,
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
        let carry = self.carry.then(|| Carry::plan(fleet)).transpose()?;
        let name = self.name.clone().map_or_else(|| create::make_up_a_name(fleet), Ok)?;
        let options = CreateOptions {
            name: &name,
            from: self.from.as_deref(),
            dir: &context.dir,
            hooks: RunHooks::unless(launch.no_hooks),
            carry: carry.as_ref(),
        };
        let (worker, created) = create::create(fleet, &options)?;
        if self.name.is_none() {
            output::note(format!("made the worker {}", worker.name));
        }
        if let Some(failure) = launch.is_wanted().then(|| launch.lacks_program(fleet, &worker).transpose()).flatten() {
            create::take_back(fleet, &worker);
            output::note(format!("the worker {} was not made", worker.name));
            return failure;
        }
        if let Some(carry) = &carry {
            carry.clear_main(&worker)?;
        }
        if launch.detach {
            // A worker that has main's work stays, whatever becomes of its command.
            let take_back = |_: &Error| _ = carry.is_none().then(|| create::take_back(fleet, &worker));
            launch.start_detached(fleet, &worker).inspect_err(take_back)?;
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
