//! One command, and its net changes.

use super::head::Heads;
use super::state::{Area, Content, Key, PathState};
use super::text::Text;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Command,
    /// The agent's own file tools.
    Edit,
    /// What a server wrote after its command had returned.
    Background,
    Undo,
    /// An undo that did not finish, or the step that took its changes back.
    Aborted,
    /// `remove`. Its changes are all that the worktree held and git did not.
    Removal,
    /// The undo that brought a removed worker back.
    Revival,
}

/// What the person last asked of the agent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prompt {
    pub time: Timestamp,
    pub text: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    pub number: u64,
    pub time: Timestamp,
    /// When it was added to the journal, in nanoseconds. No change of it is later.
    #[serde(default)]
    pub ended: i64,
    pub kind: Kind,
    pub command: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_agent: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<Prompt>,
    /// In the order of time. A path has a further one after each change by someone else, and each version worth keeping.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heads: Option<Box<Heads>>,
    /// The commit that was checked out when it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<Text>,
    /// The git objects that no ref keeps from `git gc` once the step has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pack: Option<Content>,
    /// Folders in which it changed something that is not on record.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_kept: Vec<Text>,
    /// Its guard was killed, so what it left was read from the disk later.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub interrupted: bool,
    /// It made an escape, and so is worth a row even if it changed nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub strayed: bool,
    #[serde(skip)]
    pub is_running: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    pub key: Key,
    /// When it began, in nanoseconds. The changes of one path never overlap, whichever steps they belong to.
    pub time: i64,
    pub before: PathState,
    pub after: PathState,
    /// It is no change to a person: the file has a new time, say, or was only looked at.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub same: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignored: bool,
    /// All that lay beneath that folder has moved beneath `key`. The two folders themselves have changes of their own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_from: Option<Key>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    Added,
    Changed,
    Removed,
}

impl Effect {
    /// `None` if there was nothing before, and is nothing after.
    pub fn between(before: &PathState, after: &PathState) -> Option<Self> {
        match (before, after) {
            (PathState::Absent, PathState::Absent) => None,
            (PathState::Absent, _) => Some(Self::Added),
            (_, PathState::Absent) => Some(Self::Removed),
            _ => Some(Self::Changed),
        }
    }

    pub fn name(self) -> &'static str {
        ["added", "changed", "removed"][self as usize]
    }
}

impl Change {
    pub fn new(key: Key, time: i64, before: PathState, after: PathState) -> Self {
        Self { key, time, before, after, same: false, ignored: false, moved_from: None }
    }

    /// A record of what a path was at one moment.
    pub fn sighting(key: Key, time: i64, state: PathState) -> Self {
        Self { same: true, ..Self::new(key, time, state.clone(), state) }
    }

    pub fn folder_move(from: &Key, to: &Key, time: i64) -> Self {
        let folder = PathState::Dir { mode: 0, id: 0 };
        Self { moved_from: Some(from.clone()), ..Self::new(to.clone(), time, folder.clone(), folder) }
    }

    /// Whether it lies at or beneath one of these paths of the worktree. With none, every change does.
    pub fn lies_in(&self, paths: &[PathBuf]) -> bool {
        let holds_it = |path: &PathBuf| self.key.path().starts_with(path);
        let moves_it = |path: &PathBuf| {
            self.moved_from
                .as_ref()
                .is_some_and(|from| path.starts_with(from.path()) || path.starts_with(self.key.path()))
        };
        paths.is_empty() || (self.key.area() == Area::Worktree && paths.iter().any(|it| holds_it(it) || moves_it(it)))
    }
}

impl Step {
    pub fn new(kind: Kind, command: String) -> Self {
        Self {
            number: 0,
            time: Timestamp::now(),
            ended: 0,
            kind,
            command,
            by_agent: false,
            prompt: None,
            changes: Vec::new(),
            heads: None,
            commit: None,
            pack: None,
            not_kept: Vec::new(),
            interrupted: false,
            strayed: false,
            is_running: false,
        }
    }

    pub fn real_changes(&self) -> impl DoubleEndedIterator<Item = &Change> + Clone {
        self.changes.iter().filter(|change| !change.same)
    }

    /// Those of the folders that are not on record which have to do with these paths. With none, all of them.
    pub fn not_kept_in(&self, paths: &[PathBuf]) -> impl Iterator<Item = &Path> {
        let overlaps = |folder: &Path, path: &PathBuf| path.starts_with(folder) || folder.starts_with(path);
        let folders = self.not_kept.iter().map(|folder| &**folder);
        folders.filter(move |folder| paths.is_empty() || paths.iter().any(|path| overlaps(folder, path)))
    }

    /// The changes of these steps, in the order of time.
    pub fn in_order<'a>(steps: impl IntoIterator<Item = &'a Self>) -> Vec<(&'a Self, &'a Change)> {
        let mut all = Vec::from_iter(steps.into_iter().flat_map(|step| step.changes.iter().map(move |it| (step, it))));
        all.sort_by_key(|(_, change)| change.time);
        all
    }
}

/// The unit of a change's time.
pub fn nanoseconds(time: Timestamp) -> i64 {
    time.as_nanosecond().clamp(i64::MIN.into(), i64::MAX.into()) as i64
}
