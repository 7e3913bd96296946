//! What a copy from main takes the place of is kept by a step of the worker's history.

use super::changes::changes_in;
use super::job::{Job, Replaces};
use super::site::Site;
use crate::error::{Context, Result};
use crate::history::record::{ContentLoss, OwnStep};
use crate::history::{Area, History, Key, Kind, PathState};
use crate::sys::RootedPath;
use crate::words::suggest;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// With no step where nothing is replaced.
#[derive(Default)]
pub struct Replaced {
    step: Option<OwnStep>,
    /// What each job's path was when it was kept.
    states: BTreeMap<PathBuf, PathState>,
}

impl Replaced {
    pub fn keep(site: &Site, jobs: &[Job]) -> Result<Self> {
        let replacing = Vec::from_iter(jobs.iter().filter(|job| job.replaces != Replaces::Nothing));
        let Some(first) = replacing.first() else { return Ok(Self::default()) };
        let cannot = "cannot keep the inherited files that are to be replaced";
        let history = History::of_files(site.repo, site.worktree, site.settings).context(cannot)?;
        let (kind, command) = match first.replaces {
            Replaces::Work => (Kind::Command, suggest("treeguard private --drop").path(first.path()).to_string()),
            _ => (Kind::Background, "treeguard: follow the main checkout".into()),
        };
        let mut keys = Vec::new();
        let mut installs = Vec::new();
        let mut states = BTreeMap::new();
        for job in replacing {
            let key = Key::new(Area::Worktree, &job.path());
            states.insert(job.path(), history.look(&key));
            if site.record.find(&job.root).is_none_or(|(_, entry)| entry.install.is_none()) {
                keys.extend(history.tree(&key));
                continue;
            }
            // Of dependencies, an install makes all again but what was changed by hand.
            let changes = changes_in(&site.record, &site.top, &job.root)?;
            let changed = changes.iter().filter(|change| !change.deleted && change.path.starts_with(key.path()));
            keys.extend(changed.map(|change| Key::new(Area::Worktree, &change.path)));
            if job.replaces == Replaces::Copy {
                installs.push(job.path());
            }
        }
        let mut step = OwnStep::begin(&history, kind, command).context(cannot)?;
        for folder in installs {
            site.reporter
                .notice(&format!("main has installed {} again, so that is inherited afresh", folder.display()));
            step.recording().pass_over(&folder);
        }
        if let Err(cause) = step.keep(keys, ContentLoss::Overwrite) {
            let _ = step.finish();
            return Err(cause).context(cannot);
        }
        Ok(Self { step: Some(step), states })
    }

    /// Whether what lay at `rel`, and now lies `aside`, is what was kept. Someone may have saved the file meanwhile.
    pub fn has_kept(&self, rel: &Path, aside: &RootedPath) -> bool {
        match aside.stat().ok().and_then(|stat| PathState::of(Some(&stat))) {
            Some(now @ PathState::File(_)) => self.states.get(rel).is_some_and(|kept| kept.looks_like(&now)),
            _ => true,
        }
    }

    pub fn finish(self) {
        if let Some(Err(error)) = self.step.map(OwnStep::finish) {
            tracing::warn!("cannot add this step to the history: {error}");
        }
    }
}
