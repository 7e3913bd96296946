//! Tells an agent, and the person, that it was started in a worker's worktree without that worker's guard.

use super::Agent;
use super::claude;
use super::hook_input::Input;
use crate::fleet::Worker;
use crate::repo::Place;
use crate::sys::files;
use crate::words::suggest;
use serde_json::{Value, json};
use std::path::Path;

/// The person hears it at the first prompt, and the model after its first tool.
pub fn warn(agent: Agent, input: &Input, dir: &Path) -> Option<Value> {
    let profile = agent.profile();
    let event = input.hook_event_name.as_str();
    if event != profile.on_prompt() && event != profile.after_tools() {
        return None;
    }
    let worker = Worker::of(Place::find(dir).ok()??.worktree?);
    let is_claudes_affair = agent == Agent::Claude && !claude::was_started_unguarded_in(&worker.worktree);
    if is_claudes_affair || !worker.is_known().ok()? {
        return None;
    }
    let told = format!("told-unguarded-{}", files::hashed_name(format!("{} {event}", input.session_id)));
    std::fs::File::create_new(worker.worktree.state_dir().join(told)).ok()?;
    let name = &worker.name;
    let again = suggest("treeguard attach").worker(&worker.name).word("--").word(agent.name());
    let consequence = match agent {
        Agent::Claude => "its shell commands are guarded, but its file edits cannot be undone",
        _ => "a write to the main checkout is real, and nothing is logged or can be undone",
    };
    let text = format!(
        "treeguard: {} was started in the worktree of {name:?} without its guard, so {consequence}. `{again}` starts it \
         guarded, and after `{}` its name alone does.",
        agent.name(),
        suggest("treeguard setup").word(agent.name()).word("--shell"),
    );
    let mut answer = if event == profile.after_tools() {
        profile.telling(format!("{text} Tell the person, and write only in {:?}.", worker.worktree.path))
    } else {
        json!({})
    };
    answer["systemMessage"] = text.into();
    Some(answer)
}
