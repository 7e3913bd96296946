use crate::agents::Agent;
use crate::agents::hook;
use crate::agents::hook_input::{self, Input};
use crate::cli::{Context, output};
use crate::error::{Context as _, Result};
use crate::guard::caller;
use crate::repo::Place;
use std::io;

/// Answer an agent's hook; `setup` installs the call
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  echo '{\"hook_event_name\": \"AfterTool\"}' | treeguard hook gemini")]
pub struct Hook {
    /// The agent that calls it
    agent: Agent,
}

impl Hook {
    pub fn run(self, context: &Context) -> Result<u8> {
        let input: Input = hook_input::read(io::stdin().lock())
            .context("cannot read the hook's input")
            .map_err(|error| error.hint("the agent runs this command, and gives it one JSON object"))?;
        let answer = if caller::is_a_worker() {
            let (repo, worktree) = context.worktree()?;
            hook::answer_guarded(self.agent, &input, &repo, &worktree)
        } else if context.asked_by.is_some() {
            let place = Place::of(".".as_ref())?;
            hook::answer_in_main(self.agent, &input, &place.repo, &place.checkout()?, &context.dir)
        } else {
            hook::answer_unguarded(self.agent, &input, &context.dir)
        };
        if let Some(item) = &answer? {
            output::json(item)?;
        }
        Ok(0)
    }
}
