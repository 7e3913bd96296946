//! Records the running steps. Each change is announced with `before`, and reported with `after`, whether or not it worked.
//!
//! A file's old content is stored only when something threatens it, so a rename, a `chmod` and an `open` that writes
//! nothing cost no copy. Nothing here fails: a change whose old content could not be stored is on record without it.

use super::entries::{Id, OpenChange, OpenChanges};
use super::keep::{ContentLoss, Keeping};
use super::links::Links;
use super::seal::Ended;
use super::skipped::SkippedFolders;
use crate::history::databases;
use crate::history::head::Heads;
use crate::history::site::History;
use crate::history::state::{Area, Content, Key, PathState, Stamp, id_of};
use crate::history::step::{Change, Kind, Step, nanoseconds};
use crate::history::store::drafts::{DraftFile, Record};
use crate::history::text::Text;
use crate::repo::generated::Generated;
use crate::sys::{Stat, files};
use jiff::Timestamp;
use rustix::fs::OFlags;
use std::borrow::Cow::Borrowed;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A version that has stood for this long is kept, even if the step that made it goes on to destroy it.
const STANDING: Duration = Duration::from_secs(2);
/// That does not hold for writes into the middle of a larger file, since each would have to wait for its hash.
const LARGEST_STANDING: u64 = 16 << 20;
/// So many files are stored as soon as they are closed, before anyone can change them from outside. The rest of what a
/// step leaves is stored when it is sealed.
const MOST_STORED_EARLY: usize = 16;
const LARGEST_STORED_EARLY: u64 = 256 << 10;
const MOST_NOT_KEPT: usize = 50;

pub struct Recorder {
    history: Arc<History>,
    drafts: BTreeMap<u64, Draft>,
    entries: OpenChanges,
    links: Links,
    /// See `Contents::lock_file`.
    contents_lock: File,
    last_time: i64,
}

struct Draft {
    step: Step,
    file: DraftFile,
    last_id: u32,
    skipped: SkippedFolders,
    /// What it has left and is stored already.
    left: Vec<(Stamp, Content)>,
    /// Each file that it has moved into the store, with its size.
    moved_in: Vec<(Content, u64)>,
}

/// The recorder, for the changes of one step.
pub struct Recording<'a> {
    pub(super) history: &'a History,
    pub(super) entries: &'a mut OpenChanges,
    drafts: &'a mut BTreeMap<u64, Draft>,
    links: &'a mut Links,
    contents_lock: &'a File,
    is_storing: bool,
    last_time: &'a mut i64,
    step: u64,
}

/// A write to an open file that has been announced.
pub struct Write {
    key: Key,
    before: Stat,
    offset: u64,
    /// The content that it changes is stored.
    pub is_kept: bool,
}

impl Recorder {
    pub fn new(history: Arc<History>) -> io::Result<Self> {
        let contents_lock = history.store.contents.lock_file()?;
        let drafts = BTreeMap::new();
        Ok(Self {
            history,
            drafts,
            entries: OpenChanges::default(),
            links: Links::default(),
            contents_lock,
            last_time: 0,
        })
    }

    /// Returns the step's number.
    pub fn begin(&mut self, step: Step) -> io::Result<u64> {
        let mut file = DraftFile::begin(&self.history.store)?;
        let step = Step { number: file.number, ..step };
        file.add(&Record::Head(Borrowed(&step)));
        file.flush();
        let number = step.number;
        let draft = Draft {
            step,
            file,
            last_id: 0,
            skipped: SkippedFolders::default(),
            left: Vec::new(),
            moved_in: Vec::new(),
        };
        self.drafts.insert(number, draft);
        self.links.look_again();
        Ok(number)
    }

    /// `None` once the step has ended.
    pub fn step(&mut self, step: u64) -> Option<Recording<'_>> {
        let Self { history, drafts, entries, links, contents_lock, last_time } = self;
        drafts.contains_key(&step).then(|| Recording {
            history,
            entries,
            drafts,
            links,
            contents_lock,
            is_storing: false,
            last_time,
            step,
        })
    }

    pub fn end(&mut self, number: u64) -> Option<Ended> {
        let Draft { mut step, file, mut skipped, left, moved_in, .. } = self.drafts.remove(&number)?;
        let mut written = Vec::new();
        for (OpenChange { mut change, is_written, .. }, is_unfinished) in self.entries.take_step(number) {
            if is_unfinished {
                change.after = self.history.look(&change.key);
            }
            if let Some(after) = change.after.file_mut() {
                after.content = left.iter().rfind(|(stamp, _)| *stamp == after.stamp).map(|(_, content)| *content);
            }
            if is_written && databases::database_of_log(&change.key).is_some() {
                written.push(change.key.clone());
            }
            // If part of a generated folder went unrecorded, an undo would bring back only part of it. So its recorded
            // changes are dropped too.
            let is_in = |folder: &Text| match change.key.path().starts_with(&**folder) {
                false => false,
                true if change.before == PathState::Absent || change.key.path() == &**folder => true,
                true => skipped.folder_above(&self.history, &change.key).is_some_and(|(_, top)| top == &**folder),
            };
            if change.key.area() != Area::Worktree || !step.not_kept.iter().any(is_in) {
                step.changes.push(change);
            }
        }
        Some(Ended { step, file, moved_in, written_logs: Some(written) })
    }
}

impl Recording<'_> {
    fn draft(&mut self) -> &mut Draft {
        self.drafts.get_mut(&self.step).expect("a recording is made only for a step that has a draft")
    }

    fn write(&mut self, step: u64, record: &Record) {
        if let Some(draft) = self.drafts.get_mut(&step) {
            draft.file.add(record);
        }
    }

    fn next_id(&mut self) -> Id {
        self.draft().last_id += 1;
        (self.step, self.draft().last_id)
    }

    /// Each is later than the one before, even if the clock is set back.
    fn next_time(&mut self) -> i64 {
        *self.last_time = nanoseconds(Timestamp::now()).max(*self.last_time + 1);
        *self.last_time
    }

    pub(super) fn skipped(&mut self) -> &mut SkippedFolders {
        &mut self.draft().skipped
    }

    pub fn set_command(&mut self, command: String) {
        let Draft { step, file, .. } = self.draft();
        step.command = command;
        file.add(&Record::Head(Borrowed(step)));
    }

    pub fn set_kind(&mut self, kind: Kind) {
        self.draft().step.kind = kind;
    }

    pub fn note_escape(&mut self) {
        self.draft().step.strayed = true;
    }

    /// Notes a change in a folder that is not on record.
    pub fn pass_over(&mut self, folder: &Path) {
        let Draft { step, file, .. } = self.draft();
        let is_dependencies = || Generated::by_name(folder) != Some(Generated::Cache);
        if !step.not_kept.iter().any(|it| it.bytes() == files::bytes(folder))
            && (step.not_kept.len() < MOST_NOT_KEPT || is_dependencies())
        {
            let folder = Text::from(folder);
            file.add(&Record::NotKept(Borrowed(&folder)));
            step.not_kept.push(folder);
        }
    }

    /// Whether a change to this path is to be recorded. If it lies in a generated folder, the step notes that.
    pub fn records(&mut self, key: &Key) -> bool {
        let history = self.history;
        let step = self.step;
        if self.entries.open_at(key).is_some_and(|(id, _)| id.0 == step) {
            return true;
        }
        match self.skipped().spares(history, key) {
            Some(folder) => {
                self.pass_over(folder);
                false
            }
            None => !databases::is_wal_index(history, key),
        }
    }

    /// `seen` is the path's state, if the caller has just read it. Returns the state.
    pub fn before(&mut self, key: &Key, seen: Option<PathState>, loss: ContentLoss) -> PathState {
        let now = self.current(key, seen);
        if loss != ContentLoss::None {
            self.end_version(key);
        }
        self.announce(key, &now, loss == ContentLoss::Overwrite);
        if let Some(file) = now.file().filter(|_| loss != ContentLoss::None) {
            self.store(key, key, file.stamp, loss);
            self.history.store.contents.forget(file.stamp.id());
        }
        if key.path().ends_with(".gitignore") {
            self.skipped().look_again();
        }
        now
    }

    /// What the caller saw may be older than a change by another thread.
    fn current(&mut self, key: &Key, seen: Option<PathState>) -> PathState {
        let open = self.entries.open_at(key);
        let is_current = |seen: &PathState| open.is_none_or(|(_, entry)| entry.change.after.looks_like(seen));
        seen.filter(is_current).unwrap_or_else(|| self.history.look(key))
    }

    /// Begins an operation on a path, and opens changes for whatever changes with it.
    fn announce(&mut self, key: &Key, now: &PathState, is_in_place: bool) {
        self.note_head(key, false);
        let (id, is_new) = self.enter(key, now);
        if let Some(entry) = self.entries.get(id) {
            entry.busy += 1;
        }
        // A database and its logs must be kept as they were at one moment.
        if let Some(database) = databases::database_of_log(key).filter(|_| is_new) {
            for part in databases::parts_of(&database).iter().filter(|part| *part != key) {
                self.enter(part, &self.history.look(part));
            }
        }
        let Some(file) = now.file().filter(|_| is_in_place) else { return };
        self.draft().left.retain(|(stamp, _)| stamp.id() != file.stamp.id());
        if file.links > 1 {
            let mut names = self.links.names_of(self.history, key);
            names.extend(self.entries.names_of(file.stamp.id()).cloned());
            for name in names.iter().filter(|name| *name != key) {
                let state = self.history.look(name);
                if state.file().is_some_and(|other| other.stamp.id() == file.stamp.id()) {
                    self.enter(name, &state);
                }
            }
        }
    }

    /// The step's open change of a path that is now in this state, and whether that has only just begun.
    pub(super) fn enter(&mut self, key: &Key, now: &PathState) -> (Id, bool) {
        let step = self.step;
        if let Some((id, entry)) = self.entries.open_at(key) {
            if id.0 == step && (entry.busy > 0 || entry.change.after.looks_like(now)) {
                return (id, false);
            }
            // Another step's operation that is still under way has done whatever the path now shows.
            if entry.busy > 0 {
                self.entries.set_after(id, now.clone());
            }
            self.end(id);
        }
        let id = self.next_id();
        let time = self.next_time();
        self.write(step, &Record::Before { id: id.1, key: Borrowed(key), time, state: Borrowed(now) });
        self.entries.begin(id, key.clone(), time, now.clone());
        (id, true)
    }

    pub(super) fn end(&mut self, id: Id) {
        if let Some(after) = self.entries.get(id).map(|entry| entry.change.after.clone()) {
            self.write(id.0, &Record::After(id.1, Borrowed(&after)));
            self.entries.end(id);
        }
    }

    /// Ends a path's open change if what that has left is worth keeping. The next change then stores it.
    fn end_version(&mut self, key: &Key) {
        let Some((id, entry)) = self.entries.open_at(key) else { return };
        let is_worth_it = entry.changed.is_some_and(|time| entry.is_a_version || time.elapsed() >= STANDING);
        if is_worth_it && entry.busy == 0 && entry.change.after.file().is_some_and(|file| file.stamp.size() > 0) {
            self.end(id);
        }
    }

    /// What the path holds now is to be kept as a version, whatever the step does to it next.
    pub fn mark_version(&mut self, key: &Key) {
        if let Some((_, entry)) = self.entries.open_at(key) {
            entry.is_a_version = true;
        }
    }

    /// Notes what a path is, and stores its content, without a change to it. Returns whether that worked.
    pub fn witness(&mut self, key: &Key) -> bool {
        let mut state = self.history.look(key);
        let mut is_stored = true;
        if let Some(file) = state.file_mut().filter(|file| file.stamp.size() > 0) {
            self.begin_storing();
            let opened = self.history.path(key).open_to_read(OFlags::PATH);
            file.content = opened.and_then(|it| self.history.store.contents.put(&it, file.stamp.size())).ok();
            is_stored = file.content.is_some();
        }
        self.add_whole(Change::sighting(key.clone(), 0, state));
        is_stored
    }

    pub(super) fn add_whole(&mut self, change: Change) {
        let id = self.next_id();
        let change = Change { time: self.next_time(), ..change };
        self.write(id.0, &Record::Whole(id.1, Borrowed(&change)));
        self.entries.add_whole(id, change);
        self.links.look_again();
    }

    fn begin_storing(&mut self) {
        if !std::mem::replace(&mut self.is_storing, true) {
            let _ = self.contents_lock.lock_shared();
        }
    }

    /// Stores the file that lies `at`, for each change that needs its content. `key` is the path that is being changed.
    pub(super) fn store(&mut self, key: &Key, at: &Key, stamp: Stamp, loss: ContentLoss) {
        let ids = self.entries.take_unstored(stamp);
        if ids.is_empty() {
            return;
        }
        // A file that its owner may not read can still be moved in.
        let path = self.history.path(at);
        let Ok(file) = path.open_to_read(OFlags::NONBLOCK).or_else(|_| path.open_to_read(OFlags::PATH)) else { return };
        self.begin_storing();
        let at_any_cost = !matches!(self.draft().step.kind, Kind::Command | Kind::Edit | Kind::Background);
        // Git gives a shared index a new time whenever it reads it, and a file that was moved in would then count as damaged.
        let loss = if key.is_shared_index() { ContentLoss::Overwrite } else { loss };
        let keeping =
            Keeping { store: &self.history.store, file: &file, stamp, loss, is_index: key.is_index(), at_any_cost };
        for id in ids {
            let Ok(content) = keeping.keep(Content::Moved(id.0, id.1)) else { continue };
            self.set_old_content(id, Some(content));
            self.write(id.0, &Record::Stored(id.1, content));
            if let (Content::Moved(..), Some(draft)) = (content, self.drafts.get_mut(&id.0)) {
                draft.moved_in.push((content, stamp.size()));
                if let Some((_, entry)) = self.entries.open_at(key) {
                    entry.moved_for.push(id);
                }
            }
        }
    }

    fn set_old_content(&mut self, id: Id, content: Option<Content>) {
        if let Some(file) = self.entries.get(id).and_then(|entry| entry.change.before.file_mut()) {
            file.content = content;
        }
    }

    /// Whether what the path had before its open change is stored, or needs no storing.
    pub fn has_stored(&mut self, key: &Key) -> bool {
        self.entries.open_at(key).is_some_and(|(_, entry)| match &entry.change.before {
            PathState::File(file) => file.content.is_some() || file.stamp.size() == 0,
            other => *other != PathState::Unknown,
        })
    }

    /// Lets a later recovery tell this change from someone else's.
    pub fn intend(&mut self, key: &Key, state: &PathState) {
        if let Some((id, _)) = self.entries.open_at(key) {
            self.write(id.0, &Record::Intent { id: id.1, state: Borrowed(state) });
        }
    }

    /// `known` is the path's state, if the caller knows it for sure.
    pub fn after(&mut self, key: &Key, known: Option<PathState>) {
        let Some((id, entry)) = self.entries.open_at(key) else { return };
        let now = known.unwrap_or_else(|| self.history.look(key));
        let was = entry.change.after.file().map(|file| file.stamp);
        let moved_for = std::mem::take(&mut entry.moved_for);
        (entry.busy, entry.changed) = (entry.busy.saturating_sub(1), Some(Instant::now()));
        let came_and_went = entry.busy == 0 && entry.change.before == PathState::Absent && now == PathState::Absent;
        match now.file() {
            Some(file) if was == Some(file.stamp) => moved_for.into_iter().for_each(|id| self.move_out(id, file.stamp)),
            Some(file) if key.is_index() => self.store_index(key, was, file.stamp),
            Some(file) if file.links > 1 && was.is_none_or(|was| was.id() != file.stamp.id()) => {
                self.links.look_again()
            }
            _ => {}
        }
        self.note_head(key, true);
        self.entries.set_after(id, now);
        // A database's log that came and went must stay on record, since it stands for the state of the whole.
        if came_and_went && databases::database_of_log(key).is_none() {
            self.entries.remove(id);
        }
    }

    /// For one of git's values, whose change shows only afterwards.
    pub fn note_change(&mut self, key: &Key, before: PathState, after: PathState) {
        self.announce(key, &before, false);
        self.after(key, Some(after));
    }

    /// The store took this file by a hard link, for an unlink that then failed. Later writes would alter the stored
    /// version, so it must not stay linked.
    fn move_out(&mut self, id: Id, stamp: Stamp) {
        self.history.store.contents.discard(Content::Moved(id.0, id.1), stamp.size());
        self.set_old_content(id, None);
        self.entries.mark_unstored(id, stamp);
    }

    /// An editor's `git status` may replace the index at any moment, and the seal must read the one that the step left.
    fn store_index(&mut self, key: &Key, was: Option<Stamp>, now: Stamp) {
        let contents = &self.history.store.contents;
        let (step, number) = self.next_id();
        let file = self.history.path(key).open_to_read(OFlags::PATH);
        let is_it = |file: &File| Stat::of(file).is_ok_and(|stat| Stamp::of(&stat) == now);
        let moved =
            file.ok().filter(is_it).and_then(|it| contents.move_in(&it, now.size(), Content::Moved(step, number)).ok());
        let draft = self.draft();
        for (stamp, content) in
            draft.left.extract_if(.., |(stamp, it)| Some(*stamp) == was && matches!(it, Content::Moved(..)))
        {
            contents.discard(content, stamp.size());
            draft.moved_in.retain(|(other, _)| *other != content);
        }
        draft.left.extend(moved.map(|content| (now, content)));
        draft.moved_in.extend(moved.map(|content| (content, now.size())));
    }

    /// By the time of the seal, a person may have checked something else out.
    fn note_head(&mut self, key: &Key, is_done: bool) {
        let is_gits = key.area() == Area::Ref || (key.area() == Area::GitDir && key.is_index());
        if !is_gits || (!is_done && self.draft().step.heads.is_some()) {
            return;
        }
        let now = self.history.head();
        let time = self.next_time();
        let first = || Box::new(Heads { before: now.clone(), after: now.clone(), first: time, last: time });
        let heads = self.draft().step.heads.get_or_insert_with(first);
        (heads.after, heads.last) = (now, time);
    }

    /// As `before`, for a write to an open file from `offset` on. `None` if the file is not on record.
    pub fn before_write(&mut self, file: &File, offset: u64) -> Option<Write> {
        let stat = Stat::of(file).ok().filter(|stat| stat.links > 0)?;
        let known = self.entries.names_of(id_of(&stat)).next().cloned();
        // If it was opened in an earlier step, it may have been renamed since.
        let key = match known {
            Some(key) => key,
            None => {
                let key = self.history.key_of(&std::fs::read_link(files::fd_path(file)).ok()?)?;
                let is_it = self.history.look(&key).file().is_some_and(|it| it.stamp.id() == id_of(&stat));
                (is_it && self.records(&key)).then_some(key)?
            }
        };
        let now = self.current(&key, PathState::of(Some(&stat)));
        if offset < stat.size && stat.size <= LARGEST_STANDING {
            self.end_version(&key);
        }
        self.announce(&key, &now, true);
        self.store(&key, &key, now.file().map_or(Stamp::of(&stat), |file| file.stamp), ContentLoss::Overwrite);
        if let Some((_, entry)) = self.entries.open_at(&key) {
            entry.is_written = true;
        }
        Some(Write { is_kept: self.has_stored(&key), key, before: stat, offset })
    }

    pub fn after_write(&mut self, Write { key, before, offset, .. }: Write, file: &File) {
        let Ok(stat) = Stat::of(file) else { return self.after(&key, None) };
        self.history.store.contents.note_write(&before, &stat, offset);
        let name = self.entries.names_of(id_of(&stat)).find(|name| **name == key).is_some();
        // It may have been renamed meanwhile.
        let other = if name { None } else { self.entries.names_of(id_of(&stat)).next().cloned() };
        if let Some((id, _)) = other.and_then(|other| self.entries.open_at(&other)) {
            self.entries.set_after(id, PathState::of(Some(&stat)).unwrap_or(PathState::Unknown));
        }
        self.after(&key, PathState::of(Some(&stat)).filter(|_| name));
    }

    /// Called when a file that the step wrote is closed.
    pub fn closed(&mut self, file: &File) {
        if self.draft().left.len() >= MOST_STORED_EARLY {
            return;
        }
        let stamp_now = || Stat::of(file).ok().map(|stat| Stamp::of(&stat));
        let Some(stamp) = stamp_now() else { return };
        let Some(key) = self.entries.names_of(stamp.id()).next().cloned() else { return };
        if (1..=LARGEST_STORED_EARLY).contains(&stamp.size()) && key.area() == Area::Worktree {
            let stored = self.history.store.contents.put(file, stamp.size()).ok();
            self.draft().left.extend(stored.filter(|_| stamp_now() == Some(stamp)).map(|content| (stamp, content)));
        }
    }
}

/// All that was announced is on disk before the change is made.
impl Drop for Recording<'_> {
    fn drop(&mut self) {
        for draft in self.drafts.values_mut() {
            draft.file.flush();
        }
        if self.is_storing {
            let _ = self.contents_lock.unlock();
        }
    }
}
