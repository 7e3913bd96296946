//! The kernel knows one file by several nodes: one for each mount by which it was reached. It keeps the nodes of the
//! caller's own mount true by itself. This finds the others that a change makes stale.

use super::nodes::Reach;
use super::{InodeTable, Invalidator, NodeId, Part, Resolver, Roots, Side, Stale, Watches};
use crate::sys::files;
use crate::view::overlay::caching;
use crate::view::route::Located;
use rustix::fs::RenameFlags;
use std::path::{Path, PathBuf};

pub struct Aliases<'a> {
    pub(in crate::view) roots: &'a Roots,
    pub(in crate::view) nodes: &'a InodeTable,
    pub(in crate::view) resolver: &'a Resolver,
    pub(in crate::view) watches: Watches<'a>,
    pub(in crate::view) invalidator: &'a Invalidator,
}

/// A way to a file: from the root of a mount, by a path beneath it.
struct Way {
    side: Side,
    root: NodeId,
    rel: PathBuf,
}

impl Aliases<'_> {
    fn ways_to(&self, path: &Path) -> Vec<Way> {
        let roots = self.roots.all();
        let way = |root: &super::roots::Root| {
            Some(Way { side: root.side, root: root.node, rel: files::within(path, &root.path)?.to_owned() })
        };
        roots.iter().filter_map(way).collect()
    }

    /// The ways to a file besides the one that a caller on `side` took.
    fn other_ways(&self, side: Side, at: &Located) -> Vec<Way> {
        if !at.route.zone.lands_in_worktree() {
            return Vec::new();
        }
        let mut ways = self.ways_to(&at.path);
        ways.retain(|way| way.side != side);
        ways.extend(self.resolver.overlay().areas().alias(&at.path).iter().flat_map(|alias| self.ways_to(alias)));
        ways
    }

    /// `at` is as it is after the change.
    pub fn note_change(&self, side: Side, at: &Located, stale: &mut Stale) {
        for way in self.other_ways(side, at) {
            let Some(reach) = self.nodes.reach(way.root, &way.rel) else {
                self.invalidator.note_node(way.root, Part::Attributes, stale);
                continue;
            };
            if let Some(node) = reach.node {
                if !self.nodes.is(node, |node| self.resolver.stands_for(node, at)) {
                    self.nodes.unlink(reach.parent, reach.name);
                } else if !at.is_dir() {
                    self.resolver.follow_copy(node, at);
                }
                self.invalidator.note_node(node, Part::Content, stale);
            }
            // A write by main's path may have made the folders above it, which the worktree's side knows as absent.
            if reach.complete || way.side == Side::Worktree {
                self.invalidator.note_entry(reach.parent, reach.name, reach.node, stale);
            }
        }
        if at.route.zone.lands_in_worktree() {
            self.note_hard_links(side, at, stale);
        }
    }

    /// The worktree's side may know the file by another of its names.
    pub fn note_hard_links(&self, side: Side, at: &Located, stale: &mut Stale) {
        if let Some(stat) = at.stat.filter(|stat| side != Side::Worktree && stat.links > 1 && !stat.is_dir())
            && let Some(node) = self.nodes.by_identity(stat.identity)
        {
            self.invalidator.note_node(node, Part::Content, stale);
        }
    }

    pub fn note_write(&self, node: NodeId, stale: &mut Stale) {
        let elsewhere = self.nodes.with(node, |node| (node.side != Side::Worktree).then_some(node.identity)).flatten();
        if let Some(in_worktree) = elsewhere.and_then(|identity| self.nodes.by_identity(identity)) {
            self.invalidator.note_node(in_worktree, Part::Content, stale);
        }
    }

    pub fn note_rename(&self, side: Side, from: &Located, to: &Located, flags: RenameFlags, stale: &mut Stale) {
        let new_ways = self.other_ways(side, to);
        for old in self.other_ways(side, from) {
            let reach = |way| self.reach_whole(way);
            let new = new_ways.iter().find(|new| new.root == old.root).and_then(reach);
            if let Some((old, new)) = reach(&old).zip(new)
                && old.node.is_some()
            {
                // Whoever has it open, or stands in it, moves along.
                self.invalidator.note_entry(old.parent, old.name, old.node, stale);
                if let Some(replaced) = new.node {
                    self.invalidator.note_node(replaced, Part::Attributes, stale);
                }
                self.nodes.rename_unseen((old.parent, old.name), (new.parent, new.name), flags);
            }
        }
        for at in [from, to].into_iter().filter(|at| !caching::is_volatile(&at.route)) {
            if let Ok(now) = self.resolver.overlay().locate(&at.path) {
                // The node that has the name now may have stood for another folder, with other names in it.
                for way in self.other_ways(side, &now) {
                    let node = self.reach_whole(&way).and_then(|reach| reach.node);
                    if let Some(node) = node {
                        self.watches.renew_all(node, stale);
                    }
                }
                self.note_change(side, &now, stale);
            }
        }
    }

    fn reach_whole<'a>(&self, way: &'a Way) -> Option<Reach<'a>> {
        self.nodes.reach(way.root, &way.rel).filter(|reach| reach.complete)
    }

    /// Adds all that is cached of a path whose rules have changed.
    pub fn note_new_rules(&self, path: &Path, stale: &mut Stale) {
        for way in self.ways_to(path) {
            if let Some(reach) = self.nodes.reach(way.root, &way.rel) {
                self.invalidator.note_entry(reach.parent, reach.name, reach.node, stale);
                if let Some(node) = reach.node {
                    self.watches.renew_all(node, stale);
                }
            }
        }
    }
}
