//! The worker's refs and settings as the history records them.
//!
//! A private ref is recorded as the layer has it: its value, its reflog, and whether it hides a shared ref. So the same
//! record serves both of git's formats, and a stash comes back with all its entries.

use super::config::own_changes;
use super::generated::Generated;
use super::mains_values::stash_entries;
use crate::concurrency::Memo;
use crate::history::{Area, Key, PathState, Text, Values};
use crate::policy::refs::RefKind;
use crate::repo::config::Config;
use crate::repo::refs::{self, Refs};
use crate::repo::reftable::Stack;
use crate::repo::{RefName, Repo, Worktree};
use crate::sys::stat::stamp_of;
use crate::sys::{Errno, RootedPath, files, is, optional};
use crate::view::layer::Layer;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(super) const HIDES: &[u8] = b"hides";

#[derive(Clone)]
pub struct GitStateReader {
    config: PathBuf,
    git_dir: PathBuf,
    is_main: bool,
    layer: Arc<Layer>,
    shared: Arc<Refs>,
}

fn value(parts: impl IntoIterator<Item = Vec<u8>>) -> PathState {
    let parts = parts.into_iter().map(|part| Text::new(Vec::from_iter(part.into_iter().filter(|&byte| byte != 0))));
    let parts = Vec::from_iter(parts);
    if parts.iter().all(|part| part.bytes().is_empty()) { PathState::Absent } else { PathState::Value(parts) }
}

impl GitStateReader {
    pub fn new(repo: &Repo, worktree: &Worktree, layer: Arc<Layer>, shared: Arc<Refs>) -> Self {
        Self {
            config: repo.common.join("config"),
            git_dir: worktree.admin.clone(),
            is_main: worktree.admin == repo.common,
            layer,
            shared,
        }
    }

    pub fn settings(&self) -> io::Result<BTreeMap<Key, PathState>> {
        let mut config = Config::read(&files::resolve(&self.config))?;
        config.apply(&own_changes(&Generated::new(&self.layer, "config"))?);
        let texts = |values: Vec<Option<Vec<u8>>>| values.into_iter().map(|it| Text::new(it.unwrap_or(b"true".into())));
        let setting = |(name, values)| (Key(Area::Config, Text::new(name)), PathState::Value(texts(values).collect()));
        Ok(config.values().into_iter().map(setting).collect())
    }

    /// With reftable: `HEAD`, and the other refs of which each checkout has its own. Main's stack has the shared ones too.
    pub fn own_refs(&self) -> io::Result<BTreeMap<Key, PathState>> {
        let stack = Stack::read(&self.git_dir)?;
        let mut refs = BTreeMap::new();
        for name in stack.names_starting(b"") {
            let key = Key::of_ref(&name);
            match RefKind::of(name.as_bytes()) {
                RefKind::Remote | RefKind::Hidden => {}
                RefKind::Stash => drop(refs.insert(key.clone(), self.get(&key)?)),
                _ => drop(refs.insert(key, value([stack.value(&name)]))),
            }
        }
        Ok(refs)
    }

    fn private_file(&self, rel: &Path) -> io::Result<Vec<u8>> {
        match optional(self.layer.git.join(rel).read()) {
            Err(error) if is(&error, Errno::ISDIR) => Ok(Vec::new()),
            read => read.map(Option::unwrap_or_default),
        }
    }
}

impl Values for GitStateReader {
    fn get(&self, key: &Key) -> io::Result<PathState> {
        if key.area() == Area::Config {
            return Ok(self.settings()?.remove(key).unwrap_or(PathState::Absent));
        }
        let name = RefName::new(key.1.bytes());
        Ok(match RefKind::of(name.as_bytes()) {
            RefKind::PerCheckout => value(refs::own_ref(&self.git_dir, &name.to_string())),
            RefKind::Branch => value([self.shared.value(&name)?]),
            RefKind::Stash if self.is_main => {
                value([self.shared.value(&name)?, stash_entries(&self.git_dir, &self.shared)?])
            }
            _ if self.is_main => value([self.shared.value(&name)?]),
            _ => value([
                self.private_file(name.as_path())?.trim_ascii().to_vec(),
                self.private_file(&Path::new("logs").join(name.as_path()))?,
                if self.layer.removed_in_git.contains(name.as_bytes()) { HIDES.into() } else { Vec::new() },
            ]),
        })
    }
}

/// The same for a command, which must read the layer again when its writer has changed it.
pub struct OutsideValues {
    repo: Repo,
    worktree: Worktree,
    known: Memo<u64, GitStateReader>,
}

impl OutsideValues {
    pub fn new(repo: &Repo, worktree: &Worktree) -> Self {
        Self { repo: repo.clone(), worktree: worktree.clone(), known: Memo::default() }
    }
}

impl Values for OutsideValues {
    fn get(&self, key: &Key) -> io::Result<PathState> {
        let read = || {
            let shared = Refs::new(RootedPath::root(&self.repo.common)?.read_only());
            io::Result::Ok(GitStateReader::new(
                &self.repo,
                &self.worktree,
                Layer::read(&self.worktree)?.into(),
                shared.into(),
            ))
        };
        self.known.get(stamp_of(&Layer::dir(&self.worktree).join("removed-in-git.journal")), read)?.get(key)
    }
}
