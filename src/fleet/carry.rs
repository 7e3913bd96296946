//! Moves main's uncommitted work into a new worker.
//!
//! Main changes only once the worker's copy is on disk, and in its history. So at every moment one of the two has all of
//! the work.

use super::git::{Checkout, commit_of, nul_separated};
use super::{Fleet, Worker, describe};
use crate::error::{Context, Error, Result};
use crate::guard::HistoryClient;
use crate::history::{Area, Key, PathState};
use crate::policy::POLICY_FILE;
use crate::repo::Tracked;
use crate::sys::{RootedPath, copy, files, optional};
use crate::words::count;
use rustix::fs::RenameFlags;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

/// These take effect only in main.
const STAYING: [&str; 2] = [POLICY_FILE, ".worktreeinclude"];

/// The label of its step in the worker's history.
pub(super) const STEP: &str = "treeguard new --carry";

pub struct Carry<'a> {
    fleet: &'a Fleet<'a>,
    main: Checkout,
    /// Sorted, so a folder comes before what is in it.
    paths: Vec<PathBuf>,
    /// For each staged path, its line for `update-index --index-info`.
    staged: BTreeMap<PathBuf, PathBuf>,
    /// Those that main keeps too, since it would else no longer ignore some file.
    needed: BTreeSet<PathBuf>,
    /// Of main's files, from before they were copied.
    stamps: BTreeMap<PathBuf, u64>,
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
        let all = main.uncommitted()?;
        let top = RootedPath::root(&main.path).context("cannot open the main checkout")?;
        let is_a_repository = |path: &PathBuf| main.path.join(path).join(".git").exists();
        let has_a_submodule = all.iter().any(|path| is_a_repository(path) && !files::bytes(path).ends_with(b"/"));
        let stays = |path: &PathBuf| {
            STAYING.iter().any(|name| path == *name)
                || is_a_repository(path)
                || (has_a_submodule && path == ".gitmodules")
        };
        let (left, paths): (Vec<_>, Vec<_>) = all.iter().cloned().partition(stays);
        if let Some(obstacle) = paths.iter().find_map(|path| in_the_way(&top, path, &paths)) {
            return Err(Error::refusal(format!(
                "{} would stay in main, where a tracked file has to come back",
                obstacle.display()
            ))
            .hint("move it elsewhere first; nothing was changed"));
        }
        if !left.is_empty() {
            fleet.user().note(&format!(
                "settings and inner repositories are not carried, so these stay in the main checkout:{}",
                describe::listed(&left)
            ));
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
        let stamp =
            |path: &PathBuf| Some((path.clone(), top.join(path).stat().ok().filter(|it| !it.is_dir())?.stamp()));
        let stamps = paths.iter().filter_map(stamp).collect();
        let needed = needed_ignore_files(&main, &paths)?;
        Ok(Self { fleet, main, paths, staged, needed, stamps })
    }

    /// Leaves main as it is.
    pub fn copy_to(&self, worker: &Worker) -> Result<()> {
        if commit_of(worker.git(), "HEAD")? != commit_of(self.main.git(), "HEAD")? {
            return Err(Error::refusal(format!("the branch of {} is not at main's commit", worker.name))
                .hint("choose another name; the main checkout is unchanged"));
        }
        let keys = self.paths.iter().map(|path| Key::new(Area::Worktree, path)).chain([Key::own_index()]);
        HistoryClient::open(self.fleet.repo(), &worker.worktree)?.record(STEP, keys, || self.copy(worker))
    }

    fn copy(&self, worker: &Worker) -> Result<()> {
        let lines = nul_separated(&Vec::from_iter(self.staged.values().cloned()));
        worker.checkout()?.git().args(["update-index", "--replace", "-z", "--index-info"]).input(&lines)?.run()?;
        self.copy_files(&worker.worktree.path).context("cannot copy main's work, which is unchanged")?;
        let intended = self.main.git().args(["diff-files", "--diff-filter=A", "--name-only", "-z"]).run()?;
        let add = ["add", "-fN", "--pathspec-from-file=-", "--pathspec-file-nul"];
        let intended = Vec::from_iter(
            self.paths
                .iter()
                .filter(|path| intended.split(|&byte| byte == 0).any(|it| it == files::bytes(path)))
                .cloned(),
        );
        (!intended.is_empty())
            .then(|| worker.checkout()?.git().args(add).input(&nul_separated(&intended))?.run())
            .transpose()
            .map(drop)
    }

    fn copy_files(&self, worktree: &Path) -> io::Result<()> {
        let from = RootedPath::root(&self.main.path)?;
        let to = RootedPath::root(worktree)?;
        for path in self.paths.iter().rev().filter(|path| is_a_file(&to.join(path))) {
            to.join(path).unlink()?;
            prune(&to, path);
        }
        for path in self.paths.iter().filter(|path| is_a_file(&from.join(path))) {
            crate::interrupt::check()?;
            if let Some(dir) = to.join(path).parent() {
                dir.make_dirs(0o777)?;
            }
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
        let has_it_all = format!("{} has all the work, and main still has some of it", worker.name);
        let stuck = self.clear(worker).map_err(|error| error.hint(&has_it_all))?;
        if !stuck.is_empty() {
            return Err(
                Error::new(format!("cannot move these out of main:{}", describe::listed(&stuck))).hint(has_it_all)
            );
        }
        for file in &self.needed {
            self.fleet
                .user()
                .note(&format!("main keeps its {} too, since it has files that only that ignores", file.display()));
        }
        self.fleet.user().note(&format!("carried {} to {}", count(self.paths.len(), "file"), worker.name));
        Ok(())
    }

    /// Returns the paths that could not be removed. Those stay as they are.
    fn clear(&self, worker: &Worker) -> Result<Vec<PathBuf>> {
        let tracked = Tracked::of(&self.main.path)?;
        let root = |path: &Path| RootedPath::root(path).context(format_args!("cannot open {}", path.display()));
        let main = &root(&self.main.path)?;
        let worktree = root(&worker.worktree.path)?;
        let going = self.paths.iter().filter(|path| !self.needed.contains(*path));
        let is_stuck = |path: &&PathBuf| is_a_file(&main.join(path)) && self.remove(path, main, &worktree).is_err();
        let mut stuck = Vec::from_iter(going.clone().filter(is_stuck).cloned());
        // Git would delete whatever stands in a file's way.
        let known = going.filter(|path| tracked.contains(path) || self.staged.contains_key(*path)).cloned();
        let (free, taken): (Vec<_>, Vec<_>) =
            known.partition(|path| !is_a_file(&main.join(path)) && in_the_way(main, path, &[]).is_none());
        stuck.extend(taken);
        stuck.sort();
        stuck.dedup();
        if !free.is_empty() {
            let git = self.main.git().shielded().without_hooks().arg("restore");
            let git =
                git.args(["--source=HEAD", "--staged", "--worktree", "--pathspec-from-file=-", "--pathspec-file-nul"]);
            git.input(&nul_separated(&free))?.run()?;
        }
        Ok(stuck)
    }

    /// An editor may save the file again at any moment. So it is renamed first, and copied again if it has changed.
    fn remove(&self, path: &Path, main: &RootedPath, worktree: &RootedPath) -> io::Result<()> {
        let file = main.join(path);
        let aside = main.join(path.with_file_name(format!(".treeguard-{}", copy::random_name()?)));
        let before = file.stat()?;
        file.rename(&aside, RenameFlags::NOREPLACE)?;
        let catch_up = || {
            let is_as_copied = self.stamps.get(path) == Some(&before.stamp())
                && PathState::of(Some(&before)) == PathState::of(Some(&aside.stat()?));
            if is_as_copied { Ok(()) } else { copy::over(&aside, &worktree.join(path)) }
        };
        catch_up().inspect_err(|_| drop(aside.rename(&file, RenameFlags::NOREPLACE)))?;
        aside.unlink()?;
        prune(main, path);
        Ok(())
    }
}

/// A file above `path`, or beneath it, other than those that are `going`.
fn in_the_way(top: &RootedPath, path: &Path, going: &[PathBuf]) -> Option<PathBuf> {
    let stays = |rel: &Path| is_a_file(&top.join(rel)) && going.binary_search_by(|it| it.as_path().cmp(rel)).is_err();
    let mut waiting = Vec::from_iter(path.ancestors().skip(1).find(|dir| stays(dir)).map(Path::to_owned));
    let inside =
        |dir: &Path| Vec::from_iter(top.join(dir).list().unwrap_or_default().iter().map(|it| dir.join(&it.name)));
    waiting.extend(top.join(path).is_dir().then(|| inside(path)).into_iter().flatten());
    while let Some(next) = waiting.pop() {
        if stays(&next) {
            return Some(next);
        }
        waiting.extend(top.join(&next).is_dir().then(|| inside(&next)).into_iter().flatten());
    }
    None
}

/// The `.gitignore` files among `paths` in which an uncommitted line ignores something.
fn needed_ignore_files(main: &Checkout, paths: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
    let committed = |file: &PathBuf| {
        let name = [b"HEAD:", files::bytes(file)].concat();
        (file.clone(), main.git().args(["cat-file", "blob"]).arg(files::path(&name)).run().unwrap_or_default())
    };
    let before = BTreeMap::from_iter(paths.iter().filter(|path| path.ends_with(".gitignore")).map(committed));
    let list =
        || main.git().args(["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]).paths();
    let Some(ignored) = (!before.is_empty()).then(list).transpose()?.filter(|list| !list.is_empty()) else {
        return Ok(BTreeSet::new());
    };
    // Each row has the file, the line's number, the pattern, and the path.
    let check = main.git().args(["--no-literal-pathspecs", "check-ignore", "--verbose", "-z", "--stdin"]);
    let rows =
        check.input(&nul_separated(&Vec::from_iter(ignored.iter().map(|path| Path::new(".").join(path)))))?.paths()?;
    let is_new = |row: &&[PathBuf]| {
        let has =
            |text: &Vec<u8>| text.split(|&byte| byte == b'\n').any(|line| line.trim_ascii() == files::bytes(&row[2]));
        before.get(&row[0]).is_some_and(|text| !has(text))
    };
    Ok(rows.chunks_exact(4).filter(is_new).map(|row| row[0].clone()).collect())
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
