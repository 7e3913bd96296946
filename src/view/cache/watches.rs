//! Watches the real folders behind each folder that the kernel may cache. One that cannot be watched is not cached.

use super::{InodeTable, Inotify, Invalidator, Item, Listener, NodeId, Part, Resolver, Side, Stale};
use crate::policy::Zone;
use crate::sys::{ReadPath, files, optional};
use crate::view::route::Located;
use rustix::fs::OFlags;
use rustix::fs::inotify::WatchFlags;
use smallvec::SmallVec;
use std::io;

/// Whether the kernel may keep a path for as long as the guard hears of its changes.
pub(super) fn is_cacheable(side: Side, zone: Zone) -> bool {
    match zone {
        Zone::Linked | Zone::PrivateFolder => side == Side::Other,
        _ => side == Side::Worktree && zone.is_in_worktree(),
    }
}

pub struct Watches<'a> {
    pub(in crate::view) inotify: &'a Inotify,
    pub(in crate::view) nodes: &'a InodeTable,
    pub(in crate::view) resolver: &'a Resolver,
    pub(in crate::view) invalidator: &'a Invalidator,
}

impl Watches<'_> {
    /// Watches what a folder now stands for. Returns whether that is anything else than before.
    pub fn watch(&self, node: NodeId, at: &Located) -> bool {
        let may_cache = self.nodes.side(node).is_ok_and(|side| is_cacheable(side, at.route.zone));
        let now = if may_cache { self.add_all(node, at) } else { None };
        let swap = |dir: &mut super::nodes::Dir| std::mem::replace(&mut dir.watches, now.clone());
        let Some(before) = self.nodes.update(node, |node| node.dir.as_deref_mut().map(swap)).flatten() else {
            // The kernel has forgotten the node meanwhile.
            self.remove(node, &now.unwrap_or_default());
            return false;
        };
        let is_unused = |old: &i32| !now.iter().flatten().any(|new| new == old);
        self.remove(node, &Vec::from_iter(before.iter().flatten().copied().filter(is_unused)));
        if before.is_some() && now.is_none() {
            self.drop_unwatched(node);
        }
        before != now
    }

    pub fn remove(&self, node: NodeId, watches: &[i32]) {
        self.inotify.remove(Listener::Node(node), watches);
    }

    /// `None` unless all of the folder's layers can be watched.
    fn add_all(&self, node: NodeId, at: &Located) -> Option<SmallVec<[i32; 2]>> {
        self.inotify.fd()?;
        // Only the guard changes the private layer, so that needs no watch.
        let upper = at.route.zone.is_in_worktree().then_some(&at.route.upper);
        let added: Vec<_> = upper.into_iter().chain(at.route.lower()).map(|dir| self.add(node, dir)).collect();
        let watches: SmallVec<_> = added.iter().flatten().flatten().copied().collect();
        if added.iter().all(Result::is_ok) {
            return Some(watches);
        }
        self.remove(node, &watches);
        None
    }

    fn add(&self, node: NodeId, dir: &ReadPath) -> io::Result<Option<i32>> {
        let Some(dir) = optional(dir.open_to_read(OFlags::PATH | OFlags::DIRECTORY))? else { return Ok(None) };
        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::MOVE_SELF;
        let content = WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CLOSE_WRITE | WatchFlags::EXCL_UNLINK;
        self.inotify.add(Listener::Node(node), &files::fd_path(&dir), names | content)
    }

    /// No event will come for what the kernel has kept of this folder.
    fn drop_unwatched(&self, dir: NodeId) {
        let (Ok(side), mut stale) = (self.nodes.side(dir), Stale::default()) else { return };
        stale.add(side, Item::Node(dir, Part::Content));
        for (name, child) in self.nodes.entries(dir) {
            stale.add(side, Item::Entry(dir, name));
            self.invalidator.note_node(child, Part::Attributes, &mut stale);
        }
        self.invalidator.drop_soon(stale);
    }

    /// Nothing tells of the replacement of a folder that lies in an unwatched one, so each lookup checks.
    pub fn watch_again(&self, node: NodeId, at: &Located) {
        if self.watch(node, at) {
            let mut stale = Stale::default();
            self.renew_all(node, &mut stale);
            self.invalidator.drop_soon(stale);
        }
    }

    /// For a tree that now lies in other real folders, with the same names and content.
    pub fn renew_attributes(&self, top: NodeId) {
        self.nodes.walk(top, |node| {
            self.invalidator.drop_attributes(node);
            self.renew_watch(node);
        });
    }

    /// For a tree of which anything may have changed.
    pub fn renew_all(&self, top: NodeId, stale: &mut Stale) {
        self.nodes.walk(top, |node| {
            let Some((side, was_watched)) = self.nodes.with(node, |node| (node.side, node.is_watched())) else {
                return;
            };
            self.invalidator.note_node(node, Part::Content, stale);
            self.renew_watch(node);
            for (name, child) in self.nodes.entries(node) {
                if was_watched || self.nodes.is(child, |child| child.cached) {
                    stale.add(side, Item::Entry(node, name));
                }
            }
        });
    }

    fn renew_watch(&self, node: NodeId) {
        if self.nodes.is(node, |node| node.dir.is_some())
            && let Ok(at) = self.resolver.locate(node)
        {
            self.watch(node, &at);
        }
    }
}
