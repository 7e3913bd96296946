//! GitHub's Copilot CLI.

use super::hook_input::Input;
use super::{Hooks, Profile, home_folder};
use crate::error::Result;
use serde_json::{Map, Value, json};

pub struct Copilot;

impl Profile for Copilot {
    fn names(&self) -> &'static [&'static str] {
        &["copilot"]
    }

    /// With an event's name in this spelling, it sends the fields that the other agents do.
    fn hooks(&self) -> Result<Hooks> {
        Ok(Hooks::InOwnFile(home_folder("COPILOT_HOME", ".copilot")?.join("hooks/treeguard.json"), |binary| {
            let command = format!("{} hook copilot", shlex::try_quote(binary).unwrap_or_default());
            let hook = |event: &str| (event.to_owned(), json!([{ "type": "command", "bash": command }]));
            format!("{:#}\n", json!({ "version": 1, "hooks": Map::from_iter(Self.events().into_iter().map(hook)) }))
        }))
    }

    fn after_tools(&self) -> &'static str {
        "PostToolUse"
    }

    fn on_waiting(&self) -> &'static [&'static str] {
        &["Stop", "Notification"]
    }

    /// It also sends a notification when a shell command or a subagent has ended.
    fn waits_after(&self, input: &Input) -> Option<bool> {
        match input.hook_event_name.as_str() {
            "Stop" => Some(true).filter(|_| input.agent_id.is_none()),
            "Notification" => {
                let asks = ["permission_prompt", "elicitation_dialog"]
                    .iter()
                    .any(|kind| input.rest["notification_type"] == *kind);
                asks.then_some(true)
            }
            _ => Some(false),
        }
    }

    fn events(&self) -> Vec<&'static str> {
        [&[self.after_tools(), "PostToolUseFailure", self.on_prompt()], self.on_waiting()].concat()
    }

    fn telling(&self, text: String) -> Value {
        json!({ "additionalContext": text })
    }
}
