//! Answers an agent's hook. The three agents agree on the fields that are used here.

use super::{Agent, claude, notice};
use crate::error::Result;
use crate::repo::{Repo, Worktree};
use crate::workspace;
use serde::Deserialize;
use serde_json::{Value, json};
use std::io::{self, Read};
use std::path::Path;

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

/// For an agent that runs inside this worktree's guard.
pub fn answer_guarded(agent: Agent, input: &Input, repo: &Repo, worktree: &Worktree) -> Result<Option<Value>> {
    if input.hook_event_name != agent.profile().after_tools() {
        return Ok(None);
    }
    tell(input, repo, worktree, workspace::last_start(worktree))
}

/// For an agent that runs outside any guard, in `dir`.
pub fn answer_unguarded(agent: Agent, input: &Input, dir: &Path) -> Result<Option<Value>> {
    if agent == Agent::Claude { claude::answer(input, dir) } else { Ok(None) }
}

/// Adds to what the model reads the worker's escapes, from `since` on, that this conversation has not heard of.
pub(super) fn tell(
    input: &Input, repo: &Repo, worktree: &Worktree, since: Option<std::time::SystemTime>,
) -> Result<Option<Value>> {
    let conversation = format!("{}/{}", input.session_id, input.agent_id.as_deref().unwrap_or_default());
    let text = notice::news(repo, worktree, &conversation, since)?;
    Ok(text.map(
        |text| json!({ "hookSpecificOutput": { "hookEventName": input.hook_event_name, "additionalContext": text } }),
    ))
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
