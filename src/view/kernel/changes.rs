//! Changes of names and metadata: each goes to the tree, then into the inode table.

use super::View;
use super::invalidate::Stale;
use super::lookup::{Attr, Entry};
use super::nodes::{Heard, Id, Side};
use crate::audit::Op;
use crate::policy::Change;
use crate::sys::{Errno, Stat, fail};
use crate::view::route::Located;
use crate::view::tree::{Attributes, Caller, Kind};
use rustix::fs::{OFlags, RenameFlags};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::sync::Arc;

impl View {
    pub(super) fn make(
        &self, caller: Caller, parent: Id, name: &OsStr, kind: Kind, stale: &mut Stale,
    ) -> io::Result<Entry> {
        if self.is_echo(caller) {
            return self.pretend_make(parent, name);
        }
        let _paths = self.paths.read();
        let mut at = self.locate_in(parent, name)?;
        self.tree.make(caller, &mut at, kind)?;
        self.note_own_name(self.side(parent)?, (parent, name), &at);
        self.note_change(self.side(parent)?, &at, stale);
        self.nodes.unlink(parent, name);
        self.enter(parent, name, at)
    }

    pub(super) fn link(
        &self, caller: Caller, node: Id, parent: Id, name: &OsStr, stale: &mut Stale,
    ) -> io::Result<Entry> {
        let _paths = self.paths.read();
        let (mut at, side) = (self.locate_in(parent, name)?, self.side(parent)?);
        match self.locate(node) {
            Ok(mut from) => {
                self.tree.link(caller, &mut from, &mut at)?;
                self.follow_copy(node, &from);
                self.note_change(side, &from, stale);
            }
            Err(missed) => self.tree.link_file(caller, &*self.own_unnamed(node).ok_or(missed)?, &mut at)?,
        }
        self.note_own_name(side, (parent, name), &at);
        self.note_change(side, &at, stale);
        // Elsewhere each name keeps a node of its own, since the policy may tell the two apart.
        // A socket's names must share one: the kernel finds the listener by the node.
        let is_socket = at.existing()?.kind == rustix::fs::FileType::Socket;
        if !is_socket && (at.route.git_part().is_some() || (side != Side::Worktree && self.name_count(node) > 0)) {
            self.drop_node(node, false);
            return self.enter(parent, name, at);
        }
        self.nodes.link(node, parent, name);
        self.entry(parent, node, &at)
    }

    pub(super) fn remove(
        &self, caller: Caller, parent: Id, name: &OsStr, as_dir: bool, stale: &mut Stale,
    ) -> io::Result<()> {
        if self.is_echo(caller) {
            return self.pretend_remove();
        }
        let _paths = self.paths.read();
        let mut at = self.locate_in(parent, name)?;
        self.tree.remove(caller, &at, as_dir)?;
        self.note_own_removal(parent, name);
        self.nodes.unlink(parent, name);
        self.note_other_names(self.side(parent)?, &at, stale);
        at.stat = None;
        self.note_own_name(self.side(parent)?, (parent, name), &at);
        self.note_change(self.side(parent)?, &at, stale);
        Ok(())
    }

    pub(super) fn rename(
        &self, caller: Caller, from: (Id, &OsStr), to: (Id, &OsStr), flags: RenameFlags, stale: &mut Stale,
    ) -> io::Result<()> {
        let _paths = self.paths.write();
        let (mut source, mut destination) = (self.locate_in(from.0, from.1)?, self.locate_in(to.0, to.1)?);
        let (side, exchange) = (self.side(from.0)?, flags.contains(RenameFlags::EXCHANGE));
        let layered = !source.in_top
            || source.route.zone != destination.route.zone
            || source.route.lower.as_ref().is_some_and(|(lower, _)| source.is_dir() && lower.exists());
        self.note_other_names(side, &destination, stale);
        let replaced = destination.stat;
        self.tree.rename(caller, &mut source, &mut destination, flags)?;
        if !exchange {
            self.note_own_removal(to.0, to.1);
        }
        self.note_own_name(side, from, &Located { stat: replaced.filter(|_| exchange), ..source.clone() });
        self.note_own_name(side, to, &destination);
        self.nodes.rename(from, to, exchange);
        self.note_rename(side, &source, &destination, exchange, stale);
        // What moved may now lie in other real files and folders.
        if let Some(node) = self.nodes.child(to.0, to.1).filter(|_| layered && source.route.git_part().is_none()) {
            self.refresh_beneath(node, false, &mut Stale::default());
        }
        Ok(())
    }

    pub(super) fn set_attributes(
        &self, caller: Caller, node: Id, handle: Option<u64>, mut wanted: Attributes, stale: &mut Stale,
    ) -> io::Result<Attr> {
        if self.is_echo(caller) {
            return self.getattr(node, None);
        }
        if let (Some(handle), Some(size)) = (handle, wanted.size) {
            self.truncate(handle, size, stale)?;
            // The disk has set the times itself.
            wanted = Attributes { size: None, mtime: None, ..wanted };
        }
        match wanted.change() {
            Some(change) => self.edit(caller, node, change, stale, |file| wanted.apply(file)),
            None => self.getattr(node, handle),
        }
    }

    pub(super) fn edit(
        &self, caller: Caller, node: Id, change: (Op, Change), stale: &mut Stale,
        edit: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<Attr> {
        let _paths = self.paths.read();
        let mut at = match self.locate(node) {
            Ok(at) => at,
            Err(missed) => {
                let file = self.own_unnamed(node).ok_or(missed)?;
                return edit(&file).and_then(|()| self.attr_of_open(node, &file));
            }
        };
        self.tree.edit(caller, change, &mut at, self.name_count(node), edit)?;
        self.note_own_state(node, Heard::of(at.existing()?));
        self.follow_copy(node, &at);
        self.note_change(self.side(node)?, &at, stale);
        self.attr(node, &at)
    }

    /// The real file, opened with `O_PATH` if it is not open already.
    pub(super) fn real_file(&self, node: Id) -> io::Result<Arc<File>> {
        let _paths = self.paths.read();
        let named = self.locate(node).and_then(|at| at.spot().open(OFlags::PATH, 0)).map(Arc::new);
        named.or_else(|missed| self.open_file(node, None).ok_or(missed))
    }

    /// A file that has no name needs no leave, if it is the worker's own: it was made so, or has no link left anywhere.
    fn own_unnamed(&self, node: Id) -> Option<Arc<File>> {
        let unlinked = |file: &Arc<File>| Stat::of(&**file).is_ok_and(|stat| stat.links == 0);
        let writable = self.handles_of(node).find(|handle| handle.writable).map(|handle| handle.file());
        let has_lost_its_name = |_: &Arc<File>| self.name_count(node) == 0;
        writable.or_else(|| self.open_file(node, None).filter(unlinked)).filter(has_lost_its_name)
    }

    pub(super) fn sync_dir(&self, node: Id) -> io::Result<()> {
        let paths = self.paths.read();
        let at = self.locate(node);
        drop(paths);
        match at {
            Ok(at) if at.in_top => at.spot().open(OFlags::RDONLY | OFlags::DIRECTORY, 0)?.sync_all(),
            Ok(_) => Ok(()),
            Err(_) if self.name_count(node) == 0 => Ok(()),
            Err(_) => fail(Errno::STALE),
        }
    }

    pub(super) fn forget(&self, node: Id, lookups: u64) {
        if let Some(watches) = self.nodes.forget(node, lookups).and_then(|node| node.dir?.watches) {
            self.watches.remove(node, &watches);
        }
    }
}
