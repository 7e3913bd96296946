//! Puts the parts of the cache together.

use super::{
    Aliases, Budget, Entries, Handles, InodeTable, Inotify, Invalidator, Kernel, Prefetcher, Resolver, Roots, Watches,
};
use crate::view::tree::Tree;
use std::io;
use std::sync::Arc;

pub struct KernelCache {
    pub roots: Arc<Roots>,
    pub nodes: Arc<InodeTable>,
    pub handles: Arc<Handles>,
    pub budget: Budget,
    pub resolver: Arc<Resolver>,
    pub invalidator: Arc<Invalidator>,
    pub prefetcher: Arc<Prefetcher>,
    pub inotify: Arc<Inotify>,
    pub watches: Arc<Watches>,
    pub entries: Arc<Entries>,
    pub aliases: Arc<Aliases>,
}

impl KernelCache {
    pub fn new(tree: &Tree, kernel: Arc<dyn Kernel>) -> io::Result<Self> {
        let (roots, nodes, inotify) = (Arc::<Roots>::default(), Arc::<InodeTable>::default(), Arc::new(Inotify::new()));
        let handles = Arc::new(Handles::new(nodes.clone()));
        let resolver = Arc::new(Resolver::new(tree.overlay(), tree.copy_up(), nodes.clone(), handles.clone()));
        let invalidator = Arc::new(Invalidator::new(kernel.clone(), nodes.clone(), resolver.clone()));
        let prefetcher = Arc::new(Prefetcher::new(kernel, nodes.clone(), invalidator.clone()));
        let watches = Arc::new(Watches::new(inotify.clone(), nodes.clone(), resolver.clone(), invalidator.clone()));
        let entries = Arc::new(Entries::new(nodes.clone(), resolver.clone(), watches.clone())?);
        let aliases =
            Aliases::new(roots.clone(), nodes.clone(), resolver.clone(), watches.clone(), invalidator.clone());
        let (budget, aliases) = (Budget::default(), Arc::new(aliases));
        Ok(Self {
            roots,
            nodes,
            handles,
            budget,
            resolver,
            invalidator,
            prefetcher,
            inotify,
            watches,
            entries,
            aliases,
        })
    }
}
