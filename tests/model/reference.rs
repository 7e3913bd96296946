//! What a worker should see, as two maps in memory: its own files over main's.

use super::calls::{Call, Item, Picture};
use libc::{EEXIST, EINVAL, EISDIR, ELOOP, ENOENT, ENOTDIR, ENOTEMPTY, EPERM};
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// Who makes a call, and by which path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Way {
    Worktree,
    Main,
    /// A program outside the guard, in the real worktree.
    RealWorktree,
    RealMain,
}

impl Way {
    pub fn is_inside(self) -> bool {
        matches!(self, Self::Worktree | Self::Main)
    }

    pub fn is_to_main(self) -> bool {
        matches!(self, Self::Main | Self::RealMain)
    }

    /// In main, the folder that holds the worktrees is no part of the model. In a worktree it is a name like any other.
    pub fn covers(self, path: &Path) -> bool {
        !(self.is_to_main() && path.starts_with(".worktrees"))
    }
}

type Inode = Rc<RefCell<Item>>;
type Files = BTreeMap<PathBuf, Inode>;
type Done<T = ()> = Result<T, i32>;

#[derive(Default)]
pub struct Reference {
    /// The worktree.
    own: Files,
    /// Main's files that git does not track.
    mains: Files,
    /// Main's paths that the worker removed or replaced.
    removed: BTreeSet<PathBuf>,
    inherited: BTreeSet<PathBuf>,
    /// The inherited files that are as they were copied.
    unchanged: Files,
    /// By slot: the file, and whether it can be written.
    pub held: BTreeMap<usize, (Inode, bool)>,
}

fn inode(item: Item) -> Inode {
    Rc::new(RefCell::new(item))
}

fn is_dir(inode: &Inode) -> bool {
    matches!(*inode.borrow(), Item::Dir { .. })
}

fn ensure(condition: bool, errno: i32) -> Done {
    if condition { Ok(()) } else { Err(errno) }
}

fn text_of(inode: &Inode, change: impl FnOnce(&mut String)) {
    if let Item::File { text, .. } = &mut *inode.borrow_mut() {
        change(text);
    }
}

impl Reference {
    pub fn new(tracked: &Picture, untracked: &Picture, inherited: &[&str]) -> Self {
        let files =
            |picture: &Picture| picture.iter().map(|(path, item)| (path.clone(), inode(item.clone()))).collect();
        let inherited = inherited.iter().map(PathBuf::from).collect();
        let mut reference = Self { own: files(tracked), mains: files(untracked), inherited, ..Self::default() };
        let copies: Vec<_> = untracked.keys().filter(|path| reference.is_inherited(path)).collect();
        copies.into_iter().for_each(|path| reference.inherit(path));
        reference
    }

    fn inherit(&mut self, path: &Path) {
        let copy = inode(self.mains[path].borrow().clone());
        self.unchanged.insert(path.into(), copy.clone());
        self.own.insert(path.into(), copy);
    }

    /// At a start, an inherited file that is unchanged follows main's.
    pub fn start_again(&mut self) {
        self.held.clear();
        for root in self.inherited.clone() {
            if self.is_unchanged(&root) && !is_dir(&self.own[&root]) {
                self.inherit(&root);
            }
        }
    }

    fn is_unchanged(&self, path: &Path) -> bool {
        self.own.get(path).zip(self.unchanged.get(path)).is_some_and(|(own, copy)| Rc::ptr_eq(own, copy))
    }

    /// Whether main's path shows main's file although the worktree has one too.
    pub fn yields(&self, path: &Path) -> bool {
        let Some((own, mains)) = self.own.get(path).zip(self.shown_of_main(path)) else { return false };
        let (own, mains) = (&*own.borrow(), &*mains.borrow());
        let (Item::File { text, .. }, Item::File { .. }) = (own, mains) else { return false };
        self.is_inherited(path) && (text.is_empty() || own == mains || self.is_unchanged(path))
    }

    fn shown_of_main(&self, path: &Path) -> Option<&Inode> {
        self.mains.get(path).filter(|_| !self.removed.iter().any(|gone| path.starts_with(gone)))
    }

    /// Whether the worktree has one file by both names.
    pub fn are_linked(&self, one: &Path, other: &Path) -> bool {
        self.own.get(one).zip(self.own.get(other)).is_some_and(|(one, other)| Rc::ptr_eq(one, other))
    }

    /// Tries a call on a copy.
    pub fn would_fail(&self, way: Way, path: &Path, call: &Call) -> bool {
        let copy = |file: &Inode| inode(file.borrow().clone());
        let files = |all: &Files| all.iter().map(|(path, file)| (path.clone(), copy(file))).collect();
        let mut trial = Self {
            own: files(&self.own),
            mains: files(&self.mains),
            removed: self.removed.clone(),
            inherited: self.inherited.clone(),
            unchanged: Files::new(),
            held: self.held.iter().map(|(slot, (file, writable))| (*slot, (copy(file), *writable))).collect(),
        };
        trial.call(way, path, call).is_err()
    }

    pub fn is_inherited(&self, path: &Path) -> bool {
        self.inherited.iter().any(|root| path.starts_with(root))
    }

    pub fn picture(&self, way: Way) -> Picture {
        let paths = self.own.keys().chain(self.mains.keys()).filter(|path| way.covers(path));
        paths.filter_map(|path| Some((path.clone(), self.find(way, path).ok()?.borrow().clone()))).collect()
    }

    pub fn held_picture(&self) -> Picture {
        self.held.iter().map(|(slot, (file, _))| (slot.to_string().into(), file.borrow().clone())).collect()
    }

    /// Whether the two names are one file, so that renaming one to the other does nothing.
    pub fn is_same(&self, way: Way, one: &Path, other: &Path) -> bool {
        matches!((self.find(way, one), self.find(way, other)), (Ok(one), Ok(other)) if Rc::ptr_eq(&one, &other))
    }

    pub fn find(&self, way: Way, path: &Path) -> Done<Inode> {
        self.reach(way, path)?;
        let found = match way {
            Way::Main => self.own.get(path).filter(|_| !self.yields(path)).or(self.shown_of_main(path)),
            Way::Worktree | Way::RealWorktree => self.own.get(path),
            Way::RealMain => self.mains.get(path),
        };
        found.cloned().ok_or(ENOENT)
    }

    /// All symlinks here lead nowhere.
    fn reach(&self, way: Way, path: &Path) -> Done {
        let Some(parent) = path.parent().filter(|parent| *parent != "") else { return Ok(()) };
        match *self.find(way, parent)?.borrow() {
            Item::Dir { .. } => Ok(()),
            Item::Symlink(_) => Err(ENOENT),
            _ => Err(ENOTDIR),
        }
    }

    fn at_and_beneath(&self, way: Way, top: &Path) -> Vec<PathBuf> {
        self.picture(way).into_keys().filter(|path| path.starts_with(top)).collect()
    }

    fn files(&mut self, way: Way) -> &mut Files {
        if way == Way::RealMain { &mut self.mains } else { &mut self.own }
    }

    /// The file at `path`, after a copy-up. Open descriptors go with the copy.
    fn editable(&mut self, way: Way, path: &Path) -> Done<Inode> {
        let found = self.find(way, path)?;
        // An inherited copy that has fallen behind gives way to what main's path showed.
        let is_behind = |own: &Inode| match (&*own.borrow(), &*found.borrow()) {
            (Item::File { text: own, .. }, Item::File { text: shown, .. }) => own != shown,
            _ => false,
        };
        if way != Way::RealMain && self.own.get(path).is_none_or(is_behind) {
            self.mains.insert(path.into(), inode(found.borrow().clone()));
            self.put(way, path, found);
        }
        Ok(self.files(way)[path].clone())
    }

    fn put(&mut self, way: Way, path: &Path, file: Inode) {
        self.copy_up_parent(way, path);
        self.files(way).insert(path.into(), file);
    }

    fn copy_up_parent(&mut self, way: Way, path: &Path) {
        if let Some(parent) = path.parent().filter(|parent| *parent != "") {
            self.editable(way, parent).unwrap();
        }
    }

    fn check_free(&self, way: Way, path: &Path) -> Done {
        self.reach(way, path)?;
        ensure(self.find(way, path).is_err(), EEXIST)
    }

    fn add(&mut self, way: Way, path: &Path, item: Item) -> Done {
        self.check_free(way, path).map(|()| self.put(way, path, inode(item)))
    }

    fn open(&mut self, way: Way, path: &Path, writable: bool) -> Done<Inode> {
        let found = self.find(way, path)?;
        ensure(!is_dir(&found), EISDIR)?;
        ensure(!matches!(*found.borrow(), Item::Symlink(_)), ELOOP)?;
        if writable { self.editable(way, path) } else { Ok(found) }
    }

    /// Takes all that shows at and beneath `top` out of its map, by the path within `top`.
    fn lift(&mut self, way: Way, top: &Path) -> Files {
        let all = self.at_and_beneath(way, top);
        all.iter().for_each(|path| drop(self.editable(way, path)));
        let files = self.files(way);
        all.iter().map(|path| (path.strip_prefix(top).unwrap().into(), files.remove(path).unwrap())).collect()
    }

    fn place(&mut self, way: Way, top: &Path, lifted: Files) {
        for (rel, file) in lifted {
            self.put(way, &top.join(rel).components().collect::<PathBuf>(), file);
        }
    }

    /// What the worker removes does not come back. An emptied folder of the worktree is no reason to hide main's,
    /// and main's path shows main's own for an inherited file that has left the worktree.
    fn note_removal(&mut self, way: Way, path: &Path) {
        let only_emptied = way == Way::Worktree
            && self.find(way, path).is_ok_and(|found| is_dir(&found))
            && self.at_and_beneath(way, path).len() == 1;
        if way == Way::Worktree && self.is_inherited(path) {
            self.removed.retain(|gone| !gone.starts_with(path));
        } else if matches!(way, Way::Worktree | Way::Main) && self.mains.contains_key(path) && !only_emptied {
            self.at_and_beneath(way, path).iter().skip(1).for_each(|inner| drop(self.editable(way, inner)));
            self.removed.insert(path.into());
        }
    }

    fn remove(&mut self, way: Way, path: &Path, as_dir: bool) -> Done {
        ensure(is_dir(&self.find(way, path)?) == as_dir, if as_dir { ENOTDIR } else { EISDIR })?;
        ensure(self.at_and_beneath(way, path).len() == 1, ENOTEMPTY)?;
        self.note_removal(way, path);
        self.files(way).remove(path);
        Ok(())
    }

    fn rename(&mut self, way: Way, from: &Path, to: &Path, exchange: bool) -> Done {
        self.reach(way, from).and(self.reach(way, to))?;
        let (source, old) = (self.find(way, from)?, self.find(way, to));
        ensure(old.is_ok() || !exchange, ENOENT)?;
        if self.is_same(way, from, to) {
            return Ok(());
        }
        ensure(!to.starts_with(from), EINVAL)?;
        ensure(!from.starts_with(to), if exchange { EINVAL } else { ENOTEMPTY })?;
        if exchange {
            let (one, other) = (self.lift(way, from), self.lift(way, to));
            for path in [from, to] {
                let hides = way == Way::Main || (way == Way::Worktree && !self.is_inherited(path));
                if hides && self.mains.get(path).is_some_and(is_dir) {
                    self.removed.insert(path.into());
                }
            }
            self.place(way, to, one);
            self.place(way, from, other);
            return Ok(());
        }
        if let Ok(old) = old {
            ensure(is_dir(&old) == is_dir(&source), if is_dir(&old) { EISDIR } else { ENOTDIR })?;
            ensure(self.at_and_beneath(way, to).len() == 1, ENOTEMPTY)?;
        }
        self.editable(way, from)?;
        self.note_removal(way, from);
        let lifted = self.lift(way, from);
        self.place(way, to, lifted);
        Ok(())
    }

    pub fn call(&mut self, way: Way, path: &Path, call: &Call) -> Done {
        let idle = matches!(call, Call::Rename(to) | Call::Exchange(to) if self.is_same(way, path, to));
        if way == Way::Main && matches!(call, Call::Write(_)) && self.reach(way, path).is_ok() && self.yields(path) {
            // Whoever copies the worktree's file to main's path goes on reading the old one.
            let fresh = inode(self.own[path].borrow().clone());
            self.own.insert(path.into(), fresh);
        }
        let is_new = self.find(way, path).is_err();
        self.apply(way, path, call)?;
        let written: Vec<&Path> = match call {
            Call::Write(_) if is_new && way == Way::Main => vec![],
            Call::Write(_) | Call::Append(_) | Call::Truncate(_) | Call::Chmod(_) => vec![path],
            Call::Hold { writable: true, .. } => vec![path],
            Call::Rename(to) if !idle => vec![to],
            Call::Exchange(to) if !idle => vec![path, to],
            _ => vec![],
        };
        let touched: Vec<_> = match call {
            _ if way == Way::RealMain => vec![],
            Call::WriteHeld { slot, .. } => vec![self.held[slot].0.clone()],
            Call::Link(to) => vec![self.own[to].clone()],
            Call::Hold { .. } => vec![],
            _ => written.iter().map(|path| self.own[*path].clone()).collect(),
        };
        self.unchanged.retain(|_, copy| !touched.iter().any(|file| Rc::ptr_eq(file, copy)));
        for path in written.into_iter().filter(|path| self.inherited.iter().any(|root| path.starts_with(root))) {
            if way == Way::Main && self.mains.get(path).is_some_and(|mains| !is_dir(mains)) {
                self.removed.insert(path.into());
            } else if way == Way::Worktree && matches!(call, Call::Write(_)) {
                self.removed.remove(path);
            }
        }
        Ok(())
    }

    fn apply(&mut self, way: Way, path: &Path, call: &Call) -> Done {
        match call {
            Call::Write(text) if self.find(way, path).is_err() => {
                self.add(way, path, Item::File { text: text.clone(), mode: 0o644 })?
            }
            Call::Write(new) => text_of(&self.open(way, path, true)?, |text| text.clone_from(new)),
            Call::Append(more) => text_of(&self.open(way, path, true)?, |text| text.push_str(more)),
            Call::Truncate(size) => text_of(&self.open(way, path, true)?, |text| {
                *text = text.chars().chain(std::iter::repeat('\0')).take(*size).collect()
            }),
            Call::Chmod(new) => {
                ensure(!matches!(*self.find(way, path)?.borrow(), Item::Symlink(_)), ENOENT)?;
                if let Item::File { mode, .. } | Item::Dir { mode } = &mut *self.editable(way, path)?.borrow_mut() {
                    *mode = *new;
                }
            }
            Call::MakeDir => self.add(way, path, Item::Dir { mode: 0o755 })?,
            Call::Symlink(target) => self.add(way, path, Item::Symlink(target.clone()))?,
            Call::Link(to) => {
                let source = self.find(way, path)?;
                self.check_free(way, to)?;
                ensure(!is_dir(&source), EPERM)?;
                self.editable(way, path).map(|file| self.put(way, to, file))?
            }
            Call::Unlink => self.remove(way, path, false)?,
            Call::RemoveDir => self.remove(way, path, true)?,
            Call::Rename(to) => self.rename(way, path, to, false)?,
            Call::Exchange(to) => self.rename(way, path, to, true)?,
            Call::Hold { slot, writable } => {
                let file = self.open(way, path, *writable)?;
                self.held.insert(*slot, (file, *writable));
            }
            Call::WriteHeld { slot, text: new } => {
                text_of(&self.held[slot].0, |text| text.replace_range(..new.len().min(text.len()), new))
            }
        }
        Ok(())
    }
}
