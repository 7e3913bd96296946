//! Turns calls into requests as Linux does: it walks paths, makes its own checks, and caches all that it may.

use super::caches::{Caches, Inode};
use super::model::{Call, Checkout, Item, Picture, TOP_NAMES, Way};
use crate::sys::{Errno, Stat, fail, is};
use crate::view::access::Caller;
use crate::view::cache::{Attr, Entry, Lookup, NodeId, Part, Side, Stale};
use crate::view::edit::{Attributes, NewEntry, Removal};
use crate::view::fs::{FileSystem, Page};
use crate::view::{PrivateArea, WorkerView};
use parking_lot::Mutex;
use rustix::fs::{FileType, OFlags, RenameFlags};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// A shorter lifetime may be over at any moment, so it counts as none.
const LONG: Duration = Duration::from_secs(60);

const NO_REAL_PID: u32 = 1 << 23;

type Child<'a> = (NodeId, &'a OsStr);
/// A node, and a handle on it.
type Open = (NodeId, u64);

pub struct FakeKernel {
    fs: FileSystem,
    caches: Arc<Mutex<Caches>>,
    /// The worktree's and main's.
    roots: [NodeId; 2],
    caller: Caller,
    held: RefCell<BTreeMap<usize, Open>>,
}

fn ensure(condition: bool, errno: Errno) -> io::Result<()> {
    if condition { Ok(()) } else { fail(errno) }
}

impl FakeKernel {
    pub fn new(view: WorkerView) -> Self {
        let tops = [(view.worktree().path.clone(), Side::Worktree), (view.repo().home().to_owned(), Side::Other)];
        let caches = Arc::<Mutex<Caches>>::default();
        let fs = FileSystem::new(view, caches.clone(), || ()).unwrap();
        let roots = tops.map(|(path, side)| fs.add_root(&path, side).unwrap());
        let (uid, gid) = *crate::sys::namespace::OWN_IDS;
        Self { fs, caches, roots, caller: Caller { thread: NO_REAL_PID, uid, gid, umask: 0 }, held: RefCell::default() }
    }

    /// Starts afresh, as another process, with none of main's files hidden.
    pub fn reset(&mut self) {
        self.forget_everything();
        self.caller.thread += 1;
        self.hear_of_the_outside();
        let view = self.fs.view();
        for name in &TOP_NAMES {
            view.discard(PrivateArea::Inherited, name.as_ref()).unwrap();
        }
        self.fs.reload();
        for root in self.roots {
            self.take_attr(root, &self.fs.metadata().get(root, None).unwrap(), 0);
        }
    }

    /// Until the next `reset`, names can only be cut off, as on an old kernel.
    pub fn act_old(&self) {
        self.caches.lock().cannot_expire = true;
    }

    /// An error is its errno.
    pub fn call(&self, way: Way, path: &Path, call: &Call) -> Result<(), i32> {
        self.retrying(|| self.try_call(way, path, call)).map_err(|error| error.raw_os_error().expect("no errno"))
    }

    pub fn hear_of_the_outside(&self) {
        self.fs.watcher.catch_up();
    }

    pub fn look_at_held(&self) -> Picture {
        let held = self.held.borrow();
        held.iter().map(|(slot, &open)| (slot.to_string().into(), Item::or_wrong(self.read(open)))).collect()
    }

    /// Returns how many nodes the filesystem then still has, besides the roots.
    pub fn forget_everything(&self) -> usize {
        for open in self.held.take().into_values() {
            self.close(open);
        }
        let inodes = std::mem::take(&mut *self.caches.lock()).inodes;
        let counted = inodes.into_iter().filter(|(_, inode)| inode.lookups > 0);
        for (node, inode) in counted {
            self.fs.cache.entries().forget(node, inode.lookups);
        }
        self.fs.cache.nodes.len() - self.roots.len()
    }

    fn retrying<T>(&self, attempt: impl Fn() -> io::Result<T>) -> io::Result<T> {
        attempt().or_else(|error| {
            if !is(&error, Errno::STALE) {
                return Err(error);
            }
            self.caches.lock().names.clear();
            attempt()
        })
    }

    /// The caller holds its own side's locks until it has the reply, so only the other side's jobs can run before that.
    fn request<T>(&self, node: NodeId, serve: impl FnOnce(&mut Stale) -> io::Result<T>) -> io::Result<T> {
        let invalidator = &self.fs.cache.invalidator;
        let own = self.fs.cache.nodes.side(node)?;
        let mut stale = Stale::default();
        let replied = Arc::new(AtomicBool::new(false));
        let result = serve(&mut stale);
        let flag = replied.clone();
        invalidator.reply_after(node, stale, move || flag.store(true, Ordering::Relaxed));
        invalidator.work_off(if own == Side::Worktree { Side::Other } else { Side::Worktree });
        assert!(replied.load(Ordering::Relaxed), "the reply waits for a lock that its caller holds");
        invalidator.work_off(own);
        result
    }

    fn take_attr(&self, node: NodeId, attr: &Attr, lookups: u64) -> Stat {
        let mut caches = self.caches.lock();
        let stat = attr.stat;
        let fresh = Inode { lookups: 0, stat, stat_is_good: false, content: None, listing: None };
        let inode = caches.inodes.entry(node).or_insert(fresh);
        assert_eq!(inode.stat.kind, stat.kind, "a node has changed its type");
        if (inode.stat.size, inode.stat.mtime) != (stat.size, stat.mtime) {
            inode.content = None;
        }
        (inode.lookups, inode.stat, inode.stat_is_good) = (inode.lookups + lookups, stat, attr.lifetime > LONG);
        stat
    }

    fn take_entry(&self, (dir, name): Child, entry: &Entry) -> NodeId {
        self.take_attr(entry.node, &entry.attr, 1);
        self.remember((dir, name), Some(entry.node), entry.lifetime);
        entry.node
    }

    fn remember(&self, (dir, name): Child, node: Option<NodeId>, lifetime: Duration) {
        let names = &mut self.caches.lock().names;
        if lifetime > LONG {
            names.insert((dir, name.into()), node)
        } else {
            names.remove(&(dir, name.into()))
        };
    }

    fn changed(&self, node: NodeId, part: Part) {
        self.caches.lock().drop_part(node, part);
    }

    fn kind(&self, node: NodeId) -> FileType {
        self.caches.lock().inodes[&node].stat.kind
    }

    fn stat(&self, node: NodeId, handle: Option<u64>) -> io::Result<Stat> {
        let cached = self.caches.lock().inodes.get(&node).filter(|it| it.stat_is_good).map(|it| it.stat);
        cached.map_or_else(|| Ok(self.take_attr(node, &self.fs.metadata().get(node, handle)?, 0)), Ok)
    }

    fn lookup(&self, (dir, name): Child) -> io::Result<Option<NodeId>> {
        if let Some(&known) = self.caches.lock().names.get(&(dir, name.into())) {
            return Ok(known);
        }
        Ok(match self.fs.folders().lookup((dir, name))? {
            Lookup::Found(entry) => Some(self.take_entry((dir, name), &entry)),
            Lookup::Absent(lifetime) => {
                self.remember((dir, name), None, lifetime);
                None
            }
        })
    }

    /// All symlinks here lead nowhere.
    fn parent<'a>(&self, way: Way, path: &'a Path) -> io::Result<Child<'a>> {
        let dir = self.find(way, path.parent().unwrap())?;
        ensure(self.kind(dir) != FileType::Symlink, Errno::NOENT)?;
        ensure(self.kind(dir) == FileType::Directory, Errno::NOTDIR)?;
        Ok((dir, path.file_name().unwrap()))
    }

    fn find(&self, way: Way, path: &Path) -> io::Result<NodeId> {
        if path == "" {
            return Ok(self.roots[usize::from(way.is_to_main())]);
        }
        Ok(self.lookup(self.parent(way, path)?)?.ok_or(Errno::NOENT)?)
    }

    fn add(&self, child: Child, make: impl FnOnce(&mut Stale) -> io::Result<Entry>) -> io::Result<()> {
        ensure(self.lookup(child)?.is_none(), Errno::EXIST)?;
        self.take_entry(child, &self.request(child.0, make)?);
        self.changed(child.0, Part::Content);
        Ok(())
    }

    fn open(&self, node: NodeId, flags: OFlags) -> io::Result<Open> {
        ensure(self.kind(node) != FileType::Directory, Errno::ISDIR)?;
        ensure(self.kind(node) != FileType::Symlink, Errno::LOOP)?;
        let opened = self.request(node, |stale| self.fs.files().open(self.caller, node, flags, stale))?;
        if flags.contains(OFlags::TRUNC) {
            self.changed(node, Part::Content);
        } else if !opened.keep_cache {
            self.caches.lock().inodes.get_mut(&node).unwrap().content = None;
        }
        Ok((node, opened.handle))
    }

    fn create(&self, child: Child) -> io::Result<Open> {
        let flags = OFlags::WRONLY | OFlags::TRUNC;
        if let Some(node) = self.lookup(child)? {
            return self.open(node, flags);
        }
        let (entry, opened) =
            self.request(child.0, |stale| self.fs.files().create(self.caller, child, flags, 0o644, stale))?;
        self.changed(child.0, Part::Content);
        Ok((self.take_entry(child, &entry), opened.handle))
    }

    fn read(&self, (node, handle): Open) -> io::Result<Item> {
        let mode = self.stat(node, Some(handle))?.mode & 0o7777;
        if let Some(text) = self.caches.lock().inodes[&node].content.clone() {
            return Ok(Item::File { text, mode });
        }
        let mut buffer = [0; 4096];
        let length = self.fs.files().read(handle, 0, &mut buffer)?;
        let text = String::from_utf8_lossy(&buffer[..length]).into_owned();
        self.caches.lock().inodes.get_mut(&node).unwrap().content = Some(text.clone());
        Ok(Item::File { text, mode })
    }

    fn write(&self, (node, handle): Open, text: &str, at: u64) -> io::Result<()> {
        self.request(node, |stale| {
            self.fs.files().write(handle, at, stale, |file| file.write_all_at(text.as_bytes(), at))
        })?;
        self.changed(node, Part::Content);
        Ok(())
    }

    fn set(&self, node: NodeId, handle: Option<u64>, wanted: Attributes) -> io::Result<()> {
        let attr = self.request(node, |stale| self.fs.metadata().set(self.caller, node, handle, &wanted, stale))?;
        self.take_attr(node, &attr, 0);
        Ok(())
    }

    fn close(&self, (_, handle): Open) {
        self.fs.files().release(handle);
    }

    fn closing<T>(&self, open: Open, work: impl FnOnce(Open) -> io::Result<T>) -> io::Result<T> {
        let result = work(open);
        self.close(open);
        result
    }

    fn remove(&self, child: Child, removal: Removal) -> io::Result<()> {
        let node = self.lookup(child)?.ok_or(Errno::NOENT)?;
        let is_dir = self.kind(node) == FileType::Directory;
        let wants_dir = removal == Removal::Rmdir;
        ensure(is_dir == wants_dir, if is_dir { Errno::ISDIR } else { Errno::NOTDIR })?;
        self.request(child.0, |stale| self.fs.folders().remove(self.caller, child, removal, stale))?;
        self.remember(child, None, Duration::ZERO);
        self.changed(node, Part::Attributes);
        self.changed(child.0, Part::Content);
        Ok(())
    }

    fn rename(&self, way: Way, old: &Path, new: &Path, flags: RenameFlags) -> io::Result<()> {
        let from = self.parent(way, old)?;
        let to = self.parent(way, new)?;
        let swaps = !flags.is_empty();
        let source = self.lookup(from)?.ok_or(Errno::NOENT)?;
        let target = self.lookup(to)?;
        ensure(target.is_some() || !swaps, Errno::NOENT)?;
        if target == Some(source) {
            return Ok(());
        }
        ensure(!new.starts_with(old), Errno::INVAL)?;
        ensure(!old.starts_with(new), if swaps { Errno::INVAL } else { Errno::NOTEMPTY })?;
        let is_dir = |node| self.kind(node) == FileType::Directory;
        if let Some(target) = target.filter(|&target| !swaps && is_dir(target) != is_dir(source)) {
            return fail(if is_dir(target) { Errno::ISDIR } else { Errno::NOTDIR });
        }
        self.request(from.0, |stale| self.fs.folders().rename(self.caller, from, to, flags, stale))?;
        let mut caches = self.caches.lock();
        let keys = [from, to].map(|(dir, name)| (dir, name.to_owned()));
        // A name keeps its lifetime where it goes.
        let [moved, replaced] = keys.each_ref().map(|key| caches.names.remove(key));
        caches.names.extend(moved.map(|node| (keys[1].clone(), node)));
        caches.names.extend(replaced.filter(|_| swaps).map(|node| (keys[0].clone(), node)));
        for node in [source].into_iter().chain(target) {
            caches.drop_part(node, Part::Attributes);
        }
        for dir in [from.0, to.0] {
            caches.drop_part(dir, Part::Content);
        }
        Ok(())
    }

    fn try_call(&self, way: Way, path: &Path, call: &Call) -> io::Result<()> {
        let child = || self.parent(way, path);
        let node = || self.find(way, path);
        let make =
            |entry| child().and_then(|at| self.add(at, |stale| self.fs.folders().make(self.caller, at, entry, stale)));
        match call {
            Call::Write(text) => self.closing(self.create(child()?)?, |open| self.write(open, text, 0)),
            // The real file is opened to append too, so the offset does not count.
            Call::Append(text) => self.closing(self.open(node()?, OFlags::WRONLY | OFlags::APPEND)?, |open| {
                self.write(open, text, self.fs.files().file(open.1)?.metadata()?.len())
            }),
            Call::Truncate(size) => self.closing(self.open(node()?, OFlags::WRONLY)?, |(node, handle)| {
                self.request(node, |stale| {
                    self.fs.files().write(handle, *size as u64, stale, |file| file.set_len(*size as u64))
                })?;
                self.set(node, Some(handle), Attributes::default())
            }),
            Call::Chmod(mode) => {
                ensure(self.kind(node()?) != FileType::Symlink, Errno::NOENT)?;
                self.set(node()?, None, Attributes { mode: Some(*mode), ..Attributes::default() })
            }
            Call::MakeDir => make(NewEntry::Dir { mode: 0o755 }),
            Call::Symlink(target) => make(NewEntry::Symlink(target.as_ref())),
            Call::Link(to) => {
                let node = node()?;
                let to = self.parent(way, to)?;
                self.add(to, |stale| {
                    ensure(self.kind(node) != FileType::Directory, Errno::PERM)?;
                    self.fs.folders().link(self.caller, node, to, stale)
                })
            }
            Call::Unlink => self.remove(child()?, Removal::Unlink),
            Call::RemoveDir => self.remove(child()?, Removal::Rmdir),
            Call::Rename(to) => self.rename(way, path, to, RenameFlags::empty()),
            Call::Exchange(to) => self.rename(way, path, to, RenameFlags::EXCHANGE),
            Call::Hold { slot, writable } => {
                let open = self.open(node()?, if *writable { OFlags::RDWR } else { OFlags::RDONLY })?;
                if let Some(old) = self.held.borrow_mut().insert(*slot, open) {
                    self.close(old);
                }
                Ok(())
            }
            Call::WriteHeld { slot, text } => self.write(self.held.borrow()[slot], text, 0),
        }
    }

    fn list(&self, dir: NodeId) -> io::Result<Vec<String>> {
        if let Some(names) = self.caches.lock().inodes[&dir].listing.clone() {
            return Ok(names);
        }
        let mut names = Vec::new();
        let mut after = 0;
        loop {
            // Stored before the last request, in which the filesystem may drop it.
            self.caches.lock().inodes.get_mut(&dir).unwrap().listing = Some(names.clone());
            let mut page = SmallPage::default();
            self.fs.listings.list(self.caller, dir, after, &mut page)?;
            let Some(last) = page.0.last() else { return Ok(names) };
            after = last.0;
            for (_, name, entry) in page.0.iter().filter(|(_, name, _)| name != "." && name != "..") {
                self.take_entry((dir, name), entry);
                names.push(name.to_string_lossy().into_owned());
            }
        }
    }
}

/// So small that many listings take several.
#[derive(Default)]
struct SmallPage(Vec<(u64, OsString, Entry)>);

impl Page for SmallPage {
    fn has_room(&self, _: &OsStr) -> bool {
        self.0.len() < 6
    }

    fn add(&mut self, position: u64, name: &OsStr, &Entry { node, attr, lifetime }: &Entry) {
        self.0.push((position, name.into(), Entry { node, attr, lifetime }));
    }
}

/// A checkout's path, as the worker has it.
pub struct Mount<'a>(pub &'a FakeKernel, pub Way);

impl Checkout for Mount<'_> {
    fn item(&self, rel: &Path) -> io::Result<Item> {
        let &Self(kernel, way) = self;
        kernel.retrying(|| {
            let node = kernel.find(way, rel)?;
            let stat = kernel.stat(node, None)?;
            Ok(match stat.kind {
                FileType::Directory => Item::Dir { mode: stat.mode & 0o7777 },
                FileType::Symlink => Item::Symlink(kernel.fs.metadata().read_link(node)?.display().to_string()),
                _ => {
                    let read = kernel.closing(kernel.open(node, OFlags::RDONLY)?, |open| kernel.read(open))?;
                    read.agreeing_with(stat.size, stat.mode)
                }
            })
        })
    }

    fn names(&self, dir: &Path) -> Vec<String> {
        self.0.retrying(|| self.0.list(self.0.find(self.1, dir)?)).unwrap()
    }
}
