//! A worker's life: create, sync, merge and remove, without ever losing work.
//!
//! `git` holds the steps that know nothing of workers, and `removal` all that deletes.

pub mod create;
mod describe;
pub mod diff;
mod git;
pub mod hooks;
pub mod interrupt;
pub mod launch;
pub mod merge;
mod record;
pub mod removal;
mod standing;
pub mod status;
pub mod sync;
pub mod tmux;
pub mod trial;
mod turn;
mod worker;

pub use worker::Worker;

use crate::error::Result;
use crate::policy::settings::Hook;
use crate::repo::{Git, Repo};
use std::any::Any;
use std::process::Stdio;

/// One repository's workers, and whoever is giving the orders.
pub struct Fleet<'a> {
    pub repo: Repo,
    pub user: &'a dyn User,
}

/// A person at a terminal, or an agent over MCP.
pub trait User: Sync {
    fn note(&self, text: &str);
    fn warn(&self, text: &str);
    /// Shows that long work is under way, until the result is dropped.
    fn busy(&self, what: &str) -> Box<dyn Any>;
    /// False if there is nobody to ask.
    fn approves(&self, hook: &Hook) -> bool;
    /// Where the output of hooks and of git's own commands goes.
    fn sink(&self) -> Result<Stdio>;
}

impl Fleet<'_> {
    /// Git for the shared refs and objects.
    fn git(&self) -> Git {
        git::in_git_dir(&self.repo.common)
    }
}
