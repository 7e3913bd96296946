//! What each path and ref must become, and what stands in the way. Making a plan changes nothing.

use crate::history::query::Found;
use crate::history::site::History;
use crate::history::state::{Area, Key, PathState};
use crate::history::step::Effect;
use crate::sys::raw;
use rustc_hash::FxHashMap;
use rustix::fs::OFlags;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

const USUAL_FOLDER: PathState = PathState::Dir { mode: 0o755, id: 0 };

#[derive(Default)]
pub struct Plan {
    pub(super) actions: BTreeMap<Key, Action>,
    /// Later changes that it would replace.
    pub conflicts: BTreeSet<Key>,
    /// What cannot come back, and is left as it is.
    pub lost: BTreeSet<Key>,
    /// Folders that the steps made, and that stay since they hold something else.
    pub staying: Vec<Key>,
    /// The databases that it changes, be they files or folders.
    pub databases: BTreeSet<Key>,
    /// Those of them that it would leave half of one time and half of another. It must not be carried out then.
    pub half_databases: BTreeSet<Key>,
}

pub(super) struct Action {
    pub now: PathState,
    pub target: PathState,
    pub source: Source,
    /// Build output must not look newer than it is. Any other file gets the present time, so that build tools see it.
    pub keeps_its_time: bool,
    /// The store has the blocks of the file that is there now.
    pub is_stored: bool,
}

pub(super) enum Source {
    /// It needs no content.
    Nothing,
    Copy(Found),
    /// The file that is there has the content, and only its mode is wrong.
    Itself,
    /// It is renamed from there.
    Move(Key),
    /// It is renamed to elsewhere.
    MovedAway,
}

impl Plan {
    /// What becomes of each key, other than of a folder that stays as it is.
    pub fn effects(&self) -> impl Iterator<Item = (&Key, Effect)> {
        let real = self.actions.iter().filter(|(_, it)| !(it.now.is_dir() && it.now.looks_like(&it.target)));
        real.filter_map(|(key, action)| Some((key, Effect::between(&action.now, &action.target)?)))
    }

    /// Whether this process may not look at all that the plan is about.
    pub fn has_unreadable_paths(&self) -> bool {
        self.actions.iter().any(|(key, action)| key.is_on_disk() && action.now == PathState::Unknown)
    }

    /// An ignored file normally gets its old time back. The input of a build must cause a rebuild, so these get the
    /// present time.
    pub fn give_the_present_time(&mut self, is_input: impl Fn(&Key) -> bool) {
        for (key, action) in &mut self.actions {
            action.keeps_its_time &= key.area() != Area::Worktree || key.is_index() || !is_input(key);
        }
    }

    /// The files to be replaced that a process has open for writing. Its later writes would go nowhere.
    pub fn being_written(&self, history: &History) -> BTreeSet<Key> {
        let is_replaced =
            |it: &Action| it.now.file().is_some() && !matches!(it.source, Source::Itself | Source::MovedAway);
        open_for_writing(history, self.actions.iter().filter(|(_, it)| is_replaced(it)).map(|(key, _)| key.clone()))
    }

    pub(super) fn set(&mut self, key: Key, now: PathState, target: PathState) {
        self.actions
            .insert(key, Action { now, target, source: Source::Nothing, keeps_its_time: false, is_stored: false });
    }

    pub(super) fn give_up(&mut self, key: Key) {
        self.actions.remove(&key);
        self.conflicts.remove(&key);
        self.lost.insert(key);
    }

    /// Where a file is to take a folder's place, all that the folder holds must go.
    pub(super) fn make_room(&mut self, history: &History) -> io::Result<()> {
        let is_displaced = |it: &Action| it.now.is_dir() && !it.target.is_dir() && it.target != PathState::Absent;
        let mut folders =
            Vec::from_iter(self.actions.iter().filter(|(_, it)| is_displaced(it)).map(|(key, _)| key.clone()));
        while let Some(folder) = folders.pop() {
            for entry in history.path(&folder).list()? {
                let key = folder.join(&entry.name);
                if !self.actions.contains_key(&key) {
                    self.conflicts.insert(key.clone());
                    self.set(key.clone(), history.look(&key), PathState::Absent);
                }
                if self.actions[&key].now.is_dir() {
                    folders.push(key);
                }
            }
        }
        Ok(())
    }

    /// What comes back needs the folders above it. One that its owner may not write is opened for the while.
    pub(super) fn add_parents(&mut self, history: &History, earlier: &FxHashMap<&Key, &PathState>) {
        let mut needed = BTreeSet::new();
        let mut touched = BTreeSet::new();
        for (key, action) in &self.actions {
            touched.extend(key.parent());
            let mut above = key.parent().filter(|_| action.target != PathState::Absent);
            while let Some(dir) = above.take().filter(|dir| !needed.contains(dir)) {
                above = dir.parent();
                needed.insert(dir);
            }
        }
        for key in needed.union(&touched) {
            let planned = self.actions.get(key);
            if planned.is_some_and(|action| action.target.is_dir() || !needed.contains(key)) {
                continue;
            }
            match planned.map_or_else(|| history.look(key), |action| action.now.clone()) {
                now @ PathState::Dir { mode, .. } if mode & 0o700 != 0o700 => self.set(key.clone(), now.clone(), now),
                PathState::Dir { .. } => drop(self.actions.remove(key)),
                _ if !needed.contains(key) => {}
                now => {
                    if planned.is_none() && now != PathState::Absent {
                        self.conflicts.insert(key.clone());
                    }
                    self.set(key.clone(), now, earlier.get(key).map_or(USUAL_FOLDER, |&state| state.clone()));
                }
            }
        }
    }

    pub(super) fn spare_folders_in_use(&mut self, history: &History) -> io::Result<()> {
        let is_to_go = |it: &Action| it.now.is_dir() && it.target == PathState::Absent;
        let folders =
            Vec::from_iter(self.actions.iter().rev().filter(|(_, it)| is_to_go(it)).map(|(key, _)| key.clone()));
        for folder in folders {
            let goes = |key: Key| self.actions.get(&key).is_some_and(|action| action.target == PathState::Absent);
            if !history.path(&folder).list()?.iter().all(|entry| goes(folder.join(&entry.name))) {
                self.actions.entry(folder.clone()).and_modify(|action| action.target = action.now.clone());
                self.staying.retain(|inner| inner.within(&folder).is_none());
                self.staying.push(folder);
            }
        }
        Ok(())
    }
}

pub(super) fn open_for_writing(history: &History, keys: impl Iterator<Item = Key>) -> BTreeSet<Key> {
    let is_open = |key: &Key| history.path(key).open_to_read(OFlags::NONBLOCK).is_ok_and(raw::has_a_writer);
    let mut open = BTreeSet::from_iter(keys.filter(is_open));
    // The guard hears of a `close` only after it has returned.
    for _ in 0..20 {
        if open.is_empty() {
            break;
        }
        std::thread::sleep(Duration::from_millis(10));
        open.retain(is_open);
    }
    open
}
