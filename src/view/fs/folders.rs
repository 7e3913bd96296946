//! The names in a folder: looking them up, making, removing and renaming them.

use crate::sys::{Errno, fail};
use crate::view::access::Caller;
use crate::view::cache::{
    Aliases, Entries, Entry, Handles, InodeTable, Intent, Invalidator, Lookup, NodeId, Resolver, Side, Stale, Watches,
};
use crate::view::edit::{Editor, NewEntry, Removal, Renamer};
use crate::view::outside::replay::OwnChangeFilter;
use crate::view::overlay::caching;
use crate::view::route::Located;
use rustix::fs::{FileType, OFlags, RenameFlags};
use std::ffi::OsStr;
use std::io;

/// A folder, and a name in it.
type Child<'a> = (NodeId, &'a OsStr);

pub struct Folders<'a> {
    pub(in crate::view) editor: Editor<'a>,
    pub(in crate::view) renamer: Renamer<'a>,
    pub(in crate::view) nodes: &'a InodeTable,
    pub(in crate::view) handles: &'a Handles,
    pub(in crate::view) resolver: &'a Resolver,
    pub(in crate::view) entries: Entries<'a>,
    pub(in crate::view) aliases: Aliases<'a>,
    pub(in crate::view) watches: Watches<'a>,
    pub(in crate::view) invalidator: &'a Invalidator,
    pub(in crate::view) own_changes: &'a OwnChangeFilter,
}

impl Folders<'_> {
    pub fn lookup(&self, (dir, name): Child) -> io::Result<Lookup> {
        let _claim = self.resolver.claim_name(Intent::Use, dir, name);
        self.entries.lookup(dir, name)
    }

    pub fn make(&self, caller: Caller, (dir, name): Child, entry: NewEntry, stale: &mut Stale) -> io::Result<Entry> {
        let _claim = self.resolver.claim_name(Intent::Use, dir, name);
        let mut at = self.resolver.locate_in(dir, name)?;
        let side = self.nodes.side(dir)?;
        self.editor.make(caller, &mut at, entry)?;
        self.note_name(side, (dir, name), &at, stale);
        self.nodes.unlink(dir, name);
        self.entries.enter(dir, name, at)
    }

    pub fn link(&self, caller: Caller, node: NodeId, (dir, name): Child, stale: &mut Stale) -> io::Result<Entry> {
        let _claim = self.resolver.claim_link(node, (dir, name));
        let mut at = self.resolver.locate_in(dir, name)?;
        let side = self.nodes.side(dir)?;
        match self.resolver.locate(node) {
            Ok(mut from) => {
                self.editor.link(caller, &mut from, &mut at)?;
                self.resolver.follow_copy(node, &from);
                self.aliases.note_change(side, &from, stale);
            }
            Err(nameless) => {
                self.editor.link_unnamed(caller, &*self.handles.own_unnamed(node).ok_or(nameless)?, &mut at)?
            }
        }
        self.note_name(side, (dir, name), &at, stale);
        // Outside the worktree the policy may tell two names of a file apart, so each keeps a node of its own.
        // A socket's names must share one all the same: the kernel finds the listener by the node.
        let may_differ = caching::is_volatile(&at.route) || (side != Side::Worktree && self.nodes.name_count(node) > 0);
        if may_differ && at.existing()?.kind != FileType::Socket {
            self.invalidator.drop_attributes(node);
            return self.entries.enter(dir, name, at);
        }
        self.nodes.link(node, dir, name);
        self.entries.entry(dir, node, &at)
    }

    pub fn remove(&self, caller: Caller, (dir, name): Child, removal: Removal, stale: &mut Stale) -> io::Result<()> {
        let _claim = self.resolver.claim_name(Intent::Use, dir, name);
        let mut at = self.resolver.locate_in(dir, name)?;
        let side = self.nodes.side(dir)?;
        self.editor.remove(caller, &mut at, removal)?;
        self.own_changes.note_own_removal(dir, name);
        self.nodes.unlink(dir, name);
        self.aliases.note_hard_links(side, &at, stale);
        self.note_name(side, (dir, name), &Located { stat: None, ..at }, stale);
        Ok(())
    }

    pub fn rename(
        &self, caller: Caller, from: Child, to: Child, flags: RenameFlags, stale: &mut Stale,
    ) -> io::Result<()> {
        let _claim = self.resolver.claim_rename(from, to);
        let mut source = self.resolver.locate_in(from.0, from.1)?;
        let mut target = self.resolver.locate_in(to.0, to.1)?;
        let side = self.nodes.side(from.0)?;
        let replaced = target.stat;
        // Unless this is one rename of one real file, what moves ends up in other real files and folders.
        let is_plain = source.in_upper && source.route.zone == target.route.zone && !source.is_merged_dir();
        self.aliases.note_hard_links(side, &target, stale);
        self.renamer.rename(caller, &mut source, &mut target, flags)?;

        let left_behind = if flags.contains(RenameFlags::EXCHANGE) {
            replaced
        } else {
            self.own_changes.note_own_removal(to.0, to.1);
            None
        };
        source.stat = left_behind;
        self.own_changes.note_own_name(side, from, &source);
        self.own_changes.note_own_name(side, to, &target);
        self.nodes.rename(from, to, flags);
        self.aliases.note_rename(side, &source, &target, flags, stale);
        if let Some(moved) = self.nodes.child(to.0, to.1).filter(|_| !is_plain && !caching::is_volatile(&source.route))
        {
            self.watches.renew_attributes(moved);
        }
        Ok(())
    }

    pub fn sync(&self, dir: NodeId) -> io::Result<()> {
        let located = {
            let _claim = self.resolver.claim(dir);
            self.resolver.locate(dir)
        };
        match located {
            Ok(at) if at.in_upper => at.shown().open_to_read(OFlags::DIRECTORY)?.sync_all(),
            // The worker has changed nothing in a lower folder, and a removed one has nothing to keep.
            Ok(_) => Ok(()),
            Err(_) if self.nodes.name_count(dir) == 0 => Ok(()),
            Err(_) => fail(Errno::STALE),
        }
    }

    /// Tells the cache that a name has come or gone.
    fn note_name(&self, side: Side, name: Child, at: &Located, stale: &mut Stale) {
        self.own_changes.note_own_name(side, name, at);
        self.aliases.note_change(side, at, stale);
    }
}
