//! The parts of a view that both a guard and a command outside need, put together for one worktree.

use super::access::PolicyEvaluator;
use super::git::{GitParts, Shape};
use super::inherited::Inherited;
use super::layer::Layer;
use super::overlay::{AreaMap, MainCheckout, Overlay, Router};
use crate::error::{Context, Result};
use crate::policy::{Hidden, Settings};
use crate::repo::format::Format;
use crate::repo::includes::ConfigOutside;
use crate::repo::{Repo, Worktree};
use crate::sys::{Stat, files, optional};
use std::path::PathBuf;
use std::sync::Arc;

pub struct Parts {
    pub repo: Repo,
    pub worktree: Worktree,
    /// With `dot_git` as it really is.
    pub settings: Settings,
    pub shape: Shape,
    /// See `fingerprint`.
    pub fingerprint: u64,
    pub areas: Arc<AreaMap>,
    pub layer: Arc<Layer>,
    /// `None` in a bare layout.
    pub inherited: Option<Arc<Inherited>>,
    pub git: Arc<GitParts>,
    pub overlay: Arc<Overlay>,
    pub evaluator: Arc<PolicyEvaluator>,
}

impl Parts {
    pub fn open(repo: Repo, worktree: Worktree, mut settings: Settings, layer: Layer) -> Result<Self> {
        // This is also the check that git runs, and accepts the repository.
        let outside = ConfigOutside::of(&repo, &worktree)?;
        let fingerprint = fingerprint(&repo, &worktree, &settings, &outside);
        if worktree.is_main() {
            settings = settings.for_main();
        }
        let shape = Shape::of(&repo, &worktree, &settings, &outside);
        settings.dot_git = shape.dot_git;

        let layer = Arc::new(layer);
        let areas = Arc::new(AreaMap::open(&repo, &worktree)?);
        let mut main = None;
        if let Some(root) = areas.main() {
            let inherited = Inherited::open(&worktree, areas.worktree().clone(), root.clone(), &settings)?;
            main = Some((Arc::new(MainCheckout::new(root.clone(), &repo, &worktree)), Arc::new(inherited)));
        }
        let inherited = main.clone().map(|(_, inherited)| inherited);
        let git = Arc::new(GitParts::open(&repo, &worktree, &settings, outside, &layer, inherited.clone())?);
        let router = Router::new(
            areas.clone(),
            layer.clone(),
            git.router.clone(),
            &settings,
            inherited.clone(),
            Hidden::new(&repo, &worktree, &settings)?,
        );
        let overlay = Overlay::new(
            router,
            areas.clone(),
            layer.clone(),
            git.router.clone(),
            main.clone(),
            settings.share.clone(),
        );
        let overlay = Arc::new(overlay);
        let evaluator = Arc::new(PolicyEvaluator::new(&settings, overlay.clone(), main, git.clone()));

        let parts =
            Self { repo, worktree, settings, shape, fingerprint, areas, layer, inherited, git, overlay, evaluator };
        parts.rescan()?;
        // A folder that cannot be looked at is not one that is absent.
        let find =
            |folder: &PathBuf| optional(folder.metadata()).context(format_args!("cannot read {}", folder.display()));
        for folder in &parts.settings.protect {
            if find(folder)?.is_some() {
                parts.areas.add_protected(folder)?;
            }
        }
        for folder in &parts.settings.private {
            if find(folder)?.is_some_and(|found| found.is_dir()) {
                parts.areas.add_private(folder)?;
            }
        }
        Ok(parts)
    }

    /// Whether parts that were opened now would be the same. `hide` goes by all of main's index and ignore rules.
    pub fn are_current(&self) -> bool {
        let Self { repo, worktree, settings, .. } = self;
        let is_same = |outside| fingerprint(repo, worktree, settings, &outside) == self.fingerprint;
        self.overlay.hidden().is_empty()
            && self.git.made.beside_main().is_empty()
            && ConfigOutside::of(repo, worktree).is_ok_and(is_same)
    }

    /// Finds the worktrees that have been added or removed. Returns the paths at which the areas changed.
    pub fn rescan(&self) -> Result<Vec<PathBuf>> {
        let mut linked = self.repo.worktrees()?;
        linked.retain(|other| other.admin != self.worktree.admin);
        self.git.made.forget();
        let (made, others): (Vec<_>, _) = linked.into_iter().partition(|it| self.git.made.is_made(it.admin_name()));
        self.git.branches.set_made_checkouts(made.into_iter().map(|made| made.admin).collect());
        self.git.branches.set_other_checkouts(others.iter().map(|other| other.admin.clone()).collect());
        Ok(self.areas.set_other_worktrees(&others))
    }
}

/// A number that changes with what the parts read from the disk only when they are opened.
fn fingerprint(repo: &Repo, worktree: &Worktree, settings: &Settings, outside: &ConfigOutside) -> u64 {
    let records = [repo.common.clone(), crate::audit::log_dir(repo)];
    let folders = settings.protect.iter().chain(&settings.private).chain(&repo.main).chain(&records);
    let folders = Vec::from_iter(folders.map(|path| Stat::of_path(path).map(|found| found.identity).ok()));
    let all = (Format::of(repo), outside.fingerprint, worktree.path.join(".git").is_symlink(), folders);
    files::fingerprint_of(all)
}
