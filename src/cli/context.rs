//! Where, and for whom, a command runs.

use crate::error::{Context as _, Error, Result};
use crate::fleet::{Fleet, Worker};
use crate::guard::{ASKED_BY, ASKED_FROM, Info, Inside, at, caller};
use crate::repo::{Place, Repo, Worktree};
use crate::sys::files;
use std::env;
use std::path::{Path, PathBuf};

/// What a command does when a worker starts it inside a guard.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// It runs where it is.
    Here,
    /// The guard runs it outside, where the log and the other workers can be seen.
    AsksTheGuard,
    /// The same, for a command that needs the caller's environment.
    RunsBeside,
    /// It is refused.
    Outside,
}

#[derive(Clone)]
pub struct Context {
    /// The working directory, or that of `-C`.
    pub dir: PathBuf,
    /// The worker for which a guard runs this command.
    pub asked_by: Option<String>,
    /// Set for a `Reach::Here` command that was started inside a guard of this repository.
    pub inside: Option<Inside>,
    /// The worktree that `-w` names, and the top of the checkout that `dir` lies in.
    pub named: Option<(Worktree, PathBuf)>,
}

impl Context {
    pub fn new(dir: Option<PathBuf>) -> Result<Self> {
        let asked_by = env::var(ASKED_BY).ok();
        if let Some(dir) = env::var_os(ASKED_FROM).filter(|_| asked_by.is_some()) {
            return Ok(Self { dir: dir.into(), asked_by, inside: None, named: None });
        }
        let dir = dir.unwrap_or_else(|| ".".into());
        let dir = dir.canonicalize().context(format_args!("cannot enter {}", dir.display()))?;
        Ok(Self { dir: at::in_worktree(&dir).unwrap_or(dir), asked_by, inside: None, named: None })
    }

    /// For a worker's command this is its own worktree, wherever it asks from: a guard starts it there.
    pub fn place(&self) -> Result<Place> {
        let here = if caller::is_a_worker() { Path::new(".") } else { &self.dir };
        Place::of(self.named.as_ref().map_or(here, |(worktree, _)| &worktree.path))
    }

    /// For a command about the worker of that name. From inside a guard, that can only be the guard's own.
    pub fn naming(&self, name: Option<&str>) -> Result<Self> {
        let Some(name) = name else { return Ok(self.clone()) };
        let another = || {
            Error::new(format!("this command is inside a guard, which is not that of `{name}`"))
                .hint("run it outside, in a shell of your own")
        };
        if let Some(inside) = &self.inside {
            let is_it = |info: &Info| {
                let Worktree { path, .. } = &info.worktree;
                info.worker == name
                    || *path == files::resolve(&self.dir.join(name))
                    || Worker::of(info.worktree.clone()).branch().as_deref() == Some(name)
            };
            return inside.control().info()?.filter(is_it).map(|_| self.clone()).ok_or_else(another);
        }
        let here = self.place()?;
        let worker = Fleet::new(here.repo.clone(), &super::terminal::Terminal).find(name, &self.dir)?;
        if here.worktree.as_ref() == Some(&worker.worktree) {
            return Ok(self.clone());
        } else if caller::is_a_worker() {
            return Err(another());
        }
        worker.must_be_present()?;
        let top = here.worktree.map_or_else(|| here.repo.home().to_owned(), |worktree| worktree.path);
        Ok(Self { named: Some((worker.worktree, top)), ..self.clone() })
    }

    /// As if started in the named worker's like of this folder, or else at its top.
    pub fn entered(&self) -> Self {
        let Some((worktree, _)) = &self.named else { return self.clone() };
        let dir = self
            .in_named(self.dir.clone())
            .canonicalize()
            .ok()
            .filter(|dir| dir.is_dir() && dir.starts_with(&worktree.path));
        Self { dir: dir.unwrap_or_else(|| worktree.path.clone()), named: None, ..self.clone() }
    }

    fn in_named(&self, path: PathBuf) -> PathBuf {
        let named = self
            .named
            .as_ref()
            .filter(|(worktree, top)| !path.starts_with(&worktree.path) || top.starts_with(&worktree.path));
        named.and_then(|(worktree, top)| Some(files::join(&worktree.path, files::within(&path, top)?))).unwrap_or(path)
    }

    pub fn repo(&self) -> Result<Repo> {
        Ok(self.place()?.repo)
    }

    pub fn worktree(&self) -> Result<(Repo, Worktree)> {
        let place = self.place()?;
        let worktree = place.linked_worktree()?.clone();
        Ok((place.repo, worktree))
    }

    /// The worker of that name, or else the one whose worktree this is.
    pub fn worker(&self, fleet: &Fleet, name: Option<&str>) -> Result<Worker> {
        let worker = self.worker_even_if_removed(fleet, name)?;
        if worker.worktree.is_main() {
            return Err(Error::new("this is for a worker, and not for the main checkout")
                .hint("name one; `treeguard status` lists them"));
        }
        if worker.worktree.is_removed() { worker.must_be_present().map(|()| worker) } else { Ok(worker) }
    }

    /// Whether the command starts in a linked worktree.
    pub fn is_in_a_worktree(&self) -> bool {
        self.place().is_ok_and(|place| place.worktree.is_some())
    }

    /// It may also be the main checkout, once that has had a guard.
    pub fn worker_even_if_removed(&self, fleet: &Fleet, name: Option<&str>) -> Result<Worker> {
        fleet.named_or_here(name, self.place()?, &self.dir)
    }

    /// Paths from the command line, within a worker's worktree.
    pub fn paths_in(&self, fleet: &Fleet, worker: &Worker, typed: &[PathBuf]) -> Result<Vec<PathBuf>> {
        typed.iter().map(|path| fleet.path_in(worker, &self.path(path))).collect()
    }

    /// A path from the command line, absolute, with the symlinks above it resolved.
    pub fn path(&self, typed: &Path) -> PathBuf {
        let path = self.dir.join(typed);
        self.in_named(match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => files::resolve(parent).join(name),
            _ => files::resolve(&path),
        })
    }
}
