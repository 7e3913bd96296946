//! A step as people and programs get to see it.

use crate::fleet::describe;
use crate::history::{Area, Effect, Key, Kind, Step};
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

impl Changes {
    /// The keys must be in their order.
    pub fn of<'a>(effects: impl Iterator<Item = (&'a Key, Effect)>) -> Self {
        let mut changes = Self::default();
        for (key, change) in effects.filter(|(key, _)| !key.is_incidental()) {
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
    /// With `paths`, only the changes at and beneath them.
    pub fn of(step: &Step, paths: &[PathBuf]) -> Self {
        let chains = Step::chains(&[step], paths);
        let effects = chains
            .iter()
            .filter_map(|(key, chain)| Some((*key, Effect::between(&chain.first()?.before, &chain.last()?.after)?)));
        let lost = chains
            .iter()
            .filter(|(_, chain)| chain.first().is_some_and(|change| change.is_lost()))
            .map(|(key, _)| key.shown());
        let is_asked_for = |folder: &PathBuf| {
            paths.is_empty() || paths.iter().any(|it| it.starts_with(folder) || folder.starts_with(it))
        };
        Self {
            step: step.number,
            time: step.time,
            command: step.command.clone(),
            kind: step.kind,
            running: step.is_running,
            interrupted: step.interrupted,
            prompt: step.prompt.as_ref().map(|prompt| prompt.text.clone()),
            changes: Changes::of(effects),
            not_kept: step
                .not_kept
                .iter()
                .map(|folder| folder.to_path_buf())
                .filter(is_asked_for)
                .chain(lost)
                .collect(),
        }
    }

    pub fn is_worth_a_row(&self, step: &Step, paths: &[PathBuf]) -> bool {
        !self.changes.is_empty() || !self.not_kept.is_empty() || (step.strayed && paths.is_empty())
    }
}
