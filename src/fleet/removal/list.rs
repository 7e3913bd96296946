//! The workers that were removed, and can still be brought back.

use crate::error::{Context, Result};
use crate::fleet::{Fleet, describe};
use crate::history::removed::Removal;
use crate::history::{Store, objects};
use crate::repo::RefName;
use jiff::Timestamp;
use serde::Serialize;
use std::path::PathBuf;

#[derive(Debug, Serialize)]
pub struct RemovedWorker {
    pub worker: String,
    /// Tells it from others of its name.
    pub id: String,
    #[serde(serialize_with = "describe::path")]
    pub worktree: PathBuf,
    pub branch: Option<String>,
    #[serde(serialize_with = "crate::audit::in_milliseconds")]
    pub removed: Timestamp,
    /// `None` for as long as its saved ref is there.
    pub expires: Option<Timestamp>,
    pub saved: Option<String>,
}

/// The latest removal comes last.
pub fn removed_workers(fleet: &Fleet) -> Result<Vec<RemovedWorker>> {
    let days = fleet.settings()?.history_days;
    let mut all = Vec::new();
    // Git still lists a worktree whose folder was merely deleted.
    let deleted = fleet.workers()?.into_iter().filter(|worker| !worker.is_present());
    for (worker, removal) in fleet.removed_workers()?.into_iter().chain(deleted.map(|it| (it, Removal::found_gone()))) {
        let head = objects::last_head(&Store::of(&worker.worktree).context("cannot read the history")?);
        let branch = head.and_then(|head| head.branch).map(|name| RefName::new(name.bytes()));
        let whole_seconds = |time: Timestamp| Timestamp::from_second(time.as_second()).ok();
        all.push(RemovedWorker {
            id: worker.worktree.id().unwrap_or_default(),
            worker: worker.name,
            worktree: worker.worktree.path,
            branch: branch.and_then(|name| Some(String::from_utf8_lossy(name.short_branch()?).into_owned())),
            removed: removal.time,
            expires: removal.expires(fleet.repo(), days).and_then(whole_seconds),
            saved: removal.saved,
        });
    }
    Ok(all)
}
