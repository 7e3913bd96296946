//! `flock` and `fcntl` locks, taken on the real file so that they hold across paths and against programs outside.

use crate::sys::raw::RangeLock;
use crate::sys::{Errno, Identity, Stat, fail, files, is};
use crate::view::cache::{Handle, KernelCache, Node, NodeId, Slot};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::FlockOperation;
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::Duration;

/// The kernel reports a file's last `close` after the call has returned, so a lock may be about to go.
/// These are the first pauses, in milliseconds, after which it is tried again.
const FIRST_PAUSES: [u64; 3] = [1, 2, 4];
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// One process's `fcntl` locks on one file. A descriptor of their own makes the disk treat them as one owner's.
struct Holder {
    /// The kernel's name for the process.
    owner: u64,
    pid: u32,
    identity: Identity,
    file: File,
    _slot: Slot,
    /// The node and handle by which it last took a lock.
    node: NodeId,
    handle: u64,
}

#[derive(Clone, Copy)]
pub enum Wanted {
    /// As with `flock`: `F_RDLCK`, `F_WRLCK` or `F_UNLCK`.
    Whole(i32),
    Range {
        owner: u64,
        lock: RangeLock,
    },
}

impl Wanted {
    pub fn is_release(self) -> bool {
        matches!(self, Self::Whole(libc::F_UNLCK) | Self::Range { lock: RangeLock { kind: libc::F_UNLCK, .. }, .. })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    /// Only until a lock that has been closed would have gone.
    Briefly,
    /// Until it is free, or this request is interrupted.
    Interruptibly(u64),
}

pub struct FileLocks {
    holders: Mutex<Vec<Holder>>,
    /// The nodes by which an `fcntl` lock is held.
    locked_nodes: Mutex<FxHashSet<NodeId>>,
    /// The requests that wait for a lock, and whether each has been interrupted.
    waiting: Mutex<FxHashMap<u64, bool>>,
    cache: Arc<KernelCache>,
}

impl FileLocks {
    pub fn new(cache: Arc<KernelCache>) -> Self {
        Self { holders: Mutex::default(), locked_nodes: Mutex::default(), waiting: Mutex::default(), cache }
    }

    pub fn has_any(&self, node: NodeId) -> bool {
        self.locked_nodes.lock().contains(&node)
    }

    /// Closing any descriptor of a file releases all of the process's locks on it.
    pub fn release_owner(&self, node: NodeId, owner: u64) {
        self.release(node, |holder| holder.owner == owner);
    }

    pub fn release_handle(&self, node: NodeId, handle: u64) {
        self.release(node, |holder| holder.handle == handle);
    }

    fn release(&self, node: NodeId, goes: impl Fn(&Holder) -> bool) {
        if self.has_any(node) {
            let mut holders = self.holders.lock();
            holders.retain(|holder| holder.node != node || !goes(holder));
            if !holders.iter().any(|holder| holder.node == node) {
                self.locked_nodes.lock().remove(&node);
            }
        }
    }

    /// Fails with `EAGAIN` where someone else is in the way.
    pub fn try_lock(&self, handle: u64, wanted: Wanted) -> io::Result<()> {
        let open = self.cache.handles.get(handle)?;
        let operation = match wanted {
            Wanted::Range { owner, lock } => return self.lock_range(handle, &open, owner, lock),
            Wanted::Whole(libc::F_RDLCK) => FlockOperation::NonBlockingLockShared,
            Wanted::Whole(libc::F_WRLCK) => FlockOperation::NonBlockingLockExclusive,
            Wanted::Whole(_) => FlockOperation::Unlock,
        };
        Ok(rustix::fs::flock(&*open.file(), operation)?)
    }

    fn lock_range(&self, handle: u64, open: &Handle, owner: u64, lock: RangeLock) -> io::Result<()> {
        let identity = Stat::of(&*open.file())?.identity;
        let mut holders = self.holders.lock();
        if let Some(holder) = holders.iter_mut().find(|holder| (holder.owner, holder.identity) == (owner, identity)) {
            if lock.kind != libc::F_UNLCK && holder.node == open.node {
                holder.handle = handle;
            }
            // Its first lock may have been by a descriptor that could only read.
            return lock
                .set(&holder.file)
                .or_else(|error| if is(&error, Errno::BADF) { fail(Errno::NOLCK) } else { Err(error) });
        }
        if lock.kind != libc::F_UNLCK {
            let slot = self.cache.budget.take().or(fail(Errno::NOLCK))?;
            let file = self.reopen(open)?;
            lock.set(&file)?;
            holders.push(Holder { owner, pid: lock.pid as u32, identity, file, _slot: slot, node: open.node, handle });
            self.locked_nodes.lock().insert(open.node);
        }
        Ok(())
    }

    /// For writing too where the file is the worker's, since the same process may want a write lock later.
    fn reopen(&self, open: &Handle) -> io::Result<File> {
        let file = open.file();
        let may_write = open.is_writable() || self.cache.nodes.is(open.node, Node::is_workers);
        let path = files::fd_path(&*file);
        let both = File::options().read(true).write(may_write).open(&path);
        both.or_else(|error| if open.is_writable() { Err(error) } else { File::open(&path) })
    }

    /// Call it before the request's thread goes on, since an interrupt may come at once.
    pub fn begin_waiting(&self, request: u64) {
        self.waiting.lock().insert(request, false);
    }

    pub fn end_waiting(&self, request: u64) {
        self.waiting.lock().remove(&request);
    }

    /// Returns whether the request is one that waits.
    pub fn interrupt(&self, request: u64) -> bool {
        self.waiting.lock().get_mut(&request).map(|interrupted| *interrupted = true).is_some()
    }

    /// Tries again and again, since a wait on the disk itself could not be interrupted.
    pub fn wait_for(&self, handle: u64, wanted: Wanted, wait: Wait) -> io::Result<()> {
        let later = std::iter::repeat(LONGEST_PAUSE).take_while(|_| wait != Wait::Briefly);
        for pause in FIRST_PAUSES.into_iter().map(Duration::from_millis).chain(later) {
            std::thread::sleep(pause);
            if matches!(wait, Wait::Interruptibly(request) if self.waiting.lock().get(&request) == Some(&true)) {
                return fail(Errno::INTR);
            }
            match self.try_lock(handle, wanted) {
                Err(error) if is(&error, Errno::AGAIN) => {}
                done => return done,
            }
        }
        fail(Errno::AGAIN)
    }

    /// As `F_GETLK`.
    pub fn obstacle(&self, handle: u64, owner: u64, lock: RangeLock) -> io::Result<RangeLock> {
        let file = self.cache.handles.get(handle)?.file();
        let identity = Stat::of(&*file)?.identity;
        let holders = self.holders.lock();
        let here = holders.iter().filter(|holder| holder.identity == identity);
        let mut found =
            lock.obstacle(here.clone().find(|holder| holder.owner == owner).map_or(&*file, |it| &it.file))?;
        if found.pid < 0 {
            // The disk names no process for the guard's locks. The holder is the one that does not find it in its way.
            let mut others = here.filter(|holder| holder.owner != owner);
            let holds = |holder: &&Holder| {
                lock.obstacle(&holder.file).is_ok_and(|seen| (seen.kind, seen.start) != (found.kind, found.start))
            };
            found.pid = others.clone().find(holds).or_else(|| others.next()).map_or(0, |holder| holder.pid as i32);
        }
        Ok(found)
    }
}
