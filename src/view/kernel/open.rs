//! Opens and creates files, and tells the kernel whether what it has of them is still good.

use super::View;
use super::files::{Opened, for_disk};
use super::invalidate::Stale;
use super::lookup::{Attr, Entry};
use super::nodes::{Heard, Id, Side};
use crate::sys::{Errno, Stat, fail, is};
use crate::view::tree::Caller;
use rustix::fs::OFlags;
use std::ffi::OsStr;
use std::fs::File;
use std::io;

impl View {
    pub(super) fn open(&self, caller: Caller, node: Id, flags: OFlags, stale: &mut Stale) -> io::Result<Opened> {
        if self.is_echo(caller) {
            return Ok(self.pretend_open());
        }
        self.check_room()?;
        let _paths = self.paths.read();
        let writes = flags.intersects(OFlags::ACCMODE | OFlags::TRUNC);
        if !writes && let Some((file, stat)) = self.open_own(node, flags) {
            let keep_cache = self.check_cache(node, &stat)?;
            return Ok(Opened { keep_cache, ..self.add_handle(node, file, flags, None, false) });
        }
        let mut at = match self.locate(node) {
            Ok(at) => at,
            Err(missed) => return self.open_unnamed(node, flags).ok_or(missed)?,
        };
        let (file, permit, unlogged) = if writes {
            let before = at.existing()?.identity;
            let (file, permit, unlogged) =
                self.tree.open_to_write(caller, &mut at, for_disk(flags), self.name_count(node))?;
            self.follow_copy(node, &at);
            if !unlogged || at.existing()?.identity != before {
                self.drop_node(node, false);
                self.note_change(self.side(node)?, &at, stale);
            }
            (file, Some(permit), unlogged)
        } else {
            (
                self.tree
                    .open_to_read(caller, &at, for_disk(flags))
                    .map_err(|error| if is(&error, Errno::NOENT) { Errno::STALE.into() } else { error })?,
                None,
                false,
            )
        };
        let stat = Stat::of(&file)?;
        if writes {
            self.note_own_state(node, Heard::of(&stat));
        }
        let keep_cache = self.check_cache(node, &stat)?;
        Ok(Opened { keep_cache, ..self.add_handle(node, file, flags, permit, unlogged) })
    }

    /// The commonest request of all: the file is the worktree's own, and still the one that the node stands for.
    fn open_own(&self, node: Id, flags: OFlags) -> Option<(File, Stat)> {
        let identity =
            self.nodes.with(node, |node| (node.own && node.side == Side::Worktree).then_some(node.identity))??;
        let file = self.tree.open_own(&self.nodes.path(node, 0)?, for_disk(flags))?;
        Stat::of(&file).ok().filter(|stat| stat.identity == identity).map(|stat| (file, stat))
    }

    /// Returns whether the kernel's pages of a file that was just opened are still good.
    fn check_cache(&self, node: Id, stat: &Stat) -> io::Result<bool> {
        let content = if stat.is_settled() { stat.stamp() } else { 0 };
        let known = self.nodes.update(node, |node| {
            if node.handles.is_empty() && !node.cached {
                node.identity = stat.identity;
            }
            (node.identity, node.told, std::mem::replace(&mut node.content, content))
        });
        let (_, told, cached) = known.filter(|known| known.0 == stat.identity).ok_or(Errno::STALE)?;
        if told != 0 && told != stat.attribute_stamp() {
            // An edit from outside, which the watcher has yet to report.
            self.drop_node(node, false);
        }
        Ok(content != 0 && content == cached)
    }

    /// Through `/proc/self/fd`, a file can be opened again after it has lost its name.
    fn open_unnamed(&self, node: Id, flags: OFlags) -> Option<io::Result<Opened>> {
        let open = self.open_file(node, None).filter(|file| Stat::of(&**file).is_ok_and(|stat| stat.links == 0))?;
        self.nodes.with(node, |node| node.names.is_empty() && node.own).filter(|&unnamed| unnamed)?;
        let again = rustix::fs::open(
            crate::sys::files::fd_path(&*open),
            for_disk(flags) | OFlags::CLOEXEC,
            rustix::fs::Mode::empty(),
        );
        Some(again.map(|file| self.add_handle(node, file.into(), flags, None, false)).map_err(Into::into))
    }

    pub(super) fn create(
        &self, caller: Caller, parent: Id, name: &OsStr, flags: OFlags, mode: u32, stale: &mut Stale,
    ) -> io::Result<(Entry, Opened)> {
        self.check_room()?;
        let paths = self.paths.read();
        let mut at = self.locate_in(parent, name)?;
        match self.tree.create(caller, &mut at, for_disk(flags), mode) {
            Ok((file, permit)) => {
                self.note_own_name(self.side(parent)?, (parent, name), &at);
                self.note_change(self.side(parent)?, &at, stale);
                let entry = self.enter(parent, name, at)?;
                self.note_own_state(entry.node, Heard::of(&entry.attr.stat));
                let opened = self.add_handle(entry.node, file, flags, Some(permit), false);
                Ok((entry, opened))
            }
            // It was made from outside a moment ago.
            Err(error) if is(&error, Errno::EXIST) && !flags.contains(OFlags::EXCL) => {
                let at = self.locate_in(parent, name)?;
                if !at.stat.is_some_and(|stat| stat.is_file()) {
                    return fail(Errno::STALE);
                }
                let mut entry = self.enter(parent, name, at)?;
                entry.attr.lifetime = Default::default();
                drop(paths);
                let opened = self.open(caller, entry.node, flags, stale).inspect_err(|_| self.forget(entry.node, 1))?;
                Ok((entry, opened))
            }
            Err(error) => Err(error),
        }
    }

    pub(super) fn create_unnamed(
        &self, caller: Caller, parent: Id, flags: OFlags, mode: u32,
    ) -> io::Result<(Entry, Opened)> {
        self.check_room()?;
        let _paths = self.paths.read();
        let file =
            self.tree.create_unnamed(caller, &self.locate(parent)?, flags & (OFlags::ACCMODE | OFlags::EXCL), mode)?;
        let node = self.nodes.add_unnamed(self.side(parent)?, &Stat::of(&file)?);
        let attr: Attr = self.attr_of_open(node, &file)?;
        Ok((Entry { node, attr, lifetime: Default::default() }, self.add_handle(node, file, flags, None, false)))
    }
}
