//! Reads inotify's events in batches, so that a file's many events cost one look at it.

use crate::view::cache::{Inotify, Listener, Name, NodeId};
use rustc_hash::FxHashMap;
use rustix::fs::inotify::{ReadFlags, Reader};
use smallvec::SmallVec;
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;

const LARGEST_BATCH: usize = 20_000;

/// The events that make or remove a name, and those that change what it leads to.
pub const NAMES: ReadFlags =
    ReadFlags::CREATE.union(ReadFlags::DELETE).union(ReadFlags::MOVED_FROM).union(ReadFlags::MOVED_TO);
pub const CONTENT: ReadFlags = ReadFlags::MODIFY.union(ReadFlags::CLOSE_WRITE).union(ReadFlags::ATTRIB);

/// What inotify said of one name, in one batch.
#[derive(Debug, Clone, Copy)]
pub struct Events {
    pub flags: ReadFlags,
    /// The first of them made the name.
    pub is_fresh: bool,
}

#[derive(Default)]
pub struct Batch {
    /// By folder and name; the empty name is the folder itself.
    pub events: FxHashMap<(NodeId, Name), Events>,
    /// The old and the new name of each.
    pub moved_dirs: Vec<[(NodeId, Name); 2]>,
    pub worktrees_changed: bool,
    /// The kernel's queue was full, so events were lost.
    pub overflowed: bool,
    pub more_are_waiting: bool,
}

impl Batch {
    pub fn read(inotify: &Inotify) -> Self {
        let mut batch = Self::default();
        let mut leaving = None;
        let Some(fd) = inotify.fd() else { return batch };
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = Reader::new(fd, &mut buffer);
        let mut count = 0;
        while !batch.more_are_waiting
            && let Ok(event) = reader.next()
        {
            let flags = event.events();
            let name = OsStr::from_bytes(event.file_name().map_or(&[], |it| it.to_bytes()));
            let dirs = batch.add(inotify, event.wd(), name, flags);
            // The two halves of a rename have the same cookie.
            if flags.contains(ReadFlags::ISDIR | ReadFlags::MOVED_FROM) {
                leaving = Some((event.cookie(), dirs, Name::from(name)));
            } else if let Some((_, from, old)) = leaving.take_if(|leaving| leaving.0 == event.cookie()) {
                let pairs = from.iter().flat_map(|&from| dirs.iter().map(move |&to| (from, to)));
                batch.moved_dirs.extend(pairs.map(|(from, to)| [(from, old.clone()), (to, name.into())]));
            } else if flags.contains(ReadFlags::IGNORED) {
                inotify.note_ended(event.wd());
            }
            count += 1;
            batch.more_are_waiting = count >= LARGEST_BATCH && reader.is_buffer_empty();
        }
        batch
    }

    /// Returns the folders that the event is about.
    fn add(&mut self, inotify: &Inotify, watch: i32, name: &OsStr, flags: ReadFlags) -> SmallVec<[NodeId; 2]> {
        self.overflowed |= flags.contains(ReadFlags::QUEUE_OVERFLOW);
        let mut dirs = SmallVec::new();
        for listener in inotify.listeners(watch) {
            let Listener::Node(dir) = listener else {
                self.worktrees_changed |= flags.contains(ReadFlags::ISDIR) || name.is_empty() || name == "gitdir";
                continue;
            };
            let first = Events { flags, is_fresh: flags.contains(ReadFlags::CREATE) };
            self.events.entry((dir, name.into())).or_insert(first).flags |= flags;
            dirs.push(dir);
        }
        dirs
    }
}
