//! Writes a table in the plainest form that git reads: whole keys, and no index.

use super::records::{Header, LogEntry, Records, RefRecord, Target};
use crate::repo::{ObjectId, RefName};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use std::io::{self, Write};

const USUAL_BLOCK: usize = 4096;
/// Room in each block for the headers, and for what zlib adds: git reads no more than a block's size of it.
const SPARE: usize = 128;
const LARGEST_BLOCK: usize = 1 << 20;

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = vec![number as u8 & 0x7f];
    while number >= 0x80 {
        number = (number >> 7) - 1;
        bytes.insert(0, number as u8 | 0x80);
    }
    bytes
}

fn text(bytes: &[u8]) -> Vec<u8> {
    [&varint(bytes.len() as u64), bytes].concat()
}

fn key(key: &[u8], kind: u64) -> Vec<u8> {
    [&[0], &varint((key.len() as u64) << 3 | kind)[..], key].concat()
}

fn three_bytes(number: usize) -> [u8; 3] {
    let [_, bytes @ ..] = (number as u32).to_be_bytes();
    bytes
}

fn id(id: &ObjectId, header: &Header) -> Option<Vec<u8>> {
    hex::decode(id.as_str()).ok().filter(|bytes| bytes.len() == header.hash_size)
}

fn ref_record(name: &RefName, record: &RefRecord, header: &Header) -> Option<Vec<u8>> {
    let (kind, value) = match &record.target {
        None => (0, Vec::new()),
        Some(Target::Object { id: object, peeled: None }) => (1, id(object, header)?),
        Some(Target::Object { id: tag, peeled: Some(peeled) }) => (2, [id(tag, header)?, id(peeled, header)?].concat()),
        Some(Target::Symbolic(target)) => (3, text(target)),
    };
    let index = Some(record.index).filter(|&index| index <= header.last)?.checked_sub(header.first)?;
    Some([key(name.as_bytes(), kind), varint(index), value].concat())
}

fn log_record(name: &RefName, index: u64, entry: Option<&LogEntry>, header: &Header) -> Option<Vec<u8>> {
    let key = key(&[name.as_bytes(), b"\0", &(!index).to_be_bytes()].concat(), entry.is_some().into());
    let Some(LogEntry { old, new, name, email, time, zone, message }) = entry else { return Some(key) };
    let ids = [id(old, header)?, id(new, header)?];
    let when = [varint(*time), zone.to_be_bytes().into()];
    Some([key, ids.concat(), text(name), text(email), when.concat(), text(message)].concat())
}

/// Divides records among blocks.
fn in_blocks(mut records: &[Vec<u8>], block_size: usize) -> impl Iterator<Item = &[Vec<u8>]> {
    std::iter::from_fn(move || {
        let mut size = SPARE;
        let fits = |record: &&Vec<u8>| {
            size += record.len() + 3;
            size <= block_size
        };
        let count = records.iter().take_while(fits).count();
        records.split_off(..count.max(1))
    })
}

/// Appends a block's header, and returns its content. Every record is a restart point.
fn begin_block(table: &mut Vec<u8>, start: usize, kind: u8, records: &[Vec<u8>]) -> Vec<u8> {
    let before = table.len() - start + 4;
    let mut content = Vec::new();
    let mut restarts = Vec::new();
    for record in records {
        restarts.extend(three_bytes(before + content.len()));
        content.extend(record);
    }
    content.extend(restarts.into_iter().chain((records.len() as u16).to_be_bytes()));
    table.extend([kind].into_iter().chain(three_bytes(before + content.len())));
    content
}

pub fn encode(header: Header, records: &Records) -> io::Result<Vec<u8>> {
    let unfit = || io::Error::new(io::ErrorKind::InvalidData, "a ref does not fit a reftable");
    let refs = records.refs.iter().map(|(name, record)| ref_record(name, record, &header));
    let logs = records.logs.iter().map(|((name, index), entry)| log_record(name, index.0, entry.as_deref(), &header));
    let (refs, logs): (Vec<_>, Vec<_>) =
        refs.collect::<Option<_>>().zip(logs.collect::<Option<_>>()).ok_or_else(unfit)?;
    let block_size = refs.iter().chain(&logs).map(|record| record.len() + 2 * SPARE).fold(USUAL_BLOCK, usize::max);
    if block_size > LARGEST_BLOCK {
        return Err(unfit());
    }

    let (version, hash): (u8, &[u8]) = if header.hash_size == 20 { (1, b"") } else { (2, b"s256") };
    let first = header.first.to_be_bytes();
    let last = header.last.to_be_bytes();
    let mut footer = [b"REFT", &[version][..], &three_bytes(block_size), &first, &last, hash].concat();
    let mut table = footer.clone();
    let mut start = 0;
    for (number, block) in in_blocks(&refs, block_size).enumerate() {
        table.resize(table.len().max(number * block_size), 0);
        let content = begin_block(&mut table, number * block_size, b'r', block);
        table.extend(content);
        start = table.len();
    }
    let logs_start = if logs.is_empty() { 0 } else { start };
    for block in in_blocks(&logs, block_size) {
        let content = begin_block(&mut table, start, b'g', block);
        let mut deflater = ZlibEncoder::new(table, Compression::none());
        deflater.write_all(&content)?;
        table = deflater.finish()?;
        start = table.len();
    }
    footer.extend([0, 0, 0, logs_start as u64, 0].into_iter().flat_map(u64::to_be_bytes));
    footer.extend(crc32fast::hash(&footer).to_be_bytes());
    table.extend(footer);
    Ok(table)
}

#[cfg(test)]
mod tests {
    use super::super::decode::Layout;
    use super::*;
    use fastrand::Rng;
    use std::cmp::Reverse;

    fn sample(rng: &mut Rng) -> (Header, Records) {
        let header = Header { hash_size: rng.choice([20, 32]).unwrap(), first: 7, last: 70_000 };
        let id = |rng: &mut Rng| ObjectId::parse(hex::encode(vec![rng.u8(..); header.hash_size])).unwrap();
        let mut records = Records::default();
        let [refs, logs] = [(); 2].map(|()| rng.choice([0, 1, 200]).unwrap());
        for number in 0..refs {
            let target = match rng.u8(..4) {
                0 => None,
                1 => Some(Target::Symbolic(b"refs/heads/\xff".into())),
                kind => Some(Target::Object { id: id(rng), peeled: (kind == 2).then(|| id(rng)) }),
            };
            records.refs.insert(RefName::branch(number.to_string()), RefRecord { index: rng.u64(7..70_000), target });
        }
        for number in 0..logs {
            let name = "A B".into();
            let email = "a@b".into();
            let message = ("m".repeat(rng.usize(..2) * 5000) + "\n").into();
            let entry = LogEntry { old: id(rng), new: id(rng), name, email, time: rng.u64(..), zone: -130, message };
            assert_eq!(LogEntry::parse_line(&entry.line()).as_ref(), Some(&entry));
            let key = (RefName::branch((number % 3).to_string()), Reverse(rng.u64(..70_000)));
            records.logs.insert(key, rng.bool().then(|| entry.into()));
        }
        (header, records)
    }

    #[test]
    fn what_is_written_reads_back_the_same_and_no_damage_panics() {
        let mut rng = Rng::with_seed(1);
        for _ in 0..40 {
            let (header, records) = sample(&mut rng);
            let mut bytes = encode(header, &records).unwrap();
            let layout = Layout::of(&bytes).unwrap();
            assert_eq!((layout.header, layout.refs(), layout.logs()), (header, Some(records.refs), Some(records.logs)));
            for _ in 0..20 {
                let at = rng.usize(..bytes.len().min(400));
                bytes[at] = rng.u8(..);
                let _ = Layout::of(&bytes).map(|layout| (layout.refs(), layout.logs()));
            }
        }
    }
}
