//! Saves a worker's work under `refs/treeguard/saved/`, where it stays until the user deletes it.

use super::unsaved_work::UnsavedWork;
use crate::error::Result;
use crate::fleet::git::{self, Draft, commit_of};
use crate::fleet::{Fleet, Worker, describe};
use crate::repo::ObjectId;
use crate::repo::refs::SAVED;

/// A name for the refs that outlive the worker. The caller holds the lock of the worktree list.
fn name_for_remains(fleet: &Fleet, worker: &Worker) -> Result<String> {
    let stem = format!("{}-{}", describe::slug(&worker.name), jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"));
    let mut name = stem.clone();
    for number in 2.. {
        if !is_saved(fleet, &name)? {
            break;
        }
        name = format!("{stem}-{number}");
    }
    Ok(name)
}

fn is_saved(fleet: &Fleet, name: &str) -> Result<bool> {
    Ok(commit_of(fleet.git(), &format!("{SAVED}/{name}"))?.is_some())
}

/// Returns the refs. The first has the worker's commits, then one for what was staged and one for all the rest.
pub(super) fn save(fleet: &Fleet, worker: &Worker, unsaved_work: &UnsavedWork) -> Result<Vec<String>> {
    let name = name_for_remains(fleet, worker)?;
    let _busy = fleet.user().busy(&format!("saving the work of {}", worker.name));
    let (staged, whole) = match worker.checkout() {
        Ok(checkout) => {
            let draft = Draft::of(&checkout)?;
            // An index with conflicts has no tree; their sides are in commits already.
            (draft.git().arg("write-tree").id().ok(), Some(draft.whole_tree()?))
        }
        Err(_) if unsaved_work.uncommitted.is_empty() => (None, None),
        Err(_) => (worker.git().arg("write-tree").id().ok(), None),
    };
    let mut tip = commit_of(worker.git(), "HEAD")?;
    for (tree, what) in [(staged, "Staged"), (whole, "Uncommitted")] {
        let Some(tree) = tree else { continue };
        let is_new = |tip: &ObjectId| git::differences(fleet.git(), tip, &tree, &[]).map(|paths| !paths.is_empty());
        if tip.as_ref().map_or(Ok(true), is_new)? {
            let message = format!("{what} work of {}", worker.name);
            tip = Some(git::scratch_commit(fleet.git(), &tree, tip.as_ref(), &message)?);
        }
    }
    let mut refs = Vec::from_iter(tip.map(|tip| (format!("{SAVED}/{name}"), tip)));
    for (kind, commits) in [("stash", &unsaved_work.stashes), ("stray", &unsaved_work.strays)] {
        let numbered = (1..).zip(commits);
        refs.extend(numbered.map(|(number, commit)| (format!("{SAVED}/{name}.{kind}-{number}"), commit.clone())));
    }
    let orders: String = refs.iter().map(|(name, commit)| format!("create {name} {commit}\n")).collect();
    fleet.git().shielded().args(["update-ref", "--stdin"]).input(orders.as_bytes())?.run()?;
    Ok(refs.into_iter().map(|(name, _)| name).collect())
}
