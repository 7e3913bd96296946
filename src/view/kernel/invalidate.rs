//! A change by one path makes the kernel's memory of the other paths stale. That is dropped before the reply is sent.
//!
//! Dropping a name takes its folder's lock in the kernel, which a waiting call may hold. So it is done by
//! other threads, and only the worktree's side is waited for without limit: two sides that wait for each other
//! would deadlock. The other side caches only what lies in the private layer, and is waited for a short while.

use super::View;
use super::nodes::{Id, Name, Node, Side};
use crate::sys::{Errno, files, is};
use crate::view::route::Located;
use crossbeam_channel::{Receiver, Sender};
use fuser::INodeNo;
use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Item {
    Entry(Id, Name),
    Attributes(Id),
    /// Its attributes, and its content or listing.
    Content(Id),
}

/// What to drop, by side.
#[derive(Default)]
pub struct Stale {
    pub worktree: Vec<Item>,
    pub other: Vec<Item>,
}

pub struct Job(Vec<Item>, Box<dyn FnOnce() + Send>);

pub struct Queues {
    worktree: Sender<Job>,
    other: Sender<Job>,
}

impl Stale {
    pub fn add(&mut self, side: Side, item: Item) {
        match side {
            Side::Worktree => self.worktree.push(item),
            Side::Other => self.other.push(item),
            Side::At(_) => {}
        }
    }
}

impl Queues {
    pub fn new() -> (Self, [Receiver<Job>; 2]) {
        let ((worktree, first), (other, second)) = (crossbeam_channel::unbounded(), crossbeam_channel::unbounded());
        (Self { worktree, other }, [first, second])
    }

    /// Sends a reply once what is stale has been dropped.
    pub fn finish(&self, stale: Stale, reply: impl FnOnce() + Send + 'static) {
        if !stale.other.is_empty() {
            let (done, wait) = crossbeam_channel::bounded::<()>(0);
            let _ = self.other.send(Job(stale.other, Box::new(move || drop(done))));
            let _ = wait.recv_timeout(PATIENCE);
        }
        if stale.worktree.is_empty() {
            return reply();
        }
        let _ = self.worktree.send(Job(stale.worktree, Box::new(reply)));
    }

    pub fn forget_soon(&self, stale: Stale) {
        let _ = self.worktree.send(Job(stale.worktree, Box::new(|| ())));
        let _ = self.other.send(Job(stale.other, Box::new(|| ())));
    }
}

impl View {
    pub(super) fn invalidate_forever(&self, jobs: &Receiver<Job>) {
        for Job(items, then) in jobs {
            items.iter().for_each(|item| self.drop_item(item));
            then();
        }
    }

    /// Never from a thread that serves requests.
    pub(super) fn drop_item(&self, item: &Item) {
        match item {
            Item::Attributes(node) => self.drop_node(*node, false),
            Item::Content(node) => self.drop_node(*node, true),
            Item::Entry(parent, name) => {
                let Some(notifier) = self.notifier.get() else { return };
                let expired = notifier.expire_entry(INodeNo(*parent), name);
                // Before Linux 6.2 an entry can only be cut off, with the mounts and working directories beneath it.
                if expired.is_err_and(|error| is(&error, Errno::NOTSUP)) && !self.is_still_a_folder(*parent, name) {
                    let _ = notifier.inval_entry(INodeNo(*parent), name);
                }
            }
        }
    }

    fn is_still_a_folder(&self, parent: Id, name: &OsStr) -> bool {
        let was = self.nodes.child(parent, name).and_then(|node| self.nodes.with(node, |node| node.dir.is_some()));
        was == Some(true) && self.locate_in(parent, name).is_ok_and(|at| at.is_dir())
    }

    /// Safe in a request too, unless it drops a file's content: nothing else takes a lock that a caller holds.
    pub(super) fn drop_node(&self, node: Id, content: bool) {
        let known = self.nodes.update(node, |node| {
            node.told = 0;
            (node.side, node.names.first().is_some_and(|name| name.0 == super::nodes::NONE))
        });
        let from = if content { 0 } else { -1 };
        let _ = match known {
            Some((Side::At(number), is_top)) => {
                let notifiers = self.at_notifiers.read();
                let notifier = notifiers.iter().find(|(known, _)| *known == number);
                notifier.map(|(_, notifier)| {
                    notifier.inval_inode(if is_top { INodeNo::ROOT } else { INodeNo(node) }, from, 0)
                })
            }
            _ => self.notifier.get().map(|notifier| notifier.inval_inode(INodeNo(node), from, 0)),
        };
    }

    /// Calls `visit` with each other way to a path: the face's side, its top node, and the path beneath that.
    fn each_twin(&self, side: Side, path: &Path, twin: Option<&Path>, mut visit: impl FnMut(Side, Id, &Path)) {
        let faces = self.faces.read().clone();
        for (alias, same_path) in [(Some(path), true), (twin, false)] {
            for face in faces.iter().filter(|face| !(same_path && face.side == side)) {
                if let Some(rel) = alias.and_then(|alias| files::within(alias, &face.path)) {
                    visit(face.side, face.node, rel);
                }
            }
        }
    }

    /// `at` is as it is after the change.
    pub(super) fn note_change(&self, side: Side, at: &Located, stale: &mut Stale) {
        let Some(twin) = self.tree.twin(at) else { return };
        self.each_twin(side, &at.path, Some(&twin), |side, top, rel| {
            let Some(reach) = self.nodes.reach(top, rel) else { return self.note_node(top, Item::Attributes, stale) };
            if let Some(node) = reach.node {
                if self.nodes.with(node, |node| self.stands_for(node, at)) != Some(true) {
                    self.nodes.unlink(reach.parent, reach.name);
                } else if !at.is_dir() {
                    self.follow_copy(node, at);
                }
                self.note_node(node, Item::Content, stale);
            }
            // Above a path that it does not know, only the worktree's side can have gained a folder.
            if reach.complete || side == Side::Worktree {
                self.note_entry(reach.parent, reach.name, reach.node, stale);
            }
        });
        self.note_other_names(side, at, stale);
    }

    /// The worktree's side may know the file by another hard link.
    pub(super) fn note_other_names(&self, side: Side, at: &Located, stale: &mut Stale) {
        if let Some(stat) = at.stat.filter(|stat| side != Side::Worktree && stat.links > 1 && !stat.is_dir())
            && let Some(node) = self.nodes.by_identity(stat.identity)
        {
            self.note_node(node, Item::Content, stale);
        }
    }

    pub(super) fn note_rename(&self, side: Side, from: &Located, to: &Located, exchange: bool, stale: &mut Stale) {
        let ways = |at: &Located| {
            let mut ways = Vec::new();
            self.each_twin(side, &at.path, self.tree.twin(at).as_deref(), |_, top, rel| {
                ways.push((top, rel.to_owned()))
            });
            ways
        };
        if from.route.git_part().is_none() && to.route.git_part().is_none() {
            for ((top, old), (_, new)) in ways(from).iter().zip(&ways(to)) {
                if let (Some(old), Some(new)) = (self.nodes.reach(*top, old), self.nodes.reach(*top, new))
                    && old.complete
                    && new.complete
                    && let Some(node) = old.node
                {
                    // Whoever has it open, or stands in it, moves along.
                    self.note_entry(old.parent, old.name, old.node, stale);
                    new.node.into_iter().for_each(|replaced| self.note_node(replaced, Item::Attributes, stale));
                    self.nodes.rename((old.parent, old.name), (new.parent, new.name), exchange);
                    self.refresh_beneath(node, true, stale);
                }
            }
        }
        for at in [from, to].into_iter().filter(|at| at.route.git_part().is_none()) {
            if let Ok(now) = self.tree.locate(&at.path) {
                self.note_change(side, &now, stale);
            }
        }
    }

    pub(super) fn note_write(&self, node: Id, stale: &mut Stale) {
        let Some((side, identity)) = self.nodes.with(node, |node| (node.side, node.identity)) else { return };
        if side != Side::Worktree
            && let Some(twin) = self.nodes.by_identity(identity)
        {
            self.note_node(twin, Item::Content, stale);
        }
    }

    /// All that is cached of a path whose rules have changed.
    pub(super) fn stale_at(&self, path: &Path) -> Stale {
        let mut stale = Stale::default();
        self.each_twin(Side::At(u16::MAX), path, None, |_, top, rel| {
            if let Some(reach) = self.nodes.reach(top, rel) {
                self.note_entry(reach.parent, reach.name, reach.node, &mut stale);
                reach.node.into_iter().for_each(|node| self.refresh_beneath(node, true, &mut stale));
            }
        });
        stale
    }

    pub(super) fn note_node(&self, node: Id, item: fn(Id) -> Item, stale: &mut Stale) {
        match self.nodes.with(node, |node| (node.side, node.cached, node.dir.is_some() && !node.is_watched())) {
            // A folder on the way to a mount: it has no cached listing, and its attributes can go at once.
            Some((_, true, true)) => self.drop_node(node, false),
            Some((side, true, false)) => stale.add(side, item(node)),
            _ => {}
        }
    }

    pub(super) fn note_entry(&self, parent: Id, name: &OsStr, node: Option<Id>, stale: &mut Stale) {
        let Some((side, watched)) = self.nodes.with(parent, |dir| (dir.side, dir.is_watched())) else { return };
        if watched || node.and_then(|node| self.nodes.with(node, |node| node.cached)) == Some(true) {
            stale.add(side, Item::Entry(parent, name.into()));
        }
        if self.nodes.with(parent, Node::is_watched) == Some(true) {
            return stale.add(side, Item::Content(parent));
        }
        self.note_node(parent, Item::Attributes, stale);
    }
}
