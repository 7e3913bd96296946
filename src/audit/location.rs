//! Where the log lies.

use crate::repo::Repo;
use std::path::PathBuf;

/// Escapes that raise an alarm. Never rotated.
pub const ESCAPES: &str = "escapes.jsonl";
/// All other events, and the file that held them before the last rotation.
pub const ROUTINE: &str = "routine.jsonl";
pub const ROUTINE_OLD: &str = "routine.1.jsonl";

pub fn log_dir(repo: &Repo) -> PathBuf {
    repo.state_dir().join("log")
}
