//! The inode table: each file that the kernel knows, by the names that it knows it by.
//!
//! Lock rule: whoever changes more than one node holds `structure`, and nobody holds two nodes at once.

use crate::sys::{Identity, Stat};
use dashmap::DashMap;
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};
use rustix::fs::FileType;
use smallvec::SmallVec;
use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub type Id = u64;
pub type Name = Arc<OsStr>;

/// In a folder's entries, a name that the kernel knows to be absent. As a parent, the top of a face.
pub const NONE: Id = 0;
/// IDs from here on are made up. Those below are real inode numbers.
const FIRST_MADE_UP: Id = 1 << 62;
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

pub struct Node {
    pub side: Side,
    /// Each is a parent and a name in it. Only a hard link has several.
    pub names: SmallVec<[(Id, Name); 1]>,
    pub identity: Identity,
    pub kind: FileType,
    pub mode: u16,
    /// The file is the worker's to change, even once it has lost its name.
    pub own: bool,
    /// The kernel has been allowed to keep something of it.
    pub cached: bool,
    /// The stamp of the attributes that the kernel last got, or 0 if it has dropped them.
    pub told: u64,
    /// The stamp of the content in the kernel's page cache, or 0 if that is not known.
    pub content: u64,
    pub heard: Heard,
    pub handles: SmallVec<[u64; 2]>,
    pub dir: Option<Box<Dir>>,
    lookups: u64,
}

/// The state of a file that its watchers last heard of. The default is none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Heard(u64);

impl Heard {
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
    pub entries: FxHashMap<Name, Id>,
    /// `None` unless every change to the real folders is heard of.
    pub watches: Option<SmallVec<[i32; 2]>>,
}

impl Node {
    pub fn is_orphan(&self) -> bool {
        self.side == Side::Worktree && self.own && self.names.is_empty() && self.heard != Heard::GONE
    }

    pub fn is_watched(&self) -> bool {
        self.dir.as_ref().is_some_and(|dir| dir.watches.is_some())
    }
}

#[derive(Default)]
struct Structure {
    made_up: u64,
    absent: usize,
    /// The linkable nodes whose inode number was taken, and so is not their ID.
    displaced: FxHashMap<Identity, Id>,
    /// The worktree's nodes that have lost their last name, while their watchers have not heard of that.
    orphans: Vec<Id>,
}

#[derive(Default)]
pub struct Nodes {
    table: DashMap<Id, Box<Node>, FxBuildHasher>,
    structure: Mutex<Structure>,
}

/// How far the table knows a path.
pub struct Reach<'a> {
    pub parent: Id,
    pub name: &'a OsStr,
    pub node: Option<Id>,
    /// False if `name` is a folder above the path.
    pub complete: bool,
}

impl Nodes {
    pub fn with<T>(&self, id: Id, read: impl FnOnce(&Node) -> T) -> Option<T> {
        self.table.get(&id).map(|node| read(&node))
    }

    pub fn update<T>(&self, id: Id, change: impl FnOnce(&mut Node) -> T) -> Option<T> {
        self.table.get_mut(&id).map(|mut node| change(&mut node))
    }

    /// The path by the node's nth name.
    pub fn path(&self, id: Id, nth: usize) -> Option<PathBuf> {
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

    pub fn entry(&self, parent: Id, name: &OsStr) -> Option<Id> {
        self.with(parent, |node| node.dir.as_ref()?.entries.get(name).copied()).flatten()
    }

    pub fn child(&self, parent: Id, name: &OsStr) -> Option<Id> {
        self.entry(parent, name).filter(|&id| id != NONE)
    }

    pub fn entries(&self, dir: Id) -> Vec<(Name, Id)> {
        self.with(dir, |node| {
            node.dir.iter().flat_map(|dir| &dir.entries).map(|(name, &id)| (name.clone(), id)).collect()
        })
        .unwrap_or_default()
    }

    pub fn reach<'a>(&self, top: Id, rel: &'a Path) -> Option<Reach<'a>> {
        let (mut parent, mut names) = (top, rel.iter().peekable());
        while let Some(name) = names.next() {
            match (self.child(parent, name), names.peek()) {
                (Some(child), Some(_)) => parent = child,
                (node, next) => return Some(Reach { parent, name, node, complete: next.is_none() }),
            }
        }
        None
    }

    /// The worktree side's node for a file, under whichever name.
    pub fn by_identity(&self, identity: Identity) -> Option<Id> {
        self.linkable(&self.structure.lock(), identity)
    }

    fn linkable(&self, structure: &Structure, identity: Identity) -> Option<Id> {
        let is_it =
            |id: &Id| self.with(*id, |node| node.identity == identity && node.own && node.dir.is_none()) == Some(true);
        Some(identity.inode).filter(is_it).or_else(|| structure.displaced.get(&identity).copied().filter(is_it))
    }

    /// The top of a face. It is never forgotten.
    pub fn add_top(&self, path: &Path, side: Side, stat: &Stat) -> Id {
        let id = self.insert(&mut self.structure.lock(), side, stat, false);
        self.update(id, |node| {
            node.names.push((NONE, path.as_os_str().into()));
            node.lookups = u64::MAX / 2;
        });
        id
    }

    /// A file with no name yet.
    pub fn add_unnamed(&self, side: Side, stat: &Stat) -> Id {
        self.insert(&mut self.structure.lock(), side, stat, true)
    }

    /// Counts one lookup of a name. `same` tells whether the node that has that name is still the file there.
    pub fn remember(
        &self, parent: Id, name: &OsStr, stat: &Stat, own: bool, same: impl Fn(&Node) -> bool,
    ) -> Option<Id> {
        let mut structure = self.structure.lock();
        let side = self.with(parent, |node| node.side)?;
        let count = |id: &Id| self.update(*id, |node| node.lookups += 1).is_some();
        if let Some(id) = self.child(parent, name).filter(|&id| self.with(id, &same) == Some(true)).filter(count) {
            return Some(id);
        }
        let linked = (side == Side::Worktree && own).then(|| self.linkable(&structure, stat.identity)).flatten();
        let linked = linked.filter(|&id| self.with(id, |node| node.kind == stat.kind) == Some(true)).filter(count);
        let id = linked.unwrap_or_else(|| self.insert(&mut structure, side, stat, own));
        self.attach(&mut structure, parent, name, id, stat.links > 1);
        Some(id)
    }

    /// Counts one lookup of a node, by a new name.
    pub fn link(&self, id: Id, parent: Id, name: &OsStr) {
        let mut structure = self.structure.lock();
        self.update(id, |node| node.lookups += 1);
        self.attach(&mut structure, parent, name, id, true);
    }

    /// Returns false if the kernel has forgotten the node.
    pub fn count_lookup(&self, id: Id) -> bool {
        let _structure = self.structure.lock();
        self.update(id, |node| node.lookups += 1).is_some()
    }

    pub fn take_orphans(&self) -> Vec<Id> {
        let mut orphans = std::mem::take(&mut self.structure.lock().orphans);
        orphans.retain(|&id| self.with(id, Node::is_orphan) == Some(true));
        orphans
    }

    /// Notes that a name is absent. Returns whether the kernel may remember that.
    pub fn remember_absent(&self, parent: Id, name: &OsStr) -> bool {
        let mut structure = self.structure.lock();
        self.detach(&mut structure, parent, name);
        let noted = structure.absent < MOST_ABSENT && self.put(parent, name.into(), NONE);
        structure.absent += usize::from(noted);
        noted
    }

    pub fn unlink(&self, parent: Id, name: &OsStr) -> Option<Id> {
        self.detach(&mut self.structure.lock(), parent, name)
    }

    pub fn rename(&self, from: (Id, &OsStr), to: (Id, &OsStr), exchange: bool) {
        let mut structure = self.structure.lock();
        let (moved, replaced) = (self.detach(&mut structure, from.0, from.1), self.detach(&mut structure, to.0, to.1));
        for (id, (parent, name)) in [(moved, to), (replaced.filter(|_| exchange), from)] {
            if let Some(id) = id {
                self.attach(&mut structure, parent, name, id, true);
            }
        }
    }

    /// Makes a node stand for the copy that took its file's place.
    pub fn rebind(&self, id: Id, identity: Identity, own: bool) {
        let mut structure = self.structure.lock();
        if let Some((old, side)) = self.update(id, |node| {
            node.own = own;
            (std::mem::replace(&mut node.identity, identity), node.side)
        }) {
            if structure.displaced.get(&old) == Some(&id) {
                structure.displaced.remove(&old);
            }
            if own && side == Side::Worktree {
                structure.displaced.insert(identity, id);
            }
        }
    }

    /// Returns the node if the kernel has now forgotten it.
    pub fn forget(&self, id: Id, lookups: u64) -> Option<Box<Node>> {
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
    fn insert(&self, structure: &mut Structure, side: Side, stat: &Stat, own: bool) -> Id {
        let mut id = stat.identity.inode;
        if side != Side::Worktree || !(2..FIRST_MADE_UP).contains(&id) || self.table.contains_key(&id) {
            structure.made_up += 1;
            id = FIRST_MADE_UP + structure.made_up;
            if side == Side::Worktree && own && !stat.is_dir() {
                structure.displaced.insert(stat.identity, id);
            }
        }
        let node = Node {
            side,
            names: SmallVec::new(),
            identity: stat.identity,
            kind: stat.kind,
            mode: stat.mode as u16,
            own,
            cached: false,
            told: 0,
            content: 0,
            heard: Heard::default(),
            handles: SmallVec::new(),
            dir: stat.is_dir().then(Box::default),
            lookups: 1,
        };
        self.table.insert(id, Box::new(node));
        id
    }

    /// With `keep_others` false the file has one link, so any other name of it is out of date.
    fn attach(&self, structure: &mut Structure, parent: Id, name: &OsStr, id: Id, keep_others: bool) {
        self.detach(structure, parent, name);
        if !keep_others {
            for (parent, name) in self.with(id, |node| node.names.clone()).unwrap_or_default() {
                self.detach(structure, parent, &name);
            }
        }
        let name: Name = name.into();
        if self.put(parent, name.clone(), id) {
            self.update(id, |node| node.names.insert(0, (parent, name)));
        }
    }

    fn put(&self, parent: Id, name: Name, id: Id) -> bool {
        self.update(parent, |node| node.dir.as_mut().map(|dir| dir.entries.insert(name, id))).flatten().is_some()
    }

    fn detach(&self, structure: &mut Structure, parent: Id, name: &OsStr) -> Option<Id> {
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
