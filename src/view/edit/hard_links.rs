//! A worktree file may be a hard link of one in main, or in a package store. It gets its own copy before it is changed.
//!
//! Links among the worker's own files must go on working. So a file is copied only if it has more names than the worker
//! has for it, and finding that out takes a walk of the worktree.

use super::CopyUp;
use crate::concurrency::Memo;
use crate::policy::GitPart;
use crate::sys::ReadPath;
use crate::sys::walk::Next;
use crate::view::access::WriteToken;
use crate::view::layer::Layer;
use crate::view::overlay::AreaMap;
use crate::view::route::Located;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A count is used again for this many times as long as it took, and for at least a second.
const REUSE: u32 = 20;

pub struct HardLinks {
    areas: Arc<AreaMap>,
    /// The folders that hold the worker's own files.
    roots: [ReadPath; 3],
    copy_up: Arc<CopyUp>,
    counts: Memo<(), LinkCounts>,
}

struct LinkCounts {
    /// The inode number of each of the worker's names that shares it with another of them, sorted.
    shared: Vec<u64>,
    expires: Instant,
}

impl HardLinks {
    pub fn new(areas: Arc<AreaMap>, layer: &Layer, copy_up: Arc<CopyUp>) -> Self {
        let roots = [areas.worktree().clone(), layer.files.read_only(), layer.outside.read_only()];
        Self { areas, roots, copy_up, counts: Memo::default() }
    }

    /// The worker has made a link, so the last count is too low.
    pub fn note_link(&self) {
        self.counts.clear();
    }

    /// A name has gone. A count that is too high would take main's name of the file for the worker's.
    pub fn note_unlink(&self, at: &Located) {
        if at.stat.is_some_and(|stat| stat.is_file() && stat.links > 1) {
            self.counts.clear();
        }
    }

    /// `known_names` is how many names of the file the caller knows to be the worker's own.
    pub fn unshare(&self, token: &WriteToken, at: &mut Located, known_names: usize) -> io::Result<()> {
        let stat = *at.existing()?;
        // Git links objects on purpose, and only ever touches them.
        let is_suspect = !at.route.git_part().is_some_and(GitPart::holds_objects)
            && stat.is_file()
            && stat.links as usize > known_names.max(1);
        if is_suspect && self.own_names(stat.identity.inode) < stat.links as usize {
            self.copy_up.copy_in_place(token, at)?;
        }
        Ok(())
    }

    fn own_names(&self, inode: u64) -> usize {
        let current = || self.counts.get((), || Ok::<_, Infallible>(self.count()));
        let Ok(mut counts) = current();
        if counts.expires < Instant::now() {
            self.counts.clear();
            Ok(counts) = current();
        }
        counts.shared.partition_point(|&other| other <= inode) - counts.shared.partition_point(|&other| other < inode)
    }

    fn count(&self) -> LinkCounts {
        let started = Instant::now();
        let mut inodes = Vec::new();
        for root in &self.roots {
            self.collect(root, &mut inodes);
        }
        inodes.sort_unstable();
        let shared = inodes.chunk_by(u64::eq).filter(|names| names.len() > 1).flatten().copied().collect();
        LinkCounts { shared, expires: Instant::now() + (started.elapsed() * REUSE).max(Duration::from_secs(1)) }
    }

    /// A folder that cannot be read makes the count too low, which costs a needless copy at worst.
    fn collect(&self, dir: &ReadPath, inodes: &mut Vec<u64>) {
        let areas = self.areas.current();
        dir.walk(|visited| {
            if !visited.is_dir() {
                inodes.push(visited.entry.inode);
                return Next::Skip;
            }
            let folder = dir.join(visited.rel).path();
            if areas.iter().any(|(top, ..)| *top == folder) { Next::Skip } else { Next::Enter }
        });
    }
}
