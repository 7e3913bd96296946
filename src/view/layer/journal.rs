//! A small map on disk. Each change is one append, so a crash tears at most the last, which is then dropped.
//!
//! A record is `+KEY\0VALUE\0` or `-KEY\0\0`.

use crate::sys::files;
use crate::sys::optional;
use parking_lot::RwLock;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// About a million paths.
const LARGEST: u64 = 256 << 20;

pub struct Journal {
    path: PathBuf,
    is_read_only: bool,
    state: RwLock<State>,
}

#[derive(Default)]
struct State {
    map: BTreeMap<Box<[u8]>, Box<[u8]>>,
    file: Option<File>,
    records: usize,
    /// The file ends in part of a record, or lacks one, so it must be rewritten before the next append.
    torn: bool,
}

impl Journal {
    /// Damage before the end is refused: the next change would else wipe out the records after it.
    pub fn open(path: PathBuf) -> io::Result<Self> {
        let read = optional(files::read_limited(&path, LARGEST)).and_then(|it| parse(&it.unwrap_or_default()));
        let state = read.map_err(|error| {
            let cure = "move that file away, and the files that the worker deleted may show again";
            io::Error::other(format!("cannot read {}: {error}; {cure}", path.display()))
        })?;
        Ok(Self { path, is_read_only: false, state: RwLock::new(state) })
    }

    /// As `open`, for someone who is not the layer's writer. Each change fails.
    pub fn read(path: PathBuf) -> io::Result<Self> {
        Ok(Self { is_read_only: true, ..Self::open(path)? })
    }

    pub fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.state.read().map.get(key).map(|value| value.to_vec())
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        self.state.read().map.contains_key(key)
    }

    /// Whether the path, or a folder above it, is a key.
    pub fn covers(&self, path: &Path) -> bool {
        let state = self.state.read();
        !state.map.is_empty() && files::prefixes(path).any(|prefix| state.map.contains_key(files::bytes(prefix)))
    }

    pub fn keys_starting(&self, start: &[u8]) -> Vec<Vec<u8>> {
        let state = self.state.read();
        let from = (std::ops::Bound::Included(start), std::ops::Bound::Unbounded);
        state.map.range::<[u8], _>(from).map(|(key, _)| key.to_vec()).take_while(|key| key.starts_with(start)).collect()
    }

    pub fn set(&self, key: &[u8], value: &[u8]) -> io::Result<()> {
        let mut state = self.state.write();
        if state.map.get(key).is_none_or(|old| **old != *value) {
            self.append(&mut state, b"+", key, value)?;
            state.map.insert(key.into(), value.into());
        }
        Ok(())
    }

    pub fn remove(&self, key: &[u8]) -> io::Result<()> {
        let mut state = self.state.write();
        if state.map.contains_key(key) {
            self.append(&mut state, b"-", key, b"")?;
            state.map.remove(key);
        }
        Ok(())
    }

    /// Adds a path, in the place of the keys beneath it.
    pub fn cover(&self, path: &Path) -> io::Result<()> {
        self.set(files::bytes(path), b"")?;
        self.remove_beneath(path)
    }

    /// As `cover`, for the removal that is to make room on a full disk. The path is then written down later.
    pub fn cover_even_if_full(&self, path: &Path) -> io::Result<()> {
        match self.cover(path) {
            Err(error) if matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => {
                let mut state = self.state.write();
                state.map.insert(files::bytes(path).into(), Box::default());
                state.torn = true;
                Ok(())
            }
            done => done,
        }
    }

    /// Writes down what a full disk had no room for.
    pub fn catch_up(&self) -> io::Result<()> {
        let mut state = self.state.write();
        if state.torn && !self.is_read_only { self.rewrite(&mut state) } else { Ok(()) }
    }

    /// Removes a path, and the keys beneath it.
    pub fn uncover(&self, path: &Path) -> io::Result<()> {
        self.remove(files::bytes(path))?;
        self.remove_beneath(path)
    }

    fn remove_beneath(&self, path: &Path) -> io::Result<()> {
        for key in &self.keys_starting(&[files::bytes(path), b"/"].concat()) {
            self.remove(key)?;
        }
        Ok(())
    }

    fn rewrite(&self, state: &mut State) -> io::Result<()> {
        let all: Vec<u8> = state.map.iter().flat_map(|(key, value)| record(b"+", key, value)).collect();
        files::replace(&self.path, &all, 0o600)?;
        (state.file, state.records, state.torn) = (None, state.map.len(), false);
        Ok(())
    }

    fn append(&self, state: &mut State, sign: &[u8], key: &[u8], value: &[u8]) -> io::Result<()> {
        if self.is_read_only {
            return Err(io::ErrorKind::ReadOnlyFilesystem.into());
        }
        if key.contains(&0) || value.contains(&0) {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        if state.torn || state.records > 2 * state.map.len() + 4096 {
            self.rewrite(state)?;
        }
        let mut file = state.file.take().map_or_else(|| files::append_to(&self.path), Ok)?;
        state.torn = true;
        file.write_all(&record(sign, key, value))?;
        (state.file, state.torn) = (Some(file), false);
        state.records += 1;
        Ok(())
    }
}

fn parse(content: &[u8]) -> io::Result<State> {
    let mut state = State::default();
    let mut rest = content;
    while let [sign @ (b'+' | b'-'), record @ ..] = rest {
        let mut fields = record.splitn(3, |&byte| byte == 0);
        let (Some(key), Some(value), Some(after)) = (fields.next(), fields.next(), fields.next()) else {
            return Ok(State { torn: true, ..state });
        };
        match sign {
            b'+' => state.map.insert(key.into(), value.into()),
            _ => state.map.remove(key),
        };
        state.records += 1;
        rest = after;
    }
    // A power cut can leave zeros at the end.
    if rest.iter().any(|&byte| byte != 0) {
        return Err(io::Error::other(format!("it is damaged at byte {}", content.len() - rest.len())));
    }
    Ok(State { torn: !rest.is_empty(), ..state })
}

fn record(sign: &[u8], key: &[u8], value: &[u8]) -> Vec<u8> {
    [sign, key, b"\0", value, b"\0"].concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::fuzz;
    use std::fs;

    #[test]
    fn a_file_cut_at_any_byte_keeps_its_whole_records_and_takes_more() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("journal");
        let whole = [record(b"+", b"a", b"1"), record(b"+", b"b\nc", b"2")].concat();
        for cut in 0..=whole.len() {
            fs::write(&path, &whole[..cut]).unwrap();
            Journal::open(path.clone()).unwrap().set(b"new", b"3").unwrap();
            let journal = Journal::open(path.clone()).unwrap();
            assert_eq!((journal.contains(b"a"), journal.contains(b"b\nc")), (cut >= 5, cut == whole.len()));
            assert_eq!(journal.get(b"new").unwrap(), b"3");
        }
    }

    #[test]
    fn a_folder_covers_what_is_beneath_it_and_no_neighbour() {
        let dir = tempfile::tempdir().unwrap();
        let journal = Journal::open(dir.path().join("journal")).unwrap();
        for path in ["a/b/c", "a/bc", "a/b"] {
            journal.cover(Path::new(path)).unwrap();
        }
        assert_eq!(journal.keys_starting(b""), [&b"a/b"[..], b"a/bc"]);
        assert!(journal.covers(Path::new("a/b/x")) && !journal.covers(Path::new("a/bx")));
    }

    #[test]
    fn damage_in_the_middle_is_refused_and_zeros_at_the_end_are_not() {
        assert_eq!(parse(b"+a\0\0?b\0\0+c\0\0").err().unwrap().to_string(), "it is damaged at byte 4");
        assert!(parse(b"+a\0\0\0\0\0").is_ok_and(|state| state.torn && state.map.len() == 1));
    }

    #[test]
    fn fuzzed_it_is_refused_untouched_or_keeps_what_it_read() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("journal");
        let sample = b"+node_modules/a\0\0+refs/heads/x\0granted\0-node_modules/a\0\0+/home/\xff\n\0\0+.env\0\0";
        fuzz::damaged(&[sample], &[b"\0", b"+", b"-", b"/", b"+a\0\0"], |input| {
            fs::write(&path, input).unwrap();
            let Ok(journal) = Journal::open(path.clone()) else { return assert_eq!(fs::read(&path).unwrap(), input) };
            let mut expected = journal.state.read().map.clone();
            expected.insert(b"new"[..].into(), b"value"[..].into());
            journal.set(b"new", b"value").unwrap();
            assert_eq!(Journal::open(path.clone()).unwrap().state.read().map, expected);
        });
    }

    #[test]
    fn past_its_limit_it_is_refused_unread() {
        fuzz::capped(|| {
            let file = fuzz::huge_file(LARGEST + 1);
            assert!(Journal::open(file.path().into()).err().unwrap().to_string().contains("larger than 256 MiB"));
        });
    }
}
