//! A program that takes a lock counts on finding what the last holder wrote, be that one inside or outside. The watcher
//! hears of a change too late for that, so the kernel's pages are dropped before the lock is granted.

use super::wal_index::WalIndex;
use crate::sys::{Stat, sqlite};
use crate::view::cache::{Item, KernelCache, NodeId, Part};
use dashmap::DashMap;
use rustc_hash::FxBuildHasher;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

/// An index has 32 KB for each 4,096 pages of its log. The guard keeps a copy of what the kernel has of it.
const LARGEST_INDEX: u64 = 256 << 20;

pub struct Coherence {
    /// Those that are open.
    indexes: DashMap<NodeId, Arc<WalIndex>, FxBuildHasher>,
    cache: Arc<KernelCache>,
}

impl Coherence {
    pub fn new(cache: Arc<KernelCache>) -> Self {
        Self { indexes: DashMap::default(), cache }
    }

    /// Called once the file has its handle.
    pub fn note_opened(&self, node: NodeId, path: &Path, file: &File) -> io::Result<()> {
        let Some(database) = database_of_index(path) else { return Ok(()) };
        if self.exists(&sqlite::with_ending(database, sqlite::WAL)) {
            self.indexes.entry(node).or_try_insert_with(|| WalIndex::new(file).map(Arc::new))?;
        }
        Ok(())
    }

    /// Whether it is a write-ahead log. That grows while it is read, and is never mapped, so the kernel is to keep none.
    pub fn is_log(&self, path: &Path) -> bool {
        sqlite::database_of(path)
            .is_some_and(|database| sqlite::with_ending(database, sqlite::WAL) == path && self.exists(database))
    }

    fn exists(&self, path: &Path) -> bool {
        self.cache.resolver.overlay().locate(path).is_ok_and(|at| at.stat.is_some())
    }

    /// Called once a handle has gone.
    pub fn note_released(&self, node: NodeId) {
        self.indexes.remove_if(&node, |_, _| self.cache.nodes.is(node, |node| node.handles.is_empty()));
    }

    /// `None` for any other file, and for an offset that no index has.
    pub fn index_at(&self, node: NodeId, offset: u64) -> Option<Arc<WalIndex>> {
        self.indexes.get(&node).filter(|_| offset < LARGEST_INDEX).map(|index| index.clone())
    }

    pub fn index(&self, node: NodeId) -> Option<Arc<WalIndex>> {
        self.index_at(node, 0)
    }

    /// Whether `refresh` has anything to do.
    pub fn may_be_stale(&self, handle: u64) -> bool {
        let Ok(open) = self.cache.handles.get(handle) else { return false };
        let is_as_cached = |stat: Stat| {
            self.cache.nodes.is(open.node, |node| match stat.size {
                0 => node.attr_stamp == 0 || node.attr_stamp == stat.attribute_stamp(),
                _ => node.page_stamp == stat.stamp(),
            })
        };
        self.indexes.contains_key(&open.node) || !Stat::of(&*open.file()).is_ok_and(is_as_cached)
    }

    /// The kernel may write pages back meanwhile, so this is not for a thread that serves requests.
    pub fn refresh(&self, handle: u64) -> io::Result<()> {
        let open = self.cache.handles.get(handle)?;
        let node = open.node;
        let file = open.file();
        let Some(index) = self.index(node) else {
            let stat = Stat::of(&*file)?;
            let stamp = if stat.is_settled() { stat.stamp() } else { 0 };
            if starts_as_database(&file) {
                self.cache.prefetcher.reload(node, &file)?;
            } else {
                self.drop_pages(node);
            }
            self.cache.nodes.update(node, |node| node.page_stamp = stamp);
            return Ok(());
        };
        let _turn = index.turn();
        self.drop_pages(node);
        index.publish()?;
        if let Some(header) = index.newer_header(&file)? {
            if let Some(database) = self.database_beside(node)
                && let Some(file) = self.cache.handles.any_file(database, None)
            {
                self.cache.prefetcher.reload(database, &file)?;
            }
            index.show(header);
            self.drop_pages(node);
        }
        Ok(())
    }

    fn drop_pages(&self, node: NodeId) {
        self.cache.invalidator.drop_now(&Item::Node(node, Part::Content));
    }

    fn database_beside(&self, index: NodeId) -> Option<NodeId> {
        let path = self.cache.nodes.path(index, 0)?;
        let dir = self.cache.nodes.with(index, |node| node.parent())??;
        self.cache.nodes.child(dir, database_of_index(&path)?.file_name()?)
    }
}

fn starts_as_database(file: &File) -> bool {
    let mut start = [0; 32];
    file.read_exact_at(&mut start, 0).is_ok() && sqlite::has_header(&start[..])
}

fn database_of_index(path: &Path) -> Option<&Path> {
    sqlite::database_of(path).filter(|database| sqlite::with_ending(database, sqlite::WAL_INDEX) == path)
}
