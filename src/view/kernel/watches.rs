//! inotify watches on the real folders behind each cached one.

use super::View;
use super::invalidate::{Item, Stale};
use super::lookup::is_cacheable;
use super::nodes::Id;
use crate::sys::spot::optional;
use crate::sys::{Spot, files};
use crate::view::route::Located;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::fs::OFlags;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use smallvec::SmallVec;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Once;
use std::time::SystemTime;

/// In the place of a node: the watch is on the repository's list of worktrees.
pub const WORKTREES: Id = super::nodes::NONE;

const NAMES: WatchFlags = WatchFlags::CREATE.union(WatchFlags::DELETE).union(WatchFlags::MOVE);
const CONTENT: WatchFlags = WatchFlags::MODIFY.union(WatchFlags::ATTRIB).union(WatchFlags::CLOSE_WRITE);

pub struct Watches {
    /// `None` if the user has no inotify instance left. Nothing is cached then.
    pub inotify: Option<OwnedFd>,
    listeners: Mutex<FxHashMap<i32, SmallVec<[Id; 2]>>>,
    /// When events were last read. It is held while they are acted on.
    pub reading: Mutex<SystemTime>,
    warned: Once,
}

impl Watches {
    pub fn new() -> Self {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK);
        let inotify = inotify
            .inspect_err(|error| tracing::warn!("no inotify ({error}), so nothing is cached; see `treeguard doctor`"))
            .ok();
        Self { inotify, listeners: Mutex::default(), reading: Mutex::new(SystemTime::now()), warned: Once::new() }
    }

    pub fn listeners(&self, watch: i32) -> SmallVec<[Id; 2]> {
        self.listeners.lock().get(&watch).cloned().unwrap_or_default()
    }

    /// The kernel has ended the watch, with its folder.
    pub fn ended(&self, watch: i32) {
        self.listeners.lock().remove(&watch);
    }

    pub fn remove(&self, listener: Id, watches: &[i32]) {
        let mut listeners = self.listeners.lock();
        for watch in watches {
            let Some(nodes) = listeners.get_mut(watch) else { continue };
            nodes.retain(|node| *node != listener);
            if let Some(inotify) = self.inotify.as_ref().filter(|_| nodes.is_empty()) {
                listeners.remove(watch);
                let _ = inotify::remove_watch(inotify, *watch);
            }
        }
    }

    /// `None` if there is no such file.
    fn add(&self, listener: Id, path: &Path, events: WatchFlags) -> io::Result<Option<i32>> {
        let inotify = self.inotify.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        let mut listeners = self.listeners.lock();
        let watch = optional(inotify::add_watch(inotify, path, events | WatchFlags::MASK_ADD).map_err(Into::into))
            .inspect_err(|error| {
                self.warned.call_once(|| {
                    tracing::warn!("cannot watch a folder ({error}), so it is not cached; see `treeguard doctor`")
                });
            })?;
        if let Some(nodes) =
            watch.map(|watch| listeners.entry(watch).or_default()).filter(|nodes| !nodes.contains(&listener))
        {
            nodes.push(listener);
        }
        Ok(watch)
    }

    fn add_dir(&self, node: Id, dir: &Spot) -> io::Result<Option<i32>> {
        match optional(dir.open(OFlags::PATH | OFlags::DIRECTORY, 0))? {
            Some(dir) => {
                self.add(node, &files::fd_path(&dir), NAMES | CONTENT | WatchFlags::MOVE_SELF | WatchFlags::EXCL_UNLINK)
            }
            None => Ok(None),
        }
    }
}

impl View {
    /// Watches what a folder now stands for. Returns whether that is anything else than before.
    pub(super) fn watch(&self, node: Id, at: &Located) -> bool {
        let mut watches = None;
        if self.side(node).is_ok_and(|side| is_cacheable(side, at.route.zone)) {
            // Only the guard changes the private layer.
            let top = at.route.zone.is_in_worktree().then_some(&at.route.top);
            let dirs = top.into_iter().chain(at.route.lower.as_ref().map(|(lower, _)| lower));
            let added: Vec<_> = dirs.map(|dir| self.watches.add_dir(node, dir)).collect();
            let made: SmallVec<[i32; 2]> = added.iter().flatten().flatten().copied().collect();
            if self.watches.inotify.is_some() && added.iter().all(Result::is_ok) {
                watches = Some(made);
            } else {
                self.watches.remove(node, &made);
            }
        }
        let before = self
            .nodes
            .update(node, |node| node.dir.as_mut().map(|dir| std::mem::replace(&mut dir.watches, watches.clone())));
        let Some(before) = before.flatten() else {
            self.watches.remove(node, &watches.unwrap_or_default());
            return false;
        };
        let unused: Vec<i32> =
            before.iter().flatten().copied().filter(|old| !watches.iter().flatten().any(|new| new == old)).collect();
        self.watches.remove(node, &unused);
        if before.is_some() && watches.is_none() {
            self.forget_unwatched(node);
        }
        before != watches
    }

    /// No event will come for what the kernel has kept of this folder.
    fn forget_unwatched(&self, dir: Id) {
        let (Ok(side), mut stale) = (self.side(dir), Stale::default()) else { return };
        stale.add(side, Item::Content(dir));
        for (name, child) in self.nodes.entries(dir) {
            stale.add(side, Item::Entry(dir, name));
            self.note_node(child, Item::Attributes, &mut stale);
        }
        self.queues.forget_soon(stale);
    }

    /// Nothing tells of the replacement of a folder that lies in an unwatched one, so each lookup checks.
    pub(super) fn watch_again(&self, node: Id, at: &Located) {
        if self.watch(node, at) {
            let mut stale = Stale::default();
            self.refresh_beneath(node, true, &mut stale);
            self.queues.forget_soon(stale);
        }
    }

    /// Asks to hear when a worktree is added, moved or removed. Returns false if the caller must look for itself.
    pub fn watch_worktrees(&self) -> bool {
        let (list, worktree) = (self.tree.repo.common.join("worktrees"), &self.tree.worktree.path);
        let watch = |path: &Path, events| self.watches.add(WORKTREES, path, events);
        let mut reliable = watch(&list, NAMES).is_ok() && watch(worktree, WatchFlags::MOVE_SELF).is_ok();
        // A folder that is held open reports its removal only to its parent.
        reliable &= worktree.parent().is_some_and(|parent| watch(parent, WatchFlags::DELETE).is_ok());
        for admin in files::children(&list).iter().filter(|admin| admin.is_dir()) {
            // Git writes `gitdir` just after it has made the folder, and again for `git worktree move`.
            let gitdir = admin.join("gitdir");
            let events = WatchFlags::CLOSE_WRITE | WatchFlags::DELETE_SELF;
            reliable &= match watch(&gitdir, events) {
                Ok(None) => watch(admin, WatchFlags::CREATE).is_ok() && watch(&gitdir, events).is_ok(),
                added => added.is_ok(),
            };
        }
        reliable
    }
}
