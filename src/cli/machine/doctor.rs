use crate::agents::{Agent, startup_file};
use crate::cli::{Context, output};
use crate::error::Result;
use crate::guard::doctor::{self, Check, Status};
use anstyle::AnsiColor;

/// Check that this machine can run a guard, and print the cure for each failure
///
/// It mounts a throw-away repository and strays from it, and types each installed agent's name in a new shell.
/// The exit status is 1 if a check failed; a warning
/// leaves it 0.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  treeguard doctor")]
pub struct Doctor {
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub fn run(self, context: &Context) -> Result<u8> {
        let mut checks = doctor::examine(&context.dir);
        for agent in Agent::ALL.into_iter().filter(|agent| agent.is_installed()) {
            checks.push(Check::new(agent.name(), Status::Warning, startup_file::check(agent)));
        }
        if self.json {
            output::json(&checks)?;
        } else {
            for check in &checks {
                print(check)?;
            }
        }
        Ok(checks.iter().any(|check| check.status == Status::Failed).into())
    }
}

fn print(check: &Check) -> Result<()> {
    let (word, colour) = match check.status {
        Status::Ok => ("ok", AnsiColor::Green),
        Status::Warning => ("warning", AnsiColor::Yellow),
        Status::Failed => ("failed", AnsiColor::Red),
    };
    let style = colour.on_default().bold();
    let indent = "";
    output::line(format_args!("{style}{word:9}{style:#}{:13}{}", check.name, output::safe(&check.detail)))?;
    let Some(cure) = &check.cure else { return Ok(()) };
    // Further lines are commands to paste, so they get no indent.
    let lines: Vec<_> = cure.split('\n').map(output::safe).collect();
    output::line(format_args!("{indent:22}cure: {}", lines.join("\n")))
}
