//! Makes a plan: to take steps back, or to reach given states.

use super::plan::{Action, Plan, Source};
use crate::error::{Context, Result};
use crate::history::head::Head;
use crate::history::query::{Chosen, ContentFinder};
use crate::history::site::History;
use crate::history::state::{Area, Key, PathState};
use crate::history::step::{Change, Step};
use crate::history::{databases, objects};
use crate::sys::files;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::path::PathBuf;

/// What to do about a path that has changed since the steps left it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Conflicts {
    Report,
    LeaveAlone,
}

/// One key's changes in the order of time, from the first that is to be taken back.
type Chain<'a> = Vec<&'a Change>;

impl Plan {
    /// With `paths`, git's own state stays as it is. A path in a database stands for all of that.
    pub fn to_take_back(
        finder: &ContentFinder, chosen: &Chosen, paths: &[PathBuf], conflicts: Conflicts,
    ) -> Result<Self> {
        let history = finder.history;
        let steps = chosen.steps();
        let mut plan = Self::default();
        let whole = |path: &PathBuf| match databases::holding(history, &Key::new(Area::Worktree, path)) {
            Some(database) => database.path().to_owned(),
            None => path.clone(),
        };
        for (key, chain) in chains(chosen, &with_origins(&steps, &Vec::from_iter(paths.iter().map(whole)))) {
            plan.take_back(finder, key, &chain, conflicts);
        }
        if conflicts == Conflicts::Report {
            plan.hold_head(history, &steps);
        }
        plan.spare_last_copies(finder);
        plan.find_sources(finder);
        if conflicts == Conflicts::Report {
            plan.keep_databases_whole(finder, chosen);
        }
        let folders = steps.iter().rev().flat_map(|step| step.real_changes().rev());
        let folders = folders.filter(|change| change.before.is_dir() && change.moved_from.is_none());
        plan.with_folders(history, &folders.map(|change| (&change.key, &change.before)).collect())
    }

    /// Each goal is a key, the state that it is to have, and whether git ignores it.
    pub fn to_reach(finder: &ContentFinder, goals: impl IntoIterator<Item = (Key, PathState, bool)>) -> Result<Self> {
        let history = finder.history;
        let mut plan = Self::default();
        for (key, target, is_ignored) in goals {
            let now = history.look(&key);
            if !finder.is_now(&target, &key, &now) {
                plan.add(&key, now, target, is_ignored);
            }
        }
        plan.find_sources(finder);
        plan.keep_databases_whole(finder, &Chosen::default());
        plan.with_folders(history, &FxHashMap::default())
    }

    /// `earlier` has what folders were, for those that must be made again.
    fn with_folders(mut self, history: &History, earlier: &FxHashMap<&Key, &PathState>) -> Result<Self> {
        self.make_room(history).context("cannot read the worktree")?;
        self.add_parents(history, earlier);
        self.spare_folders_in_use(history).context("cannot read the worktree")?;
        Ok(self)
    }

    fn add(&mut self, key: &Key, now: PathState, target: PathState, is_ignored: bool) {
        let keeps_its_time = is_ignored || key.area() == Area::GitDir || key.is_index();
        self.actions
            .insert(key.clone(), Action { now, target, source: Source::Nothing, keeps_its_time, is_stored: false });
    }

    fn take_back(&mut self, finder: &ContentFinder, key: &Key, chain: &Chain, conflicts: Conflicts) {
        let history = finder.history;
        let first = chain[0];
        let mut now = history.look(key);
        if let Some(index) = now.file_mut().filter(|_| key.is_index()) {
            index.entries = objects::hash_of_entries(history, key, &history.path(key));
        }
        if finder.is_now(&first.before, key, &now) {
            return;
        }
        let mut left = &first.after;
        let mut is_unbroken = true;
        for change in &chain[1..] {
            let follows_on = finder.are_alike(left, &change.before);
            if follows_on || !change.same {
                (left, is_unbroken) = (&change.after, is_unbroken && follows_on);
            }
        }
        // A folder goes only if it is empty, so its mode is nothing to lose.
        let is_mere_folder = now.is_dir() && left.is_dir() && first.before == PathState::Absent;
        if !(is_mere_folder || key.is_incidental() || (is_unbroken && finder.is_now(left, key, &now))) {
            if conflicts == Conflicts::LeaveAlone {
                return;
            }
            self.conflicts.insert(key.clone());
        }
        self.add(key, now, first.before.clone(), first.ignored);
    }

    /// An index is valid only for its commit. So it is a conflict if `HEAD` has moved since these steps, or if the undo
    /// would leave it elsewhere.
    fn hold_head(&mut self, history: &History, steps: &[&Step]) {
        let heads = steps.iter().filter_map(|step| step.heads.as_deref());
        let Some((first, last)) = heads.clone().min_by_key(|it| it.first).zip(heads.max_by_key(|it| it.last)) else {
            return;
        };
        // The step that began first may have moved the branch only after another one had.
        let changes = Step::in_order(steps.iter().copied());
        let was = |key: &Key| changes.iter().find(|(_, it)| it.key == *key).map(|(_, it)| it.before.clone());
        let before = &Head::by(|key| was(key).or(first.before.state_of(key)).unwrap_or_else(|| history.look(key)));
        let after = &last.after;
        let now = history.head();
        let then = Head::by(|key| self.actions.get(key).map_or_else(|| history.look(key), |it| it.target.clone()));
        let branches = [before, after, &now].into_iter().filter_map(Head::branch_key);
        let moves_it = branches.chain([Head::key()]).any(|key| self.actions.contains_key(&key));
        let differs = |one: &Head, other: &Head| if moves_it { one != other } else { one.commit != other.commit };
        if (moves_it || self.actions.contains_key(&Key::own_index()))
            && (differs(&now, after) || differs(&then, before))
        {
            self.conflicts.insert(Head::key());
            if then.branch != before.branch {
                self.set(Head::key(), history.look(&Head::key()), before.state());
            }
        }
    }
}

/// A chain has the chosen steps' changes, and all later ones that are no change to a person, such as a new time.
fn chains<'a>(chosen: &'a Chosen, paths: &[PathBuf]) -> BTreeMap<&'a Key, Chain<'a>> {
    let mut changes = Step::in_order(&chosen.all);
    changes.retain(|(step, change)| change.moved_from.is_none() && (change.same || chosen.contains(step)));
    let is_wanted = |change: &Change| !change.same && change.lies_in(paths);
    // Whichever part of an SQLite database has changed, all go back to that moment.
    let with_logs = FxHashSet::from_iter(changes.iter().filter_map(|(_, it)| databases::database_of_log(&it.key)));
    let is_named = |database: &Key| paths.iter().any(|path| database.path() == path);
    let mut parts = FxHashSet::default();
    for (_, change) in changes.iter().filter(|(_, change)| !change.same) {
        let database = databases::database_of_log(&change.key).unwrap_or_else(|| change.key.clone());
        if with_logs.contains(&database) && (is_wanted(change) || is_named(&database)) {
            parts.extend(databases::parts_of(&database));
        }
    }
    let mut chains = BTreeMap::<_, Chain>::new();
    for (step, change) in changes {
        if chains.contains_key(&change.key)
            || is_wanted(change)
            || (chosen.contains(step) && parts.contains(&change.key))
        {
            chains.entry(&change.key).or_default().push(change);
        }
    }
    chains
}

/// `paths`, and those from which the steps moved anything there. Half a rename would leave it nowhere.
fn with_origins(steps: &[&Step], paths: &[PathBuf]) -> Vec<PathBuf> {
    if paths.is_empty() {
        return Vec::new();
    }
    let changes = steps.iter().flat_map(|step| step.real_changes());
    let changes = changes.filter(|change| change.key.area() == Area::Worktree && change.moved_from.is_none());
    let id = |state: &PathState| match state {
        PathState::File(file) => Some(file.stamp.id()),
        PathState::Dir { id, .. } => Some(*id),
        PathState::Link(target) => Some(files::stable_hash(target.bytes())),
        _ => None,
    };
    let arrivals = changes.clone().filter(|it| it.lies_in(paths) && id(&it.before) != id(&it.after));
    let arrived = FxHashSet::from_iter(arrivals.filter_map(|change| id(&change.after)));
    let has_left =
        |it: &&Change| id(&it.before).is_some_and(|was| arrived.contains(&was) && id(&it.after) != Some(was));
    let mut all = paths.to_vec();
    all.extend(changes.filter(has_left).map(|change| change.key.path().to_owned()));
    all.sort();
    all.dedup_by(|later, earlier| later.starts_with(earlier));
    all
}
