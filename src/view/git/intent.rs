//! What a process that touches `.git` is up to, where the call alone does not tell.

use crate::concurrency::Cache;
use crate::policy::GitPart;
use crate::repo::git::place_of_command;
use crate::sys::files;
use crate::sys::process::{self, Process};
use crate::view::route::Route;
use std::path::Path;
use std::sync::Arc;

/// Git's commands that lock the index only to refresh it, and do without if they cannot.
const ONLY_LOOK: [&[u8]; 3] = [b"status", b"diff", b"describe"];

/// Git's command and what follows it. Empty for any other program.
fn git_command(pid: u32) -> Vec<Vec<u8>> {
    let mut words = process::arguments(pid);
    let is_git = words.first().is_some_and(|program| files::path(program).ends_with("git"));
    match place_of_command(words.iter().skip(1).map(Vec::as_slice)) {
        Some(place) if is_git => words.split_off(place + 1),
        _ => Vec::new(),
    }
}

/// Whether a process that locks an index means no more than to look. Prompts and editors all try that.
pub fn only_looks(pid: u32) -> bool {
    git_command(pid).split_first().is_none_or(|(command, rest)| {
        ONLY_LOOK.contains(&&command[..])
            || (command == b"update-index" && rest.iter().any(|it| it.ends_with(b"refresh")))
    })
}

/// Whether it is a `git add` that was neither forced nor given a path at or in `root`.
pub fn adds_unasked(pid: u32, root: &Path) -> bool {
    let names_it = |word: &[u8]| files::path(word).iter().any(|name| Some(name) == root.file_name());
    let is_meant = |word: &Vec<u8>| word == b"-f" || word == b"--force" || names_it(word);
    git_command(pid)
        .split_first()
        .is_some_and(|(command, rest)| (command == b"add" || command == b"stage") && !rest.iter().any(is_meant))
}

pub fn is_fetching(pid: u32) -> bool {
    git_command(pid).first().is_some_and(|command| command == b"fetch")
}

/// The programs other than git that have listed a whole git folder, as `rm -rf .git` does first.
pub struct RecursiveRemovals(Cache<u32, Arc<Process>>);

impl Default for RecursiveRemovals {
    fn default() -> Self {
        Self(Cache::new(32))
    }
}

impl RecursiveRemovals {
    pub fn note_listing(&self, thread: u32, dir: &Route) {
        if dir.git_part() == Some(GitPart::Frame)
            && matches!(files::bytes(&dir.rel), b"" | b"worktrees")
            && let Some(process) = Process::of_thread(thread).filter(|it| it.name().is_some_and(|name| name != "git"))
        {
            self.0.insert(process.pid, process.into());
        }
    }

    /// Whether this removal is part of such a sweep, and would lose something. Libraries for git list those folders
    /// too, and then rightly remove a file such as `MERGE_HEAD`.
    pub fn would_lose(&self, pid: u32, route: &Route) -> bool {
        let top = route.rel.iter().next().map_or(&b""[..], files::bytes);
        let is_store = matches!(top, b"index" | b"logs" | b"modules" | b"reftable" | b"hooks" | b"info");
        (is_store || top.starts_with(b"sharedindex.")) && self.0.get(&pid).is_some_and(|it| it.name().is_some())
    }
}
