use crate::cli::{Context, output};
use crate::error::Result;
use crate::fleet::Fleet;
use crate::fleet::sync::SyncResult;
use crate::fleet::sync::Syncer;

/// Rebase a worker on its base. A conflict changes nothing, and names the files
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  treeguard sync fix-login --push")]
pub struct Sync {
    /// The worker: its name, its branch or its path
    name: String,
    /// Then push its branch, unless that would drop somebody else's commits
    #[arg(long)]
    push: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Sync {
    pub fn run(self, fleet: &Fleet, context: &Context) -> Result<u8> {
        let synced = Syncer::new(fleet).sync(&fleet.find(&self.name, &context.dir)?, self.push)?;
        if self.json {
            return output::json(&synced).map(|()| 0);
        }
        let (worker, base) = (&synced.worker, &synced.base);
        let done = match synced.result {
            SyncResult::UpToDate => format!("{worker} is up to date with {base}"),
            SyncResult::Rebased => format!("rebased {worker} on {base}"),
            SyncResult::Merged => format!("merged {base} into {worker}, since a rebase would drop its merges"),
        };
        output::note(done + &synced.pushed.map(|remote| format!("; pushed it to {remote}")).unwrap_or_default());
        Ok(0)
    }
}
