//! What the kernel remembers. Nothing here expires, so a missing invalidation shows as a wrong result.

use crate::sys::{Errno, Stat, fail};
use crate::view::cache::{Kernel, NodeId, Part, Side};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io;

#[derive(Default)]
pub struct Caches {
    /// `None` for a name that is known to be absent.
    pub names: HashMap<(NodeId, OsString), Option<NodeId>>,
    pub inodes: HashMap<NodeId, Inode>,
    /// As before Linux 6.5.
    pub cannot_expire: bool,
}

pub struct Inode {
    pub lookups: u64,
    pub stat: Stat,
    pub stat_is_good: bool,
    pub content: Option<String>,
    pub listing: Option<Vec<String>>,
}

impl Caches {
    pub fn drop_part(&mut self, node: NodeId, part: Part) {
        let Some(inode) = self.inodes.get_mut(&node) else { return };
        inode.stat_is_good = false;
        if part == Part::Content {
            (inode.content, inode.listing) = (None, None);
        }
    }
}

impl Kernel for Mutex<Caches> {
    fn expire_entry(&self, parent: NodeId, name: &OsStr) -> io::Result<()> {
        if self.lock().cannot_expire {
            return fail(Errno::NOTSUP);
        }
        self.cut_entry(parent, name);
        Ok(())
    }

    fn cut_entry(&self, parent: NodeId, name: &OsStr) {
        self.lock().names.remove(&(parent, name.into()));
    }

    fn store(&self, node: NodeId, offset: u64, content: &[u8]) -> io::Result<()> {
        assert_eq!(offset, 0);
        self.lock().inodes.get_mut(&node).ok_or(Errno::NOENT)?.content = Some(String::from_utf8_lossy(content).into());
        Ok(())
    }

    fn drop_node(&self, _: Side, node: NodeId, part: Part) {
        self.lock().drop_part(node, part);
    }
}
