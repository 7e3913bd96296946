use crate::agents::setup::{Outcome, setup};
use crate::agents::{Agent, startup_file};
use crate::cli::{output, terminal};
use crate::error::{Error, Result};
use anstyle::AnsiColor;
use serde_json::{Value, json};

/// Set an agent up, so that typing its name starts it guarded
///
/// It adds hooks to the agent's settings in your home folder, which tell it where its stray writes went, and which guard
/// the worktrees of Claude Code's subagents. It prints each change, and keeps all else. On a terminal it asks whether to
/// do what --shell does. Run it again if treeguard moves.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  treeguard setup\n  treeguard setup claude --shell --dry-run")]
pub struct Setup {
    /// The agent to set up [default: each that is installed]
    agent: Option<Agent>,
    /// Also put the agent's shim on PATH, by one line in the start-up file of your bash, zsh or fish
    #[arg(long)]
    shell: bool,
    /// Take the hooks and that line out again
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
        let Some(agent) = self.agent else { return self.run_for_all() };
        let question =
            format!("Also guard `{}` wherever you type it, by one line in your shell's start-up file?", agent.name());
        let report = self.set_up(agent, || self.shell || (self.may_ask() && terminal::confirms(&question)))?;
        if self.json {
            output::json(&report)?;
        }
        Ok(0)
    }

    fn may_ask(&self) -> bool {
        terminal::can_ask() && !(self.shell || self.remove || self.dry_run || self.json)
    }

    fn run_for_all(&self) -> Result<u8> {
        let agents = Vec::from_iter(Agent::ALL.into_iter().filter(|agent| self.remove || agent.is_installed()));
        if agents.is_empty() {
            return Err(Error::new("none of claude, gemini, codex, opencode and copilot is on PATH")
                .hint("name one to set it up all the same; `treeguard run --here -- COMMAND` guards any other"));
        } else if !(self.may_ask() || self.shell || self.remove || self.dry_run) {
            return Err(Error::new("no agent is named, and there is no terminal on which to ask")
                .hint("name one, or set all up that are installed with `treeguard setup --shell`"));
        }
        let mut reports = Vec::new();
        for agent in agents {
            let question = format!(
                "Guard `{}` wherever you type it? This adds hooks to its settings, and a line to your shell's start-up file.",
                agent.name()
            );
            if !self.may_ask() || terminal::confirms(&question) {
                reports.push(self.set_up(agent, || true)?);
            }
        }
        if self.json {
            output::json(&reports)?;
        }
        Ok(0)
    }

    /// Prints what it changes, unless JSON is wanted, which it returns.
    fn set_up(&self, agent: Agent, wants_shell: impl FnOnce() -> bool) -> Result<Value> {
        let hooks = setup(agent, self.remove, self.dry_run)?;
        self.print(&hooks)?;
        let mut lines = Vec::new();
        if self.remove {
            lines = startup_file::remove(agent, self.dry_run)?;
        } else if wants_shell() {
            lines.push(startup_file::add(agent, self.dry_run)?);
        }
        for outcome in &lines {
            self.print(outcome)?;
        }
        let all = || [&hooks].into_iter().chain(&lines);
        Ok(json!({
            "agent": agent.name(),
            "file": hooks.file.to_string_lossy(),
            "changed": all().any(|it| !it.diff.is_empty() || it.script.is_some()),
            "dry_run": self.dry_run,
            "diff": hooks.diff,
            "script": hooks.script.as_ref().map(|path| path.to_string_lossy()),
            "shell": Vec::from_iter(lines.iter().map(|it| json!({"file": it.file.to_string_lossy(), "diff": it.diff}))),
            "notes": Vec::from_iter(all().flat_map(|it| &it.notes)),
        }))
    }

    fn print(&self, Outcome { file, diff, script, notes }: &Outcome) -> Result<()> {
        if self.json {
            return Ok(());
        }
        let (wrote, changed) = if self.dry_run { ("Would write", "Would change") } else { ("Wrote", "Changed") };
        if let Some(script) = script {
            output::line(format_args!("{wrote} {}", output::safe_path(script)))?;
        }
        let file = output::safe_path(file);
        output::line(if diff.is_empty() {
            format!("Nothing to change in {file}")
        } else {
            format!("{changed} {file}")
        })?;
        for line in diff.lines() {
            let style = if line.starts_with('+') { AnsiColor::Green } else { AnsiColor::Red }.on_default();
            output::line(format_args!("{style}{}{style:#}", output::safe(&line.replace('\t', "  "))))?;
        }
        for line in notes {
            output::note(line);
        }
        Ok(())
    }
}
