//! Makes the changes of a plan, each between the `before` and the `after` of the undo's own step.

use super::plan::{Action, Plan, Source};
use super::staging::{Staged, chmod};
use crate::error::{Context, Error, Result};
use crate::history::record::{ContentLoss, OwnStep};
use crate::history::site::History;
use crate::history::state::{Key, PathState};
use crate::repo::lockfile;
use crate::sys::{Errno, RootedPath, copy, is, optional};
use rustix::fs::RenameFlags;
use std::io;
use std::path::Path;
use std::time::Duration;

const INDEX_DRAFT: &str = "undo-index";
/// Editors lock the index for a moment now and then.
const INDEX_TIMEOUT: Duration = Duration::from_secs(3);

pub struct PlanExecutor<'a> {
    pub history: &'a History,
    pub plan: &'a Plan,
    pub step: &'a mut OwnStep,
}

/// Removes the lock of the index that a killed undo has left.
pub fn release_the_index(history: &History) {
    lockfile::recover(&history.path(&Key::own_index()).path(), &history.store.path(INDEX_DRAFT).path());
}

impl PlanExecutor<'_> {
    /// `set` changes them all at once.
    pub fn change_values(&mut self, values: &[(Key, PathState)], set: impl FnOnce() -> Result<()>) -> Result<()> {
        for (key, target) in values {
            self.announce(key, ContentLoss::None, Some(target))?;
        }
        let done = set();
        for (key, _) in values {
            self.step.recording().after(key, None);
        }
        done
    }

    pub fn change_files(&mut self, staged: &Staged) -> Result<()> {
        let actions = &self.plan.actions;
        let files = Vec::from_iter(actions.iter().filter(|(key, _)| key.is_on_disk()));
        let needs_no_place = |action: &Action| action.target == PathState::Absent || action.target.is_dir();
        let is_in_the_way = |key: &Key| {
            let mut above = std::iter::successors(Some(key.clone()), Key::parent);
            above.any(|key| actions.get(&key).is_some_and(|action| !needs_no_place(action)))
        };
        for &(key, action) in &files {
            if let PathState::Dir { mode, .. } = action.now
                && mode & 0o700 != 0o700
            {
                self.change(key, ContentLoss::None, Some(&action.now), |dir| chmod(dir, mode | 0o700))?;
            }
        }
        for &(key, action) in files.iter().rev() {
            let goes_now = match action.now {
                PathState::Absent => false,
                PathState::Dir { .. } => !action.target.is_dir() && is_in_the_way(key),
                _ => needs_no_place(action) && !matches!(action.source, Source::MovedAway),
            };
            if goes_now {
                let remove = if action.now.is_dir() { RootedPath::remove_dir } else { RootedPath::unlink };
                self.change(key, ContentLoss::Unlink, Some(&action.target), |path| optional(remove(path)).map(drop))?;
            }
        }
        for &(key, action) in &files {
            self.make(key, action, staged.files.get(key))?;
        }
        for (key, action) in files.iter().rev() {
            self.finish_folder(key, action)?;
        }
        Ok(())
    }

    /// Fails if someone has changed it since the plan was made, or if what is there cannot be kept.
    fn announce(&mut self, key: &Key, loss: ContentLoss, intent: Option<&PathState>) -> Result<()> {
        let planned = &self.plan.actions[key];
        let mut recording = self.step.recording();
        let loss = if loss == ContentLoss::Unlink && planned.is_stored { ContentLoss::UnlinkStored } else { loss };
        let now = recording.before(key, None, loss);
        let is_a_folder = now.is_dir() && (planned.now.is_dir() || planned.target.is_dir());
        let problem = if !(now.looks_like(&planned.now) || now == PathState::Absent || is_a_folder) {
            "has just been changed"
        } else if loss != ContentLoss::None && now.file().is_some() && !recording.has_stored(key) {
            "cannot be kept"
        } else {
            if let Some(intent) = intent {
                recording.intend(key, intent);
            }
            return Ok(());
        };
        recording.after(key, Some(now));
        Err(Error::refusal(format!("{} {problem}", key.shown().display())))
    }

    fn change(
        &mut self, key: &Key, loss: ContentLoss, intent: Option<&PathState>,
        work: impl FnOnce(&RootedPath) -> io::Result<()>,
    ) -> Result<()> {
        self.announce(key, loss, intent)?;
        let done = work(&self.history.path(key));
        self.step.recording().after(key, None);
        done.context(format_args!("cannot put {} back", key.shown().display()))
    }

    fn make(&mut self, key: &Key, action: &Action, staged: Option<&(RootedPath, PathState)>) -> Result<()> {
        let history = self.history;
        let target = &action.target;
        match (&action.source, target, staged) {
            (Source::Move(from), PathState::File(file), _) => {
                self.announce(from, ContentLoss::None, Some(&PathState::Absent))?;
                let rename = |path: &RootedPath| {
                    history.path(from).rename(path, RenameFlags::empty())?;
                    chmod(path, file.mode)
                };
                let moved = self.change(key, ContentLoss::Unlink, Some(target), rename);
                self.step.recording().after(from, None);
                moved
            }
            (Source::Itself, PathState::File(file), _) => {
                self.change(key, ContentLoss::None, None, |it| chmod(it, file.mode))
            }
            (_, PathState::Dir { .. }, _) if !action.now.is_dir() => {
                self.change(key, ContentLoss::None, Some(target), |dir| dir.make_dirs(0o700))
            }
            (.., Some((place, state))) if *key == Key::own_index() && action.now.file().is_some() => {
                self.change(key, ContentLoss::Unlink, Some(state), |index| replace_index(history, place, index))
            }
            (.., Some((place, state))) => self.change(key, ContentLoss::Unlink, Some(state), |path| {
                copy::relocate(place, path, RenameFlags::empty())
            }),
            _ => Ok(()),
        }
    }

    fn finish_folder(&mut self, key: &Key, action: &Action) -> Result<()> {
        match (&action.now, &action.target, self.history.look(key)) {
            (_, &PathState::Dir { mode, .. }, PathState::Dir { mode: now, .. }) if mode != now => {
                self.change(key, ContentLoss::None, Some(&action.target), |dir| chmod(dir, mode))
            }
            (PathState::Dir { .. }, PathState::Absent, PathState::Dir { .. }) => {
                // One that has just got a new file stays.
                let remove = |dir: &RootedPath| match dir.remove_dir() {
                    Err(error) if is(&error, Errno::NOTEMPTY) => Ok(()),
                    done => done,
                };
                self.change(key, ContentLoss::None, Some(&PathState::Absent), remove)
            }
            _ => Ok(()),
        }
    }
}

fn replace_index(history: &History, staged: &RootedPath, index: &RootedPath) -> io::Result<()> {
    let link = |draft: &Path| std::fs::remove_file(draft).and(std::fs::hard_link(staged.path(), draft));
    match lockfile::rewrite(&index.path(), &history.store.path(INDEX_DRAFT).path(), INDEX_TIMEOUT, link) {
        Err(error) if is(&error, Errno::BUSY) => Err(io::Error::other("another git holds its lock")),
        done => done,
    }
}
