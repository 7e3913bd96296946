//! Keeps the index of an SQLite database's write-ahead log the same inside and outside.
//!
//! Programs share that file by mapping it, and a mapping of the guard's file is not one of the real file. But a program
//! changes it only under a lock, and trusts it only after taking one. So the two are brought together at each lock: the
//! bytes that were changed inside go to the real file, and the kernel then reads that again. Whole pages cannot go, since
//! programs outside change other bytes of the same page meanwhile.

use parking_lot::{Mutex, MutexGuard};
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// Two copies of the header, which names the last commit, and then how far checkpoints and readers have come.
const HEADER: usize = 136;
const HEADER_COPY: usize = 48;

pub struct WalIndex {
    state: Mutex<State>,
    turn: Mutex<()>,
}

#[derive(Default)]
struct State {
    /// What the kernel last read or wrote.
    cached: Vec<u8>,
    /// The bytes that the kernel has changed and the real file lacks, and a descriptor by which to write them.
    changes: BTreeMap<usize, u8>,
    writer: Option<File>,
    /// What programs inside see of the header. It must be no newer than what the kernel has of the database and its log.
    header: Header,
}

#[derive(Default, PartialEq, Eq)]
pub struct Header(Vec<u8>);

impl Header {
    fn of(file: &File) -> io::Result<Self> {
        let mut bytes = vec![0; HEADER];
        let _ = file.read_at(&mut bytes, 0)?;
        Ok(Self(bytes))
    }
}

impl State {
    fn note_cached(&mut self, offset: usize, data: &[u8]) {
        let end = offset + data.len();
        self.cached.resize(self.cached.len().max(end), 0);
        self.cached[offset..end].copy_from_slice(data);
    }
}

impl WalIndex {
    pub fn new(file: &File) -> io::Result<Self> {
        Ok(Self { state: State { header: Header::of(file)?, ..State::default() }.into(), turn: Mutex::default() })
    }

    /// `read` fills the buffer from the real file, and returns how far.
    pub fn read(
        &self, offset: usize, buffer: &mut [u8], read: impl FnOnce(&mut [u8]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let mut state = self.state.lock();
        let filled = read(buffer)?;
        let data = &mut buffer[..filled];
        for (byte, seen) in data.iter_mut().zip(state.header.0.iter().skip(offset)) {
            *byte = *seen;
        }
        for (place, byte) in state.changes.range(offset..offset + filled) {
            data[place - offset] = *byte;
        }
        if filled > 0 {
            state.note_cached(offset, data);
        }
        Ok(filled)
    }

    /// Takes pages that the kernel writes back from a mapping.
    pub fn write_back(&self, file: &File, offset: usize, pages: &[u8]) -> io::Result<()> {
        let mut state = self.state.lock();
        if state.writer.is_none() {
            state.writer = Some(file.try_clone()?);
        }
        let State { cached, changes, .. } = &mut *state;
        for (place, &byte) in (offset..).zip(pages) {
            if cached.get(place).copied().unwrap_or(0) != byte {
                changes.insert(place, byte);
            }
        }
        state.note_cached(offset, pages);
        Ok(())
    }

    /// Notes a plain write, which has reached the real file.
    pub fn note_write(&self, offset: usize, data: &[u8]) {
        let mut state = self.state.lock();
        state.note_cached(offset, data);
        for (seen, byte) in state.header.0.iter_mut().skip(offset).zip(data) {
            *seen = *byte;
        }
    }

    /// Writes the changes to the real file. They go from the end to the start, which is the order that SQLite's readers
    /// count on: the entries, then the header's second copy, then its first.
    pub fn publish(&self) -> io::Result<()> {
        let State { changes, writer: Some(file), header, .. } = &mut *self.state.lock() else { return Ok(()) };
        let all = Vec::from_iter(changes.iter().map(|(place, byte)| (*place, *byte)));
        for run in all.chunk_by(|one, next| one.0 + 1 == next.0 && next.0 != HEADER_COPY).rev() {
            file.write_all_at(&Vec::from_iter(run.iter().map(|(_, byte)| *byte)), run[0].0 as u64)?;
        }
        for (place, byte) in changes.range(..HEADER) {
            header.0[*place] = *byte;
        }
        changes.clear();
        Ok(())
    }

    /// The real file's header, if a program elsewhere has changed it.
    pub fn newer_header(&self, file: &File) -> io::Result<Option<Header>> {
        let state = self.state.lock();
        Ok(Some(Header::of(file)?).filter(|real| *real != state.header))
    }

    pub fn show(&self, header: Header) {
        self.state.lock().header = header;
    }

    /// To be held for a whole exchange.
    pub fn turn(&self) -> MutexGuard<'_, ()> {
        self.turn.lock()
    }
}

#[test]
fn each_side_keeps_the_bytes_that_it_changed_in_one_page() {
    let file = tempfile::tempfile().unwrap();
    file.set_len(4096).unwrap();
    let index = WalIndex::new(&file).unwrap();
    let read = || {
        let mut page = vec![0; 4096];
        index.read(0, &mut page, |buffer| file.read_at(buffer, 0)).unwrap();
        page
    };
    let mut page = read();
    (page[10], page[200]) = (1, 1);
    file.write_all_at(&[2], 11).and(file.write_all_at(&[2], 201)).unwrap();
    index.write_back(&file, 0, &page).unwrap();
    assert_eq!([10, 11, 200, 201].map(|place| read()[place]), [1, 0, 1, 2]);
    index.publish().unwrap();
    index.show(index.newer_header(&file).unwrap().unwrap());
    assert_eq!([10, 11, 200, 201].map(|place| read()[place]), [1, 2, 1, 2]);
}
