//! Under `--native` a file's two paths lie on two devices, so `cp MAIN/f f` and `mv MAIN/f f` take one file for two, and
//! destroy it by the worktree's path, past the guard. They look at main's path first, and the file is saved then.

use crate::concurrency::Cache;
use crate::history::record::OwnStep;
use crate::history::{Area, History, Key, Kind};
use crate::policy::Zone;
use crate::sys::{Errno, fail};
use crate::view::route::Located;
use std::io;
use std::sync::Arc;

/// They may remove the destination before they open the source.
const COPIERS: [&str; 4] = ["cp", "mv", "install", "busybox"];
/// A larger file is kept from them altogether.
const LARGEST_FOR_COPIERS: u64 = 64 << 20;

const LARGEST_FOR_READERS: u64 = 8 << 20;

pub struct Rescuer {
    history: Arc<History>,
    /// The stamps of the files that are kept already.
    kept: Cache<u64, ()>,
}

impl Rescuer {
    pub fn new(history: Arc<History>) -> Self {
        Self { history, kept: Cache::new(4096) }
    }

    /// Whether this is a file of the worktree's, by main's path.
    pub fn concerns(at: &Located) -> bool {
        matches!(at.route.zone, Zone::Main | Zone::InheritedAtMain)
            && at.in_upper
            && at.stat.is_some_and(|it| it.is_file())
    }

    /// Fails if the program must not go on.
    pub fn before_lookup(&self, program: &str, at: &Located) -> io::Result<()> {
        if COPIERS.contains(&program) { self.save(at, LARGEST_FOR_COPIERS) } else { Ok(()) }
    }

    /// Any program may be about to write what it reads to the worktree's path. Most are not, so none is stopped.
    pub fn before_open(&self, at: &Located) {
        let _ = self.save(at, LARGEST_FOR_READERS);
    }

    fn save(&self, at: &Located, limit: u64) -> io::Result<()> {
        let stat = at.existing()?;
        let is_like = |mains: &&crate::sys::ReadPath| {
            mains.stat().is_ok_and(|it| it.size == stat.size) && mains.has_same_content(at.shown())
        };
        if self.kept.get(&stat.stamp()).is_some() || at.route.lower().filter(is_like).is_some() {
            return Ok(());
        }
        if stat.size > limit || self.history.budget.is_zero() {
            return fail(Errno::FBIG);
        }
        let mut step = OwnStep::begin(&self.history, Kind::Background, "a read by main's path".into())?;
        let is_kept = step.recording().witness(&Key::new(Area::Worktree, &at.route.rel));
        step.finish()?;
        if !is_kept {
            return fail(Errno::IO);
        }
        if stat.is_settled() {
            self.kept.insert(stat.stamp(), ());
        }
        Ok(())
    }
}
