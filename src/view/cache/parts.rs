//! Owns the cache's state, and lends it to the parts that have none of their own.

use super::entries::lifetime_on;
use super::{
    Aliases, DescriptorBudget, Entries, Handles, InodeTable, Inotify, Invalidator, Kernel, Prefetcher, Resolver, Roots,
    Watches,
};
use crate::view::worker_view::WorkerView;
use std::io;
use std::sync::Arc;
use std::time::Duration;

pub struct KernelCache {
    pub roots: Roots,
    pub nodes: Arc<InodeTable>,
    pub handles: Arc<Handles>,
    pub budget: DescriptorBudget,
    pub resolver: Arc<Resolver>,
    pub invalidator: Arc<Invalidator>,
    pub prefetcher: Prefetcher,
    pub inotify: Inotify,
    device: u64,
    lifetime: Duration,
}

impl KernelCache {
    pub fn new(view: &WorkerView, kernel: Arc<dyn Kernel>) -> io::Result<Self> {
        let worktree = view.areas().worktree();
        let nodes = Arc::<InodeTable>::default();
        let handles = Arc::new(Handles::new(nodes.clone()));
        let resolver = Arc::new(Resolver::new(view.overlay(), view.copy_up(), nodes.clone(), handles.clone()));
        let invalidator = Arc::new(Invalidator::new(kernel.clone(), nodes.clone(), resolver.clone()));
        Ok(Self {
            roots: Roots::default(),
            budget: DescriptorBudget::default(),
            prefetcher: Prefetcher::new(kernel, nodes.clone(), invalidator.clone()),
            inotify: Inotify::new(),
            device: worktree.stat()?.identity.device,
            lifetime: lifetime_on(&worktree.path()),
            nodes,
            handles,
            resolver,
            invalidator,
        })
    }

    pub fn watches(&self) -> Watches<'_> {
        Watches { inotify: &self.inotify, nodes: &self.nodes, resolver: &self.resolver, invalidator: &self.invalidator }
    }

    pub fn entries(&self) -> Entries<'_> {
        Entries {
            nodes: &self.nodes,
            resolver: &self.resolver,
            watches: self.watches(),
            device: self.device,
            lifetime: self.lifetime,
        }
    }

    pub fn aliases(&self) -> Aliases<'_> {
        Aliases {
            roots: &self.roots,
            nodes: &self.nodes,
            resolver: &self.resolver,
            watches: self.watches(),
            invalidator: &self.invalidator,
        }
    }
}
