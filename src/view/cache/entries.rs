//! The answers to lookups, and how long the kernel may keep each.

use super::resolver::owner_of;
use super::watches::is_cacheable;
use super::{InodeTable, Node, NodeId, Resolver, Side, Watches};
use crate::sys::namespace::OWN_IDS;
use crate::sys::{Errno, Identity, Stat, files};
use crate::view::overlay::caching;
use crate::view::route::Located;
use rustix::fs::FileType;
use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// For what is watched, and for what is not but is steady.
const WATCHED: Duration = Duration::from_secs(86_400);
const STEADY: Duration = Duration::from_secs(1);
/// For a folder at main's path, which every path beneath it passes. The worker's own changes drop it at once, and one
/// from outside shows about as soon as inotify would tell of it.
const BRIEF: Duration = Duration::from_millis(10);

/// A file's attributes, with the inode number to show.
#[derive(Clone, Copy)]
pub struct Attr {
    pub inode: u64,
    pub stat: Stat,
    pub lifetime: Duration,
}

/// A name that leads to a node. The kernel counts each that it gets, and says when it has forgotten them.
pub struct Entry {
    pub node: NodeId,
    pub attr: Attr,
    pub lifetime: Duration,
}

pub enum Lookup {
    Found(Entry),
    /// The kernel may remember that for so long.
    Absent(Duration),
}

pub struct Entries<'a> {
    pub(in crate::view) nodes: &'a InodeTable,
    pub(in crate::view) resolver: &'a Resolver,
    pub(in crate::view) watches: Watches<'a>,
    /// The disk that the worktree lies on, and how long the kernel may keep what is watched there.
    pub(in crate::view) device: u64,
    pub(in crate::view) lifetime: Duration,
}

/// inotify hears nothing of what other machines do, so only a disk that is known to be this machine's alone will do.
fn is_local(kind: u32) -> bool {
    const EXT: u32 = 0xef53;
    const XFS: u32 = 0x5846_5342;
    const BTRFS: u32 = 0x9123_683e;
    const F2FS: u32 = 0xf2f5_2010;
    const ZFS: u32 = 0x2fc1_2fc1;
    const BCACHEFS: u32 = 0xca45_1a4e;
    const TMPFS: u32 = 0x0102_1994;
    const OVERLAY: u32 = 0x794c_7630;
    matches!(kind, EXT | XFS | BTRFS | F2FS | ZFS | BCACHEFS | TMPFS | OVERLAY)
}

/// How long the kernel may keep what is watched on the worktree's disk.
pub(super) fn lifetime_on(worktree: &Path) -> Duration {
    let is_watched = rustix::fs::statfs(worktree).is_ok_and(|disk| is_local(disk.f_type as u32));
    if is_watched { WATCHED } else { STEADY }
}

impl Entries<'_> {
    pub fn lookup(&self, parent: NodeId, name: &OsStr) -> io::Result<Lookup> {
        let at = self.resolver.locate_in(parent, name)?;
        if at.stat.is_some() {
            return self.enter(parent, name, at).map(Lookup::Found);
        }
        let is_watched = self.nodes.is(parent, |dir| dir.is_watched() && is_cacheable(dir.side, at.route.zone));
        if is_watched && self.nodes.remember_absent(parent, name) {
            return Ok(Lookup::Absent(self.lifetime));
        }
        self.nodes.unlink(parent, name);
        Ok(Lookup::Absent(Duration::ZERO))
    }

    /// Counts a lookup of something that exists, and gives it a node if it has none.
    pub fn enter(&self, parent: NodeId, name: &OsStr, mut at: Located) -> io::Result<Entry> {
        let is_same = |node: &Node| self.resolver.stands_for(node, &at);
        let node = self.nodes.remember(parent, name, at.existing()?, owner_of(&at), is_same).ok_or(Errno::STALE)?;
        self.resolver.follow_copy(node, &at);
        if at.is_dir() && self.nodes.is(node, Node::is_watched) {
            if !self.nodes.is(parent, Node::is_watched) {
                self.watches.watch_again(node, &at);
            }
        } else if at.is_dir() && self.watches.watch(node, &at) {
            // Nobody has heard of what changed before the watch began, so the folder is looked at once more.
            let again = self.resolver.overlay().locate(&at.path).ok().and_then(|now| now.stat);
            at.stat = again.filter(Stat::is_dir).or(at.stat);
        }
        self.entry(parent, node, &at)
    }

    /// For a node whose lookup has been counted.
    pub fn entry(&self, parent: NodeId, node: NodeId, at: &Located) -> io::Result<Entry> {
        let mut attr = self.attr(node, at)?;
        if attr.inode != node {
            // This reply shows the node's ID as the inode number, so the kernel must ask again before any `stat`.
            attr.lifetime = Duration::ZERO;
        }
        let (side, is_watched) = self.nodes.with(parent, |dir| (dir.side, dir.is_watched())).ok_or(Errno::STALE)?;
        let lifetime = match is_cacheable(side, at.route.zone) {
            true if is_watched => self.lifetime,
            // It is the top of a cached tree, and every path into that tree passes it.
            true if at.is_dir() && at.route.is_link_target => STEADY,
            _ => self.unwatched_lifetime(side, at),
        };
        self.nodes.update(node, |node| node.cached |= !lifetime.is_zero());
        Ok(Entry { node, attr, lifetime })
    }

    pub fn attr(&self, node: NodeId, at: &Located) -> io::Result<Attr> {
        let stat = *at.existing()?;
        let (side, parent) = self.nodes.with(node, |known| (known.side, known.parent())).ok_or(Errno::STALE)?;
        // A file's changes are heard by its folder's watch, and a folder's by its own.
        let watcher = if stat.is_dir() { Some(node) } else { parent };
        let is_watched =
            is_cacheable(side, at.route.zone) && watcher.is_some_and(|dir| self.nodes.is(dir, Node::is_watched));
        let attr = self.tell(node, stat, if is_watched { self.lifetime } else { self.unwatched_lifetime(side, at) })?;
        Ok(if caching::needs_own_inode_number(at) { Attr { inode: node, ..attr } } else { attr })
    }

    /// For a file that has no name, whose changes no watch would hear of.
    pub fn uncached_attr(&self, node: NodeId, stat: Stat) -> io::Result<Attr> {
        self.tell(node, stat, Duration::ZERO)
    }

    pub fn forget(&self, node: NodeId, lookups: u64) {
        if let Some(watches) = self.nodes.forget(node, lookups).and_then(|node| node.dir?.watches) {
            self.watches.remove(node, &watches);
        }
    }

    fn unwatched_lifetime(&self, side: Side, at: &Located) -> Duration {
        let worktree = self.resolver.overlay().areas().worktree_path();
        let is_steady = match side {
            Side::At(_) => false,
            // In main, the folder on which the worktree is mounted.
            Side::Other if at.path == worktree => true,
            _ => caching::is_steady(at, worktree),
        };
        if is_steady {
            STEADY
        } else if side == Side::Other && at.is_dir() && at.route.zone.lands_in_worktree() {
            BRIEF
        } else {
            Duration::ZERO
        }
    }

    /// Notes what the kernel is about to be told.
    fn tell(&self, node: NodeId, stat: Stat, lifetime: Duration) -> io::Result<Attr> {
        // The path was replaced from outside just now. A node whose type changes would fail every call from then on.
        if self.nodes.is(node, |node| node.kind != stat.kind) {
            return Err(Errno::STALE.into());
        }
        let shown = self.nodes.update(node, |node| {
            (node.attr_stamp, node.mode) = (stat.attribute_stamp(), stat.mode as u16);
            node.has_other_links = stat.links > 1 && !stat.is_dir();
            node.cached |= !lifetime.is_zero();
            node.identity
        });
        let Identity { device, inode, .. } = shown.ok_or(Errno::STALE)?;
        // All files show one device, so those of another disk must not share inode numbers with the worktree's.
        let offset = if device == self.device { 0 } else { files::stable_hash(&device.to_ne_bytes()) >> 42 << 40 };
        // The kernel files a bound socket under its inode number, so that must stay what the first reply showed.
        Ok(Attr { inode: if stat.kind == FileType::Socket { node } else { inode ^ offset }, stat, lifetime })
    }
}

/// Attributes for a file that has been removed, and that the guard does not hold open.
pub fn nameless(identity: Identity, kind: FileType, mode: u32) -> Stat {
    let now = SystemTime::now();
    let (uid, gid) = *OWN_IDS;
    Stat {
        identity,
        kind,
        mode,
        links: 0,
        uid,
        gid,
        size: 0,
        blocks: 0,
        block_size: 4096,
        rdev: 0,
        atime: now,
        mtime: now,
        ctime: now,
    }
}

#[test]
fn a_disk_that_other_machines_may_write_is_not_taken_for_local() {
    let lustre = 0x0bd0_0bd0;
    let gfs2 = 0x0116_1970;
    assert!(![libc::NFS_SUPER_MAGIC, libc::FUSE_SUPER_MAGIC, lustre, gfs2].iter().any(|&kind| is_local(kind as u32)));
    assert!(
        [libc::EXT4_SUPER_MAGIC, libc::XFS_SUPER_MAGIC, libc::BTRFS_SUPER_MAGIC, libc::OVERLAYFS_SUPER_MAGIC]
            .iter()
            .all(|&kind| is_local(kind as u32))
    );
}
