//! What treeguard remembers of a worker. A worktree that another tool made starts with an empty record.

use super::tmux::Session;
use crate::error::{Context, Error, Result};
use crate::repo::{ObjectId, Worktree};
use crate::sys::files;
use crate::sys::optional;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;

const FILE: &str = "fleet.json";
const VERSION: u32 = 1;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    v: u32,
    /// The branch that it syncs with and merges into.
    pub base: Option<String>,
    /// The branch that `new` made for it, which may therefore go with it.
    pub made_branch: Option<String>,
    /// The commit that it was made from, if a tag or a remote has it: that history is not the worker's.
    pub published_start: Option<ObjectId>,
    /// For a worker that is stacked on another's branch: the commit of that branch which it last took.
    pub stacked_on: Option<ObjectId>,
    /// Commits that reached the base under other IDs.
    pub landed: Vec<Landed>,
    /// The command that treeguard last started for it, and the status that it ended with in tmux.
    pub command: Vec<OsString>,
    pub exit_status: Option<u8>,
    /// `stop` has ended that command, so its status is no failure.
    pub stopped: bool,
    pub session: Option<Session>,
}

/// The history up to `tip` is in any branch that has `result`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Landed {
    pub tip: ObjectId,
    pub result: ObjectId,
}

impl Record {
    pub fn read(worktree: &Worktree) -> Result<Self> {
        let path = worktree.state_dir().join(FILE);
        let step = format!("cannot read {}", path.display());
        let Some(text) = optional(std::fs::read(&path)).context(&step)? else { return Ok(Self::default()) };
        let record: Self = serde_json::from_slice(&text).context(&step).map_err(|error| {
            error.hint("remove the file; it holds no work, only the worker's base and last command")
        })?;
        if record.v > VERSION {
            return Err(Error::new(format!("{step}: a newer treeguard wrote it")).hint("upgrade treeguard"));
        }
        Ok(record)
    }

    pub fn update(worktree: &Worktree, change: impl FnOnce(&mut Self)) -> Result<()> {
        let dir = worktree.make_state_dir()?;
        let step = "cannot write the worker's record";
        let folder = std::fs::File::open(&dir).context(step)?;
        folder.lock().context(step)?;
        let mut record = Self::read(worktree)?;
        change(&mut record);
        record.v = VERSION;
        files::replace(&dir.join(FILE), &serde_json::to_vec(&record).context(step)?, 0o600).context(step)
    }
}
