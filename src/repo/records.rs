//! Where a worker's records lie: its private layer, its history, and all else that treeguard knows of it.
//!
//! Git deletes a worktree's own git folder with the worktree. So the records lie in `treeguard/workers/ID` of the shared
//! git folder, and the worktree's own has only a symlink to them. Records that no symlink leads to are a removed worker's.

use super::{Repo, Worktree, sharing};
use crate::error::{Error, Result};
use crate::sys::{copy, files, optional};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

/// In the shared git folder.
pub const WORKERS: &str = "treeguard/workers";
/// There too: the records of the main checkout's own guard.
const MAINS: &str = "treeguard/main";
/// In a worktree's own git folder: the symlink, and the same while the records are being put in place.
const LINK: &str = "treeguard";
const NEXT_LINK: &str = "treeguard.next";
/// Claude Code's sandbox renames each symlink that appears in the git folder while it runs. Its new name starts so.
const RENAMED_LINK: &[u8] = b".treeguard.claude-sandbox-quarantine-";
/// In the records: a file with the worktree's path, which tells where that was once git has forgotten it.
const PLACE: &str = "worktree";
/// In the records, where the worker's name is not its folder's.
pub const NAME: &str = "name";
/// What the log and the commands call the main checkout.
pub const MAINS_NAME: &str = "main";
/// In the records. A guard holds its lock.
pub const GUARD_LOCK: &str = "guard.lock";

impl Repo {
    /// Where the log and the workers' records lie, so that they outlive any worktree.
    pub fn state_dir(&self) -> PathBuf {
        self.common.join("treeguard")
    }

    pub fn make_state_dir(&self) -> Result<PathBuf> {
        let dir = self.state_dir();
        let made = if self.shared { sharing::make_state_dir(&dir) } else { files::make_private_dir(&dir) };
        made.map_err(|cause| cannot_make(&dir, cause))?;
        Ok(dir)
    }

    /// This user's worktrees that have gone, and whose records are still there.
    pub fn removed_worktrees(&self) -> io::Result<Vec<Worktree>> {
        // The records are listed first. Their link is made before they are, so none that is new is taken for removed.
        let all = files::children(&self.common.join(WORKERS))?;
        let mut linked = BTreeSet::new();
        for admin in files::children(&self.common.join("worktrees"))? {
            linked.extend([NEXT_LINK, LINK].iter().filter_map(|name| id_behind(&admin.join(name))));
            linked.extend(id_in_renamed_link(&admin));
        }
        let is_removed =
            |dir: &PathBuf| dir.file_name().is_some_and(|id| !linked.contains(id)) && !files::is_closed(dir);
        let worktree = |admin: PathBuf| Some(Worktree { path: noted_place(&admin)?, admin });
        Ok(all.into_iter().filter(is_removed).filter_map(worktree).collect())
    }

    /// Makes the records of a worktree that was at `path` and has gone, unless there are some with this ID.
    pub fn make_removed_worktree(&self, id: &str, path: &Path) -> Result<Worktree> {
        let workers = self.common.join(WORKERS);
        let admin = self.common.join(WORKERS).join(id);
        self.make_state_dir()?;
        let made = [&workers, &admin].iter().try_for_each(|dir| files::make_private_dir(dir));
        made.and_then(|()| note_place(&admin, path)).map_err(|cause| cannot_make(&admin, cause))?;
        Ok(Worktree { path: path.to_owned(), admin })
    }
}

impl Worktree {
    /// The folder of its records.
    pub fn state_dir(&self) -> PathBuf {
        if self.is_removed() {
            self.admin.clone()
        } else if self.is_main() {
            self.admin.join(MAINS)
        } else if let Some(id) = id_in_renamed_link(&self.admin) {
            files::normalize(&self.admin.join(target_for(id)))
        } else {
            self.admin.join(LINK)
        }
    }

    /// The name that `new` gave it, or else its folder's.
    pub fn given_name(&self) -> String {
        fs::read_to_string(self.state_dir().join(NAME))
            .unwrap_or_else(|_| if self.is_main() { MAINS_NAME.into() } else { self.folder_name() })
    }

    /// Whether it is one of `Repo::removed_worktrees`.
    pub fn is_removed(&self) -> bool {
        self.admin.parent().is_some_and(|folder| folder.ends_with(WORKERS))
    }

    /// Tells it from any other worker of its name. `None` until it has records that outlive it.
    pub fn id(&self) -> Option<String> {
        let id = if self.is_removed() {
            self.admin.file_name()?.to_owned()
        } else {
            id_behind(&self.admin.join(LINK)).or_else(|| id_in_renamed_link(&self.admin))?
        };
        id.into_string().ok()
    }

    /// The worktree as `Repo::removed_worktrees` lists it once it has gone.
    pub fn once_removed(&self, repo: &Repo) -> Option<Self> {
        Some(Self { path: self.path.clone(), admin: repo.common.join(WORKERS).join(self.id()?) })
    }

    pub fn make_state_dir(&self) -> Result<PathBuf> {
        self.must_be_own()?;
        let dir = self.state_dir();
        // A guard of an earlier release may be using records that are not linked yet. `WriterLock` moves those.
        if !dir.join(GUARD_LOCK).exists() {
            self.link_records()?;
        }
        // Only the way back after a removal needs it, so a full disk is no reason to stop.
        let _ = note_place(&dir, &self.path);
        Ok(dir)
    }

    /// Makes the records, or moves them out of the worktree's own git folder. It goes on where a killed call stopped.
    pub fn link_records(&self) -> Result<()> {
        let link = self.state_dir();
        if self.is_removed() || (self.id().is_some() && link.is_dir()) {
            return Ok(());
        }
        if self.is_main() {
            Repo::open(self.admin.clone(), &self.path)?.make_state_dir()?;
            return files::make_private_dir(&link).map_err(|cause| cannot_make(&link, cause));
        }
        let listed_in = self.admin.parent().filter(|folder| folder.ends_with("worktrees")).and_then(Path::parent);
        let Some(common) = listed_in else {
            return files::make_private_dir(&link).map_err(|cause| cannot_make(&link, cause));
        };
        Repo::open(common.to_owned(), &self.path)?.make_state_dir()?;
        self.move_records(&common.join(WORKERS)).map_err(|cause| cannot_make(&link, cause))
    }

    fn move_records(&self, workers: &Path) -> io::Result<()> {
        let link = self.admin.join(LINK);
        let next = self.admin.join(NEXT_LINK);
        let no_other_call = File::open(&self.admin)?;
        no_other_call.lock()?;
        files::make_private_dir(workers)?;
        if let Some(id) = self.id() {
            return files::make_private_dir(&workers.join(id));
        }
        if !next.is_symlink() {
            symlink(target_for(copy::random_name()?), &next)?;
        }
        let records = workers.join(id_behind(&next).unwrap_or_default());
        optional(fs::rename(&link, &records))?;
        files::make_private_dir(&records)?;
        fs::rename(&next, &link)
    }

    /// Gives a worktree that git has just made the records of a removed one.
    pub fn take_records_of(&self, removed: &Self) -> io::Result<()> {
        symlink(target_for(removed.id().unwrap_or_default()), self.admin.join(LINK))?;
        note_place(&self.state_dir(), &self.path)
    }

    /// Whether another user's worker has it. A worker's state holds copies of ignored files, so it is never shared.
    pub fn is_another_users(&self) -> bool {
        files::is_closed(&self.state_dir())
    }

    pub fn must_be_own(&self) -> Result<()> {
        if !self.is_another_users() {
            return Ok(());
        }
        let owner = sharing::owner(&files::resolve(&self.state_dir()));
        Err(Error::refusal(format!("the worker in {} belongs to {owner}", self.path.display()))
            .hint("only its own user can run, inspect or remove a worker; git can reach its branch"))
    }
}

/// It is relative, so that the repository can be moved.
fn target_for(id: impl AsRef<Path>) -> PathBuf {
    Path::new("../..").join(WORKERS).join(id)
}

fn id_behind(link: &Path) -> Option<OsString> {
    Some(link.read_link().ok()?.file_name()?.to_owned())
}

/// The renamed link is neither followed nor put back. It only names a folder among the records.
fn id_in_renamed_link(admin: &Path) -> Option<OsString> {
    if admin.join(LINK).symlink_metadata().is_ok() {
        return None;
    }
    let is_renamed =
        |link: &&PathBuf| link.file_name().is_some_and(|name| files::bytes(name).starts_with(RENAMED_LINK));
    files::children(admin).ok()?.iter().filter(is_renamed).find_map(|link| id_behind(link))
}

fn noted_place(records: &Path) -> Option<PathBuf> {
    Some(files::path(&fs::read(records.join(PLACE)).ok()?).to_owned())
}

fn note_place(records: &Path, worktree: &Path) -> io::Result<()> {
    if noted_place(records).is_some_and(|noted| noted == worktree) || files::bytes(worktree).is_empty() {
        return Ok(());
    }
    files::replace(&records.join(PLACE), files::bytes(worktree), 0o600)
}

fn cannot_make(dir: &Path, cause: io::Error) -> Error {
    Error::new(format!("cannot make {}", dir.display()))
        .because(cause)
        .hint("treeguard keeps its records in the git folder: run it as the repository's owner, with room on the disk")
}
