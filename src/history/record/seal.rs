//! Adds a step that has ended to the journal: drops what is no change, and stores what the step has left.

use crate::history::head::{Head, Heads};
use crate::history::site::History;
use crate::history::state::{Area, Content, FileState, Key, PathState, Stamp};
use crate::history::step::{Change, Kind, Step, nanoseconds};
use crate::history::store::drafts::DraftFile;
use crate::history::store::{Journal, digest};
use crate::history::{databases, objects};
use crate::repo::generated::Generated;
use crate::sys::{Stat, files};
use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::{Mode, OFlags};
use std::collections::{BTreeMap, BTreeSet};
use std::io;

/// Of the files that one step leaves, so many are stored. Any other is stored when a later step threatens it.
const MOST_LEFT: usize = 20_000;
/// So many of the files in a folder that has moved are noted at their new place, for the day when the worktree has gone.
const MOST_SIGHTED: usize = 2_000;
const MOST_NAMED: usize = 3;

pub struct Ended {
    pub(super) step: Step,
    pub(super) file: DraftFile,
    /// Each file that it has moved into the store, with its size.
    pub(super) moved_in: Vec<(Content, u64)>,
    /// The logs of databases that it has written to. `None` if that is not known.
    pub(super) written_logs: Option<Vec<Key>>,
}

/// Returns the step, unless nothing of it is worth recording.
pub fn seal(history: &History, Ended { mut step, file, moved_in, written_logs }: Ended) -> io::Result<Option<Step>> {
    let contents = &history.store.contents;
    let nothing_is_swept = contents.lock_file()?;
    nothing_is_swept.lock_shared()?;

    drop_unchanged(&mut step.changes);
    sight_moved_files(history, &mut step.changes);
    mark_ignored(history, &mut step.changes);
    for change in &step.changes {
        make_readable(history, &change.before);
    }
    store_what_is_left(history, &mut step.changes);
    for change in &mut step.changes {
        mark_if_same(history, change);
    }
    let mut untracked = newly_untracked(history, &step);
    if !untracked.is_empty() {
        mark_ignored(history, &mut untracked);
        store_what_is_left(history, &mut untracked);
        step.changes.append(&mut untracked);
    }
    if let Some(written) = written_logs {
        mark_checkpoints(&mut step.changes, &written);
    }
    if step.changes.iter().all(|change| change.same || change.key.is_incidental()) {
        for change in &mut step.changes {
            change.same = true;
        }
    }
    // An index needs no record of its new stamp, since it is known by its entries.
    step.changes.retain(|change| !(change.same && change.key.is_index()));
    if step.kind == Kind::Edit {
        step.command = label_of_edit(&step);
    }
    // A folder stands for the caches within it. Dependencies are what a person misses, so they come first.
    let all = step.not_kept.clone();
    step.not_kept.retain(|folder| !all.iter().any(|other| other != folder && folder.starts_with(&**other)));
    step.not_kept.sort_by_key(|folder| Generated::by_name(folder) == Some(Generated::Cache));
    step.commit = history.head().commit;
    settle_git(history, &mut step);

    let is_worth_recording = step.strayed || !step.changes.is_empty() || !step.not_kept.is_empty();
    let states = step.changes.iter().flat_map(|change| [&change.before, &change.after]);
    let in_use = FxHashSet::from_iter(states.filter_map(PathState::content));
    for (content, size) in moved_in.into_iter().filter(|(content, _)| !in_use.contains(content)) {
        contents.discard(content, size);
    }
    if is_worth_recording {
        Journal(&history.store).append(&mut step)?;
    }
    file.remove(&history.store)?;
    Ok(is_worth_recording.then_some(step))
}

/// Sightings stay. A write can leave a file's stamp as it was, so one whose content was stored may have changed.
pub(super) fn drop_unchanged(changes: &mut Vec<Change>) {
    let has_changed = |it: &Change| {
        it.same || it.moved_from.is_some() || it.before.content().is_some() || !it.before.looks_like(&it.after)
    };
    // The parts of a database stay together.
    let databases = changes.iter().filter_map(|change| databases::database_of_log(&change.key));
    let parts = FxHashMap::from_iter(databases.flat_map(|it| databases::parts_of(&it).map(|part| (part, it.clone()))));
    let changed = FxHashSet::from_iter(changes.iter().filter(|it| has_changed(it)).filter_map(|it| parts.get(&it.key)));
    changes.retain_mut(|change| {
        let is_kept = has_changed(change);
        change.same |= !is_kept;
        is_kept || parts.get(&change.key).is_some_and(|database| changed.contains(database))
    });
}

/// It notes all of them or none, so that a list of the step's changes is never half right.
fn sight_moved_files(history: &History, changes: &mut Vec<Change>) {
    let moved = changes.iter().filter(|change| change.moved_from.is_some() && change.key.area() == Area::Worktree);
    let folders = BTreeSet::from_iter(moved.map(|change| change.key.clone()));
    let mut waiting = Vec::from_iter(folders.into_iter().filter(|dir| history.generated.kind_at(dir.path()).is_none()));
    let time = time_after(changes);
    let most = MOST_SIGHTED + changes.len();
    let mut sighted = BTreeMap::new();
    while let Some(folder) = waiting.pop() {
        // A folder of 100,000 files must not be listed whole, so the listing is read as far as needed.
        for entry in std::fs::read_dir(history.path(&folder).path()).into_iter().flatten().flatten() {
            let key = folder.join(entry.file_name());
            let state = history.look(&key);
            if state.is_dir() && history.generated.kind_of(key.path(), None).is_none() {
                waiting.push(key.clone());
            }
            sighted.insert(key, state);
            if sighted.len() > most {
                return;
            }
        }
    }
    changes.extend(sighted.into_iter().map(|(key, state)| Change::sighting(key, time, state)));
}

/// A removed worker's untouched files come back from its index, which lacks a file after `git rm --cached`. So this
/// returns a sighting of each such file.
fn newly_untracked(history: &History, step: &Step) -> Vec<Change> {
    let change = step.real_changes().rfind(|change| change.key == Key::own_index());
    let Some(index @ Content::Moved(..)) = change.and_then(|change| change.after.content()) else { return Vec::new() };
    let Some(commit) = step.heads.as_ref().and_then(|heads| heads.before.commit_id()) else { return Vec::new() };
    let recorded = FxHashSet::from_iter(step.changes.iter().map(|change| &change.key));
    let time = time_after(&step.changes);
    let mut sighted = Vec::new();
    for key in objects::left_out(history, index, &commit).unwrap_or_default() {
        if sighted.len() < MOST_SIGHTED
            && !recorded.contains(&key)
            && let state @ (PathState::File(_) | PathState::Link(_)) = history.look(&key)
        {
            sighted.push(Change::sighting(key, time, state));
        }
    }
    sighted
}

fn time_after(changes: &[Change]) -> i64 {
    nanoseconds(Timestamp::now()).max(changes.last().map_or(0, |change| change.time + 1))
}

fn mark_ignored(history: &History, changes: &mut [Change]) {
    let mut is_ignored = history.generated.ignored().as_it_is_now();
    for change in changes {
        let state = if change.before == PathState::Absent { &change.after } else { &change.before };
        change.ignored =
            state.file().is_some() && change.key.area() == Area::Worktree && is_ignored(change.key.path(), false);
    }
}

/// A command that wants it may lack the guard's rights.
fn make_readable(history: &History, state: &PathState) {
    if let Some(FileState { content: Some(content @ Content::Moved(..)), mode, .. }) = state.file()
        && mode & 0o400 == 0
        && let Ok(file) = history.store.contents.path(*content).open_to_read(OFlags::PATH)
    {
        let _ = rustix::fs::chmod(files::fd_path(&file), Mode::RUSR | Mode::WUSR);
    }
}

/// Also gives that content to each change that had the same file before, as one that moved it has.
fn store_what_is_left(history: &History, changes: &mut [Change]) {
    let contents = &history.store.contents;
    let budget = history.budget.bytes;
    let mut stored = FxHashMap::default();
    // Build output must not take the room of the work.
    let mut files_left = MOST_LEFT;
    let mut bytes_left = budget / 2;
    let mut ignored_bytes_left = budget / 8;
    let mut order = Vec::from_iter(changes.iter_mut().rev());
    order.sort_by_key(|change| change.ignored);
    for change in order {
        let is_generated = change.ignored && change.key.path().ancestors().any(|it| Generated::by_name(it).is_some());
        let is_installed = is_generated && change.before == PathState::Absent && files_left < MOST_LEFT - MOST_SIGHTED;
        let Some(file) = change.after.file_mut().filter(|file| file.stamp.size() > 0) else { continue };
        let room = if change.ignored { &mut ignored_bytes_left } else { &mut bytes_left };
        if !contents.has(file) {
            file.content = None;
            if files_left > 0 && file.stamp.size() <= *room && !is_installed {
                (files_left, *room) = (files_left - 1, *room - file.stamp.size());
                file.content = store_if_as_left(history, &change.key, file.stamp);
            }
        }
        stored.extend(file.content.map(|content| (file.stamp, content)));
    }
    // What one change of a path left is what the next one found.
    let mut found_next = FxHashMap::default();
    for change in changes.iter_mut().rev() {
        if let Some(before) = change.before.file_mut().filter(|before| before.content.is_none()) {
            before.content = stored.get(&before.stamp).copied();
        }
        let next = match change.before.file() {
            Some(before) => found_next.insert(change.key.clone(), *before),
            None => found_next.remove(&change.key),
        };
        if let Some((after, next)) = change.after.file_mut().zip(next).filter(|(after, next)| after.stamp == next.stamp)
        {
            after.content = next.content.or(after.content);
        }
    }
}

fn store_if_as_left(history: &History, key: &Key, left: Stamp) -> Option<Content> {
    let file = history.path(key).open_to_read(OFlags::PATH).ok()?;
    let is_as_left = || Stat::of(&file).is_ok_and(|stat| Stamp::of(&stat) == left);
    is_as_left().then(|| history.store.contents.put(&file, left.size()).ok())?.filter(|_| is_as_left())
}

fn mark_if_same(history: &History, change: &mut Change) {
    if change.key.is_index() {
        for file in [&mut change.before, &mut change.after].into_iter().filter_map(PathState::file_mut) {
            file.entries = entries_of_index(history, &change.key, file);
        }
    }
    let (PathState::File(before), PathState::File(after)) = (&mut change.before, &change.after) else { return };
    let contents = &history.store.contents;
    let size = before.stamp.size();
    if let Some((before, after)) = before.entries.zip(after.entries) {
        change.same = before == after;
    } else if (before.mode, size) == (after.mode, after.stamp.size()) {
        let hashed = |content: Content| match content {
            Content::Hashed(_) => Some(content),
            Content::Moved(..) => digest(contents.open(content, size).ok()?, size).ok(),
        };
        let is_same = |(one, other)| one == other || hashed(one).is_some_and(|one| Some(one) == hashed(other));
        if size == 0 || before.content.zip(after.content).is_some_and(is_same) {
            change.same = true;
            before.content = after.content.filter(|it| matches!(it, Content::Hashed(_))).or(before.content);
        }
    }
}

fn entries_of_index(history: &History, key: &Key, file: &FileState) -> Option<u64> {
    let read = || {
        let path = match file.content {
            Some(content @ Content::Moved(..)) => history.store.contents.path(content),
            _ => Some(history.path(key)).filter(|it| it.stat().is_ok_and(|stat| Stamp::of(&stat) == file.stamp))?,
        };
        objects::hash_of_entries(history, key, &path)
    };
    history.indexes.get(&file.stamp).or_else(read).inspect(|hash| history.indexes.insert(file.stamp, *hash))
}

/// SQLite folds a log into its database when the last program closes that. The rows stay the same, so a step that did no
/// more must not hide the one that changed them.
fn mark_checkpoints(changes: &mut [Change], written_logs: &[Key]) {
    let was_folded = |change: &&Change| {
        let is_empty = |state: &PathState| state.file().is_none_or(|file| file.stamp.size() == 0);
        change.key.1.bytes().ends_with(b"-wal") && !is_empty(&change.before) && is_empty(&change.after)
    };
    let mut folded =
        Vec::from_iter(changes.iter().filter(was_folded).filter_map(|it| databases::database_of_log(&it.key)));
    folded.retain(|database| {
        let is_rewritten = |change: &Change| match (change.before.file(), change.after.file()) {
            (Some(before), Some(after)) => before.stamp.id() == after.stamp.id() && !change.same,
            _ => false,
        };
        let mut own = changes.iter().filter(|change| change.key == *database).peekable();
        own.peek().is_some()
            && own.all(is_rewritten)
            && !databases::logs_of(database).iter().any(|it| written_logs.contains(it))
    });
    let parts = Vec::from_iter(folded.iter().flat_map(databases::parts_of));
    for change in changes.iter_mut().filter(|change| parts.contains(&change.key)) {
        change.same = true;
    }
}

/// The step's command is the agent's name so far.
fn label_of_edit(step: &Step) -> String {
    let is_a_file = |change: &&Change| !change.before.is_dir() && !change.after.is_dir();
    let mut paths = Vec::from_iter(step.real_changes().filter(is_a_file).map(|change| change.key.shown()));
    paths.sort();
    paths.dedup();
    let names = Vec::from_iter(paths.iter().take(MOST_NAMED).map(crate::words::quoted)).join(", ");
    match paths.len() {
        0 => format!("{}'s file tools", step.command),
        1..=MOST_NAMED => format!("{} edits {names}", step.command),
        many => format!("{} edits {names} and {} more", step.command, many - MOST_NAMED),
    }
}

/// Notes what was checked out around the step, and keeps the objects that an undo of it needs.
fn settle_git(history: &History, step: &mut Step) {
    let noted = step.heads.take();
    if step.real_changes().all(|change| change.key.area() == Area::Worktree) {
        return;
    }
    let time = nanoseconds(step.time);
    let noted = noted
        .map_or_else(|| Heads { before: history.head(), after: history.head(), first: time, last: time }, |it| *it);
    // With reftable, a change of `HEAD` is heard of only once it is made.
    let was = |key: &Key| step.changes.iter().find(|change| change.key == *key).map(|change| change.before.clone());
    let before = Head::by(|key| was(key).or_else(|| noted.before.state_of(key)).unwrap_or_else(|| history.look(key)));
    step.heads = Some(Box::new(Heads { before, ..noted }));
    if let Err(error) = objects::note_head(history) {
        tracing::warn!("cannot anchor the commit that is checked out: {error}");
    }
    match objects::pack(history, step) {
        Ok(pack) => step.pack = pack,
        Err(error) => tracing::warn!("cannot keep the git objects of step {}: {error}", step.number),
    }
}
