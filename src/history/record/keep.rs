//! Puts a file's content among a step's kept files: by a link where nothing can change it any more, or else by a copy.

use crate::history::state::{Blob, Stamp};
use crate::history::store::Store;
use crate::sys::{Errno, RootedPath, Stat, copy, fail, files, raw};
use rustix::fs::{Mode, OFlags, Timespec, Timestamps, UTIME_OMIT};
use std::fs::File;
use std::io;

/// A larger file is kept from a change in place only where the disk can clone it.
pub const LARGEST_COPY: u64 = 256 << 20;

pub const BLOCK: u64 = 4096;

/// What is about to become of a file's content.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Threat {
    /// It stays as it is, though perhaps under another name or mode.
    None,
    /// It loses its name.
    Unlink,
    /// It is changed in place, or goes where no change is recorded.
    Overwrite,
}

pub struct Kept {
    number: u64,
    /// Made when it is first needed.
    dir: Option<RootedPath>,
    /// Each file in it, with its size.
    pub files: Vec<(Blob, u64)>,
    /// What it has ever held.
    pub bytes: u64,
}

impl Kept {
    pub fn new(number: u64) -> Self {
        Self { number, dir: None, files: Vec::new(), bytes: 0 }
    }

    fn place(&mut self, store: &Store, id: u32) -> io::Result<RootedPath> {
        if self.dir.is_none() {
            let dir = store.kept_by(self.number);
            dir.make_dirs(0o700)?;
            self.dir = Some(RootedPath::root(&dir.path())?);
        }
        Ok(self.dir.as_ref().ok_or(Errno::NOENT)?.join(id.to_string()))
    }

    fn note(&mut self, id: u32, size: u64) -> Blob {
        self.bytes = self.bytes.saturating_add(size.next_multiple_of(BLOCK));
        self.files.push((Blob(self.number, id), size));
        Blob(self.number, id)
    }

    pub fn link(&mut self, store: &Store, id: u32, file: &File, size: u64) -> io::Result<Blob> {
        self.place(store, id)?.link_from(file).map(|()| self.note(id, size))
    }

    /// Copies the start of `file`, which is the content that `stamp` stands for. Past `limit` it must be cloned.
    pub fn copy(&mut self, store: &Store, id: u32, file: &File, stamp: Stamp, limit: u64) -> io::Result<Blob> {
        // The caller's may be open only for writing, and has a position of its own.
        let source = File::from(rustix::fs::open(files::fd_path(file), OFlags::CLOEXEC, Mode::empty())?);
        let place = self.place(store, id)?;
        // A killed guard may have left a link there, to a file that is in use.
        let create = || place.open(OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY, 0o600);
        let copy = create().or_else(|error| place.unlink().or(Err(error)).and_then(|()| create()))?;
        let fill = || {
            match stamp.size() <= limit {
                true => copy_start(&source, &copy, stamp.size())?,
                false if rustix::fs::ioctl_ficlone(&copy, &source).is_ok() => copy.set_len(stamp.size())?,
                false => return fail(Errno::FBIG),
            }
            set_time(&copy, stamp)
        };
        fill().inspect_err(|_| drop(place.unlink())).map(|()| self.note(id, stamp.size()))
    }

    pub fn discard(&mut self, store: &Store, blob: Blob) {
        self.files.retain(|(other, _)| *other != blob);
        let _ = store.blob(blob).unlink();
    }
}

/// Whether no other name, and no open descriptor, leads to this file.
pub fn is_alone(file: &File, stat: &Stat) -> bool {
    stat.links == 1 && raw::is_only_opener(file)
}

/// With its extended attributes, and its owner as far as that can be given.
pub fn copy_start(source: &File, copy: &File, size: u64) -> io::Result<()> {
    let stat = Stat::of(source)?;
    if stat.size < size {
        return fail(Errno::STALE);
    }
    copy::content(source, copy, size)?;
    if stat.size > size {
        copy.set_len(size)?;
    }
    copy::extended_attributes(source, copy);
    if (stat.uid, stat.gid) != *crate::sys::namespace::OWN_IDS {
        let _ = std::os::unix::fs::fchown(copy, Some(stat.uid), Some(stat.gid));
    }
    Ok(())
}

pub fn set_time(file: &File, stamp: Stamp) -> io::Result<()> {
    let (tv_sec, nanos) = (stamp.time().div_euclid(1_000_000_000), stamp.time().rem_euclid(1_000_000_000));
    let (last_access, last_modification) =
        (Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT }, Timespec { tv_sec, tv_nsec: nanos as _ });
    Ok(rustix::fs::futimens(file, &Timestamps { last_access, last_modification })?)
}
