//! SQLite's files, as its description of the format and of its locks has them, and a copy of a database that is in use.

use super::raw::RangeLock;
use super::{Errno, ReadPath, Stat, fail, files, is, optional};
use rustix::fs::OFlags;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Beside a database, these hold the changes that it has yet to take up, and to take back.
pub const WAL: &str = "-wal";
pub const JOURNAL: &str = "-journal";
/// The index of the `WAL`. Each program that has the database open maps it, and the first one builds it.
pub const WAL_INDEX: &str = "-shm";
pub const ENDINGS: [&str; 3] = [WAL, JOURNAL, WAL_INDEX];

/// The size of a database is a multiple of this.
pub const SMALLEST_PAGE: u64 = 512;
const HEADER: &[u8; 16] = b"SQLite format 3\0";

/// A reader's lock on the database. It keeps out a writer that has no `WAL`, and the removal of one.
const READER: RangeLock = RangeLock { start: 0x4000_0002, end: 0x4000_01ff, kind: libc::F_RDLCK, pid: 0 };
/// A writer with a `JOURNAL` has this byte.
const WRITER: RangeLock = RangeLock { start: 0x4000_0001, end: 0x4000_0001, ..READER };
/// Two readers' locks on the `WAL_INDEX`. Writers go on, but the `WAL` is neither folded in nor started anew.
const WAL_READERS: RangeLock = RangeLock { start: 123, end: 124, ..READER };

const TRIES: u32 = 100;
const PAUSE: Duration = Duration::from_millis(25);

pub fn has_header(mut source: impl Read) -> bool {
    let mut start = [0; HEADER.len()];
    source.read_exact(&mut start).is_ok() && start == *HEADER
}

pub fn may_be_database(stat: &Stat) -> bool {
    stat.is_file() && stat.size > 0 && stat.size.is_multiple_of(SMALLEST_PAGE)
}

pub fn is_database(path: &ReadPath) -> bool {
    path.stat().is_ok_and(|stat| may_be_database(&stat)) && path.open_to_read(OFlags::NONBLOCK).is_ok_and(has_header)
}

/// The database that a path belongs to, by its name alone.
pub fn database_of(path: &Path) -> Option<&Path> {
    let stem = ENDINGS.iter().find_map(|ending| files::bytes(path).strip_suffix(ending.as_bytes()))?;
    Some(files::path(stem)).filter(|_| !stem.is_empty() && !stem.ends_with(b"/"))
}

pub fn with_ending(database: &Path, ending: &str) -> PathBuf {
    files::path(&[files::bytes(database), ending.as_bytes()].concat()).to_owned()
}

pub fn beside<Access>(database: &super::RootedPath<Access>, ending: &str) -> Option<super::RootedPath<Access>> {
    Some(database.parent()?.join(with_ending(database.path().file_name()?.as_ref(), ending)))
}

/// A crash has left half a transaction in it, which the next program to open it takes back.
pub fn needs_recovery(database: &ReadPath) -> bool {
    let has_content = |journal: ReadPath| {
        let mut first = [0];
        journal.open_to_read(OFlags::NONBLOCK).and_then(|mut it| it.read_exact(&mut first)).is_ok() && first != [0]
    };
    let has_no_writer = |file: File| WRITER.obstacle(&file).is_ok_and(|lock| lock.kind == libc::F_UNLCK);
    beside(database, JOURNAL).is_some_and(has_content)
        && database.open_to_read(OFlags::NONBLOCK).is_ok_and(has_no_writer)
}

/// Fills `copy` with all that is committed, so that it needs no log. Fails with `EAGAIN` if no whole state can be had.
pub fn copy_whole(database: &ReadPath, copy: &File) -> io::Result<()> {
    for _ in 0..TRIES {
        copy.set_len(0)?;
        if try_to_copy(database, copy)? {
            return Ok(());
        }
        std::thread::sleep(PAUSE);
    }
    fail(Errno::AGAIN)
}

fn try_to_copy(database: &ReadPath, copy: &File) -> io::Result<bool> {
    let open = |ending| match beside(database, ending) {
        Some(path) => optional(path.open_to_read(OFlags::NONBLOCK)),
        None => Ok(None),
    };
    let lock = |lock: RangeLock, file: &File| match lock.set(file) {
        Err(error) if is(&error, Errno::AGAIN) => Ok(false),
        taken => taken.map(|()| true),
    };
    let source = database.open_to_read(OFlags::NONBLOCK)?;
    let is_reader = lock(READER, &source)?;
    let index = open(WAL_INDEX)?;
    let wal = open(WAL)?;
    let is_held = match (&index, &wal) {
        (Some(index), _) => is_reader && lock(WAL_READERS, index)?,
        // A program in exclusive mode keeps its lock for good, and has no index. Only the stamps can tell then.
        (None, wal) => is_reader && wal.is_none(),
    };
    let stats = || [Some(&source), wal.as_ref()].into_iter().flatten().map(Stat::of).collect::<io::Result<Vec<_>>>();
    let before = stats()?;
    let is_half_written = !is_reader && open(JOURNAL)?.is_some();
    if is_half_written || needs_recovery(database) || !(is_held || before.iter().all(Stat::is_settled)) {
        return Ok(false);
    }
    files::copy_content(&source, copy, before[0].size)?;
    if let Some(wal) = &wal {
        fold_in(wal, copy)?;
    }
    let watched = if is_held { 1 } else { before.len() };
    Ok(before.iter().zip(stats()?).take(watched).all(|(then, now)| then.stamp() == now.stamp()))
}

const WAL_HEADER: usize = 32;
const FRAME_HEADER: usize = 24;
const WAL_MAGIC: u32 = 0x377f_0682;

fn number(bytes: &[u8], at: usize) -> u32 {
    u32::from_be_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

struct Checksum {
    is_big_endian: bool,
    sums: [u32; 2],
}

impl Checksum {
    fn add(&mut self, bytes: &[u8]) {
        let word = if self.is_big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
        for &[first, second] in bytes.as_chunks::<4>().0.as_chunks::<2>().0 {
            self.sums[0] = self.sums[0].wrapping_add(word(first)).wrapping_add(self.sums[1]);
            self.sums[1] = self.sums[1].wrapping_add(word(second)).wrapping_add(self.sums[0]);
        }
    }

    fn is_at(&self, bytes: &[u8], at: usize) -> bool {
        self.sums == [number(bytes, at), number(bytes, at + 4)]
    }
}

/// Writes the pages of each whole transaction into the copy. The log ends at the first frame that does not add up.
fn fold_in(wal: &File, copy: &File) -> io::Result<()> {
    let mut reader = BufReader::new(wal.take(Stat::of(wal)?.size));
    let mut header = [0; WAL_HEADER];
    let mut read = |buffer: &mut [u8]| match reader.read_exact(buffer) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
        done => done.map(|()| true),
    };
    if !read(&mut header)? {
        return Ok(());
    }
    let magic = number(&header, 0);
    let page_size = u64::from(number(&header, 8));
    let mut checksum = Checksum { is_big_endian: magic & 1 == 1, sums: [0, 0] };
    checksum.add(&header[..24]);
    if magic & !1 != WAL_MAGIC || !(SMALLEST_PAGE..=1 << 16).contains(&page_size) || !checksum.is_at(&header, 24) {
        return Ok(());
    }
    let mut frame = vec![0; FRAME_HEADER + page_size as usize];
    let mut place = WAL_HEADER as u64;
    let mut uncommitted = Vec::new();
    while read(&mut frame)? {
        checksum.add(&frame[..8]);
        checksum.add(&frame[FRAME_HEADER..]);
        let page = u64::from(number(&frame, 0));
        let pages_after_commit = u64::from(number(&frame, 4));
        if page == 0 || frame[8..16] != header[16..24] || !checksum.is_at(&frame, 16) {
            break;
        }
        uncommitted.push((page, place + FRAME_HEADER as u64));
        place += frame.len() as u64;
        if pages_after_commit > 0 {
            for (page, place) in uncommitted.drain(..) {
                wal.read_exact_at(&mut frame[FRAME_HEADER..], place)?;
                copy.write_all_at(&frame[FRAME_HEADER..], (page - 1) * page_size)?;
            }
            copy.set_len(pages_after_commit * page_size)?;
        }
    }
    Ok(())
}
