//! Git's `packed-refs` file.

use super::{ObjectId, RefName};
use std::collections::BTreeMap;
use std::io;

/// Larger files are refused: about ten million refs.
pub const LARGEST: u64 = 1 << 30;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct PackedRefs {
    text: Vec<u8>,
    header: usize,
    /// Where each ref's lines start and end, in the order of the names.
    records: Vec<(u32, u32)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Record<'a> {
    pub name: &'a [u8],
    pub oid: &'a [u8],
    /// Its line, and its peeled line if it has one.
    text: &'a [u8],
}

impl PackedRefs {
    pub fn parse(text: Vec<u8>) -> io::Result<Self> {
        let invalid = |what: &str| io::Error::new(io::ErrorKind::InvalidData, format!("packed-refs {what}"));
        if text.len() as u64 > LARGEST {
            return Err(invalid("is larger than 1 GiB"));
        }
        let mut header = 0;
        let mut records = Vec::<(u32, u32)>::new();
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &text).map(|newline| newline + 1) {
            match (&text[start..end - 1], records.last_mut()) {
                ([b'#', ..], _) if start == 0 => header = end,
                ([b'^', oid @ ..], Some(record)) if ObjectId::is_valid(oid) => record.1 = end as u32,
                _ if split(&text[start..end]).is_some_and(|record| ObjectId::is_valid(record.oid)) => {
                    records.push((start as u32, end as u32))
                }
                _ => return Err(invalid(&format!("has a damaged line at byte {start}"))),
            }
            start = end;
        }
        if start < text.len() {
            return Err(invalid("ends in the middle of a line"));
        }
        records.sort_by_key(|&span| record(&text, span).name);
        Ok(Self { text, header, records })
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }

    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        self.records.iter().map(|&span| record(&self.text, span))
    }

    pub fn get(&self, name: &[u8]) -> Option<&[u8]> {
        let index = self.records.binary_search_by_key(&name, |&span| record(&self.text, span).name).ok()?;
        Some(record(&self.text, self.records[index]).oid)
    }

    pub fn names_starting<'a>(&'a self, start: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        let first = self.records.partition_point(|&span| record(&self.text, span).name < start);
        self.records[first..]
            .iter()
            .map(|&span| record(&self.text, span).name)
            .take_while(move |name| name.starts_with(start))
    }

    pub fn keeping(&self, mut keep: impl FnMut(&[u8]) -> bool) -> Self {
        let mut kept = Self { text: self.text[..self.header].to_vec(), header: self.header, records: Vec::new() };
        for record in self.iter().filter(|record| keep(record.name)) {
            let start = kept.text.len() as u32;
            kept.text.extend_from_slice(record.text);
            kept.records.push((start, kept.text.len() as u32));
        }
        kept
    }

    /// With these refs too, in the place of any of the same names.
    pub fn with(&self, added: &BTreeMap<RefName, ObjectId>) -> io::Result<Self> {
        let mut lines: BTreeMap<_, _> = self.iter().map(|record| (record.name, record.text.to_vec())).collect();
        lines.extend(
            added.iter().map(|(name, id)| (name.as_bytes(), [id.as_bytes(), b" ", name.as_bytes(), b"\n"].concat())),
        );
        // Nothing says which of them are annotated tags, so the header promises no peeled lines.
        Self::parse(b"# pack-refs with: sorted \n".iter().copied().chain(lines.into_values().flatten()).collect())
    }

    /// The names that `rewritten` lacks, or `None` if it adds or moves a ref.
    pub fn dropped_by(&self, rewritten: &Self) -> Option<Vec<RefName>> {
        rewritten.iter().all(|record| self.get(record.name) == Some(record.oid)).then(|| {
            self.iter()
                .filter(|record| rewritten.get(record.name).is_none())
                .map(|record| RefName::new(record.name))
                .collect()
        })
    }
}

fn split(text: &[u8]) -> Option<Record<'_>> {
    let line = &text[..memchr::memchr(b'\n', text)?];
    let space = memchr::memchr(b' ', line).filter(|&space| space + 1 < line.len())?;
    Some(Record { oid: &line[..space], name: &line[space + 1..], text })
}

fn record(text: &[u8], (start, end): (u32, u32)) -> Record<'_> {
    split(&text[start as usize..end as usize]).unwrap_or(Record { name: b"", oid: b"", text: b"" })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::repo::refs::Refs;
    use crate::sys::{RootedPath, fuzz};

    fn packed(lines: &[&str]) -> PackedRefs {
        let text: String =
            lines.iter().map(|line| line.replace('A', &"a".repeat(40)).replace('B', &"b".repeat(40)) + "\n").collect();
        PackedRefs::parse(text.into()).unwrap()
    }

    #[test]
    fn a_dropped_tag_takes_its_peeled_line_along() {
        let all = packed(&["# pack-refs with: sorted", "A refs/heads/x", "A refs/tags/v1", "^B", "B refs/tags/v2"]);
        let rest = all.keeping(|name| name != b"refs/tags/v1");
        assert_eq!(rest, packed(&["# pack-refs with: sorted", "A refs/heads/x", "B refs/tags/v2"]));
        assert_eq!(all.dropped_by(&rest), Some(vec![RefName::new("refs/tags/v1")]));
    }

    #[test]
    fn adding_or_moving_a_ref_is_more_than_dropping() {
        let before = packed(&["A refs/heads/x"]);
        assert_eq!(before.dropped_by(&packed(&["B refs/heads/x"])), None);
        assert_eq!(before.dropped_by(&packed(&["A refs/heads/x", "A refs/heads/y"])), None);
    }

    #[test]
    fn damage_is_refused() {
        for text in ["nonsense\n", "^aaaa\n", &format!("{} refs/heads/torn", "a".repeat(40))] {
            assert!(PackedRefs::parse(text.into()).is_err(), "{text}");
        }
    }

    #[test]
    fn fuzzed_it_is_refused_or_every_line_is_accounted_for() {
        let sample = packed(&["# pack-refs with: sorted", "A refs/heads/x", "B refs/stash", "A refs/tags/v1", "^B"]);
        let wide = format!("{} refs/heads/wide\n", "c".repeat(64));
        fuzz::damaged(&[sample.text(), wide.as_bytes()], &[b"\n", b" ", b"^", b"#", b"a", b"\0", b"\r"], |input| {
            let Ok(all) = PackedRefs::parse(input.to_vec()) else { return };
            let same = all.keeping(|_| true);
            assert_eq!((same.text().len(), &PackedRefs::parse(same.text().to_vec()).unwrap()), (input.len(), &same));
            for record in all.iter() {
                assert!(ObjectId::is_valid(record.oid) && all.get(record.name).is_some());
                let rest = PackedRefs::parse(all.keeping(|name| name != record.name).text).unwrap();
                assert!(rest.get(record.name).is_none());
                assert!(all.dropped_by(&rest).into_iter().flatten().all(|dropped| dropped.as_bytes() == record.name));
            }
        });
    }

    #[test]
    fn past_its_limit_it_is_refused_unread() {
        fuzz::capped(|| {
            let dir = tempfile::tempdir().unwrap();
            fuzz::huge_file(LARGEST + 1).persist(dir.path().join("packed-refs")).unwrap();
            let common = RootedPath::root(dir.path()).unwrap();
            // The shared file, and a worker's draft of the next.
            for refusal in [Refs::new(common.read_only()).packed().err(), common.join("packed-refs").read().err()] {
                assert_eq!(refusal.unwrap().to_string(), "it is larger than 1024 MiB");
            }
        });
    }
}
