//! What one worker sees and may do, by absolute path, for the life of its guard. It needs no mount.

use super::access::{AccessControl, ChangeHooks, HistoryHooks};
use super::edit::{CopyUp, Editor, HardLinks, Renamer, Whiteouts};
use super::git::{GitParts, Pushes, Shape};
use super::history::NewValues;
use super::layer::{Layer, PrivateArea, WriterLock};
use super::overlay::{AreaMap, Overlay};
use super::parts::Parts;
use super::secrets::InheritedSecrets;
use crate::audit::{self, Writer};
use crate::error::{Context, Result};
use crate::history::History;
use crate::history::record::{self, StepTracker};
use crate::policy::{Hidden, Settings};
use crate::repo::push::Push;
use crate::repo::{Repo, Worktree};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct WorkerView {
    parts: Parts,
    worker: String,
    log: Arc<Writer>,
    /// `None` where no history is kept.
    tracker: Option<Arc<StepTracker>>,
    access: AccessControl,
    copy_up: Arc<CopyUp>,
    hard_links: HardLinks,
}

impl WorkerView {
    /// Also clears up after a guard that was killed.
    pub fn open(repo: Repo, worktree: Worktree, settings: Settings, worker: String, lock: &WriterLock) -> Result<Self> {
        let log = Arc::new(audit::open_log(&repo)?);
        let layer = Layer::open(&worktree, lock)?;
        let parts = Parts::open(repo, worktree, settings, layer)?;
        let Parts { areas, layer, inherited, git, overlay, evaluator, .. } = &parts;
        let made = git.made.release_those_beside_main().and_then(|()| git.made.repoint());
        made.context("cannot reach the worktrees that the worker has made")?;
        parts.rescan()?;
        git.records().start().context("cannot prepare the worker's git files")?;

        let history = open_history(&parts).context("cannot open the history")?;
        let tracker = if history.budget.is_zero() {
            None
        } else {
            Some(StepTracker::new(history.clone()).context("cannot open the history")?)
        };
        let history_hooks =
            tracker.clone().map(|tracker| HistoryHooks::new(tracker, git.values.clone(), areas.clone()));
        let secrets = inherited
            .clone()
            .map(|it| Arc::new(InheritedSecrets::new(&parts.repo, &parts.worktree, &parts.settings, it)));
        let hooks = ChangeHooks::new(
            worker.clone(),
            log.clone(),
            git.clone(),
            evaluator.clone(),
            history_hooks,
            secrets.clone(),
        );
        let access = AccessControl::new(evaluator.clone(), hooks, overlay.clone(), secrets, git.clone());
        let copy_up = Arc::new(CopyUp::new(overlay.clone()));
        let hard_links = HardLinks::new(areas.clone(), layer, copy_up.clone());
        Ok(Self { parts, worker, log, tracker, access, copy_up, hard_links })
    }

    pub fn repo(&self) -> &Repo {
        &self.parts.repo
    }

    pub fn worktree(&self) -> &Worktree {
        &self.parts.worktree
    }

    /// With `dot_git` as it really is.
    pub fn settings(&self) -> &Settings {
        &self.parts.settings
    }

    pub fn shape(&self) -> &Shape {
        &self.parts.shape
    }

    pub fn worker(&self) -> &str {
        &self.worker
    }

    pub fn log(&self) -> &Writer {
        &self.log
    }

    pub fn tracker(&self) -> Option<&Arc<StepTracker>> {
        self.tracker.as_ref()
    }

    pub fn areas(&self) -> &AreaMap {
        &self.parts.areas
    }

    pub fn hidden(&self) -> &Hidden {
        self.parts.overlay.hidden()
    }

    /// Whether a `share` folder shows in the worktree too.
    pub fn shows_shared(&self, rel: &Path) -> bool {
        self.parts.inherited.as_ref().is_some_and(|inherited| inherited.shows_shared(rel))
    }

    pub fn pushes(&self) -> &Pushes {
        &self.parts.git.pushes
    }

    /// Decides and logs a push. Returns the refs that it may not change.
    pub fn admit_push(&self, pid: u32, push: &Push) -> Vec<String> {
        self.access.admit_push(pid, push)
    }

    pub(super) fn overlay(&self) -> Arc<Overlay> {
        self.parts.overlay.clone()
    }

    pub(super) fn access(&self) -> &AccessControl {
        &self.access
    }

    pub(super) fn copy_up(&self) -> Arc<CopyUp> {
        self.copy_up.clone()
    }

    pub(super) fn whiteouts(&self) -> Whiteouts<'_> {
        Whiteouts {
            layer: &self.parts.layer,
            copy_up: &self.copy_up,
            packed: &self.parts.git.packed,
            main: self.parts.areas.main().zip(self.parts.inherited.as_deref()),
        }
    }

    pub(super) fn editor(&self) -> Editor<'_> {
        Editor {
            access: &self.access,
            overlay: &self.parts.overlay,
            copy_up: &self.copy_up,
            whiteouts: self.whiteouts(),
            hard_links: &self.hard_links,
            git_locks: &self.parts.git.locks,
        }
    }

    pub(super) fn renamer(&self) -> Renamer<'_> {
        Renamer {
            access: &self.access,
            overlay: &self.parts.overlay,
            editor: self.editor(),
            copy_up: &self.copy_up,
            whiteouts: self.whiteouts(),
            hard_links: &self.hard_links,
            packed: &self.parts.git.packed,
            transactions: self.parts.git.transactions(),
        }
    }

    pub(super) fn git(&self) -> &GitParts {
        &self.parts.git
    }

    /// Returns the paths of the worktrees that have been added or removed.
    pub(super) fn rescan(&self) -> Result<Vec<PathBuf>> {
        self.parts.rescan()
    }

    /// Forgets what was learnt from git, for a command that starts now.
    pub(super) fn refresh(&self) {
        self.log.catch_up();
        self.parts.git.records().refresh();
        if let Some(inherited) = &self.parts.inherited {
            inherited.refresh();
        }
    }

    /// Drops a path from the private layer.
    pub(super) fn discard(&self, area: PrivateArea, path: &Path) -> io::Result<()> {
        self.parts.layer.discard(area, path)?;
        self.parts.git.records().reload()
    }

    pub(super) fn set_values(&self, new: &NewValues) -> Result<()> {
        let git = &self.parts.git;
        if new.dry_run {
            return git.state_writer().check(&new.values);
        }
        git.state_writer().set(&new.values).and(git.records().reload().context("cannot read the worker's refs again"))
    }

    /// Takes the work up again after `finish`. Returns false if a view that was opened now would differ.
    pub(super) fn resume(&self) -> bool {
        // A command that was killed meanwhile has left a step to be sealed.
        let is_sealed = |tracker: &Arc<StepTracker>| !tracker.history().store.has_drafts();
        self.tracker.iter().all(is_sealed) && self.parts.are_current() && self.parts.git.records().resume().is_ok()
    }

    /// Called when the last process has left.
    pub fn finish(&self) {
        self.log.catch_up();
        self.parts.git.records().finish();
        if let Err(error) = self.parts.layer.hidden_at_main.catch_up() {
            tracing::warn!("main's path may show files again that the worker has removed: {error}");
        }
    }
}

/// Also seals the steps of a guard that was killed. A history that cannot be tidied stops no worker.
fn open_history(Parts { repo, worktree, settings, git, .. }: &Parts) -> io::Result<Arc<History>> {
    let history = Arc::new(History::open(repo, worktree, settings, Box::new(git.values.clone()))?);
    let bypassed = [settings.native_folders(), settings.share.clone()].concat();
    let tidied = record::recover(&history, None).and(history.budget.enforce(&history.store));
    if let Err(error) = tidied.and(history.store.note_bypassed(&bypassed)) {
        tracing::warn!("cannot tidy the history: {error}");
    }
    Ok(history)
}
