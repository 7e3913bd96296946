//! Owns the tree, the cache and the state of the operations, and lends those to each request.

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
use crate::view::outside::echo::{Pretender, Sieve};
use crate::view::outside::{Watcher, watch_worktrees};
use crate::view::tree::Tree;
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
    pub(in crate::view) sieve: Arc<Sieve>,
    pub(in crate::view) pretender: Arc<Pretender>,
    tree: Tree,
}

impl FileSystem {
    /// `on_worktrees` is told when worktrees may have been added, moved or removed.
    pub(in crate::view) fn new(
        tree: Tree, kernel: Arc<dyn Kernel>, on_worktrees: impl Fn() + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let cache = Arc::new(KernelCache::new(&tree, kernel)?);
        let sieve = Arc::new(Sieve::new(cache.clone()));
        Ok(Self {
            listings: Listings::new(&tree, cache.clone()),
            watcher: Watcher::new(cache.clone(), sieve.clone(), Box::new(on_worktrees)),
            pretender: Arc::new(Pretender::new(cache.clone())),
            locks: FileLocks::new(cache.clone()),
            coherence: Coherence::new(cache.clone()),
            sieve,
            cache,
            tree,
        })
    }

    pub(in crate::view) fn files(&self) -> Files<'_> {
        Files {
            door: self.tree.door(),
            editor: self.tree.editor(),
            readers: &self.tree.git().readers,
            nodes: &self.cache.nodes,
            handles: &self.cache.handles,
            budget: &self.cache.budget,
            resolver: &self.cache.resolver,
            entries: self.cache.entries(),
            aliases: self.cache.aliases(),
            invalidator: &self.cache.invalidator,
            prefetcher: &self.cache.prefetcher,
            sieve: &self.sieve,
            locks: &self.locks,
            coherence: &self.coherence,
        }
    }

    pub(in crate::view) fn folders(&self) -> Folders<'_> {
        Folders {
            editor: self.tree.editor(),
            renamer: self.tree.renamer(),
            nodes: &self.cache.nodes,
            handles: &self.cache.handles,
            resolver: &self.cache.resolver,
            entries: self.cache.entries(),
            aliases: self.cache.aliases(),
            watches: self.cache.watches(),
            invalidator: &self.cache.invalidator,
            sieve: &self.sieve,
        }
    }

    pub(in crate::view) fn metadata(&self) -> Metadata<'_> {
        Metadata {
            editor: self.tree.editor(),
            nodes: &self.cache.nodes,
            handles: &self.cache.handles,
            resolver: &self.cache.resolver,
            entries: self.cache.entries(),
            aliases: self.cache.aliases(),
            invalidator: &self.cache.invalidator,
            sieve: &self.sieve,
        }
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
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
        watch_worktrees(&self.cache.inotify, self.tree.repo(), self.tree.worktree())
    }

    /// Takes up the worktrees that have been added or removed.
    pub fn rescan(&self) -> Result<()> {
        let mut stale = Stale::default();
        for top in &self.tree.rescan()? {
            self.cache.aliases().note_new_rules(top, &mut stale);
        }
        self.cache.invalidator.drop_soon(stale);
        Ok(())
    }

    /// Makes every edit from outside visible, for a command that starts now.
    pub fn catch_up(&self) {
        self.tree.refresh();
        self.watcher.catch_up();
    }

    /// See `Tree::resume`. No watch hears of an edit by a hard link elsewhere, which a new guard would find.
    pub fn resume(&self) -> bool {
        let linked = self.cache.nodes.all_that(|node| node.has_other_links && node.attr_stamp != 0);
        for node in linked {
            self.cache.invalidator.drop_attributes(node);
        }
        self.tree.resume()
    }

    /// For when a command has changed what is inherited.
    pub fn reload(&self) {
        self.tree.refresh();
        self.watcher.drop_everything();
    }

    /// Drops a path from the private layer.
    pub fn discard(&self, area: PrivateArea, path: &Path) -> Result<()> {
        let discarded = self.tree.discard(area, path).context(format_args!("cannot drop {}", path.display()));
        self.reload();
        discarded
    }

    /// For `undo`.
    pub fn set_values(&self, new: &NewValues) -> Result<()> {
        let set = self.tree.set_values(new);
        if !new.dry_run {
            self.reload();
        }
        set
    }

    /// Lets the changes under way finish, and starts no more.
    pub fn stop(&self) {
        self.cache.resolver.locks().close(STOP_TIMEOUT);
        // A step whose change is stuck stays a draft, which the next command seals.
        let tracker = self.tree.tracker().cloned();
        let (sealed, waiting) = mpsc::channel();
        let _ = thread::Builder::new().spawn(move || sealed.send(tracker.map(|tracker| tracker.seal_all())));
        let _ = waiting.recv_timeout(STOP_TIMEOUT);
        self.tree.finish();
    }
}
