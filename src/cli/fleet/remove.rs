use crate::cli::naming::Who;
use crate::cli::{Context, output};
use crate::error::Result;
use crate::fleet::Fleet;
use crate::fleet::hooks::RunHooks;
use crate::fleet::removal::remove;
use crate::fleet::removal::{Removal, Removed};

/// Remove a worker's worktree, and the branch that `new` made for it
///
/// The exit status is 1 if it is running, or holds uncommitted or unmerged work. `treeguard undo -w NAME` brings
/// it back, with its ignored files and private changes.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  treeguard remove fix-login")]
pub struct Remove {
    #[command(flatten)]
    who: Who,
    /// Stop it, and save its work under a ref too
    #[arg(long, short)]
    force: bool,
    /// Run no hook
    #[arg(long)]
    no_hooks: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Remove {
    pub fn run(self, fleet: &Fleet, context: &Context) -> Result<u8> {
        let worker = context.worker(fleet, self.who.name())?;
        let removed =
            remove::remove(fleet, &worker, Removal { force: self.force, hooks: RunHooks::unless(self.no_hooks) })?;
        if self.json {
            output::json(&removed)?;
            return Ok(0);
        }
        report(&removed);
        if context.dir.starts_with(&worker.worktree.path) {
            output::note(format!("this folder has gone; the repository is at {}", fleet.repo().home().display()));
        }
        Ok(0)
    }
}

pub fn report(removed: &Removed) {
    let branch = if removed.deleted_branch.is_some() { " and its branch" } else { "" };
    output::note(format!("removed {}{branch}", removed.worker));
    for line in &removed.advice {
        output::note(line);
    }
}
