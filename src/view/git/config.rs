//! The worker's `config`: generated from the shared one, with its own changes on top.

use super::branches::Branches;
use super::generated::{Generated, Version};
use super::locks::Locks;
use crate::concurrency::Memo;
use crate::policy::DotGit;
use crate::repo::config::{self, Config, Entry, Values};
use crate::repo::includes::{ConfigOutside, LostInclude};
use crate::repo::{RefName, Repo, Worktree};
use crate::sys::stat::stamp_of;
use crate::sys::{Errno, ReadPath, files, is};
use crate::view::layer::Layer;
use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// They describe the main checkout, and would mislead git in `WT/.git`.
const MAINS_OWN: [&[u8]; 2] = [b"core.bare", b"core.worktree"];
/// The first would write among the shared objects, and the second start a daemon that cannot watch a FUSE mount.
const TURNED_OFF: [&str; 2] = ["fetch.writecommitgraph", "core.fsmonitor"];
const WORKTREE_CONFIG: &str = "extensions.worktreeconfig";

pub struct ConfigFile {
    repo: Repo,
    worktree: Worktree,
    dot_git: DotGit,
    generated: Generated,
    outside: Memo<(), ConfigOutside>,
    hasher: RandomState,
    branches: Arc<Branches>,
    locks: Arc<Locks>,
}

impl ConfigFile {
    pub fn new(
        repo: &Repo, worktree: &Worktree, dot_git: DotGit, known: ConfigOutside, layer: &Layer,
        branches: Arc<Branches>, locks: Arc<Locks>,
    ) -> Self {
        let repo = repo.clone();
        let worktree = worktree.clone();
        let generated = Generated::new(layer, "config");
        let outside = Memo::default();
        let Ok(_) = outside.get((), || Ok::<_, Infallible>(known));
        Self { repo, worktree, dot_git, generated, outside, hasher: RandomState::new(), branches, locks }
    }

    pub fn generated(&self) -> &Generated {
        &self.generated
    }

    /// The user's own config may have changed, and with it what is included.
    pub fn refresh(&self) {
        self.outside.clear();
    }

    /// `None` if the stored file is current.
    pub fn newer(&self) -> io::Result<Option<ReadPath>> {
        if self.is_being_replaced() {
            return Ok(None);
        }
        let outside = self.outside()?;
        self.generated.newer(self.sources(&outside), || self.make(&outside))
    }

    pub fn store(&self) -> io::Result<()> {
        if self.is_being_replaced() {
            return Ok(());
        }
        let outside = self.outside()?;
        self.generated.store(self.sources(&outside), || self.make(&outside))
    }

    /// As `git config` inside would.
    pub fn set(&self, changes: &Values) -> io::Result<()> {
        if self.is_being_replaced() {
            return Err(Errno::BUSY.into());
        }
        self.store()?;
        config::edit(&self.generated.file(), changes)?;
        self.publish()
    }

    /// Git is then between reading the file and replacing it, and its new file must meet the base that it read.
    fn is_being_replaced(&self) -> bool {
        self.locks.holds_private("config") && self.generated.file().exists()
    }

    fn outside(&self) -> io::Result<Arc<ConfigOutside>> {
        Ok(self.outside.get((), || ConfigOutside::of(&self.repo, &self.worktree))?)
    }

    fn shared(&self) -> PathBuf {
        files::resolve(&self.repo.common.join("config"))
    }

    fn sources(&self, outside: &ConfigOutside) -> u64 {
        let includes = Vec::from_iter(outside.lost.iter().map(|include| &include.file));
        self.hasher.hash_one((stamp_of(&self.shared()), includes, &outside.turned_on))
    }

    fn make(&self, outside: &ConfigOutside) -> io::Result<Version> {
        let base = self.base(Config::read(&self.shared())?, outside);
        // A file that the worker has left unreadable stays as it is, for the worker to mend.
        let Ok(changes) = own_changes(&self.generated) else {
            // With the stored base, this counts as the stored version, so `file` is never used.
            return Ok(Version { base: std::fs::read(self.generated.base())?, file: Vec::new() });
        };
        let mut own = base.clone();
        own.apply(&changes);
        Ok(Version { base: base.to_bytes(), file: own.to_bytes() })
    }

    /// Inside, the git folder lies elsewhere. So what depends on its place is settled here, as it holds outside.
    fn base(&self, shared: Config, outside: &ConfigOutside) -> Config {
        let includes = if self.dot_git == DotGit::Directory { &outside.lost[..] } else { &[] };
        let include = |matched: &LostInclude| Entry::new("include.path", files::bytes(&matched.file));
        let mut entries: Vec<_> = includes.iter().filter(|matched| !matched.local).map(include).collect();
        for mut entry in shared.0.into_iter().filter(|entry| !MAINS_OWN.contains(&&entry.name[..])) {
            if let Some(matched) = includes.iter().find(|matched| matched.local && matched.entry == entry) {
                entry = include(matched);
            } else if let Some(path) =
                entry.value.as_ref().filter(|path| entry.is_include() && !matches!(path.first(), Some(b'~' | b'%')))
            {
                entry.value = Some(files::bytes(&self.repo.common.join(files::path(path))).to_vec());
            }
            entries.push(entry);
        }
        // Housekeeping would try to remove shared objects.
        entries.extend([Entry::new("gc.auto", "0"), Entry::new("maintenance.auto", "false")]);
        let turned_on = TURNED_OFF.iter().filter(|name| outside.turned_on.contains(name.as_bytes()));
        entries.extend(turned_on.map(|name| Entry::new(name, "false")));
        Config(entries)
    }

    /// Copies to the shared config what must hold outside too. If that is locked, the next call does it.
    pub fn publish(&self) -> io::Result<()> {
        let mut changes = self.generated.read_both(|| own_changes(&self.generated))?;
        changes.retain(|name, values| match name.strip_prefix(b"branch.") {
            Some(rest) => memchr::memrchr(b'.', rest)
                .is_some_and(|dot| self.branches.may_configure(&RefName::branch(&rest[..dot]))),
            None => name == WORKTREE_CONFIG.as_bytes() && values == &[Some(b"true".to_vec())],
        });
        if changes.is_empty() {
            return Ok(());
        }
        let published = self.locks.rewrite_shared("config", Duration::ZERO, |draft| {
            if changes.contains_key(WORKTREE_CONFIG.as_bytes()) {
                self.move_mains_own(draft)?;
            }
            config::edit(draft, &changes)
        });
        published.or_else(|error| if is(&error, Errno::BUSY) { Ok(()) } else { Err(error) })
    }

    /// With `extensions.worktreeConfig`, these would apply to every worktree. Git moves them aside too when it sets that.
    fn move_mains_own(&self, draft: &Path) -> io::Result<()> {
        let shared = Config::read(draft)?;
        let mut moved = shared.values();
        moved.retain(|name, _| MAINS_OWN.contains(&&name[..]) && (name != b"core.bare" || shared.is_true("core.bare")));
        if moved.is_empty() {
            return Ok(());
        }
        config::edit(&self.repo.common.join("config.worktree"), &moved)?;
        config::edit(draft, &moved.into_keys().map(|name| (name, Vec::new())).collect())
    }
}

pub fn own_changes(config: &Generated) -> io::Result<Values> {
    if !config.is_edited() {
        return Ok(Values::new());
    }
    Ok(Config::read(&config.file())?.changes_from(&Config::read(&config.base())?))
}
