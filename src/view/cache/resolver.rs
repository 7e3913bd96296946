//! From a node to its path, and to what is there now.

use super::path_locks::{Claim, Claimed, Intent, PathLocks};
use super::{Handles, InodeTable, Node, NodeId, Owner};
use crate::sys::{Errno, ReadPath, fail, files};
use crate::view::edit::CopyUp;
use crate::view::overlay::{Overlay, caching};
use crate::view::route::Located;
use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

const LONGEST_NAME: usize = 255;

pub struct Resolver {
    overlay: Arc<Overlay>,
    copy_up: Arc<CopyUp>,
    nodes: Arc<InodeTable>,
    handles: Arc<Handles>,
    locks: PathLocks,
}

impl Resolver {
    pub fn new(overlay: Arc<Overlay>, copy_up: Arc<CopyUp>, nodes: Arc<InodeTable>, handles: Arc<Handles>) -> Self {
        Self { overlay, copy_up, nodes, handles, locks: PathLocks::default() }
    }

    pub fn overlay(&self) -> &Overlay {
        &self.overlay
    }

    pub fn locks(&self) -> &PathLocks {
        &self.locks
    }

    /// Keeps each path of a node as it is.
    pub fn claim(&self, node: NodeId) -> Claimed<'_> {
        self.locks.claim(|| self.paths_of(node).collect())
    }

    /// Claims a name in a folder.
    pub fn claim_name(&self, intent: Intent, dir: NodeId, name: &OsStr) -> Claimed<'_> {
        self.locks.claim(|| self.path_of_name(intent, (dir, name)).collect())
    }

    pub fn claim_link(&self, node: NodeId, name: (NodeId, &OsStr)) -> Claimed<'_> {
        self.locks.claim(|| self.paths_of(node).chain(self.path_of_name(Intent::Use, name)).collect())
    }

    /// The nodes of the other checkout move along with a rename, so their paths are claimed too.
    pub fn claim_rename(&self, from: (NodeId, &OsStr), to: (NodeId, &OsStr)) -> Claimed<'_> {
        self.locks.claim(|| {
            let mut claim: Claim =
                [from, to].into_iter().flat_map(|name| self.path_of_name(Intent::Move, name)).collect();
            let aliases: Vec<_> = claim.iter().filter_map(|(_, path)| self.overlay.areas().alias(path)).collect();
            claim.extend(aliases.into_iter().map(|alias| (Intent::Move, alias)));
            claim
        })
    }

    fn paths_of(&self, node: NodeId) -> impl Iterator<Item = (Intent, PathBuf)> {
        let others = (1..).map_while(move |nth| self.nodes.path(node, nth));
        self.nodes.settled_path(node).into_iter().chain(others).map(|path| (Intent::Use, path))
    }

    fn path_of_name(&self, intent: Intent, (dir, name): (NodeId, &OsStr)) -> impl Iterator<Item = (Intent, PathBuf)> {
        self.nodes.settled_path(dir).map(|path| (intent, files::join(&path, name.as_ref()))).into_iter()
    }

    pub fn locate_in(&self, dir: NodeId, name: &OsStr) -> io::Result<Located> {
        if name.len() > LONGEST_NAME {
            return fail(Errno::NAMETOOLONG);
        }
        let mut path = self.nodes.path(dir, 0).ok_or(Errno::STALE)?;
        path.push(name);
        self.overlay.locate(&path)
    }

    /// What a node stands for. `ESTALE` means that none of its names leads to it, and makes the kernel look again.
    pub fn locate(&self, node: NodeId) -> io::Result<Located> {
        for path in (0..).map_while(|nth| self.nodes.path(node, nth)) {
            let at = self.overlay.locate(&path)?;
            // A volatile file may be replaced between the kernel's lookup and its next request, again and again. If the
            // node has neither cached nor opened the old file, nobody can tell when it passes on to the new one.
            let may_pass_on = |node: &Node| {
                caching::is_volatile(&at.route)
                    && !node.cached
                    && node.handles.is_empty()
                    && at.stat.is_some_and(|stat| stat.kind == node.kind)
            };
            if self.nodes.is(node, |node| self.stands_for(node, &at) || may_pass_on(node)) {
                self.follow_copy(node, &at);
                return Ok(at);
            }
        }
        fail(Errno::STALE)
    }

    /// A folder keeps its node for as long as it keeps its path, since mounts and working directories hang on that.
    pub fn stands_for(&self, node: &Node, at: &Located) -> bool {
        at.stat.is_some_and(|stat| {
            stat.kind == node.kind
                && (stat.is_dir()
                    || stat.identity == node.identity
                    || self.copy_up.is_copy_of(stat.identity, node.identity))
        })
    }

    /// After a copy-up, the node and its open files go over to the copy.
    pub fn follow_copy(&self, node: NodeId, at: &Located) {
        let Some(stat) = at.stat else { return };
        let Some(known) = self.nodes.with(node, |node| node.identity).filter(|&known| known != stat.identity) else {
            return;
        };
        let is_known = |lower: &ReadPath| lower.stat().is_ok_and(|lower| lower.identity == known);
        if !stat.is_dir() {
            self.nodes.rebind(node, stat.identity, owner_of(at));
            self.handles.reopen_readers(node, at);
        } else if !at.route.lower().is_some_and(is_known) {
            // A folder that has only gained an upper layer keeps its inode number: `rm -r` checks it on its way back up.
            self.nodes.update(node, |node| node.identity = stat.identity);
        }
    }
}

pub(super) fn owner_of(at: &Located) -> Owner {
    if at.in_upper && at.route.zone.is_workers() { Owner::Worker } else { Owner::Other }
}
