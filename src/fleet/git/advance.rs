//! Moves a checkout to another commit, with its uncommitted changes, or leaves it as it was.
//!
//! `git merge` and `git reset` write the files first and can then fail on the ref. They also replace ignored files.
//! A move that is killed leaves its `Intent`, by which the next command finishes it or rolls it back.

use super::carried::Carried;
use super::intent::Intent;
use super::{Checkout, Draft, commit_of, differences, nul_separated};
use crate::error::{Context, Error, Result};
use crate::fleet::describe;
use crate::interrupt;
use crate::repo::git::GitError;
use crate::repo::{Git, ObjectId, RefName, Repo};
use crate::sys::files;
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

/// How long to wait for the index, which editors lock for a moment now and then.
const INDEX_TIMEOUT: Duration = Duration::from_secs(3);

impl Checkout {
    /// Refuses if uncommitted or ignored files would be overwritten on the way from `old` to `new`.
    /// An inherited file that nobody has changed is no loss.
    pub fn must_have_room(&self, old: &ObjectId, new: &ObjectId) -> Result<()> {
        self.must_have_room_but_for(&BTreeSet::new(), old, new)
    }

    fn must_have_room_but_for(&self, carried: &BTreeSet<PathBuf>, old: &ObjectId, new: &ObjectId) -> Result<()> {
        let changed = differences(self.git(), old, new, &["--ignore-submodules=all"])?;
        let mut uncommitted = Draft::of(self)?.uncommitted()?;
        uncommitted.retain(|path| !carried.contains(path));
        let changed_set: BTreeSet<&Path> = changed.iter().map(PathBuf::as_path).collect();
        let folders: BTreeSet<&Path> = changed.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        let clashes = |path: &PathBuf| {
            folders.contains(path.as_path()) || path.ancestors().any(|above| changed_set.contains(above))
        };
        let changed_here: BTreeSet<PathBuf> = uncommitted.into_iter().filter(clashes).collect();
        let mut obstacles = changed_here.clone();
        let deleted: BTreeSet<_> = differences(self.git(), old, new, &["--diff-filter=D"])?.into_iter().collect();
        for path in differences(self.git(), old, new, &["--diff-filter=AT", "--ignore-submodules=all"])? {
            obstacles.extend(self.untracked_at(&path, &deleted)?);
        }
        let inherited = self.inherited()?;
        let unchanged =
            inherited.unchanged(&self.path, obstacles.iter().filter(|path| !changed_here.contains(*path)))?;
        obstacles.retain(|path| !unchanged.contains(path));
        if obstacles.is_empty() {
            return Ok(());
        }
        let listed = describe::listed(&Vec::from_iter(obstacles));
        Err(Error::refusal(format!("uncommitted changes in {} are in the way:{listed}", self.path.display()))
            .hint("commit them, stash them or move them aside, and try again"))
    }

    /// What git would have to delete, and could not bring back, to make a file at `path`.
    fn untracked_at(&self, path: &Path, deleted: &BTreeSet<PathBuf>) -> Result<Vec<PathBuf>> {
        for prefix in files::prefixes(path) {
            match self.path.join(prefix).symlink_metadata() {
                Ok(found) if found.is_dir() => {}
                Ok(_) if !deleted.contains(prefix) => return self.untracked_under(prefix),
                _ => return Ok(Vec::new()),
            }
        }
        self.untracked_under(path)
    }

    fn untracked_under(&self, path: &Path) -> Result<Vec<PathBuf>> {
        self.git().args(["ls-files", "-z", "--others", "--"]).arg(path).paths()
    }

    /// Moves `reference`, which is checked out here, from `old` to `new`, and the index and files with it.
    pub fn advance(&self, reference: &RefName, old: &ObjectId, new: &ObjectId, reason: &str) -> Result<()> {
        self.must_be_settled()?;
        self.must_have_room(old, new)?;
        self.advance_with_intent(reference, old, new, reason)
    }

    /// As `advance`, and uncommitted changes to the files that it changes come along where they merge cleanly.
    pub fn advance_carrying(&self, reference: &RefName, old: &ObjectId, new: &ObjectId, reason: &str) -> Result<()> {
        self.must_be_settled()?;
        let Some(carried) = Carried::plan(self, old, new)? else { return self.advance(reference, old, new, reason) };
        self.must_have_room_but_for(&carried.paths, old, new)?;
        carried.around(new, || self.advance_with_intent(reference, old, new, reason))
    }

    fn advance_with_intent(&self, reference: &RefName, old: &ObjectId, new: &ObjectId, reason: &str) -> Result<()> {
        let intent = Intent::note(self, reference, old, new, reason)?;
        let (moved, is_whole) = match self.move_all(&intent) {
            Ok(()) => (Ok(()), true),
            Err(Failure { error, is_whole }) => (Err(error), is_whole),
        };
        if is_whole {
            intent.remove();
        }
        moved
    }

    fn move_all(&self, intent: &Intent) -> std::result::Result<(), Failure> {
        let reference = &intent.reference();
        let old = &intent.plan.old;
        let new = &intent.plan.new;
        let update = RefUpdate::prepare(self.git(), reference, old, new, &intent.plan.reason)?;
        // The update has locked `HEAD`, so this answer holds to the end.
        let checked_out = self.git().args(["symbolic-ref", "-q", "HEAD"]).answer()?;
        if checked_out.as_deref().unwrap_or("HEAD").as_bytes() != reference.as_bytes() {
            return Err(Error::refusal(format!("{} has just changed branches", self.path.display()))
                .hint("try again")
                .into());
        }
        self.read_tree(intent, old, new)?;
        let Err(error) = update.commit() else { return Ok(()) };
        Err(Failure { is_whole: self.read_tree(intent, new, old).is_ok(), error })
    }

    fn read_tree(&self, intent: &Intent, old: &ObjectId, new: &ObjectId) -> std::result::Result<(), Failure> {
        let lock = self.git_dir.join("index.lock");
        let deadline = Instant::now() + INDEX_TIMEOUT;
        loop {
            let git = || intent.lend_to(self.git().shielded());
            git()?.args(["update-index", "-q", "--refresh"]).output()?;
            let read = git()?.args(["read-tree", "-m", "-u", "--no-recurse-submodules", old, new]).run();
            let Err(error) = read else { return Ok(()) };
            if !error.caused_by::<GitError>().is_some_and(|complaint| complaint.names("index.lock")) {
                return Err(match self.undo(old, new).and_then(|()| self.must_have_room(old, new)) {
                    Ok(()) => error.hint("nothing was changed; mend that, and try again").into(),
                    Err(also) => {
                        let hint =
                            format!("some files could not be put back, which the next command tries again: {also}");
                        Failure { error: error.hint(hint), is_whole: false }
                    }
                });
            }
            if Instant::now() > deadline {
                let refusal = Error::refusal(format!("another git holds {}", lock.display()));
                return Err(refusal.hint("wait for it to end; if none is running, delete that file").into());
            }
            let _ = interrupt::pause();
        }
    }

    /// For a move whose command has died. Returns what became of it, unless there was nothing left to do.
    fn recover(&self, intent: &Intent) -> Result<Option<&'static str>> {
        let reference = &intent.reference();
        let old = &intent.plan.old;
        let new = &intent.plan.new;
        if !self.path.join(".git").exists() {
            return Ok(None);
        }
        intent.remove_its_locks();
        let checked_out = self.git().args(["symbolic-ref", "-q", "HEAD"]).answer()?;
        let is_checked_out = checked_out.as_deref().unwrap_or("HEAD").as_bytes() == reference.as_bytes();
        if !is_checked_out || commit_of(self.git(), "HEAD")?.as_ref() != Some(old) {
            return Ok(None);
        }
        let changed = differences(self.git(), old, new, &[])?;
        let unlike_new = ["diff-index", "--cached", "-z", "--name-only", "--no-renames", new, "--"];
        let unlike_new = BTreeSet::from_iter(self.git().args(unlike_new).paths()?);
        // Git writes the index once it has written all the files.
        if changed.iter().any(|path| unlike_new.contains(path)) {
            self.undo(old, new)?;
            return Ok(Some("rolled back"));
        }
        RefUpdate::prepare(self.git(), reference, old, new, &intent.plan.reason)?.commit()?;
        Ok(Some("finished"))
    }

    /// A failed `read-tree` leaves the index at `old`, and some files written. None of them held changes before.
    fn undo(&self, old: &ObjectId, new: &ObjectId) -> Result<()> {
        let draft = Draft::of(self)?;
        draft.git().args(["read-tree", new]).run()?;
        draft.git().args(["update-index", "-q", "--refresh"]).output()?;
        let paths = |git: Git, filter: &str| {
            git.args(["diff-files", "-z", "--name-only", filter]).paths().map(BTreeSet::from_iter)
        };
        // A file that is neither the old one nor the new one is somebody's edit of this very moment.
        let mut unlike_new = paths(draft.git(), "--diff-filter=MT")?;
        let unlike_old = paths(self.git(), "--diff-filter=MTD")?;
        let changed = |filter| differences(self.git(), old, new, &[filter, "--ignore-submodules=all"]);
        let added = changed("--diff-filter=A")?;
        let modified = changed("--diff-filter=MT")?;
        for path in added.iter().chain(modified.iter().filter(|path| unlike_old.contains(*path))) {
            if unlike_new.contains(path) && self.is_cut_short(path, new) {
                unlike_new.remove(path);
            }
        }
        for added in added.iter().filter(|path| !unlike_new.contains(*path)) {
            if std::fs::remove_file(self.path.join(added)).is_ok() {
                let folders = added.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
                let _ = folders.map(|folder| self.path.join(folder)).try_for_each(std::fs::remove_dir);
            }
        }
        let missing = |path: &PathBuf| self.path.join(path).symlink_metadata().is_err();
        let mut written = modified;
        written.retain(|path| !unlike_new.contains(path));
        written.extend(changed("--diff-filter=D")?.into_iter().filter(missing));
        written.retain(|path| unlike_old.contains(path));
        // They all go first, since a full disk may have room for the old files only without the new ones.
        for path in &written {
            let _ = std::fs::remove_file(self.path.join(path));
        }
        let input = nul_separated(&written);
        self.git().shielded().args(["checkout-index", "-f", "-u", "-z", "--stdin"]).input(&input)?.run().map(drop)
    }

    /// Whether a file is the start of what a commit has at its path, as a full disk or a kill leaves it.
    fn is_cut_short(&self, path: &Path, commit: &ObjectId) -> bool {
        let name = [commit.as_bytes(), b":", files::bytes(path)].concat();
        let Ok(whole) = self.git().args(["cat-file", "--filters"]).arg(files::path(&name)).run() else { return false };
        !self.path.join(path).is_symlink()
            && files::read_limited(&self.path.join(path), whole.len() as u64)
                .is_ok_and(|start| whole.starts_with(&start))
    }
}

/// Finishes or rolls back each move whose command has died. Returns a sentence for each.
pub fn recover(repo: &Repo) -> Vec<Result<String>> {
    let mut news = Vec::new();
    for intent in Intent::abandoned(repo) {
        let checkout = intent.checkout();
        let reason = &intent.plan.reason;
        let subject = format!("`{reason}` did not finish in {}", checkout.path.display());
        match checkout.recover(&intent) {
            Ok(outcome) => {
                news.extend(outcome.map(|outcome| Ok(format!("{subject}, and has now been {outcome}"))));
                intent.remove();
            }
            Err(error) => news.push(Err(error).context(format_args!("{subject}, and cannot be rolled back"))),
        }
    }
    news
}

struct Failure {
    error: Error,
    /// The checkout is as it was.
    is_whole: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, is_whole: true }
    }
}

/// A change of a ref whose locks are held and whose hooks have agreed. Dropping it changes nothing.
struct RefUpdate(Option<Child>);

impl RefUpdate {
    fn prepare(git: Git, reference: &RefName, old: &ObjectId, new: &ObjectId, reason: &str) -> Result<Self> {
        let mut command =
            git.shielded().args(["update-ref", "--create-reflog", "-m", reason, "--stdin"]).into_command();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut update = Self(Some(command.spawn().context("cannot run git")?));
        if update.order(&format!("start\nupdate {reference} {new} {old}\nprepare\n"), "prepare: ok") {
            return Ok(update);
        }
        Err(update.failure().into_refusal().hint("nothing was changed; try again"))
    }

    fn commit(mut self) -> Result<()> {
        if self.order("commit\n", "commit: ok") { Ok(()) } else { Err(self.failure()) }
    }

    fn order(&mut self, order: &str, expected: &str) -> bool {
        let Some(Child { stdin: Some(input), stdout: Some(output), .. }) = &mut self.0 else { return false };
        input.write_all(order.as_bytes()).is_ok()
            && BufReader::new(output).lines().map_while(|line| line.ok()).any(|line| line == expected)
    }

    fn failure(mut self) -> Error {
        let output = self.0.take().and_then(|child| child.wait_with_output().ok());
        output.map_or_else(|| Error::new("git failed"), |output| Git::failure(&output))
    }
}

impl Drop for RefUpdate {
    fn drop(&mut self) {
        // At the end of its input, git gives up a transaction that was not committed.
        self.0.take().map(Child::wait_with_output);
    }
}
