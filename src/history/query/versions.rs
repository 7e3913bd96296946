//! The versions that a file of the worktree has had.

use super::finder::{ContentFinder, Found};
use super::last_seen::whole_worktree;
use crate::history::databases;
use crate::history::record::running_steps;
use crate::history::site::History;
use crate::history::state::{Area, FileState, Key, PathState};
use crate::history::step::{Change, Step};
use crate::history::store::Journal;
use jiff::Timestamp;
use std::collections::BTreeMap;
use std::io;

pub struct Version {
    /// When it was first seen.
    pub time: Timestamp,
    pub file: FileState,
    pub found: Found,
    /// For an SQLite database, what its logs were at that moment.
    pub logs: [(Key, PathState); 2],
}

/// The steps that name this path, with those that still run. With no path, all steps.
pub fn steps_about(history: &History, key: Option<&Key>) -> io::Result<Vec<Step>> {
    let running = running_steps(history)?;
    let name = key.map(|key| serde_json::to_vec(&key.1)).transpose()?.unwrap_or_default();
    let mut steps = Journal(&history.store).steps_with(&name)?;
    steps.extend(running);
    Ok(steps)
}

/// For each path, or for that one, the contents that are kept and not empty. The oldest comes first.
pub fn of(finder: &ContentFinder, steps: &[Step], only: Option<&Key>) -> BTreeMap<Key, Vec<Version>> {
    let mut all = BTreeMap::<Key, Vec<Version>>::new();
    let removals_mark = whole_worktree();
    for (step, change) in Step::in_order(steps) {
        if change.key.area() != Area::Worktree
            || change.key == removals_mark
            || only.is_some_and(|key| *key != change.key)
        {
            continue;
        }
        let sides: [fn(&Change) -> &PathState; 2] = [|change| &change.before, |change| &change.after];
        for side in sides {
            let Some(file) = side(change).file().filter(|file| file.stamp.size() > 0) else { continue };
            let Some(found) = finder.find(file) else { continue };
            let logs = databases::logs_of(&change.key).map(|log| {
                let nearest =
                    step.changes.iter().filter(|it| it.key == log).min_by_key(|it| it.time.abs_diff(change.time));
                (log, nearest.map_or(PathState::Absent, |it| side(it).clone()))
            });
            let time = Timestamp::from_nanosecond(change.time.into()).unwrap_or(step.time);
            let versions = all.entry(change.key.clone()).or_default();
            let new = Version { time, file: *file, found, logs };
            if !versions.last().is_some_and(|last| last.is_like(&new, finder)) {
                versions.push(new);
            }
        }
    }
    all
}

fn filled(state: &PathState) -> Option<&FileState> {
    state.file().filter(|file| file.stamp.size() > 0)
}

impl Version {
    fn is_like(&self, other: &Self, finder: &ContentFinder) -> bool {
        let logs_agree =
            |((_, one), (_, other)): (&(Key, PathState), &(Key, PathState))| match (filled(one), filled(other)) {
                (Some(one), Some(other)) => finder.have_one_content(one, other),
                (one, other) => one.is_none() && other.is_none(),
            };
        finder.have_one_content(&self.file, &other.file) && self.logs.iter().zip(&other.logs).all(logs_agree)
    }

    /// Whether it is what the worktree has at `key`.
    pub fn is_current(&self, key: &Key, finder: &ContentFinder) -> bool {
        let is_current = |key: &Key, then: Option<&FileState>| match (then, filled(&finder.history.look(key))) {
            (Some(then), Some(now)) => finder.has_content_of(then, key, now),
            (then, now) => then.is_none() && now.is_none(),
        };
        let is_a_database = || databases::is_sqlite(finder.history, key);
        is_current(key, Some(&self.file))
            && (self.logs.iter().all(|(log, then)| is_current(log, filled(then))) || !is_a_database())
    }
}
