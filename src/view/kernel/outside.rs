//! Makes edits from outside visible. The guard's own writes are heard too, and are told apart by
//! comparing the disk with what the kernel was told.

use super::View;
use super::echo::{Events, News};
use super::invalidate::{Item, Stale};
use super::nodes::{Id, NONE, Name, Node};
use super::watches::WORKTREES;
use crate::view::route::Located;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{ReadFlags, Reader};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant, SystemTime};

/// While events keep coming they are taken in batches, so that a file's many events cost one look.
const PAUSE: Duration = Duration::from_millis(4);
/// A reply that was on its way during a notification can undo it. So each is sent once more, this much later.
const REPEAT_AFTER: Duration = Duration::from_millis(150);
const LARGEST_BATCH: usize = 20_000;

const NAMES: ReadFlags =
    ReadFlags::CREATE.union(ReadFlags::DELETE).union(ReadFlags::MOVED_FROM).union(ReadFlags::MOVED_TO);

#[derive(Default)]
struct Batch {
    /// By folder and name; the empty name is the folder itself.
    events: FxHashMap<(Id, Name), Events>,
    moved_dirs: Vec<[(Id, Name); 2]>,
    worktrees: bool,
    overflowed: bool,
    /// More events are waiting.
    full: bool,
}

impl View {
    pub(super) fn watch_forever(&self) {
        let Some(inotify) = &self.watches.inotify else { return };
        let (mut repeat, mut later, mut due) = (FxHashSet::default(), FxHashSet::default(), Instant::now());
        loop {
            let wait = (!repeat.is_empty())
                .then(|| Timespec::try_from(due.saturating_duration_since(Instant::now())).unwrap_or_default());
            let _ = poll(&mut [PollFd::new(inotify, PollFlags::IN)], wait.as_ref());
            later.extend(self.hear_outside());
            if repeat.is_empty() || Instant::now() >= due {
                repeat.iter().for_each(|item| self.drop_item(item));
                (repeat, due) = (std::mem::take(&mut later), Instant::now() + REPEAT_AFTER);
            }
            std::thread::sleep(PAUSE);
        }
    }

    /// Acts on the events that are waiting, and returns what it had the kernel drop.
    pub(super) fn hear_outside(&self) -> Vec<Item> {
        let mut heard_until = self.watches.reading.lock();
        let mut dropped = Vec::new();
        loop {
            let since = std::mem::replace(&mut *heard_until, SystemTime::now());
            let batch = self.read_batch();
            if batch.worktrees || batch.overflowed {
                (self.on_worktrees)();
            }
            let (mut stale, mut news) = (Stale::default(), Vec::new());
            if batch.overflowed {
                self.everything(&mut stale);
            } else if !batch.events.is_empty() {
                // A request that saw the disk before these events has reached the table once this lock is ours.
                let paths = self.paths.write();
                batch.moved_dirs.iter().for_each(|[from, to]| self.follow_move(from, to, &mut stale));
                drop(paths);
                for ((dir, name), &events) in &batch.events {
                    let _paths = self.paths.read();
                    news.extend(self.compare(*dir, name, events, &mut stale));
                }
            }
            let items: FxHashSet<_> = stale.worktree.into_iter().chain(stale.other).collect();
            items.iter().for_each(|item| self.drop_item(item));
            dropped.extend(items);
            self.pass_on(news);
            self.worktree_face().filter(|_| batch.overflowed).into_iter().for_each(|top| self.survey_soon(top, since));
            if !batch.full {
                return dropped;
            }
        }
    }

    fn read_batch(&self) -> Batch {
        let (mut batch, mut left) = (Batch::default(), None);
        let Some(inotify) = &self.watches.inotify else { return batch };
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = Reader::new(inotify, &mut buffer);
        let mut count = 0;
        while let Ok(event) = reader.next() {
            let (flags, name) =
                (event.events(), OsStr::from_bytes(event.file_name().map_or(&[], |name| name.to_bytes())));
            batch.overflowed |= flags.contains(ReadFlags::QUEUE_OVERFLOW);
            let listeners = self.watches.listeners(event.wd());
            for &dir in &listeners {
                if dir == WORKTREES {
                    batch.worktrees |= flags.contains(ReadFlags::ISDIR) || name.is_empty() || name == "gitdir";
                } else {
                    let first = Events { flags, is_fresh: flags.contains(ReadFlags::CREATE) };
                    batch.events.entry((dir, name.into())).or_insert(first).flags |= flags;
                }
            }
            if flags.contains(ReadFlags::ISDIR | ReadFlags::MOVED_FROM) {
                left = Some((event.cookie(), listeners, Name::from(name)));
            } else if let Some((_, from, old)) = left.take_if(|left| left.0 == event.cookie()) {
                let pairs = from.iter().flat_map(|&from| listeners.iter().map(move |&to| (from, to)));
                batch.moved_dirs.extend(pairs.map(|(from, to)| [(from, old.clone()), (to, name.into())]));
            } else if flags.contains(ReadFlags::IGNORED) {
                self.watches.ended(event.wd());
            }
            count += 1;
            batch.full = count >= LARGEST_BATCH && reader.is_buffer_empty();
            if batch.full {
                break;
            }
        }
        batch
    }

    /// A process that stands in a folder stays in it when it is renamed outside.
    fn follow_move(&self, from: &(Id, Name), to: &(Id, Name), stale: &mut Stale) {
        let Some(node) = self.nodes.child(from.0, &from.1) else { return };
        let (Ok(now), Some(old)) = (self.locate_in(to.0, &to.1), self.nodes.path(node, 0)) else { return };
        let is_it =
            self.nodes.with(node, |node| now.stat.is_some_and(|stat| stat.identity == node.identity)) == Some(true);
        if is_it
            && self.side(from.0).ok() == self.side(to.0).ok()
            && !now.path.starts_with(old)
            && self.nodes.child(to.0, &to.1).is_none()
        {
            self.nodes.rename((from.0, &from.1), (to.0, &to.1), false);
            for (dir, name) in [from, to] {
                self.note_entry(*dir, name, Some(node), stale);
            }
        }
    }

    /// Returns what watchers inside have yet to hear.
    fn compare(&self, dir: Id, name: &Name, all: Events, stale: &mut Stale) -> Option<News> {
        let events = all.flags;
        if name.is_empty() {
            // A folder that has gone tells so itself, where the one above it is not watched.
            if events.intersects(ReadFlags::MOVE_SELF | ReadFlags::IGNORED)
                && let Some((parent, name)) = self.nodes.with(dir, |dir| dir.names.first().cloned()).flatten()
                && self.nodes.with(parent, Node::is_watched) == Some(false)
            {
                self.compare(parent, &name, Events { flags: NAMES, is_fresh: false }, stale);
            }
            self.note_node(dir, Item::Attributes, stale);
            return None;
        }
        let (entry, renamed) = (self.nodes.entry(dir, name), events.intersects(NAMES));
        let node = entry.filter(|&node| node != NONE);
        let state = node.and_then(|node| self.nodes.with(node, |node| node.told));
        if !renamed && state == Some(0) && !events.contains(ReadFlags::ATTRIB) && self.is_written_inside(node) {
            return None;
        }
        let Ok(at) = self.locate_in(dir, name) else {
            self.note_entry(dir, name, node, stale);
            return None;
        };
        if renamed {
            self.note_node(dir, Item::Content, stale);
        }
        match node {
            Some(node) if self.nodes.with(node, |node| self.stands_for(node, &at)) == Some(true) => {
                if renamed && at.is_dir() && self.watch(node, &at) {
                    self.refresh_beneath(node, true, stale);
                    self.survey_soon(node, SystemTime::UNIX_EPOCH);
                }
                self.compare_attributes(node, &at, events, stale);
            }
            Some(node) => {
                self.note_entry(dir, name, Some(node), stale);
                self.note_node(node, Item::Attributes, stale);
                self.nodes.unlink(dir, name);
            }
            None => {
                if let Some(stat) = at.stat {
                    if renamed {
                        self.note_entry(dir, name, None, stale);
                    }
                    // It may be known by another name.
                    self.nodes
                        .by_identity(stat.identity)
                        .into_iter()
                        .for_each(|node| self.compare_attributes(node, &at, events, stale));
                }
            }
        }
        self.sift(dir, name, all, &at)
    }

    fn compare_attributes(&self, node: Id, at: &Located, events: ReadFlags, stale: &mut Stale) {
        let (Some(stat), Some(told)) = (at.stat, self.nodes.with(node, |node: &Node| node.told)) else { return };
        let edited = events.intersects(ReadFlags::MODIFY | ReadFlags::CLOSE_WRITE);
        // Each `open` checks the content. Only a file that is held open, or mapped, needs telling.
        if edited
            && at.in_top == self.nodes.with(node, |node| node.own).unwrap_or(false)
            && self.handles_of(node).next().is_some()
            && !self.is_written_inside(Some(node))
        {
            self.note_node(node, Item::Content, stale);
        } else if told != stat.attribute_stamp() && (told != 0 || events.contains(ReadFlags::ATTRIB)) {
            self.note_node(node, Item::Attributes, stale);
        }
    }

    fn is_written_inside(&self, node: Option<Id>) -> bool {
        node.is_some_and(|node| self.handles_of(node).any(|handle| handle.writable))
    }

    /// Watches anew what each folder at and beneath `top` stands for. With `entries`, all names there are stale.
    pub(super) fn refresh_beneath(&self, top: Id, entries: bool, stale: &mut Stale) {
        let (mut waiting, mut seen) = (vec![top], FxHashSet::default());
        while let Some(node) = waiting.pop() {
            let Some((side, is_dir, watched)) =
                self.nodes.with(node, |node| (node.side, node.dir.is_some(), node.is_watched()))
            else {
                continue;
            };
            if !seen.insert(node) {
                continue;
            }
            if entries {
                self.note_node(node, Item::Content, stale);
            } else {
                self.drop_node(node, false);
            }
            if let Some(at) = is_dir.then(|| self.locate(node).ok()).flatten() {
                self.watch(node, &at);
            }
            for (name, child) in self.nodes.entries(node) {
                waiting.push(child);
                if entries && (watched || self.nodes.with(child, |child| child.cached) == Some(true)) {
                    stale.add(side, Item::Entry(node, name));
                }
            }
        }
    }

    fn everything(&self, stale: &mut Stale) {
        drop(self.paths.write());
        let faces = self.faces.read().clone();
        faces.iter().for_each(|face| self.refresh_beneath(face.node, true, stale));
    }

    pub(super) fn forget_everything(&self) {
        let mut stale = Stale::default();
        self.everything(&mut stale);
        stale.worktree.iter().chain(&stale.other).for_each(|item| self.drop_item(item));
    }
}
