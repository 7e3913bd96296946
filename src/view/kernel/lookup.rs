//! From nodes to paths and back, and how long the kernel may keep each answer.

use super::View;
use super::nodes::{Id, Node, Side};
use crate::policy::{GitPart, Zone};
use crate::sys::namespace::OWN_IDS;
use crate::sys::{Errno, Identity, Stat, fail, files};
use crate::view::route::Located;
use rustix::fs::FileType;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// For what is not watched, but is either never changed or changed to no effect: objects, and folders on the way.
const STEADY: Duration = Duration::from_secs(1);
const LONGEST_NAME: usize = 255;

/// A file's attributes, with the inode number to show.
#[derive(Clone, Copy)]
pub struct Attr {
    pub inode: u64,
    pub stat: Stat,
    pub lifetime: Duration,
}

pub struct Entry {
    pub node: Id,
    pub attr: Attr,
    pub lifetime: Duration,
}

/// inotify hears nothing of what other machines do, so on their filesystems the kernel keeps little.
pub fn lifetime_on(path: &Path) -> Duration {
    // NFS, FUSE and virtiofs, 9P, SMB, CIFS, Ceph.
    const REMOTE: [u32; 6] = [0x6969, 0x6573_5546, 0x0102_1997, 0xfe53_4d42, 0xff53_4d42, 0x00c3_6400];
    let remote = rustix::fs::statfs(path).is_ok_and(|found| REMOTE.contains(&(found.f_type as u32)));
    if remote { STEADY } else { Duration::from_secs(86_400) }
}

/// Whether the kernel may keep a path for as long as the guard hears of its changes.
pub fn is_cacheable(side: Side, zone: Zone) -> bool {
    match zone {
        Zone::Linked | Zone::PrivateFolder => side == Side::Other,
        _ => side == Side::Worktree && zone.is_in_worktree(),
    }
}

fn is_own(at: &Located) -> bool {
    at.in_top && at.route.zone.is_workers()
}

fn is_a_checkout_in_main(at: &Located) -> bool {
    at.route.zone == Zone::Main
        && at.is_dir()
        && at.route.lower.as_ref().is_some_and(|(lower, _)| lower.join(".git").exists())
}

impl View {
    pub(super) fn side(&self, node: Id) -> io::Result<Side> {
        self.nodes.with(node, |node| node.side).ok_or_else(|| Errno::STALE.into())
    }

    pub(super) fn path_in(&self, parent: Id, name: &OsStr) -> io::Result<PathBuf> {
        if name.len() > LONGEST_NAME {
            return fail(Errno::NAMETOOLONG);
        }
        let mut path = self.nodes.path(parent, 0).ok_or(Errno::STALE)?;
        path.push(name);
        Ok(path)
    }

    pub(super) fn locate_in(&self, parent: Id, name: &OsStr) -> io::Result<Located> {
        self.tree.locate(&self.path_in(parent, name)?)
    }

    /// What a node stands for. `ESTALE` makes the kernel look its path up again.
    pub(super) fn locate(&self, node: Id) -> io::Result<Located> {
        for path in (0..).map_while(|nth| self.nodes.path(node, nth)) {
            let at = self.tree.locate(&path)?;
            // Git replaces its files all the time. A node that holds nothing of the old one may as well be the new.
            let holds_nothing = |node: &Node| {
                !node.cached && node.handles.is_empty() && at.stat.is_some_and(|stat| stat.kind == node.kind)
            };
            if self
                .nodes
                .with(node, |node| self.stands_for(node, &at) || (at.route.git_part().is_some() && holds_nothing(node)))
                == Some(true)
            {
                self.follow_copy(node, &at);
                return Ok(at);
            }
        }
        fail(Errno::STALE)
    }

    /// A folder keeps its node for as long as it keeps its path, since mounts and working directories hang on that.
    pub(super) fn stands_for(&self, node: &Node, at: &Located) -> bool {
        at.stat.is_some_and(|stat| {
            stat.kind == node.kind
                && (stat.is_dir()
                    || stat.identity == node.identity
                    || self.tree.is_copy_of(stat.identity, node.identity))
        })
    }

    /// After a copy-up, the node and its open files go over to the copy.
    pub(super) fn follow_copy(&self, node: Id, at: &Located) {
        let Some(stat) = at.stat else { return };
        let Some(known) = self.nodes.with(node, |node| node.identity).filter(|&known| known != stat.identity) else {
            return;
        };
        if !stat.is_dir() {
            self.nodes.rebind(node, stat.identity, is_own(at));
            self.reopen_readers(node, at);
        } else if !at
            .route
            .lower
            .as_ref()
            .is_some_and(|(lower, _)| lower.stat().is_ok_and(|lower| lower.identity == known))
        {
            // A folder that gained a top layer keeps its inode number: `rm -r` checks it on its way back up.
            self.nodes.update(node, |node| node.identity = stat.identity);
        }
    }

    /// `Ok(Err(lifetime))` for a name that is absent.
    pub(super) fn lookup(&self, parent: Id, name: &OsStr) -> io::Result<Result<Entry, Duration>> {
        let _paths = self.paths.read();
        let at = self.locate_in(parent, name)?;
        if at.stat.is_some() {
            return self.enter(parent, name, at).map(Ok);
        }
        let watched =
            self.nodes.with(parent, |dir| dir.is_watched() && is_cacheable(dir.side, at.route.zone)) == Some(true);
        if watched && self.nodes.remember_absent(parent, name) {
            return Ok(Err(self.lifetime));
        }
        self.nodes.unlink(parent, name);
        Ok(Err(Duration::ZERO))
    }

    /// Counts a lookup of something that exists.
    pub(super) fn enter(&self, parent: Id, name: &OsStr, mut at: Located) -> io::Result<Entry> {
        let node = self
            .nodes
            .remember(parent, name, at.existing()?, is_own(&at), |node| self.stands_for(node, &at))
            .ok_or(Errno::STALE)?;
        self.follow_copy(node, &at);
        let is_watched = |dir| self.nodes.with(dir, Node::is_watched) == Some(true);
        if at.is_dir() && is_watched(node) {
            if !is_watched(parent) {
                self.watch_again(node, &at);
            }
        } else if at.is_dir() && self.watch(node, &at) {
            // What changed before the watch began has been heard by nobody.
            at.stat = self.tree.locate(&at.path).ok().and_then(|now| now.stat).filter(Stat::is_dir).or(at.stat);
        }
        self.entry(parent, node, &at)
    }

    pub(super) fn entry(&self, parent: Id, node: Id, at: &Located) -> io::Result<Entry> {
        let mut attr = self.attr(node, at)?;
        if attr.inode != node {
            // This reply shows the node's ID as the inode number, so the kernel must ask again before any `stat`.
            attr.lifetime = Duration::ZERO;
        }
        let (side, watched) = self.nodes.with(parent, |dir| (dir.side, dir.is_watched())).ok_or(Errno::STALE)?;
        let cacheable = is_cacheable(side, at.route.zone);
        let starts_the_cached_part = cacheable && at.is_dir() && at.route.is_link_target;
        let lifetime = match cacheable && watched {
            true => self.lifetime,
            false if starts_the_cached_part || self.is_steady(side, at) => STEADY,
            false => Duration::ZERO,
        };
        self.nodes.update(node, |node| node.cached |= !lifetime.is_zero());
        Ok(Entry { node, attr, lifetime })
    }

    pub(super) fn attr(&self, node: Id, at: &Located) -> io::Result<Attr> {
        let stat = *at.existing()?;
        let (side, watcher) = self
            .nodes
            .with(node, |known| {
                (known.side, if stat.is_dir() { Some(node) } else { known.names.first().map(|name| name.0) })
            })
            .ok_or(Errno::STALE)?;
        let watched = is_cacheable(side, at.route.zone)
            && watcher.and_then(|dir| self.nodes.with(dir, Node::is_watched)) == Some(true);
        let lifetime = match watched {
            true => self.lifetime,
            false if self.is_steady(side, at) => STEADY,
            false => Duration::ZERO,
        };
        let attr = self.tell(node, stat, lifetime)?;
        // Git takes `$PWD` for its working directory if the inode is the same, and would then lock the wrong index.
        Ok(if is_a_checkout_in_main(at) { Attr { inode: node, ..attr } } else { attr })
    }

    fn tell(&self, node: Id, stat: Stat, lifetime: Duration) -> io::Result<Attr> {
        let shown = self.nodes.update(node, |node| {
            (node.told, node.mode) = (stat.attribute_stamp(), stat.mode as u16);
            node.cached |= !lifetime.is_zero();
            node.identity
        });
        let shown = shown.ok_or(Errno::STALE)?;
        // All files show one device, so those of another disk must not share inode numbers with the worktree's.
        let foreign = if shown.device == self.tree.device() {
            0
        } else {
            files::stable_hash(&shown.device.to_ne_bytes()) >> 42 << 40
        };
        // The kernel files a bound socket under its inode number, so that must stay what the first reply showed.
        let inode = if stat.kind == FileType::Socket { node } else { shown.inode ^ foreign };
        Ok(Attr { inode, stat, lifetime })
    }

    fn is_steady(&self, side: Side, at: &Located) -> bool {
        let rel = &at.route.rel;
        match at.route.zone {
            _ if matches!(side, Side::At(_)) => false,
            Zone::Git(GitPart::Frame | GitPart::Object) => true,
            Zone::Git(GitPart::ObjectScratch | GitPart::ObjectInfo) => {
                at.is_dir() && rel.iter().count() == 2 && files::bytes(rel).len() <= "objects/pack".len()
            }
            Zone::Git(GitPart::OwnLink) => at.is_dir(),
            // The folders of a submodule's repository, but for those whose mere presence tells git something.
            Zone::Git(GitPart::Own) => {
                let is_state = |name: &OsStr| files::bytes(name).starts_with(b"rebase-") || name == "sequencer";
                at.is_dir() && rel.starts_with("modules") && !rel.iter().any(is_state)
            }
            // Every path through a symlink to main, or into a nested worktree, leads through these.
            Zone::Main => {
                at.is_dir() && (files::bytes(rel).is_empty() || self.tree.worktree.path.starts_with(&at.path))
            }
            Zone::Worktree => at.path == self.tree.worktree.path && side == Side::Other,
            _ => false,
        }
    }

    pub(super) fn getattr(&self, node: Id, handle: Option<u64>) -> io::Result<Attr> {
        let _paths = self.paths.read();
        let missed = match self.locate(node) {
            Ok(at) => return self.attr(node, &at),
            Err(error) => error,
        };
        match self.open_file(node, handle) {
            Some(file) => self.tell(node, Stat::of(&*file)?, Duration::ZERO),
            None => self.tell(node, self.nodes.with(node, removed).flatten().ok_or(missed)?, Duration::ZERO),
        }
    }

    /// The attributes of a file that was just changed through a descriptor.
    pub(super) fn attr_of_open(&self, node: Id, file: &std::fs::File) -> io::Result<Attr> {
        self.tell(node, Stat::of(file)?, Duration::ZERO)
    }
}

/// What `fstat` shows of a removed folder, pipe or socket, which the guard does not hold open.
fn removed(node: &Node) -> Option<Stat> {
    // A file may be on its way to `stat` by a path that now has another, and the kernel then asks again.
    (node.names.is_empty() && !matches!(node.kind, FileType::RegularFile | FileType::Symlink))
        .then(|| nameless(node.identity, node.kind, node.mode.into()))
}

pub fn nameless(identity: Identity, kind: FileType, mode: u32) -> Stat {
    let (now, (uid, gid)) = (SystemTime::now(), *OWN_IDS);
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
