//! A push leaves the guard by the network, so only a hook of git's can see it.
//!
//! A `git push`, and no other process, reads a config whose `core.hooksPath` leads to treeguard's hooks. Those ask the
//! guard, and then run the project's own. So no setting changes for anyone else, and no variable is needed.

use super::branches::Branches;
use super::locks::Locks;
use crate::policy::GitPart;
use crate::repo::config::{Config, Entry};
use crate::repo::lockfile::lock_of;
use crate::repo::push::Order;
use crate::repo::refs::{self, Refs};
use crate::repo::{RefName, Worktree};
use crate::sys::{ReadPath, files, process};
use crate::view::layer::Layer;
use crate::view::route::Located;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

/// A remote's default branch, where git has no record of that.
const USUAL_DEFAULTS: [&str; 2] = ["main", "master"];

pub struct Pushes {
    git_dir: PathBuf,
    is_main: bool,
    /// The folder of treeguard's hooks, once the guard has one.
    hooks: OnceLock<PathBuf>,
    layer: Arc<Layer>,
    refs: Arc<Refs>,
    branches: Arc<Branches>,
    locks: Arc<Locks>,
}

impl Pushes {
    pub fn new(
        worktree: &Worktree, layer: Arc<Layer>, refs: Arc<Refs>, branches: Arc<Branches>, locks: Arc<Locks>,
    ) -> Self {
        let git_dir = worktree.admin.clone();
        let is_main = worktree.is_main();
        Self { git_dir, is_main, hooks: OnceLock::new(), layer, refs, branches, locks }
    }

    pub fn set_hooks_folder(&self, folder: PathBuf) {
        let _ = self.hooks.set(folder);
    }

    /// The push that is about to read its settings from this file. Git also reads it to rewrite it, under its lock.
    pub fn reader_of(&self, thread: u32, at: &Located) -> Option<Order> {
        let is_config = match at.route.git_part()? {
            GitPart::Config => !self.locks.holds_private("config") && !self.locks.holds_ref(&RefName::new("config")),
            // A submodule has a config of its own.
            GitPart::Own | GitPart::Made => {
                let is_submodules = at.route.rel.starts_with("modules") && at.route.rel.ends_with("config");
                (is_submodules || at.route.rel.ends_with("config.worktree")) && !lock_of(&at.shown().path()).exists()
            }
            _ => false,
        };
        if is_config { Order::parse(&process::arguments(thread)) } else { None }
    }

    /// The file as a push is to read it.
    pub fn with_hooks(&self, config: &ReadPath) -> io::Result<ReadPath> {
        let setting = self.hooks.get().map(|folder| Entry::new("core.hookspath", files::bytes(folder)));
        ReadPath::in_memory(&[config.read()?, b"\n".into(), Config(Vec::from_iter(setting)).to_bytes()].concat(), 0o444)
    }

    /// For a push that runs no hook, only its command line tells. Returns a branch that it could rewind and may not.
    pub fn endangered_by(&self, order: &Order) -> Option<RefName> {
        if !order.skips_hooks || !order.is_forced || order.is_dry_run {
            return None;
        }
        let remote = order.remote.as_deref().unwrap_or("origin");
        let full = |typed: &str| match typed {
            "HEAD" | "@" => refs::head_branch(&self.git_dir).unwrap_or(RefName::branch("HEAD")),
            _ if typed.starts_with("refs/") => RefName::new(typed),
            _ => RefName::branch(typed),
        };
        let named = if order.is_sweeping {
            vec![RefName::branch("*")]
        } else {
            order.destinations().into_iter().map(full).collect()
        };
        named.into_iter().find(|name| !self.may_rewind(remote, name, None))
    }

    /// Whether the worker may drop commits from this ref of a remote.
    pub fn may_rewind(&self, remote: &str, name: &RefName, default: Option<&str>) -> bool {
        let Some(branch) = name.short_branch() else { return true };
        if let Some(granted) = self.branches.grant(name) {
            return granted;
        }
        let is_own = if self.is_main {
            refs::head_branch(&self.git_dir).as_ref() == Some(name)
        } else {
            self.branches.is_own(name).unwrap_or(false)
        };
        let is_default = match default {
            Some(default) => default.as_bytes() == name.as_bytes(),
            None => self.is_default(remote, branch),
        };
        (is_own || self.layer.branches.contains(&made_key(remote, name))) && !is_default
    }

    /// A branch that the worker has made at a remote is its own there, whatever its name is here.
    pub fn note_made(&self, remote: &str, name: &RefName) -> io::Result<()> {
        self.layer.branches.set(&made_key(remote, name), b"")
    }

    fn is_default(&self, remote: &str, branch: &[u8]) -> bool {
        let head = RefName::new(format!("refs/remotes/{remote}/HEAD"));
        let value = if head.is_well_formed() { self.refs.value(&head).unwrap_or_default() } else { Vec::new() };
        match value.strip_prefix(format!("ref: refs/remotes/{remote}/").as_bytes()) {
            Some(default) => default == branch,
            None => USUAL_DEFAULTS.iter().any(|name| name.as_bytes() == branch),
        }
    }
}

fn made_key(remote: &str, name: &RefName) -> Vec<u8> {
    [format!("pushed to {remote}: ").as_bytes(), name.as_bytes()].concat()
}
