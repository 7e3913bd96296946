//! The threads that serve a filesystem.

use super::adapter::Adapter;
use super::connections::Connections;
use super::pace::Pace;
use crate::view::cache::{NodeId, Side};
use crate::view::fs::FileSystem;
use crate::view::outside::replay::EventReplayer;
use crate::view::worker_view::WorkerView;
use fuser::{Config, Notifier, Session, SessionACL};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::thread::{self, JoinHandle};

pub struct Server {
    fs: Arc<FileSystem>,
    connections: Arc<Connections>,
    at_count: AtomicU16,
}

impl Server {
    /// Starts serving a mounted `/dev/fuse`. The thread ends when the last mount has gone.
    pub fn start(
        view: WorkerView, device: OwnedFd, on_worktrees: impl Fn() + Send + Sync + 'static,
    ) -> io::Result<(Self, JoinHandle<()>)> {
        let connections = Arc::<Connections>::default();
        let fs = Arc::new(FileSystem::new(view, connections.clone(), on_worktrees)?);
        let server = Self { fs, connections, at_count: 0.into() };
        let (notifier, session) = server.connect(device, None)?;
        server.connections.set_worker(notifier);
        for queue in 0..server.fs.cache.invalidator.queues().len() {
            server
                .spawn("invalidator", move |fs| fs.cache.invalidator.work_on(&fs.cache.invalidator.queues()[queue]))?;
            server.spawn("deadlines", move |fs| fs.cache.invalidator.queues()[queue].keep_deadlines())?;
        }
        server.spawn("watcher", |fs| fs.watcher.watch_forever())?;
        Ok((server, session))
    }

    pub fn fs(&self) -> &FileSystem {
        &self.fs
    }

    pub fn view(&self) -> &WorkerView {
        self.fs.view()
    }

    /// Returns the name, in the filesystem's own root, of the folder to mount at `path`.
    pub fn add_root(&self, path: &Path) -> io::Result<String> {
        let side = if path == self.view().worktree().path { Side::Worktree } else { Side::Other };
        self.fs.add_root(path, side).map(|node| node.to_string())
    }

    /// Shows the worktree on one more connection, of which the kernel caches nothing.
    pub fn serve_at(&self, device: OwnedFd) -> io::Result<()> {
        let side = Side::At(self.at_count.fetch_add(1, Ordering::Relaxed));
        let root = self.fs.add_root(&self.view().worktree().path, side)?;
        let (notifier, _) = self.connect(device, Some(root))?;
        self.connections.add_at(side, root, notifier);
        Ok(())
    }

    /// `socket` leads to the helper that repeats outside changes for watchers.
    pub fn start_replay(&self, socket: UnixStream) -> io::Result<()> {
        let work = move |fs: &FileSystem| {
            let replayer =
                EventReplayer::connect(socket, fs.cache.clone(), fs.own_changes.clone(), fs.responder.clone());
            let _ = replayer.and_then(|replayer| replayer.repeat_forever());
        };
        self.spawn("echo", work).map(drop)
    }

    fn connect(&self, device: OwnedFd, root: Option<NodeId>) -> io::Result<(Notifier, JoinHandle<()>)> {
        let mut config = Config::default();
        let pace = Pace::new(device.try_clone()?);
        config.n_threads = Some(pace.threads());
        // The kernel decides who may use the mount.
        let session = Session::from_fd(Adapter::new(self.fs.clone(), root, pace), device, SessionACL::All, config)?;
        let notifier = session.notifier();
        let run = move |_: &FileSystem| {
            if let Err(error) = session.run() {
                // Nothing would answer the kernel, and ending makes every call fail rather than hang.
                tracing::error!("the filesystem has stopped: {error}");
                std::process::exit(1);
            }
        };
        Ok((notifier, self.spawn("session", run)?))
    }

    fn spawn(&self, name: &str, work: impl FnOnce(&FileSystem) + Send + 'static) -> io::Result<JoinHandle<()>> {
        let fs = self.fs.clone();
        thread::Builder::new().name(name.into()).spawn(move || {
            // Without one of these threads the kernel's caches would go stale, or replies would never come.
            if catch_unwind(AssertUnwindSafe(|| work(&fs))).is_err() {
                std::process::exit(1);
            }
        })
    }
}
