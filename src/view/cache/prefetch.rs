//! Hands the kernel a small file's content when that is opened. This spares the `read`, after which the kernel would
//! also take the file's time of access for stale, and ask for its attributes at the next `git status`.
//!
//! To store a page the kernel locks it. A page that is locked for a request belongs to a file with a handle, and no
//! handle is given out under an `OpenLock`. So a store for a file without handles never waits for the guard.

use super::{InodeTable, Invalidator, Item, Kernel, NodeId, Part, Side};
use crate::concurrency::{KeyGuard, KeyedLock};
use crate::sys::Stat;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

/// The kernel reads as much ahead by itself.
const LARGEST: u64 = 128 << 10;

pub struct Prefetcher {
    kernel: Arc<dyn Kernel>,
    nodes: Arc<InodeTable>,
    invalidator: Arc<Invalidator>,
    opening: KeyedLock<NodeId>,
}

/// The right to add a handle to a node.
pub struct OpenLock<'a> {
    pub node: NodeId,
    _held: KeyGuard<'a, NodeId>,
}

impl Prefetcher {
    pub fn new(kernel: Arc<dyn Kernel>, nodes: Arc<InodeTable>, invalidator: Arc<Invalidator>) -> Self {
        Self { kernel, nodes, invalidator, opening: KeyedLock::default() }
    }

    pub fn lock_opening(&self, node: NodeId) -> OpenLock<'_> {
        OpenLock { node, _held: self.opening.lock(node) }
    }

    /// Returns whether the kernel now has all of `file`, as `stat` found it. If not, it must drop its pages.
    pub fn fill(&self, &OpenLock { node, .. }: &OpenLock, file: &File, stat: &Stat) -> bool {
        // With other attributes the kernel would have another size, or drop the pages when it learns the new ones.
        let is_ready = self.nodes.is(node, |node| {
            let is_cached = node.cached && !matches!(node.side, Side::At(_));
            is_cached && node.handles.is_empty() && node.attr_stamp == stat.attribute_stamp()
        });
        if !is_ready || !stat.is_file() || !(1..=LARGEST).contains(&stat.size) || !stat.is_settled() {
            return false;
        }
        let mut content = vec![0; stat.size as usize];
        let is_stored = file.read_exact_at(&mut content, 0).and_then(|()| self.kernel.store(node, 0, &content)).is_ok();
        let is_unchanged = Stat::of(file).is_ok_and(|now| now.stamp() == stat.stamp());
        if !is_unchanged {
            // A store lengthens a file that was cut short meanwhile.
            self.invalidator.drop_attributes(node);
        }
        is_stored && is_unchanged
    }

    /// Has the kernel drop its pages of a file that may have grown, and learn its length at once. When it asks for the
    /// length itself, it discards an answer that crosses another invalidation, and takes the old length for the end.
    ///
    /// It may write pages back meanwhile, so this is not for a thread that serves requests.
    pub fn reload(&self, node: NodeId, file: &File) -> io::Result<()> {
        let content = Item::Node(node, Part::Content);
        let size = Stat::of(file)?.size;
        self.invalidator.drop_now(&content);
        let mut last = [0];
        if size > 0
            && file.read_exact_at(&mut last, size - 1).is_ok()
            && self.kernel.store(node, size - 1, &last).is_ok()
        {
            self.invalidator.drop_now(&content);
        }
        Ok(())
    }
}
