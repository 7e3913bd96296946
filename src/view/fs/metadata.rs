//! A file's attributes, its extended attributes, and a symlink's target.

use crate::audit::Op;
use crate::policy::WriteKind;
use crate::sys::Stat;
use crate::view::access::Caller;
use crate::view::cache::{
    Aliases, Attr, Entries, Handles, InodeTable, Invalidator, Node, NodeId, Notified, Resolver, Stale, nameless,
};
use crate::view::edit::{Attributes, Editor};
use crate::view::outside::replay::OwnChangeFilter;
use crate::view::overlay::caching;
use rustix::fs::{FileType, OFlags};
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

pub struct Metadata<'a> {
    pub(in crate::view) editor: Editor<'a>,
    pub(in crate::view) nodes: &'a InodeTable,
    pub(in crate::view) handles: &'a Handles,
    pub(in crate::view) resolver: &'a Resolver,
    pub(in crate::view) entries: Entries<'a>,
    pub(in crate::view) aliases: Aliases<'a>,
    pub(in crate::view) invalidator: &'a Invalidator,
    pub(in crate::view) own_changes: &'a OwnChangeFilter,
}

impl Metadata<'_> {
    pub fn get(&self, node: NodeId, handle: Option<u64>) -> io::Result<Attr> {
        let _claim = self.resolver.claim(node);
        let nameless = match self.resolver.locate(node) {
            Ok(at) => return self.entries.attr(node, &at),
            Err(error) => error,
        };
        let stat = match self.handles.any_file(node, handle) {
            Some(file) => Stat::of(&*file)?,
            None => self.nodes.with(node, as_removed).flatten().or_else(|| self.as_pruned(node)).ok_or(nameless)?,
        };
        self.entries.uncached_attr(node, stat)
    }

    /// `git gc` elsewhere removes folders that the kernel may still find in its cache, and open with no request.
    /// The `fstat` that follows cannot look the path up again.
    fn as_pruned(&self, node: NodeId) -> Option<Stat> {
        let route = self.resolver.overlay().route(&self.nodes.path(node, 0)?).ok()?;
        let as_folder = |node: &Node| node.dir.as_ref().map(|_| nameless(node.identity, node.kind, node.mode.into()));
        self.nodes.with(node, as_folder)?.filter(|_| caching::is_volatile(&route))
    }

    pub fn set(
        &self, caller: Caller, node: NodeId, handle: Option<u64>, wanted: &Attributes, stale: &mut Stale,
    ) -> io::Result<Attr> {
        match wanted.change() {
            Some(change) => self.edit(caller, node, change, stale, |file| wanted.apply(file)),
            None => self.get(node, handle),
        }
    }

    /// `edit` gets the real file, opened with `O_PATH` or for writing.
    pub fn edit(
        &self, caller: Caller, node: NodeId, change: (Op, WriteKind), stale: &mut Stale,
        edit: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<Attr> {
        let _claim = self.resolver.claim(node);
        let mut at = match self.resolver.locate(node) {
            Ok(at) => at,
            Err(nameless) => {
                let file = self.handles.own_unnamed(node).ok_or(nameless)?;
                edit(&file)?;
                return self.entries.uncached_attr(node, Stat::of(&*file)?);
            }
        };
        self.editor.edit(caller, change, &mut at, self.nodes.name_count(node), edit)?;
        self.own_changes.note_own_state(node, Notified::of(at.existing()?));
        self.resolver.follow_copy(node, &at);
        self.aliases.note_change(self.nodes.side(node)?, &at, stale);
        self.entries.attr(node, &at)
    }

    /// A write by anyone but root clears the set-ID bits. The disk takes a guard run by root for root, and does not.
    /// `file` is the one that has just been written or emptied.
    pub fn clear_set_id(&self, node: NodeId, file: &File) -> io::Result<()> {
        let mode = Stat::of(file)?.mode;
        let cleared = mode & !(libc::S_ISUID | if mode & libc::S_IXGRP != 0 { libc::S_ISGID } else { 0 });
        if cleared != mode {
            Attributes { mode: Some(cleared), ..Attributes::default() }.apply(file)?;
            self.invalidator.drop_attributes(node);
        }
        Ok(())
    }

    /// As far as the kernel was told.
    pub fn is_set_id(&self, node: NodeId) -> bool {
        self.nodes.is(node, |node| node.mode & 0o6000 != 0)
    }

    /// The real file, opened with `O_PATH` unless it has lost its name.
    pub fn real_file(&self, node: NodeId) -> io::Result<Arc<File>> {
        let _claim = self.resolver.claim(node);
        let named = self.resolver.locate(node).and_then(|at| at.shown().open_to_read(OFlags::PATH)).map(Arc::new);
        named.or_else(|nameless| self.handles.any_file(node, None).ok_or(nameless))
    }

    pub fn read_link(&self, node: NodeId) -> io::Result<PathBuf> {
        let _claim = self.resolver.claim(node);
        self.resolver.locate(node)?.shown().read_link()
    }
}

/// What `fstat` shows of a removed folder, pipe or socket, which the guard does not hold open.
///
/// A file that nobody has open can only be on its way to `stat` by a path that now has another. For that the request
/// fails, and the kernel looks the path up again.
fn as_removed(node: &Node) -> Option<Stat> {
    (node.names.is_empty() && !matches!(node.kind, FileType::RegularFile | FileType::Symlink))
        .then(|| nameless(node.identity, node.kind, node.mode.into()))
}
