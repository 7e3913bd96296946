//! Lets watchers inside hear the changes that did not pass through the worktree's mount.
//!
//! The kernel sends inotify events only for calls that succeed on a mount. So `helper`, in the namespace, repeats
//! each such change as a call, and `pretend` answers that with success and does nothing. `sift` tells these changes
//! from the worker's own. No request ever waits for any of this.

pub mod helper;
mod pretend;
mod queue;
mod sift;

pub(super) use sift::{Events, News};

use super::View;
use super::invalidate::Item;
use super::nodes::{Heard, Id, NONE, Name, Node};
use crate::sys::{Stat, files, message, process};
use crate::view::recent::Recent;
use helper::{Call, Order};
use parking_lot::Mutex;
use pretend::Act;
use queue::{Queue, Task};
use rustix::fs::inotify::ReadFlags;
use std::collections::BTreeSet;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::SystemTime;

/// In the filesystem's root, the name by which a file that has lost its own is removed.
const GONE: &str = "gone";

pub struct Echo {
    queue: Queue,
    /// By a hash of a folder and a name: which file watchers last heard of there.
    names: Recent<u64, u64>,
    /// The helper's thread, while it makes a call; otherwise 0.
    thread: AtomicU32,
    act: Mutex<Option<Act>>,
}

impl Default for Echo {
    fn default() -> Self {
        Self { queue: Queue::default(), names: Recent::new(16_384), thread: 0.into(), act: Mutex::default() }
    }
}

/// The guard's end of the way to the helper.
struct Repeater<'a> {
    view: &'a View,
    socket: UnixStream,
    thread: u32,
}

impl View {
    /// `socket` leads to `helper::serve`.
    pub fn start_echo(self: &Arc<Self>, socket: UnixStream) -> io::Result<()> {
        let work = move |view: &Self| {
            let Ok((thread, _)) = message::receive(&socket) else { return };
            let repeater = Repeater { view, socket, thread };
            // It fails only when the helper has gone, and the workspace with it.
            while repeater.work_on(view.echo.queue.take()).is_ok() {}
        };
        self.spawn("echo", work).map(drop)
    }
}

impl Repeater<'_> {
    fn work_on(&self, task: Task) -> io::Result<()> {
        match task {
            Task::Name(dir, name, events) => self.repeat(dir, &name, events),
            Task::Orphan(node) => self.bury(node),
            Task::Folder(dir, since) => self.survey(dir, since),
        }
    }

    /// Goes by what is there now, since that is what a watcher will find.
    fn repeat(&self, dir: Id, name: &Name, events: ReadFlags) -> io::Result<()> {
        let found = self.view.locate_in(dir, name).ok().filter(|at| at.route.zone.is_in_worktree());
        let Some((at, path)) = found.and_then(|at| Some((at.stat, self.way_to(&at.path)?))) else { return Ok(()) };
        let call = |call| self.call(&path, call, Act::on(dir, name.clone(), call));
        let Some(stat) = at else {
            // The kernel refuses by itself while it remembers that the name is absent.
            for _ in (0..3).filter(|_| events.intersects(ReadFlags::DELETE | ReadFlags::MOVED_FROM)) {
                self.view.drop_item(&Item::Entry(dir, name.clone()));
                if call(Call::Remove { is_dir: events.contains(ReadFlags::ISDIR) })? {
                    break;
                }
            }
            return Ok(());
        };
        let (arrived, is_new) = (events.contains(ReadFlags::MOVED_TO), events.contains(ReadFlags::CREATE));
        let announced = (arrived || is_new) && !self.is_in_use(dir, name) && call(Call::Make(stat.kind.as_raw_mode()))?;
        if events.contains(ReadFlags::ATTRIB) || ((arrived || is_new) && !announced) {
            call(Call::Touch)?;
        }
        if stat.is_file() && (arrived || events.contains(ReadFlags::MODIFY)) {
            call(Call::Modify)?;
        }
        // A program cannot be started while it is open for writing.
        if stat.is_file() && stat.mode & 0o111 == 0 && (arrived || events.contains(ReadFlags::CLOSE_WRITE)) {
            call(Call::Close)?;
        }
        Ok(())
    }

    /// To be made again, a name must be absent for a moment, and whoever holds it would see it as deleted.
    fn is_in_use(&self, dir: Id, name: &Name) -> bool {
        let Some(node) = self.view.nodes.child(dir, name) else { return false };
        match self.view.nodes.with(node, |node| (node.dir.is_some(), node.handles.is_empty())) {
            Some((true, _)) => {
                self.view.nodes.path(node, 0).is_some_and(|it| process::standing_in(&it).next().is_some())
            }
            found => found.is_some_and(|(_, is_closed)| !is_closed),
        }
    }

    /// Many watchers watch each file by itself, and look for its successor once they hear that it has gone.
    fn bury(&self, node: Id) -> io::Result<()> {
        let is_dir = |node: &mut Node| node.is_orphan().then(|| node.heard = Heard::GONE).map(|()| node.dir.is_some());
        let Some(is_dir) = self.view.nodes.update(node, is_dir).flatten() else { return Ok(()) };
        let call = Call::Remove { is_dir };
        self.call(GONE.as_ref(), call, Act::on_orphan(node, call)).map(drop)
    }

    /// Finds by their times the changes whose events were lost.
    fn survey(&self, dir: Id, since: SystemTime) -> io::Result<()> {
        let view = self.view;
        let Some(at) = view.locate(dir).ok().filter(|at| at.route.zone.is_in_worktree()) else { return Ok(()) };
        let known = view.nodes.entries(dir).into_iter().filter(|(_, node)| *node != NONE).map(|(name, _)| name);
        let listed = at.route.top.list().unwrap_or_default().into_iter().map(|entry| Name::from(entry.name));
        for name in BTreeSet::from_iter(known.chain(listed)) {
            let (Ok(now), mut node) = (view.locate_in(dir, &name), view.nodes.child(dir, &name)) else { continue };
            let was_dir = node.and_then(|node| view.nodes.with(node, |node| node.dir.is_some())) == Some(true);
            let is_stale = |node: &mut Id| view.nodes.with(*node, |node| view.stands_for(node, &now)) != Some(true);
            let replaced = node.take_if(is_stale).inspect(|_| view.drop_item(&Item::Entry(dir, name.clone())));
            let is_changed = |stat: &Stat| stat.ctime >= since && !view.has_heard_of(node, stat);
            let events = match now.stat {
                None if was_dir => ReadFlags::DELETE | ReadFlags::ISDIR,
                None => ReadFlags::DELETE,
                Some(stat) if replaced.is_none() && !is_changed(&stat) => continue,
                Some(_) if node.is_some() => ReadFlags::MODIFY | ReadFlags::CLOSE_WRITE,
                Some(_) => ReadFlags::MOVED_TO,
            };
            self.repeat(dir, &name, events)?;
        }
        view.echo.queue.add_orphans(view.nodes.take_orphans());
        // The kernel may not have known the names that went. A watcher that looks again will miss them.
        match self.way_to(&at.path).filter(|_| at.stat.is_some_and(|stat| stat.ctime >= since)) {
            Some(path) => {
                self.call(&path, Call::Touch, Act::on(NONE, Name::from(path.as_os_str()), Call::Touch)).map(drop)
            }
            None => Ok(()),
        }
    }

    /// The path from the filesystem's root.
    fn way_to(&self, path: &Path) -> Option<std::path::PathBuf> {
        let face = self.view.worktree_face()?;
        Some(files::join(face.to_string().as_ref(), files::within(path, &self.view.tree.worktree.path)?))
    }

    /// Returns whether the call succeeded, and so was heard.
    fn call(&self, path: &Path, call: Call, act: Act) -> io::Result<bool> {
        let echo = &self.view.echo;
        *echo.act.lock() = Some(act);
        echo.thread.store(self.thread, SeqCst);
        let answer = message::send(&self.socket, &Order { path: path.into(), call }, &[])
            .and_then(|()| message::receive(&self.socket));
        echo.thread.store(0, SeqCst);
        answer.map(|(succeeded, _)| succeeded)
    }
}
