//! A record is one line: `CHECKSUM NUMBER JSON`. So damage costs one record, and a reader can skip by the number.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, BufRead, BufReader, Read};

const CHECKSUM_WIDTH: usize = 8;

pub fn encode(number: u64, record: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = Vec::with_capacity(512);
    io::Write::write_fmt(&mut line, format_args!("00000000 {number} "))?;
    serde_json::to_writer(&mut line, record)?;
    let checksum = crc32fast::hash(&line[CHECKSUM_WIDTH..]).to_be_bytes();
    hex::encode_to_slice(checksum, &mut line[..CHECKSUM_WIDTH]).map_err(io::Error::other)?;
    line.push(b'\n');
    Ok(line)
}

/// It is not checked.
pub fn number_of(line: &[u8]) -> Option<u64> {
    str::from_utf8(line.splitn(3, |&byte| byte == b' ').nth(1)?).ok()?.parse().ok()
}

/// `None` if it is damaged.
pub fn decode<T: DeserializeOwned>(line: &[u8]) -> Option<T> {
    let (checksum, rest) = line.trim_ascii_end().split_at_checked(CHECKSUM_WIDTH)?;
    let json = rest.splitn(3, |&byte| byte == b' ').nth(2)?;
    (hex::decode(checksum).ok()? == crc32fast::hash(rest).to_be_bytes()).then_some(())?;
    serde_json::from_str(str::from_utf8(json).ok()?).ok()
}

/// Visits each whole line. One without its end is still being written, or was torn by a crash.
pub fn each(file: impl Read, mut visit: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let (mut reader, mut line) = (BufReader::with_capacity(64 << 10, file), Vec::new());
    while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        visit(&line)?;
        line.clear();
    }
    Ok(())
}

#[test]
fn a_change_of_any_byte_is_noticed() {
    let line = encode(7, &["a b", "c"]).unwrap();
    assert_eq!((number_of(&line), decode(&line)), (Some(7), Some(["a b", "c"].map(String::from))));
    for at in 0..line.len() - 1 {
        let mut damaged = line.clone();
        damaged[at] ^= 1;
        assert_eq!(decode::<Vec<String>>(&damaged), None, "byte {at}");
    }
}
