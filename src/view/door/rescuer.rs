//! Under `--native` a file's two paths lie on two devices, so `cp MAIN/f f` and `mv MAIN/f f` take one file for two, and
//! destroy it by the worktree's path, past the guard. They look at main's path first, and the file is saved then.

use crate::audit::saved::{self, Saved};
use crate::policy::Zone;
use crate::sys::{Errno, fail};
use crate::view::route::Located;
use std::io;

/// They may remove the destination before they open the source.
const COPIERS: [&str; 4] = ["cp", "mv", "install", "busybox"];
/// A larger file is kept from them altogether.
const LARGEST_FOR_COPIERS: u64 = 64 << 20;

pub struct Rescuer(pub Saved);

impl Rescuer {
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
        let _ = self.save(at, saved::LARGEST_FILE);
    }

    fn save(&self, at: &Located, limit: u64) -> io::Result<()> {
        let stat = at.existing()?;
        let is_like = |mains: &&crate::sys::ReadPath| {
            mains.stat().is_ok_and(|it| it.size == stat.size) && mains.has_same_content(at.shown())
        };
        match at.route.lower().filter(is_like) {
            Some(_) => Ok(()),
            None if stat.size > limit => fail(Errno::FBIG),
            None => self.0.keep(&at.route.rel, &at.shown().read()?, stat.mode),
        }
    }
}
