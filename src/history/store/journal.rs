//! The sealed steps. They are read from the newest on, so a question about recent ones costs nothing for the rest.

use super::folder::{JOURNAL, Store};
use super::lines::{self, Backwards};
use crate::history::step::{Step, nanoseconds};
use crate::sys::{Stat, optional};
use jiff::Timestamp;
use rustix::fs::{OFlags, RenameFlags};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;

pub struct Journal<'a>(pub &'a Store);

/// A line of the journal that cannot be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Damage {
    /// In bytes.
    pub offset: u64,
    /// The step on the line before it.
    pub after: u64,
}

/// The bytes in use, and the time of the oldest step. Whoever has this may change the journal.
pub struct Usage(File);

impl Usage {
    pub fn lock(store: &Store) -> io::Result<Self> {
        store.lock("usage").map(Self)
    }

    /// `None` until it has been counted.
    pub fn read(&self) -> Option<(u64, Timestamp)> {
        let mut text = [0; 41];
        self.0.read_exact_at(&mut text, 0).ok()?;
        let (bytes, second) = str::from_utf8(&text).ok()?.split_once(' ')?;
        Some((bytes.parse().ok()?, Timestamp::from_second(second.parse().ok()?).ok()?))
    }

    /// In place, so that it needs no room on the disk.
    pub fn write(&self, bytes: u64, oldest: Timestamp) -> io::Result<()> {
        self.0.write_all_at(format!("{bytes:020} {:020}", oldest.as_second()).as_bytes(), 0)
    }
}

impl Journal<'_> {
    pub fn size(&self) -> u64 {
        self.0.path(JOURNAL).stat().map_or(0, |stat| stat.size)
    }

    /// Sets the step's time of ending.
    pub fn append(&self, step: &mut Step) -> io::Result<()> {
        let usage = Usage::lock(self.0)?;
        step.ended = nanoseconds(Timestamp::now()).max(step.changes.iter().map(|it| it.time).max().unwrap_or(0));
        let line = lines::encode(step.number, step)?;
        if let Some((bytes, oldest)) = usage.read() {
            usage.write(bytes.saturating_add(self.0.contents.take_added() + line.len() as u64), oldest)?;
        }
        match self.append_line(&line) {
            Err(_) if self.0.give_up_the_spare() => self.append_line(&line),
            done => done,
        }
    }

    fn append_line(&self, line: &[u8]) -> io::Result<()> {
        let mut file = self.0.open(JOURNAL, OFlags::APPEND)?;
        let mut last = [b'\n'];
        let size = Stat::of(&file)?.size;
        file.read_at(&mut last, size.saturating_sub(1))?;
        if last != *b"\n" {
            file.write_all(b"\n")?;
        }
        file.write_all(line).inspect_err(|_| drop(file.set_len(size)))
    }

    pub fn newest_first(&self) -> io::Result<NewestFirst> {
        let lines = optional(self.0.path(JOURNAL).open_to_read(OFlags::empty()))?.map(Backwards::of).transpose()?;
        Ok(NewestFirst { lines, damage: Vec::new() })
    }

    /// Visits the steps from the oldest on. Only the lines that hold `text` are decoded.
    pub fn each(&self, text: &[u8], mut visit: impl FnMut(Step)) -> io::Result<()> {
        let Some(file) = optional(self.0.path(JOURNAL).open_to_read(OFlags::empty()))? else { return Ok(()) };
        lines::each(file, |line| {
            if let Some(step) = memchr::memmem::find(line, text).and_then(|_| lines::decode(line)) {
                visit(step);
            }
            Ok(())
        })
    }

    /// The steps that `each` would visit.
    pub fn steps_with(&self, text: &[u8]) -> io::Result<Vec<Step>> {
        let mut steps = Vec::new();
        self.each(text, |step| steps.push(step))?;
        Ok(steps)
    }

    /// Replaces all before `offset` with these steps.
    pub fn replace_start(&self, _: &Usage, offset: u64, steps: &[Step]) -> io::Result<()> {
        let mut next = BufWriter::new(self.0.open("journal.next", OFlags::TRUNC)?);
        for step in steps {
            next.write_all(&lines::encode(step.number, step)?)?;
        }
        if let Some(mut rest) = optional(self.0.path(JOURNAL).open_to_read(OFlags::empty()))? {
            io::Seek::seek(&mut rest, io::SeekFrom::Start(offset))?;
            io::copy(&mut rest, &mut next)?;
        }
        next.into_inner()?.sync_data()?;
        self.0.path("journal.next").rename(&self.0.path(JOURNAL), RenameFlags::empty())
    }
}

pub struct NewestFirst {
    lines: Option<Backwards>,
    /// The lines that were skipped so far.
    pub damage: Vec<Damage>,
}

impl NewestFirst {
    /// With the offset of its line.
    pub fn next_step(&mut self) -> io::Result<Option<(u64, Step)>> {
        let (Some(lines), known) = (&mut self.lines, self.damage.len()) else { return Ok(None) };
        while let Some((offset, line)) = lines.next_line()? {
            match lines::decode::<Step>(&line) {
                Some(step) => {
                    for damage in &mut self.damage[known..] {
                        damage.after = step.number;
                    }
                    return Ok(Some((offset, step)));
                }
                None => self.damage.push(Damage { offset, after: 0 }),
            }
        }
        Ok(None)
    }
}
