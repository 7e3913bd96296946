//! Keeps a fetch elsewhere from failing the worker's own.
//!
//! Git reads the remote refs, takes its time to download, and then locks each one and checks that it has not moved.
//! So while git holds that lock, a remote ref is what that same process read.

use super::GitView;
use crate::policy::GitPart;
use crate::policy::git_table::ref_name;
use crate::repo::packed::PackedRefs;
use crate::sys::files;
use crate::sys::process::Process;
use crate::view::route::Route;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

/// In the place of the shared value: it equals none, so the private ref gives way as soon as the lock has gone.
const FOR_THIS_LOCK: &[u8] = b"held";
const MOST_READERS: usize = 8;
const LONGEST_REF: usize = 4096;

#[derive(Default)]
pub struct Readers(Mutex<Vec<Reader>>);

/// A git process that has listed the remote refs.
struct Reader {
    thread: u32,
    process: Process,
    packed: Arc<PackedRefs>,
    /// `None` once it has locked the ref, and so knows its value anew.
    loose: FxHashMap<Vec<u8>, Option<Vec<u8>>>,
}

impl Readers {
    fn with<T>(&self, thread: u32, act: impl FnOnce(&mut Reader) -> T) -> Option<T> {
        let mut readers = self.0.lock();
        readers.retain(|reader| reader.process.name().is_some());
        readers.iter_mut().find(|reader| reader.thread == thread).map(act)
    }
}

impl GitView {
    pub fn note_listing(&self, thread: u32, route: &Route) -> io::Result<()> {
        if route.git_part() == Some(GitPart::RemoteRef)
            && route.rel == files::path(b"refs/remotes")
            && self.readers.with(thread, |_| ()).is_none()
            && let Some(process) = Process::of_thread(thread).filter(|it| it.name().as_deref() == Some("git"))
        {
            let reader = Reader { thread, process, packed: self.shown_packed()?, loose: FxHashMap::default() };
            let mut readers = self.readers.0.lock();
            readers.truncate(MOST_READERS - 1);
            readers.insert(0, reader);
        }
        Ok(())
    }

    pub fn note_reading(&self, thread: u32, route: &Route, file: &File) {
        if route.git_part() == Some(GitPart::RemoteRef) && route.rel.starts_with("refs") {
            self.readers.with(thread, |reader| {
                let mut text = [0; LONGEST_REF];
                let value = file.read_at(&mut text, 0).ok().map(|length| text[..length].trim_ascii().to_vec());
                reader.loose.entry(files::bytes(&route.rel).to_vec()).or_insert(value);
            });
        }
    }

    /// Called once `lock` has been made.
    pub fn hold_as_read(&self, thread: u32, lock: &Route) -> io::Result<()> {
        let is_private_ref = lock.git_part() == Some(GitPart::RemoteRef) && lock.rel.starts_with("refs");
        let reference = ref_name(&lock.rel);
        if !is_private_ref || self.is_shared(lock) {
            return Ok(());
        }
        let read = self.readers.with(thread, |reader| match reader.loose.insert(reference.to_vec(), None) {
            Some(loose) => loose,
            None => Some(reader.packed.get(reference).unwrap_or_default().to_vec()),
        });
        // What the worker itself has set is no news from elsewhere, and it stays while it is locked.
        let Some(read) = read.flatten().filter(|_| !self.layer.remotes.contains(reference)) else { return Ok(()) };
        if read.is_empty() && self.refs.value(reference)?.is_empty() {
            return Ok(());
        }
        self.layer.remotes.set(reference, FOR_THIS_LOCK)?;
        if read.is_empty() {
            return self.layer.removed_in_git.set(reference, b"");
        }
        self.layer.git.join(files::path(reference)).replace(&[&read[..], b"\n"].concat(), 0o644)
    }
}
