//! Adds steps to the store, and keeps it within `history_size` and `history_days`.

use super::folder::{STEPS, Store};
use super::lines;
use crate::history::state::Blob;
use crate::history::step::Step;
use crate::policy::Settings;
use crate::sys::{Errno, Stat, is, optional};
use jiff::{SignedDuration, Timestamp};
use rustix::fs::{OFlags, RenameFlags};
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;

/// Steps go this long after their time is up, so that the list is rewritten seldom.
const GRACE: SignedDuration = SignedDuration::from_hours(1);
/// A disk is nearly full with less than this free, or with less than a fiftieth of a small one. The history then shrinks
/// to that size and no further, so that one runaway write does not cost all of it.
const RESERVE: u64 = 256 << 20;

#[derive(Debug, Clone, Copy)]
pub struct Budget {
    pub bytes: u64,
    days: u32,
}

/// The bytes in use, never too few, and the time of the oldest step.
#[derive(Clone, Copy)]
struct Usage(u64, Timestamp);

impl Usage {
    fn read(file: &File) -> Option<Self> {
        let mut text = [0; 41];
        file.read_exact_at(&mut text, 0).ok()?;
        let (bytes, second) = str::from_utf8(&text).ok()?.split_once(' ')?;
        Some(Self(bytes.parse().ok()?, Timestamp::from_second(second.parse().ok()?).ok()?))
    }

    /// In place, so that it needs no room on the disk.
    fn write(self, file: &File) -> io::Result<()> {
        file.write_all_at(format!("{:020} {:020}", self.0, self.1.as_second()).as_bytes(), 0)
    }
}

impl Budget {
    pub fn of(settings: &Settings) -> Self {
        Self { bytes: settings.history_size, days: settings.history_days }
    }

    pub fn is_zero(self) -> bool {
        self.bytes == 0 || self.days == 0
    }

    /// Steps from before this time have expired.
    pub fn horizon(self) -> Timestamp {
        Timestamp::now().checked_sub(SignedDuration::from_hours(24 * i64::from(self.days))).unwrap_or(Timestamp::MIN)
    }

    /// `kept` is the size of the step's kept files.
    pub fn add(self, store: &Store, step: &Step, kept: u64) -> io::Result<()> {
        let (lock, line) = (store.lock("usage")?, lines::encode(step.number, step)?);
        let added = kept + line.len() as u64;
        let usage = Usage::read(&lock).map(|Usage(bytes, oldest)| Usage(bytes.saturating_add(added), oldest));
        usage.map(|usage| usage.write(&lock)).transpose()?;
        while let Err(error) = store.append(&line) {
            if !is(&error, Errno::NOSPC) || !self.halve(store, &lock)? {
                return Err(error);
            }
        }
        let tidied = self.tidy(store, &lock);
        tidied.inspect_err(|error| tracing::warn!("cannot keep the history within its budget: {error}")).or(Ok(()))
    }

    /// Drops what is over the budget or too old, and what a nearly full disk has no room for.
    pub fn enforce(self, store: &Store) -> io::Result<()> {
        if store.path(STEPS).exists() { self.tidy(store, &store.lock("usage")?) } else { Ok(()) }
    }

    fn tidy(self, store: &Store, lock: &File) -> io::Result<()> {
        let fits = |Usage(bytes, oldest)| bytes <= self.bytes && self.horizon().duration_since(oldest) < GRACE;
        if !Usage::read(lock).is_some_and(fits) {
            self.trim(store, lock, self.bytes)?;
        }
        let Disk { reserve, lacking } = Disk::of(lock);
        if let Some(Usage(bytes, _)) = Usage::read(lock).filter(|usage| lacking > 0 && usage.0 > reserve) {
            self.trim(store, lock, bytes.saturating_sub(lacking).max(reserve))?;
        }
        Ok(())
    }

    /// For a full disk. Returns whether anything was freed.
    pub fn give_way(self, store: &Store) -> io::Result<bool> {
        self.halve(store, &store.lock("usage")?)
    }

    fn halve(self, store: &Store, lock: &File) -> io::Result<bool> {
        let mut limit = Usage::read(lock).map_or(self.bytes, |usage| usage.0);
        let reserve = Disk::of(lock).reserve;
        while limit > reserve {
            limit = reserve.max(limit / 2);
            if self.trim(store, lock, limit)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns whether it deleted a file. Ignored files all go before any other, and of each kind the oldest step's
    /// first, from its largest down. A step stays on the list without its files.
    fn trim(self, store: &Store, lock: &File, limit: u64) -> io::Result<bool> {
        let list_size = store.path(STEPS).find()?.map_or(0, |stat| stat.size);
        // Where the list alone outgrows its share, its oldest steps go.
        let mut surplus = if list_size > self.bytes / 4 { list_size - self.bytes / 8 } else { 0 };
        let (mut kept, mut spent, mut oldest) = (Vec::new(), BTreeSet::new(), Timestamp::now());
        let mut left = list_size;
        store.each_line(|line| {
            left = left.saturating_sub(line.len() as u64);
            let Some(step) = lines::decode::<Step>(line) else { return Ok(()) };
            if step.time < self.horizon() || (surplus > 0 && left > 0) {
                surplus = surplus.saturating_sub(line.len() as u64);
                spent.insert(step.number);
                return Ok(());
            }
            oldest = oldest.min(step.time);
            kept_files(store, &step, &mut kept)
        })?;
        let mut bytes = list_size + kept.iter().map(|(_, _, Reverse(size), _)| size).sum::<u64>();
        // A margin, so that the next step does not set this off again. It is no reason to drop more than ignored files.
        let (is_over, mut has_freed) = (bytes > limit, !spent.is_empty());
        let mut target = limit / 8 * 7;
        kept.sort_unstable();
        for (index, &(is_precious, _, Reverse(size), blob)) in kept.iter().enumerate().take_while(|_| is_over) {
            if is_precious && bytes <= limit && index > 0 && !kept[index - 1].0 {
                target = limit;
            }
            if bytes > target {
                optional(store.blob(blob).unlink())?;
                (bytes, has_freed) = (bytes - size, true);
            }
        }
        if !spent.is_empty() {
            spent.iter().try_for_each(|&number| store.kept_by(number).remove_all())?;
            rewrite_without(store, &spent)?;
        }
        Usage(bytes, oldest).write(lock).map(|()| has_freed)
    }
}

/// Adds each file that a step still has, as a tuple that sorts in the order in which they go.
fn kept_files(store: &Store, step: &Step, all: &mut Vec<(bool, u64, Reverse<u64>, Blob)>) -> io::Result<()> {
    let ignored = step.changes.iter().filter(|change| change.ignored).flat_map(|it| [&it.before, &it.after]);
    let ignored: BTreeSet<_> = ignored.filter_map(|state| state.file()?.blob).collect();
    let Some(dir) = optional(store.kept_by(step.number).open_to_read(OFlags::PATH))? else { return Ok(()) };
    for entry in store.kept_by(step.number).list()? {
        if let Some(id) = entry.name.to_str().and_then(|name| name.parse().ok()) {
            let (blob, size) = (Blob(step.number, id), Stat::at(&dir, &entry.name)?.blocks * 512);
            all.push((!ignored.contains(&blob), step.number, Reverse(size), blob));
        }
    }
    Ok(())
}

fn rewrite_without(store: &Store, spent: &BTreeSet<u64>) -> io::Result<()> {
    let mut next = BufWriter::new(store.open("steps.next", OFlags::TRUNC)?);
    // A damaged line goes with the step before it.
    let mut is_spent = false;
    store.each_line(|line| {
        is_spent = lines::decode::<Step>(line).map_or(is_spent, |step| spent.contains(&step.number));
        if is_spent { Ok(()) } else { next.write_all(line) }
    })?;
    next.into_inner()?.sync_data()?;
    store.path("steps.next").rename(&store.path(STEPS), RenameFlags::empty())
}

#[derive(Default)]
pub struct Disk {
    pub reserve: u64,
    /// How many bytes it lacks to be more than nearly full.
    pub lacking: u64,
}

impl Disk {
    pub fn of(file: &File) -> Self {
        let Ok(disk) = rustix::fs::fstatvfs(file) else { return Self::default() };
        let reserve = RESERVE.min(disk.f_blocks.saturating_mul(disk.f_frsize) / 50);
        Self { reserve, lacking: reserve.saturating_sub(disk.f_bavail.saturating_mul(disk.f_frsize)) }
    }
}
