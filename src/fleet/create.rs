//! Makes a worker: a branch and a worktree, whole or not at all.

use super::carry::Carry;
use super::git::{self, commit_of};
use super::locks::Lock;
use super::record::Record;
use super::removal::Removal;
use super::{Fleet, Worker, describe};
use crate::error::{Context, Error, Result};
use crate::fleet::bases;
use crate::fleet::hooks;
use crate::fleet::hooks::{RunHooks, Venue};
use crate::fleet::locks;
use crate::fleet::removal::remove;
use crate::guard;
use crate::history::removed;
use crate::inherit::outdated;
use crate::interrupt;
use crate::policy::settings::Moment;
use crate::repo::ObjectId;
use crate::repo::ignored::{Ignored, literal_line};
use crate::repo::port;
use crate::sys::files;
use crate::words::{quoted, suggest};
use serde::Serialize;
use std::io::Write;
use std::path::{Path, PathBuf};

/// Git adds `.lock` to a branch's file name, and the log limits a worker's ID.
const LONGEST_NAME: usize = 200;
const MOST_NAMES_TRIED: usize = 1000;

fn worker_name(branch: &str) -> String {
    branch.replace('/', "-")
}

pub struct CreateOptions<'a> {
    pub name: &'a str,
    pub from: Option<&'a str>,
    /// Where `from` is read, so that `HEAD` means what the user sees.
    pub dir: &'a Path,
    pub hooks: RunHooks,
    /// It is copied before the hook runs, which may install from it.
    pub carry: Option<&'a Carry<'a>>,
}

#[derive(Debug, Serialize)]
pub struct Created {
    pub worker: String,
    #[serde(serialize_with = "describe::path")]
    pub worktree: PathBuf,
    pub branch: String,
    pub base: String,
    pub port: u16,
}

/// One that no worker, folder or branch has.
pub fn make_up_a_name(fleet: &Fleet) -> Result<String> {
    let seed = files::stable_hash(crate::sys::copy::random_name().context("cannot make up a name")?.as_bytes());
    let is_free = |name: &str| {
        let is_unused = must_be_free(fleet, name, &fleet.worktree_path(name)?).is_ok();
        Result::Ok(is_unused && bases::tip_of(fleet, name)?.is_none())
    };
    let mut names = super::names::made_up(seed as usize).take(MOST_NAMES_TRIED);
    let found = names.find_map(|name| is_free(&name).map(|is_free| is_free.then_some(name)).transpose());
    found.unwrap_or_else(|| Err(Error::new("cannot make up a name that is free").hint("give one")))
}

pub fn create(fleet: &Fleet, options: &CreateOptions) -> Result<(Worker, Created)> {
    let branch = options.name;
    if !git::is_branch_name(branch) || branch.len() > LONGEST_NAME || branch.trim() != branch {
        return Err(Error::new(format!("{branch:?} cannot be a worker's name")).hint(format!(
            "use a name that git takes for a branch, such as `fix-login`, of at most {LONGEST_NAME} bytes"
        )));
    }
    let hook = hooks::find(fleet, Moment::PostCreate, options.hooks)?;
    let path = fleet.worktree_path(&worker_name(branch))?;
    let is_first = path.parent().is_some_and(|folder| !folder.exists());
    let worker = add_worktree(fleet, options, &path)?;
    if let Some(reason) = fleet.why_not_beside_main().filter(|_| is_first)
        && fleet.settings()?.worktrees.is_none()
    {
        fleet.user().note(&format!("workers go in .worktrees, since the folder above the main checkout {reason}"));
    }
    let finish = || {
        let _locked = locks::acquire(fleet, Lock::Worker(&worker))?;
        crate::audit::scan::record_baseline(fleet.repo())?;
        let base = bases::standing(fleet, &worker, None)?.base;
        if let Some(carry) = &options.carry {
            carry.copy_to(&worker)?;
        }
        if let Some(hook) = &hook
            && !hooks::run(fleet, hook, &worker, &base, Venue::Worktree)?
        {
            return Err(Error::refusal(format!("the post_create hook failed, so {} was not made", worker.name))
                .hint("mend the hook, or go without it, with --no-hooks"));
        }
        interrupt::check()?;
        let worktree = worker.worktree.path.clone();
        let port = port::assign(&worker.worktree);
        Ok(Created { worker: worker.name.clone(), worktree, branch: branch.to_owned(), base, port })
    };
    let created = finish().inspect_err(|_| take_back(fleet, &worker))?;
    for warning in outdated::warnings(fleet.repo()) {
        fleet.user().warn(&warning);
    }
    Ok((worker, created))
}

/// Removes a worker that has only just been made. Somebody may be using it already, so its work is saved.
pub fn take_back(fleet: &Fleet, worker: &Worker) {
    let records = worker.worktree.once_removed(fleet.repo());
    match interrupt::in_spite(|| remove::remove(fleet, worker, Removal { force: true, hooks: RunHooks::No })) {
        Ok(removed) if removed.held_work => removed.advice.iter().for_each(|line| fleet.user().note(line)),
        // Records that cannot be deleted now expire like any others.
        Ok(_) => drop(records.map(|records| removed::delete(fleet.repo(), &records))),
        Err(error) => fleet.user().warn(&format!("cannot remove {} again: {error}", worker.name)),
    }
}

fn add_worktree(fleet: &Fleet, options: &CreateOptions, path: &Path) -> Result<Worker> {
    let _locked = locks::acquire(fleet, Lock::WorktreeList)?;
    let branch = options.name;
    must_be_free(fleet, &worker_name(branch), path)?;
    let (start, record) = origin(fleet, options)?;
    if let Some(start) = &start {
        let create = ["update-ref", "--create-reflog", "-m", "treeguard new", &format!("refs/heads/{branch}")];
        fleet.git().shielded().args(create).args([start.as_str(), ""]).run()?;
    }
    let folder_is_new = path.parent().is_some_and(|folder| !folder.exists());
    let add = || {
        have_git_ignore(fleet, path)?;
        let _busy = fleet.user().busy(&format!("checking out {branch}"));
        let worktree = git::add_worktree(fleet.repo(), path, git::Start::Branch(branch))?;
        Record::update(&worktree, |blank| *blank = record)?;
        guard::give_name(&worktree, &worker_name(branch))?;
        Ok(Worker::of(worktree))
    };
    add().inspect_err(|_| {
        let _ = fleet.git().shielded().args(["worktree", "remove", "--force", "--force", "--"]).arg(path).run();
        if let Some(start) = &start {
            let _ = fleet.git().shielded().args(["update-ref", "-d", &format!("refs/heads/{branch}"), start]).run();
        }
        let _ = path.parent().filter(|_| folder_is_new).map(std::fs::remove_dir);
    })
}

fn must_be_free(fleet: &Fleet, id: &str, path: &Path) -> Result<()> {
    if let Some(worker) = fleet.workers()?.iter().find(|worker| worker.name == id || worker.worktree.path == path) {
        return Err(Error::refusal(format!("there is already a worker {}", worker.name)).hint(format!(
            "choose another name, or go back to it with `{}`",
            suggest("treeguard attach").worker(&worker.name)
        )));
    }
    if path.symlink_metadata().is_ok() {
        return Err(Error::refusal(format!("{} already exists", path.display())).hint("choose another name"));
    }
    Ok(())
}

/// The commit at which to make the branch, unless it exists, and the worker's first record.
fn origin(fleet: &Fleet, options: &CreateOptions) -> Result<(Option<ObjectId>, Record)> {
    let branch = options.name;
    let mut record = Record::default();
    record.base = bases::trunk(fleet)?;
    if bases::tip_of(fleet, branch)?.is_some() {
        if options.from.is_some() {
            return Err(Error::refusal(format!("the branch {branch} already exists"))
                .hint("choose another name, or leave --from out to work on that branch"));
        }
        if let Some(checkout) = fleet.checkout_of(branch)? {
            return Err(Error::refusal(format!("the branch {branch} is in use in {}", checkout.path.display()))
                .hint(format!("choose another name; to start from it, add `--from {}`", quoted(branch))));
        }
        fleet.user().note(&format!("the branch {branch} exists, so the worker goes on from there"));
        return Ok((None, record));
    }
    record.made_branch = Some(branch.to_owned());
    let Some(from) = options.from else {
        let start = match commit_of(fleet.git(), "HEAD")? {
            Some(head) => Some(head),
            None => record.base.as_deref().map(|trunk| bases::tip_of(fleet, trunk)).transpose()?.flatten(),
        };
        let no_commit = || Error::new("the repository has no commit to start from").hint("make a first commit");
        return Ok((Some(start.ok_or_else(no_commit)?), record));
    };
    let start = commit_of(fleet.repo().git_at(options.dir), from).ok().flatten().ok_or_else(|| {
        Error::new(format!("`{from}` names no commit")).hint("give a branch, a tag or a commit that is here already")
    })?;
    let full = fleet.repo().git_at(options.dir).args([
        "rev-parse",
        "--verify",
        "--symbolic-full-name",
        "--end-of-options",
        from,
    ]);
    let full = full.line().unwrap_or_default();
    let namesake = full.strip_prefix("refs/remotes/").and_then(|name| Some(name.split_once('/')?.1));
    if let Some(local) = full.strip_prefix("refs/heads/").or(namesake)
        && bases::tip_of(fleet, local)?.is_some()
    {
        let is_stacked = namesake.is_none() && record.base.as_deref() != Some(local);
        (record.base, record.stacked_on) = (Some(local.to_owned()), is_stacked.then(|| start.clone()));
    }
    if fleet.git().args(["rev-list", "-1", &start, "--not", "--tags", "--remotes"]).run()?.is_empty() {
        record.published_start = Some(start.clone());
    }
    Ok((Some(start), record))
}

/// A folder that holds other things is not ignored whole: new files there would go unnoticed.
fn have_git_ignore(fleet: &Fleet, path: &Path) -> Result<()> {
    let Some(main) = &fleet.repo().main else { return Ok(()) };
    let Ok(rel) = path.strip_prefix(main) else { return Ok(()) };
    if Ignored::new(main, &fleet.repo().common).matches(rel, true) {
        return Ok(());
    }
    let only_worktrees = |folder: &&Path| {
        files::children(&main.join(folder)).is_ok_and(|all| all.iter().all(|it| it.join(".git").is_file()))
    };
    let line = literal_line(rel.parent().filter(only_worktrees).unwrap_or(rel));
    let file = fleet.repo().common.join("info/exclude");
    let append = || {
        std::fs::create_dir_all(fleet.repo().common.join("info"))?;
        let is_open_ended = std::fs::read(&file).is_ok_and(|text| !text.is_empty() && !text.ends_with(b"\n"));
        let text = [if is_open_ended { &b"\n"[..] } else { b"" }, &line, b"/\n"].concat();
        std::fs::File::options().append(true).create(true).open(&file)?.write_all(&text)
    };
    append().context(format_args!("cannot write {}", file.display()))
}
