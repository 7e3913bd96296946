//! The one way to name a worker: `-w NAME`, or else the worktree in which the command starts.
//!
//! The types have no doc comments, since clap would take those for the command's.

use super::Context;
use crate::error::Result;

// For a command that also takes the name as its first word.
#[derive(Debug, clap::Args)]
pub struct Who {
    /// The worker: its name, its branch or its path [default: this worktree's]
    name: Option<String>,
    /// The same as NAME
    #[arg(long, short, value_name = "NAME", conflicts_with = "name")]
    worker: Option<String>,
}

impl Who {
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref().or(self.worker.as_deref())
    }
}

// For a command whose words are something else.
#[derive(Debug, clap::Args)]
pub struct ForWorker<C: clap::Args> {
    /// The worker: its name, its branch or its path [default: this worktree's]
    #[arg(long, short, value_name = "NAME")]
    worker: Option<String>,
    #[command(flatten)]
    command: C,
}

impl<C: clap::Args> ForWorker<C> {
    pub fn is_named(&self) -> bool {
        self.worker.is_some()
    }

    pub fn run(self, context: &Context, run: impl FnOnce(C, &Context) -> Result<u8>) -> Result<u8> {
        match &self.worker {
            Some(name) => run(self.command, &context.naming(name)?),
            None => run(self.command, context),
        }
    }
}
