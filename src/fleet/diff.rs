//! All of a worker's work against its base, committed or not.

use super::git::Draft;
use super::{Fleet, Worker, describe};
use crate::error::Result;
use crate::fleet::bases;
use crate::fleet::bases::Standing;
use crate::fleet::upstream::Upstream;
use crate::inherit::Record;
use crate::repo::{Git, ObjectId};
use crate::sys::files;
use serde::Serialize;
use std::path::{Path, PathBuf};

#[derive(Debug, Serialize)]
pub struct Diff {
    pub worker: String,
    pub base: String,
    /// The commit that the work is compared with.
    pub from: ObjectId,
    pub files: Vec<ChangedFile>,
    pub patch: String,
}

#[derive(Debug, Serialize)]
pub struct ChangedFile {
    #[serde(serialize_with = "describe::path")]
    pub path: PathBuf,
    /// Lines; `None` for a binary file.
    pub added: Option<u64>,
    pub deleted: Option<u64>,
}

/// Makes a `git diff` of the work with these options.
type GitDiff<'a> = &'a dyn Fn(&[&str]) -> Git;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Against {
    Base,
    /// The base together with its upstream.
    Upstream,
}

pub struct Differ<'a> {
    fleet: &'a Fleet<'a>,
    against: Against,
    /// Within the worktree. With none, all.
    paths: Vec<PathBuf>,
}

impl<'a> Differ<'a> {
    pub fn new(fleet: &'a Fleet<'a>) -> Self {
        Self { fleet, against: Against::Base, paths: Vec::new() }
    }

    pub fn against(self, against: Against) -> Self {
        Self { against, ..self }
    }

    pub fn only(self, paths: Vec<PathBuf>) -> Self {
        Self { paths, ..self }
    }

    /// The patch, with the options of `git diff`.
    pub fn patch(&self, worker: &Worker, options: &[&str]) -> Result<Vec<u8>> {
        self.compare(worker, |_, _, git_diff| git_diff(options).run())
    }

    pub fn diff(&self, worker: &Worker) -> Result<Diff> {
        self.compare(worker, |base, from, git_diff| {
            let entries = git_diff(&["--numstat", "-z", "--no-renames"]).paths()?;
            let file = |entry: &PathBuf| {
                let mut fields = files::bytes(entry).splitn(3, |&byte| byte == b'\t');
                let mut number = || str::from_utf8(fields.next()?).ok()?.parse().ok();
                let added = number();
                let deleted = number();
                Some(ChangedFile { added, deleted, path: files::path(fields.next()?).into() })
            };
            let patch = String::from_utf8_lossy(&git_diff(&["--patch"]).run()?).into_owned();
            let files = entries.iter().filter_map(file).collect();
            Ok(Diff { worker: worker.name.clone(), base, from: from.to_owned(), files, patch })
        })
    }

    /// A branch that has stopped ignoring an inherited folder may mean to add files there.
    pub(super) fn mention_left_out(&self, worker: &Worker) -> Result<()> {
        let roots = Record::read(&worker.worktree)?.unignored(self.fleet.repo(), &worker.worktree)?;
        if !roots.is_empty() {
            let listed = describe::listed(&roots);
            self.fleet.user().warn(&format!(
                "new files in these inherited paths are left out, until `git add -f` takes them:{listed}"
            ));
        }
        Ok(())
    }

    fn start(&self, worker: &Worker, standing: &Standing) -> Result<ObjectId> {
        if self.against == Against::Upstream {
            return bases::fork_past(
                self.fleet,
                standing,
                &Upstream::required(self.fleet, &standing.base)?.tips(worker),
            );
        }
        let from = bases::fork(self.fleet, standing)?;
        if let Some(upstream) = Upstream::of(self.fleet, &standing.base)?.filter(|_| standing.ahead > 0)
            && bases::fork_past(self.fleet, standing, &upstream.tips(worker))? != from
        {
            let name = upstream.name;
            let base = &standing.base;
            self.fleet
                .user()
                .note(&format!("this includes commits that {name} has and {base} lacks; --upstream leaves them out"));
        }
        Ok(from)
    }

    fn compare<T>(&self, worker: &Worker, read: impl FnOnce(String, &ObjectId, GitDiff) -> Result<T>) -> Result<T> {
        let checkout = worker.checkout()?;
        let standing = bases::standing(self.fleet, worker, None)?;
        let from = self.start(worker, &standing)?;
        let draft = Draft::of(&checkout)?.leaving_no_trace(&self.fleet.repo().common)?;
        let mut repositories = draft.uncommitted()?;
        repositories.retain(|path| checkout.path.join(path).join(".git").exists());
        if !repositories.is_empty() {
            self.fleet
                .user()
                .warn(&format!("work inside these repositories is not shown:{}", describe::listed(&repositories)));
        }
        self.mention_left_out(worker)?;
        let tree = draft.whole_tree()?;
        let git_diff = |options: &[&str]| {
            draft
                .git()
                .args(["diff-tree", "-r", "-M"])
                .args(options)
                .args([&from, &tree])
                .arg("--")
                .args(self.paths.iter().map(|path| Path::new(".").join(path)))
        };
        read(standing.base, &from, &git_diff)
    }
}
