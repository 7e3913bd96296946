//! Open files.

use super::View;
use super::invalidate::Stale;
use super::nodes::{Heard, Id};
use crate::policy::Decision;
use crate::sys::{Errno, Stat, fail, kernel};
use crate::view::route::Located;
use crate::view::tree::{Attributes, Permit};
use dashmap::DashMap;
use parking_lot::RwLock;
use rustc_hash::FxBuildHasher;
use rustix::fs::OFlags;
use rustix::process::{Resource, getrlimit};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

pub struct Handle {
    pub node: Id,
    file: RwLock<Arc<File>>,
    /// `Some` if it was opened for writing by a name.
    permit: Option<Permit>,
    pub writable: bool,
    /// Its first write is yet to be logged.
    unlogged: AtomicBool,
    /// It has been written since it was last closed.
    dirty: AtomicBool,
}

#[derive(Default)]
pub struct Handles {
    table: DashMap<u64, Arc<Handle>, FxBuildHasher>,
    last: AtomicU64,
    count: AtomicU64,
}

/// The rest of the descriptors are kept for the guard's own looks at the disk: one that failed could pass for "no such file".
static MOST_OPEN: LazyLock<u64> =
    LazyLock::new(|| getrlimit(Resource::Nofile).current.map_or(u64::MAX, |limit| limit - limit / 8));

/// On an older kernel, a direct write can leave a reader's cached page as it was, and the reader gets NUL bytes.
const DIRECT_WRITES_SINCE: (u32, u32) = (6, 19);

pub struct Opened {
    pub handle: u64,
    /// The kernel's pages of this file are still good.
    pub keep_cache: bool,
    /// Each `close` is to be reported.
    pub flush: bool,
    /// Writes go straight to the guard. A file that is only written gains nothing from a copy in the page cache.
    pub direct: bool,
}

impl Handle {
    pub fn file(&self) -> Arc<File> {
        self.file.read().clone()
    }
}

/// The kernel says with each write whether to append, and it buffers for `O_DIRECT` itself.
pub fn for_disk(flags: OFlags) -> OFlags {
    (flags & (OFlags::ACCMODE | OFlags::TRUNC)) | OFlags::NONBLOCK
}

impl View {
    pub(super) fn handle(&self, id: u64) -> io::Result<Arc<Handle>> {
        self.handles.table.get(&id).map(|handle| handle.clone()).ok_or_else(|| Errno::BADF.into())
    }

    /// Fails if no more files may be held open for the worker.
    pub(super) fn check_room(&self) -> io::Result<()> {
        if self.handles.count.load(Relaxed) + self.locks.descriptors() < *MOST_OPEN {
            Ok(())
        } else {
            fail(Errno::MFILE)
        }
    }

    pub(super) fn handles_of(&self, node: Id) -> impl Iterator<Item = Arc<Handle>> {
        self.nodes
            .with(node, |node| node.handles.clone())
            .unwrap_or_default()
            .into_iter()
            .filter_map(|id| self.handle(id).ok())
    }

    /// The file by that handle, or by any other: the kernel names none for `fstat` or `fchmod`.
    pub(super) fn open_file(&self, node: Id, handle: Option<u64>) -> Option<Arc<File>> {
        handle.and_then(|id| self.handle(id).ok()).or_else(|| self.handles_of(node).next()).map(|handle| handle.file())
    }

    /// They share the node's pages, so they must not go on reading the original.
    pub(super) fn reopen_readers(&self, node: Id, at: &Located) {
        for handle in self.handles_of(node).filter(|handle| !handle.writable) {
            if let Ok(copy) = at.spot().open(for_disk(OFlags::RDONLY), 0) {
                *handle.file.write() = Arc::new(copy);
            }
        }
    }

    pub(super) fn add_handle(
        &self, node: Id, file: File, flags: OFlags, permit: Option<Permit>, unlogged: bool,
    ) -> Opened {
        let id = self.handles.last.fetch_add(1, Relaxed) + 1;
        let writable = flags.intersects(OFlags::ACCMODE);
        // Closing releases `fcntl` locks. A file that is only read, or made to be filled once, is spared that request.
        let may_lock = (writable && !flags.contains(OFlags::WRONLY | OFlags::EXCL)) || self.locks.has_any(node);
        let flush = may_lock || permit.as_ref().is_some_and(|permit| permit.verdict.decision == Decision::Redirected);
        let dirty = permit.is_some() && flags.contains(OFlags::TRUNC);
        let handle = Handle {
            node,
            file: RwLock::new(Arc::new(file)),
            permit,
            writable,
            unlogged: unlogged.into(),
            dirty: dirty.into(),
        };
        self.handles.table.insert(id, Arc::new(handle));
        self.handles.count.fetch_add(1, Relaxed);
        self.nodes.update(node, |node| node.handles.push(id));
        let direct = flags & OFlags::ACCMODE == OFlags::WRONLY && *kernel::VERSION >= DIRECT_WRITES_SINCE;
        Opened { handle: id, keep_cache: false, flush, direct }
    }

    /// Fills the buffer unless the file ends first: the kernel takes a short reply for the end.
    pub(super) fn read(&self, handle: u64, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let (file, mut filled) = (self.handle(handle)?.file(), 0);
        while filled < buffer.len()
            && let count @ 1.. = file.read_at(&mut buffer[filled..], offset + filled as u64)?
        {
            filled += count;
        }
        Ok(filled)
    }

    /// Runs a change of an open file's content.
    pub(super) fn write<T>(
        &self, handle: u64, stale: &mut Stale, change: impl FnOnce(&File) -> io::Result<T>,
    ) -> io::Result<T> {
        let handle = self.handle(handle)?;
        let file = handle.file();
        let is_heard = handle.permit.as_ref().is_none_or(|permit| permit.zone.is_in_worktree());
        self.note_own_state(handle.node, Heard::WRITING);
        let done = change(&file);
        let after = is_heard.then(|| Stat::of(&*file).ok()).flatten();
        self.note_own_state(handle.node, after.as_ref().map(Heard::of).unwrap_or_default());
        let done = done?;
        handle.dirty.store(true, Relaxed);
        if let Some(permit) = handle.permit.as_ref().filter(|_| handle.unlogged.swap(false, Relaxed)) {
            self.tree.record(permit);
        }
        self.nodes.update(handle.node, |node| (node.told, node.content) = (0, 0));
        self.note_write(handle.node, stale);
        Ok(done)
    }

    /// `ftruncate`, which has the leave that its descriptor got.
    pub(super) fn truncate(&self, handle: u64, size: u64, stale: &mut Stale) -> io::Result<()> {
        self.write(handle, stale, |file| file.set_len(size))
    }

    /// A write by anyone but root clears the set-ID bits, and a guard run by root must do that for them.
    pub(super) fn clear_set_id(&self, node: Id, file: &File) -> io::Result<()> {
        let mode = Stat::of(file)?.mode;
        let cleared = mode & !(libc::S_ISUID | if mode & libc::S_IXGRP != 0 { libc::S_ISGID } else { 0 });
        if cleared != mode {
            Attributes { mode: Some(cleared), ..Attributes::default() }.apply(file)?;
            self.drop_node(node, false);
        }
        Ok(())
    }

    pub(super) fn flush(&self, handle: u64, owner: u64) -> io::Result<()> {
        let handle = self.handle(handle)?;
        self.locks.release_owner(handle.node, owner);
        self.closed(&handle);
        Ok(())
    }

    pub(super) fn release(&self, id: u64) {
        let Some((_, handle)) = self.handles.table.remove(&id) else { return };
        self.handles.count.fetch_sub(1, Relaxed);
        self.locks.release_handle(handle.node, id);
        self.closed(&handle);
        self.nodes.update(handle.node, |node| node.handles.retain(|open| *open != id));
    }

    fn closed(&self, handle: &Handle) {
        if let Some(permit) =
            handle.permit.as_ref().filter(|permit| permit.minds_closing() && handle.dirty.swap(false, Relaxed))
        {
            let _paths = self.paths.read();
            if let Ok(at) = self.locate(handle.node) {
                self.tree.closed(permit, &at);
            }
        }
    }

    pub(super) fn name_count(&self, node: Id) -> usize {
        self.nodes.with(node, |node| node.names.len()).unwrap_or(1)
    }
}
