//! Folder listings, without a handle: the kernel then lists a cached folder with no request at all.

use super::View;
use super::lookup::Entry;
use super::nodes::{Id, Node};
use crate::sys::files;
use crate::view::tree::Caller;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::io;
use std::sync::Arc;

/// How many listings may be under way before one has to be read again.
const MOST_KEPT: usize = 64;
/// The positions of `.` and `..` come before any name's.
const DOTS: u64 = 2;

/// Names by position. A position is a hash of the name, so it holds while other names come and go.
type Listing = Arc<Vec<(u64, OsString)>>;

#[derive(Default)]
pub struct Listings(Mutex<VecDeque<(Id, Listing)>>);

/// Where the entries go.
pub trait Page {
    fn has_room(&self, name: &OsStr) -> bool;
    fn add(&mut self, position: u64, name: &OsStr, entry: &Entry);
}

impl View {
    pub(super) fn list(&self, caller: Caller, dir: Id, after: u64, page: &mut impl Page) -> io::Result<()> {
        let _paths = self.paths.read();
        let at = self.locate(dir)?;
        let kept =
            self.listings.0.lock().iter().find(|(id, _)| *id == dir && after > 0).map(|(_, listing)| listing.clone());
        let listing = match kept {
            Some(listing) => listing,
            None => {
                let position = |name: OsString| ((files::stable_hash(files::bytes(&name)) >> 2) + DOTS + 1, name);
                let mut names: Vec<_> = self.tree.list(caller, &at)?.into_iter().map(position).collect();
                names.sort_unstable();
                self.listings.keep(dir, Some(Arc::new(names))).unwrap_or_default()
            }
        };
        let mut added = false;
        if after < DOTS {
            let attr = self.attr(dir, &at)?;
            let parent = self.nodes.with(dir, parent_of).flatten().unwrap_or(attr.inode);
            for (position, name, node) in
                [(1, ".", attr.inode), (2, "..", parent)].into_iter().filter(|dot| dot.0 > after)
            {
                page.add(position, name.as_ref(), &Entry { node, attr, lifetime: Default::default() });
                added = true;
            }
        }
        let locate = self.tree.locator(&at);
        for (position, name) in &listing[listing.partition_point(|(position, _)| *position <= after)..] {
            if !page.has_room(name) {
                return Ok(());
            }
            match locate(name).and_then(|child| child.stat.map(|_| self.enter(dir, name, child)).transpose()) {
                Ok(Some(entry)) => page.add(*position, name, &entry),
                Ok(None) => continue,
                // The kernel has counted the entries so far, and asks again from here.
                Err(_) if added => return Ok(()),
                Err(error) => return Err(error),
            }
            added = true;
        }
        if !added {
            self.listings.keep(dir, None);
            if self.nodes.with(dir, Node::is_watched) == Some(false) {
                // The kernel caches every listing. With its pages gone, it finds that cache broken and asks again.
                self.drop_node(dir, true);
            }
        }
        Ok(())
    }
}

fn parent_of(node: &Node) -> Option<Id> {
    node.names.first().map(|name| name.0).filter(|&parent| parent != super::nodes::NONE)
}

impl Listings {
    fn keep(&self, dir: Id, listing: Option<Listing>) -> Option<Listing> {
        let mut kept = self.0.lock();
        kept.retain(|(id, _)| *id != dir);
        kept.truncate(MOST_KEPT);
        listing.inspect(|listing| kept.push_front((dir, listing.clone())))
    }
}
