//! Stores the content of a file that is about to be destroyed.

use crate::history::state::{Content, Stamp, id_of};
use crate::history::store::Store;
use crate::sys::{Errno, Stat, fail, raw};
use std::fs::File;
use std::io;

/// Up to this size a file is moved in with no look at the disk's free room.
const SMALL: u64 = 64 << 10;

/// What is about to become of a file's content.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ContentLoss {
    /// It stays as it is, though perhaps under another name or mode.
    None,
    /// It loses its name.
    Unlink,
    /// It loses its name, and the store has its blocks already. Moving it in would keep them twice.
    UnlinkStored,
    /// It is changed in place, or goes where no change is recorded.
    Overwrite,
}

pub struct Keeping<'a> {
    pub store: &'a Store,
    pub file: &'a File,
    pub stamp: Stamp,
    pub loss: ContentLoss,
    /// Git replaces an index and never changes one in place, so other names of it do no harm.
    pub is_index: bool,
    /// Otherwise a removal is not kept on a disk that is nearly full, since it is meant to free room.
    pub at_any_cost: bool,
}

impl Keeping<'_> {
    /// `name` is what the content is called if the file is moved in.
    pub fn keep(&self, name: Content) -> io::Result<Content> {
        let contents = &self.store.contents;
        let stat = Stat::of(self.file)?;
        let size = self.stamp.size();
        if id_of(&stat) != self.stamp.id() {
            return fail(Errno::STALE);
        }
        let is_too_costly = || {
            let disk = self.store.disk();
            disk.lacking() > 0 && size > disk.reserve
        };
        if size > SMALL && !self.at_any_cost && is_too_costly() {
            return fail(Errno::NOSPC);
        }
        let may_move =
            matches!(self.loss, ContentLoss::Unlink | ContentLoss::UnlinkStored) && Stamp::of(&stat) == self.stamp;
        if let Some(content) = contents.known_content(&stat).filter(|_| !self.is_index) {
            return Ok(content);
        }
        if may_move
            && self.loss == ContentLoss::Unlink
            && (self.is_index || (stat.links == 1 && raw::is_only_opener(self.file)))
            && let Ok(content) = contents.move_in(self.file, size, name)
        {
            return Ok(content);
        }
        match contents.put(self.file, size) {
            // It cannot be read, or there is no room for a copy. If anything changes it later, its time will tell.
            Err(_) if may_move => contents.move_in(self.file, size, name),
            stored => stored,
        }
    }
}
