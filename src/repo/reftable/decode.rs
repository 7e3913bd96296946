//! Reads a table's bytes. Each function gives `None` for a damaged one. Indexes are passed over.

use super::records::{Header, LogEntry, Logs, RefRecord, Refs, Target};
use crate::repo::{ObjectId, RefName};
use flate2::bufread::ZlibDecoder;
use std::cmp::Reverse;
use std::io::Read;
use std::sync::Arc;

/// What follows the footer's copy of the header: five positions and a checksum.
const FOOTER_TAIL: usize = 44;

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn number(&mut self, bytes: usize) -> Option<u64> {
        Some(self.take(bytes)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn varint(&mut self) -> Option<u64> {
        let mut number = 0u64;
        loop {
            let byte = self.number(1)?;
            number |= byte & 0x7f;
            if byte < 0x80 {
                return Some(number);
            }
            number = number.checked_add(1)?.checked_mul(0x80)?;
        }
    }

    fn text(&mut self) -> Option<Vec<u8>> {
        let length = self.varint()?;
        self.take(length as usize).map(Vec::from)
    }

    fn id(&mut self, header: &Header) -> Option<ObjectId> {
        ObjectId::parse(hex::encode(self.take(header.hash_size)?))
    }

    /// A key shares its start with the one before. Returns the record's type.
    fn key(&mut self, key: &mut Vec<u8>) -> Option<u64> {
        let shared = self.varint()? as usize;
        let rest = self.varint()?;
        (shared <= key.len()).then(|| key.truncate(shared))?;
        key.extend(self.take((rest >> 3) as usize)?);
        Some(rest & 7)
    }
}

pub struct Layout<'a> {
    pub header: Header,
    /// All but the footer. The first block starts with the header, which counts in its length.
    body: &'a [u8],
    header_size: usize,
    logs_start: usize,
}

/// A block's records, without the table of restart points that ends it.
fn records_of(block: &[u8]) -> Option<Cursor<'_>> {
    let (rest, count) = block.split_last_chunk::<2>()?;
    Some(Cursor(rest.get(..rest.len().checked_sub(3 * usize::from(u16::from_be_bytes(*count)))?)?))
}

impl<'a> Layout<'a> {
    pub fn of(bytes: &'a [u8]) -> Option<Self> {
        let mut start = Cursor(bytes.strip_prefix(b"REFT")?);
        let version = start.number(1)?;
        let _block_size = start.take(3)?;
        let first = start.number(8)?;
        let last = start.number(8)?;
        let (header_size, hash_size) = match (version, start.take(4)?) {
            (1, _) => (24, 20),
            (2, b"sha1") => (28, 20),
            (2, b"s256") => (28, 32),
            _ => return None,
        };
        let (body, footer) = bytes.split_at(bytes.len().checked_sub(header_size + FOOTER_TAIL)?);
        let (summed, sum) = footer.split_last_chunk::<4>()?;
        // No stack gets near this many transactions, and sums of indices must not overflow.
        (crc32fast::hash(summed) == u32::from_be_bytes(*sum) && last < 1 << 62).then_some(())?;
        let logs_start = Cursor(&footer[header_size + 24..]).number(8)? as usize;
        Some(Self { header: Header { hash_size, first, last }, body, header_size, logs_start })
    }

    /// If a block of this type starts there: where its content starts, and where it ends.
    fn block(&self, start: usize, kind: u8) -> Option<(usize, usize)> {
        let skipped = if start == 0 { self.header_size } else { 0 };
        let mut cursor = Cursor(self.body.get(start.checked_add(skipped)?..)?.strip_prefix(&[kind])?);
        Some((start + skipped + 4, start + cursor.number(3)? as usize))
    }

    pub fn refs(&self) -> Option<Refs> {
        let mut refs = Vec::new();
        let mut start = 0;
        let header = &self.header;
        while let Some((content, end)) = self.block(start, b'r') {
            let mut records = records_of(self.body.get(content..end)?)?;
            let mut key = Vec::new();
            while !records.0.is_empty() {
                let kind = records.key(&mut key)?;
                let index = header.first.checked_add(records.varint()?)?;
                let target = match kind {
                    0 => None,
                    1 => Some(Target::Object { id: records.id(header)?, peeled: None }),
                    2 => Some(Target::Object { id: records.id(header)?, peeled: Some(records.id(header)?) }),
                    3 => Some(Target::Symbolic(records.text()?)),
                    _ => return None,
                };
                (index <= header.last).then(|| refs.push((RefName::new(key.clone()), RefRecord { index, target })))?;
            }
            start = end + self.body[end..].iter().take_while(|&&padding| padding == 0).count();
        }
        Some(refs.into_iter().collect())
    }

    pub fn logs(&self) -> Option<Logs> {
        let mut logs = Vec::new();
        let mut start = self.logs_start;
        // The length of a block of logs is that which it has once it is inflated.
        while let Some((content, end)) = self.block(start, b'g') {
            let mut inflater = ZlibDecoder::new(self.body.get(content..)?);
            let mut block = Vec::new();
            let length = end.checked_sub(content)?;
            (inflater.by_ref().take(length as u64 + 1).read_to_end(&mut block).ok()? == length).then_some(())?;
            let mut records = records_of(&block)?;
            let mut key = Vec::new();
            while !records.0.is_empty() {
                let kind = records.key(&mut key)?;
                let (name, index) = key.split_last_chunk::<8>()?;
                let name = RefName::new(name.strip_suffix(b"\0")?);
                let index = !u64::from_be_bytes(*index);
                let entry = if kind == 0 { None } else { Some(Arc::new(self.log_entry(&mut records)?)) };
                (index < 1 << 62).then(|| logs.push(((name, Reverse(index)), entry)))?;
            }
            start = content + inflater.total_in() as usize;
        }
        Some(logs.into_iter().collect())
    }

    fn log_entry(&self, from: &mut Cursor) -> Option<LogEntry> {
        Some(LogEntry {
            old: from.id(&self.header)?,
            new: from.id(&self.header)?,
            name: from.text()?,
            email: from.text()?,
            time: from.varint()?,
            zone: from.number(2)? as i16,
            message: from.text()?,
        })
    }
}
