//! The worker's view of `.git`: where each part lies, and what a change to it sets off.

mod anchors;
mod branches;
mod config;
mod exclude;
mod generated;
mod locks;
mod packed;
mod private_refs;
mod readers;
mod route;

pub use locks::clear_locks;

use super::layer::Layer;
use super::route::Route;
use crate::error::{Context, Result};
use crate::policy::git_table::{MAIN_ENTRY, ref_name};
use crate::policy::{Change, GitPart, Settings};
use crate::repo::includes::{MatchedInclude, matched_includes};
use crate::repo::refs::Refs;
use crate::repo::{Repo, Worktree};
use crate::sys::{Spot, files};
use generated::Generated;
use parking_lot::{Mutex, RwLock};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct GitView {
    repo: Repo,
    worktree: Worktree,
    shared: Spot,
    own: Spot,
    layer: Arc<Layer>,
    refs: Refs,
    own_patterns: Vec<glob::Pattern>,
    /// The git folders of the other linked worktrees.
    others: RwLock<Vec<PathBuf>>,
    /// Found when git first reads the config after a start.
    includes: Mutex<Option<Vec<MatchedInclude>>>,
    config: Generated,
    exclude: Generated,
    packed: Mutex<packed::State>,
    readers: readers::Readers,
    /// Held while a lock file is made, so that a second try at it cannot replace the first one's record.
    locking: Mutex<()>,
}

impl GitView {
    pub fn open(
        repo: &Repo, worktree: &Worktree, settings: &Settings, shared: Spot, layer: Arc<Layer>,
    ) -> Result<Self> {
        Ok(Self {
            repo: repo.clone(),
            worktree: worktree.clone(),
            own: Spot::root(&worktree.admin).context(format_args!("cannot open {}", worktree.admin.display()))?,
            refs: Refs::new(shared.clone()),
            own_patterns: settings.own.iter().filter_map(|pattern| glob::Pattern::new(pattern).ok()).collect(),
            others: RwLock::default(),
            // This is also the check that git runs, and accepts the repository.
            includes: Mutex::new(Some(matched_includes(&worktree.path)?)),
            config: Generated::new(&layer, "config"),
            exclude: Generated::new(&layer, "info/exclude"),
            packed: Mutex::default(),
            readers: readers::Readers::default(),
            locking: Mutex::default(),
            shared,
            layer,
        })
    }

    /// Makes what every route counts on, and clears up after a guard that was killed.
    pub fn recover(&self) -> io::Result<()> {
        locks::recover(&self.repo, &self.shared, &self.layer);
        [&self.config, &self.exclude].into_iter().try_for_each(Generated::recover)?;
        self.make_frames()?;
        let generated = &self.layer.generated;
        generated.join("empty").make_dirs(0o755)?;
        generated.join("modules").remove_all()?;
        generated.join("modules").symlink(&self.worktree.admin.join("modules"))?;
        if let Some(main) = &self.repo.main {
            let entry = generated.join(MAIN_ENTRY);
            entry.make_dirs(0o755)?;
            let gitdir = [files::bytes(main), b"/.git\n"].concat();
            for (name, content) in
                [("gitdir", &gitdir[..]), ("commondir", b"../..\n"), ("locked", b"the main checkout\n")]
            {
                files::replace(&entry.join(name).path(), content, 0o444)?;
            }
        }
        self.note_outside_checkout()?;
        self.anchor_stash()
    }

    pub fn finish(&self) {
        locks::release(&self.shared, &self.layer);
        complain(self.publish_config());
    }

    pub fn refresh(&self) {
        *self.includes.lock() = None;
        complain(self.note_outside_checkout());
    }

    pub fn reload(&self) -> io::Result<()> {
        [&self.config, &self.exclude].into_iter().for_each(Generated::forget);
        self.make_frames()
    }

    fn make_frames(&self) -> io::Result<()> {
        let frames: &[&str] =
            if self.shared.join("reftable").exists() { &["info"] } else { &["info", "refs/heads", "logs/refs/heads"] };
        frames.iter().try_for_each(|frame| self.layer.git.join(frame).make_dirs(0o755))
    }

    pub fn set_other_checkouts(&self, git_dirs: Vec<PathBuf>) {
        *self.others.write() = git_dirs;
    }

    /// The tops of the worktrees that the worker made.
    pub fn own_worktrees(&self) -> Vec<PathBuf> {
        let dir = self.layer.git.join("worktrees");
        let made = dir.list().unwrap_or_default().into_iter().filter_map(|entry| {
            let gitdir = dir.join(&entry.name).join("gitdir").read().ok()?;
            let gitfile = files::path(gitdir.strip_suffix(b"\n")?);
            // A relative path is from the entry as git saw it, by either side.
            let seen = [self.worktree.path.join(".git"), self.repo.common.clone()]
                .map(|git_dir| git_dir.join("worktrees").join(&entry.name));
            Some(seen.map(|entry| files::normalize(&entry.join(gitfile).with_file_name(""))))
        });
        made.flatten()
            .filter(|top| !self.worktree.path.starts_with(top) && !self.repo.home().starts_with(top))
            .collect()
    }

    /// Called before a change that has leave. A failure stops the change.
    pub fn before(&self, route: &Route, change: Change) -> io::Result<()> {
        match route.git_part() {
            Some(GitPart::OwnHead) if !route.is_lock() && change == Change::Edit => {
                self.note_inside_checkout(&route.top)
            }
            Some(GitPart::Branch) if matches!(change, Change::Create | Change::MoveIn) => {
                self.note_new_branch(ref_name(&route.rel))
            }
            _ => Ok(()),
        }
    }

    pub fn before_rename(&self, from: &Route, to: &Route) -> io::Result<()> {
        match to.git_part().filter(|_| !to.is_lock()) {
            Some(GitPart::OwnHead) => self.note_inside_checkout(&from.top),
            Some(GitPart::Branch) if from.is_lock() && to.rel.starts_with("refs") => {
                self.note_moving_branch(ref_name(&to.rel), &from.top)
            }
            _ => Ok(()),
        }
    }

    /// Called after a change. It has happened, so a failure here is only reported.
    pub fn after(&self, route: &Route, change: Change) {
        let Some(part) = route.git_part() else { return };
        let reference = ref_name(&route.rel);
        let is_ref_file = files::bytes(&route.rel) == reference;
        complain(match part {
            _ if matches!(change, Change::MakeDir | Change::RemoveDir) => Ok(()),
            _ if route.is_lock() => self.lock_changed(route, change),
            GitPart::Branch | GitPart::RemoteRef
                if is_ref_file && change == Change::Remove && self.is_shared(route) =>
            {
                self.keep_deleted(reference)
            }
            GitPart::Branch if is_ref_file => self.note_moved_branch(reference),
            GitPart::Stash => self.anchor_stash(),
            GitPart::RemoteRef | GitPart::OtherRef if is_ref_file && !self.is_shared(route) => {
                self.private_ref_changed(reference)
            }
            GitPart::Scratch if route.rel.ends_with("HEAD") => self.anchor_ref(reference),
            GitPart::Config => self.publish_config(),
            _ => Ok(()),
        });
    }

    /// Whether changes on this route reach the shared git folder.
    fn is_shared(&self, route: &Route) -> bool {
        route.top.path() == self.shared.join(&route.rel).path()
    }

    fn draft(&self, name: &str) -> PathBuf {
        locks::draft(&self.repo, &self.layer, name)
    }
}

fn complain(result: io::Result<()>) {
    if let Err(error) = result {
        tracing::warn!("cannot update the worker's git records: {error}");
    }
}

/// Whether a change is to one of git's routine files, which are logged only when blocked.
pub fn is_routine(route: &Route, change: Change) -> bool {
    let Some(part) = route.git_part() else { return false };
    let in_refs = route.rel.starts_with("refs") && matches!(change, Change::MakeDir | Change::RemoveDir);
    let bookkeeping = route.is_lock() || route.rel.starts_with("logs") || in_refs;
    bookkeeping || holds_objects(part) || matches!(part, GitPart::Own | GitPart::Scratch | GitPart::Reftable)
}

pub fn holds_objects(part: GitPart) -> bool {
    matches!(part, GitPart::Object | GitPart::ObjectScratch | GitPart::Promisor | GitPart::LfsScratch)
}

/// Whether a file in the layer's git folder holds something of the worker's, and is not mere bookkeeping.
pub fn is_workers_own(layer: &Layer, rel: &Path) -> bool {
    match files::bytes(rel) {
        b"config" => config::own_changes(&Generated::new(layer, "config")).is_ok_and(|changes| !changes.is_empty()),
        b"info/exclude" => Generated::new(layer, "info/exclude").is_edited(),
        name => !name.starts_with(b"logs/") && !name.ends_with(b".lock"),
    }
}
