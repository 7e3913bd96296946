//! A step that is under way. Each change is announced with `before`, and reported with `after`, whether or not it worked.
//!
//! A file's old content is *owed* until something threatens it. Only then is it kept, so a rename, a `chmod`, an append
//! and an `open` that writes nothing cost no copy. Nothing here fails: what cannot be kept is on record as lost.

use super::caches::Caches;
use super::journal::{self, Record};
use super::keep::{self, Kept, LARGEST_COPY, Threat};
use super::links::Links;
use crate::history::head::Head;
use crate::history::site::History;
use crate::history::state::{Area, Blob, Key, Stamp, State, id_of};
use crate::history::step::{Change, Kind, Step};
use crate::history::store::Disk;
use crate::history::text::Text;
use crate::sys::{Errno, Stat, fail, files};
use jiff::Timestamp;
use rustc_hash::FxHashMap;
use rustix::fs::OFlags;
use smallvec::SmallVec;
use std::borrow::Cow::Borrowed;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

/// So many small files are copied as soon as they are closed, before a person can edit them. The rest wait for the seal.
const EARLY_COPIES: (usize, u64) = (16, 256 << 10);
const MOST_NOT_KEPT: usize = 50;

/// Entries, by the ID of a file.
type ByFile = FxHashMap<u64, SmallVec<[u32; 1]>>;

pub struct Draft {
    pub(super) history: Arc<History>,
    pub(super) step: Step,
    pub(super) journal: File,
    pub(super) entries: BTreeMap<u32, Entry>,
    /// The latest entry of each key.
    latest: FxHashMap<Key, u32>,
    /// The entries whose `after` is that file.
    pub(super) holders: ByFile,
    /// The entries whose `before` is still the start of that file.
    pub(super) owed: ByFile,
    pub(super) kept: Kept,
    /// Copies of what the step has left, by the file's ID.
    pub(super) left: FxHashMap<u64, (Stamp, Blob)>,
    /// At its first and after its last change of an index or a ref. By the seal, a person may have moved on.
    pub(super) heads: Option<[Head; 2]>,
    early_copies: usize,
    last_id: u32,
    caches: Caches,
    links: Links,
}

pub(super) struct Entry {
    pub change: Change,
    /// How many changes of it are under way.
    pub busy: u32,
}

impl Draft {
    pub fn begin(history: Arc<History>, step: Step) -> io::Result<Self> {
        let (number, journal) = history.store.begin()?;
        let draft = Self::resumed(history, Step { number, ..step }, journal);
        draft.write(&Record::Head(Borrowed(&draft.step)));
        Ok(draft)
    }

    pub(super) fn resumed(history: Arc<History>, step: Step, journal: File) -> Self {
        Self {
            kept: Kept::new(step.number),
            history,
            step,
            journal,
            entries: BTreeMap::new(),
            latest: FxHashMap::default(),
            holders: ByFile::default(),
            owed: ByFile::default(),
            left: FxHashMap::default(),
            heads: None,
            early_copies: 0,
            last_id: 0,
            caches: Caches::default(),
            links: Links::default(),
        }
    }

    pub fn number(&self) -> u64 {
        self.step.number
    }

    pub fn set_command(&mut self, command: String) {
        self.step.command = command;
        self.write(&Record::Head(Borrowed(&self.step)));
    }

    pub fn set_kind(&mut self, kind: Kind) {
        self.step.kind = kind;
    }

    pub fn note_escape(&mut self) {
        self.step.strayed = true;
    }

    fn write(&self, record: &Record) {
        journal::write(&self.journal, self.step.number, record);
    }

    pub(super) fn next_id(&mut self) -> u32 {
        self.last_id += 1;
        self.last_id
    }

    /// Notes a change in a folder that is not on record.
    pub fn pass_over(&mut self, folder: &Path) {
        let known = &self.step.not_kept;
        if known.len() < MOST_NOT_KEPT && !known.iter().any(|it| it.bytes() == files::bytes(folder)) {
            let folder = Text::from(folder);
            self.write(&Record::NotKept(Borrowed(&folder)));
            self.step.not_kept.push(folder);
        }
    }

    /// Whether changes to a path are on record. If it lies in a cache, the step notes that.
    pub fn records(&mut self, key: &Key) -> bool {
        let cache = self.caches.above(&self.history, key);
        cache.inspect(|cache| self.pass_over(cache)).is_none()
    }

    /// Whether this folder is itself a cache, or is about to be one.
    pub fn is_cache(&mut self, key: &Key) -> bool {
        key.area() == crate::history::Area::Worktree && self.caches.is_cache(&self.history, key.path())
    }

    pub fn has_a_caches_name(&self, key: &Key) -> bool {
        super::caches::has_name(key.path())
    }

    pub fn look_again_for_caches(&mut self) {
        self.caches.look_again();
    }

    /// `seen` is the state, if the caller has just read it. Returns the state.
    pub fn before(&mut self, key: &Key, seen: Option<State>, threat: Threat) -> State {
        // What the caller saw may be older than a change by another of the step's threads.
        let seen = seen.filter(|seen| !self.latest.contains_key(key) || self.is_ours(key, seen));
        let now = seen.unwrap_or_else(|| self.history.look(key));
        self.enter(key, &now);
        if threat == Threat::Overwrite {
            self.add_other_names(key, &now);
        }
        if let Some(file) = now.file().filter(|file| threat != Threat::None && self.owed.contains_key(&file.stamp.id()))
        {
            let path = self.history.path(key);
            // A file that its owner may not read can still be linked.
            let opened = path.open_to_read(OFlags::NONBLOCK).or_else(|_| path.open_to_read(OFlags::PATH));
            self.keep(file.stamp.id(), opened.as_ref().ok(), threat, 0);
        }
        if threat == Threat::Overwrite {
            now.file().into_iter().for_each(|file| self.forget_left(file.stamp.id()));
        }
        now
    }

    fn add_other_names(&mut self, key: &Key, now: &State) {
        let known = |id| self.holders.get(&id).map_or(0, |ids| ids.len());
        if now.file().is_some_and(|file| file.links as usize > known(file.stamp.id()).max(1)) {
            for name in self.links.other_names(&self.history, &mut self.caches, key) {
                let state = self.history.look(&name);
                (state.looks_like(now) && !self.is_ours(&name, &state)).then(|| self.add_entry(&name, &state));
            }
        }
    }

    /// As `before`, for a path that a folder's rename has already filled.
    pub fn before_arrival(&mut self, key: &Key) {
        self.enter(key, &State::Absent);
    }

    /// For one of git's values, whose change shows only afterwards.
    pub fn note_change(&mut self, key: &Key, before: State, after: State) {
        self.enter(key, &before);
        self.after(key, Some(after));
    }

    /// Whether the key is as the step left it, or the step is changing it just now.
    fn is_ours(&self, key: &Key, now: &State) -> bool {
        let entry = self.latest.get(key).and_then(|id| self.entries.get(id));
        entry.is_some_and(|entry| entry.busy > 0 || entry.change.after.looks_like(now))
    }

    fn note_head(&mut self, key: &Key) {
        if key.area() == Area::Ref || (key.area() == Area::GitDir && key.is_index()) {
            let now = Head::by(|key| self.history.look(key));
            self.heads = Some([self.heads.take().map_or_else(|| now.clone(), |[first, _]| first), now]);
        }
    }

    fn enter(&mut self, key: &Key, now: &State) {
        self.heads.is_none().then(|| self.note_head(key));
        let id = if self.is_ours(key, now) { self.latest[key] } else { self.add_entry(key, now) };
        self.entries.entry(id).and_modify(|entry| entry.busy += 1);
    }

    fn add_entry(&mut self, key: &Key, now: &State) -> u32 {
        // Someone else has changed it since the step did, so the step's file no longer holds what it owes.
        if let Some(&earlier) = self.latest.get(key) {
            self.release(earlier);
            let files = self.entries.get(&earlier).and_then(|it| it.change.after.file()).zip(now.file());
            if let Some(id) = files.filter(|(old, new)| old.stamp != new.stamp).map(|(old, _)| old.stamp.id()) {
                self.keep(id, None, Threat::Overwrite, 0);
            }
        }
        let (id, time) = (self.next_id(), Timestamp::now().as_nanosecond() as i64);
        self.write(&Record::Before { id, key: Borrowed(key), time, state: Borrowed(now) });
        self.insert(id, key.clone(), time, now.clone());
        id
    }

    pub(super) fn insert(&mut self, id: u32, key: Key, time: i64, before: State) {
        self.last_id = self.last_id.max(id);
        if let Some(file) = before.file() {
            self.holders.entry(file.stamp.id()).or_default().push(id);
            if file.stamp.size() > 0 && file.blob.is_none() {
                self.owed.entry(file.stamp.id()).or_default().push(id);
            }
        }
        self.latest.insert(key.clone(), id);
        let change = Change { key, time, after: before.clone(), before, same: false, ignored: false };
        self.entries.insert(id, Entry { change, busy: 0 });
    }

    /// Lets a later recovery tell this change from someone else's.
    pub fn intend(&mut self, key: &Key, state: &State) {
        self.latest.get(key).into_iter().for_each(|&id| self.write(&Record::Intent { id, state: Borrowed(state) }));
    }

    /// Marks a folder that is moved as a whole, with no record of what it holds.
    pub fn make_opaque(&mut self, key: &Key) {
        let Some(entry) = self.latest.get(key).and_then(|id| self.entries.get_mut(id)) else { return };
        for state in [&mut entry.change.before, &mut entry.change.after] {
            if let State::Dir { opaque, .. } = state {
                *opaque = true;
            }
        }
    }

    /// Whether what the key had before its latest entry is safe.
    pub fn has_kept(&self, key: &Key) -> bool {
        self.latest.get(key).and_then(|id| self.entries.get(id)).is_some_and(|entry| !entry.change.is_lost())
    }

    /// Keeps what is owed of a file, as far as it lies beyond `offset`.
    fn keep(&mut self, file_id: u64, file: Option<&File>, threat: Threat, offset: u64) {
        let Some(mut owed) = self.owed.remove(&file_id) else { return };
        owed.retain(|&mut id| {
            let Some(stamp) = self.entries.get(&id).and_then(|it| Some(it.change.before.file()?.stamp)) else {
                return false;
            };
            if offset < stamp.size() {
                let kept = file.ok_or(Errno::STALE.into()).and_then(|file| self.keep_one(id, file, stamp, threat));
                kept.as_ref().err().into_iter().for_each(|_| self.write(&Record::Lost(id)));
                self.set_blob(id, kept.ok());
            }
            offset >= stamp.size()
        });
        if !owed.is_empty() {
            self.owed.insert(file_id, owed);
        }
    }

    pub(super) fn set_blob(&mut self, id: u32, blob: Option<Blob>) {
        self.entries.get_mut(&id).and_then(|it| it.change.before.file_mut()).into_iter().for_each(|it| it.blob = blob);
    }

    /// On a disk that is nearly full, `rm` must free space.
    pub(super) fn has_room(&self, size: u64) -> bool {
        let disk = Disk::of(&self.journal);
        disk.lacking == 0 || self.kept.bytes.saturating_add(size) <= disk.reserve
    }

    fn keep_one(&mut self, id: u32, file: &File, stamp: Stamp, threat: Threat) -> io::Result<Blob> {
        let (stat, store, budget) = (Stat::of(file)?, &self.history.store, self.history.budget.bytes);
        let must_keep = matches!(self.step.kind, Kind::Undo | Kind::Aborted);
        if id_of(&stat) != stamp.id() || (!must_keep && (stamp.size() > budget || !self.has_room(stamp.size()))) {
            return fail(Errno::NOSPC);
        }
        // Git never changes an index in place. If anything does change a linked file, its time tells.
        let is_index = self.entries.get(&id).is_some_and(|entry| entry.change.key.is_index());
        let may_link = threat == Threat::Unlink && Stamp::of(&stat) == stamp;
        if may_link
            && (is_index || stamp.size() > LARGEST_COPY || keep::is_alone(file, &stat))
            && let Ok(blob) = self.kept.link(store, id, file, stamp.size())
        {
            return Ok(blob);
        }
        let limit = if threat == Threat::Unlink || must_keep { u64::MAX } else { LARGEST_COPY };
        let copied = self.kept.copy(store, id, file, stamp, limit);
        copied.or_else(|error| if may_link { self.kept.link(store, id, file, stamp.size()) } else { Err(error) })
    }

    /// `known` is the state, if the caller knows it for sure.
    pub fn after(&mut self, key: &Key, known: Option<State>) {
        let Some(&id) = self.latest.get(key) else { return };
        let now = known.unwrap_or_else(|| self.history.look(key));
        self.note_head(key);
        if let Some(file) = now.file() {
            self.take_link_back(id, file.stamp);
            if file.links > 1 && self.entries.get(&id).is_some_and(|entry| entry.change.after.file().is_none()) {
                self.links.look_again();
            }
            if key.is_index() {
                self.link_index(id, key, file.stamp);
            }
        }
        self.set_after(id, now);
        let Some(entry) = self.entries.get_mut(&id) else { return };
        entry.busy = entry.busy.saturating_sub(1);
        if entry.busy == 0 && entry.change.before == State::Absent && entry.change.after == State::Absent {
            self.entries.remove(&id);
            self.latest.remove(key);
        }
    }

    /// The file was to lose its name and has not, so the link to it would change with it.
    fn take_link_back(&mut self, id: u32, now: Stamp) {
        let before = self.entries.get(&id).and_then(|entry| entry.change.before.file());
        let is_link = |blob: &Blob| self.history.store.blob(*blob).stat().is_ok_and(|stat| id_of(&stat) == now.id());
        if let Some(blob) = before.filter(|before| before.stamp == now).and_then(|it| it.blob).filter(is_link) {
            self.kept.discard(&self.history.store, blob);
            self.set_blob(id, None);
            self.owed.entry(now.id()).or_default().push(id);
        }
    }

    /// An editor's `git status` may replace the index at any moment, and the seal must read the one that the step left.
    fn link_index(&mut self, id: u32, key: &Key, now: Stamp) {
        let Some(previous) = self.entries.get(&id).map(|entry| entry.change.after.file().map(|it| it.stamp)) else {
            return;
        };
        if previous == Some(now) {
            return;
        }
        previous.into_iter().for_each(|stamp| self.forget_left(stamp.id()));
        let (number, file) = (self.next_id(), self.history.path(key).open_to_read(OFlags::PATH));
        if let Ok(blob) = file.and_then(|file| self.kept.link(&self.history.store, number, &file, now.size())) {
            self.left.insert(now.id(), (now, blob));
        }
    }

    fn forget_left(&mut self, file_id: u64) {
        self.left.remove(&file_id).into_iter().for_each(|(_, blob)| self.kept.discard(&self.history.store, blob));
    }

    /// The entry's `after` no longer follows its file.
    fn release(&mut self, id: u32) {
        let Some(file) = self.entries.get(&id).and_then(|entry| entry.change.after.file()) else { return };
        if self.holders.get_mut(&file.stamp.id()).is_some_and(|ids| {
            ids.retain(|other| *other != id);
            ids.is_empty()
        }) {
            self.holders.remove(&file.stamp.id());
        }
    }

    /// Ends an entry that a later one of its key follows.
    pub(super) fn abandon(&mut self, id: u32, after: State) {
        self.release(id);
        self.entries.entry(id).and_modify(|entry| entry.change.after = after);
    }

    pub(super) fn set_after(&mut self, id: u32, mut now: State) {
        if let (State::Dir { id, opaque, .. }, Some(State::Dir { id: old, opaque: true, .. })) =
            (&mut now, self.entries.get(&id).map(|entry| &entry.change.after))
        {
            *opaque = id == old;
        }
        self.release(id);
        let mut alone = SmallVec::<[u32; 1]>::new();
        // All names of a file change with it.
        let ids = now.file().map_or(&mut alone, |file| self.holders.entry(file.stamp.id()).or_default());
        ids.push(id);
        for id in ids {
            self.entries.entry(*id).and_modify(|entry| entry.change.after = now.clone());
        }
    }

    /// As `before`, for a write to an open file from `offset` on. Returns its key, if it is on record.
    pub fn before_write(&mut self, file: &File, offset: u64) -> Option<Key> {
        let stat = Stat::of(file).ok().filter(|stat| stat.links > 0)?;
        let known = self.holders.get(&id_of(&stat)).and_then(|ids| self.entries.get(ids.first()?));
        let key = match known {
            Some(entry) => entry.change.key.clone(),
            // It was opened in an earlier step, and may have been renamed since.
            None => {
                let key = self.history.key_of(&std::fs::read_link(files::fd_path(file)).ok()?)?;
                let is_it = self.history.look(&key).file().is_some_and(|it| it.stamp.id() == id_of(&stat));
                (is_it && self.records(&key)).then_some(key)?
            }
        };
        let now = self.before(&key, State::of(Some(&stat)), Threat::None);
        self.add_other_names(&key, &now);
        self.keep(id_of(&stat), Some(file), Threat::Overwrite, offset);
        self.forget_left(id_of(&stat));
        Some(key)
    }

    pub fn after_write(&mut self, key: &Key, file: &File) {
        let now = Stat::of(file).ok().and_then(|stat| State::of(Some(&stat)));
        // It may have been renamed meanwhile.
        let holds_it = |now: &State| {
            let holders = now.file().and_then(|file| self.holders.get(&file.stamp.id()));
            holders.zip(self.latest.get(key)).is_some_and(|(ids, id)| ids.contains(id))
        };
        let holder = now.as_ref().and_then(|now| self.holders.get(&now.file()?.stamp.id())?.first().copied());
        match (now.clone().filter(holds_it), holder.zip(now)) {
            (None, Some((holder, now))) => {
                self.set_after(holder, now);
                self.after(key, None);
            }
            (known, _) => self.after(key, known),
        }
    }

    /// Called when a file that the step wrote is closed.
    pub fn closed(&mut self, file: &File) {
        let (most, largest) = EARLY_COPIES;
        if self.early_copies >= most || self.step.kind == Kind::Background || !self.has_room(largest) {
            return;
        }
        let stamp_now = || Stat::of(file).ok().map(|stat| Stamp::of(&stat));
        let Some(stamp) = stamp_now().filter(|stamp| (1..=largest).contains(&stamp.size())) else { return };
        if self.holders.contains_key(&stamp.id()) && !self.left.contains_key(&stamp.id()) {
            self.early_copies += 1;
            let id = self.next_id();
            let copied = self.kept.copy(&self.history.store, id, file, stamp, largest).ok();
            self.left.extend(copied.filter(|_| stamp_now() == Some(stamp)).map(|blob| (stamp.id(), (stamp, blob))));
        }
    }

    /// For a full disk: drops the larger half of what it has kept. Returns whether there was anything.
    pub fn give_way(&mut self) -> bool {
        self.kept.files.sort_unstable_by_key(|(_, size)| *size);
        let total = self.kept.files.iter().map(|(_, size)| size).sum::<u64>();
        let (mut left, mut has_freed) = (total.saturating_sub(Disk::of(&self.journal).reserve.max(total / 2)), false);
        while left > 0
            && let Some((blob, size)) = self.kept.files.pop()
        {
            let _ = self.history.store.blob(blob).unlink();
            self.left.retain(|_, (_, other)| *other != blob);
            self.set_blob(blob.1, None);
            self.write(&Record::Lost(blob.1));
            (left, has_freed) = (left.saturating_sub(size), true);
        }
        has_freed
    }
}
