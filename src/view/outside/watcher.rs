//! Makes edits from outside visible. inotify reports the guard's own writes too, so each event is only a reason to
//! compare the disk with what the kernel was told.

use super::events::{Batch, Events, NAMES};
use super::replay::{News, OwnChangeFilter};
use crate::view::cache::{Intent, Item, KernelCache, NONE, Name, Node, NodeId, Part, Stale};
use crate::view::route::Located;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::RenameFlags;
use rustix::fs::inotify::ReadFlags;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

/// While events keep coming, so long passes between two batches.
const PAUSE: Duration = Duration::from_millis(4);
/// A reply that was on its way during an invalidation can undo it. So each is sent once more, this much later.
const REPEAT_AFTER: Duration = Duration::from_millis(150);

pub struct Watcher {
    own_changes: Arc<OwnChangeFilter>,
    /// Told when worktrees may have been added, moved or removed.
    on_worktrees: Box<dyn Fn() + Send + Sync>,
    /// When events were last read. It is held while they are acted on.
    heard_until: Mutex<SystemTime>,
    cache: Arc<KernelCache>,
}

impl Watcher {
    pub fn new(
        cache: Arc<KernelCache>, own_changes: Arc<OwnChangeFilter>, on_worktrees: Box<dyn Fn() + Send + Sync>,
    ) -> Self {
        Self { cache, own_changes, on_worktrees, heard_until: Mutex::new(SystemTime::now()) }
    }

    /// The work of one thread.
    pub fn watch_forever(&self) {
        let Some(inotify) = self.cache.inotify.fd() else { return };
        let mut repeat = FxHashSet::default();
        let mut later = FxHashSet::default();
        let mut due = Instant::now();
        loop {
            let until_due = || Timespec::try_from(due.saturating_duration_since(Instant::now())).unwrap_or_default();
            let _ = poll(&mut [PollFd::new(inotify, PollFlags::IN)], (!repeat.is_empty()).then(until_due).as_ref());
            later.extend(self.catch_up());
            if repeat.is_empty() || Instant::now() >= due {
                for item in &repeat {
                    self.cache.invalidator.drop_now(item);
                }
                (repeat, due) = (std::mem::take(&mut later), Instant::now() + REPEAT_AFTER);
            }
            std::thread::sleep(PAUSE);
        }
    }

    /// Acts on the events that are waiting, and returns what it had the kernel drop.
    pub fn catch_up(&self) -> Vec<Item> {
        let mut heard_until = self.heard_until.lock();
        let mut dropped = Vec::new();
        loop {
            let since = std::mem::replace(&mut *heard_until, SystemTime::now());
            let batch = Batch::read(&self.cache.inotify);
            if batch.worktrees_changed || batch.overflowed {
                (self.on_worktrees)();
            }
            if batch.overflowed {
                dropped.extend(self.drop_everything());
                self.own_changes.pass_on(Vec::new());
                if let Some(root) = self.cache.roots.worktree() {
                    self.own_changes.survey_soon(root.node, since);
                }
            } else {
                dropped.extend(self.act_on(&batch));
            }
            if !batch.more_are_waiting {
                return dropped;
            }
        }
    }

    /// For when it is not known what has changed.
    pub fn drop_everything(&self) -> FxHashSet<Item> {
        // A request that saw the disk before the change must have noted what it saw, or that would be passed over.
        self.cache.resolver.locks().drain();
        let mut stale = Stale::default();
        for root in self.cache.roots.all().iter() {
            self.cache.watches().renew_all(root.node, &mut stale);
        }
        self.drop_each(stale)
    }

    fn act_on(&self, batch: &Batch) -> FxHashSet<Item> {
        let mut stale = Stale::default();
        let mut news = Vec::new();
        for [from, to] in &batch.moved_dirs {
            self.follow_move(from, to, &mut stale);
        }
        for ((dir, name), &events) in &batch.events {
            let _claim = self.cache.resolver.claim_name(Intent::Review, *dir, name);
            news.extend(self.compare(*dir, name, events, &mut stale));
        }
        let dropped = self.drop_each(stale);
        // Only now, so that a watcher inside finds what it hears of.
        self.own_changes.pass_on(news);
        dropped
    }

    fn drop_each(&self, stale: Stale) -> FxHashSet<Item> {
        let items: FxHashSet<_> = stale.into_items().collect();
        for item in &items {
            self.cache.invalidator.drop_now(item);
        }
        items
    }

    /// A process that stands in a folder stays in it when it is renamed outside.
    fn follow_move(&self, from: &(NodeId, Name), to: &(NodeId, Name), stale: &mut Stale) {
        let from = (from.0, &*from.1);
        let to = (to.0, &*to.1);
        let _claim = self.cache.resolver.claim_rename(from, to);
        let Some(node) = self.cache.nodes.child(from.0, from.1) else { return };
        let (Ok(now), Some(old)) = (self.cache.resolver.locate_in(to.0, to.1), self.cache.nodes.path(node, 0)) else {
            return;
        };
        let is_that_folder =
            self.cache.nodes.is(node, |node| now.stat.is_some_and(|stat| stat.identity == node.identity));
        let is_same_side = self.cache.nodes.side(from.0).ok() == self.cache.nodes.side(to.0).ok();
        if is_that_folder && is_same_side && !now.path.starts_with(old) && self.cache.nodes.child(to.0, to.1).is_none()
        {
            self.cache.nodes.rename_unseen(from, to, RenameFlags::empty());
            for (dir, name) in [from, to] {
                self.cache.invalidator.note_entry(dir, name, Some(node), stale);
            }
        }
    }

    /// Adds what is stale of one name. Returns what watchers inside have yet to hear.
    fn compare(&self, dir: NodeId, name: &Name, events: Events, stale: &mut Stale) -> Option<News> {
        if name.is_empty() {
            self.compare_folder(dir, events.flags, stale);
            return None;
        }
        let node = self.cache.nodes.entry(dir, name).filter(|&node| node != NONE);
        // The commonest events of all are the worker's own writes, after which the kernel holds no attributes.
        let is_own_write =
            |node| self.cache.nodes.is(node, |node| node.attr_stamp == 0) && self.is_written_inside(node);
        if !events.flags.intersects(NAMES | ReadFlags::ATTRIB) && node.is_some_and(is_own_write) {
            return None;
        }
        let Ok(at) = self.cache.resolver.locate_in(dir, name) else {
            self.cache.invalidator.note_entry(dir, name, node, stale);
            return None;
        };
        let name_changed = events.flags.intersects(NAMES);
        if name_changed {
            self.cache.invalidator.note_node(dir, Part::Content, stale);
        }
        match (node, at.stat) {
            (Some(node), _) if self.cache.nodes.is(node, |node| self.cache.resolver.stands_for(node, &at)) => {
                // A folder keeps its node when another takes its place, and all that is known in it is then stale.
                if name_changed && at.is_dir() && self.cache.watches().watch(node, &at) {
                    self.cache.watches().renew_all(node, stale);
                    self.own_changes.survey_soon(node, SystemTime::UNIX_EPOCH);
                }
                self.compare_attributes(node, &at, events.flags, stale);
            }
            (Some(node), _) => {
                self.cache.invalidator.note_entry(dir, name, Some(node), stale);
                self.cache.invalidator.note_node(node, Part::Attributes, stale);
                self.cache.nodes.unlink(dir, name);
            }
            (None, Some(stat)) => {
                if name_changed {
                    self.cache.invalidator.note_entry(dir, name, None, stale);
                }
                // It may be known by another hard link.
                let by_other_name = self.cache.nodes.by_identity(stat.identity);
                if let Some(node) = by_other_name {
                    self.compare_attributes(node, &at, events.flags, stale);
                }
            }
            (None, None) => {}
        }
        self.own_changes.sift(dir, name, events, &at)
    }

    /// For an event about the watched folder itself.
    fn compare_folder(&self, dir: NodeId, flags: ReadFlags, stale: &mut Stale) {
        // Where the folder above it is not watched, this is the only news that it has gone.
        if flags.intersects(ReadFlags::MOVE_SELF | ReadFlags::IGNORED)
            && let Some((parent, name)) = self.cache.nodes.with(dir, |dir| dir.names.first().cloned()).flatten()
            && self.cache.nodes.is(parent, |parent| !parent.is_watched())
        {
            self.compare(parent, &name, Events { flags: NAMES, is_fresh: false }, stale);
        }
        self.cache.invalidator.note_node(dir, Part::Attributes, stale);
    }

    fn compare_attributes(&self, node: NodeId, at: &Located, flags: ReadFlags, stale: &mut Stale) {
        let (Some(stat), Some(told)) = (at.stat, self.cache.nodes.with(node, |node| node.attr_stamp)) else { return };
        // Each `open` checks the content, so only a file that is held open, or mapped, must have that dropped.
        let is_edited_under_a_reader = flags.intersects(ReadFlags::MODIFY | ReadFlags::CLOSE_WRITE)
            && at.in_upper == self.cache.nodes.is(node, Node::is_workers)
            && self.cache.handles.of(node).next().is_some()
            && !self.is_written_inside(node);
        if is_edited_under_a_reader {
            self.cache.invalidator.note_node(node, Part::Content, stale);
        } else if told != stat.attribute_stamp() && (told != 0 || flags.contains(ReadFlags::ATTRIB)) {
            self.cache.invalidator.note_node(node, Part::Attributes, stale);
        }
    }

    fn is_written_inside(&self, node: NodeId) -> bool {
        self.cache.handles.of(node).any(|handle| handle.is_writable())
    }
}
