//! Serves the tree to the kernel, and keeps what the kernel remembers of it true.

mod changes;
pub mod echo;
mod files;
mod fuse;
mod invalidate;
mod listing;
mod locks;
mod lookup;
mod nodes;
mod open;
mod outside;
mod pace;
mod reply;
mod watches;

use super::Tree;
use crate::sys::{Errno, Stat};
use fuser::{Config, Notifier, Session, SessionACL};
use nodes::{Id, Nodes, Side};
use parking_lot::RwLock;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// A folder of the view that is mounted somewhere.
#[derive(Clone)]
struct Face {
    path: PathBuf,
    node: Id,
    side: Side,
}

pub struct View {
    tree: Tree,
    nodes: Nodes,
    faces: RwLock<Arc<Vec<Face>>>,
    /// Held for reading while a path that was worked out from the nodes is in use, and for writing to rename.
    paths: RwLock<()>,
    handles: files::Handles,
    listings: listing::Listings,
    locks: locks::Locks,
    watches: watches::Watches,
    queues: invalidate::Queues,
    echo: echo::Echo,
    notifier: OnceLock<Notifier>,
    at_notifiers: RwLock<Vec<(u16, Notifier)>>,
    at_count: AtomicU16,
    /// How long the kernel may keep what is watched.
    lifetime: Duration,
    /// Told when worktrees may have been added, moved or removed.
    on_worktrees: Box<dyn Fn() + Send + Sync>,
}

impl View {
    /// Starts serving a mounted `/dev/fuse`. The thread ends when the last mount has gone.
    pub fn serve(
        tree: Tree, device: OwnedFd, on_worktrees: impl Fn() + Send + Sync + 'static,
    ) -> io::Result<(Arc<Self>, JoinHandle<()>)> {
        let (queues, receivers) = invalidate::Queues::new();
        let view = Arc::new(Self {
            lifetime: lookup::lifetime_on(&tree.worktree.path),
            tree,
            nodes: Nodes::default(),
            faces: RwLock::default(),
            paths: RwLock::default(),
            handles: files::Handles::default(),
            listings: listing::Listings::default(),
            locks: locks::Locks::default(),
            watches: watches::Watches::new(),
            queues,
            echo: echo::Echo::default(),
            notifier: OnceLock::new(),
            at_notifiers: RwLock::default(),
            at_count: AtomicU16::new(0),
            on_worktrees: Box::new(on_worktrees),
        });
        let (notifier, session) = view.connect(device, None)?;
        let _ = view.notifier.set(notifier);
        for receiver in receivers {
            view.spawn("invalidator", move |view| view.invalidate_forever(&receiver))?;
        }
        view.spawn("watcher", |view| view.watch_forever())?;
        Ok((view, session))
    }

    /// Shows the worktree on one more connection, of which the kernel caches nothing.
    pub fn serve_again(self: &Arc<Self>, device: OwnedFd) -> io::Result<()> {
        let number = self.at_count.fetch_add(1, Ordering::Relaxed);
        let top = self.new_face(&self.tree.worktree.path, Side::At(number))?;
        let (notifier, _) = self.connect(device, Some(top))?;
        self.at_notifiers.write().push((number, notifier));
        Ok(())
    }

    fn connect(self: &Arc<Self>, device: OwnedFd, top: Option<Id>) -> io::Result<(Notifier, JoinHandle<()>)> {
        let (mut config, pace) = (Config::default(), pace::Pace::new(device.try_clone()?));
        config.n_threads = Some(pace.threads());
        // The kernel decides who may use the mount.
        let session = Session::from_fd(fuse::Adapter::new(self.clone(), top, pace), device, SessionACL::All, config)?;
        let notifier = session.notifier();
        let run = move |_: &Self| {
            if let Err(error) = session.run() {
                // Nothing would answer the kernel, and ending makes every call fail rather than hang.
                tracing::error!("the filesystem has stopped: {error}");
                std::process::exit(1);
            }
        };
        Ok((notifier, self.spawn("session", run)?))
    }

    fn spawn(self: &Arc<Self>, name: &str, work: impl FnOnce(&Self) + Send + 'static) -> io::Result<JoinHandle<()>> {
        let view = self.clone();
        thread::Builder::new().name(name.into()).spawn(move || {
            // Without one of these threads the kernel's caches would go stale, or replies would never come.
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&view))).is_err() {
                std::process::exit(1);
            }
        })
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// Returns the name, in the filesystem's root, of the folder to mount at `path`.
    pub fn add_face(&self, path: &Path) -> io::Result<String> {
        let side = if path == self.tree.worktree.path { Side::Worktree } else { Side::Other };
        self.new_face(path, side).map(|node| node.to_string())
    }

    /// `None` if the worktree is on the real disk.
    fn worktree_face(&self) -> Option<Id> {
        self.faces.read().iter().find(|face| face.side == Side::Worktree).map(|face| face.node)
    }

    fn new_face(&self, path: &Path, side: Side) -> io::Result<Id> {
        let at = self.tree.locate(path)?;
        let stat: Stat = at.stat.filter(Stat::is_dir).ok_or(Errno::NOENT)?;
        let node = self.nodes.add_top(path, side, &stat);
        self.watch(node, &at);
        let mut faces = self.faces.write();
        let others = faces.iter().filter(|face| face.path != path || face.side != side);
        *faces = Arc::new(others.cloned().chain([Face { path: path.to_owned(), node, side }]).collect());
        Ok(node)
    }

    /// Takes up the worktrees that have been added or removed.
    pub fn rescan(&self) {
        for top in self.tree.rescan() {
            self.queues.forget_soon(self.stale_at(&top));
        }
    }

    /// Makes every edit from outside visible, for a command that starts now.
    pub fn catch_up(&self) {
        self.tree.refresh();
        self.hear_outside();
    }

    /// Takes up what `treeguard private` changed.
    pub fn reload(&self) -> io::Result<()> {
        self.tree.reload().map(|()| self.forget_everything())
    }

    /// Lets the changes under way finish, and starts no more.
    pub fn stop(&self) {
        std::mem::forget(self.paths.try_write_for(Duration::from_secs(2)));
        self.tree.finish();
    }
}
