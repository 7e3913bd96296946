//! Turns each queued change into calls of the helper's.

use super::helper::{Call, Order};
use super::own_changes::OwnChangeFilter;
use super::queue::Task;
use super::responder::{Act, ReplayResponder};
use crate::sys::{Stat, files, message, process};
use crate::view::cache::{Item, KernelCache, NONE, Name, Node, NodeId, Notified};
use rustix::fs::inotify::ReadFlags;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

/// The node of the filesystem's own root, and a name there by which a file that has lost its own is removed.
const FUSE_ROOT: NodeId = 1;
const GONE: &str = "gone";

pub struct EventReplayer {
    socket: UnixStream,
    /// The helper's.
    thread: u32,
    own_changes: Arc<OwnChangeFilter>,
    responder: Arc<ReplayResponder>,
    cache: Arc<KernelCache>,
}

impl EventReplayer {
    /// `socket` leads to `helper::serve`.
    pub fn connect(
        socket: UnixStream, cache: Arc<KernelCache>, own_changes: Arc<OwnChangeFilter>, responder: Arc<ReplayResponder>,
    ) -> io::Result<Self> {
        let (thread, _) = message::receive(&socket)?;
        Ok(Self { socket, thread, own_changes, responder, cache })
    }

    /// The work of one thread. It fails only when the helper has gone, and the guard with it.
    pub fn repeat_forever(&self) -> io::Result<()> {
        loop {
            match self.own_changes.queue().take() {
                Task::Name(dir, name, events) => self.repeat(dir, &name, events)?,
                Task::Orphan(node) => self.remove_orphan(node)?,
                Task::Folder(dir, since) => self.survey(dir, since)?,
            }
        }
    }

    /// Goes by what is there now, since that is what a watcher will find.
    fn repeat(&self, dir: NodeId, name: &Name, events: ReadFlags) -> io::Result<()> {
        let found = self.cache.resolver.locate_in(dir, name).ok().filter(|at| at.route.zone.is_in_worktree());
        let Some((now, path)) = found.and_then(|at| Some((at.stat, self.way_to(&at.path)?))) else { return Ok(()) };
        let call = |call| self.call(&path, Act { parent: dir, name: name.clone(), call, orphan: None });
        let Some(stat) = now else {
            // The kernel refuses by itself while it remembers that the name is absent, and may learn that again.
            for _ in (0..3).filter(|_| events.intersects(ReadFlags::DELETE | ReadFlags::MOVED_FROM)) {
                self.cache.invalidator.drop_now(&Item::Entry(dir, name.clone()));
                if call(Call::Remove { is_dir: events.contains(ReadFlags::ISDIR) })? {
                    break;
                }
            }
            return Ok(());
        };
        let arrived = events.contains(ReadFlags::MOVED_TO);
        let is_new = events.contains(ReadFlags::CREATE);
        let announced = (arrived || is_new) && !self.is_in_use(dir, name) && call(Call::Make(stat.kind.as_raw_mode()))?;
        if events.contains(ReadFlags::ATTRIB) || ((arrived || is_new) && !announced) {
            call(Call::Touch)?;
        }
        if stat.is_file() && (arrived || events.contains(ReadFlags::MODIFY)) {
            call(Call::Modify)?;
        }
        // This call opens the file for writing, and a program cannot be started meanwhile.
        if stat.is_file() && stat.mode & 0o111 == 0 && (arrived || events.contains(ReadFlags::CLOSE_WRITE)) {
            call(Call::Close)?;
        }
        Ok(())
    }

    /// To be made again, a name must be absent for a moment, and whoever holds it would see it as deleted.
    fn is_in_use(&self, dir: NodeId, name: &Name) -> bool {
        let Some(node) = self.cache.nodes.child(dir, name) else { return false };
        if self.cache.nodes.is(node, |node| node.dir.is_some()) {
            self.cache.nodes.path(node, 0).is_some_and(|path| process::standing_in(&path).next().is_some())
        } else {
            self.cache.nodes.is(node, |node| !node.handles.is_empty())
        }
    }

    /// Many watchers watch each file by itself, and look for its successor once they hear that it has gone.
    fn remove_orphan(&self, node: NodeId) -> io::Result<()> {
        let take = |node: &mut Node| {
            node.is_orphan().then(|| {
                node.heard = Notified::GONE;
                Call::Remove { is_dir: node.dir.is_some() }
            })
        };
        let Some(call) = self.cache.nodes.update(node, take).flatten() else { return Ok(()) };
        self.call(GONE.as_ref(), Act { parent: FUSE_ROOT, name: OsStr::new(GONE).into(), call, orphan: Some(node) })
            .map(drop)
    }

    /// Finds by their times the changes whose events were lost.
    fn survey(&self, dir: NodeId, since: SystemTime) -> io::Result<()> {
        let Some(at) = self.cache.resolver.locate(dir).ok().filter(|at| at.route.zone.is_in_worktree()) else {
            return Ok(());
        };
        let known = self.cache.nodes.entries(dir).into_iter().filter(|(_, node)| *node != NONE).map(|(name, _)| name);
        let listed = at.route.upper.list().unwrap_or_default().into_iter().map(|entry| Name::from(entry.name));
        for name in BTreeSet::from_iter(known.chain(listed)) {
            if let Some(events) = self.lost_events(dir, &name, since) {
                self.repeat(dir, &name, events)?;
            }
        }
        self.own_changes.queue().add_orphans(self.cache.nodes.take_orphans());
        // The kernel may not have known the names that went. A watcher that hears of the folder looks at it again.
        let Some(path) = self.way_to(&at.path).filter(|_| at.stat.is_some_and(|stat| stat.ctime >= since)) else {
            return Ok(());
        };
        self.call(&path, Act { parent: NONE, name: path.as_os_str().into(), call: Call::Touch, orphan: None }).map(drop)
    }

    fn lost_events(&self, dir: NodeId, name: &Name, since: SystemTime) -> Option<ReadFlags> {
        let now = self.cache.resolver.locate_in(dir, name).ok()?;
        let mut node = self.cache.nodes.child(dir, name);
        let was_dir = node.is_some_and(|node| self.cache.nodes.is(node, |node| node.dir.is_some()));
        let replaced =
            node.take_if(|node| !self.cache.nodes.is(*node, |node| self.cache.resolver.stands_for(node, &now)));
        if replaced.is_some() {
            self.cache.invalidator.drop_now(&Item::Entry(dir, name.clone()));
        }
        let is_changed = |stat: &Stat| stat.ctime >= since && !self.own_changes.has_heard_of(node, stat);
        match now.stat {
            None if was_dir => Some(ReadFlags::DELETE | ReadFlags::ISDIR),
            None => Some(ReadFlags::DELETE),
            Some(stat) if replaced.is_none() && !is_changed(&stat) => None,
            Some(_) if node.is_some() => Some(ReadFlags::MODIFY | ReadFlags::CLOSE_WRITE),
            Some(_) => Some(ReadFlags::MOVED_TO),
        }
    }

    /// The path from the filesystem's own root, where each mounted folder is named by its node.
    fn way_to(&self, path: &Path) -> Option<PathBuf> {
        let root = self.cache.roots.worktree()?;
        Some(files::join(root.node.to_string().as_ref(), files::within(path, &root.path)?))
    }

    /// Returns whether the call succeeded, and so was heard.
    fn call(&self, path: &Path, act: Act) -> io::Result<bool> {
        let order = Order { path: path.into(), call: act.call };
        let ask = || message::send(&self.socket, &order, &[]).and_then(|()| message::receive(&self.socket));
        self.responder.during(self.thread, act, ask).map(|(succeeded, _)| succeeded)
    }
}
