//! Git aborts some transactions if the stack changes between its read and its lock. So the worker goes on seeing the
//! stack that it read, until it unlocks.

use crate::concurrency::Cache;
use crate::sys::process::Process;
use crate::view::git::intent;
use parking_lot::Mutex;
use std::sync::Arc;

const MOST_READERS: usize = 4;

type Hold<View> = Mutex<Option<(Process, Arc<View>)>>;

pub struct HeldStacks<View> {
    /// By thread, the stack that it last read.
    read: Cache<u32, Arc<View>>,
    /// Git gives some transactions up if the stack has changed by the time it has the lock.
    while_locked: Hold<View>,
    /// A fetch reads the remote refs, takes its time to download, and then checks that they have not moved.
    while_fetching: Hold<View>,
}

impl<View> Default for HeldStacks<View> {
    fn default() -> Self {
        Self { read: Cache::new(MOST_READERS), while_locked: Mutex::default(), while_fetching: Mutex::default() }
    }
}

/// A hold ends with its process.
fn held<View>(hold: &Hold<View>) -> Option<Arc<View>> {
    let mut hold = hold.lock();
    hold.take_if(|(process, _)| process.name().is_none());
    hold.as_ref().map(|(_, view)| view.clone())
}

impl<View> HeldStacks<View> {
    pub fn note_reading(&self, thread: u32, view: Arc<View>) {
        if self.for_fetch().is_none() && intent::is_fetching(thread) {
            *self.while_fetching.lock() = Process::of_thread(thread).map(|process| (process, view.clone()));
        }
        self.read.insert(thread, view);
    }

    pub fn note_locked(&self, thread: u32) {
        *self.while_locked.lock() = Process::of_thread(thread).zip(self.read.get(&thread));
    }

    /// What was read before one of the worker's own transactions must not show again.
    pub fn note_unlocked(&self) {
        self.read.clear();
        *self.while_locked.lock() = None;
    }

    /// The stack to show in the place of the current one.
    pub fn for_lock(&self) -> Option<Arc<View>> {
        held(&self.while_locked)
    }

    /// The stack whose remote refs to show.
    pub fn for_fetch(&self) -> Option<Arc<View>> {
        held(&self.while_fetching)
    }
}
