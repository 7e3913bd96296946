//! What each file of an inherited entry was when it was copied, so that a later change is found without reading it.
//!
//! A row on disk is `COPY SOURCE PATH\0`, with two stamps of 16 hexadecimal digits.

use crate::sys::stat::timespec;
use crate::sys::{Stat, files};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

/// A hash of a file's metadata that every release computes alike. The default matches no file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp(u64);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamps {
    pub copy: Stamp,
    pub source: Stamp,
}

/// By the path within the entry, which is empty for the entry itself.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Manifest(BTreeMap<Vec<u8>, Stamps>);

impl Stamp {
    /// A folder's times change with what it holds, which has rows of its own.
    pub const FOLDER: Self = Self(2);

    pub fn of(stat: &Stat) -> Self {
        let changed = timespec(stat.ctime);
        if stat.is_dir() { Self::FOLDER } else { Self(hash(stat, [changed.tv_sec, changed.tv_nsec]) | 1) }
    }

    /// For a file that others make hard links to, since each new link moves its time of change.
    pub fn of_linked(stat: &Stat) -> Self {
        if stat.is_dir() { Self::FOLDER } else { Self(hash(stat, [0, 0]) & !1) }
    }

    pub fn matches(self, stat: &Stat) -> bool {
        self == if self.0 & 1 == 1 { Self::of(stat) } else { Self::of_linked(stat) }
    }

    pub fn bits(self) -> u64 {
        self.0
    }
}

fn hash(stat: &Stat, [first, second]: [i64; 2]) -> u64 {
    let modified = timespec(stat.mtime);
    let mode = stat.kind.as_raw_mode() | stat.mode;
    let words =
        [mode.into(), stat.size as i64, stat.identity.inode as i64, modified.tv_sec, modified.tv_nsec, first, second];
    files::stable_hash(words.map(i64::to_le_bytes).as_flattened())
}

impl Manifest {
    /// A damaged row is left out, so that its file counts as changed and is kept.
    pub fn parse(text: &[u8]) -> Self {
        let stamp = |digits: &[u8]| Some(Stamp(u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?));
        let row = |row: &[u8]| {
            let stamps = Stamps { copy: stamp(row.get(..16)?)?, source: stamp(row.get(17..33)?)? };
            Some((row.get(34..)?.strip_suffix(b"\0")?.to_vec(), stamps))
        };
        Self(text.split_inclusive(|&byte| byte == 0).filter_map(row).collect())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let row = |(path, stamps): (&Vec<u8>, &Stamps)| {
            [format!("{:016x} {:016x} ", stamps.copy.0, stamps.source.0).as_bytes(), path, b"\0"].concat()
        };
        self.0.iter().map(row).collect::<Vec<_>>().concat()
    }

    pub fn get(&self, within: &Path) -> Option<Stamps> {
        self.0.get(files::bytes(within)).copied()
    }

    /// Whether this is the file as it was copied.
    pub fn is_unchanged(&self, within: &Path, stat: &Stat) -> bool {
        self.get(within).is_some_and(|stamps| stamps.copy.matches(stat))
    }

    pub fn insert(&mut self, within: &Path, stamps: Stamps) {
        self.0.insert(files::bytes(within).to_vec(), stamps);
    }

    /// Forgets a path and all beneath it.
    pub fn remove(&mut self, within: &Path) {
        self.0.retain(|path, _| files::within(files::path(path), within).is_none());
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(|path| files::path(path))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::fuzz;
    use std::fs::{self, File};

    #[test]
    fn an_edit_that_keeps_size_and_time_is_a_change_and_a_new_link_to_a_linked_file_is_none() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("file");
        fs::write(&path, "one").unwrap();
        let before = Stat::of_path(&path).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(25));
        fs::hard_link(&path, dir.path().join("link")).unwrap();
        assert!(Stamp::of_linked(&before).matches(&Stat::of_path(&path).unwrap()));
        fs::write(&path, "two").unwrap();
        assert!(!Stamp::of_linked(&before).matches(&Stat::of_path(&path).unwrap()));
        File::open(&path).unwrap().set_modified(before.mtime).unwrap();
        assert!(Stamp::of(&before).matches(&before) && !Stamp::of(&before).matches(&Stat::of_path(&path).unwrap()));
    }

    #[test]
    fn stamps_are_those_that_were_stored() {
        let time = std::time::UNIX_EPOCH + std::time::Duration::new(1_800_000_000, 5);
        let mut stat =
            Stat { mode: 0o644, size: 7, mtime: time, ctime: time, ..Stat::of(tempfile::tempfile().unwrap()).unwrap() };
        stat.identity.inode = 9;
        assert_eq!([Stamp::of(&stat).0, Stamp::of_linked(&stat).0], [0x2760_1833_0485_acd1, 0x6cab_82c6_3b8e_9f1e]);
    }

    #[test]
    fn a_folder_is_removed_with_what_it_holds_and_no_neighbour() {
        let mut manifest = Manifest::default();
        for path in &["", "a", "a/b", "ab", "a.b"] {
            manifest.insert(Path::new(path), Stamps::default());
        }
        manifest.remove(Path::new("a"));
        assert_eq!(manifest.paths().collect::<Vec<_>>(), ["", "a.b", "ab"].map(Path::new));
    }

    #[test]
    fn fuzzed_it_keeps_what_it_read() {
        let sample = b"0000000000000002 0000000000000002 \x0000000000000000ff 0000000000000f00 a \n\xff/b\0";
        assert_eq!(Manifest::parse(sample).to_bytes(), sample);
        fuzz::damaged(&[sample], &[b"\0", b" ", b"/", b"f"], |input| {
            let manifest = Manifest::parse(input);
            assert_eq!(Manifest::parse(&manifest.to_bytes()), manifest);
        });
    }
}
