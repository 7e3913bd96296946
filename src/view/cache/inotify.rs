//! The guard's one inotify instance, and who listens to each of its watches.

use super::NodeId;
use crate::sys::optional;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use smallvec::SmallVec;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Once;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Listener {
    /// A folder that the kernel may cache.
    Node(NodeId),
    /// The guard, which must learn when a worktree is added, moved or removed.
    Worktrees,
}

pub struct Inotify {
    /// `None` if the user has no instance left. Nothing is cached then.
    fd: Option<OwnedFd>,
    listeners: Mutex<FxHashMap<i32, SmallVec<[Listener; 2]>>>,
    warned: Once,
}

impl Inotify {
    pub fn new() -> Self {
        let fd = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)
            .inspect_err(|error| tracing::warn!("no inotify ({error}), so nothing is cached; see `treeguard doctor`"));
        Self { fd: fd.ok(), listeners: Mutex::default(), warned: Once::new() }
    }

    pub fn fd(&self) -> Option<&OwnedFd> {
        self.fd.as_ref()
    }

    pub fn listeners(&self, watch: i32) -> SmallVec<[Listener; 2]> {
        self.listeners.lock().get(&watch).cloned().unwrap_or_default()
    }

    /// Returns the watch, or `None` if there is no such file.
    pub fn add(&self, listener: Listener, path: &Path, events: WatchFlags) -> io::Result<Option<i32>> {
        let fd = self.fd().ok_or(io::ErrorKind::Unsupported)?;
        let mut all = self.listeners.lock();
        let added = optional(inotify::add_watch(fd, path, events | WatchFlags::MASK_ADD).map_err(Into::into));
        let watch = added.inspect_err(|error| {
            let warn =
                || tracing::warn!("cannot watch a folder ({error}), so it is not cached; see `treeguard doctor`");
            self.warned.call_once(warn);
        })?;
        if let Some(listeners) = watch.map(|watch| all.entry(watch).or_default()).filter(|it| !it.contains(&listener)) {
            listeners.push(listener);
        }
        Ok(watch)
    }

    /// A watch ends with its last listener.
    pub fn remove(&self, listener: Listener, watches: &[i32]) {
        let mut all = self.listeners.lock();
        for watch in watches {
            let Some(listeners) = all.get_mut(watch) else { continue };
            listeners.retain(|other| *other != listener);
            if let Some(fd) = self.fd().filter(|_| listeners.is_empty()) {
                all.remove(watch);
                let _ = inotify::remove_watch(fd, *watch);
            }
        }
    }

    /// The kernel has ended the watch, with its folder.
    pub fn note_ended(&self, watch: i32) {
        self.listeners.lock().remove(&watch);
    }
}
