//! One repository's workers, and whoever is giving the orders.

use super::git::{self, Checkout};
use super::{User, Worker};
use crate::error::{Error, Result};
use crate::guard;
use crate::history::removed::{self, Removal};
use crate::interrupt;
use crate::policy::{Options, Settings};
use crate::repo::{Git, Place, RefName, Repo, refs};
use crate::sys::{files, namespace};
use crate::upgrade;
use crate::view::ownership;
use crate::words::{nearest, quoted};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const NAME: &str = "{name}";

fn takes_the_name(part: &OsStr) -> bool {
    part.to_str().is_some_and(|text| text.contains(NAME))
}

pub struct Fleet<'a> {
    repo: Repo,
    user: &'a dyn User,
}

impl<'a> Fleet<'a> {
    pub fn new(repo: Repo, user: &'a dyn User) -> Self {
        Self { repo, user }
    }

    /// Finishes or rolls back a `merge` or `sync` that was killed.
    pub fn recover(&self) {
        for news in git::recover(&self.repo) {
            self.user.warn(&news.unwrap_or_else(|error| error.with_hint()));
        }
    }

    pub fn repo(&self) -> &Repo {
        &self.repo
    }

    pub fn user(&self) -> &dyn User {
        self.user
    }

    /// Git for the shared refs and objects.
    pub(super) fn git(&self) -> Git {
        git::in_git_dir(&self.repo.common)
    }

    pub(super) fn settings(&self) -> Result<Settings> {
        Settings::load(&self.repo, &Options::default())
    }

    /// The folder in which `new` makes something for each worker.
    pub(super) fn worktrees_folder(&self) -> Result<PathBuf> {
        Ok(self.worktrees_setting()?.iter().take_while(|part| !takes_the_name(part)).collect())
    }

    pub(super) fn worktree_path(&self, name: &str) -> Result<PathBuf> {
        let setting = self.worktrees_setting()?;
        if !setting.iter().any(takes_the_name) {
            return Ok(setting.join(name));
        }
        let filled = |part: &OsStr| part.to_str().map_or(part.to_owned(), |text| text.replace(NAME, name).into());
        Ok(files::resolve(&PathBuf::from_iter(setting.iter().map(filled))))
    }

    /// Within main, worktrees break `../` paths, and main's tests, packagers and `git clean` find them.
    pub(super) fn why_not_beside_main(&self) -> Option<&'static str> {
        let main = self.repo.main.as_ref()?;
        if main.parent().is_none_or(|above| rustix::fs::access(above, rustix::fs::Access::WRITE_OK).is_err()) {
            return Some("is not writable");
        }
        let is_mounted_alone = namespace::mounts("self").unwrap_or_default().iter().any(|mount| mount.point == *main);
        is_mounted_alone.then_some("is on another mount, which may not last")
    }

    fn worktrees_setting(&self) -> Result<PathBuf> {
        let repo = &self.repo;
        let beside = self.repo.common.parent().unwrap_or(Path::new("/"));
        let usual = match &repo.main {
            Some(main) if self.why_not_beside_main().is_some() => main.join(".worktrees"),
            Some(main) => main.with_added_extension(NAME),
            None if beside.file_name() == Some(repo.name()) => beside.join(".worktrees"),
            None => beside.join(repo.name()).with_added_extension("worktrees"),
        };
        Ok(self.settings()?.worktrees.unwrap_or_else(|| files::resolve(&usual)))
    }

    pub fn workers(&self) -> Result<Vec<Worker>> {
        let mut workers: Vec<_> =
            self.repo.worktrees()?.into_iter().map(Worker::of).filter(|it| !it.is_trial()).collect();
        workers.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(workers)
    }

    /// The main checkout, if it has ever had a guard of its own.
    pub fn guarded_main(&self) -> Option<Worker> {
        self.repo.main_worktree().filter(|main| guard::last_start(main).is_some()).map(Worker::of)
    }

    /// The workers whose worktree has gone, and whose records are still there. The latest removal comes last.
    pub fn removed_workers(&self) -> Result<Vec<(Worker, Removal)>> {
        upgrade::of_repository(&self.repo)?;
        let all = removed::all(&self.repo)?.into_iter().map(|(worktree, removal)| (Worker::of(worktree), removal));
        Ok(all.filter(|(worker, _)| !worker.is_trial()).collect())
    }

    /// The checkout, main or linked, that has a branch in use.
    pub(super) fn checkout_of(&self, branch: &str) -> Result<Option<Checkout>> {
        let main = (!self.repo.bare).then(|| (self.repo.home().to_owned(), self.repo.common.clone()));
        let linked = self.repo.worktrees()?.into_iter().map(|worktree| (worktree.path, worktree.admin));
        let mut checkouts = main.into_iter().chain(linked).map(|(path, git_dir)| Checkout { path, git_dir });
        Ok(checkouts.find(|checkout| refs::uses_branch(&checkout.git_dir, &RefName::branch(branch))))
    }

    /// Whether the guard would let the worker move this branch.
    pub(super) fn may_move(&self, worker: &Worker, branch: &str) -> Result<bool> {
        ownership::may_move(&self.repo, &worker.worktree, &self.settings()?, &RefName::branch(branch))
    }

    pub(super) fn must_own_its_branch(&self, worker: &Worker) -> Result<()> {
        match worker.branch() {
            Some(branch) if !self.may_move(worker, &branch)? => {
                Err(Error::refusal(format!("{} is on the branch {branch}, which is not its own", worker.name))
                    .hint("switch it to a branch of its own, or grant this one with `own` in the policy"))
            }
            _ => Ok(()),
        }
    }

    /// Finds a worker by its ID, its folder's name or its branch, or else by its path from `dir`.
    pub fn find(&self, name: &str, dir: &Path) -> Result<Worker> {
        let worker = self.find_even_if_removed(name, dir)?;
        if worker.worktree.is_main() {
            return Err(Error::new(format!("`{name}` is the main checkout, and no worker"))
                .hint("`treeguard status` lists them"));
        }
        if worker.worktree.is_removed() { worker.must_be_present().map(|()| worker) } else { Ok(worker) }
    }

    /// As `find`. Where no worker fits, it takes the latest of the removed ones that does.
    pub fn find_even_if_removed(&self, name: &str, dir: &Path) -> Result<Worker> {
        let workers = self.workers()?;
        let path = files::resolve(&dir.join(name));
        let ways: [&dyn Fn(&Worker) -> bool; 4] = [
            &|worker| worker.name == name,
            &|worker| worker.worktree.folder_name() == name,
            &|worker| worker.branch().is_some_and(|branch| branch == name),
            &|worker| worker.worktree.path == path && !name.is_empty(),
        ];
        for way in ways {
            match workers.iter().filter(|worker| way(worker)).collect::<Vec<_>>()[..] {
                [] => {}
                [worker] => return worker.worktree.must_be_own().map(|()| worker.clone()),
                ref several => {
                    let paths: Vec<_> = several.iter().map(|worker| quoted(&worker.worktree.path)).collect();
                    return Err(Error::new(format!("more than one worker is called `{name}`"))
                        .hint(format!("name it by its path: {}", paths.join(" or "))));
                }
            }
        }
        let fits = |worker: &Worker| {
            let Worker { worktree, .. } = worker;
            worker.name == name || worktree.id().as_deref() == Some(name) || (worktree.path == path && !name.is_empty())
        };
        if let Some(removed) = self.removed_workers()?.into_iter().map(|(worker, _)| worker).rfind(fits) {
            return Ok(removed);
        }
        if let Some(main) = self.guarded_main().filter(|main| main.name == name) {
            return Ok(main);
        }
        let hint = match nearest(name, workers.iter().map(|worker| worker.name.as_str())) {
            Some(meant) => format!("did you mean `{meant}`? `treeguard status` lists them all"),
            None if workers.is_empty() => "there are no workers yet; `treeguard new NAME` makes one".into(),
            None => "`treeguard status` lists them all".into(),
        };
        Err(Error::new(format!("there is no worker `{name}`")).hint(hint))
    }

    /// As `find_even_if_removed`, or with no name the worker whose worktree `here` is.
    pub fn named_or_here(&self, name: Option<&str>, here: Place, dir: &Path) -> Result<Worker> {
        match (name, here.worktree) {
            (Some(name), _) => self.find_even_if_removed(name, dir).map_err(|error| match dir.join(name).is_file() {
                true => error.hint(format!("a file goes after `--`, as in `-- {}`", quoted(name))),
                false if name.parse::<u64>().is_ok() => error.hint(format!(
                    "`diff` and `undo` take a step as `--step {name}`; `treeguard status` lists the workers"
                )),
                false => error,
            }),
            (None, Some(worktree)) => worktree.must_be_own().map(|()| Worker::of(worktree)),
            (None, None) => self.guarded_main().ok_or_else(|| {
                Error::new("no worker is named, and this is not a worker's worktree")
                    .hint("name one; `treeguard status` lists them. Nothing has run guarded here: for that, run `treeguard setup` and open a new terminal")
            }),
        }
    }

    /// The path within a worker's worktree that a full path stands for. It may be named in any checkout.
    pub fn path_in(&self, worker: &Worker, path: &Path) -> Result<PathBuf> {
        let tops = self.repo.worktrees()?.into_iter().map(|worktree| worktree.path).chain(self.repo.main.clone());
        let in_another = tops
            .filter_map(|top| Some(files::within(path, &top)?.to_owned()))
            .min_by_key(|rel| files::bytes(rel).len());
        files::within(path, &worker.worktree.path).map(Path::to_owned).or(in_another).ok_or_else(|| {
            Error::new(format!("{} is not in the worktree of {}", path.display(), worker.name))
                .hint("name a path in that worktree, or the same path in the main checkout")
        })
    }

    /// Runs a command to its end with no input, and shows the user its output. Tells whether it succeeded.
    pub(super) fn show(&self, command: &mut Command) -> Result<bool> {
        command.stdin(Stdio::null()).stdout(self.user.sink()?).stderr(self.user.sink()?);
        Ok(interrupt::run(command)?.success())
    }
}
