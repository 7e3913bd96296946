//! The step of a removal. It takes into the worker's history all that the worktree holds and git does not.

use super::unsaved_work::UnsavedWork;
use crate::error::{Context, Result};
use crate::fleet::describe::some;
use crate::fleet::{Fleet, Worker};
use crate::guard::HistoryClient;
use crate::history::query::{all_steps, last_seen, whole_worktree};
use crate::history::record::{ContentLoss, OwnStep};
use crate::history::{Area, History, Key, Kind, PathState, objects};
use crate::inherit::Record;
use crate::repo::Git;
use crate::repo::generated::Generated;
use crate::sys::{files, sqlite};
use crate::view::private::{self, PrivateChange};
use crate::words::count;
use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

/// Git makes these anew with a worktree's own git folder. The last two lead to files that stay.
const MADE_AGAIN: [&str; 9] =
    ["HEAD", "gitdir", "commondir", "logs", "reftable", "locked", "index.lock", "treeguard", "git-crypt"];

/// Returns a few words for each kind of thing that it has kept, other than the work that `save` saves too.
pub(super) fn keep(fleet: &Fleet, worker: &Worker, unsaved_work: &UnsavedWork) -> Result<Vec<String>> {
    let _busy = fleet.user().busy(&format!("keeping the ignored files of {}", worker.name));
    let history_client = HistoryClient::open(fleet.repo(), &worker.worktree)?;
    history_client.roll_back()?;
    history_client.settle(&[])?;
    let history = history_client.history();
    let record = Record::read(&worker.worktree)?;
    let changes = private::changes(&worker.worktree, &record)?;
    let inherited = inherited_to_keep(fleet, worker, &record, &changes);

    let mut keys = in_git_folder(history, !unsaved_work.repositories.is_empty());
    let mut by_hand = Vec::new();
    if worker.is_present() {
        let in_dependencies = seen_in_dependencies(history)?;
        let is_its_own = |key: &&Key| history.look(key).file().is_some() && !record.covers(key.path());
        by_hand.extend(in_dependencies.iter().filter(is_its_own).map(Key::shown));
        keys.extend(in_dependencies);
        keys.extend(empty_folders(history)?);
        // Uncommitted files too: a filter or a line-ending rule may have changed them on their way into the ref.
        let kept = [&unsaved_work.uncommitted, &unsaved_work.ignored, &unsaved_work.repositories, &inherited]
            .into_iter()
            .flatten();
        let deleted = changes.iter().filter(|change| change.deleted && !change.in_layer).map(|change| &change.path);
        for path in kept.chain(deleted) {
            keys.extend(without_generated(history, Key::new(Area::Worktree, &files::normalize(path))));
        }
    }
    objects::note_head(history)?;
    let mut step =
        OwnStep::begin(history, Kind::Removal, "treeguard remove".into()).context("cannot write the history")?;
    let taken = take(&mut step, history, keys, worker.is_present());
    step.finish().and(taken).context(format_args!("cannot keep the files of {}", worker.name))?;

    let in_layer = changes.iter().filter(|change| !change.deleted && change.in_layer).count();
    let lists = [
        (&inherited, "inherited path"),
        (&unsaved_work.ignored, "ignored path"),
        (&by_hand, "dependency file"),
        (&unsaved_work.repositories, "inner checkout"),
    ];
    let mut contents =
        Vec::from_iter(lists.iter().filter(|(list, _)| !list.is_empty()).map(|(list, noun)| some(list, noun)));
    if in_layer > 0 {
        contents.push(count(in_layer, "private change"));
    }
    Ok(contents)
}

fn take(step: &mut OwnStep, history: &History, keys: BTreeSet<Key>, is_whole: bool) -> io::Result<()> {
    let with_folders =
        BTreeSet::from_iter(keys.into_iter().flat_map(|key| std::iter::successors(Some(key), Key::parent)));
    let (mut there, deleted): (Vec<_>, Vec<_>) =
        with_folders.into_iter().partition(|key| history.look(key) != PathState::Absent);
    step.keep(there.iter().cloned(), ContentLoss::Unlink)?;
    for key in &deleted {
        step.recording().witness(key);
    }
    if is_whole {
        step.keep([whole_worktree()], ContentLoss::Overwrite)?;
        there.push(whole_worktree());
    }
    for key in there.iter().filter(|key| **key != Key::in_own_git_dir("")) {
        step.recording().after(key, Some(PathState::Absent));
    }
    Ok(())
}

/// What the steps changed there and that was no large install.
fn seen_in_dependencies(history: &History) -> Result<Vec<Key>> {
    let steps = all_steps(&history.store).context("cannot read the history")?;
    let is_in_one = |key: &Key| {
        key.area() == Area::Worktree && history.generated.kind_at(key.path()) == Some(Generated::Dependencies)
    };
    Ok(last_seen(&steps).into_keys().filter(is_in_one).collect())
}

/// Git has no record of them, and lists none as untracked unless it is asked for folders.
fn empty_folders(history: &History) -> Result<Vec<Key>> {
    let list = ["ls-files", "-z", "--others", "--directory", "--exclude-standard"];
    let tops = Git::at(&history.worktree.path).args(list).paths()?;
    let all = tops.iter().flat_map(|top| without_generated(history, Key::new(Area::Worktree, &files::normalize(top))));
    Ok(all.filter(|key| history.look(key).is_dir()).collect())
}

/// Submodules that hold no work can be fetched again.
fn in_git_folder(history: &History, with_submodules: bool) -> BTreeSet<Key> {
    let is_needed = |key: &Key| {
        !MADE_AGAIN.iter().any(|name| key.path().ends_with(name))
            && (with_submodules || !key.path().ends_with("modules"))
    };
    let tops = history.children(&Key::in_own_git_dir("")).into_iter().filter(is_needed);
    tops.flat_map(|top| history.tree(&top)).collect()
}

/// A path, and what lies beneath it outside the folders that a tool can make again.
fn without_generated(history: &History, top: Key) -> Vec<Key> {
    let mut keys = Vec::new();
    history.walk(&top, |key, state| {
        let is_generated = state.is_dir() && history.generated.kind_of(key.path(), None).is_some();
        if !is_generated {
            keys.push(key.clone());
        }
        !is_generated
    });
    keys.push(top);
    keys
}

/// Of dependencies, the files that were written. Any other entry goes whole, if it was written or main has lost it.
fn inherited_to_keep(fleet: &Fleet, worker: &Worker, record: &Record, changes: &[PrivateChange]) -> Vec<PathBuf> {
    let written = changes.iter().filter(|change| !change.deleted && !change.in_layer).map(|change| {
        record.find(&change.path).filter(|(_, entry)| entry.install.is_none()).map_or(&*change.path, |(root, _)| root)
    });
    let is_last_copy =
        |root: &&Path| !fleet.repo().home().join(root).exists() && worker.worktree.path.join(root).exists();
    let last = record.copies().filter(|(_, entry)| entry.install.is_none()).map(|(root, _)| root).filter(is_last_copy);
    let owned = record.entries().filter(|(_, entry)| entry.holds_work).map(|(root, _)| root);
    // A database's latest rows may lie in its log alone, which fits no other copy.
    let has_a_log = |root: &&Path| worker.worktree.path.join(sqlite::with_ending(root, sqlite::WAL)).exists();
    let databases = record.copies().map(|(root, _)| root).filter(has_a_log);
    BTreeSet::from_iter(written.chain(last).chain(owned).chain(databases)).into_iter().map(Path::to_owned).collect()
}
