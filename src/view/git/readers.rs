//! Keeps a fetch elsewhere from failing the worker's own.
//!
//! Git reads the remote refs, takes its time to download, and then locks each one and checks that it has not moved.
//! So while git holds that lock, a remote ref is what that same process read.
//! With reftable, this tells `HeldStacks` when git reads, locks and unlocks the list of tables.

use super::folded::FoldedRefs;
use super::intent::RecursiveRemovals;
use super::packed::PackedView;
use super::private_refs::PrivateRefs;
use super::reftable::StackView;
use crate::concurrency::Cache;
use crate::policy::GitPart;
use crate::repo::RefName;
use crate::repo::packed::PackedRefs;
use crate::sys::process::Process;
use crate::view::route::Route;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

const MOST_READERS: usize = 8;
const LONGEST_REF: usize = 4096;

pub struct Readers {
    by_thread: Cache<u32, Arc<Reader>>,
    packed: Arc<PackedView>,
    refs: Arc<PrivateRefs>,
    folded: Arc<FoldedRefs>,
    recursive_removals: Arc<RecursiveRemovals>,
    stack: Arc<StackView>,
}

/// A git process that has listed the remote refs.
struct Reader {
    process: Process,
    packed: Arc<PackedRefs>,
    /// `None` once it has locked the ref, and so knows its value anew.
    loose: Mutex<FxHashMap<RefName, Option<Vec<u8>>>>,
}

fn is_remote_ref(route: &Route) -> bool {
    route.git_part() == Some(GitPart::RemoteRef) && route.rel.starts_with("refs")
}

fn is_stacks_lock(lock: &Route) -> bool {
    lock.git_part() == Some(GitPart::Table) && lock.rel.ends_with("tables.list.lock")
}

impl Readers {
    pub fn new(
        packed: Arc<PackedView>, refs: Arc<PrivateRefs>, folded: Arc<FoldedRefs>,
        recursive_removals: Arc<RecursiveRemovals>, stack: Arc<StackView>,
    ) -> Self {
        Self { by_thread: Cache::new(MOST_READERS), packed, refs, folded, recursive_removals, stack }
    }

    /// `None` too once it has ended, since its ID may then belong to another.
    fn reader(&self, thread: u32) -> Option<Arc<Reader>> {
        self.by_thread.get(&thread).filter(|reader| reader.process.name().is_some())
    }

    pub fn note_listing(&self, thread: u32, dir: &Route) -> io::Result<()> {
        self.recursive_removals.note_listing(thread, dir);
        if !is_remote_ref(dir) || dir.rel != Path::new("refs/remotes") {
            return Ok(());
        }
        self.folded.fold()?;
        if self.reader(thread).is_none()
            && let Some(process) = Process::of_thread(thread).filter(|it| it.name().as_deref() == Some("git"))
        {
            let reader = Reader { process, packed: self.packed.refs()?, loose: Mutex::default() };
            self.by_thread.insert(thread, Arc::new(reader));
        }
        Ok(())
    }

    pub fn note_reading(&self, thread: u32, route: &Route, file: &File) {
        if route.git_part() == Some(GitPart::TableList) {
            self.stack.note_reading(thread, file);
        }
        if is_remote_ref(route)
            && let Some(reader) = self.reader(thread)
        {
            let mut text = [0; LONGEST_REF];
            let value = file.read_at(&mut text, 0).ok().map(|length| text[..length].trim_ascii().to_vec());
            reader.loose.lock().entry(RefName::of_file(&route.rel)).or_insert(value);
        }
    }

    pub fn note_released(&self, lock: &Route) {
        if is_stacks_lock(lock) {
            self.stack.holds.note_unlocked();
        }
    }

    /// Called once the private lock of a ref has been made.
    pub fn hold_as_read(&self, thread: u32, lock: &Route) -> io::Result<()> {
        if is_stacks_lock(lock) {
            self.stack.holds.note_locked(thread);
        }
        let Some(reader) = self.reader(thread).filter(|_| is_remote_ref(lock)) else { return Ok(()) };
        let name = RefName::of_file(&lock.rel);
        let loose = reader.loose.lock().insert(name.clone(), None);
        match loose.unwrap_or_else(|| Some(reader.packed.get(name.as_bytes()).unwrap_or_default().to_vec())) {
            Some(value) => self.refs.hold_while_locked(&name, &value),
            None => Ok(()),
        }
    }
}
