//! A linked worktree under its worker's name, whichever tool made it.

use super::git::{self, Checkout};
use super::record::Record;
use super::{Fleet, tmux, trial};
use crate::error::{Error, Result};
use crate::repo::{Git, Worktree};
use crate::sys::{files, process};
use crate::words::{nearest, quoted};
use crate::workspace::{self, ASKED_BY, Control};
use jiff::Timestamp;
use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};

#[derive(Debug, Clone)]
pub struct Worker {
    pub name: String,
    pub worktree: Worktree,
}

impl Fleet<'_> {
    pub fn workers(&self) -> Vec<Worker> {
        let mut workers: Vec<_> =
            self.repo.worktrees().into_iter().filter(|it| !trial::is_throwaway(it)).map(Worker::of).collect();
        workers.sort_by(|a, b| a.name.cmp(&b.name));
        workers
    }

    /// The checkout, main or linked, that has a branch in use.
    pub(super) fn checkout_of(&self, branch: &str) -> Option<Checkout> {
        let main = (!self.repo.bare).then(|| (self.repo.home().to_owned(), self.repo.common.clone()));
        let linked = self.repo.worktrees().into_iter().map(|worktree| (worktree.path, worktree.admin));
        let mut checkouts = main.into_iter().chain(linked).map(|(path, git_dir)| Checkout { path, git_dir });
        checkouts.find(|checkout| git::branch_in_use(&checkout.git_dir).is_some_and(|name| name == branch))
    }

    /// Finds a worker by its ID, its folder's name or its branch, or else by its path from `dir`.
    pub fn find(&self, name: &str, dir: &Path) -> Result<Worker> {
        let (workers, path) = (self.workers(), files::resolve(&dir.join(name)));
        let ways: [&dyn Fn(&Worker) -> bool; 4] = [
            &|worker| worker.name == name,
            &|worker| worker.worktree.folder_name() == name,
            &|worker| worker.branch().is_some_and(|branch| branch == name),
            &|worker| worker.worktree.path == path && !name.is_empty(),
        ];
        for way in ways {
            match workers.iter().filter(|worker| way(worker)).collect::<Vec<_>>()[..] {
                [] => {}
                [worker] => return Ok(worker.clone()),
                ref several => {
                    let paths: Vec<_> = several.iter().map(|worker| quoted(&worker.worktree.path)).collect();
                    return Err(Error::new(format!("more than one worker is called `{name}`"))
                        .hint(format!("name it by its path: {}", paths.join(" or "))));
                }
            }
        }
        let hint = match nearest(name, workers.iter().map(|worker| worker.name.as_str())) {
            Some(meant) => format!("did you mean `{meant}`? `treeguard status` lists them all"),
            None => "there are no workers yet; `treeguard new NAME` makes one".into(),
        };
        Err(Error::new(format!("there is no worker `{name}`")).hint(hint))
    }
}

impl Worker {
    pub fn of(worktree: Worktree) -> Self {
        Self { name: workspace::last_worker(&worktree), worktree }
    }

    /// The branch that is checked out, or under a rebase.
    pub fn branch(&self) -> Option<String> {
        git::branch_in_use(&self.worktree.admin)
    }

    /// The ref that a commit in its worktree moves.
    pub(super) fn reference(&self) -> String {
        self.branch().map_or("HEAD".into(), |branch| format!("refs/heads/{branch}"))
    }

    /// False if its folder was deleted or moved behind git's back.
    pub fn is_present(&self) -> bool {
        self.worktree.path.join(".git").is_file()
    }

    pub(super) fn checkout(&self) -> Result<Checkout> {
        if self.is_present() {
            return Ok(Checkout { path: self.worktree.path.clone(), git_dir: self.worktree.admin.clone() });
        }
        Err(Error::new(format!("the worktree of {} is no longer at {}", self.name, self.worktree.path.display()))
            .hint("if it was moved, run `git worktree repair` there; if it was deleted, remove the worker"))
    }

    /// Git for its `HEAD` and index. It works without the worktree's folder.
    pub(super) fn git(&self) -> Git {
        git::in_git_dir(&self.worktree.admin)
    }

    pub(super) fn record(&self) -> Result<Record> {
        Record::read(&self.worktree)
    }

    pub(super) fn created(&self) -> Option<Timestamp> {
        self.worktree.created()?.try_into().ok()
    }

    /// Whether a process is inside its guard, or its tmux session is up.
    pub fn is_running(&self) -> Result<bool> {
        Ok(Control::of(&self.worktree).info()?.is_some_and(|info| info.occupied) || tmux::session(self)?.is_some())
    }

    /// A command that runs as this worker, in its worktree.
    pub fn guarded(&self, quiet: bool, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = process::myself();
        command.arg("-C").arg(&self.worktree.path).arg("run").args(quiet.then_some("--quiet")).arg("--").args(words);
        command.env("TREEGUARD_WORKER", &self.name).env("PWD", &self.worktree.path).env_remove(ASKED_BY);
        for name in crate::repo::git::LOCATION_VARIABLES {
            command.env_remove(name);
        }
        command
    }
}

impl Fleet<'_> {
    /// Runs a command to its end with no input, and shows the user its output. Tells whether it succeeded.
    pub(super) fn show(&self, command: &mut Command) -> Result<bool> {
        command.stdin(Stdio::null()).stdout(self.user.sink()?).stderr(self.user.sink()?);
        Ok(super::interrupt::run(command)?.success())
    }
}
