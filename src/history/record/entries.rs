//! The changes of all running steps. It is bookkeeping alone, and touches no file.
//!
//! A path has at most one *open* change, which follows it. When another step changes that path, the open change ends and
//! a new one begins. So each path has one sequence of changes, however the commands overlap.

use crate::history::state::{Key, PathState, Stamp, beneath};
use crate::history::step::Change;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::time::Instant;

/// The step's number, and the change's within it.
pub type Id = (u64, u32);
type Ids = SmallVec<[Id; 1]>;

pub struct OpenChange {
    pub change: Change,
    /// How many operations on the path are under way.
    pub busy: u32,
    /// When the step last changed the path. `None` if it has only taken note of it.
    pub changed: Option<Instant>,
    /// What it has left is to be kept as a version, even if the step goes on to replace that at once.
    pub is_a_version: bool,
    /// The step has written to the file's content.
    pub is_written: bool,
    /// The changes for which the file was moved into the store, for an operation that may yet fail.
    pub moved_for: Ids,
}

#[derive(Default)]
pub struct OpenChanges {
    all: BTreeMap<Id, OpenChange>,
    open: BTreeMap<Key, Id>,
    /// The open changes that have left a file, by that file's ID. It has several if it has several names.
    by_file: FxHashMap<u64, Ids>,
    /// The changes whose old content is not stored yet, since a file with that stamp still has it.
    unstored: FxHashMap<Stamp, Ids>,
}

impl OpenChanges {
    pub fn get(&mut self, id: Id) -> Option<&mut OpenChange> {
        self.all.get_mut(&id)
    }

    pub fn open_at(&mut self, key: &Key) -> Option<(Id, &mut OpenChange)> {
        let id = *self.open.get(key)?;
        Some((id, self.all.get_mut(&id)?))
    }

    pub fn open_beneath(&self, folder: &Key) -> Vec<Id> {
        beneath(&self.open, folder).map(|(_, id)| *id).collect()
    }

    /// The paths at which running steps have left this file.
    pub fn names_of(&self, file_id: u64) -> impl Iterator<Item = &Key> {
        self.by_file.get(&file_id).into_iter().flatten().filter_map(|id| Some(&self.all.get(id)?.change.key))
    }

    /// Adds a change that has ended already.
    pub fn add_whole(&mut self, id: Id, change: Change) {
        let entry = OpenChange {
            change,
            busy: 0,
            changed: None,
            is_a_version: false,
            is_written: false,
            moved_for: Ids::new(),
        };
        self.all.insert(id, entry);
    }

    /// The path must have no open change.
    pub fn begin(&mut self, id: Id, key: Key, time: i64, before: PathState) {
        if let Some(file) = before.file() {
            self.by_file.entry(file.stamp.id()).or_default().push(id);
            self.mark_unstored(id, file.stamp);
        }
        self.open.insert(key.clone(), id);
        self.add_whole(id, Change::new(key, time, before.clone(), before));
    }

    pub fn mark_unstored(&mut self, id: Id, stamp: Stamp) {
        if stamp.size() > 0 {
            self.unstored.entry(stamp).or_default().push(id);
        }
    }

    /// The changes that need this content. The caller is to store it for them.
    pub fn take_unstored(&mut self, stamp: Stamp) -> Ids {
        self.unstored.remove(&stamp).unwrap_or_default()
    }

    /// For an open change. The file's other names change with it.
    pub fn set_after(&mut self, id: Id, now: PathState) {
        self.unfollow(id);
        let mut alone = Ids::new();
        let names = now.file().map_or(&mut alone, |file| self.by_file.entry(file.stamp.id()).or_default());
        names.push(id);
        for name in names.iter().filter(|name| name.0 == id.0) {
            if let Some(entry) = self.all.get_mut(name) {
                entry.change.after = now.clone();
            }
        }
    }

    fn unfollow(&mut self, id: Id) {
        if let Some(file) = self.all.get(&id).and_then(|entry| entry.change.after.file()) {
            remove_from(&mut self.by_file, file.stamp.id(), id);
        }
    }

    /// From now on it no longer follows its path.
    pub fn end(&mut self, id: Id) {
        self.unfollow(id);
        if let Some(entry) = self.all.get_mut(&id).filter(|entry| self.open.get(&entry.change.key) == Some(&id)) {
            entry.busy = 0;
            self.open.remove(&entry.change.key);
        }
    }

    pub fn remove(&mut self, id: Id) -> Option<OpenChange> {
        self.end(id);
        let entry = self.all.remove(&id)?;
        if let Some(file) = entry.change.before.file() {
            remove_from(&mut self.unstored, file.stamp, id);
        }
        Some(entry)
    }

    /// Takes out all of a step's changes, in their order, each with whether an operation was left unfinished.
    pub fn take_step(&mut self, step: u64) -> Vec<(OpenChange, bool)> {
        let ids = Vec::from_iter(self.all.range((step, 0)..=(step, u32::MAX)).map(|(id, entry)| (*id, entry.busy > 0)));
        let entries = ids.into_iter().filter_map(|(id, is_busy)| Some((self.remove(id)?, is_busy))).collect();
        if self.all.is_empty() {
            // A hash map keeps the memory of its largest size.
            *self = Self::default();
        }
        entries
    }
}

fn remove_from<K: std::hash::Hash + Eq>(map: &mut FxHashMap<K, Ids>, key: K, id: Id) {
    if let Some(ids) = map.get_mut(&key) {
        ids.retain(|other| *other != id);
        if ids.is_empty() {
            map.remove(&key);
        }
    }
}
