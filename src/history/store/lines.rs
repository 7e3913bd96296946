//! A record is one line: `CHECKSUM NUMBER JSON`. So damage costs one record.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;

const CHECKSUM_WIDTH: usize = 8;
const CHUNK: usize = 64 << 10;

pub fn encode(number: u64, record: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = Vec::with_capacity(512);
    io::Write::write_fmt(&mut line, format_args!("00000000 {number} "))?;
    serde_json::to_writer(&mut line, record)?;
    let checksum = crc32fast::hash(&line[CHECKSUM_WIDTH..]).to_be_bytes();
    hex::encode_to_slice(checksum, &mut line[..CHECKSUM_WIDTH]).map_err(io::Error::other)?;
    line.push(b'\n');
    Ok(line)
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
    let mut reader = BufReader::with_capacity(CHUNK, file);
    let mut line = Vec::new();
    while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        visit(&line)?;
        line.clear();
    }
    Ok(())
}

/// A file's whole lines from the last to the first, each with its offset. It reads no more than it has handed out.
pub struct Backwards {
    file: File,
    /// What has been read and not handed out, and where that starts in the file.
    buffer: Vec<u8>,
    start: u64,
}

impl Backwards {
    pub fn of(file: File) -> io::Result<Self> {
        Ok(Self { start: file.metadata()?.len(), file, buffer: Vec::new() })
    }

    pub fn next_line(&mut self) -> io::Result<Option<(u64, Vec<u8>)>> {
        loop {
            let before_the_end = &self.buffer[..self.buffer.len().saturating_sub(1)];
            let begins = match memchr::memrchr(b'\n', before_the_end) {
                Some(newline) => newline + 1,
                None if self.start > 0 => {
                    self.read_more()?;
                    continue;
                }
                None if self.buffer.is_empty() => return Ok(None),
                None => 0,
            };
            let line = self.buffer.split_off(begins);
            if line.ends_with(b"\n") {
                return Ok(Some((self.start + begins as u64, line)));
            }
        }
    }

    fn read_more(&mut self) -> io::Result<()> {
        let length = self.start.min(self.buffer.len().max(CHUNK) as u64);
        let mut more = vec![0; length as usize];
        self.start -= length;
        self.file.read_exact_at(&mut more, self.start)?;
        more.append(&mut self.buffer);
        self.buffer = more;
        Ok(())
    }
}

#[test]
fn lines_are_read_backwards_whatever_their_length_and_a_torn_one_is_left_out() {
    let lines = ["a\n".to_owned(), "b".repeat(3 * CHUNK) + "\n", "\n".into(), "c\n".into()];
    let mut file = tempfile::tempfile().unwrap();
    io::Write::write_all(&mut file, (lines.concat() + "torn").as_bytes()).unwrap();
    let mut backwards = Backwards::of(file).unwrap();
    for (at, line) in lines.iter().enumerate().rev() {
        let offset = lines[..at].concat().len() as u64;
        assert_eq!(backwards.next_line().unwrap(), Some((offset, line.clone().into_bytes())));
    }
    assert_eq!(backwards.next_line().unwrap(), None);
}

#[test]
fn a_change_of_any_byte_is_noticed() {
    let line = encode(7, &["a b", "c"]).unwrap();
    assert_eq!(decode(&line), Some(["a b", "c"].map(String::from)));
    for at in 0..line.len() - 1 {
        let mut damaged = line.clone();
        damaged[at] ^= 1;
        assert_eq!(decode::<Vec<String>>(&damaged), None, "byte {at}");
    }
}
