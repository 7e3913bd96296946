//! What the serving threads do between requests.
//!
//! Waking a sleeping thread costs more than most requests do. So while calls keep coming, one thread looks out for
//! the next without sleeping, and the others stand by away from the device, where the kernel would wake them in turn.
//! When no call comes, all sleep on the device and use no processor.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// How long a thread looks out for the next request.
const LOOKOUT: Duration = Duration::from_micros(100);
/// How often a thread that stands by checks whether it is needed.
const NAP: Duration = Duration::from_millis(3);
/// After this many lookouts in vain, only one request in `RETRY` is followed by another.
const MOST_MISSES: u32 = 4;
const RETRY: u64 = 16;
/// A lookout that lasts this long gave its processor to other work, and got it back later than a sleeper would
/// have. So for the next `REST` requests there is none.
const CROWDED: Duration = Duration::from_millis(1);
const REST: u64 = 100;

pub struct Pace {
    device: OwnedFd,
    /// How many threads there are, and how many of them may serve at once while none is stuck.
    threads: usize,
    most_serving: usize,
    standing_by: AtomicUsize,
    /// The threads that are neither in a request nor standing by.
    free: AtomicUsize,
    served: AtomicU64,
    misses: AtomicU32,
    rests_until: AtomicU64,
}

impl Pace {
    pub fn new(device: OwnedFd) -> Self {
        let cores = std::thread::available_parallelism().map_or(2, usize::from);
        // A long `fsync` or copy takes up a thread, and so does a rename that waits for it. Others must be left.
        let threads = cores.clamp(4, 8);
        Self {
            device,
            threads,
            // The callers need the other half.
            most_serving: cores / 2,
            standing_by: 0.into(),
            free: threads.into(),
            served: 0.into(),
            misses: 0.into(),
            rests_until: 0.into(),
        }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Runs a request and its reply. The thread reads the next one when this returns.
    pub fn serve(&self, request: impl FnOnce()) {
        self.free.fetch_sub(1, Relaxed);
        request();
        let served = self.served.fetch_add(1, Relaxed) + 1;
        if self.free.fetch_update(Relaxed, Relaxed, |free| (free == 0).then_some(1)).is_ok() {
            return self.look_out(served);
        }
        self.standing_by.fetch_add(1, Relaxed);
        self.stand_by(served);
        self.standing_by.fetch_sub(1, Relaxed);
        self.free.fetch_add(1, Relaxed);
    }

    /// Ends when the others are idle, are stuck in long calls, or have fallen behind.
    fn stand_by(&self, mut served: u64) {
        loop {
            std::thread::sleep(NAP);
            let stalled = std::mem::replace(&mut served, self.served.load(Relaxed)) == served;
            let has_room = self.threads - self.standing_by.load(Relaxed) < self.most_serving;
            if stalled || (has_room && self.free.load(Relaxed) == 0 && self.is_pending()) {
                return;
            }
        }
    }

    fn look_out(&self, served: u64) {
        let in_vain = self.misses.load(Relaxed) >= MOST_MISSES && !served.is_multiple_of(RETRY);
        if in_vain || served < self.rests_until.load(Relaxed) {
            return;
        }
        let started = Instant::now();
        while !self.is_pending() {
            if started.elapsed() > LOOKOUT {
                self.misses.fetch_add(1, Relaxed);
                return;
            }
            std::thread::yield_now();
            if started.elapsed() > CROWDED {
                self.rests_until.store(served + REST, Relaxed);
            }
        }
        self.misses.store(0, Relaxed);
    }

    fn is_pending(&self) -> bool {
        poll(&mut [PollFd::new(&self.device, PollFlags::IN)], Some(&Timespec::default())) != Ok(0)
    }
}
