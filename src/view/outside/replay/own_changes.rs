//! inotify does not say who made a change. So each change on the worktree's mount notes what it has left, which
//! watchers have heard of from the kernel, and an event counts as news where the disk has something else.

use super::queue::Queue;
use crate::concurrency::Cache;
use crate::sys::Stat;
use crate::view::cache::{Intent, KernelCache, Name, NodeId, Notified, Side};
use crate::view::outside::events::{CONTENT, Events, NAMES};
use crate::view::route::Located;
use rustc_hash::FxBuildHasher;
use rustix::fs::inotify::ReadFlags;
use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::SystemTime;

/// In the place of a file: watchers are about to hear of one that the worker did not put there.
const UNKNOWN_FILE: u64 = u64::MAX;

const REMEMBERED_NAMES: usize = 16_384;

pub struct OwnChangeFilter {
    /// By a hash of a folder and a name: which file watchers last heard of there.
    names: Cache<u64, u64>,
    queue: Queue,
    cache: Arc<KernelCache>,
}

/// An event that is news, unless a change of the worker's was under way.
pub struct News {
    dir: NodeId,
    name: Name,
    flags: ReadFlags,
    heard: Notes,
    file: u64,
    /// When the file was changed, which may be long before its event is read.
    time: SystemTime,
}

/// What watchers have heard of a name, and of its file.
#[derive(PartialEq, Eq)]
struct Notes {
    file: Option<u64>,
    state: Option<Notified>,
}

fn key(dir: NodeId, name: &OsStr) -> u64 {
    FxBuildHasher.hash_one((dir, name))
}

/// 0 stands for no file.
fn identity_hash(stat: Option<&Stat>) -> u64 {
    stat.map_or(0, |stat| FxBuildHasher.hash_one(stat.identity) | 1)
}

impl OwnChangeFilter {
    pub fn new(cache: Arc<KernelCache>) -> Self {
        Self { names: Cache::new(REMEMBERED_NAMES), queue: Queue::default(), cache }
    }

    pub(super) fn queue(&self) -> &Queue {
        &self.queue
    }

    /// Notes that a call by this name has left `at` as it is.
    pub fn note_own_name(&self, side: Side, (dir, name): (NodeId, &OsStr), at: &Located) {
        if side == Side::Worktree && at.route.zone.is_in_worktree() {
            self.names.insert(key(dir, name), identity_hash(at.stat.as_ref()));
        }
    }

    pub fn note_own_state(&self, node: NodeId, heard: Notified) {
        self.cache.nodes.update(node, |node| node.heard = heard);
    }

    /// Call it before the table loses a name that the worker has removed or replaced.
    pub fn note_own_removal(&self, dir: NodeId, name: &OsStr) {
        if let Some(node) = self.cache.nodes.child(dir, name).filter(|&node| self.cache.nodes.name_count(node) == 1) {
            self.note_own_state(node, Notified::GONE);
        }
    }

    pub(super) fn has_heard_of(&self, node: Option<NodeId>, stat: &Stat) -> bool {
        node.is_some_and(|node| {
            self.cache.nodes.is(node, |node| [Notified::WRITING, Notified::of(stat)].contains(&node.heard))
        })
    }

    fn notes(&self, dir: NodeId, name: &OsStr) -> Notes {
        let state = self.cache.nodes.child(dir, name).and_then(|node| self.cache.nodes.with(node, |node| node.heard));
        Notes { file: self.names.get(&key(dir, name)), state: state.filter(|&heard| heard != Notified::default()) }
    }

    /// Call it once the table agrees with `at`.
    pub fn sift(&self, dir: NodeId, name: &Name, events: Events, at: &Located) -> Option<News> {
        if self.cache.nodes.side(dir).ok()? != Side::Worktree || !at.route.zone.is_in_worktree() {
            return None;
        }
        let heard = self.notes(dir, name);
        let file = identity_hash(at.stat.as_ref());
        let mut flags = events.flags;
        let came_and_went = at.stat.is_none() && events.is_fresh;
        if heard.file == Some(file) || came_and_went {
            flags -= NAMES;
        }
        if at.stat.is_none_or(|stat| self.has_heard_of(self.cache.nodes.child(dir, name), &stat)) {
            flags -= CONTENT;
        }
        let time = at.stat.map_or_else(SystemTime::now, |stat| stat.ctime);
        (!(flags - ReadFlags::ISDIR).is_empty()).then(|| News { dir, name: name.clone(), flags, heard, file, time })
    }

    /// Queues what is still news on a second look.
    pub fn pass_on(&self, news: Vec<News>) {
        self.queue.add_orphans(self.cache.nodes.take_orphans());
        for news in news.into_iter().filter_map(|first| self.confirm(&first)) {
            // The file may return to a state that watchers heard of before this one, and that would be news too.
            if let Some(node) = self.cache.nodes.child(news.dir, &news.name) {
                self.note_own_state(node, Notified::default());
            }
            if news.heard.file.is_some_and(|noted| noted != news.file) {
                self.names.insert(key(news.dir, &news.name), UNKNOWN_FILE);
            }
            self.queue.add_name(news.dir, news.name, news.flags, news.time);
        }
    }

    /// A call of the worker's changes the disk first and leaves its note afterwards, so one look can fall in between.
    /// It is news only if the notes stay the same from before a look until every such call has ended.
    fn confirm(&self, first: &News) -> Option<News> {
        let dir = first.dir;
        let name = &first.name;
        let events = Events { flags: first.flags, is_fresh: false };
        let second = self.sift(dir, name, events, &self.cache.resolver.locate_in(dir, name).ok()?)?;
        drop(self.cache.resolver.claim_name(Intent::Review, dir, name));
        (second.heard == first.heard && self.notes(dir, name) == first.heard).then_some(second)
    }

    /// For a folder whose events since then were lost, and those beneath it.
    pub fn survey_soon(&self, top: NodeId, heard_until: SystemTime) {
        self.cache.nodes.walk(top, |dir| {
            if self.cache.nodes.is(dir, |node| node.side == Side::Worktree && node.is_watched()) {
                self.queue.add_folder(dir, heard_until);
            }
        });
    }
}
