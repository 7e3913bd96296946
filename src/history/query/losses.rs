//! Tells whether a command destroyed work that git does not have, so that its agent can be told of `undo`.

use super::finder::ContentFinder;
use crate::error::{Context, Result};
use crate::history::objects;
use crate::history::site::History;
use crate::history::state::{Area, FileState, PathState, Stamp};
use crate::history::step::{Change, Step};
use crate::repo::Git;
use crate::sys::Stat;
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;
use std::path::PathBuf;

/// Of a step's files, only so many are put to git, and none above this size.
const MOST_ASKED: usize = 200;
const LARGEST_ASKED: u64 = 4 << 20;

/// The files that it removed, emptied or set back to git's version, though no commit, index or stash has what they held.
/// Those that git ignores come last. `refs/stash` is among them if it dropped an entry and applied none.
pub fn of(finder: &ContentFinder, step: &Step) -> Result<Vec<PathBuf>> {
    let history = finder.history;
    let candidates = candidates(finder, step);
    let commits = commits_around(history, step);
    let mut questions = Vec::new();
    for (change, _) in &candidates {
        for commit in &commits {
            questions.extend([commit.as_bytes(), b":", change.key.1.bytes(), b"\n"].concat());
        }
    }
    let git = Git::at(&history.worktree.path).args(["cat-file", "--batch-check=%(objectname)"]);
    let answers = if candidates.is_empty() { String::new() } else { git.input(&questions)?.line()? };
    let answers = Vec::from_iter(answers.lines());
    let states = candidates.iter().flat_map(|(change, before)| [Some(*before), change.after.file()]);
    let ids = object_ids(finder, &Vec::from_iter(states))?;
    let mut lost = Vec::new();
    for (((change, _), known), ids) in candidates.iter().zip(answers.chunks(commits.len())).zip(ids.chunks(2)) {
        let [old, new] = [&ids[0], &ids[1]].map(|id| id.as_deref().filter(|id| known.contains(id)));
        let is_wiped = match change.after.file() {
            Some(after) if after.stamp.size() > 0 => {
                new.is_some_and(|id| id == known[0] || came_from_git(history, id, after))
            }
            _ => true,
        };
        if is_wiped && old.is_none() {
            lost.push(change.key.path().to_owned());
        }
    }
    let entries = |state: &PathState| BTreeSet::from_iter(objects::named_by(state));
    let drops_a_stash =
        |it: &&Change| it.key.path() == "refs/stash" && !entries(&it.before).is_subset(&entries(&it.after));
    if step.real_changes().all(|change| change.key.area() != Area::Worktree) {
        lost.extend(step.real_changes().find(drops_a_stash).map(|change| change.key.shown()));
    }
    Ok(lost)
}

/// The changes that replaced a content which is kept, and which the step has not merely moved.
fn candidates<'s>(finder: &ContentFinder, step: &'s Step) -> Vec<(&'s Change, &'s FileState)> {
    let in_worktree = || step.real_changes().filter(|change| change.key.area() == Area::Worktree);
    let left = FxHashSet::from_iter(in_worktree().filter_map(|change| Some(change.after.file()?.stamp)));
    let mut all = Vec::from_iter(in_worktree().filter_map(|change| Some((change, change.before.file()?))));
    all.sort_by_key(|(change, _)| (change.ignored, &change.key));
    // What the step made on its way is not the work that it found.
    let first =
        |change: &Change| in_worktree().find(|it| it.key == change.key).is_some_and(|it| it.time == change.time);
    let may_be_lost = |(change, before): &(&Change, &FileState)| {
        before.stamp.size() > 0
            && !left.contains(&before.stamp)
            && !change.key.1.bytes().contains(&b'\n')
            && finder.find(before).is_some()
    };
    all.into_iter().filter(may_be_lost).take(MOST_ASKED).filter(|(change, _)| first(change)).collect()
}

/// The commit that was checked out before the step comes first, and the index, which has no name, last.
fn commits_around(history: &History, step: &Step) -> Vec<String> {
    let before = step.heads.as_ref().map_or_else(|| history.head(), |heads| heads.before.clone());
    let mut commits = vec![before.commit_id().map_or("HEAD".into(), |id| id.to_string())];
    let refs = step.real_changes().filter(|change| change.key.area() == Area::Ref);
    for tip in refs.filter_map(|change| objects::named_by(&change.after).into_iter().next()).take(4) {
        // A new stash has what it took, in its third parent if that was untracked.
        commits.extend([tip.to_string(), format!("{tip}^3")]);
    }
    commits.extend(["HEAD".into(), String::new()]);
    commits
}

/// Otherwise git took the object from the file, as when a command formats a file and commits it.
fn came_from_git(history: &History, id: &str, file: &FileState) -> bool {
    let loose = history.repo.common.join("objects").join(&id[..2]).join(&id[2..]);
    !Stat::of_path(&loose).is_ok_and(|stat| Stamp::of(&stat).time() >= file.stamp.time())
}

/// The object that each would be. `None` where there is no content to be had.
fn object_ids(finder: &ContentFinder, states: &[Option<&FileState>]) -> Result<Vec<Option<String>>> {
    let scratch = tempfile::tempdir_in(finder.history.store.path("").path()).context("cannot write the history")?;
    let write = |(at, file): (usize, &Option<&FileState>)| {
        let bytes = finder.bytes(file.filter(|file| file.stamp.size() <= LARGEST_ASKED)?)?;
        let path = scratch.path().join(at.to_string());
        std::fs::write(&path, bytes).ok().map(|()| path)
    };
    let paths = Vec::from_iter(states.iter().enumerate().map(write));
    if paths.iter().all(Option::is_none) {
        return Ok(vec![None; paths.len()]);
    }
    let hash = objects::git(finder.history).args(["hash-object", "--no-filters", "--"]).args(paths.iter().flatten());
    let mut ids = hash.ids()?.into_iter();
    Ok(paths.iter().map(|path| path.as_ref().and_then(|_| ids.next()).map(|id| id.to_string())).collect())
}
