//! Keeps a rename from changing a path that a request has worked out from its node and is still using.
//!
//! Each request claims its paths once, before it does anything else, and waits only for earlier claims that conflict.
//! So no two can wait for each other, and a slow request holds up only those that have to do with its own paths.

use crate::sys::files;
use parking_lot::{Condvar, Mutex};
use smallvec::SmallVec;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// Reads or changes what is there. It conflicts only with a move of the path, or of a folder above it.
    Use,
    /// Renames it, and so changes every path beneath it.
    Move,
    /// Compares the disk with what the kernel was told. So it also waits for the requests that may have looked at this
    /// name, alone or in its folder's listing, and have yet to note what they saw.
    Review,
}

pub type Claim = SmallVec<[(Intent, PathBuf); 1]>;

#[derive(Default)]
pub struct PathLocks {
    state: Mutex<State>,
    released: Condvar,
    /// How many moves have ended. Paths that were worked out before one may be out of date.
    moves: AtomicU64,
}

#[derive(Default)]
struct State {
    /// In the order of their tickets. There are at most as many as threads.
    claims: Vec<(u64, Claim)>,
    next_ticket: u64,
    is_closed: bool,
}

pub struct Claimed<'a> {
    locks: &'a PathLocks,
    ticket: u64,
}

fn must_wait((intent, path): &(Intent, PathBuf), (earlier, theirs): &(Intent, PathBuf)) -> bool {
    (*earlier == Intent::Move && files::within(path, theirs).is_some())
        || match intent {
            Intent::Use => false,
            Intent::Move => files::within(theirs, path).is_some(),
            Intent::Review => path == theirs || path.parent() == Some(theirs),
        }
}

impl State {
    fn is_blocked(&self, ticket: u64) -> bool {
        let (earlier, own) = self.claims.split_at(self.claims.partition_point(|(other, _)| *other < ticket));
        let conflicts = |mine| earlier.iter().flat_map(|(_, claim)| claim).any(|theirs| must_wait(mine, theirs));
        own.first().is_some_and(|(_, claim)| claim.iter().any(conflicts))
    }

    fn any_before(&self, ticket: u64) -> bool {
        self.claims.first().is_some_and(|(oldest, _)| *oldest < ticket)
    }
}

impl PathLocks {
    /// `paths` is asked again if a rename ends meanwhile. The thread must hold no other claim.
    pub fn claim(&self, paths: impl Fn() -> Claim) -> Claimed<'_> {
        loop {
            let moves = self.moves.load(SeqCst);
            let claim = paths();
            let mut state = self.state.lock();
            self.released.wait_while(&mut state, |state| state.is_closed);
            let ticket = state.next_ticket;
            state.next_ticket += 1;
            state.claims.push((ticket, claim));
            self.released.wait_while(&mut state, |state| state.is_blocked(ticket));
            if self.moves.load(SeqCst) == moves {
                return Claimed { locks: self, ticket };
            }
            state.claims.retain(|(other, _)| *other != ticket);
            self.released.notify_all();
        }
    }

    /// Waits for all requests that are under way.
    pub fn drain(&self) {
        let mut state = self.state.lock();
        let now = state.next_ticket;
        self.released.wait_while(&mut state, |state| state.any_before(now));
    }

    /// Lets the requests under way finish, for at most that long, and no other start.
    pub fn close(&self, timeout: Duration) {
        let mut state = self.state.lock();
        state.is_closed = true;
        self.released.wait_while_for(&mut state, |state| !state.claims.is_empty(), timeout);
    }
}

impl Drop for Claimed<'_> {
    fn drop(&mut self) {
        let mut state = self.locks.state.lock();
        if let Some(index) = state.claims.iter().position(|(ticket, _)| *ticket == self.ticket) {
            let has_moved = state.claims.remove(index).1.iter().any(|(intent, _)| *intent == Intent::Move);
            self.locks.moves.fetch_add(has_moved.into(), SeqCst);
        }
        self.locks.released.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::Intent::*;
    use super::*;

    #[test]
    fn a_claim_waits_only_for_earlier_ones_on_its_own_paths() {
        for (earlier, later, waits) in [
            ((Use, "/a/big"), (Use, "/a/big"), false),
            ((Use, "/a/big"), (Move, "/a/other"), false),
            ((Use, "/a/big"), (Move, "/a"), true),
            ((Use, "/a"), (Move, "/a/b"), false),
            ((Move, "/a"), (Use, "/a/b"), true),
            ((Move, "/a"), (Use, "/ab"), false),
            ((Use, "/a"), (Review, "/a/b"), true),
            ((Use, "/a/big"), (Review, "/a/b"), false),
            ((Review, "/a/b"), (Use, "/a/b"), false),
        ] {
            let claim = |(intent, path): (Intent, &str)| Claim::from([(intent, path.into())]);
            let state = State { claims: vec![(0, claim(earlier)), (1, claim(later))], ..State::default() };
            assert_eq!((state.is_blocked(0), state.is_blocked(1)), (false, waits), "{earlier:?} {later:?}");
        }
    }

    #[test]
    fn paths_are_worked_out_again_after_the_rename_that_was_waited_for() {
        let locks = PathLocks::default();
        let name = Mutex::new("/old");
        let renaming = locks.claim(|| [(Move, "/old".into())].into());
        std::thread::scope(|scope| {
            let user = scope.spawn(|| locks.claim(|| [(Use, (*name.lock()).into())].into()));
            while locks.state.lock().claims.len() < 2 {
                std::thread::yield_now();
            }
            *name.lock() = "/new";
            drop(renaming);
            let _claimed = user.join().unwrap();
            assert_eq!(locks.state.lock().claims[0].1[0].1, PathBuf::from("/new"));
        });
    }
}
