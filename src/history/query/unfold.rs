//! The move of a folder is one change on record. This adds a removal and an arrival for each thing that it held.
//!
//! What it held is found by going back in time: from the disk as it is now, through each change on record.

use crate::history::site::History;
use crate::history::state::{Key, PathState, beneath};
use crate::history::step::{Change, Step};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

fn has_moves(step: &Step) -> bool {
    step.changes.iter().any(|change| change.moved_from.is_some())
}

/// One step by its own record alone, which names what a folder held unless that was thousands of files.
pub fn unfolded(step: &Step) -> Cow<'_, Step> {
    if !has_moves(step) {
        return Cow::Borrowed(step);
    }
    let mut step = step.clone();
    let numbers = [step.number].into();
    unfold(None, std::slice::from_mut(&mut step), &numbers);
    Cow::Owned(step)
}

/// Unfolds the steps with these numbers. With a `disk`, `steps` must reach to the present.
pub(super) fn unfold(disk: Option<&History>, steps: &mut [Step], numbers: &BTreeSet<u64>) {
    if !steps.iter().any(|step| numbers.contains(&step.number) && has_moves(step)) {
        return;
    }
    let changes = Step::in_order(&*steps);
    let moves = changes.iter().filter_map(|(_, change)| Some([change.moved_from.as_ref()?, &change.key]));
    let mut present = disk.map(|history| all_beneath(history, moves.flatten().collect())).unwrap_or_default();
    let mut added = BTreeMap::<u64, Vec<Change>>::new();
    for (step, change) in changes.into_iter().rev() {
        let Some(from) = &change.moved_from else {
            match &change.before {
                PathState::Absent => present.remove(&change.key),
                before => present.insert(change.key.clone(), before.clone()),
            };
            continue;
        };
        for (key, state) in take_beneath(&mut present, &change.key) {
            let origin = from.join(key.within(&change.key).unwrap_or(key.path()));
            if numbers.contains(&step.number) {
                let removal = Change::new(origin.clone(), change.time, state.clone(), PathState::Absent);
                let arrival = Change::new(key, change.time, PathState::Absent, state.clone());
                added.entry(step.number).or_default().extend([removal, arrival]);
            }
            present.insert(origin, state);
        }
    }
    for step in steps {
        step.changes.extend(added.remove(&step.number).unwrap_or_default());
        step.changes.sort_by_key(|change| change.time);
    }
}

fn all_beneath(history: &History, folders: BTreeSet<&Key>) -> BTreeMap<Key, PathState> {
    let mut all = BTreeMap::new();
    for folder in folders {
        if !all.contains_key(folder) {
            history.walk(folder, |key, state| all.insert(key.clone(), state).is_none());
        }
    }
    all
}

pub(super) fn take_beneath<T>(map: &mut BTreeMap<Key, T>, folder: &Key) -> Vec<(Key, T)> {
    let keys = Vec::from_iter(beneath(map, folder).map(|(key, _)| key.clone()));
    keys.iter().filter_map(|key| map.remove_entry(key)).collect()
}
