//! Which branches are the worker's own.
//!
//! The journal maps a branch to `granted` if it was checked out from outside, and otherwise to the value
//! that the worker last gave it. Its key `HEAD` names the `HEAD` file that was last written inside.

use super::locks::mark_of;
use crate::concurrency::Cache;
use crate::error::{Context, Result};
use crate::policy::refs::OwnPatterns;
use crate::repo::refs::{self, Refs};
use crate::repo::reftable::{LIST, Stack};
use crate::repo::{RefName, Repo};
use crate::sys::ReadPath;
use crate::view::layer::{Journal, Layer};
use parking_lot::RwLock;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const GRANTED: &[u8] = b"granted";
const HEAD: &[u8] = b"HEAD";
/// Stands for whichever `HEAD` file an undo is about to make.
const ANY_HEAD: &[u8] = b"undo";

pub struct Branches {
    /// The worktree's own git folder.
    own: ReadPath,
    /// The git folder of the main checkout, and those of the other linked worktrees.
    main: Option<PathBuf>,
    others: RwLock<Arc<[PathBuf]>>,
    /// Those of the worktrees that the worker made.
    made: RwLock<Arc<[PathBuf]>>,
    /// The guard is the main checkout's own, where the agent acts for the person.
    is_main: bool,
    patterns: OwnPatterns,
    /// Those that the worker has just deleted. Git removes their settings next.
    deleted: Cache<RefName, ()>,
    layer: Arc<Layer>,
    refs: Arc<Refs>,
}

impl Branches {
    pub fn new(repo: &Repo, own: ReadPath, patterns: &[String], layer: Arc<Layer>, refs: Arc<Refs>) -> Result<Self> {
        let patterns = OwnPatterns::new(patterns).context("`own` has a line that is no pattern")?;
        let is_main = own.path() == repo.common;
        let main = (!repo.bare && !is_main).then(|| repo.common.clone());
        let deleted = Cache::new(256);
        Ok(Self {
            own,
            main,
            is_main,
            others: RwLock::default(),
            made: RwLock::default(),
            patterns,
            deleted,
            layer,
            refs,
        })
    }

    pub fn set_other_checkouts(&self, git_dirs: Vec<PathBuf>) {
        *self.others.write() = git_dirs.into();
    }

    pub fn set_made_checkouts(&self, git_dirs: Vec<PathBuf>) {
        *self.made.write() = git_dirs.into();
    }

    /// Whether it is the worker's own, or is not there yet. Where that cannot be found out, it is not.
    pub fn may_move(&self, branch: &RefName) -> bool {
        let may = || io::Result::Ok(self.has_claim(branch)? || self.refs.value(branch)?.is_empty());
        let is_free = self.is_main || (self.patterns.grant(branch) != Some(false) && may().unwrap_or(false));
        is_free && !self.is_used_elsewhere(branch)
    }

    /// What the `own` setting says of it.
    pub fn grant(&self, branch: &RefName) -> Option<bool> {
        self.patterns.grant(branch)
    }

    /// Whether its `branch.*` settings are the worker's to write.
    pub fn may_configure(&self, branch: &RefName) -> bool {
        self.is_own(branch).unwrap_or(false) || (self.deleted.get(branch).is_some() && self.may_move(branch))
    }

    /// Whether it was the worker's at some time, whoever has moved it since.
    pub fn ever_claimed(&self, branch: &RefName) -> bool {
        self.patterns.grant(branch).unwrap_or_else(|| self.journal().contains(branch.as_bytes()))
    }

    pub fn is_own(&self, branch: &RefName) -> io::Result<bool> {
        Ok(self.has_claim(branch)? && !self.is_used_elsewhere(branch))
    }

    fn has_claim(&self, branch: &RefName) -> io::Result<bool> {
        if let Some(granted) = self.patterns.grant(branch) {
            return Ok(granted);
        }
        if self.checked_out_from_outside()?.contains(branch) {
            return Ok(true);
        }
        let Some(noted) = self.journal().get(branch.as_bytes()) else { return Ok(false) };
        // While it is checked out in one of the worker's worktrees, a commit from outside is one made there.
        let is_checked_out = || {
            let made = self.made.read().clone();
            let own = self.own.path();
            made.iter().chain([&own]).any(|git_dir| refs::head_branch(git_dir).as_ref() == Some(branch))
        };
        Ok(noted == GRANTED || lists(&noted, &self.refs.value(branch)?) || is_checked_out())
    }

    pub fn is_used_elsewhere(&self, branch: &RefName) -> bool {
        let others = self.others.read().clone();
        others.iter().chain(&self.main).any(|git_dir| refs::uses_branch(git_dir, branch))
    }

    /// Git replaces `HEAD` whenever it changes it, so a file that the journal does not know came from outside.
    fn checked_out_from_outside(&self) -> io::Result<Vec<RefName>> {
        let mark = self.head_mark()?;
        let is_known = self.journal().get(HEAD).is_some_and(|known| known == ANY_HEAD || lists(&known, &mark));
        Ok(if is_known { Vec::new() } else { refs::branches_in_use(&self.own.path()) })
    }

    /// Makes a grant last beyond the next checkout.
    pub fn note_outside_checkout(&self) -> io::Result<()> {
        let mark = self.head_mark()?;
        let granted = self.checked_out_from_outside()?;
        for branch in &granted {
            self.journal().set(branch.as_bytes(), GRANTED)?;
        }
        if granted.is_empty() { Ok(()) } else { self.journal().set(HEAD, &mark) }
    }

    /// Called before `next` becomes `HEAD`, or the list of the reftables that hold it.
    /// Both files are noted, since the rename may yet fail.
    pub fn note_inside_checkout(&self, next: &ReadPath) -> io::Result<()> {
        self.note_outside_checkout()?;
        let (value, mark) = next_head(&self.own.path(), next)?;
        self.note_entering(&value)?;
        self.journal().set(HEAD, &[self.head_mark()?, mark].join(&b'\n'))
    }

    /// Runs a checkout of `head` that is made outside on the worker's behalf, and so must grant no branch.
    pub fn check_out_as_inside(&self, head: &[u8], check_out: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        self.note_outside_checkout()?;
        self.note_entering(head)?;
        self.journal().set(HEAD, ANY_HEAD)?;
        let done = check_out();
        self.journal().set(HEAD, &self.head_mark()?).and(done)
    }

    /// As `note_inside_checkout`, for a worktree that the worker made, where no checkout grants a branch.
    pub fn note_made_checkout(&self, git_dir: &Path, next: &ReadPath) -> io::Result<()> {
        self.note_entering(&next_head(git_dir, next)?.0)
    }

    /// A branch that someone else has moved does not become the worker's again by being checked out.
    fn note_entering(&self, head: &[u8]) -> io::Result<()> {
        match head.trim_ascii().strip_prefix(b"ref: refs/heads/").map(RefName::branch) {
            Some(branch) if !self.has_claim(&branch)? => self.journal().remove(branch.as_bytes()),
            _ => Ok(()),
        }
    }

    /// Called once `HEAD.lock` has gone: the inode of the old `HEAD` may now be used again.
    pub fn settle_head(&self) -> io::Result<()> {
        self.note_outside_checkout()?;
        self.journal().set(HEAD, &self.head_mark()?)
    }

    /// Called before the worker writes a branch or its lock.
    pub fn note_new(&self, branch: &RefName) -> io::Result<()> {
        self.note_outside_checkout()?;
        let is_new = !self.journal().contains(branch.as_bytes()) && self.refs.value(branch)?.is_empty();
        if is_new { self.journal().set(branch.as_bytes(), b"") } else { Ok(()) }
    }

    /// Called before `next` becomes the branch. Both values are noted, since the guard may die before it notes the move.
    pub fn note_moving(&self, branch: &RefName, next: &[u8]) -> io::Result<()> {
        if !self.is_made_here(branch) {
            return Ok(());
        }
        let now = self.refs.value(branch)?;
        self.journal().set(branch.as_bytes(), &[&now, next.trim_ascii()].join(&b'\n'))
    }

    pub fn note_moved(&self, branch: &RefName) -> io::Result<()> {
        self.note_value(branch, &self.refs.value(branch)?)
    }

    pub fn note_value(&self, branch: &RefName, value: &[u8]) -> io::Result<()> {
        if self.is_made_here(branch) { self.journal().set(branch.as_bytes(), value) } else { Ok(()) }
    }

    /// Whoever makes a deleted branch again owns the new one.
    pub fn forget_if_deleted(&self, branch: &RefName) -> io::Result<()> {
        if !self.refs.value(branch)?.is_empty() {
            return Ok(());
        }
        self.deleted.insert(branch.clone(), ());
        self.journal().remove(branch.as_bytes())
    }

    fn is_made_here(&self, branch: &RefName) -> bool {
        self.journal().get(branch.as_bytes()).is_some_and(|noted| noted != GRANTED)
    }

    fn head_mark(&self) -> io::Result<Vec<u8>> {
        if self.own.join(LIST).exists() {
            Ok(head_in(&Stack::read(&self.own.path())?).1)
        } else {
            mark_of(&self.own.join("HEAD"))
        }
    }

    fn journal(&self) -> &Journal {
        &self.layer.branches
    }
}

/// Whether a note, which has one value to a line, has this one.
fn lists(note: &[u8], value: &[u8]) -> bool {
    note.split(|&byte| byte == b'\n').any(|noted| noted == value)
}

/// The value and the mark that `HEAD` has once `next` is in its place.
fn next_head(git_dir: &Path, next: &ReadPath) -> io::Result<(Vec<u8>, Vec<u8>)> {
    Ok(if next.path().parent().is_some_and(|dir| dir.ends_with("reftable")) {
        head_in(&Stack::listed(git_dir, &next.read()?)?)
    } else {
        (next.read()?, mark_of(next)?)
    })
}

/// The value of `HEAD` in a reftable stack, and what tells it from the next: the transaction that wrote it.
fn head_in(stack: &Stack) -> (Vec<u8>, Vec<u8>) {
    let head = RefName::new("HEAD");
    (stack.value(&head), format!("table:{}", stack.record(&head).map_or(0, |record| record.index)).into())
}
