//! What each path was when the history last saw it. A removed worker comes back from this.

use super::unfold::take_beneath;
use crate::history::databases;
use crate::history::state::{Area, Key, PathState};
use crate::history::step::{Change, Kind, Step, nanoseconds};
use crate::history::text::Text;
use std::collections::{BTreeMap, BTreeSet};

pub struct Seen {
    pub state: PathState,
    pub time: i64,
    /// When the step ended that saw it.
    until: i64,
    /// Nothing had this path before the steps.
    pub is_new: bool,
    pub is_ignored: bool,
}

/// A removal keeps this file last, once it has all else that the worktree holds and git does not.
pub fn whole_worktree() -> Key {
    Key::new(Area::Worktree, ".git".as_ref())
}

/// The time of the last removal that kept the whole worktree. It outdates all that was seen before.
fn start_of(steps: &[&Step]) -> i64 {
    let is_whole =
        |step: &&&Step| step.kind == Kind::Removal && step.changes.iter().any(|it| it.key == whole_worktree());
    steps.iter().filter(is_whole).map(|step| nanoseconds(step.time)).max().unwrap_or(i64::MIN)
}

/// For the paths on disk. What a removal took away counts as still there.
pub fn last_seen<'a>(steps: impl IntoIterator<Item = &'a Step>) -> BTreeMap<Key, Seen> {
    let steps = Vec::from_iter(steps);
    let mut seen = BTreeMap::new();
    // An install replaces whatever was changed by hand before it.
    let mut installs = Vec::from_iter(steps.iter().filter(|step| !step.not_kept.is_empty()));
    installs.sort_by_key(|step| std::cmp::Reverse(step.time));
    let mut forget_replaced = |seen: &mut BTreeMap<Key, Seen>, now: i64| {
        while let Some(step) = installs.pop_if(|step| nanoseconds(step.time) <= now) {
            for folder in step.not_kept.iter().map(|folder| Key(Area::Worktree, folder.clone())) {
                take_beneath(seen, &folder);
                seen.remove(&folder);
            }
        }
    };
    for (step, change) in Step::in_order(steps.iter().copied()) {
        forget_replaced(&mut seen, change.time);
        if !change.key.is_on_disk() || change.key == whole_worktree() {
            continue;
        }
        match &change.moved_from {
            Some(from) => carry(&mut seen, from, change),
            None if step.kind == Kind::Removal => note(&mut seen, step, change, &change.before),
            None if !change.same || is_news(&seen, change) => note(&mut seen, step, change, &change.after),
            None => {}
        }
    }
    forget_replaced(&mut seen, i64::MAX);
    let start = start_of(&steps);
    seen.retain(|_, it| it.time >= start);
    seen
}

/// The folders whose content was moved away, whatever has their name now.
pub fn vacated_folders(steps: &[Step]) -> BTreeSet<&Key> {
    let start = start_of(&Vec::from_iter(steps));
    let mut vacated = BTreeSet::new();
    for (_, change) in Step::in_order(steps) {
        if let Some(from) = change.moved_from.as_ref().filter(|_| change.time >= start) {
            vacated.insert(from);
            vacated.remove(&change.key);
        }
    }
    vacated
}

fn note(seen: &mut BTreeMap<Key, Seen>, step: &Step, change: &Change, state: &PathState) {
    let known = seen.get(&change.key);
    let is_new = known.map_or(change.before == PathState::Absent && !change.same, |known| known.is_new);
    // Someone outside has changed it. If it is a database, the logs that were seen with it no longer fit.
    if known.is_some_and(|known| known.state.file().is_some() && !known.state.looks_like(&change.before)) {
        for log in databases::logs_of(&change.key) {
            if seen.get(&log).is_some_and(|it| it.until < change.time) {
                seen.remove(&log);
            }
        }
    }
    let until = if step.is_running { i64::MAX } else { step.ended };
    let now = Seen { state: state.clone(), time: change.time, until, is_new, is_ignored: change.ignored };
    seen.insert(change.key.clone(), now);
}

/// A sighting may have been made in the middle of another step's change, whose end is then the later of the two.
fn is_news(seen: &BTreeMap<Key, Seen>, sighting: &Change) -> bool {
    let Some(known) = seen.get(&sighting.key).filter(|known| known.until >= sighting.time) else { return true };
    let files = known.state.file().zip(sighting.before.file());
    known.state.looks_like(&sighting.before) || files.is_some_and(|(known, it)| known.stamp.time() < it.stamp.time())
}

fn carry(seen: &mut BTreeMap<Key, Seen>, from: &Key, moved: &Change) {
    for (key, was) in take_beneath(seen, from) {
        let arrival = moved.key.join(key.within(from).unwrap_or(key.path()));
        seen.insert(arrival, Seen { time: moved.time, is_new: true, ..was });
    }
}

/// Each move from one commit to another that no step made, with a time by which it had happened. `tip` is the commit
/// of today.
pub fn unrecorded_commits<'a>(steps: &'a [Step], tip: &'a Text) -> Vec<([&'a Text; 2], i64)> {
    let own =
        |step: &'a Step| step.heads.as_ref().and_then(|it| it.before.commit.as_ref().zip(it.after.commit.as_ref()));
    let ends = |step: &'a Step| Some((own(step).or(step.commit.as_ref().map(|it| (it, it)))?, nanoseconds(step.time)));
    // Of steps that ran side by side, one may end on the other's commit before that one does.
    let recorded = Vec::from_iter(steps.iter().filter_map(own).filter(|(before, after)| before != after));
    let mut moves = Vec::new();
    let mut known = None;
    for ((before, after), time) in steps.iter().filter_map(ends).chain([((tip, tip), i64::MAX)]) {
        if let Some(last) = known.replace(after)
            && last != before
            && !recorded.iter().any(|&pair| pair == (last, before) || pair == (before, last))
        {
            moves.push(([last, before], time));
        }
    }
    moves
}
