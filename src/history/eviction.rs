//! Keeps a history within `history_size` and `history_days`, and makes room on a full disk.
//!
//! It marks the contents that are worth most until the budget is used up, and sweeps out all others. A step stays in the
//! journal without its contents.

use super::budget::Budget;
use super::state::{Area, Content, Key, PathState};
use super::step::{Change, Kind, Step};
use super::store::{Journal, Store, Usage, drafts};
use crate::sys::optional;
use jiff::{SignedDuration, Timestamp};
use rustc_hash::{FxBuildHasher, FxHashSet};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::hash::BuildHasher;
use std::io;
use std::time::{Duration, Instant};

/// Steps go this long after their time is up, so that the journal is rewritten seldom.
const GRACE: SignedDuration = SignedDuration::from_hours(1);
/// How long to wait for those who are storing contents. After that, the next step tries again.
const PATIENCE: Duration = Duration::from_secs(2);

/// One version of a file, or a step's pack.
struct Version {
    content: Content,
    size: u64,
    step: u64,
    is_ignored: bool,
    /// A later version of the same path is on record.
    is_superseded: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pressure {
    /// The latest step is kept, whatever its size.
    Budget,
    Disk,
}

impl Budget {
    /// Drops what is over the budget or too old, and what a nearly full disk has no room for.
    pub fn enforce(self, store: &Store) -> io::Result<()> {
        store.mind_the_spare();
        let usage = Usage::lock(store)?.read();
        if !usage.is_some_and(|(bytes, oldest)| bytes <= self.bytes && self.horizon().duration_since(oldest) < GRACE) {
            // With a margin, so that the next step does not set this off again.
            self.trim(store, self.bytes / 8 * 7, Pressure::Budget)?;
        }
        let disk = store.disk();
        let bytes = Usage::lock(store)?.read().map_or(0, |(bytes, _)| bytes);
        if disk.lacking() > 0 && bytes > disk.reserve {
            self.trim(store, bytes.saturating_sub(disk.lacking()).max(disk.reserve), Pressure::Disk)?;
        }
        Ok(())
    }

    /// For a write that found the disk full. Returns whether anything was freed.
    pub fn free_space(self, store: &Store) -> io::Result<bool> {
        let mut limit = u64::MAX;
        let reserve = store.disk().reserve;
        while limit > reserve {
            if self.trim(store, limit, Pressure::Disk)? {
                return Ok(true);
            }
            let used = Usage::lock(store)?.read().map_or(0, |(bytes, _)| bytes);
            limit = used.min(limit) / 2;
        }
        self.trim(store, reserve, Pressure::Disk)
    }

    /// Returns whether it has deleted anything.
    fn trim(self, store: &Store, limit: u64, pressure: Pressure) -> io::Result<bool> {
        let Some(_nobody_stores) = lock_contents(store)? else { return Ok(false) };
        let usage = Usage::lock(store)?;
        // A full disk may have no room for the shorter journal, and the contents matter more.
        let oldest = self.expire(store, &usage).unwrap_or(Timestamp::MIN);
        let (mut versions, latest) = versions(store)?;
        let is_latest = |version: &Version| pressure == Pressure::Budget && latest.contains(&version.step);
        let large = (self.bytes / 16).min(1 << 20);
        let mut room_for_ignored = limit / 8;
        versions.sort_by_cached_key(|version| {
            // A few small ignored files, such as `.env`, are worth as much as any other.
            let is_large = version.size > large;
            let is_spared = version.is_ignored && !is_large && version.size <= room_for_ignored;
            room_for_ignored -= if is_spared { version.size } else { 0 };
            (Reverse(is_latest(version)), version.is_ignored && !is_spared, is_large, is_large && version.is_superseded)
        });

        let mut marked = FxHashSet::default();
        let mut used = Journal(store).size();
        let mut room = limit - used.min(limit / 4);
        for version in versions {
            let objects = objects_of(store, &version, &marked);
            let size = objects.values().sum::<u64>();
            if is_latest(&version) {
                // What the latest step has beyond half the budget is no reason to drop all others.
                room = room.saturating_sub(size).max(room.min(limit / 2));
            } else if size <= room {
                room -= size;
            } else {
                continue;
            }
            used += size;
            marked.extend(objects.into_keys());
        }
        let mut has_freed = false;
        for object in store.contents.all()?.into_iter().filter(|object| !marked.contains(object)) {
            has_freed |= optional(store.contents.path(object).unlink())?.is_some();
        }
        store.contents.take_added();
        usage.write(used, oldest)?;
        Ok(has_freed)
    }

    /// Drops the steps that are too old, and those for which the journal has no room. Returns the time of the oldest
    /// that stays. What they left becomes step 0, which only a removed worker's way back reads.
    fn expire(self, store: &Store, usage: &Usage) -> io::Result<Timestamp> {
        let journal = Journal(store);
        let horizon = self.horizon();
        let size = journal.size();
        let mut newest_first = journal.newest_first()?;
        let room = if size > self.bytes / 4 { self.bytes / 8 } else { size };
        let mut start = size;
        let mut oldest = Timestamp::now();
        let mut expired = Vec::new();
        while let Some((offset, step)) = newest_first.next_step()? {
            let fits = start == size || (step.time >= horizon && size.saturating_sub(offset) <= room);
            if fits && expired.is_empty() && step.number > 0 {
                (start, oldest) = (offset, oldest.min(step.time).max(horizon));
            } else {
                expired.push(step);
            }
        }
        if expired.iter().any(|step| step.number > 0) {
            journal.replace_start(usage, start, &[what_was_left(&expired)])?;
        }
        Ok(oldest)
    }
}

fn lock_contents(store: &Store) -> io::Result<Option<File>> {
    let lock = store.contents.lock_file()?;
    let began = Instant::now();
    while lock.try_lock().is_err() {
        if began.elapsed() > PATIENCE {
            return Ok(None);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(Some(lock))
}

/// One step with the last state of each path that these changed, and no earlier content. The newest comes first.
fn what_was_left(steps: &[Step]) -> Step {
    let left = super::query::last_seen(steps).into_iter().filter(|(key, _)| key.area() == Area::Worktree);
    let change = |(key, seen): (Key, super::query::Seen)| {
        let before = if seen.is_new { PathState::Absent } else { PathState::Unknown };
        Change { ignored: seen.is_ignored, ..Change::new(key, 0, before, seen.state) }
    };
    let mut changes = Vec::from_iter(left.map(change));
    changes.retain(|change| change.before != PathState::Absent || change.after != PathState::Absent);
    let commit = steps.iter().find_map(|step| step.commit.clone());
    Step { time: Timestamp::UNIX_EPOCH, changes, commit, ..Step::new(Kind::Background, String::new()) }
}

/// All that the journal and the drafts refer to, the newest first. With it come the numbers of the latest step that
/// changed anything, and of the latest that a plain `undo` would take.
fn versions(store: &Store) -> io::Result<(Vec<Version>, [u64; 2])> {
    let mut versions = Vec::new();
    let mut latest = [None; 2];
    let mut paths_seen = FxHashSet::default();
    let mut add = |step: Step| {
        if step.real_changes().next().is_some() {
            latest[0] = latest[0].or(Some(step.number));
            latest[1] = latest[1].or(Some(step.number).filter(|_| step.kind != Kind::Background));
        }
        let version =
            |content, size| Version { content, size, step: step.number, is_ignored: false, is_superseded: false };
        versions.extend(step.pack.map(|pack| version(pack, 0)));
        for change in step.changes.iter().rev() {
            let is_superseded = !paths_seen.insert(FxBuildHasher.hash_one(&change.key));
            let sides = [(&change.before, change.after.file().is_some()), (&change.after, is_superseded)];
            for (file, is_superseded) in sides.into_iter().filter_map(|(state, it)| Some((state.file()?, it))) {
                let version = file.content.map(|content| version(content, file.stamp.size()));
                versions.extend(version.map(|it| Version { is_ignored: change.ignored, is_superseded, ..it }));
            }
        }
    };
    for number in drafts::numbers(store)?.into_iter().rev() {
        if let Some(draft) = drafts::read(store, number)? {
            add(draft.step);
        }
    }
    let mut newest_first = Journal(store).newest_first()?;
    while let Some((_, step)) = newest_first.next_step()? {
        add(step);
    }
    Ok((versions, latest.map(|number| number.filter(|&it| it > 0).unwrap_or(u64::MAX))))
}

/// Those of a version's objects that are not marked yet, each with its size on disk. None if any is missing.
fn objects_of(store: &Store, version: &Version, marked: &FxHashSet<Content>) -> BTreeMap<Content, u64> {
    if marked.contains(&version.content) {
        return BTreeMap::new();
    }
    let Ok(blocks) = store.contents.blocks(version.content, version.size) else { return BTreeMap::new() };
    let all = blocks.into_iter().map(Content::Hashed).chain([version.content]);
    let new = FxHashSet::from_iter(all.filter(|object| !marked.contains(object)));
    let sized = new.into_iter().map(|object| Some((object, store.contents.path(object).stat().ok()?.blocks * 512)));
    sized.collect::<Option<_>>().unwrap_or_default()
}
