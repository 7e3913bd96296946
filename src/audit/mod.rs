//! The write log, and the content saved beside it.

pub mod checkouts;
mod event;
pub mod filter;
pub mod fold;
mod parse;
pub mod reader;
pub mod saved;
pub mod scan;
pub mod summary;
mod writer;

pub use event::{Event, Op};
pub use writer::Writer;

use crate::error::{Context, Result};
use crate::policy::{Decision, Rule};
use crate::repo::Repo;
use std::path::{Path, PathBuf};

/// Escapes that raise an alarm. Never rotated.
const ESCAPES: &str = "escapes.jsonl";
/// All other events, and the file that held them before the last rotation.
const ROUTINE: &str = "routine.jsonl";
const ROUTINE_OLD: &str = "routine.1.jsonl";

pub fn log_dir(repo: &Repo) -> PathBuf {
    repo.state_dir().join("log")
}

/// Logs a change that one of treeguard's commands made in a worktree, past its guard.
pub fn record_own_write(repo: &Repo, worker: &str, op: Op, path: &Path) -> Result<()> {
    let event = Event::new(worker, op, Decision::Allowed, Rule::WORKTREE.name, path).with_target(Some(path));
    let log = Writer::open(&log_dir(repo)).context("cannot write the log")?;
    log.record(&Event { pid: std::process::id(), process: "treeguard".into(), ..event });
    Ok(())
}
