//! The folders of the view that are mounted somewhere. Each is the root of a tree of nodes.

use super::{NodeId, Side};
use parking_lot::RwLock;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone)]
pub struct Root {
    pub path: PathBuf,
    pub node: NodeId,
    pub side: Side,
}

#[derive(Default)]
pub struct Roots(RwLock<Arc<[Root]>>);

impl Roots {
    pub fn all(&self) -> Arc<[Root]> {
        self.0.read().clone()
    }

    /// A folder that was removed and made again is mounted again, and the new root takes the old one's place.
    pub fn add(&self, path: PathBuf, node: NodeId, side: Side) {
        let mut all = self.0.write();
        let others: Vec<_> = all.iter().filter(|root| root.path != path || root.side != side).cloned().collect();
        *all = others.into_iter().chain([Root { path, node, side }]).collect();
    }

    /// `None` if the worktree is on the real disk.
    pub fn worktree(&self) -> Option<Root> {
        self.0.read().iter().find(|root| root.side == Side::Worktree).cloned()
    }
}
