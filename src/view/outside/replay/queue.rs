//! The changes that are yet to be repeated. Past a limit only their folders are noted, and are surveyed later.

use crate::view::cache::{Name, NodeId};
use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashMap;
use rustix::fs::inotify::ReadFlags;
use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, SystemTime};

const MOST_NAMES: usize = 8192;
/// A change can be this much older than the moment at which its event is read.
const LAG: Duration = Duration::from_secs(2);

#[derive(Debug, PartialEq, Eq)]
pub enum Task {
    Name(NodeId, Name, ReadFlags),
    /// A node that has lost its last name.
    Orphan(NodeId),
    /// All that has changed in a folder since then.
    Folder(NodeId, SystemTime),
}

#[derive(Default)]
pub struct Queue {
    waiting: Mutex<Waiting>,
    filled: Condvar,
}

/// There are at most as many orphans and folders as the kernel has inodes.
#[derive(Default)]
struct Waiting {
    orphans: Vec<NodeId>,
    order: VecDeque<(NodeId, Name)>,
    events: FxHashMap<(NodeId, Name), ReadFlags>,
    folders: BTreeMap<NodeId, SystemTime>,
}

impl Queue {
    pub fn add_name(&self, dir: NodeId, name: Name, events: ReadFlags, changed: SystemTime) {
        let mut waiting = self.waiting.lock();
        if let Some(known) = waiting.events.get_mut(&(dir, name.clone())) {
            *known |= events;
        } else if waiting.order.len() < MOST_NAMES {
            waiting.order.push_back((dir, name.clone()));
            waiting.events.insert((dir, name), events);
        } else {
            drop(waiting);
            return self.add_folder(dir, changed);
        }
        self.filled.notify_one();
    }

    pub fn add_orphans(&self, nodes: Vec<NodeId>) {
        if !nodes.is_empty() {
            self.waiting.lock().orphans.extend(nodes);
            self.filled.notify_one();
        }
    }

    /// No event from the folder has been lost before `heard_until`.
    pub fn add_folder(&self, dir: NodeId, heard_until: SystemTime) {
        let since = heard_until - LAG;
        self.waiting.lock().folders.entry(dir).and_modify(|known| *known = since.min(*known)).or_insert(since);
        self.filled.notify_one();
    }

    pub fn take(&self) -> Task {
        let mut waiting = self.waiting.lock();
        loop {
            if let Some(node) = waiting.orphans.pop() {
                return Task::Orphan(node);
            }
            if let Some(((dir, name), events)) =
                waiting.order.pop_front().and_then(|key| waiting.events.remove_entry(&key))
            {
                return Task::Name(dir, name, events);
            }
            if let Some((dir, since)) = waiting.folders.pop_first() {
                return Task::Folder(dir, since);
            }
            self.filled.wait(&mut waiting);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::ffi::OsStr;

    #[test]
    fn events_of_one_name_are_merged_and_a_flood_takes_no_more_room() {
        let queue = Queue::default();
        let name = |number: usize| Name::from(OsStr::new(&number.to_string()));
        for number in 0..30_000 {
            queue.add_name(7, name(number), ReadFlags::CREATE, SystemTime::now());
        }
        queue.add_name(7, name(0), ReadFlags::MODIFY, SystemTime::now());
        assert_eq!(queue.take(), Task::Name(7, name(0), ReadFlags::CREATE | ReadFlags::MODIFY));
        assert!((1..MOST_NAMES).all(|number| queue.take() == Task::Name(7, name(number), ReadFlags::CREATE)));
        assert!(matches!(queue.take(), Task::Folder(7, _)));
        assert!(queue.waiting.lock().events.is_empty() && queue.waiting.lock().folders.is_empty());
    }
}
