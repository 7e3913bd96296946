use crate::agents::Agent;
use crate::agents::setup::setup;
use crate::cli::output;
use crate::error::Result;
use anstyle::AnsiColor;

/// Install the hooks that tell an agent where its stray writes went
///
/// It edits the agent's settings in your home folder, prints the change, and keeps all else. For Claude Code it also
/// guards the worktrees of `claude --worktree` and of isolated subagents. Run it again if treeguard moves.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  treeguard setup claude --dry-run")]
pub struct Setup {
    /// The agent to set up
    agent: Agent,
    /// Take the hooks out again
    #[arg(long)]
    remove: bool,
    /// Print the change, and do not make it
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Setup {
    pub fn run(self) -> Result<u8> {
        let change = setup(self.agent, self.remove, self.dry_run)?;
        let (diff, script) = (&change.diff, change.script.as_ref());
        if self.json {
            output::json(&serde_json::json!({
                "agent": self.agent.name(),
                "file": change.file.to_string_lossy(),
                "changed": !diff.is_empty() || script.is_some(),
                "dry_run": self.dry_run,
                "diff": diff,
                "script": script.map(|path| path.to_string_lossy()),
                "notes": change.notes,
            }))?;
            return Ok(0);
        }
        let (wrote, changed) = if self.dry_run { ("Would write", "Would change") } else { ("Wrote", "Changed") };
        if let Some(script) = script {
            output::line(format_args!("{wrote} {}", output::safe_path(script)))?;
        }
        let file = output::safe_path(&change.file);
        output::line(if diff.is_empty() {
            format!("Nothing to change in {file}")
        } else {
            format!("{changed} {file}")
        })?;
        for line in diff.lines() {
            let style = if line.starts_with('+') { AnsiColor::Green } else { AnsiColor::Red }.on_default();
            output::line(format_args!("{style}{}{style:#}", output::safe(&line.replace('\t', "  "))))?;
        }
        change.notes.iter().for_each(output::note);
        Ok(0)
    }
}
