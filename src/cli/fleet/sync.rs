use crate::cli::naming::Who;
use crate::cli::{Context, output};
use crate::error::Result;
use crate::fleet::Fleet;
use crate::fleet::sync::{SyncOptions, SyncResult, Synced, Syncer};
use serde_json::json;

/// Rebase a worker on its base. A conflict changes nothing, and names the files
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  treeguard sync fix-login --fetch --push")]
pub struct Sync {
    #[command(flatten)]
    who: Who,
    /// Sync every worker, each after its base. One that fails does not stop the others
    #[arg(long, conflicts_with_all = ["name", "worker"])]
    all: bool,
    /// First fetch the base's upstream, and rebase on that if it is ahead of the base
    #[arg(long)]
    fetch: bool,
    /// Then push its branch, unless that would drop somebody else's commits
    #[arg(long)]
    push: bool,
    /// Print the result as JSON; with --all, an array
    #[arg(long)]
    json: bool,
}

impl Sync {
    pub fn run(self, fleet: &Fleet, context: &Context) -> Result<u8> {
        let mut syncer = Syncer::new(fleet);
        let options = SyncOptions { fetch: self.fetch, push: self.push };
        if !self.all {
            let synced = syncer.sync(&context.worker(fleet, self.who.name())?, options)?;
            if self.json {
                output::json(&synced)?
            } else {
                tell(&synced)
            }
            return Ok(0);
        }
        let mut status = 0;
        let mut rows = Vec::new();
        for worker in syncer.bases_first()? {
            match syncer.sync(&worker, options) {
                Ok(synced) if self.json => rows.push(json!(synced)),
                Ok(synced) => tell(&synced),
                Err(error) => {
                    status = status.max(if error.refusal { 1 } else { 2 });
                    match error.with_hint() {
                        told if told.starts_with(&format!("{} ", worker.name)) => output::warning(told),
                        told => output::warning(format!("{}: {told}", worker.name)),
                    }
                    rows.push(json!({ "worker": worker.name, "error": error.to_string() }));
                }
            }
            crate::interrupt::check()?;
        }
        self.json.then(|| output::json(&rows)).transpose()?;
        Ok(status)
    }
}

fn tell(synced: &Synced) {
    let worker = &synced.worker;
    let base = &synced.base;
    let done = match synced.result {
        SyncResult::UpToDate => format!("{worker} is up to date with {base}"),
        SyncResult::Rebased => format!("rebased {worker} on {base}"),
        SyncResult::Merged => format!("merged {base} into {worker}, since a rebase would drop its merges"),
    };
    output::note(synced.pushed.iter().fold(done, |done, remote| format!("{done}; pushed it to {remote}")));
}
