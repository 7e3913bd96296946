//! Answers an agent's hook.

use super::hook_input::Input;
use super::{Agent, claude, notice, unguarded};
use crate::error::Result;
use crate::guard;
use crate::repo::{Repo, Worktree};
use serde_json::Value;
use std::path::Path;

/// For an agent that runs inside this worktree's guard.
pub fn answer_guarded(agent: Agent, input: &Input, repo: &Repo, worktree: &Worktree) -> Result<Option<Value>> {
    let profile = agent.profile();
    let event = input.hook_event_name.as_str();
    if let Some(is_waiting) = profile.waits_after(input) {
        // A full disk must not keep the agent from hearing of its escapes.
        let _ = guard::attention::note(worktree, is_waiting);
    }
    if event == profile.on_prompt() {
        input.note_prompt(worktree)?;
    }
    if event != profile.after_tools() {
        return Ok(None);
    }
    notice::tell(profile, input, repo, worktree, guard::last_start(worktree))
}

/// For an agent in a guard of the main checkout. Claude Code may be at work in a worktree all the same, in `dir`.
pub fn answer_in_main(agent: Agent, input: &Input, repo: &Repo, main: &Worktree, dir: &Path) -> Result<Option<Value>> {
    if agent == Agent::Claude
        && let Some(answer) = claude::answer(input, dir)?
    {
        return Ok(Some(answer));
    }
    answer_guarded(agent, input, repo, main)
}

/// For an agent that runs outside any guard, in `dir`.
pub fn answer_unguarded(agent: Agent, input: &Input, dir: &Path) -> Result<Option<Value>> {
    let answer = if agent == Agent::Claude { claude::answer(input, dir)? } else { None };
    Ok(answer.or_else(|| unguarded::warn(agent, input, dir)))
}
