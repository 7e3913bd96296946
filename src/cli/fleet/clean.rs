use super::remove;
use crate::cli::output;
use crate::error::Result;
use crate::fleet::Fleet;
use crate::fleet::hooks::RunHooks;
use crate::fleet::removal::clean;
use crate::fleet::removal::clean::CleanOptions;
use crate::words::count;

/// Remove the workers that are merged or abandoned, and what dead ones have left
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  treeguard clean --dry-run")]
pub struct Clean {
    /// Only say what would go
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Run no hook
    #[arg(long)]
    no_hooks: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Clean {
    pub fn run(self, fleet: &Fleet) -> Result<u8> {
        let cleaned =
            clean::clean(fleet, CleanOptions { dry_run: self.dry_run, hooks: RunHooks::unless(self.no_hooks) })?;
        let status = if cleaned.left.iter().any(|left| left.failed) { 2 } else { 0 };
        if self.json {
            output::json(&cleaned)?;
            return Ok(status);
        }
        let gone =
            |what: String| output::note(format!("{} {what}", if self.dry_run { "would remove" } else { "removed" }));
        for removed in &cleaned.removed {
            if self.dry_run { gone(removed.worker.clone()) } else { remove::report(removed) }
        }
        for path in &cleaned.leftovers {
            gone(output::safe_path(path));
        }
        for name in &cleaned.expired {
            gone(format!("the expired history of {name}"));
        }
        if !cleaned.anchors.is_empty() {
            gone(count(cleaned.anchors.len(), "spent anchor"));
        }
        if cleaned.removed.is_empty()
            && cleaned.expired.is_empty()
            && cleaned.leftovers.is_empty()
            && cleaned.anchors.is_empty()
        {
            output::note("there is nothing to remove");
        }
        for left in &cleaned.left {
            if left.failed {
                output::warning(format!("cannot clean {}: {}", left.worker, left.reason))
            } else {
                output::note(format!("left alone: {}", left.reason))
            }
        }
        if !cleaned.saved.is_empty() {
            let refs = cleaned.saved.join("\n");
            output::note(format!(
                "these refs hold work of removed workers; `git update-ref -d REF` drops one:\n{refs}"
            ));
        }
        Ok(status)
    }
}
