//! Sees to it that a plan sets each database back whole, or not at all.

use super::plan::{Plan, Source, open_for_writing};
use crate::history::databases::{self, logs_of, parts_of, wal_index_of};
use crate::history::query::{Chosen, ContentFinder};
use crate::history::site::History;
use crate::history::state::{Area, Key, PathState, beneath};
use crate::sys::sqlite;
use std::collections::BTreeSet;

impl Plan {
    pub(super) fn keep_databases_whole(&mut self, finder: &ContentFinder, chosen: &Chosen) {
        let touched = self.actions.keys().chain(&self.lost).filter(|key| key.area() == Area::Worktree);
        let touched = BTreeSet::from_iter(touched.cloned());
        let above =
            BTreeSet::from_iter(touched.iter().flat_map(|key| std::iter::successors(key.parent(), Key::parent)));
        let exists = |key: &Key| touched.contains(key) || finder.history.path(key).exists();
        let mut folders = Vec::from_iter(above.into_iter().filter(|dir| databases::is_database_folder(dir, exists)));
        folders.dedup_by(|inner, outer| inner.within(outer).is_some());
        for folder in folders {
            self.keep_folder_whole(finder.history, chosen, folder);
        }
        let files = touched.iter().map(|key| databases::database_of_log(key).unwrap_or_else(|| key.clone()));
        for file in BTreeSet::from_iter(files) {
            if self.is_sqlite(finder, &file) {
                self.keep_sqlite_whole(finder.history, chosen, file);
            }
        }
    }

    /// Whether it is an SQLite database now, or is to be one.
    fn is_sqlite(&self, finder: &ContentFinder, key: &Key) -> bool {
        let is_to_be_one = match self.actions.get(key).map(|action| (&action.source, action.target.file())) {
            Some((Source::Copy(found), Some(file))) if file.stamp.size().is_multiple_of(sqlite::SMALLEST_PAGE) => {
                finder.read(found, file.stamp, |source| Ok(sqlite::has_header(source))).unwrap_or(false)
            }
            Some((Source::Move(from), _)) => databases::is_sqlite(finder.history, from),
            _ => false,
        };
        is_to_be_one || databases::is_sqlite(finder.history, key)
    }

    fn keep_sqlite_whole(&mut self, history: &History, chosen: &Chosen, database: Key) {
        let parts = parts_of(&database);
        if parts.iter().any(|part| self.lost.contains(part)) {
            for part in parts {
                if self.actions.contains_key(&part) {
                    self.give_up_both_ends(part);
                }
            }
            return;
        }
        let changes = || chosen.steps().into_iter().flat_map(|step| &step.changes);
        if let Some(start) = changes().filter(|change| parts.contains(&change.key)).map(|change| change.time).min() {
            // A log that was written since holds rows of a later time.
            for log in logs_of(&database).into_iter().filter(|log| changes().all(|change| change.key != *log)) {
                let now = history.look(&log);
                if now.file().is_some_and(|file| file.stamp.size() > 0 && file.stamp.time() > start) {
                    self.conflicts.insert(log.clone());
                    self.set(log, now, PathState::Absent);
                }
            }
        }
        let index = wal_index_of(&database);
        if let now @ PathState::File(_) = history.look(&index)
            && !self.actions.contains_key(&index)
        {
            self.set(index, now, PathState::Absent);
        }
        self.databases.insert(database);
    }

    fn keep_folder_whole(&mut self, history: &History, chosen: &Chosen, folder: Key) {
        let is_inside = |key: &Key| key.within(&folder).is_some();
        if self.lost.iter().any(is_inside) {
            for key in Vec::from_iter(beneath(&self.actions, &folder).map(|(key, _)| key.clone())) {
                self.give_up_both_ends(key);
            }
            return;
        }
        let inside = Vec::from_iter(chosen.all.iter().flat_map(|step| {
            step.real_changes().filter(|change| is_inside(&change.key)).map(|change| (chosen.contains(step), change))
        }));
        if let Some(start) = inside.iter().filter(|(is_chosen, _)| *is_chosen).map(|(_, change)| change.time).min() {
            let has_later_steps = inside.iter().any(|(is_chosen, change)| !is_chosen && change.time >= start);
            let mut is_halved = has_later_steps || self.conflicts.iter().any(is_inside);
            let recorded = BTreeSet::from_iter(chosen.all.iter().flat_map(|step| &step.changes).map(|it| &it.key));
            history.walk(&folder, |key, now| {
                is_halved |= !recorded.contains(key) && now.file().is_some_and(|file| file.stamp.time() > start);
                !is_halved
            });
            if is_halved {
                self.half_databases.insert(folder.clone());
            }
        }
        self.databases.insert(folder);
    }

    /// The databases that it changes, and that a program has open.
    pub fn databases_in_use(&self, history: &History) -> BTreeSet<Key> {
        let is_in_use = |database: &&Key| {
            let mut files = Vec::from(parts_of(database));
            history.walk(database, |key, state| {
                files.extend(state.file().map(|_| key.clone()));
                true
            });
            files.retain(|key| history.look(key).file().is_some());
            !open_for_writing(history, files.into_iter()).is_empty()
        };
        self.databases.iter().filter(is_in_use).cloned().collect()
    }
}
