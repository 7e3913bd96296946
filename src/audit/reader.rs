//! Reads the log's files as one stream, oldest event first, in constant memory.

use super::parse::{self, Unreadable};
use super::{ESCAPES, Event, ROUTINE, ROUTINE_OLD};
use crate::sys::Stat;
use crate::sys::optional;
use crate::sys::stat::Identity;
use jiff::Timestamp;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// The buffer's size. A longer line is skipped as damaged: three paths of 4 KiB fit, however they are escaped.
const LONGEST_LINE: usize = 256 << 10;

/// The lines that held no event.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Skipped {
    pub damaged: u64,
    /// Written in a later format.
    pub newer: u64,
    /// If some were in the file of alarms: a time that none of those is later than.
    pub latest_alarm: Option<Timestamp>,
}

pub struct Reader {
    dir: PathBuf,
    names: &'static [&'static str],
    sources: Vec<Source>,
    pub skipped: Skipped,
}

impl Reader {
    pub fn all(dir: &Path) -> Self {
        Self::of(dir, &[ESCAPES, ROUTINE, ROUTINE_OLD])
    }

    /// Only the escapes that raise an alarm, which spares reading the rest.
    pub fn alarms(dir: &Path) -> Self {
        Self::of(dir, &[ESCAPES])
    }

    /// As `alarms`, from where an earlier reader's `place` was: for a caller that is a new process each time.
    pub fn alarms_from(dir: &Path, place: u64) -> io::Result<Self> {
        let mut reader = Self::alarms(dir);
        reader.open_new_files()?;
        for source in &mut reader.sources {
            source.offset = place;
        }
        Ok(reader)
    }

    /// How much of the file of alarms has been taken in.
    pub fn place(&self) -> u64 {
        let alarms = self.sources.iter().find(|source| source.holds_alarms);
        alarms.map_or(0, |source| source.offset - source.unread.len() as u64)
    }

    fn of(dir: &Path, names: &'static [&'static str]) -> Self {
        Self { dir: dir.to_owned(), names, sources: Vec::new(), skipped: Skipped::default() }
    }

    /// Calls `visit` with each event, and its line, that has been added since the last call.
    /// A last line that has no end yet is left for the next call.
    pub fn catch_up(&mut self, visit: impl FnMut(&Event, &str) -> io::Result<()>) -> io::Result<()> {
        self.read(false, visit)
    }

    /// As `catch_up`, for the last time: a line that has no end is taken as it is.
    pub fn finish(&mut self, visit: impl FnMut(&Event, &str) -> io::Result<()>) -> io::Result<()> {
        self.read(true, visit)
    }

    fn read(&mut self, to_the_end: bool, mut visit: impl FnMut(&Event, &str) -> io::Result<()>) -> io::Result<()> {
        let named = self.open_new_files()?;
        for source in &mut self.sources {
            source.advance(to_the_end)?;
        }
        while let Some(source) =
            self.sources.iter_mut().filter(|source| source.line.is_some()).min_by(|a, b| a.time().cmp(b.time()))
        {
            match parse::event(source.line()) {
                Ok((event, line)) => visit(&event, line)?,
                Err(Unreadable::Blank) => {}
                Err(why) => self.skipped.note(why, source),
            }
            source.advance(to_the_end)?;
        }
        self.sources.retain(|source| named.contains(&source.identity));
        Ok(())
    }

    /// Files are known by their identity, so one that is rotated is neither read twice nor cut short.
    fn open_new_files(&mut self) -> io::Result<Vec<Identity>> {
        let mut named = Vec::new();
        for &name in self.names {
            let opened = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(self.dir.join(name));
            let Some(file) = optional(opened)? else { continue };
            let stat = Stat::of(&file)?;
            if !stat.is_file() {
                return Err(io::Error::other(format!("{name} is not a regular file")));
            }
            named.push(stat.identity);
            // One that has shrunk was emptied by hand.
            self.sources.retain(|source| source.identity != stat.identity || source.offset <= stat.size);
            if self.sources.iter().all(|source| source.identity != stat.identity) {
                self.sources.push(Source::new(file, &stat, name == ESCAPES));
            }
        }
        // Of two events in one millisecond, the first source's comes first.
        self.sources.sort_by_key(|source| (source.holds_alarms, source.identity.birth));
        Ok(named)
    }
}

impl Skipped {
    fn note(&mut self, why: Unreadable, source: &Source) {
        *(if why == Unreadable::Newer { &mut self.newer } else { &mut self.damaged }) += 1;
        if source.holds_alarms {
            let own = str::from_utf8(source.time()).ok().and_then(|time| time.parse().ok());
            let last_write = || Timestamp::try_from(Stat::of(&source.file).ok()?.mtime).ok();
            self.latest_alarm = self.latest_alarm.max(Some(own.or_else(last_write).unwrap_or(Timestamp::MAX)));
        }
    }
}

struct Source {
    file: File,
    identity: Identity,
    holds_alarms: bool,
    /// How much of the file has been read.
    offset: u64,
    buffer: Box<[u8]>,
    unread: Range<usize>,
    line: Option<Range<usize>>,
    /// The rest of an over-long line is still to come.
    skipping: bool,
}

impl Source {
    fn new(file: File, stat: &Stat, holds_alarms: bool) -> Self {
        let identity = stat.identity;
        let buffer = vec![0; LONGEST_LINE].into();
        Self { file, identity, holds_alarms, offset: 0, buffer, unread: 0..0, line: None, skipping: false }
    }

    fn line(&self) -> &[u8] {
        &self.buffer[self.line.clone().unwrap_or_default()]
    }

    fn time(&self) -> &[u8] {
        parse::time_text(self.line())
    }

    fn advance(&mut self, to_the_end: bool) -> io::Result<()> {
        self.line = loop {
            let start = self.unread.start;
            if let Some(length) = memchr::memchr(b'\n', &self.buffer[self.unread.clone()]) {
                self.unread.start += length + 1;
                if std::mem::take(&mut self.skipping) {
                    continue;
                }
                break Some(start..start + length);
            }
            if self.skipping {
                self.unread = 0..0;
            } else if self.unread.len() == LONGEST_LINE {
                // Its start stands for it, and is no event.
                self.skipping = true;
                self.buffer[LONGEST_LINE - 1] = 0;
                break Some(std::mem::take(&mut self.unread));
            }
            if !self.refill()? {
                break (to_the_end && !self.unread.is_empty()).then(|| std::mem::take(&mut self.unread));
            }
        };
        Ok(())
    }

    fn refill(&mut self) -> io::Result<bool> {
        let kept = self.unread.len();
        self.buffer.copy_within(self.unread.clone(), 0);
        self.unread = 0..kept;
        let read = self.file.read_at(&mut self.buffer[kept..], self.offset)?;
        self.offset += read as u64;
        self.unread.end += read;
        Ok(read > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audit::Op;
    use crate::policy::Decision;
    use crate::sys::{files, fuzz};
    use std::fs;
    use std::io::Write;

    fn line(second: i64) -> String {
        let event = Event::new("w", Op::Write, Decision::Allowed, "worktree", Path::new("/f"));
        serde_json::to_string(&Event { time: Timestamp::from_second(second).unwrap(), ..event }).unwrap() + "\n"
    }

    fn append(dir: &Path, name: &str, text: &str) {
        files::append_to(&dir.join(name)).unwrap().write_all(text.as_bytes()).unwrap();
    }

    fn seconds(reader: &mut Reader, to_the_end: bool) -> Vec<i64> {
        let mut seen = Vec::new();
        let keep = |event: &Event, _: &str| {
            seen.push(event.time.as_second());
            Ok(())
        };
        reader.read(to_the_end, keep).unwrap();
        seen
    }

    #[test]
    fn files_are_merged_by_time_across_many_buffers() {
        let dir = tempfile::tempdir().unwrap();
        for (turn, name) in [ESCAPES, ROUTINE, ROUTINE_OLD].into_iter().enumerate() {
            append(dir.path(), name, &(0..9000).skip(turn).step_by(3).map(line).collect::<String>());
        }
        assert_eq!(seconds(&mut Reader::all(dir.path()), true), Vec::from_iter(0..9000));
    }

    #[test]
    fn a_follower_sees_each_event_once_through_rotations() {
        let dir = tempfile::tempdir().unwrap();
        let (dir, mut reader) = (dir.path(), Reader::all(dir.path()));
        assert!(seconds(&mut reader, false).is_empty());
        for round in [0, 10, 20] {
            append(dir, ROUTINE, &line(round + 1));
            assert_eq!(seconds(&mut reader, false), [round + 1]);
            append(dir, ROUTINE, &line(round + 2));
            fs::rename(dir.join(ROUTINE), dir.join(ROUTINE_OLD)).unwrap();
            append(dir, ROUTINE, &line(round + 3));
            assert_eq!(seconds(&mut reader, false), [round + 2, round + 3]);
            // A guard that has not noticed the rotation yet.
            append(dir, ROUTINE_OLD, &line(round + 4));
            assert_eq!(seconds(&mut reader, false), [round + 4]);
        }
        assert_eq!(reader.sources.len(), 2);
    }

    #[test]
    fn a_follower_waits_for_the_end_of_a_line_and_survives_an_emptied_file() {
        let dir = tempfile::tempdir().unwrap();
        let (dir, mut reader) = (dir.path(), Reader::alarms(dir.path()));
        append(dir, ESCAPES, &(line(1) + &line(2)[..50]));
        assert_eq!(seconds(&mut reader, false), [1]);
        append(dir, ESCAPES, &line(2)[50..]);
        assert_eq!(seconds(&mut reader, false), [2]);
        fs::write(dir.join(ESCAPES), line(3)).unwrap();
        assert_eq!(seconds(&mut reader, false), [3]);
        assert_eq!(reader.skipped, Skipped::default());
    }

    #[test]
    fn a_new_reader_goes_on_where_the_last_one_stopped() {
        let dir = tempfile::tempdir().unwrap();
        let mut place = 0;
        let mut news = || {
            let mut reader = Reader::alarms_from(dir.path(), place).unwrap();
            let seen = seconds(&mut reader, false);
            place = reader.place();
            seen
        };
        assert!(news().is_empty());
        append(dir.path(), ESCAPES, &(line(1) + &line(2)[..50]));
        assert_eq!(news(), [1]);
        append(dir.path(), ESCAPES, &line(2)[50..]);
        assert_eq!(news(), [2]);
        fs::write(dir.path().join(ESCAPES), line(3)).unwrap();
        assert_eq!(news(), [3]);
    }

    #[test]
    fn a_bad_line_of_any_length_costs_only_itself() {
        for length in [1, LONGEST_LINE - 1, LONGEST_LINE, LONGEST_LINE + 1, 3 * LONGEST_LINE] {
            let dir = tempfile::tempdir().unwrap();
            let bad = "x".repeat(length);
            append(dir.path(), ROUTINE, &format!("{}{bad}\n\n{}{bad}", line(1), line(2)));
            let mut reader = Reader::all(dir.path());
            assert_eq!(seconds(&mut reader, true), [1, 2]);
            assert_eq!(reader.skipped, Skipped { damaged: 2, ..Skipped::default() }, "{length}");
        }
    }

    #[test]
    fn fuzzed_lines_are_each_read_or_counted_and_cost_no_other_its_event() {
        let dir = tempfile::tempdir().unwrap();
        let last = line(77);
        let odd = Event::new("w", Op::Rename, Decision::Blocked, "rule", files::path(b"/caf\xe9\n"));
        let odd = serde_json::to_vec(&Event { time: Timestamp::UNIX_EPOCH, ..odd.with_to(Some(Path::new("/to"))) });
        let tokens: [&[u8]; 10] =
            [b"\n", b"\"", b"\\", b"\\ud800", b"[", b"{\"a\":", b"9", b"\0", b"\xc3", br#""time":""#];
        fuzz::damaged(&[(line(1) + &line(2)).as_bytes(), &odd.unwrap()], &tokens, |input| {
            fs::write(dir.path().join(ESCAPES), [input, b"\n", last.as_bytes()].concat()).unwrap();
            let mut reader = Reader::alarms(dir.path());
            let seen = seconds(&mut reader, true);
            let lines = input.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty()).count();
            assert_eq!(seen.last(), Some(&77));
            assert_eq!(seen.len() - 1 + (reader.skipped.damaged + reader.skipped.newer) as usize, lines);
        });
    }

    #[test]
    fn a_line_larger_than_memory_is_skipped() {
        fuzz::capped(|| {
            let dir = tempfile::tempdir().unwrap();
            fuzz::huge_file(160 << 20).persist(dir.path().join(ROUTINE)).unwrap();
            append(dir.path(), ROUTINE, &format!("\n{}", line(1)));
            assert_eq!(seconds(&mut Reader::all(dir.path()), true), [1]);
        });
    }
}
