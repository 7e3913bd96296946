//! Knows whether any process is still inside a guard.

use super::stranded;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use tokio::net::unix::pipe::Receiver;
use tokio::runtime::Handle;
use tokio::sync::Notify;

/// Of the processes that a search finds, this many are watched. When they have gone, it searches again.
const MOST_FOUND: usize = 16;

pub struct Members {
    /// That of the guard's FUSE mounts.
    device: u64,
    watched: Vec<OwnedFd>,
    runtime: Handle,
    /// Told when a watched process ends.
    on_exit: Arc<Notify>,
}

impl Members {
    /// Call it within the runtime.
    pub fn new(device: u64, on_exit: Arc<Notify>) -> Self {
        Self { device, watched: Vec::new(), runtime: Handle::current(), on_exit }
    }

    pub fn watch(&mut self, pidfd: OwnedFd) {
        let copy = pidfd.try_clone();
        let on_exit = self.on_exit.clone();
        self.watched.push(pidfd);
        self.runtime.spawn(async move {
            // A pidfd becomes readable as a pipe does, and this is the safe way to wait for one.
            if let Ok(pidfd) = copy.and_then(Receiver::from_owned_fd_unchecked) {
                let _ = pidfd.readable().await;
            }
            on_exit.notify_one();
        });
    }

    pub fn any(&mut self) -> bool {
        let now = Timespec::default();
        self.watched.retain(|pidfd| poll(&mut [PollFd::new(pidfd, PollFlags::IN)], Some(&now)) != Ok(1));
        // Those who joined have gone, but they may have left a server behind.
        while self.watched.is_empty() {
            let pids = stranded::on_device(self.device).into_iter().filter_map(|pid| Pid::from_raw(pid as i32));
            let found: Vec<_> = pids.take(MOST_FOUND).map(|pid| pidfd_open(pid, PidfdFlags::empty())).collect();
            if found.iter().all(|pidfd| pidfd.as_ref().is_err_and(|&error| error != rustix::io::Errno::SRCH)) {
                return !found.is_empty();
            }
            for pidfd in found.into_iter().flatten() {
                self.watch(pidfd);
            }
        }
        true
    }
}
