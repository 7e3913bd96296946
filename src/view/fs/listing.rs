//! Folder listings, without a handle: the kernel then lists a cached folder with no request at all.

use crate::concurrency::Cache;
use crate::sys::files;
use crate::view::access::Caller;
use crate::view::cache::{Entry, KernelCache, Node, NodeId};
use crate::view::git::Readers;
use crate::view::route::Located;
use crate::view::worker_view::WorkerView;
use std::ffi::{OsStr, OsString};
use std::io;
use std::sync::Arc;
use std::time::Duration;

/// How many listings may be under way before one has to be read again.
const MOST_KEPT: usize = 64;
/// The positions of `.` and `..` come before any name's.
const DOTS: u64 = 2;

/// Names by position. A position is a hash of the name, so it holds while other names come and go.
type Listing = Arc<[(u64, OsString)]>;

/// Where the entries go.
pub trait Page {
    fn has_room(&self, name: &OsStr) -> bool;
    fn add(&mut self, position: u64, name: &OsStr, entry: &Entry);
}

pub struct Listings {
    under_way: Cache<NodeId, Listing>,
    readers: Arc<Readers>,
    cache: Arc<KernelCache>,
}

impl Listings {
    pub fn new(view: &WorkerView, cache: Arc<KernelCache>) -> Self {
        Self { under_way: Cache::new(MOST_KEPT), readers: view.git().readers.clone(), cache }
    }

    /// Fills a page with the entries after that position. An empty page is the end.
    pub fn list(&self, caller: Caller, dir: NodeId, after: u64, page: &mut impl Page) -> io::Result<()> {
        let _claim = self.cache.resolver.claim(dir);
        let at = self.cache.resolver.locate(dir)?;
        let listing = self.under_way.get(&dir).filter(|_| after > 0).map_or_else(|| self.read(caller, dir, &at), Ok)?;
        let mut is_empty = after >= DOTS;
        if !is_empty {
            self.add_dots(dir, &at, after, page)?;
        }
        let locate = self.cache.resolver.overlay().locator(&at);
        for (position, name) in &listing[listing.partition_point(|(position, _)| *position <= after)..] {
            if !page.has_room(name) {
                return Ok(());
            }
            match locate(name)
                .and_then(|child| child.stat.map(|_| self.cache.entries().enter(dir, name, child)).transpose())
            {
                Ok(Some(entry)) => page.add(*position, name, &entry),
                Ok(None) => continue,
                // The entries so far have been counted as lookups, so the kernel must get them. It then asks again.
                Err(_) if !is_empty => return Ok(()),
                Err(error) => return Err(error),
            }
            is_empty = false;
        }
        if is_empty {
            self.under_way.remove(&dir);
            if self.cache.nodes.is(dir, |dir| !dir.is_watched()) {
                // The kernel caches every listing. With its pages gone, it finds that cache broken and asks again.
                self.cache.invalidator.drop_listing(dir);
            }
        }
        Ok(())
    }

    fn read(&self, caller: Caller, dir: NodeId, at: &Located) -> io::Result<Listing> {
        self.readers.note_listing(caller.thread, &at.route)?;
        let with_position = |name: OsString| ((files::stable_hash(files::bytes(&name)) >> 2) + DOTS + 1, name);
        let mut names: Vec<_> = self.cache.resolver.overlay().names(at)?.into_iter().map(with_position).collect();
        names.sort_unstable();
        let listing = Listing::from(names);
        self.under_way.insert(dir, listing.clone());
        Ok(listing)
    }

    /// The kernel does not count these two as lookups.
    fn add_dots(&self, dir: NodeId, at: &Located, after: u64, page: &mut impl Page) -> io::Result<()> {
        let attr = self.cache.entries().attr(dir, at)?;
        let parent = self.cache.nodes.with(dir, Node::parent).flatten().unwrap_or(attr.inode);
        for (position, name, node) in
            [(1, ".", attr.inode), (DOTS, "..", parent)].into_iter().filter(|dot| dot.0 > after)
        {
            page.add(position, name.as_ref(), &Entry { node, attr, lifetime: Duration::ZERO });
        }
        Ok(())
    }
}
