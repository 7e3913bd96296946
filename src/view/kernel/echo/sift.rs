//! inotify does not say who made a change. So each change on the worktree's mount notes what it has left, which
//! watchers have heard of from the kernel, and an event counts as news where the disk has something else.

use crate::sys::Stat;
use crate::view::kernel::View;
use crate::view::kernel::nodes::{Heard, Id, NONE, Name, Side};
use crate::view::route::Located;
use rustc_hash::FxBuildHasher;
use rustix::fs::inotify::ReadFlags;
use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::time::SystemTime;

/// What inotify said of one name, in one batch.
#[derive(Debug, Clone, Copy)]
pub struct Events {
    pub flags: ReadFlags,
    /// The first of them made the name.
    pub is_fresh: bool,
}

/// An event that is news, unless a change of the worker's was under way.
pub struct News {
    dir: Id,
    name: Name,
    flags: ReadFlags,
    /// What watchers had heard of the name and of its file.
    heard: (Option<u64>, Option<Heard>),
    file: u64,
}

fn key(dir: Id, name: &OsStr) -> u64 {
    FxBuildHasher.hash_one((dir, name))
}

fn file(stat: Option<&Stat>) -> u64 {
    stat.map_or(0, |stat| FxBuildHasher.hash_one(stat.identity) | 1)
}

impl View {
    /// Notes that a call by this name has left `at` as it is.
    pub(in crate::view::kernel) fn note_own_name(&self, side: Side, (dir, name): (Id, &OsStr), at: &Located) {
        if side == Side::Worktree && at.route.zone.is_in_worktree() {
            self.echo.names.insert(key(dir, name), file(at.stat.as_ref()));
        }
    }

    pub(in crate::view::kernel) fn note_own_state(&self, node: Id, heard: Heard) {
        self.nodes.update(node, |node| node.heard = heard);
    }

    /// Call it before the table loses a name that the worker has removed or replaced.
    pub(in crate::view::kernel) fn note_own_removal(&self, dir: Id, name: &OsStr) {
        let note = |node| {
            self.nodes.update(node, |node| node.heard = if node.names.len() == 1 { Heard::GONE } else { node.heard })
        };
        self.nodes.child(dir, name).map(note);
    }

    pub(super) fn has_heard_of(&self, node: Option<Id>, stat: &Stat) -> bool {
        let heard = node.and_then(|node| self.nodes.with(node, |node| node.heard));
        heard.is_some_and(|heard| heard == Heard::WRITING || heard == Heard::of(stat))
    }

    fn heard(&self, dir: Id, name: &OsStr) -> (Option<u64>, Option<Heard>) {
        let state = self.nodes.child(dir, name).and_then(|node| self.nodes.with(node, |node| node.heard));
        (self.echo.names.get(&key(dir, name)), state.filter(|&heard| heard != Heard::default()))
    }

    /// Call it once the table agrees with `at`.
    pub(in crate::view::kernel) fn sift(&self, dir: Id, name: &Name, events: Events, at: &Located) -> Option<News> {
        let is_watchable = self.side(dir).ok()? == Side::Worktree && at.route.zone.is_in_worktree();
        let (heard, file, mut flags) = (self.heard(dir, name), file(at.stat.as_ref()), events.flags);
        if heard.0 == Some(file) || (at.stat.is_none() && events.is_fresh) {
            flags -= ReadFlags::CREATE | ReadFlags::DELETE | ReadFlags::MOVED_FROM | ReadFlags::MOVED_TO;
        }
        if at.stat.is_none_or(|stat| self.has_heard_of(self.nodes.child(dir, name), &stat)) {
            flags -= ReadFlags::MODIFY | ReadFlags::CLOSE_WRITE | ReadFlags::ATTRIB;
        }
        (is_watchable && !(flags - ReadFlags::ISDIR).is_empty()).then(|| News {
            dir,
            name: name.clone(),
            flags,
            heard,
            file,
        })
    }

    /// Call it once the kernel has dropped what was stale, so that a watcher finds what it hears of.
    pub(in crate::view::kernel) fn pass_on(&self, news: Vec<News>) {
        self.echo.queue.add_orphans(self.nodes.take_orphans());
        // The first look at the disk came before that at the notes, and a change of the worker's may have come between.
        let again = |first: News| {
            let (events, at) =
                (Events { flags: first.flags, is_fresh: false }, self.locate_in(first.dir, &first.name).ok()?);
            self.sift(first.dir, &first.name, events, &at).filter(|second| second.heard == first.heard)
        };
        let news: Vec<_> = news.into_iter().filter_map(again).collect();
        if !news.is_empty() {
            // The changes that were under way have left their notes once this lock is ours.
            drop(self.paths.write());
        }
        for news in news.into_iter().filter(|news| self.heard(news.dir, &news.name) == news.heard) {
            // The file may return to a state that watchers heard of before this one.
            self.nodes
                .child(news.dir, &news.name)
                .into_iter()
                .for_each(|node| self.note_own_state(node, Heard::default()));
            if news.heard.0.is_some_and(|noted| noted != news.file) {
                self.echo.names.insert(key(news.dir, &news.name), u64::MAX);
            }
            self.echo.queue.add_name(news.dir, news.name, news.flags);
        }
    }

    /// For a folder whose events since then were lost, and those beneath it.
    pub(in crate::view::kernel) fn survey_soon(&self, top: Id, heard_until: SystemTime) {
        let mut waiting = vec![top];
        while let Some(dir) = waiting.pop() {
            if dir != NONE
                && self.nodes.with(dir, |node| node.side == Side::Worktree && node.is_watched()) == Some(true)
            {
                self.echo.queue.add_folder(dir, heard_until);
                waiting.extend(self.nodes.entries(dir).into_iter().map(|(_, child)| child));
            }
        }
    }
}
