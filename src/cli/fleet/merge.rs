use crate::cli::naming::Who;
use crate::cli::{Context, output};
use crate::error::Result;
use crate::fleet::Fleet;
use crate::fleet::hooks::RunHooks;
use crate::fleet::merge;
use crate::fleet::merge::{MergeOptions, MergeResult, Uncommitted};
use crate::words::count;

/// Merge a worker into its base, which is usually main
///
/// Merges queue behind each other. A conflict, a failing pre_merge hook, or uncommitted changes that are in the
/// way give exit status 1, and leave main exactly as it was.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  treeguard merge fix-login --squash -m 'Fix the login form'")]
pub struct Merge {
    #[command(flatten)]
    who: Who,
    /// Make one commit of all its work
    #[arg(long)]
    squash: bool,
    /// The message of any commit that this makes
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// Merge into this branch, which becomes its base
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
    /// First commit its uncommitted files
    #[arg(long)]
    commit: bool,
    /// Leave its uncommitted files where they are
    #[arg(long, conflicts_with = "commit")]
    only_commits: bool,
    /// Run no hook
    #[arg(long)]
    no_hooks: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Merge {
    pub fn run(self, fleet: &Fleet, context: &Context) -> Result<u8> {
        let uncommitted = match (self.commit, self.only_commits) {
            (true, _) => Uncommitted::Commit,
            (_, true) => Uncommitted::Leave,
            _ => Uncommitted::Refuse,
        };
        let into = self.into.as_deref();
        let message = self.message.as_deref();
        let order =
            MergeOptions { into, squash: self.squash, message, uncommitted, hooks: RunHooks::unless(self.no_hooks) };
        let merged = merge::merge(fleet, &context.worker(fleet, self.who.name())?, &order)?;
        if self.json {
            output::json(&merged)?;
            return Ok(0);
        }
        let worker = &merged.worker;
        let into = &merged.into;
        let commits = count(merged.commits, "commit");
        output::note(match merged.result {
            MergeResult::UpToDate => format!("{into} already has all the commits of {worker}"),
            MergeResult::Squashed => format!("squashed {commits} of {worker} into {into}"),
            MergeResult::FastForward | MergeResult::MergeCommit => format!("merged {commits} of {worker} into {into}"),
        });
        Ok(0)
    }
}
