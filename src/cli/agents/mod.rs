//! The commands that plug into the agents' own extension points.

mod claude_shell;
mod hook;
mod setup;

use super::{CANNOT_GUARD, Context, Group, Reach};
use crate::agents::claude::OwnWorktree;
use crate::error::Result;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    Setup(setup::Setup),
    #[command(hide = true)]
    Hook(hook::Hook),
    #[command(hide = true)]
    ClaudeShell(claude_shell::ClaudeShell),
}

impl Group for Command {
    fn reach(&self) -> Reach {
        match self {
            Self::Setup(_) => Reach::Outside,
            Self::Hook(_) => Reach::RunsBeside,
            Self::ClaudeShell(_) => Reach::Here,
        }
    }

    fn runs_on_the_host(&self, context: &Context) -> bool {
        matches!(self, Self::ClaudeShell(_)) && context.is_in_a_worktree() && !OwnWorktree::is_in_sandbox()
    }

    fn failure(&self) -> u8 {
        match self {
            Self::Setup(_) => 2,
            // To an agent, 2 would mean that the tool's result is to be withheld.
            Self::Hook(_) => 1,
            Self::ClaudeShell(_) => CANNOT_GUARD,
        }
    }

    fn run(self: Box<Self>, context: &Context) -> Result<u8> {
        match *self {
            Self::Setup(command) => command.run(),
            Self::Hook(command) => command.run(context),
            Self::ClaudeShell(command) => command.run(context),
        }
    }
}
