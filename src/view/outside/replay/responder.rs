//! The answers to the helper's calls. None reaches the disk or the log, and the kernel may cache none.

use super::helper::Call;
use crate::sys::{Errno, Identity, Stat, fail};
use crate::view::cache::{Attr, Entry, Intent, KernelCache, Lookup, Name, NodeId, Side, nameless};
use parking_lot::Mutex;
use rustix::fs::FileType;
use std::ffi::OsStr;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

/// The call that the helper is making.
pub struct Act {
    pub parent: NodeId,
    pub name: Name,
    pub call: Call,
    /// The node that is to hear of its removal. Otherwise one is made up.
    pub orphan: Option<NodeId>,
}

pub struct ReplayResponder {
    /// The helper's thread, while it makes a call; otherwise 0.
    thread: AtomicU32,
    /// With whether the kernel has taken a pretended file for that name, so that it will remove that and no real one.
    act: Mutex<Option<(Act, bool)>>,
    cache: Arc<KernelCache>,
}

impl ReplayResponder {
    pub fn new(cache: Arc<KernelCache>) -> Self {
        Self { thread: 0.into(), act: Mutex::default(), cache }
    }

    /// While `call` runs, the requests of that thread are only pretended.
    pub(super) fn during<T>(&self, thread: u32, act: Act, call: impl FnOnce() -> T) -> T {
        *self.act.lock() = Some((act, false));
        self.thread.store(thread, SeqCst);
        let done = call();
        self.thread.store(0, SeqCst);
        done
    }

    pub fn is_helper(&self, thread: u32) -> bool {
        thread != 0 && thread == self.thread.load(SeqCst)
    }

    /// Only what is absent can be made, and only what is there removed. `None` where the truth will do.
    pub fn lookup(&self, parent: NodeId, name: &OsStr) -> Option<Lookup> {
        let mut act = self.act.lock();
        let (act, is_staged) = act.as_mut().filter(|(act, _)| (act.parent, &*act.name) == (parent, name))?;
        let kind = match act.call {
            Call::Make(_) => return Some(Lookup::Absent(Duration::ZERO)),
            Call::Remove { is_dir: true } => FileType::Directory,
            Call::Remove { is_dir: false } => FileType::RegularFile,
            _ => return None,
        };
        let node = match act.orphan {
            Some(node) => self.cache.nodes.count_lookup(node).then_some(node)?,
            None if self.cache.resolver.locate_in(parent, name).ok()?.stat.is_some() => return None,
            None => self.cache.nodes.add_unnamed(Side::Other, &nameless(Identity::default(), kind, 0o700)),
        };
        let stat = self.cache.nodes.with(node, |node| nameless(node.identity, node.kind, node.mode.into()))?;
        // With another size, the kernel would cut the pages of whoever has it open.
        let size =
            self.cache.handles.any_file(node, None).and_then(|file| Stat::of(&*file).ok()).map_or(0, |open| open.size);
        *is_staged = true;
        let attr = Attr { inode: node, stat: Stat { links: 1, size, ..stat }, lifetime: Duration::ZERO };
        Some(Lookup::Found(Entry { node, attr, lifetime: Duration::ZERO }))
    }

    /// The file is there already, so this is a lookup.
    pub fn make(&self, parent: NodeId, name: &OsStr) -> io::Result<Entry> {
        let _claim = self.cache.resolver.claim_name(Intent::Use, parent, name);
        let at = self.cache.resolver.locate_in(parent, name)?;
        let wanted = Call::Make(at.existing()?.kind.as_raw_mode());
        if !self.act.lock().as_ref().is_some_and(|(act, _)| act.call == wanted) {
            return fail(Errno::EXIST);
        }
        self.cache.entries().enter(parent, name, at)
    }

    pub fn remove(&self) -> io::Result<()> {
        if matches!(*self.act.lock(), Some((_, true))) { Ok(()) } else { fail(Errno::NOENT) }
    }
}
