//! Owns the view, the cache and the state of the operations, and lends those to each request.

use super::coherence::Coherence;
use super::files::Files;
use super::folders::Folders;
use super::listing::Listings;
use super::locks::FileLocks;
use super::metadata::Metadata;
use crate::error::{Context, Result};
use crate::sys::{Errno, Stat};
use crate::view::cache::{Kernel, KernelCache, NodeId, Side, Stale};
use crate::view::history::NewValues;
use crate::view::layer::PrivateArea;
use crate::view::outside::replay::{OwnChangeFilter, ReplayResponder};
use crate::view::outside::{Watcher, watch_worktrees};
use crate::view::worker_view::WorkerView;
use std::io;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

/// How long `stop` waits for the changes that are under way.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

pub struct FileSystem {
    pub(in crate::view) listings: Listings,
    pub(in crate::view) locks: FileLocks,
    pub(in crate::view) coherence: Coherence,
    pub(in crate::view) cache: Arc<KernelCache>,
    pub(in crate::view) watcher: Watcher,
    pub(in crate::view) own_changes: Arc<OwnChangeFilter>,
    pub(in crate::view) responder: Arc<ReplayResponder>,
    view: WorkerView,
}

impl FileSystem {
    /// `on_worktrees` is told when worktrees may have been added, moved or removed.
    pub(in crate::view) fn new(
        view: WorkerView, kernel: Arc<dyn Kernel>, on_worktrees: impl Fn() + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let cache = Arc::new(KernelCache::new(&view, kernel)?);
        let own_changes = Arc::new(OwnChangeFilter::new(cache.clone()));
        Ok(Self {
            listings: Listings::new(&view, cache.clone()),
            watcher: Watcher::new(cache.clone(), own_changes.clone(), Box::new(on_worktrees)),
            responder: Arc::new(ReplayResponder::new(cache.clone())),
            locks: FileLocks::new(cache.clone()),
            coherence: Coherence::new(cache.clone()),
            own_changes,
            cache,
            view,
        })
    }

    pub(in crate::view) fn files(&self) -> Files<'_> {
        Files {
            access: self.view.access(),
            editor: self.view.editor(),
            readers: &self.view.git().readers,
            nodes: &self.cache.nodes,
            handles: &self.cache.handles,
            budget: &self.cache.budget,
            resolver: &self.cache.resolver,
            entries: self.cache.entries(),
            aliases: self.cache.aliases(),
            invalidator: &self.cache.invalidator,
            prefetcher: &self.cache.prefetcher,
            own_changes: &self.own_changes,
            locks: &self.locks,
            coherence: &self.coherence,
        }
    }

    pub(in crate::view) fn folders(&self) -> Folders<'_> {
        Folders {
            editor: self.view.editor(),
            renamer: self.view.renamer(),
            nodes: &self.cache.nodes,
            handles: &self.cache.handles,
            resolver: &self.cache.resolver,
            entries: self.cache.entries(),
            aliases: self.cache.aliases(),
            watches: self.cache.watches(),
            invalidator: &self.cache.invalidator,
            own_changes: &self.own_changes,
        }
    }

    pub(in crate::view) fn metadata(&self) -> Metadata<'_> {
        Metadata {
            editor: self.view.editor(),
            nodes: &self.cache.nodes,
            handles: &self.cache.handles,
            resolver: &self.cache.resolver,
            entries: self.cache.entries(),
            aliases: self.cache.aliases(),
            invalidator: &self.cache.invalidator,
            own_changes: &self.own_changes,
        }
    }

    pub fn view(&self) -> &WorkerView {
        &self.view
    }

    /// Gives a folder a node, from which it can be mounted.
    pub(in crate::view) fn add_root(&self, path: &Path, side: Side) -> io::Result<NodeId> {
        let at = self.cache.resolver.overlay().locate(path)?;
        let node = self.cache.nodes.add_root(path, side, &at.stat.filter(Stat::is_dir).ok_or(Errno::NOENT)?);
        self.cache.watches().watch(node, &at);
        self.cache.roots.add(path.to_owned(), node, side);
        Ok(node)
    }

    /// Returns false if the caller must look for added, moved and removed worktrees itself.
    pub fn watch_worktrees(&self) -> bool {
        watch_worktrees(&self.cache.inotify, self.view.repo(), self.view.worktree())
    }

    /// Takes up the worktrees that have been added or removed.
    pub fn rescan(&self) -> Result<()> {
        let mut stale = Stale::default();
        for top in &self.view.rescan()? {
            self.cache.aliases().note_new_rules(top, &mut stale);
        }
        self.cache.invalidator.drop_soon(stale);
        Ok(())
    }

    /// Makes every edit from outside visible, for a command that starts now.
    pub fn catch_up(&self) {
        self.view.refresh();
        self.watcher.catch_up();
    }

    /// See `WorkerView::resume`. No watch hears of an edit by a hard link elsewhere, which a new guard would find.
    pub fn resume(&self) -> bool {
        let linked = self.cache.nodes.all_that(|node| node.has_other_links && node.attr_stamp != 0);
        for node in linked {
            self.cache.invalidator.drop_attributes(node);
        }
        self.view.resume()
    }

    /// For when a command has changed what is inherited.
    pub fn reload(&self) {
        self.view.refresh();
        self.watcher.drop_everything();
    }

    /// Drops a path from the private layer.
    pub fn discard(&self, area: PrivateArea, path: &Path) -> Result<()> {
        let discarded = self.view.discard(area, path).context(format_args!("cannot drop {}", path.display()));
        self.reload();
        discarded
    }

    /// For `undo`.
    pub fn set_values(&self, new: &NewValues) -> Result<()> {
        let set = self.view.set_values(new);
        if !new.dry_run {
            self.reload();
        }
        set
    }

    /// Lets the changes under way finish, and starts no more.
    pub fn stop(&self) {
        self.cache.resolver.locks().close(STOP_TIMEOUT);
        // A step whose change is stuck stays a draft, which the next command seals.
        let tracker = self.view.tracker().cloned();
        let (sealed, waiting) = mpsc::channel();
        let _ = thread::Builder::new().spawn(move || sealed.send(tracker.map(|tracker| tracker.seal_all())));
        let _ = waiting.recv_timeout(STOP_TIMEOUT);
        self.view.finish();
    }
}
