//! What an agent sends to a hook. The agents agree on the fields that are used here.

use crate::error::{Context, Result};
use crate::history::Store;
use crate::repo::Worktree;
use serde::Deserialize;
use serde_json::Value;
use std::io::{self, Read};

#[derive(Debug, Deserialize)]
pub struct Input {
    pub hook_event_name: String,
    #[serde(default)]
    pub session_id: String,
    /// Set for a subagent.
    pub agent_id: Option<String>,
    /// What only one agent sends.
    #[serde(flatten)]
    pub rest: Value,
}

impl Input {
    /// The agent's steps from now on are grouped under the prompt that this carries, if that is the person's. Agents
    /// send the same event when they start a subagent, and when a task in the background has ended.
    pub fn note_prompt(&self, worktree: &Worktree) -> Result<()> {
        let prompt = self.rest["prompt"].as_str().unwrap_or_default();
        if self.agent_id.is_some() || prompt.trim_start().starts_with("<task-notification>") {
            return Ok(());
        }
        Store::of(worktree).and_then(|store| store.note_prompt(prompt)).context("cannot write the history")
    }
}

/// Text from an agent that is written in JavaScript may hold half of a surrogate pair. That must not silence the hook.
pub fn read(mut from: impl Read) -> io::Result<Input> {
    let mut text = Vec::new();
    from.read_to_end(&mut text)?;
    serde_json::from_slice(&text).or_else(|_| serde_json::from_slice(&without_surrogates(text))).map_err(Into::into)
}

fn without_surrogates(mut text: Vec<u8>) -> Vec<u8> {
    let mut at = 0;
    while at < text.len() {
        if let [b'\\', b'u', digits @ ..] = &mut text[at..]
            && let [b'd' | b'D', b'8'..=b'9' | b'a'..=b'f' | b'A'..=b'F', _, _, ..] = digits
        {
            digits[..4].copy_from_slice(b"fffd");
        }
        at += if text[at] == b'\\' { 2 } else { 1 };
    }
    text
}
