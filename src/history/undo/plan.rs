//! Works out what each path and ref must become, and what stands in the way. It changes nothing.

use crate::error::{Context, Result};
use crate::history::content::{Content, Found};
use crate::history::head::Head;
use crate::history::objects;
use crate::history::site::History;
use crate::history::state::{Area, Key, State};
use crate::history::step::{Change, Effect, Step};
use crate::sys::raw;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::OFlags;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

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

/// `paths`, and those from which the steps moved a file there. Half a rename would leave the file nowhere.
fn with_origins(steps: &[&Step], paths: &[PathBuf]) -> Vec<PathBuf> {
    let changes = steps
        .iter()
        .flat_map(|step| step.real_changes())
        .filter(|it| !paths.is_empty() && it.key.area() == Area::Worktree);
    let id = |state: &State| state.file().map(|file| file.stamp.id());
    let arrived: FxHashSet<u64> =
        changes.clone().filter(|it| it.lies_in(paths)).filter_map(|it| id(&it.after)).collect();
    let origins =
        changes.filter(|it| id(&it.before).is_some_and(|was| arrived.contains(&was) && id(&it.after) != Some(was)));
    paths.iter().cloned().chain(origins.filter(|it| !it.lies_in(paths)).map(|it| it.key.path().to_owned())).collect()
}

impl Plan {
    pub fn new(
        history: &History, content: &Content, steps: &[&Step], paths: &[PathBuf], conflicts: Conflicts,
    ) -> Result<Self> {
        let mut plan = Self::default();
        let chains = Step::chains(steps, &with_origins(steps, paths));
        chains.iter().for_each(|(key, chain)| plan.add(history, content, key, chain, conflicts));
        if conflicts == Conflicts::Report {
            plan.hold_head(history, steps);
        }
        plan.spare_last_copies(content, &chains);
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

    /// The files to be replaced that a process has open for writing. Its later writes would go nowhere.
    pub fn being_written(&self, history: &History) -> BTreeSet<Key> {
        let is_replaced =
            |it: &Action| it.now.file().is_some() && !matches!(it.source, Source::Itself | Source::MovedAway);
        let is_open = |key: &Key| history.path(key).open_to_read(OFlags::NONBLOCK).is_ok_and(raw::has_a_writer);
        let mut open = BTreeSet::from_iter(
            self.actions.iter().filter(|(key, it)| is_replaced(it) && is_open(key)).map(|(key, _)| key.clone()),
        );
        // The guard hears of a `close` only after it has returned.
        for _ in 0..20 {
            (!open.is_empty()).then(|| std::thread::sleep(Duration::from_millis(10)));
            open.retain(is_open);
        }
        open
    }

    /// Another branch or commit is checked out by now, or would be: that is a later change of `HEAD`.
    fn hold_head(&mut self, history: &History, steps: &[&Step]) {
        let mut heads = steps.iter().filter_map(|step| step.heads.as_deref());
        let (Some([before, _]), Some([_, after])) = (heads.clone().next(), heads.next_back()) else { return };
        let now = Head::by(|key| history.look(key));
        let then = Head::by(|key| self.actions.get(key).map_or_else(|| history.look(key), |it| it.target.clone()));
        let branches = [before, after, &now].into_iter().filter_map(Head::branch_key);
        let moves_it = branches.chain([Head::key()]).any(|key| self.actions.contains_key(&key));
        let differs = |one: &Head, other: &Head| if moves_it { one != other } else { one.commit != other.commit };
        if (moves_it || self.actions.contains_key(&history.own_index()))
            && (differs(&now, after) || differs(&then, before))
        {
            self.conflicts.insert(Head::key());
            if then.branch != before.branch {
                self.set(Head::key(), history.look(&Head::key()), before.state());
            }
        }
    }

    /// A file that was moved, and whose old content is not kept, stays where it is.
    fn spare_last_copies(&mut self, content: &Content, chains: &BTreeMap<&Key, Vec<&Change>>) {
        let left = |key: &Key| Some(chains.get(key)?.last()?.after.file()?.stamp.id());
        let arrived: FxHashMap<u64, Key> =
            self.actions.keys().filter_map(|key| Some((left(key)?, key.clone()))).collect();
        let mut spared = Vec::new();
        for (key, file) in self.actions.iter().filter_map(|(key, it)| Some((key, it.target.file()?))) {
            let moved_to = arrived.get(&file.stamp.id()).filter(|to| *to != key);
            spared.extend(moved_to.filter(|_| file.stamp.size() > 0 && content.find(file).is_none()));
        }
        for key in spared {
            self.actions.remove(key);
            self.conflicts.remove(key);
            self.lost.insert(key.clone());
        }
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
