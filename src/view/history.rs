//! A worktree's history, for the commands that work outside its guard.

use super::git::OutsideValues;
use super::layer::{Layer, WriterLock};
use super::parts::Parts;
use crate::error::{Context, Result};
use crate::history::{History, Key, PathState};
use crate::policy::Settings;
use crate::repo::{Repo, Worktree};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Refs and settings that the layer's one writer is to set.
#[derive(Debug, Serialize, Deserialize)]
pub struct NewValues {
    pub values: Vec<(Key, PathState)>,
    /// It is only to say whether it would.
    pub dry_run: bool,
}

pub fn open(repo: &Repo, worktree: &Worktree, settings: &Settings) -> Result<Arc<History>> {
    let history = History::open(repo, worktree, settings, Box::new(OutsideValues::new(repo, worktree)));
    history.map(Arc::new).context("cannot open the history")
}

/// For a worktree that has no guard.
pub fn set_values(
    repo: &Repo, worktree: &Worktree, settings: Settings, lock: &WriterLock, new: &NewValues,
) -> Result<()> {
    let parts = Parts::open(repo.clone(), worktree.clone(), settings, Layer::open(worktree, lock)?)?;
    parts.git.records().start().context("cannot prepare the worker's git files")?;
    if new.dry_run { parts.git.state_writer().check(&new.values) } else { parts.git.state_writer().set(&new.values) }
}
