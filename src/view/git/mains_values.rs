//! The main checkout's stash, tags and settings for the history. They are real, where a worker's lie in its layer.

use super::locks::Locks;
use crate::repo::config::{self, Values};
use crate::repo::refs::Refs;
use crate::repo::{Git, RefName};
use crate::sys::{files, optional};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub const STASH: &[u8] = b"refs/stash";
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

/// A line for each entry, the oldest first: its commit, a space, and its message. It is the same in both of git's formats.
pub fn stash_entries(common: &Path, refs: &Refs) -> io::Result<Vec<u8>> {
    let line = |commit: &[u8], message: &[u8]| [commit, b" ", message.trim_ascii_end(), b"\n"].concat();
    if refs.is_reftable() {
        let log = refs.stack()?.log(&RefName::new(STASH))?;
        let entries = log.values().filter(|entry| !entry.new.is_null());
        return Ok(entries.flat_map(|entry| line(entry.new.as_bytes(), &entry.message)).collect());
    }
    let log = optional(files::read_limited(&common.join("logs/refs/stash"), 64 << 20))?.unwrap_or_default();
    let entry = |row: &[u8]| {
        let message = memchr::memchr(b'\t', row).map_or(&b""[..], |tab| &row[tab + 1..]);
        Some(line(row.split(|&byte| byte == b' ').nth(1)?, message))
    };
    Ok(log.split(|&byte| byte == b'\n').filter_map(entry).flatten().collect())
}

pub struct MainsValues {
    locks: Arc<Locks>,
}

impl MainsValues {
    pub fn new(locks: Arc<Locks>) -> Self {
        Self { locks }
    }

    /// Git has no command that writes a whole reflog, so the entries are made again one by one.
    pub fn set_stash(&self, entries: &[u8], git: impl Fn() -> io::Result<Git>) -> io::Result<()> {
        let stash = files::path(STASH);
        git()?.args(["update-ref", "-d"]).arg(stash).run()?;
        for entry in entries.split(|&byte| byte == b'\n') {
            let Some(space) = memchr::memchr(b' ', entry) else { continue };
            let commit = files::path(&entry[..space]);
            let message = files::path(&entry[space + 1..]);
            let reason = Some(["-m".as_ref(), message]).filter(|_| !files::bytes(message).is_empty());
            git()?.args(["update-ref", "--create-reflog"]).args(reason.iter().flatten()).args([stash, commit]).run()?;
        }
        Ok(())
    }

    pub fn set_config(&self, changes: &Values) -> io::Result<()> {
        self.locks.rewrite_shared("config", LOCK_TIMEOUT, |draft| config::edit(draft, changes))
    }
}
