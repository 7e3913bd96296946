//! The one way to name a worker: its name as the first word, or `-w NAME`, or else the worktree in which the command starts.
//!
//! The types have no doc comments, since clap would take those for the command's.

use super::Context;
use crate::error::Result;
use std::ffi::OsString;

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

// For a command that has no other words.
#[derive(Debug, clap::Args)]
pub struct ForWorker<C: clap::Args> {
    #[command(flatten)]
    pub who: Who,
    #[command(flatten)]
    command: C,
}

impl<C: clap::Args> ForWorker<C> {
    pub fn run(self, context: &Context, run: impl FnOnce(C, &Context) -> Result<u8>) -> Result<u8> {
        run(self.command, &context.naming(self.who.name())?)
    }
}

// For a command that runs another. That one need not follow a `--`, so clap cannot tell its first word from a name.
#[derive(Debug, clap::Args)]
pub struct Wrapping<C: clap::Args> {
    /// The worker: its name, its branch or its path. It may also stand before the `--` [default: this worktree's]
    #[arg(long, short, value_name = "NAME")]
    pub worker: Option<String>,
    #[command(flatten)]
    pub command: C,
}

impl<C: clap::Args> Wrapping<C> {
    pub fn run(self, context: &Context, run: impl FnOnce(C, &Context) -> Result<u8>) -> Result<u8> {
        run(self.command, &context.naming(self.worker.as_deref())?)
    }
}

/// Takes `NAME --` off the front of a wrapped command. In `run grep -- -x` that is a program, unless a worker has its name.
pub fn take_leading_name(words: &mut Vec<OsString>, context: &Context) -> Option<String> {
    let [name, separator, _, ..] = &words[..] else { return None };
    let after_first_separator = std::env::args_os().skip_while(|word| word != "--").count();
    if separator != "--" || after_first_separator != words.len() - 1 {
        return None;
    }
    let name = name.to_str()?.to_owned();
    if context.naming(Some(&name)).is_err() && which::which_in(&name, std::env::var_os("PATH"), &context.dir).is_ok() {
        return None;
    }
    words.drain(..2);
    Some(name)
}
