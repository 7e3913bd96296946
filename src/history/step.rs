//! One command, and its net changes.

use super::head::Head;
use super::state::{Area, Key, State};
use super::text::Text;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;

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
    pub kind: Kind,
    pub command: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_agent: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<Prompt>,
    /// In the order of their first writes. A path has a further one for each time that someone else changed it meanwhile.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// Before and after it, if it changed anything of git's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heads: Option<Box<[Head; 2]>>,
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
    /// That of its first write, in nanoseconds. It orders the changes of steps that ran side by side.
    pub time: i64,
    pub before: State,
    pub after: State,
    /// It left the same content under a new stamp, which later steps and the disk know the file by.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub same: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignored: bool,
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
    pub fn between(before: &State, after: &State) -> Option<Self> {
        match (before, after) {
            (State::Absent, State::Absent) => None,
            (State::Absent, _) => Some(Self::Added),
            (_, State::Absent) => Some(Self::Removed),
            _ => Some(Self::Changed),
        }
    }

    pub fn name(self) -> &'static str {
        ["added", "changed", "removed"][self as usize]
    }
}

impl Change {
    /// Whether the file that it replaced or removed cannot come back.
    pub fn is_lost(&self) -> bool {
        let is_lost =
            |file: &super::state::FileState| file.blob.is_none() && file.within.is_none() && file.stamp.size() > 0;
        self.before == State::Unknown || self.before.file().is_some_and(is_lost)
    }

    /// Whether it lies at or beneath one of these paths of the worktree. With none, every change does.
    pub fn lies_in(&self, paths: &[PathBuf]) -> bool {
        paths.is_empty()
            || (self.key.area() == Area::Worktree && paths.iter().any(|it| self.key.path().starts_with(it)))
    }
}

impl Step {
    pub fn new(kind: Kind, command: String) -> Self {
        Self {
            number: 0,
            time: Timestamp::now(),
            kind,
            command,
            by_agent: false,
            prompt: None,
            changes: Vec::new(),
            heads: None,
            not_kept: Vec::new(),
            interrupted: false,
            strayed: false,
            is_running: false,
        }
    }

    pub fn real_changes(&self) -> impl Iterator<Item = &Change> + Clone {
        self.changes.iter().filter(|change| !change.same)
    }

    /// For each key that these steps changed at or beneath `paths`, its changes in the order of time.
    pub fn chains<'a>(steps: &[&'a Self], paths: &[PathBuf]) -> BTreeMap<&'a Key, Vec<&'a Change>> {
        let mut chains = BTreeMap::<_, Vec<_>>::new();
        for change in steps.iter().flat_map(|step| step.real_changes()).filter(|change| change.lies_in(paths)) {
            chains.entry(&change.key).or_default().push(change);
        }
        chains.values_mut().for_each(|chain| chain.sort_by_key(|change| change.time));
        chains
    }
}
