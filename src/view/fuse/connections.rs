//! The guard's connections to the kernel: one for the worker's mounts, and one more for each `mount --at`.

use crate::sys::{Errno, fail, kernel};
use crate::view::cache::{Kernel, NodeId, Part, Side};
use fuser::{INodeNo, Notifier};
use parking_lot::RwLock;
use std::ffi::OsStr;
use std::io;
use std::sync::OnceLock;

#[derive(Default)]
pub struct Connections {
    worker: OnceLock<Notifier>,
    /// Each with the node that its root stands for.
    at: RwLock<Vec<(Side, NodeId, Notifier)>>,
}

impl Connections {
    pub fn set_worker(&self, notifier: Notifier) {
        let _ = self.worker.set(notifier);
    }

    pub fn add_at(&self, side: Side, root: NodeId, notifier: Notifier) {
        self.at.write().push((side, root, notifier));
    }
}

// A failure means that the kernel has forgotten the node, or that the connection has ended.
impl Kernel for Connections {
    fn expire_entry(&self, parent: NodeId, name: &OsStr) -> io::Result<()> {
        if *kernel::ACTS_OLD {
            return fail(Errno::NOTSUP);
        }
        self.worker.get().map_or(Ok(()), |notifier| notifier.expire_entry(INodeNo(parent), name))
    }

    fn cut_entry(&self, parent: NodeId, name: &OsStr) {
        self.worker.get().map(|notifier| notifier.inval_entry(INodeNo(parent), name));
    }

    fn store(&self, node: NodeId, offset: u64, content: &[u8]) -> io::Result<()> {
        self.worker.get().ok_or(Errno::NODEV)?.store(INodeNo(node), offset, content)
    }

    fn drop_node(&self, side: Side, node: NodeId, part: Part) {
        // The offset from which on pages are dropped. A negative one spares them all.
        let from = if part == Part::Content { 0 } else { -1 };
        if !matches!(side, Side::At(_)) {
            self.worker.get().map(|notifier| notifier.inval_inode(INodeNo(node), from, 0));
        } else if let Some((_, root, notifier)) = self.at.read().iter().find(|(known, ..)| *known == side) {
            let _ = notifier.inval_inode(if node == *root { INodeNo::ROOT } else { INodeNo(node) }, from, 0);
        }
    }
}
