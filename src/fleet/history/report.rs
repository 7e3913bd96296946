//! A step, and the result of an undo, as people and programs get to see it.

use crate::fleet::describe;
use crate::history::query::{ContentFinder, net_changes, unfolded, whole_worktree};
use crate::history::{Area, Effect, Key, Kind, PathState, Step};
use crate::sys::files;
use serde::Serialize;
use std::path::PathBuf;

#[derive(Debug, Serialize)]
pub struct StepReport {
    pub step: u64,
    #[serde(serialize_with = "crate::audit::in_milliseconds")]
    pub time: jiff::Timestamp,
    pub command: String,
    pub kind: Kind,
    pub running: bool,
    pub interrupted: bool,
    /// The start of the prompt that led to it.
    pub prompt: Option<String>,
    #[serde(flatten)]
    pub changes: Changes,
    /// What it changed, and `undo` cannot bring back.
    #[serde(serialize_with = "describe::paths")]
    pub not_kept: Vec<PathBuf>,
}

#[derive(Debug, Default, Serialize)]
pub struct Changes {
    /// In the worktree. A folder is listed only where nothing in it is.
    #[serde(rename = "changes")]
    pub files: Vec<ChangeReport>,
    /// The refs, the settings and the files under `.git`.
    #[serde(serialize_with = "describe::paths")]
    pub git: Vec<PathBuf>,
}

#[derive(Debug, Serialize)]
pub struct ChangeReport {
    pub change: Effect,
    #[serde(serialize_with = "describe::path")]
    pub path: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    path_hex: Option<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct UndoReport {
    pub worker: String,
    pub dry_run: bool,
    pub undone: Vec<UndoneStep>,
    /// The undo's own, by which it can be undone.
    pub step: Option<u64>,
    #[serde(flatten)]
    pub changes: Changes,
    /// The later changes that `force` replaced.
    #[serde(serialize_with = "describe::paths")]
    pub overwritten: Vec<PathBuf>,
    /// What the steps changed, and stays as it is.
    #[serde(serialize_with = "describe::paths")]
    pub not_kept: Vec<PathBuf>,
    /// What is not kept either, and was copied from main again.
    #[serde(serialize_with = "describe::paths")]
    pub inherited: Vec<PathBuf>,
    /// For a worker that had been removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub brought_back: Option<BroughtBack>,
    /// Other ways to get something back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub advice: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct UndoneStep {
    pub step: u64,
    pub command: String,
}

#[derive(Debug, Serialize)]
pub struct BroughtBack {
    #[serde(serialize_with = "describe::path")]
    pub worktree: PathBuf,
    pub branch: Option<String>,
}

impl Changes {
    /// The keys must be in their order.
    pub fn of<'a>(effects: impl Iterator<Item = (&'a Key, Effect)>) -> Self {
        let mut changes = Self::default();
        for (key, change) in effects.filter(|(key, _)| !key.is_incidental() && **key != whole_worktree()) {
            let path = key.shown();
            if key.area() != Area::Worktree {
                // One name stands for a rebase's many files, and for a submodule's.
                let path = if key.area() == Area::GitDir { path.iter().take(2).collect() } else { path };
                changes.git.extend((changes.git.last() != Some(&path)).then_some(path));
                continue;
            }
            changes.files.pop_if(|above| above.change == change && files::within(&path, &above.path).is_some());
            let path_hex = path.to_str().is_none().then(|| hex::encode(files::bytes(&path)));
            changes.files.push(ChangeReport { change, path, path_hex });
        }
        changes
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.git.is_empty()
    }
}

impl StepReport {
    /// With `paths`, only the changes at and beneath them. `None` if the step is not worth a row.
    pub fn of(finder: &ContentFinder, step: &Step, paths: &[PathBuf]) -> Option<Self> {
        let unfolded = unfolded(step);
        let net = net_changes(&[&unfolded], paths);
        let effects = net.iter().filter_map(|(key, [before, after])| Some((*key, Effect::between(before, after)?)));
        let is_lost = |before: &PathState| match before {
            PathState::File(file) => finder.find(file).is_none(),
            other => *other == PathState::Unknown,
        };
        let lost = net.iter().filter(|(_, [before, _])| is_lost(before)).map(|(key, _)| key.shown());
        let not_kept = Vec::from_iter(step.not_kept_in(paths).map(PathBuf::from).chain(lost));
        let changes = Changes::of(effects);
        let is_an_event = step.strayed || matches!(step.kind, Kind::Removal | Kind::Revival);
        if changes.is_empty() && not_kept.is_empty() && !(is_an_event && paths.is_empty()) {
            return None;
        }
        Some(Self {
            step: step.number,
            time: step.time,
            command: step.command.clone(),
            kind: step.kind,
            running: step.is_running,
            interrupted: step.interrupted,
            prompt: step.prompt.as_ref().map(|prompt| prompt.text.clone()),
            changes,
            not_kept,
        })
    }
}
