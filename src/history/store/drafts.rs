//! What a running step writes down before each change, so that it can be listed, and sealed after a crash.

use super::folder::Store;
use super::journal::Journal;
use super::lines;
use crate::history::state::{Content, Key, PathState};
use crate::history::step::{Change, Kind, Step};
use crate::history::text::Text;
use crate::sys::{RootedPath, Stat, optional};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;

/// A number in it is that of a change within the step.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Record<'a> {
    /// The step, as yet without changes. A later one replaces it.
    Head(Cow<'a, Step>),
    Before {
        id: u32,
        key: Cow<'a, Key>,
        time: i64,
        state: Cow<'a, PathState>,
    },
    /// The content that the path had before.
    Stored(u32, Content),
    /// What an undo is about to make of the path.
    Intent {
        id: u32,
        state: Cow<'a, PathState>,
    },
    /// The change has ended. What any other has left is read from the disk.
    After(u32, Cow<'a, PathState>),
    Whole(u32, Cow<'a, Change>),
    NotKept(Cow<'a, Text>),
}

/// A draft's file, which is locked for as long as this exists.
pub struct DraftFile {
    pub number: u64,
    file: File,
    unwritten: Vec<u8>,
}

/// A draft as it was read.
pub struct Unsealed {
    pub step: Step,
    /// The changes that have not ended, by their place in the step, each with its intent if it has one.
    pub open: Vec<(usize, Option<PathState>)>,
}

fn path(store: &Store, number: u64) -> RootedPath {
    store.path(&format!("drafts/{number}"))
}

fn listed(store: &Store) -> io::Result<Vec<u64>> {
    let names = store.path("drafts").list()?;
    let mut numbers = Vec::from_iter(names.iter().filter_map(|entry| entry.name.to_str()?.parse().ok()));
    numbers.sort_unstable();
    Ok(numbers)
}

/// The numbers of the steps that are not sealed. Each draft has been locked by whoever began it.
pub fn numbers(store: &Store) -> io::Result<Vec<u64>> {
    if listed(store)?.is_empty() {
        return Ok(Vec::new());
    }
    let _no_beginning = store.lock("next")?;
    listed(store)
}

fn highest_number(store: &Store) -> io::Result<u64> {
    let mut highest = listed(store)?.pop().unwrap_or(0);
    Journal(store).each(b"", |step| highest = highest.max(step.number))?;
    Ok(highest)
}

impl DraftFile {
    /// It takes the next number.
    pub fn begin(store: &Store) -> io::Result<Self> {
        let counter = store.lock("next")?;
        let mut text = [0; 20];
        let read = counter.read_exact_at(&mut text, 0).ok().and_then(|()| str::from_utf8(&text).ok()?.parse().ok());
        let number = match read {
            Some(number) if number > 0 && number < u64::MAX => number,
            _ => highest_number(store)? + 1,
        };
        counter.write_all_at(format!("{:020}", number + 1).as_bytes(), 0)?;
        let file = store.open(&format!("drafts/{number}"), OFlags::EXCL | OFlags::APPEND)?;
        file.lock()?;
        Ok(Self { number, file, unwritten: Vec::new() })
    }

    /// Takes over a draft whose writer has died. `None` if it is sealed, or if someone has it and `waits` is false.
    pub fn claim(store: &Store, number: u64, waits: bool) -> io::Result<Option<Self>> {
        let Some(file) = optional(path(store, number).open(OFlags::RDWR | OFlags::APPEND, 0))? else { return Ok(None) };
        let is_locked = if waits { file.lock().is_ok() } else { file.try_lock().is_ok() };
        Ok((is_locked && Stat::of(&file)?.links > 0).then_some(Self { number, file, unwritten: Vec::new() }))
    }

    /// It reaches the disk with the next `flush`.
    pub fn add(&mut self, record: &Record) {
        self.unwritten.extend(lines::encode(self.number, record).unwrap_or_default());
    }

    /// A failure stops no write: the step is whole in memory, and only a crash would show the gap.
    pub fn flush(&mut self) {
        if !self.unwritten.is_empty()
            && let Err(error) = self.file.write_all(&std::mem::take(&mut self.unwritten))
        {
            tracing::info!("cannot write the draft of step {}: {error}", self.number);
        }
    }

    pub fn remove(self, store: &Store) -> io::Result<()> {
        path(store, self.number).unlink()
    }
}

/// The step as it began, without its changes.
pub fn head(store: &Store, number: u64) -> Option<Step> {
    let mut line = Vec::new();
    BufReader::new(path(store, number).open_to_read(OFlags::empty()).ok()?).read_until(b'\n', &mut line).ok()?;
    let Record::Head(step) = lines::decode(&line)? else { return None };
    Some(step.into_owned())
}

/// `None` if it has been sealed.
pub fn read(store: &Store, number: u64) -> io::Result<Option<Unsealed>> {
    let Some(file) = optional(path(store, number).open_to_read(OFlags::empty()))? else { return Ok(None) };
    let mut step = Step { number, ..Step::new(Kind::Command, String::new()) };
    let mut changes = BTreeMap::new();
    let mut open = BTreeMap::new();
    let mut not_kept = Vec::new();
    lines::each(file, |line| {
        match lines::decode(line) {
            Some(Record::Head(head)) => step = head.into_owned(),
            Some(Record::Before { id, key, time, state }) => {
                changes.insert(id, Change::new(key.into_owned(), time, state.into_owned(), PathState::Unknown));
                open.insert(id, None);
            }
            Some(Record::Stored(id, content)) => {
                if let Some(file) = changes.get_mut(&id).and_then(|change| change.before.file_mut()) {
                    file.content = Some(content);
                }
            }
            Some(Record::Intent { id, state }) => drop(open.insert(id, Some(state.into_owned()))),
            Some(Record::After(id, state)) => {
                open.remove(&id);
                changes.entry(id).and_modify(|change| change.after = state.into_owned());
            }
            Some(Record::Whole(id, change)) => drop(changes.insert(id, change.into_owned())),
            Some(Record::NotKept(folder)) => not_kept.push(folder.into_owned()),
            None => {}
        }
        Ok(())
    })?;
    // A temporary file that came and went has ended without a record, if the same path came again.
    let latest = BTreeMap::from_iter(
        changes.iter().filter(|(_, it)| !it.same && it.moved_from.is_none()).map(|(id, it)| (it.key.clone(), *id)),
    );
    changes.retain(|id, change| !open.contains_key(id) || latest[&change.key] == *id);
    let open = changes.keys().enumerate().filter_map(|(place, id)| Some((place, open.remove(id)?))).collect();
    Ok(Some(Unsealed { step: Step { changes: changes.into_values().collect(), not_kept, ..step }, open }))
}
