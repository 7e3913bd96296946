//! What a worker sees and may do, by absolute path.

mod change;
mod door;
mod explain;
mod facts;
mod hard_links;
mod inherit;
mod layers;
mod read;
mod rename;

pub use change::{Attributes, Kind};
pub use door::{Caller, Permit};

use super::git::GitView;
use super::layer::Layer;
use super::recent::Recent;
use crate::audit::saved::Saved;
use crate::audit::{self, Writer};
use crate::error::{Context, Error, Result};
use crate::policy::{Area, Areas, DotGit, Settings};
use crate::repo::base::Base;
use crate::repo::format::{self, Format};
use crate::repo::ignored::Ignored;
use crate::repo::{Patterns, Repo, Worktree};
use crate::sys::process::Process;
use crate::sys::{Identity, Spot, Stat};
use inherit::Inheritance;
use parking_lot::{Mutex, RwLock};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Tree {
    pub repo: Repo,
    pub worktree: Worktree,
    /// With `dot_git` as it really is.
    pub settings: Settings,
    pub worker: String,
    pub log: Writer,
    /// What is not guarded in this repository, a line for each.
    pub warnings: Vec<String>,
    areas: RwLock<Arc<Areas<Spot>>>,
    top: Spot,
    device: u64,
    state: Spot,
    main: Option<MainCheckout>,
    layer: Arc<Layer>,
    git: GitView,
    saved: Saved,
    blocklist: Patterns,
    /// The process that made each file at main's path, among the inherited ones or in the shared git folder.
    makers: Recent<PathBuf, u32>,
    processes: Recent<u32, Arc<Process>>,
    /// For each copy that took a file's place, the file that it came from.
    originals: Recent<Identity, Identity>,
    /// Held while a file is copied up, so that it is copied once.
    copying: Mutex<()>,
    census: hard_links::Census,
}

struct MainCheckout {
    top: Spot,
    base: Base,
    ignored: Ignored,
    inheritance: Inheritance,
}

impl Tree {
    pub fn open(repo: Repo, worktree: Worktree, mut settings: Settings, worker: String) -> Result<Self> {
        let format = Format::of(&repo);
        let pinnable = !(settings.native_worktree || format.reftable || format.relative_parts);
        settings.dot_git = if pinnable && settings.dot_git != DotGit::File { DotGit::Directory } else { DotGit::File };
        repo.make_state_dir()?;
        let log_dir = audit::log_dir(&repo);
        let log = Writer::open(&log_dir).context(format_args!("cannot write the log in {}", log_dir.display()))?;
        let layer = Arc::new(Layer::open(&worktree)?);
        let (top, common) = (root(&worktree.path)?, root(&repo.common)?);
        let mut areas = vec![
            (worktree.path.clone(), Area::Worktree, top.clone()),
            (repo.common.clone(), Area::SharedGit, common.clone()),
        ];
        let mut main = None;
        if let Some(path) = &repo.main {
            let (base, ignored) = (Base::new(&repo, &worktree), Ignored::new(path, &repo.common));
            let inheritance = Inheritance::new(&worktree)?;
            let checkout = main.insert(MainCheckout { top: root(path)?, base, ignored, inheritance });
            areas.push((path.clone(), Area::Main, checkout.top.clone()));
        }
        let tree = Self {
            git: GitView::open(&repo, &worktree, &settings, common, layer.clone())?,
            device: top.stat().context("cannot read the worktree")?.identity.device,
            saved: Saved::of(&repo, &worktree),
            state: root(&worktree.state_dir())?,
            blocklist: Patterns::new(&settings.block),
            warnings: warnings(&repo, format),
            areas: RwLock::new(Arc::new(Areas::new(areas))),
            makers: Recent::new(20_000),
            processes: Recent::new(32),
            originals: Recent::new(20_000),
            copying: Mutex::default(),
            census: hard_links::Census::default(),
            repo,
            worktree,
            settings,
            worker,
            log,
            top,
            main,
            layer,
        };
        tree.rescan();
        tree.settings
            .private
            .iter()
            .filter(|folder| folder.is_dir())
            .try_for_each(|folder| tree.add_private(folder))?;
        Ok(tree)
    }

    /// Clears up after a guard that was killed. Only the one guard of a worktree may call it.
    pub fn recover(&self) -> Result<()> {
        self.git.recover().context("cannot prepare the worker's git files")
    }

    /// Called when the last process has left.
    pub fn finish(&self) {
        self.log.catch_up();
        self.git.finish();
    }

    /// Forgets what was learnt from git, for a command that starts now.
    pub fn refresh(&self) {
        self.log.catch_up();
        self.git.refresh();
        self.main.iter().for_each(|main| main.inheritance.refresh(&self.worktree));
    }

    pub fn reload(&self) -> io::Result<()> {
        self.main.iter().for_each(|main| main.inheritance.refresh(&self.worktree));
        self.layer.reload().and_then(|()| self.git.reload())
    }

    pub fn areas(&self) -> Arc<Areas<Spot>> {
        self.areas.read().clone()
    }

    /// The worktree's state folder, even if another has since taken its path.
    pub fn state(&self) -> &Spot {
        &self.state
    }

    /// Whether the worktree has been removed or moved.
    pub fn is_gone(&self) -> bool {
        ![&self.top, &self.state].iter().all(|root| is_in_place(root))
    }

    /// Finds the worktrees that have been added or removed. Returns the paths at which the areas changed.
    pub fn rescan(&self) -> Vec<PathBuf> {
        let mut slot = self.areas.write();
        let mut others = self.repo.worktrees();
        others.retain(|other| other.admin != self.worktree.admin);
        self.git.set_other_checkouts(others.iter().map(|other| other.admin.clone()).collect());
        let stays = |(top, area, root): &&(PathBuf, Area, Spot)| {
            *area != Area::OtherWorktree || (others.iter().any(|other| other.path == *top) && is_in_place(root))
        };
        let (mut areas, gone): (Vec<_>, Vec<_>) = slot.iter().cloned().partition(|area| stays(&area));
        let mut changed: Vec<_> = gone.into_iter().map(|(top, ..)| top).collect();
        for other in others {
            if !areas.iter().any(|(top, ..)| *top == other.path)
                && let Ok(root) = Spot::root(&other.path)
            {
                changed.push(other.path.clone());
                areas.push((other.path, Area::OtherWorktree, root));
            }
        }
        *slot = Arc::new(Areas::new(areas));
        changed
    }

    /// Gives a folder outside the repository a private layer.
    pub fn add_private(&self, folder: &Path) -> Result<()> {
        let mut slot = self.areas.write();
        let problem = match slot.locate(folder) {
            Some((Area::PrivateFolder, ..)) => return Ok(()),
            Some(_) => "it lies in the repository",
            None if self.repo.common.starts_with(folder) || self.worktree.path.starts_with(folder) => {
                "it holds the repository"
            }
            None => {
                let added = (folder.to_owned(), Area::PrivateFolder, root(folder)?);
                *slot = Arc::new(Areas::new(slot.iter().cloned().chain([added]).collect()));
                return Ok(());
            }
        };
        Err(Error::new(format!("{} cannot be a private folder: {problem}", folder.display()))
            .hint("name a folder apart from the repository; for ignored files in it, use `inherit`"))
    }

    /// The disk that the worktree lies on.
    pub fn device(&self) -> u64 {
        self.device
    }

    /// Whether `copy` took the place of `original`.
    pub fn is_copy_of(&self, copy: Identity, original: Identity) -> bool {
        self.originals.get(&copy) == Some(original)
    }
}

fn root(path: &Path) -> Result<Spot> {
    Spot::root(path).context(format_args!("cannot open {}", path.display()))
}

fn is_in_place(root: &Spot) -> bool {
    matches!((root.stat(), Stat::of_path(&root.path())), (Ok(held), Ok(named)) if held.identity == named.identity)
}

fn warnings(repo: &Repo, format: Format) -> Vec<String> {
    let mut warnings = Vec::new();
    if format.reftable {
        warnings.push("this repository uses reftable, so branches, tags and the stash are not guarded; files, config and hooks are".into());
    }
    if repo.main.is_none() && !repo.bare {
        warnings.push("the main checkout is not guarded, since git does not record where it is: run `treeguard status` there once".into());
    }
    warnings.extend(
        format::linked_parts(repo)
            .map(|name| format!("{name} in the git folder is a symlink, and what it leads to is not guarded")),
    );
    warnings
}
