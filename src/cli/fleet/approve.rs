use crate::cli::output;
use crate::cli::terminal::shown;
use crate::error::Result;
use crate::fleet::Fleet;
use crate::fleet::hooks;
use serde_json::json;

/// Let the hooks in this repository's .treeguard.toml run, as they are written now
///
/// A hook whose text changes needs approval again. Hooks in your own config file need none.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  treeguard approve --list && treeguard approve")]
pub struct Approve {
    /// Only show the hooks, and whether each is approved
    #[arg(long)]
    list: bool,
    /// Print the hooks as JSON
    #[arg(long)]
    json: bool,
}

impl Approve {
    pub fn run(self, fleet: &Fleet) -> Result<u8> {
        let hooks = hooks::all(fleet)?;
        let mut all = Vec::new();
        for hook in &hooks {
            if !self.list && hook.needs_approval {
                hooks::approve(fleet, hook)?;
            }
            let name = hook.moment.name();
            let approved = hooks::is_approved(fleet, hook);
            if self.json {
                all.push(json!({"hook": name, "command": hook.command, "approved": approved}));
            } else {
                let state = if approved { "approved" } else { "not approved" };
                output::line(format_args!("{name} ({state}):\n  {}", shown(hook).replace('\n', "\n  ")))?;
            }
        }
        if self.json {
            output::json(&all)?;
        } else if hooks.is_empty() {
            output::note("the policy has no hooks");
        }
        Ok(0)
    }
}
