//! Ends a draft: works out its net changes, keeps what is needed of them, and adds the step to the store.

use super::draft::Draft;
use super::keep::BLOCK;
use crate::history::head::Head;
use crate::history::objects;
use crate::history::state::{Area, Blob, FileState, Key, Stamp, State};
use crate::history::step::{Change, Kind, Step};
use crate::sys::{Stat, files, optional};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::{Mode, OFlags};
use std::io;

/// So many files of up to this size are copied, so that a person's later edit takes nothing from the history. The
/// content of any other is looked for where the step left it.
const COPIES: (usize, u64) = (500, 1 << 20);

/// Returns the step, unless it is not worth a row.
pub fn seal(mut draft: Draft) -> io::Result<Option<Step>> {
    let (history, number) = (draft.history.clone(), draft.number());
    // A git that was killed has never released its lock.
    let unreported =
        Vec::from_iter(draft.entries.iter().filter(|(_, it)| it.busy > 0).map(|(&id, it)| (id, it.change.key.clone())));
    unreported.into_iter().for_each(|(id, key)| draft.set_after(id, history.look(&key)));
    let mut changes = net_changes(&mut draft);
    let pack = objects::pack(&history, number, &changes);
    let pack = pack.inspect_err(|error| tracing::warn!("cannot keep the git objects of step {number}: {error}"));
    let copies_left = if draft.step.kind == Kind::Background { 0 } else { COPIES.0 };
    let mut sealer = Sealer { draft, copies_left, moved_to: moves(&changes) };
    changes.iter_mut().for_each(|change| sealer.settle(change));
    let Sealer { draft, .. } = sealer;
    if changes.iter().all(|it| it.same || it.key.is_incidental()) {
        changes.iter_mut().for_each(|change| change.same = true);
    }
    // An index needs no record of its new stamp, since it is known by its entries.
    changes.retain(|change| !(change.same && change.key.is_index()));

    let is_gits = changes.iter().any(|change| !change.same && change.key.area() != Area::Worktree);
    let heads = is_gits.then(|| {
        let [first, last] = draft.heads.unwrap_or_else(|| [(); 2].map(|()| Head::by(|key| history.look(key))));
        // With reftable, a change of `HEAD` is heard of only once it is made.
        let was = |key: &Key| changes.iter().find(|it| it.key == *key).map(|it| it.before.clone());
        Box::new([Head::by(|key| was(key).or_else(|| first.state_of(key)).unwrap_or_else(|| history.look(key))), last])
    });
    let step = Step { changes, heads, ..draft.step };
    let states = step.changes.iter().flat_map(|change| [&change.before, &change.after]);
    let mut in_use: FxHashSet<Blob> = states.filter_map(|state| state.file()?.blob).collect();
    let pack = pack.ok().flatten().filter(|_| step.real_changes().next().is_some());
    in_use.extend(pack.map(|(blob, _)| blob));
    let sizes = draft.kept.files.iter().chain(&pack).filter(|(blob, _)| in_use.contains(blob));
    let is_worth_a_row = step.strayed || !step.changes.is_empty() || !step.not_kept.is_empty();
    if is_worth_a_row {
        history.budget.add(&history.store, &step, sizes.map(|(_, size)| size.next_multiple_of(BLOCK)).sum())?;
    }
    let kept = history.store.kept_by(number);
    for entry in kept.list()? {
        if !entry.name.to_str().and_then(|id| id.parse().ok()).is_some_and(|id| in_use.contains(&Blob(number, id))) {
            optional(kept.join(&entry.name).unlink())?;
        }
    }
    if in_use.is_empty() {
        optional(kept.remove_dir())?;
    }
    history.store.draft(number).unlink()?;
    drop(draft.journal);
    Ok(is_worth_a_row.then_some(step))
}

/// Each content that is still owed is looked for within what its file has become.
pub(super) fn net_changes(draft: &mut Draft) -> Vec<Change> {
    let stamp_now = |ids: &[u32]| Some(draft.entries.get(ids.first()?)?.change.after.file()?.stamp);
    let owed = draft.owed.iter().filter_map(|(file, ids)| Some((ids, stamp_now(draft.holders.get(file)?)?)));
    let within: FxHashMap<u32, Stamp> = owed.flat_map(|(ids, stamp)| ids.iter().map(move |&id| (id, stamp))).collect();
    let mut changes = Vec::new();
    for (id, entry) in std::mem::take(&mut draft.entries) {
        let mut change = entry.change;
        change.before.file_mut().into_iter().for_each(|file| file.within = within.get(&id).copied());
        let was_spared = change.before.file().is_none_or(|file| file.blob.is_none()) && !change.is_lost();
        if !(was_spared && change.before.looks_like(&change.after)) {
            changes.push(change);
        }
    }
    changes
}

/// Where each file that holds an earlier content of another path now lies.
fn moves(changes: &[Change]) -> FxHashMap<Stamp, Key> {
    let wanted: FxHashSet<Stamp> = changes.iter().filter_map(|change| change.before.file()?.within).collect();
    let left = changes.iter().filter_map(|change| Some((change.after.file()?.stamp, &change.key)));
    left.filter(|(stamp, _)| wanted.contains(stamp)).map(|(stamp, key)| (stamp, key.clone())).collect()
}

struct Sealer {
    draft: Draft,
    copies_left: usize,
    moved_to: FxHashMap<Stamp, Key>,
}

impl Sealer {
    fn settle(&mut self, change: &mut Change) {
        let history = self.draft.history.clone();
        if let Some(after) = change.after.file_mut() {
            let left = self.draft.left.get(&after.stamp.id()).filter(|(stamp, _)| *stamp == after.stamp);
            after.blob = left.map(|(_, blob)| *blob);
        }
        if let Some(FileState { blob: Some(blob), mode, .. }) = change.before.file()
            && mode & 0o400 == 0
            && let Ok(file) = history.store.blob(*blob).open_to_read(OFlags::PATH)
        {
            let _ = rustix::fs::chmod(files::fd_path(&file), Mode::RUSR | Mode::WUSR);
        }
        if change.key.is_index() {
            return self.settle_index(change);
        }
        if self.keeps_its_content(change)
            && let (State::File(before), State::File(after)) = (&mut change.before, &mut change.after)
            && before.mode == after.mode
        {
            (before.blob, before.within, after.blob, change.same) = (None, Some(after.stamp), None, true);
            return;
        }
        if change.before.file().is_some() || self.copies_left > 0 {
            let state = if change.before == State::Absent { &change.after } else { &change.before };
            change.ignored = history.ignores(&change.key, state);
        }
        if let Some(before) = change.before.file_mut().filter(|it| it.blob.is_none())
            && let Some(later) = before.within
        {
            let moved_to = self.moved_to.get(&later).cloned();
            before.blob = self.copy(moved_to.as_ref().unwrap_or(&change.key), later, before.stamp);
        }
        if let Some(after) = change.after.file_mut() {
            after.blob = match after.blob {
                _ if change.ignored || change.key.area() != Area::Worktree => None,
                None => self.copy(&change.key, after.stamp, after.stamp),
                early => early,
            };
        }
    }

    fn settle_index(&mut self, change: &mut Change) {
        let history = &self.draft.history;
        for file in [&mut change.before, &mut change.after].into_iter().filter_map(State::file_mut) {
            let live =
                || Some(history.path(&change.key)).filter(|it| it.stat().is_ok_and(|it| Stamp::of(&it) == file.stamp));
            let path = file.blob.map(|blob| history.store.blob(blob)).or_else(live);
            let read = || path.and_then(|path| objects::hash_of_entries(history, &change.key, &path));
            file.entries = history.indexes.get(&file.stamp).or_else(read);
            file.entries.into_iter().for_each(|hash| history.indexes.insert(file.stamp, hash));
        }
        let entries = |state: &State| state.file()?.entries;
        change.same = entries(&change.before).is_some_and(|before| Some(before) == entries(&change.after));
        change.after.file_mut().into_iter().for_each(|after| after.blob = None);
    }

    fn keeps_its_content(&self, change: &Change) -> bool {
        let (State::File(before), State::File(after)) = (&change.before, &change.after) else { return false };
        let history = &self.draft.history;
        let compare = |old: Blob| {
            let new = after.blob.map_or_else(|| history.path(&change.key), |blob| history.store.blob(blob));
            let is_as_left = || after.blob.is_some() || new.stat().is_ok_and(|stat| Stamp::of(&stat) == after.stamp);
            history.store.blob(old).has_same_content(&new) && is_as_left()
        };
        before.stamp.size() == after.stamp.size()
            && (before.stamp.size() == 0 || before.within == Some(after.stamp) || before.blob.is_some_and(compare))
    }

    /// Copies the content `wanted` from the start of the file at `key`, if that is still as the step `left` it.
    fn copy(&mut self, key: &Key, left: Stamp, wanted: Stamp) -> Option<Blob> {
        let history = self.draft.history.clone();
        if self.copies_left == 0 || !(1..=COPIES.1).contains(&wanted.size()) || !self.draft.has_room(wanted.size()) {
            return None;
        }
        self.copies_left -= 1;
        let id = self.draft.next_id();
        let early = self.draft.left.get(&left.id()).filter(|(stamp, _)| *stamp == left).map(|(_, blob)| *blob);
        let file = early
            .map_or_else(|| history.path(key), |blob| history.store.blob(blob))
            .open_to_read(OFlags::NONBLOCK)
            .ok()?;
        let blob = self.draft.kept.copy(&history.store, id, &file, wanted, COPIES.1).ok()?;
        (early.is_some() || Stamp::of(&Stat::of(&file).ok()?) == left).then_some(blob)
    }
}
