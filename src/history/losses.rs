//! Tells whether a command destroyed work that git does not have, so that its agent can be told of `undo`.

use super::content::Content;
use super::objects;
use super::site::History;
use super::state::{Area, FileState, State};
use super::step::Step;
use crate::error::{Context, Result};
use crate::repo::Git;
use std::path::PathBuf;

/// Of a step's files, only so many are put to git, and none above this size.
const MOST_ASKED: (usize, u64) = (200, 4 << 20);

/// The files that it removed, emptied or set back to git's version, though no commit, index or stash has what they held.
/// `refs/stash` is among them if it dropped an entry and applied none.
pub fn of(history: &History, content: &Content, step: &Step) -> Result<Vec<PathBuf>> {
    let in_worktree = || step.real_changes().filter(|change| change.key.area() == Area::Worktree);
    let refs = step.real_changes().filter(|change| change.key.area() == Area::Ref);
    // A checkout replaces what its old commit has, and a new stash has what it took, in its third parent if untracked.
    let mut commits = Vec::from_iter(objects::head_before(history, &step.changes).commit_id().map(|id| id.to_string()));
    let tips = refs.clone().filter_map(|change| objects::named_by(&change.after).into_iter().next());
    commits
        .extend(tips.take(4).flat_map(|id| [id.to_string(), format!("{id}^3")]).chain(["HEAD".into(), String::new()]));

    let mut lost = Vec::new();
    let candidates = in_worktree().filter(|change| !change.is_lost() && !change.key.1.bytes().contains(&b'\n'));
    let candidates = candidates.filter_map(|change| Some((change, change.before.file()?)));
    // What was moved or appended to is still there.
    let candidates = candidates.filter(|(_, before)| before.stamp.size() > 0 && before.within.is_none());
    let candidates = Vec::from_iter(candidates.take(MOST_ASKED.0));
    let questions = candidates.iter().flat_map(|(change, _)| {
        commits.iter().flat_map(|commit| [commit.as_bytes(), b":", change.key.1.bytes(), b"\n"].concat())
    });
    let git = Git::at(&history.worktree.path).args(["cat-file", "--batch-check=%(objectname)"]);
    let answers = if candidates.is_empty() { String::new() } else { git.input(&Vec::from_iter(questions))?.line()? };
    let answers = Vec::from_iter(answers.lines());
    let states = candidates.iter().flat_map(|(change, before)| [Some(*before), change.after.file()]);
    let hashes = hash_all(history, content, &Vec::from_iter(states))?;
    for (((change, _), known), hashes) in candidates.iter().zip(answers.chunks(commits.len())).zip(hashes.chunks(2)) {
        let git_has = |hash: &Option<String>| hash.as_deref().is_some_and(|hash| known.contains(&hash));
        let is_wiped = change.after.file().is_none_or(|after| after.stamp.size() == 0 || git_has(&hashes[1]));
        lost.extend((is_wiped && !git_has(&hashes[0])).then(|| change.key.path().to_owned()));
    }
    let stash = refs.filter(|change| change.key.path() == "refs/stash" && in_worktree().next().is_none());
    let entries = |state: &State| objects::named_by(state).into_iter().collect::<std::collections::BTreeSet<_>>();
    lost.extend(stash.filter(|it| !entries(&it.before).is_subset(&entries(&it.after))).map(|it| it.key.shown()));
    Ok(lost)
}

/// The object that each would be. `None` where there is no content to be had.
fn hash_all(history: &History, content: &Content, states: &[Option<&FileState>]) -> Result<Vec<Option<String>>> {
    let scratch = tempfile::tempdir_in(history.store.path("").path()).context("cannot write the history")?;
    let write = |(at, file): (usize, &Option<&FileState>)| {
        let bytes = content.read(file.filter(|file| file.stamp.size() <= MOST_ASKED.1)?)?;
        let path = scratch.path().join(at.to_string());
        std::fs::write(&path, bytes).ok().map(|()| path)
    };
    let paths = Vec::from_iter(states.iter().enumerate().map(write));
    if paths.iter().all(Option::is_none) {
        return Ok(vec![None; paths.len()]);
    }
    let names = paths.iter().flatten();
    let mut ids = objects::git(history).args(["hash-object", "--no-filters", "--"]).args(names).ids()?.into_iter();
    Ok(paths.iter().map(|path| path.as_ref().and_then(|_| ids.next()).map(|id| id.to_string())).collect())
}
