//! The files that the worker has open.

use super::{InodeTable, NodeId};
use crate::sys::{Errno, Stat, fail};
use crate::view::access::WritePermit;
use crate::view::route::Located;
use dashmap::DashMap;
use parking_lot::RwLock;
use rustc_hash::FxBuildHasher;
use rustix::fs::OFlags;
use rustix::process::{Resource, getrlimit};
use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

/// The rest of the descriptors are kept for the guard's own looks at the disk: one that failed could pass for "no such file".
static MOST_OPEN: LazyLock<u64> =
    LazyLock::new(|| getrlimit(Resource::Nofile).current.map_or(u64::MAX, |limit| limit - limit / 8));

/// Counts the descriptors that are held open for the worker.
#[derive(Default, Clone)]
pub struct DescriptorBudget(Arc<AtomicU64>);

/// The right to hold one descriptor.
pub struct Slot(DescriptorBudget);

impl DescriptorBudget {
    pub fn take(&self) -> io::Result<Slot> {
        let before = self.0.fetch_add(1, Relaxed);
        let slot = Slot(self.clone());
        if before < *MOST_OPEN { Ok(slot) } else { fail(Errno::MFILE) }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Relaxed);
    }
}

pub enum Mode {
    Read,
    Write(Box<WritePermit>),
    /// Writes a file of the worker's that has no name. Nobody else can see it, so it needs no permit.
    WriteUnnamed,
}

pub struct Handle {
    pub node: NodeId,
    pub mode: Mode,
    /// The kernel has opened it to run it.
    pub is_running: bool,
    file: RwLock<Arc<File>>,
    _slot: Slot,
}

impl Handle {
    pub fn file(&self) -> Arc<File> {
        self.file.read().clone()
    }

    pub fn is_writable(&self) -> bool {
        !matches!(self.mode, Mode::Read)
    }

    pub fn permit(&self) -> Option<&WritePermit> {
        if let Mode::Write(permit) = &self.mode { Some(permit) } else { None }
    }
}

/// The flags for the real file. The kernel says with each write whether to append, and it buffers for `O_DIRECT` itself.
pub fn for_disk(flags: OFlags) -> OFlags {
    (flags & (OFlags::ACCMODE | OFlags::TRUNC)) | OFlags::NONBLOCK
}

pub struct Handles {
    table: DashMap<u64, Arc<Handle>, FxBuildHasher>,
    last: AtomicU64,
    nodes: Arc<InodeTable>,
}

impl Handles {
    pub fn new(nodes: Arc<InodeTable>) -> Self {
        Self { table: DashMap::default(), last: 0.into(), nodes }
    }

    /// Returns the handle's ID, which is never 0.
    pub fn add(&self, node: NodeId, file: File, flags: OFlags, mode: Mode, slot: Slot) -> u64 {
        const FMODE_EXEC: u32 = 0x20;
        let is_running = flags.bits() & FMODE_EXEC != 0;
        let id = self.last.fetch_add(1, Relaxed) + 1;
        self.table
            .insert(id, Arc::new(Handle { node, mode, is_running, file: RwLock::new(Arc::new(file)), _slot: slot }));
        self.nodes.update(node, |node| node.handles.push(id));
        id
    }

    pub fn get(&self, id: u64) -> io::Result<Arc<Handle>> {
        self.table.get(&id).map(|handle| handle.clone()).ok_or_else(|| Errno::BADF.into())
    }

    pub fn remove(&self, id: u64) {
        if let Some((_, handle)) = self.table.remove(&id) {
            self.nodes.update(handle.node, |node| node.handles.retain(|open| *open != id));
        }
    }

    pub fn of(&self, node: NodeId) -> impl Iterator<Item = Arc<Handle>> {
        self.nodes
            .with(node, |node| node.handles.clone())
            .unwrap_or_default()
            .into_iter()
            .filter_map(|id| self.get(id).ok())
    }

    /// The file by that handle, or by any other: the kernel names none for `fstat` or `fchmod`.
    pub fn any_file(&self, node: NodeId, handle: Option<u64>) -> Option<Arc<File>> {
        handle.and_then(|id| self.get(id).ok()).or_else(|| self.of(node).next()).map(|handle| handle.file())
    }

    /// A file that has no name, if it is the worker's to change: it is open for writing, or has no link left anywhere.
    pub fn own_unnamed(&self, node: NodeId) -> Option<Arc<File>> {
        let is_unlinked = |file: &Arc<File>| Stat::of(&**file).is_ok_and(|stat| stat.links == 0);
        let written = self.of(node).find(|handle| handle.is_writable()).map(|handle| handle.file());
        written.or_else(|| self.any_file(node, None).filter(is_unlinked)).filter(|_| self.nodes.name_count(node) == 0)
    }

    /// After a copy-up. All of a node's handles share its cached pages, so readers must not go on reading the original.
    pub fn reopen_readers(&self, node: NodeId, copy: &Located) {
        for handle in self.of(node).filter(|handle| !handle.is_writable()) {
            if let Ok(file) = copy.shown().open_to_read(for_disk(OFlags::RDONLY)) {
                *handle.file.write() = Arc::new(file);
            }
        }
    }
}
