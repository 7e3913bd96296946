//! Looks at a worker's view from another process, with or without its guard. It writes nothing to the layer.

use super::access::Attempt;
use super::layer::Layer;
use super::parts::Parts;
use crate::error::Result;
use crate::policy::{Decision, GitPart, Rule, Settings, Verdict, WriteKind, Zone};
use crate::repo::ignored::Ignored;
use crate::repo::{Patterns, Repo, Worktree};
use crate::sys::{Errno, RootedPath, copy, files, optional};
use rustix::fs::RenameFlags;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// As in the kernel.
const MOST_SYMLINKS: u32 = 40;

pub struct Inspector(Parts);

pub struct Explanation {
    pub verdict: Verdict,
    /// Where the write would land.
    pub target: Option<PathBuf>,
}

impl Inspector {
    pub fn open(repo: Repo, worktree: Worktree, settings: Settings) -> Result<Self> {
        let layer = Layer::read(&worktree)?;
        Parts::open(repo, worktree, settings, layer).map(Self)
    }

    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// What would become of a write. `None` for a path that the guard leaves alone.
    pub fn explain(&self, path: &Path) -> io::Result<Option<Explanation>> {
        let Some(at) = optional(self.0.overlay.locate(path))? else { return Ok(None) };
        let zone = at.route.zone;
        let rel = &at.route.rel;
        let shows =
            |folder| !zone.is_in_worktree() || self.0.inherited.as_ref().is_some_and(|it| it.shows_shared(folder));
        let is_shared =
            zone.lands_in_worktree() && self.settings().share.iter().any(|it| rel.starts_with(it) && shows(it));
        let (verdict, target) = match self.0.repo.main.as_ref().filter(|_| is_shared) {
            Some(main) => (Verdict::allowed(Rule::SHARED), main.join(rel)),
            None if zone != Zone::Git(GitPart::Hidden)
                && at.route.git_part().is_some()
                && self.settings().share_in_git.iter().any(|it| rel.starts_with(it)) =>
            {
                (Verdict::allowed(Rule::SHARED), self.0.repo.common.join(rel))
            }
            None if matches!(zone, Zone::Worktree | Zone::Main) && self.will_inherit(rel) => {
                (Verdict::private(Rule::INHERITED), at.route.upper.path())
            }
            None => {
                let change = if at.stat.is_some() { WriteKind::Edit } else { WriteKind::Create };
                (self.0.evaluator.verdict(Attempt { pid: 0, at: &at, change, incoming: None }), at.route.upper.path())
            }
        };
        Ok(Some(Explanation { verdict, target: (verdict.decision != Decision::Blocked).then_some(target) }))
    }

    /// Whether the next start will copy it from main.
    fn will_inherit(&self, rel: &Path) -> bool {
        let is_new = self.0.inherited.as_ref().is_some_and(|inherited| inherited.record().find(rel).is_none());
        let Some(main) = self.0.areas.main().filter(|_| is_new) else { return false };
        let patterns = Patterns::new(&self.settings().inherit);
        let ignored = Ignored::new(&main.path(), &self.0.repo.common);
        let is_passed_on = |name: &&Path| {
            main.join(name)
                .stat()
                .is_ok_and(|it| patterns.cover(name, it.is_dir()) && ignored.matches(name, it.is_dir()))
        };
        files::prefixes(rel).find(is_passed_on).is_some_and(|root| !self.0.areas.worktree().join(root).exists())
    }

    /// Follows symlinks as the worker sees them, which is not always as they lie on disk.
    pub fn resolve(&self, typed: &Path) -> io::Result<PathBuf> {
        let names = |path: &Path| path.iter().rev().map(PathBuf::from).collect::<Vec<_>>();
        let mut path = PathBuf::new();
        let mut pending = names(typed);
        let mut followed = 0;
        while let Some(name) = pending.pop() {
            path = files::normalize(&path.join(name));
            let link = match optional(self.0.overlay.locate(&path))? {
                Some(at) => at.stat.filter(|stat| stat.is_symlink()).map(|_| at.shown().read_link()).transpose()?,
                None => fs::read_link(&path).ok(),
            };
            let Some(link) = link else { continue };
            followed += 1;
            if followed > MOST_SYMLINKS {
                return Err(Errno::LOOP.into());
            }
            path.pop();
            pending.extend(names(&link));
        }
        Ok(path)
    }

    /// The path by which the view shows the worker's version of an inherited file.
    pub fn way_to(&self, rel: &Path) -> PathBuf {
        let ours = self.0.worktree.path.join(rel);
        let mains = self.0.repo.home().join(rel);
        let is_in_layer = self.0.overlay.route(&mains).is_ok_and(|route| route.zone == Zone::Linked);
        if is_in_layer { mains } else { ours }
    }

    /// Copies what the worker sees at `path` to `to`, which must not exist. It appears whole or not at all.
    pub fn copy_out(&self, path: &Path, to: &RootedPath) -> io::Result<()> {
        let draft = to.parent().ok_or(Errno::EXIST)?.join(format!(".treeguard-{}", copy::random_name()?));
        let copied = self.copy_shown(path, &draft).and_then(|()| draft.rename(to, RenameFlags::NOREPLACE));
        copied.inspect_err(|_| drop(draft.remove_all()))
    }

    fn copy_shown(&self, path: &Path, to: &RootedPath) -> io::Result<()> {
        let at = self.0.overlay.locate(path)?;
        at.existing()?;
        copy::entry(at.shown(), to)?;
        let copy = |child: &Path| self.copy_shown(child, &to.join(child.file_name().unwrap_or_default()));
        for child in &self.0.overlay.children(&at)? {
            copy(&child.path)?;
        }
        Ok(())
    }
}
