//! Adds a table to the shared reftable stack, under git's own lock.
//!
//! Git's commands cannot do this whole: they have no way to write or delete an entry of a reflog, or to rename a branch,
//! in one transaction with the rest, and they would run the worker's hooks a second time, outside the guard.

use super::locks::Locks;
use crate::repo::reftable::{LIST, Records, Stack, Table, encode};
use crate::repo::{Git, Repo};
use crate::sys::{Errno, Stat, copy, files, is};
use std::cell::RefCell;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

const LOCK_TIMEOUT: Duration = Duration::from_secs(2);
/// Git compacts the stack whenever it writes, but perhaps only workers do.
const MOST_TABLES: usize = 16;

pub struct SharedStackWriter {
    common: PathBuf,
    locks: Arc<Locks>,
    is_compacting: Arc<AtomicBool>,
}

impl SharedStackWriter {
    pub fn new(repo: &Repo, locks: Arc<Locks>) -> Self {
        Self { common: repo.common.clone(), locks, is_compacting: Arc::default() }
    }

    /// `make` gets the stack that its records will lie on. It is called again if that has changed meanwhile.
    pub fn publish(&self, make: impl Fn(&Stack) -> io::Result<Records>) -> io::Result<()> {
        let mode = Stat::of_path(&self.common.join(LIST))?.mode & 0o666;
        let written = RefCell::new(Vec::new());
        let height = RefCell::new(0);
        let add_table = |draft: &Path| {
            let stack = match Stack::listed(&self.common, &fs::read(draft)?) {
                // It was compacted just now, so this draft will be turned down anyway.
                Err(error) if is(&error, Errno::NOENT) => Stack::read(&self.common)?,
                listed => listed?,
            };
            let name = self.write_table(&stack, &make(&stack)?, mode)?;
            written.borrow_mut().push(self.common.join(LIST).with_file_name(&name));
            height.replace(stack.0.len());
            fs::write(draft, [stack.list(), format!("{name}\n").into()].concat())
        };
        let published = self.locks.rewrite_shared(LIST, LOCK_TIMEOUT, add_table);
        // After a failure it is not sure that the last one is unused. `git gc` removes it if so.
        for unused in written.take().iter().rev().skip(1) {
            let _ = fs::remove_file(unused);
        }
        if height.take() >= MOST_TABLES {
            self.compact(mode);
        }
        published
    }

    fn write_table(&self, stack: &Stack, records: &Records, mode: u32) -> io::Result<String> {
        let header = stack.next_header(records.last_index());
        let name = Table::name_for(&header, files::stable_hash(copy::random_name()?.as_bytes()) as u32);
        let mut file = tempfile::NamedTempFile::new_in(self.common.join("reftable"))?;
        file.write_all(&encode(header, records)?)?;
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
        file.as_file().sync_data()?;
        file.persist_noclobber(self.common.join(LIST).with_file_name(&name))?;
        Ok(name)
    }

    fn compact(&self, mode: u32) {
        if self.is_compacting.swap(true, Relaxed) {
            return;
        }
        // The guard's umask is zero, so git is told the mode.
        let git = Git::at(&self.common).args(["--git-dir=.", "-c", &format!("core.sharedRepository=0{mode:o}")]);
        let is_compacting = self.is_compacting.clone();
        let started = std::thread::Builder::new().spawn(move || {
            let _ = git.args(["pack-refs", "--auto"]).run().inspect_err(|error| tracing::info!("{error}"));
            is_compacting.store(false, Relaxed);
        });
        if started.is_err() {
            self.is_compacting.store(false, Relaxed);
        }
    }
}
