//! Keeps the git objects that an undo needs from `git gc`.
//!
//! What only a step's old refs and index reach is kept as a pack in the store, where it counts towards the budget and
//! shows in nobody's `git log --all`. The commit that is checked out has an anchor, since the worktree and its branch may go.

use super::head::Head;
use super::site::History;
use super::state::{Area, Content, Key, OWN_GIT_DIR, PathState};
use super::step::{Change, Step};
use super::store::Store;
use crate::error::{Context, Error, Result};
use crate::repo::{Git, ObjectId, refs};
use crate::sys::{RootedPath, Stat, files, optional};
use rustix::fs::OFlags;
use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// The pack's number among the files that a step has moved in.
const PACK: u32 = 0;
const HEAD_NOTE: &str = "head";
/// The files of a git folder that name commits, of which an unfinished merge or rebase has need.
const NAMING_COMMITS: [&str; 5] = ["HEAD", "MERGE_HEAD", "MERGE_AUTOSTASH", "autostash", "orig-head"];
/// Where a pack's header has the number of its objects.
const COUNT_OFFSET: u64 = 8;

fn git_in(git_dir: &Path) -> Git {
    let git = Git::at(git_dir).args(["--git-dir=.", "-c", "core.fsmonitor=false"]);
    git.env("GIT_NO_LAZY_FETCH", "1").shielded()
}

pub(super) fn git(history: &History) -> Git {
    git_in(&history.worktree.admin)
}

/// The entries of `file`, which is or was the index at `key`: `TAG MODE OBJECT STAGE\tPATH`, each ending in NUL.
fn entries(history: &History, key: &Key, file: &RootedPath) -> Result<Vec<u8>> {
    let git_dir = history.path(key).path().with_file_name("");
    git_in(&git_dir).env("GIT_INDEX_FILE", file.path()).args(["ls-files", "--stage", "--sparse", "-v", "-z"]).run()
}

pub(super) fn hash_of_entries(history: &History, key: &Key, file: &RootedPath) -> Option<u64> {
    // Git takes an index that is not there for an empty one.
    entries(history, key, file).ok().filter(|_| file.exists()).map(|list| files::stable_hash(&list))
}

fn ids_in(text: &[u8]) -> impl Iterator<Item = ObjectId> {
    // A reflog's line starts with two, and its message may name any.
    let words = text.split(|&byte| byte == b'\n').flat_map(|line| line.split(|&byte| byte == b' ').take(2));
    words.filter_map(ObjectId::parse).filter(|id| !id.is_null())
}

/// The objects that a ref's value and reflog name.
pub(super) fn named_by(state: &PathState) -> Vec<ObjectId> {
    let PathState::Value(parts) = state else { return Vec::new() };
    parts.iter().flat_map(|part| ids_in(part.bytes())).collect()
}

fn old_commits(history: &History, change: &Change) -> Vec<ObjectId> {
    let is_own = change.key.path().starts_with(OWN_GIT_DIR) && change.key.path().iter().count() <= 3;
    let names_commits = NAMING_COMMITS.iter().any(|name| change.key.path().ends_with(name));
    match (change.key.area(), change.before.content()) {
        (Area::Ref, _) => named_by(&change.before),
        (Area::GitDir, Some(content)) if is_own && names_commits => {
            ids_in(&history.store.contents.path(content).read().unwrap_or_default()).collect()
        }
        _ => Vec::new(),
    }
}

/// What an index has staged on top of a commit.
fn staged(history: &History, index: Content, base: Option<&ObjectId>) -> Result<Vec<ObjectId>> {
    let git = git(history).env("GIT_INDEX_FILE", history.store.contents.path(index).path());
    let (listed, column) = match base {
        Some(base) => {
            (git.args(["diff-index", "--cached", "--no-renames", "--no-abbrev"]).arg(base).arg("--").line()?, 3)
        }
        None => (git.args(["ls-files", "--stage"]).line()?, 1),
    };
    // A submodule's commit lies in another repository.
    let rows = listed.lines().map(|row| Vec::from_iter(row.split(' ').take(4))).filter(|row| !row.contains(&"160000"));
    Ok(rows.filter_map(|row| ObjectId::parse(row.get(column)?)).filter(|id| !id.is_null()).collect())
}

/// The paths that a commit has and an index lacks.
pub(super) fn left_out(history: &History, index: Content, commit: &ObjectId) -> Result<Vec<Key>> {
    let git = git(history).env("GIT_INDEX_FILE", history.store.contents.path(index).path());
    let options = ["diff-index", "--cached", "--no-renames", "--name-only", "--diff-filter=D", "-z"];
    let listed = git.args(options).arg(commit).arg("--").run()?;
    let paths = listed.split(|&byte| byte == 0).filter(|path| !path.is_empty());
    Ok(paths.map(|path| Key::new(Area::Worktree, files::path(path))).collect())
}

/// `None` if the step needs none.
pub(super) fn pack(history: &History, step: &Step) -> Result<Option<Content>> {
    let (changes, Some(heads)) = (&step.changes, &step.heads) else { return Ok(None) };
    let mut wanted: BTreeSet<_> = changes.iter().flat_map(|change| old_commits(history, change)).collect();
    for change in step.real_changes().filter(|change| change.key == Key::own_index()) {
        for (index, head) in [(&change.before, &heads.before), (&change.after, &heads.after)] {
            // Git can read only a whole file. An index that it cannot read has nothing to keep.
            if let Some(content @ Content::Moved(..)) = index.content() {
                wanted.extend(staged(history, content, head.commit_id().as_ref()).unwrap_or_default());
            }
        }
    }
    let refs = changes.iter().filter(|change| change.key.area() == Area::Ref);
    let mut reached: BTreeSet<_> = refs.flat_map(|change| named_by(&change.after)).collect();
    reached.extend(history.head().commit_id());
    reached.extend(mains_tip(history));
    if wanted.is_subset(&reached) {
        return Ok(None);
    }
    let list = |ids: &BTreeSet<ObjectId>| String::from_iter(ids.iter().map(|id| format!("{id}\n")));
    let (pack, cannot) = (Content::Moved(step.number, PACK), "cannot write a pack");
    let path = history.store.contents.path(pack);
    let file = path.open(OFlags::CREATE | OFlags::TRUNC | OFlags::WRONLY, 0o600).context(cannot)?;
    let git = git(history).args(["pack-objects", "--revs", "--stdout", "-q", "--window=0", "--missing=allow-promisor"]);
    let mut command = git.input(format!("{}--not\n{}", list(&wanted), list(&reached)).as_bytes())?.into_command();
    let output = command.stdout(file).output().context(cannot)?;
    let size = path.stat().context(cannot)?.size;
    if output.status.success() && has_objects(&path).context(cannot)? {
        history.store.contents.note_added(size);
        return Ok(Some(pack));
    }
    path.unlink().context(cannot)?;
    if output.status.success() { Ok(None) } else { Err(Git::failure(&output)) }
}

fn has_objects(pack: &RootedPath) -> io::Result<bool> {
    let mut count = [0; 4];
    pack.open_to_read(OFlags::empty())?.read_exact_at(&mut count, COUNT_OFFSET)?;
    Ok(u32::from_be_bytes(count) > 0)
}

fn mains_tip(history: &History) -> Option<ObjectId> {
    named_by(&history.look(&Key::of_ref(&refs::head_branch(&history.repo.common)?))).pop()
}

/// The anchor of the commit that a worker has checked out.
pub fn head_anchor(worker_id: &str) -> String {
    format!("refs/treeguard/anchors/{worker_id}/head")
}

/// Notes what is checked out, for the day when the worktree has gone.
pub fn note_head(history: &History) -> Result<()> {
    let head = history.head();
    let store = &history.store;
    let _no_other_note = store.lock("head.lock").context("cannot write the history")?;
    if head.commit.is_none() || last_head(store).as_ref() == Some(&head) {
        return Ok(());
    }
    store.set_note(HEAD_NOTE, &head).context("cannot write the history")?;
    let commit = head.commit_id().filter(|commit| Some(commit) != mains_tip(history).as_ref());
    let Some((id, commit)) = history.worktree.id().zip(commit) else { return Ok(()) };
    // A guard's umask is zero, so git is told the mode.
    let mode = Stat::of_path(&history.repo.common.join("HEAD")).context("cannot read HEAD")?.mode & 0o666 | 0o600;
    let settings = ["-c", &format!("core.sharedRepository=0{mode:o}")];
    let update = ["-c", "core.logAllRefUpdates=false", "update-ref", &head_anchor(&id), &commit];
    git_in(&history.repo.common).without_hooks().args(settings).args(update).run().map(drop)
}

pub fn last_head(store: &Store) -> Option<Head> {
    store.note(HEAD_NOTE)
}

/// Makes sure that the repository has all that these states name, from the steps' packs where it must.
pub fn bring_back(history: &History, steps: &[Step], refs: &[&PathState], index: Option<&RootedPath>) -> Result<()> {
    let tips = String::from_iter(refs.iter().flat_map(|state| named_by(state)).map(|id| format!("{id}\n")));
    let blobs = index.map(|index| missable_blobs(history, index)).transpose()?.unwrap_or_default();
    let is_whole = || {
        let found =
            git(history).args(["cat-file", "--batch-check=found"]).input([&*tips, &blobs].concat().as_bytes())?;
        // This takes a missing tip for none, but finds what is missing beneath one.
        let walk = ["rev-list", "--objects", "--quiet", "--missing=allow-promisor", "--stdin", "--not", "--all"];
        let walk = git(history).args(walk).input(tips.as_bytes())?;
        Result::Ok(found.line()?.lines().all(|line| line == "found") && walk.output()?.status.success())
    };
    if (tips.is_empty() && blobs.is_empty()) || is_whole()? {
        return Ok(());
    }
    // A pack lacks what the refs still reached after its step, which a later step's may hold.
    for pack in steps.iter().filter_map(|step| step.pack) {
        let pack = optional(history.store.contents.path(pack).open_to_read(OFlags::empty()));
        if let Some(pack) = pack.context("cannot read the history")? {
            git(history)
                .args(["unpack-objects", "-q"])
                .into_command()
                .stdin(pack)
                .output()
                .context("cannot run git")?;
        }
    }
    if is_whole()? {
        return Ok(());
    }
    Err(Error::refusal("git no longer has all the commits and staged files of that time, so nothing was changed")
        .hint("name the files after `--` to take back those alone"))
}

/// The blobs of an old index that the present one lacks, a line for each.
fn missable_blobs(history: &History, old: &RootedPath) -> Result<String> {
    let key = Key::own_index();
    let blobs = |list: Vec<u8>| {
        let rows = list.split(|&byte| byte == 0).map(|row| Vec::from_iter(row.split(|&byte| byte == b' ').take(3)));
        BTreeSet::from_iter(
            rows.filter(|row| row.get(1) != Some(&&b"160000"[..])).filter_map(|row| ObjectId::parse(row.get(2)?)),
        )
    };
    // The present index may be the very thing that the step damaged.
    let now = blobs(entries(history, &key, &history.path(&key)).unwrap_or_default());
    let then = blobs(entries(history, &key, old)?);
    let is_partial = crate::repo::format::is_partial(&history.repo);
    Ok(then.difference(&now).filter(|_| !is_partial).map(|id| format!("{id}\n")).collect())
}
