//! Works out what each path and ref must become, and what stands in the way. It changes nothing.

use crate::error::{Context, Result};
use crate::history::content::{Content, Found};
use crate::history::objects;
use crate::history::site::History;
use crate::history::state::{Area, Key, State};
use crate::history::step::{Change, Effect, Step};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

const USUAL_FOLDER: State = State::Dir { mode: 0o755, id: 0, opaque: false };

/// What to do about a path that has changed since the steps left it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Conflicts {
    Report,
    LeaveAlone,
}

#[derive(Default)]
pub struct Plan {
    pub(super) actions: BTreeMap<Key, Action>,
    /// Later changes that it would replace.
    pub conflicts: BTreeSet<Key>,
    /// What cannot come back, and is left as it is.
    pub lost: BTreeSet<Key>,
    /// Folders that the steps made, and that stay since they hold something else.
    pub staying: Vec<Key>,
}

pub(super) struct Action {
    pub now: State,
    pub target: State,
    pub source: Source,
    /// Git ignores it, so it keeps its old time. Any other file gets a new one, so that build tools see the change.
    pub is_ignored: bool,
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
    pub fn new(
        history: &History, content: &Content, steps: &[&Step], paths: &[PathBuf], conflicts: Conflicts,
    ) -> Result<Self> {
        let mut plan = Self::default();
        for (key, chain) in Step::chains(steps, paths) {
            plan.add(history, content, key, &chain, conflicts);
        }
        plan.find_sources(content);
        plan.make_room(history).context("cannot read the worktree")?;
        let dirs = steps.iter().rev().flat_map(|step| &step.changes).filter(|change| change.before.is_dir());
        plan.add_parents(history, &dirs.map(|change| (&change.key, &change.before)).collect());
        plan.spare_folders_in_use(history).context("cannot read the worktree")?;
        Ok(plan)
    }

    /// What becomes of each key, other than of a folder that stays as it is.
    pub fn effects(&self) -> impl Iterator<Item = (&Key, Effect)> {
        let real = self.actions.iter().filter(|(_, it)| !(it.now.is_dir() && it.now.looks_like(&it.target)));
        real.filter_map(|(key, action)| Some((key, Effect::between(&action.now, &action.target)?)))
    }

    fn add(&mut self, history: &History, content: &Content, key: &Key, chain: &[&Change], conflicts: Conflicts) {
        let (Some(first), Some(last)) = (chain.first(), chain.last()) else { return };
        let mut now = history.look(key);
        if let Some(index) = now.file_mut().filter(|_| key.is_index()) {
            index.entries = objects::hash_of_entries(history, key, &history.path(key));
        }
        if content.is_now(&first.before, key, &now) {
            return;
        }
        let is_unbroken = chain.windows(2).all(|pair| content.are_alike(&pair[0].after, &pair[1].before));
        // A folder goes only if it is empty, so its mode is nothing to lose.
        let is_mere_folder = now.is_dir() && last.after.is_dir() && first.before == State::Absent;
        if !(is_mere_folder || key.is_incidental() || (is_unbroken && content.is_now(&last.after, key, &now))) {
            if conflicts == Conflicts::LeaveAlone {
                return;
            }
            self.conflicts.insert(key.clone());
        }
        let is_ignored = first.ignored || key.area() == Area::GitDir || key.is_index();
        self.actions
            .insert(key.clone(), Action { now, target: first.before.clone(), source: Source::Nothing, is_ignored });
    }

    fn find_sources(&mut self, content: &Content) {
        // What is to go can be moved instead, unless a file is to take the place of a folder above it.
        let is_free = |key: &Key| {
            let mut above = std::iter::successors(key.parent(), Key::parent).filter_map(|dir| self.actions.get(&dir));
            self.actions.get(key).is_some_and(|it| it.target == State::Absent)
                && above.all(|dir| dir.target == State::Absent || dir.target.is_dir())
        };
        let folder_of = |(key, action): (&Key, &Action)| match action.now {
            State::Dir { id, .. } if action.target == State::Absent => Some((id, key.clone())),
            _ => None,
        };
        let folders: FxHashMap<u64, Key> = self.actions.iter().filter_map(folder_of).collect();
        let (mut sources, mut moved) = (Vec::new(), BTreeSet::new());
        for (key, Action { now, target, .. }) in &self.actions {
            let mut take =
                |from: &Key| (is_free(from) && moved.insert(from.clone())).then(|| Source::Move(from.clone()));
            let source = match target {
                State::File(file) if file.stamp.size() > 0 => content.find(file).map(|found| match &found.live {
                    Some((at, stamp)) if stamp.size() != found.size || at.area() != key.area() => Source::Copy(found),
                    Some((at, _)) if at == key && now.file().is_some_and(|now| now.links == file.links) => {
                        Source::Itself
                    }
                    Some((at, _)) => take(at).unwrap_or(Source::Copy(found)),
                    None => Source::Copy(found),
                }),
                State::Dir { opaque: true, id, .. } if !now.is_dir() => folders.get(id).and_then(take),
                State::Unknown => None,
                _ => Some(Source::Nothing),
            };
            sources.push((key.clone(), source));
        }
        sources.extend(moved.into_iter().map(|key| (key, Some(Source::MovedAway))));
        for (key, source) in sources {
            match source {
                Some(source) => drop(self.actions.entry(key).and_modify(|action| action.source = source)),
                // The step's own list names a cache that is not kept.
                None if self.actions.remove(&key).is_some_and(|action| action.target.is_dir()) => {}
                None => drop((self.conflicts.remove(&key), self.lost.insert(key))),
            }
        }
    }

    /// Where a file is to take a folder's place, all that the folder holds must go.
    fn make_room(&mut self, history: &History) -> std::io::Result<()> {
        let is_displaced =
            |action: &Action| action.now.is_dir() && !action.target.is_dir() && action.target != State::Absent;
        let mut folders =
            Vec::from_iter(self.actions.iter().filter(|(_, it)| is_displaced(it)).map(|(key, _)| key.clone()));
        while let Some(folder) = folders.pop() {
            for entry in history.path(&folder).list()? {
                let key = folder.join(&entry.name);
                if !self.actions.contains_key(&key) {
                    self.conflicts.insert(key.clone());
                    self.set(key.clone(), history.look(&key), State::Absent);
                }
                folders.extend(self.actions[&key].now.is_dir().then_some(key));
            }
        }
        Ok(())
    }

    fn set(&mut self, key: Key, now: State, target: State) {
        self.actions.insert(key, Action { now, target, source: Source::Nothing, is_ignored: false });
    }

    /// What comes back needs the folders above it. One that its owner may not write is opened for the while.
    fn add_parents(&mut self, history: &History, earlier: &FxHashMap<&Key, &State>) {
        let (mut needed, mut touched) = (BTreeSet::new(), BTreeSet::new());
        for (key, action) in &self.actions {
            touched.extend(key.parent());
            let mut above = key.parent().filter(|_| action.target != State::Absent);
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
                now @ State::Dir { mode, .. } if mode & 0o700 != 0o700 => self.set(key.clone(), now.clone(), now),
                State::Dir { .. } => drop(self.actions.remove(key)),
                _ if !needed.contains(key) => {}
                now => {
                    self.conflicts.extend((planned.is_none() && now != State::Absent).then(|| key.clone()));
                    self.set(key.clone(), now, earlier.get(key).map_or(USUAL_FOLDER, |&state| state.clone()));
                }
            }
        }
    }

    fn spare_folders_in_use(&mut self, history: &History) -> std::io::Result<()> {
        let is_to_go =
            |it: &Action| it.now.is_dir() && it.target == State::Absent && !matches!(it.source, Source::MovedAway);
        let folders =
            Vec::from_iter(self.actions.iter().rev().filter(|(_, it)| is_to_go(it)).map(|(key, _)| key.clone()));
        for folder in folders {
            let goes = |key: Key| self.actions.get(&key).is_some_and(|action| action.target == State::Absent);
            if !history.path(&folder).list()?.iter().all(|entry| goes(folder.join(&entry.name))) {
                self.actions.entry(folder.clone()).and_modify(|action| action.target = action.now.clone());
                self.staying.retain(|inner| !inner.path().starts_with(folder.path()));
                self.staying.push(folder);
            }
        }
        Ok(())
    }
}
