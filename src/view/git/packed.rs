//! The worker's `packed-refs`: the shared file, less the refs that it does not see. It exists only in memory.

use super::folded::{FoldedRefs, Values};
use super::locks::Locks;
use super::private_refs::PrivateRefs;
use crate::policy::Decision;
use crate::policy::refs::{RefKind, decide_ref};
use crate::repo::packed::{self, PackedRefs};
use crate::repo::refs::Refs;
use crate::repo::{RefName, Repo, lockfile};
use crate::sys::{Errno, ReadPath, fail, files};
use crate::view::layer::Layer;
use parking_lot::Mutex;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

const NAME: &str = "packed-refs";
/// As long as git itself waits for this lock.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);
/// An older lock has been left behind.
const LONGEST_PACKING: Duration = Duration::from_secs(2);
const MOST_STARTS: usize = 8;

pub struct PackedView {
    shared_file: PathBuf,
    layer: Arc<Layer>,
    shared: Arc<Refs>,
    private: Arc<PrivateRefs>,
    folded: Arc<FoldedRefs>,
    locks: Arc<Locks>,
    shown: Mutex<Option<Snapshot>>,
    rewrite: Mutex<Rewrite>,
}

#[derive(Clone)]
struct Snapshot {
    /// What it was made from: the shared file, the refs that the worker has removed, and its folded ones.
    source: (Arc<PackedRefs>, Arc<[RefName]>, Values),
    refs: Arc<PackedRefs>,
    file: ReadPath,
}

/// Git deletes a packed ref by locking this file, reading it, and renaming a new one onto it.
#[derive(Default)]
struct Rewrite {
    /// What has shown since the worker took the lock, oldest first. Git's new file starts from one of these.
    starts: Vec<Arc<PackedRefs>>,
    /// The worker's own refs that it has dropped since.
    dropped: Vec<RefName>,
}

impl PackedView {
    pub fn new(
        repo: &Repo, layer: Arc<Layer>, shared: Arc<Refs>, private: Arc<PrivateRefs>, folded: Arc<FoldedRefs>,
        locks: Arc<Locks>,
    ) -> Self {
        Self {
            shared_file: repo.common.join(NAME),
            layer,
            shared,
            private,
            folded,
            locks,
            shown: Mutex::default(),
            rewrite: Mutex::default(),
        }
    }

    pub fn file(&self) -> io::Result<ReadPath> {
        Ok(self.current()?.file)
    }

    pub fn refs(&self) -> io::Result<Arc<PackedRefs>> {
        Ok(self.current()?.refs)
    }

    fn current(&self) -> io::Result<Snapshot> {
        let mut slot = self.shown.lock();
        let shared = self.shared.packed()?;
        let removed = self.private.removed()?;
        let folded = self.folded.over(&shared)?;
        let is_current = |it: &&Snapshot| {
            Arc::ptr_eq(&it.source.0, &shared) && *it.source.1 == removed && Arc::ptr_eq(&it.source.2, &folded)
        };
        if let Some(shown) = slot.as_ref().filter(is_current) {
            return Ok(shown.clone());
        }
        let shows = |name: &[u8]| {
            !matches!(RefKind::of(name), RefKind::Stash | RefKind::Hidden)
                && removed.binary_search_by(|gone| gone.as_bytes().cmp(name)).is_err()
        };
        let all = if folded.is_empty() { shared.clone() } else { Arc::new(shared.with(&folded)?) };
        let is_whole = all.iter().all(|record| shows(record.name));
        let refs = if is_whole { all } else { Arc::new(all.keeping(shows)) };
        // Even an unfiltered file is copied: the shared one may gain the stash between this look and git's.
        let file = match slot.as_ref().filter(|old| old.refs.text() == refs.text()) {
            Some(old) => old.file.clone(),
            None if refs.text().is_empty() => self.layer.generated.read_only().join("absent"),
            None => ReadPath::in_memory(refs.text(), 0o644)?,
        };
        let mut rewrite = self.rewrite.lock();
        if rewrite.starts.len() < MOST_STARTS && self.locks.holds_private(NAME) {
            rewrite.starts.push(refs.clone());
        }
        Ok(slot.insert(Snapshot { source: (shared, removed.into(), folded), refs, file }).clone())
    }

    /// Called once the worker has taken the lock.
    pub fn begin_rewrite(&self) -> io::Result<()> {
        let start = self.refs()?;
        *self.rewrite.lock() = Rewrite { starts: vec![start], dropped: Vec::new() };
        Ok(())
    }

    /// Called once it has let the lock go.
    pub fn end_rewrite(&self) {
        *self.rewrite.lock() = Rewrite::default();
    }

    /// The refs that git's new file lacks. `None` if it differs in any other way, or is damaged.
    pub fn dropped_by(&self, draft: &ReadPath) -> io::Result<Option<Vec<RefName>>> {
        let Ok(rewritten) = PackedRefs::parse(draft.read()?) else { return Ok(None) };
        let now = self.refs()?;
        let starts = self.rewrite.lock().starts.clone();
        Ok(starts.iter().chain([&now]).filter_map(|start| start.dropped_by(&rewritten)).min_by_key(Vec::len))
    }

    /// Makes the deletions that git's new file stands for: for real, or for the worker alone.
    pub fn apply(&self, draft: &ReadPath) -> io::Result<()> {
        let mut own = Vec::new();
        let mut private = Vec::new();
        for name in self.dropped_by(draft)?.ok_or(Errno::ROFS)? {
            match decide_ref(&name, |name| self.private.is_own(name)).decision {
                Decision::Allowed => own.push(name),
                Decision::Private => private.push(name),
                // It has changed hands since access control let the rewrite pass.
                _ => return fail(Errno::ROFS),
            }
        }
        if !own.is_empty() {
            self.drop_from_shared(&own)?;
            self.rewrite.lock().dropped.extend(own);
        }
        for name in &private {
            self.private.remove_packed(name)?;
        }
        Ok(())
    }

    /// Called when the loose file of one of the worker's own refs has gone, while its lock is still held.
    ///
    /// Git counts on the lock of `packed-refs` to keep a `git pack-refs` elsewhere from packing that file meanwhile,
    /// which would bring the ref back. That lock is private, so such a packing is waited for and undone.
    pub fn keep_deleted(&self, name: &RefName) -> io::Result<()> {
        let rewrite = self.rewrite.lock();
        let was_packed = rewrite.starts.first().is_some_and(|start| start.get(name.as_bytes()).is_some());
        // Git also removes a loose file that it has packed, and the ref must then stay.
        let is_deletion = !was_packed || rewrite.dropped.contains(name);
        drop(rewrite);
        if !is_deletion || !self.locks.holds_private(NAME) {
            return Ok(());
        }
        lockfile::wait_out(&self.shared_file, LONGEST_PACKING);
        match self.shared.packed()?.get(name.as_bytes()) {
            Some(_) => self.drop_from_shared(std::slice::from_ref(name)),
            None => Ok(()),
        }
    }

    fn drop_from_shared(&self, names: &[RefName]) -> io::Result<()> {
        // A folded ref has a line even where there is no such file.
        if !self.shared_file.exists() {
            return Ok(());
        }
        self.locks.rewrite_shared(NAME, LOCK_TIMEOUT, |draft| {
            let all = PackedRefs::parse(files::read_limited(draft, packed::LARGEST)?)?;
            fs::write(draft, all.keeping(|name| !names.iter().any(|dropped| dropped.as_bytes() == name)).text())
        })
    }
}
