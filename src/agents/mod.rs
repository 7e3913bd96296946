//! What each agent needs. All that is particular to one lies in the file of its name.

pub mod claude;
mod codex;
mod copilot;
mod gemini;
pub mod hook;
pub mod hook_input;
pub mod launch;
mod losses;
pub mod mcp;
mod notice;
mod opencode;
mod settings_file;
pub mod setup;
pub mod startup_file;
mod unguarded;

use crate::error::{Context, Result};
use crate::sys::process::variable;
use crate::tools::table::{arguments_of, has_any};
use serde_json::{Value, json};
use settings_file::SettingsFile;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Agent {
    /// Claude Code
    Claude,
    /// Gemini CLI
    Gemini,
    /// Codex
    Codex,
    /// OpenCode
    Opencode,
    /// Copilot CLI
    Copilot,
}

/// Where an agent finds the user's hooks.
enum Hooks {
    InSettings(SettingsFile),
    /// A file that is treeguard's alone, and its text for a path of treeguard.
    InOwnFile(PathBuf, fn(&str) -> String),
}

const RESUMING: [&str; 5] = ["--continue", "-c", "--resume", "-r", "--session"];

/// One agent's particulars.
trait Profile {
    /// The names of its program and its package. The first is its name in treeguard's commands.
    fn names(&self) -> &'static [&'static str];
    fn hooks(&self) -> Result<Hooks>;
    /// The event after a tool has run, whose hook can add to what the model reads.
    fn after_tools(&self) -> &'static str;
    /// The event at which the person gives it a prompt.
    fn on_prompt(&self) -> &'static str {
        "UserPromptSubmit"
    }
    /// The events after which it waits for the person.
    fn on_waiting(&self) -> &'static [&'static str] {
        &["Stop"]
    }
    fn on_exit(&self) -> Option<&'static str> {
        None
    }
    fn events(&self) -> Vec<&'static str> {
        [self.after_tools(), self.on_prompt()].iter().chain(self.on_waiting()).copied().chain(self.on_exit()).collect()
    }
    /// Whether it waits for the person after this event. `None` if the event does not tell.
    fn waits_after(&self, input: &hook_input::Input) -> Option<bool> {
        let event = input.hook_event_name.as_str();
        // The end of a subagent's turn is not the end of the agent's.
        let is_subagents_end = event == "Stop" && input.agent_id.is_some();
        (self.events().contains(&event) && !is_subagents_end).then(|| self.on_waiting().contains(&event))
    }

    /// Whether these arguments take up an earlier conversation.
    fn resumes(&self, args: &[OsString]) -> bool {
        has_any(args, &RESUMING)
    }

    /// Whether these arguments start or reach a service that works for every folder.
    fn starts_a_service(&self, _: &[OsString]) -> bool {
        false
    }

    /// The answer to `after_tools` that has the model read this.
    fn telling(&self, text: String) -> Value {
        json!({ "hookSpecificOutput": { "hookEventName": self.after_tools(), "additionalContext": text } })
    }
    /// Adds what it needs besides those hooks.
    fn install(&self, _: &mut setup::SettingsEdit) -> Result<()> {
        Ok(())
    }
    /// Takes away what `install` added, other than hooks.
    fn remove(&self, _: &mut setup::SettingsEdit) {}
    /// What to say if the agent, started in that folder with these arguments, uses a service outside the guard.
    fn warning(&self, _: &Path, _: &[OsString]) -> Option<&'static str> {
        None
    }
}

impl Agent {
    pub const ALL: [Self; 5] = [Self::Claude, Self::Gemini, Self::Codex, Self::Opencode, Self::Copilot];

    fn profile(self) -> &'static dyn Profile {
        match self {
            Self::Claude => &claude::Claude,
            Self::Gemini => &gemini::Gemini,
            Self::Codex => &codex::Codex,
            Self::Opencode => &opencode::OpenCode,
            Self::Copilot => &copilot::Copilot,
        }
    }

    pub fn name(self) -> &'static str {
        self.profile().names()[0]
    }

    pub fn is_installed(self) -> bool {
        crate::guard::shim::is_installed(self.name().as_ref())
    }

    /// The agent that a command starts, and its arguments.
    fn started_by(command: &[OsString]) -> Option<(Self, &[OsString])> {
        let named = |agent: Self| Some((agent, arguments_of(agent.profile().names(), command)?));
        Self::ALL.into_iter().filter_map(named).max_by_key(|(_, args)| args.len())
    }
}

pub fn resumes(command: &[OsString]) -> bool {
    match Agent::started_by(command) {
        Some((agent, args)) => agent.profile().resumes(args),
        None => has_any(command, &["--continue", "--resume"]),
    }
}

pub fn starts_a_service(command: &[OsString]) -> bool {
    Agent::started_by(command).is_some_and(|(agent, args)| agent.profile().starts_a_service(args))
}

/// What to say if the command starts an agent that hands its work to a service outside the guard.
pub fn crossing(dir: &Path, command: &[OsString]) -> Option<&'static str> {
    Agent::started_by(command).and_then(|(agent, args)| agent.profile().warning(dir, args))
}

/// The folder that `name` names, or else `usual` in the user's home.
fn home_folder(name: &str, usual: &str) -> Result<PathBuf> {
    let folder = match variable(name) {
        Some(folder) => folder.into(),
        None => etcetera::home_dir().context("cannot find your home folder")?.join(usual),
    };
    std::path::absolute(folder).context(format_args!("cannot use ${name}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_history_knows_each_agent() {
        let mut names = Agent::ALL.into_iter().flat_map(|agent| agent.profile().names());
        assert!(names.all(|name| crate::history::record::is_agents_name(name)));
    }

    #[test]
    fn an_agent_is_known_behind_a_launcher_and_by_its_package() {
        for (line, agent, args) in [
            ("/usr/bin/claude -p hi", Some(Agent::Claude), 2),
            ("npx -y @anthropic-ai/claude-code@2.1.0", Some(Agent::Claude), 0),
            ("env A=b codex exec", Some(Agent::Codex), 1),
            ("npx @google/gemini-cli -s", Some(Agent::Gemini), 1),
            ("gemini -p claude", Some(Agent::Gemini), 2),
            ("make a b c claude", None, 0),
        ] {
            let command: Vec<OsString> = line.split(' ').map(Into::into).collect();
            let found = Agent::started_by(&command).map(|(agent, rest)| (agent, rest.len()));
            assert_eq!(found, agent.map(|agent| (agent, args)), "{line}");
        }
    }
}
