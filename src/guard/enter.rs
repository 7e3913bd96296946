//! Takes this process into a guard, and prepares a command to run there.

use super::{Control, Info};
use crate::error::{Context, Error, Result};
use crate::repo::Worktree;
use crate::repo::port;
use crate::sys::{files, namespace, process, raw};
use std::env;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// What the history is to call a command that treeguard itself runs for a worker.
pub const STEP_NAME: &str = "TREEGUARD_STEP_NAME";

/// A guard that this process has joined.
pub struct Joined {
    pub info: Info,
    /// It still reaches the guard from inside.
    pub control: Control,
    pub(super) namespaces: Vec<OwnedFd>,
}

impl Joined {
    /// Moves this process, which must have one thread, inside and to `dir`, and names the worker in `command`'s environment.
    pub fn enter(&mut self, dir: &Path, command: &mut Command) -> Result<()> {
        point_git_at_the_view(&self.info.worktree, dir, command);
        // Scripts tell a worker from the main checkout by these.
        if !self.info.worktree.is_main() {
            command.env("TREEGUARD_PORT", port::assign(&self.info.worktree).to_string());
            command.env("TREEGUARD_WORKER", &self.info.worker).env("TREEGUARD_ROOT", &self.info.worktree.path);
        } else {
            turn_housekeeping_off(command);
        }
        let mut namespaces = std::mem::take(&mut self.namespaces).into_iter();
        let mount = namespaces.next().ok_or_else(|| Error::new("the guard sent no namespace"))?;
        process::await_lone_thread();
        namespace::enter(namespaces.next(), mount).context("cannot enter the guard").map_err(|error| {
            error.hint("it was started in another sandbox or container: start this command there, or end it with `treeguard unmount`")
        })?;
        env::set_current_dir(dir).context(format_args!("cannot enter {}", dir.display()))?;
        match &self.info.true_main {
            Some(main) => command.env("TREEGUARD_MAIN", main),
            None => command.env_remove("TREEGUARD_MAIN"),
        };
        Ok(())
    }
}

/// Git's housekeeping would try to remove objects. Main's config is the real one, so the environment must say it.
fn turn_housekeeping_off(command: &mut Command) {
    const SETTINGS: [(&str, &str); 4] = [
        ("gc.auto", "0"),
        ("maintenance.auto", "false"),
        ("fetch.writeCommitGraph", "false"),
        ("core.fsmonitor", "false"),
    ];
    let first: usize = env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0);
    for (number, (key, value)) in (first..).zip(SETTINGS) {
        command.env(format!("GIT_CONFIG_KEY_{number}"), key).env(format!("GIT_CONFIG_VALUE_{number}"), value);
    }
    command.env("GIT_CONFIG_COUNT", first.saturating_add(SETTINGS.len()).to_string());
}

/// Drops the variables that only name this worktree, since they would lead git past the pinned root.
fn point_git_at_the_view(worktree: &Worktree, dir: &Path, command: &mut Command) {
    let named = |variable| env::var_os(variable).map(|path| files::resolve(&dir.join(path)));
    let own_git_dir = |path: PathBuf| path == worktree.admin || path == worktree.path.join(".git");
    if named("GIT_DIR").is_none_or(own_git_dir) && named("GIT_WORK_TREE").is_none_or(|path| path == worktree.path) {
        command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE");
    }
}

/// For a process inside: the worktree shows at another's path too, so that no way leads to that one's files.
pub fn stand_in(worktree: &Worktree, other: &Path) -> Result<()> {
    rustix::mount::mount_bind_recursive(&worktree.path, other).context(format_args!("cannot cover {}", other.display()))
}

/// Becomes the command. Returns only if it cannot be started.
pub fn exec(command: &mut Command) -> std::io::Error {
    raw::with_callers_signals(command).exec()
}
