//! Converts a worker's steps, its saved versions, and what `remove` had kept of it.
//!
//! Each is deleted only once the new store has all of it, so a conversion that is killed is done again.

use super::{kept, saved, steps};
use crate::audit::checkouts;
use crate::error::{Error, Result};
use crate::history::removed::Removal;
use crate::history::store::{FOLDER, Store, UPGRADED};
use crate::repo::{Repo, Worktree};
use crate::sys::{files, optional};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// In the shared git folder.
const HISTORIES: &str = "treeguard/history/v1";
const SAVED: &str = "treeguard/saved/v1";
const KEPT: &str = "treeguard/removed";
/// Among a worker's records, the new store while it is being built.
const BUILDING: &str = "history.part";

/// The shared git folder of a worktree that git lists.
fn common_of(worktree: &Worktree) -> Option<&Path> {
    worktree.admin.parent().filter(|folder| folder.ends_with("worktrees") && !worktree.is_main())?.parent()
}

fn saved_of(common: &Path, worktree: &Path) -> PathBuf {
    common.join(SAVED).join(files::hashed_name(files::bytes(worktree)))
}

/// Its name is that of the symlink which took the store's place among the records.
fn old_history_of(common: &Path, worktree: &Worktree) -> Option<PathBuf> {
    Some(common.join(HISTORIES).join(worktree.state_dir().join(FOLDER).read_link().ok()?.file_name()?))
}

/// Whether `of_worktree` has anything to convert.
pub fn is_due(worktree: &Worktree) -> bool {
    let records = worktree.state_dir();
    common_of(worktree).is_some_and(|common| {
        (records.is_dir() && !records.is_symlink())
            || records.join(FOLDER).is_symlink()
            || records.join(UPGRADED).exists()
            || saved_of(common, &worktree.path).exists()
    })
}

/// No guard may be running.
pub fn of_worktree(worktree: &Worktree) -> Result<()> {
    let Some(common) = common_of(worktree).filter(|_| is_due(worktree)) else { return Ok(()) };
    worktree.link_records()?;
    let convert = || {
        convert_history(common, worktree)?;
        saved::convert(&saved_of(common, &worktree.path), &Store::of(worktree)?)
    };
    convert().map_err(failure).inspect(|()| remove_empty_folders(common))
}

fn convert_history(common: &Path, worktree: &Worktree) -> io::Result<()> {
    let records = worktree.state_dir();
    if let Some(old) = old_history_of(common, worktree) {
        build(&records, |store| steps::convert(&old, store, Some(worktree).filter(|it| !it.is_removed())))?;
        files::remove_tree(&old)?;
        fs::remove_file(records.join(FOLDER))?;
    }
    put_in_place(&records)
}

/// Makes removed workers of all that belongs to no worktree.
pub fn of_repository(repo: &Repo) -> Result<()> {
    // Git may have removed a worktree whose upgrade was killed.
    for worktree in repo.removed_worktrees().map_err(failure)? {
        convert_history(&repo.common, &worktree).map_err(failure)?;
    }
    let list = |folder| files::children(&repo.common.join(folder)).unwrap_or_default();
    let [mut histories, mut saved, mut kept] = [HISTORIES, SAVED, KEPT].map(list);
    if histories.is_empty() && saved.is_empty() && kept.is_empty() {
        return Ok(());
    }
    let admins = files::children(&repo.common.join("worktrees")).map_err(failure)?;
    for admin in admins {
        let worktree = Worktree::registered_at(&admin).unwrap_or(Worktree { path: PathBuf::new(), admin });
        histories.retain(|old| Some(old) != old_history_of(&repo.common, &worktree).as_ref());
        saved.retain(|old| *old != saved_of(&repo.common, &worktree.path));
    }
    for all in [&mut histories, &mut saved, &mut kept] {
        all.retain(|old| !files::is_closed(old));
    }
    let no_other_upgrade = files::append_to(&repo.make_state_dir()?.join("upgrade.lock")).map_err(failure)?;
    no_other_upgrade.lock().map_err(failure)?;
    for old in histories.iter().filter(|old| old.exists()) {
        let place = steps::place_by_log(repo, old)
            .unwrap_or_else(|| place_of(repo, steps::workers_name(old).as_deref().unwrap_or("unknown")));
        adopt(repo, old, &place, |store| steps::convert(old, store, None))?;
        files::remove_tree(old).map_err(failure)?;
    }
    for (old, name) in kept.iter().filter(|old| old.exists()).filter_map(|old| Some((old, kept::workers_name(old)?))) {
        let worktree = adopt(repo, old, &place_of(repo, name), |store| kept::convert(old, store))?;
        optional(fs::rename(old.join("private"), worktree.state_dir().join("layer"))).map_err(failure)?;
        files::remove_tree(old).map_err(failure)?;
    }
    for old in saved.iter().filter(|old| old.exists()) {
        let has_it = |path: &Path| saved_of(&repo.common, path) == *old;
        let known = repo.removed_worktrees().map_err(failure)?.into_iter().find(|worktree| has_it(&worktree.path));
        let noted = checkouts::noted(repo).into_iter().find(|path| has_it(path));
        let worktree = match known {
            Some(worktree) => worktree,
            None => adopt(repo, old, &noted.unwrap_or_else(|| place_of(repo, "unknown")), |_| Ok(()))?,
        };
        Store::of(&worktree).and_then(|store| saved::convert(old, &store)).map_err(failure)?;
    }
    remove_empty_folders(&repo.common);
    Ok(())
}

/// Where a worktree of this name was, or else where `new` would have made it.
fn place_of(repo: &Repo, name: &str) -> PathBuf {
    let noted = checkouts::noted(repo).into_iter().find(|path| path.ends_with(name));
    noted.unwrap_or_else(|| repo.home().join(".worktrees").join(name))
}

/// Makes the records of a removed worker from the folder `old`.
fn adopt(repo: &Repo, old: &Path, path: &Path, fill: impl FnOnce(&Store) -> io::Result<()>) -> Result<Worktree> {
    let id = files::hashed_name(files::bytes(old.file_name().unwrap_or_default()));
    let worktree = repo.make_removed_worktree(&id[..12], path)?;
    let records = worktree.state_dir();
    if !records.join(FOLDER).exists() {
        let with_its_removal = |store: &Store| {
            // The days count from now, so that nothing expires by the upgrade itself.
            Removal::found_gone().note(store)?;
            fill(store)
        };
        build(&records, with_its_removal).and_then(|()| put_in_place(&records)).map_err(failure)?;
    }
    Ok(worktree)
}

fn build(records: &Path, fill: impl FnOnce(&Store) -> io::Result<()>) -> io::Result<()> {
    if records.join(UPGRADED).exists() {
        return Ok(());
    }
    files::remove_tree(&records.join(BUILDING))?;
    fill(&Store::at(&records.join(BUILDING))?)?;
    rustix::fs::syncfs(fs::File::open(records)?)?;
    fs::rename(records.join(BUILDING), records.join(UPGRADED))
}

fn put_in_place(records: &Path) -> io::Result<()> {
    optional(fs::rename(records.join(UPGRADED), records.join(FOLDER))).map(drop)
}

fn remove_empty_folders(common: &Path) {
    for folder in [HISTORIES, "treeguard/history", SAVED, "treeguard/saved", KEPT] {
        let _ = fs::remove_dir(common.join(folder));
    }
}

fn failure(cause: io::Error) -> Error {
    Error::new("cannot convert the history of an earlier release")
        .because(cause)
        .hint("nothing is lost; make room on the disk if it is full, and try again")
}
