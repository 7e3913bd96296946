//! Moves main's uncommitted work into a new worker.
//!
//! Main changes only once the worker's copy is on disk, and its files are then put aside, not deleted. So at every
//! moment one of the two has all of the work.

use super::git::{Checkout, commit_of, nul_separated};
use super::removal::DAYS_KEPT;
use super::{Fleet, Worker, describe};
use crate::error::{Context, Error, Result};
use crate::policy::POLICY_FILE;
use crate::repo::{Git, Tracked};
use crate::sys::{RootedPath, copy, files, optional};
use crate::words::count;
use rustix::fs::RenameFlags;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

/// These take effect only in main.
const STAYING: [&str; 2] = [POLICY_FILE, ".worktreeinclude"];

pub struct Carry<'a> {
    fleet: &'a Fleet<'a>,
    main: Checkout,
    /// Sorted, so a folder comes before what is in it.
    paths: Vec<PathBuf>,
    /// For each staged path, its line for `update-index --index-info`.
    staged: BTreeMap<PathBuf, PathBuf>,
}

impl<'a> Carry<'a> {
    /// It changes nothing.
    pub fn plan(fleet: &'a Fleet<'a>) -> Result<Self> {
        let no_main = || Error::new("there is no main checkout to carry work from").hint("leave --carry out");
        let main =
            Checkout { path: fleet.repo().main.clone().ok_or_else(no_main)?, git_dir: fleet.repo().common.clone() };
        main.must_be_settled()?;
        if !main.git().args(["ls-files", "--unmerged"]).run()?.is_empty() {
            return Err(Error::refusal("the main checkout has conflicts").hint("resolve them first"));
        }
        let stays =
            |path: &PathBuf| STAYING.iter().any(|name| path == *name) || main.path.join(path).join(".git").exists();
        let (left, paths): (Vec<_>, Vec<_>) = main.uncommitted()?.into_iter().partition(stays);
        if !left.is_empty() {
            fleet.user().note(&format!("these stay in the main checkout:{}", describe::listed(&left)));
        }
        let options =
            ["diff-index", "--cached", "--ita-invisible-in-index", "--no-renames", "--no-abbrev", "-z", "HEAD", "--"];
        let line = |row: &[PathBuf]| {
            let words = Vec::from_iter(row.first()?.to_str()?.split(' '));
            let start = format!("{} {}\t", words.get(1)?, words.get(3)?);
            let path = row.get(1).filter(|path| paths.binary_search(path).is_ok())?;
            Some((path.clone(), files::path(&[start.as_bytes(), files::bytes(path)].concat()).to_owned()))
        };
        let staged = main.git().args(options).paths()?.chunks(2).filter_map(line).collect();
        Ok(Self { fleet, main, paths, staged })
    }

    /// Leaves main as it is.
    pub fn copy_to(&self, worker: &Worker) -> Result<()> {
        if commit_of(worker.git(), "HEAD")? != commit_of(self.main.git(), "HEAD")? {
            return Err(Error::refusal(format!("the branch of {} is not at main's commit", worker.name))
                .hint("choose another name; the main checkout is unchanged"));
        }
        let lines = nul_separated(&Vec::from_iter(self.staged.values().cloned()));
        worker.checkout()?.git().args(["update-index", "--replace", "-z", "--index-info"]).input(&lines)?.run()?;
        self.copy_files(&worker.worktree.path).context("cannot copy main's work, which is unchanged")
    }

    fn copy_files(&self, worktree: &Path) -> io::Result<()> {
        let (from, to) = (RootedPath::root(&self.main.path)?, RootedPath::root(worktree)?);
        for path in self.paths.iter().rev().filter(|path| is_a_file(&to.join(path))) {
            to.join(path).unlink()?;
            prune(&to, path);
        }
        for path in self.paths.iter().filter(|path| is_a_file(&from.join(path))) {
            crate::interrupt::check()?;
            to.join(path).parent().iter().try_for_each(|dir| dir.make_dirs(0o777))?;
            copy::over(&from.join(path), &to.join(path))?;
        }
        Ok(rustix::fs::syncfs(std::fs::File::open(worktree)?)?)
    }

    /// Call it after `copy_to`.
    pub fn clear_main(&self, worker: &Worker) -> Result<()> {
        if self.paths.is_empty() {
            self.fleet.user().note("the main checkout has no uncommitted work to carry");
            return Ok(());
        }
        let name = format!(
            "carried-{}-{}",
            describe::slug(&worker.name),
            copy::random_name().context("cannot name a folder")?
        );
        let aside = self.fleet.repo().kept_dir().join(name);
        let clear = || {
            let tracked = Tracked::of(&self.main.path)?;
            self.put_aside(worker, &aside).context("cannot put main's files aside")?;
            let known = Vec::from_iter(
                self.paths.iter().filter(|it| tracked.contains(it) || self.staged.contains_key(*it)).cloned(),
            );
            (!known.is_empty()).then(|| self.restore().input(&nul_separated(&known))?.run()).transpose()
        };
        clear().map_err(|error: Error| {
            error.hint(format!("{} has all the work, and main may still have some of it", worker.name))
        })?;
        let (files, kept) = (count(self.paths.len(), "file"), aside.display());
        self.fleet
            .user()
            .note(&format!("carried {files} to {}; main's stay for {DAYS_KEPT} days in {kept}", worker.name));
        Ok(())
    }

    fn restore(&self) -> Git {
        let git = self.main.git().shielded().args(["--literal-pathspecs", "-c", "core.hooksPath=/dev/null", "restore"]);
        git.args(["--source=HEAD", "--staged", "--worktree", "--pathspec-from-file=-", "--pathspec-file-nul"])
    }

    fn put_aside(&self, worker: &Worker, aside: &Path) -> io::Result<()> {
        std::fs::create_dir_all(aside)?;
        let (main, aside) = (RootedPath::root(&self.main.path)?, RootedPath::root(aside)?);
        let worktree = RootedPath::root(&worker.worktree.path)?;
        for path in self.paths.iter().filter(|path| is_a_file(&main.join(path))) {
            let (kept, copy) = (aside.join(path), worktree.join(path));
            kept.parent().iter().try_for_each(|dir| dir.make_dirs(0o700))?;
            copy::relocate(&main.join(path), &kept, RenameFlags::NOREPLACE)?;
            // An editor may have saved it again since it was copied.
            if kept.stat()?.is_file() && !kept.has_same_content(&copy) {
                copy::over(&kept, &copy)?;
            }
            prune(&main, path);
        }
        Ok(())
    }
}

/// Of any kind but a folder.
fn is_a_file(path: &RootedPath) -> bool {
    optional(path.stat()).is_ok_and(|found| found.is_some_and(|stat| !stat.is_dir()))
}

/// Removes the empty folders above a path, other than the one in which the person stands.
fn prune(top: &RootedPath, path: &Path) {
    let here = std::env::current_dir().unwrap_or_default();
    let above = path.ancestors().skip(1).filter(|dir| !files::bytes(dir).is_empty()).map(|dir| top.join(dir));
    above.take_while(|dir| dir.path() != here && dir.remove_dir().is_ok()).for_each(drop);
}
