//! Has the kernel drop what has gone stale, before the change that made it so returns.
//!
//! To drop a name the kernel takes its folder's lock, and to drop content the locks of its pages. A call that waits for
//! its reply may hold those, and cannot be killed meanwhile. Three rules keep that from becoming a deadlock:
//!
//! 1. No thread that serves requests drops a name or content. It hands them to a queue, one for each side, with the reply.
//! 2. A reply never waits for its caller's own side, whose locks are the only ones that the caller holds.
//! 3. Calls on two sides may still wait for each other, so every wait has a time limit.

use super::{InodeTable, Name, NodeId, Resolver, Side};
use crate::sys::{Errno, is};
use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use std::ffi::OsStr;
use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// A worker must find at once what it has written by another path, so a busy machine gets plenty of time.
const WORKTREE_TIMEOUT: Duration = Duration::from_secs(5);
/// The other side caches little that a call on the worktree's side can change. It gives way first.
const OTHER_TIMEOUT: Duration = Duration::from_millis(250);

/// The kernel, as far as its caches go. It ignores a node that it has forgotten.
pub trait Kernel: Send + Sync {
    /// Has it look a name up again before its next use. Old kernels fail with `ENOTSUP`.
    fn expire_entry(&self, parent: NodeId, name: &OsStr) -> io::Result<()>;
    /// Cuts a name off, with the mounts and working directories beneath it.
    fn cut_entry(&self, parent: NodeId, name: &OsStr);
    fn drop_node(&self, side: Side, node: NodeId, part: Part);
    /// Puts content into a file's page cache, and makes the file at least that long.
    fn store(&self, node: NodeId, offset: u64, content: &[u8]) -> io::Result<()>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part {
    Attributes,
    /// Its attributes, and its content or listing.
    Content,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Item {
    Entry(NodeId, Name),
    Node(NodeId, Part),
}

/// What the kernel is to drop, by side.
#[derive(Debug, Default)]
pub struct Stale {
    worktree: Vec<Item>,
    other: Vec<Item>,
}

impl Stale {
    pub fn add(&mut self, side: Side, item: Item) {
        match side {
            Side::Worktree => self.worktree.push(item),
            Side::Other => self.other.push(item),
            Side::At(_) => {}
        }
    }

    pub fn into_items(self) -> impl Iterator<Item = Item> {
        self.worktree.into_iter().chain(self.other)
    }
}

/// Is sent when the last queue lets go of it.
struct Reply(Mutex<Option<Box<dyn FnOnce() + Send>>>);

impl Drop for Reply {
    fn drop(&mut self) {
        if let Some(send) = self.0.get_mut().take() {
            send();
        }
    }
}

/// One queue's hold on a reply. The job's end lets go of it, or its deadline if that comes first.
type Hold = Mutex<Option<Arc<Reply>>>;

type Channel<T> = (Sender<T>, Receiver<T>);

struct Job {
    items: Vec<Item>,
    _hold: Option<Arc<Hold>>,
}

/// The invalidations of one side.
pub struct Queue {
    side: Side,
    timeout: Duration,
    jobs: Channel<Job>,
    deadlines: Channel<(Instant, Weak<Hold>)>,
}

impl Queue {
    fn new(side: Side, timeout: Duration) -> Self {
        Self { side, timeout, jobs: crossbeam_channel::unbounded(), deadlines: crossbeam_channel::unbounded() }
    }

    fn push(&self, items: Vec<Item>, reply: Option<Arc<Reply>>) {
        if !items.is_empty() {
            let hold = reply.map(|reply| Arc::new(Mutex::new(Some(reply))));
            if let Some(hold) = &hold {
                let _ = self.deadlines.0.send((Instant::now() + self.timeout, Arc::downgrade(hold)));
            }
            let _ = self.jobs.0.send(Job { items, _hold: hold });
        }
    }

    /// The work of one thread: lets each reply go whose time is up.
    pub fn keep_deadlines(&self) {
        for (deadline, hold) in &self.deadlines.1 {
            if hold.strong_count() > 0 {
                std::thread::sleep(deadline.saturating_duration_since(Instant::now()));
            }
            if hold.upgrade().and_then(|hold| hold.lock().take()).is_some() {
                tracing::info!("a call returns before the kernel has dropped what it made stale");
            }
        }
    }
}

pub struct Invalidator {
    kernel: Arc<dyn Kernel>,
    nodes: Arc<InodeTable>,
    resolver: Arc<Resolver>,
    queues: [Queue; 2],
}

impl Invalidator {
    pub fn new(kernel: Arc<dyn Kernel>, nodes: Arc<InodeTable>, resolver: Arc<Resolver>) -> Self {
        let queues = [Queue::new(Side::Worktree, WORKTREE_TIMEOUT), Queue::new(Side::Other, OTHER_TIMEOUT)];
        Self { kernel, nodes, resolver, queues }
    }

    /// Sends the reply to a request on `node` once what it made stale has been dropped. It does not wait itself.
    pub fn reply_after(&self, node: NodeId, stale: Stale, reply: impl FnOnce() + Send + 'static) {
        if stale.worktree.is_empty() && stale.other.is_empty() {
            return reply();
        }
        let callers = self.nodes.side(node).ok();
        let reply = Arc::new(Reply(Mutex::new(Some(Box::new(reply)))));
        for (queue, items) in self.queues.iter().zip([stale.worktree, stale.other]) {
            queue.push(items, callers.is_some_and(|side| side != queue.side).then(|| reply.clone()));
        }
    }

    /// As `reply_after`, with nobody waiting.
    pub fn drop_soon(&self, stale: Stale) {
        for (queue, items) in self.queues.iter().zip([stale.worktree, stale.other]) {
            queue.push(items, None);
        }
    }

    pub fn queues(&self) -> &[Queue; 2] {
        &self.queues
    }

    /// The work of one thread.
    pub fn work_on(&self, queue: &Queue) {
        for job in &queue.jobs.1 {
            for item in &job.items {
                self.drop_now(item);
            }
        }
    }

    /// Does the jobs that are waiting for one side, for a test that has no threads.
    #[cfg(test)]
    pub fn work_off(&self, side: Side) {
        for queue in self.queues.iter().filter(|queue| queue.side == side) {
            for job in queue.jobs.1.try_iter() {
                for item in &job.items {
                    self.drop_now(item);
                }
            }
        }
    }

    /// Only for a thread that serves no request and holds no claim.
    pub fn drop_now(&self, item: &Item) {
        match item {
            Item::Node(node, part) => self.drop_node(*node, *part),
            Item::Entry(parent, name) => {
                if self.kernel.expire_entry(*parent, name).is_err_and(|error| is(&error, Errno::NOTSUP)) {
                    self.cut_if_wrong(*parent, name);
                }
            }
        }
    }

    /// Safe in a request, since the kernel takes no lock for it that a caller holds.
    pub fn drop_attributes(&self, node: NodeId) {
        self.drop_node(node, Part::Attributes);
    }

    /// Safe in a request too: no caller holds a page of a listing while it waits.
    pub fn drop_listing(&self, dir: NodeId) {
        self.drop_node(dir, Part::Content);
    }

    fn drop_node(&self, node: NodeId, part: Part) {
        let side = self.nodes.update(node, |node| {
            node.attr_stamp = 0;
            node.side
        });
        if let Some(side) = side {
            self.kernel.drop_node(side, node, part);
        }
    }

    /// Cutting a name off takes the mounts on it along, such as a sandbox's read-only binds. So a name that still leads
    /// to its node stays. With no attributes, the node's next use is a request, which finds out if that changes.
    fn cut_if_wrong(&self, parent: NodeId, name: &OsStr) {
        let is_right = |&node: &NodeId| {
            let at = self.resolver.locate_in(parent, name);
            at.is_ok_and(|at| self.nodes.is(node, |node| !node.moved_unseen && self.resolver.stands_for(node, &at)))
        };
        match self.nodes.child(parent, name).filter(is_right) {
            Some(node) => self.drop_attributes(node),
            None => self.kernel.cut_entry(parent, name),
        }
    }

    /// Adds a node, if the kernel may have cached any of it.
    pub fn note_node(&self, node: NodeId, part: Part, stale: &mut Stale) {
        let cached = self.nodes.with(node, |it| it.cached.then_some((it.side, it.dir.is_some() && !it.is_watched())));
        match cached.flatten() {
            // A folder that is not watched has no cached listing, and its attributes can go at once.
            Some((_, true)) => self.drop_attributes(node),
            Some((side, false)) => stale.add(side, Item::Node(node, part)),
            None => {}
        }
    }

    /// Adds a name and its folder's listing, if the kernel may have cached them. `node` is what it knew by that name.
    pub fn note_entry(&self, parent: NodeId, name: &OsStr, node: Option<NodeId>, stale: &mut Stale) {
        let Some((side, is_watched)) = self.nodes.with(parent, |dir| (dir.side, dir.is_watched())) else { return };
        if is_watched || node.is_some_and(|node| self.nodes.is(node, |node| node.cached)) {
            stale.add(side, Item::Entry(parent, name.into()));
        }
        if is_watched {
            stale.add(side, Item::Node(parent, Part::Content))
        } else {
            self.note_node(parent, Part::Attributes, stale)
        }
    }
}

#[test]
fn a_reply_goes_at_its_deadline_if_the_kernel_is_stuck() {
    let queue = Arc::new(Queue::new(Side::Other, Duration::ZERO));
    let (sent, received) = crossbeam_channel::bounded(1);
    let reply = Reply(Mutex::new(Some(Box::new(move || sent.send(()).unwrap()))));
    queue.push(vec![Item::Node(2, Part::Content)], Some(Arc::new(reply)));
    assert!(received.is_empty());
    let watchdog = queue.clone();
    std::thread::spawn(move || watchdog.keep_deadlines());
    received.recv_timeout(Duration::from_secs(60)).unwrap();
    assert_eq!(queue.jobs.1.len(), 1);
}
