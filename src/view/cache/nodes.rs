//! The inode table: each file that the kernel knows, by the names that it knows it by.
//!
//! Lock rule: whoever changes more than one node holds `structure`, and nobody holds two nodes at once.

use crate::sys::{Errno, Identity, Stat};
use dashmap::DashMap;
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use rustix::fs::{FileType, RenameFlags};
use smallvec::SmallVec;
use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub type NodeId = u64;
pub type Name = Arc<OsStr>;

/// In a folder's entries, a name that the kernel knows to be absent. As a parent, the root of a mount.
pub const NONE: NodeId = 0;
/// IDs from here on are made up. Those below are real inode numbers.
const FIRST_MADE_UP: NodeId = 1 << 62;
/// Past this many absent names, the kernel is not allowed to remember more.
const MOST_ABSENT: usize = 200_000;
/// Without inotify nobody collects them.
const MOST_ORPHANS: usize = 200_000;
const DEEPEST: usize = 1 << 16;

/// The kind of mount that a node is reached by. Each path to a file has nodes of its own,
/// so every request says which way it came.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Worktree,
    /// Main, another worktree, a private folder or a separate git folder.
    Other,
    /// `mount --at`, which is another FUSE connection: the nth.
    At(u16),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    /// The file is the worker's to change, even once it has lost its name.
    Worker,
    Other,
}

pub struct Node {
    pub side: Side,
    /// Each is a parent and a name in it. Only a hard link has several.
    pub names: SmallVec<[(NodeId, Name); 1]>,
    pub identity: Identity,
    pub kind: FileType,
    pub mode: u16,
    pub has_other_links: bool,
    pub owner: Owner,
    /// The kernel has been allowed to keep something of it.
    pub cached: bool,
    /// It was renamed by another mount or from outside, and the kernel has yet to look the new name up.
    pub moved_unseen: bool,
    /// The stamp of the attributes that the kernel last got, or 0 if it has dropped them.
    pub attr_stamp: u64,
    /// The stamp of the content in the kernel's page cache, or 0 if that is not known.
    pub page_stamp: u64,
    pub heard: Notified,
    pub handles: SmallVec<[u64; 2]>,
    pub dir: Option<Box<Dir>>,
    lookups: u64,
}

/// The state of a file that its watchers last heard of. The default is none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Notified(u64);

impl Notified {
    /// The worker is writing it.
    pub const WRITING: Self = Self(2);
    pub const GONE: Self = Self(4);

    pub fn of(stat: &Stat) -> Self {
        let content = (!stat.is_dir()).then_some((stat.size, stat.mtime));
        Self(FxBuildHasher.hash_one((content, stat.mode, stat.uid, stat.gid)) | 1)
    }
}

#[derive(Default)]
pub struct Dir {
    pub entries: FxHashMap<Name, NodeId>,
    /// `None` unless every change to the real folders is heard of.
    pub watches: Option<SmallVec<[i32; 2]>>,
}

impl Node {
    pub fn is_workers(&self) -> bool {
        self.owner == Owner::Worker
    }

    /// The folder of its first name. `None` for a root, and for a file that has lost its names.
    pub fn parent(&self) -> Option<NodeId> {
        self.names.first().map(|name| name.0).filter(|&parent| parent != NONE)
    }

    /// It has lost its last name, and its watchers have not heard of that.
    pub fn is_orphan(&self) -> bool {
        self.side == Side::Worktree && self.is_workers() && self.names.is_empty() && self.heard != Notified::GONE
    }

    pub fn is_watched(&self) -> bool {
        self.dir.as_ref().is_some_and(|dir| dir.watches.is_some())
    }
}

#[derive(Default)]
struct Structure {
    /// How many IDs have been made up, and how many absent names are noted.
    made_up: u64,
    absent: usize,
    /// The worker's files in the worktree whose inode number was taken, and so is not their node's ID.
    displaced: FxHashMap<Identity, NodeId>,
    /// The worktree's nodes that have lost their last name, while their watchers have not heard of that.
    orphans: Vec<NodeId>,
}

#[derive(Default)]
pub struct InodeTable {
    table: DashMap<NodeId, Box<Node>, FxBuildHasher>,
    structure: Mutex<Structure>,
}

/// How far the table knows a path.
pub struct Reach<'a> {
    pub parent: NodeId,
    pub name: &'a OsStr,
    pub node: Option<NodeId>,
    /// False if `name` is a folder above the path.
    pub complete: bool,
}

impl InodeTable {
    pub fn with<T>(&self, id: NodeId, read: impl FnOnce(&Node) -> T) -> Option<T> {
        self.table.get(&id).map(|node| read(&node))
    }

    /// False for a node that the kernel has forgotten.
    pub fn is(&self, id: NodeId, test: impl FnOnce(&Node) -> bool) -> bool {
        self.with(id, test).unwrap_or(false)
    }

    pub fn side(&self, id: NodeId) -> io::Result<Side> {
        self.with(id, |node| node.side).ok_or_else(|| Errno::STALE.into())
    }

    pub fn name_count(&self, id: NodeId) -> usize {
        self.with(id, |node| node.names.len()).unwrap_or(1)
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn all_that(&self, test: impl Fn(&Node) -> bool) -> Vec<NodeId> {
        self.table.iter().filter(|node| test(node)).map(|node| *node.key()).collect()
    }

    /// Visits a node and all that are known beneath it, each folder before its entries.
    pub fn walk(&self, top: NodeId, mut visit: impl FnMut(NodeId)) {
        let mut waiting = vec![top];
        let mut seen = FxHashSet::default();
        while let Some(id) = waiting.pop() {
            if id != NONE && seen.insert(id) {
                visit(id);
                waiting.extend(self.entries(id).into_iter().map(|(_, child)| child));
            }
        }
    }

    pub fn update<T>(&self, id: NodeId, change: impl FnOnce(&mut Node) -> T) -> Option<T> {
        self.table.get_mut(&id).map(|mut node| change(&mut node))
    }

    /// The path by the node's nth name.
    pub fn path(&self, id: NodeId, nth: usize) -> Option<PathBuf> {
        let mut names = SmallVec::<[Name; 12]>::new();
        let mut step = self.with(id, |node| node.names.get(nth).cloned())??;
        while step.0 != NONE && names.len() < DEEPEST {
            names.push(step.1);
            step = self.with(step.0, |node| node.names.first().cloned())??;
        }
        let mut path =
            PathBuf::with_capacity(step.1.len() + names.iter().map(|name| name.len() + 1).sum::<usize>() + 32);
        path.push(&*step.1);
        path.extend(names.iter().rev().map(|name| &**name));
        (step.0 == NONE).then_some(path)
    }

    /// The first path, for a caller that has no claim yet. In the middle of a rename a node has no name for a moment.
    pub fn settled_path(&self, id: NodeId) -> Option<PathBuf> {
        self.path(id, 0).or_else(|| {
            let _no_rename = self.structure.lock();
            self.path(id, 0)
        })
    }

    /// The node of that name, or `NONE` if the kernel knows that it is absent.
    pub fn entry(&self, parent: NodeId, name: &OsStr) -> Option<NodeId> {
        self.with(parent, |node| node.dir.as_ref()?.entries.get(name).copied()).flatten()
    }

    pub fn child(&self, parent: NodeId, name: &OsStr) -> Option<NodeId> {
        self.entry(parent, name).filter(|&id| id != NONE)
    }

    pub fn entries(&self, dir: NodeId) -> Vec<(Name, NodeId)> {
        self.with(dir, |node| {
            node.dir.iter().flat_map(|dir| &dir.entries).map(|(name, &id)| (name.clone(), id)).collect()
        })
        .unwrap_or_default()
    }

    /// Follows a path down from `top` for as far as it is known. `None` for the empty path.
    pub fn reach<'a>(&self, top: NodeId, rel: &'a Path) -> Option<Reach<'a>> {
        let mut parent = top;
        let mut names = rel.iter().peekable();
        while let Some(name) = names.next() {
            match (self.child(parent, name), names.peek()) {
                (Some(child), Some(_)) => parent = child,
                (node, next) => return Some(Reach { parent, name, node, complete: next.is_none() }),
            }
        }
        None
    }

    /// The worktree side's node for a file, under whichever name.
    pub fn by_identity(&self, identity: Identity) -> Option<NodeId> {
        self.linkable(&self.structure.lock(), identity)
    }

    fn linkable(&self, structure: &Structure, identity: Identity) -> Option<NodeId> {
        let is_it = |id: &NodeId| {
            self.with(*id, |node| node.identity == identity && node.is_workers() && node.dir.is_none()) == Some(true)
        };
        Some(identity.inode).filter(is_it).or_else(|| structure.displaced.get(&identity).copied().filter(is_it))
    }

    /// The root of a mount. It is never forgotten.
    pub fn add_root(&self, path: &Path, side: Side, stat: &Stat) -> NodeId {
        let id = self.insert(&mut self.structure.lock(), side, stat, Owner::Other);
        self.update(id, |node| {
            node.names.push((NONE, path.as_os_str().into()));
            node.lookups = u64::MAX / 2;
        });
        id
    }

    /// A file with no name yet.
    pub fn add_unnamed(&self, side: Side, stat: &Stat) -> NodeId {
        self.insert(&mut self.structure.lock(), side, stat, Owner::Worker)
    }

    /// Counts one lookup of a name. `same` tells whether the node that has that name is still the file there.
    pub fn remember(
        &self, parent: NodeId, name: &OsStr, stat: &Stat, owner: Owner, same: impl Fn(&Node) -> bool,
    ) -> Option<NodeId> {
        let mut structure = self.structure.lock();
        let side = self.with(parent, |node| node.side)?;
        let count = |id: &NodeId| {
            self.update(*id, |node| (node.lookups, node.moved_unseen) = (node.lookups + 1, false)).is_some()
        };
        if let Some(id) = self.child(parent, name).filter(|&id| self.with(id, &same) == Some(true)).filter(count) {
            return Some(id);
        }
        let linked = (side == Side::Worktree && owner == Owner::Worker)
            .then(|| self.linkable(&structure, stat.identity))
            .flatten();
        let linked = linked.filter(|&id| self.with(id, |node| node.kind == stat.kind) == Some(true)).filter(count);
        let id = linked.unwrap_or_else(|| self.insert(&mut structure, side, stat, owner));
        if stat.links <= 1 {
            // The file has one link, so any other name that the table has for it is out of date.
            for (parent, name) in self.with(id, |node| node.names.clone()).unwrap_or_default() {
                self.detach(&mut structure, parent, &name);
            }
        }
        self.attach(&mut structure, parent, name, id);
        Some(id)
    }

    /// Counts one lookup of a node, by a new name.
    pub fn link(&self, id: NodeId, parent: NodeId, name: &OsStr) {
        let mut structure = self.structure.lock();
        self.update(id, |node| node.lookups += 1);
        self.attach(&mut structure, parent, name, id);
    }

    /// Returns false if the kernel has forgotten the node.
    pub fn count_lookup(&self, id: NodeId) -> bool {
        let _structure = self.structure.lock();
        self.update(id, |node| node.lookups += 1).is_some()
    }

    pub fn take_orphans(&self) -> Vec<NodeId> {
        let mut orphans = std::mem::take(&mut self.structure.lock().orphans);
        orphans.retain(|&id| self.with(id, Node::is_orphan) == Some(true));
        orphans
    }

    /// Notes that a name is absent. Returns whether the kernel may remember that.
    pub fn remember_absent(&self, parent: NodeId, name: &OsStr) -> bool {
        let mut structure = self.structure.lock();
        self.detach(&mut structure, parent, name);
        let noted = structure.absent < MOST_ABSENT && self.put(parent, name.into(), NONE);
        structure.absent += usize::from(noted);
        noted
    }

    pub fn unlink(&self, parent: NodeId, name: &OsStr) -> Option<NodeId> {
        self.detach(&mut self.structure.lock(), parent, name)
    }

    pub fn rename(&self, from: (NodeId, &OsStr), to: (NodeId, &OsStr), flags: RenameFlags) {
        let mut structure = self.structure.lock();
        let moved = self.detach(&mut structure, from.0, from.1);
        let replaced = self.detach(&mut structure, to.0, to.1);
        for (id, (parent, name)) in [(moved, to), (replaced.filter(|_| flags.contains(RenameFlags::EXCHANGE)), from)] {
            if let Some(id) = id {
                self.attach(&mut structure, parent, name, id);
            }
        }
    }

    /// As `rename`, for one that the kernel has not made itself.
    pub fn rename_unseen(&self, from: (NodeId, &OsStr), to: (NodeId, &OsStr), flags: RenameFlags) {
        self.rename(from, to, flags);
        for moved in [from, to].into_iter().filter_map(|(parent, name)| self.child(parent, name)) {
            self.update(moved, |node| node.moved_unseen = true);
        }
    }

    /// Makes a node stand for the copy that took its file's place.
    pub fn rebind(&self, id: NodeId, identity: Identity, owner: Owner) {
        let mut structure = self.structure.lock();
        if let Some((old, side)) = self.update(id, |node| {
            node.owner = owner;
            (std::mem::replace(&mut node.identity, identity), node.side)
        }) {
            if structure.displaced.get(&old) == Some(&id) {
                structure.displaced.remove(&old);
            }
            if owner == Owner::Worker && side == Side::Worktree {
                structure.displaced.insert(identity, id);
            }
        }
    }

    /// Returns the node if the kernel has now forgotten it.
    pub fn forget(&self, id: NodeId, lookups: u64) -> Option<Box<Node>> {
        let mut structure = self.structure.lock();
        let (_, node) = self.table.remove_if_mut(&id, |_, node| {
            node.lookups = node.lookups.saturating_sub(lookups);
            node.lookups == 0
        })?;
        for (parent, name) in &node.names {
            self.detach(&mut structure, *parent, name);
        }
        for (_, &child) in node.dir.iter().flat_map(|dir| &dir.entries) {
            structure.absent -= usize::from(child == NONE);
            self.update(child, |child| child.names.retain(|(parent, _)| *parent != id));
        }
        if structure.displaced.get(&node.identity) == Some(&id) {
            structure.displaced.remove(&node.identity);
        }
        Some(node)
    }

    /// On the worktree's side the ID is the inode number where it can be: a lookup's reply has one field for both.
    fn insert(&self, structure: &mut Structure, side: Side, stat: &Stat, owner: Owner) -> NodeId {
        let mut id = stat.identity.inode;
        if side != Side::Worktree || !(2..FIRST_MADE_UP).contains(&id) || self.table.contains_key(&id) {
            structure.made_up += 1;
            id = FIRST_MADE_UP + structure.made_up;
            if side == Side::Worktree && owner == Owner::Worker && !stat.is_dir() {
                structure.displaced.insert(stat.identity, id);
            }
        }
        let node = Node {
            side,
            names: SmallVec::new(),
            has_other_links: false,
            identity: stat.identity,
            kind: stat.kind,
            mode: stat.mode as u16,
            owner,
            cached: false,
            moved_unseen: false,
            attr_stamp: 0,
            page_stamp: 0,
            heard: Notified::default(),
            handles: SmallVec::new(),
            dir: stat.is_dir().then(Box::default),
            lookups: 1,
        };
        self.table.insert(id, Box::new(node));
        id
    }

    fn attach(&self, structure: &mut Structure, parent: NodeId, name: &OsStr, id: NodeId) {
        self.detach(structure, parent, name);
        let name: Name = name.into();
        if self.put(parent, name.clone(), id) {
            self.update(id, |node| node.names.insert(0, (parent, name)));
        }
    }

    fn put(&self, parent: NodeId, name: Name, id: NodeId) -> bool {
        self.update(parent, |node| node.dir.as_mut().map(|dir| dir.entries.insert(name, id))).flatten().is_some()
    }

    fn detach(&self, structure: &mut Structure, parent: NodeId, name: &OsStr) -> Option<NodeId> {
        let id = self.update(parent, |node| node.dir.as_mut()?.entries.remove(name))??;
        structure.absent -= usize::from(id == NONE);
        let is_orphan = self.update(id, |node| {
            node.names.retain(|known| (known.0, &*known.1) != (parent, name));
            node.is_orphan()
        })?;
        if is_orphan && structure.orphans.len() < MOST_ORPHANS {
            structure.orphans.push(id);
        }
        Some(id)
    }
}
