//! A note that a checkout is being moved to another commit. It is locked while the command or any git of its lives.

use super::Checkout;
use crate::error::{Context, Result};
use crate::repo::lockfile::{self, lock_of};
use crate::repo::{Git, ObjectId, Place, RefName, Repo};
use crate::sys::files::{self, any_path};
use crate::sys::{Stat, copy};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

/// In the repository's state folder.
const FOLDER: &str = "moving";
/// Git takes its locks within this time of its start. Another program holds one for less.
const LOCKING: Duration = Duration::from_secs(2);
/// A file's time comes from a coarse clock.
const CLOCK_TICK: Duration = Duration::from_millis(20);

pub struct Intent {
    path: PathBuf,
    /// Its time is that at which the latest git was started.
    file: File,
    common: PathBuf,
    pub plan: Plan,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    #[serde(with = "any_path")]
    checkout: PathBuf,
    #[serde(with = "any_path")]
    git_dir: PathBuf,
    #[serde(with = "any_path")]
    reference: PathBuf,
    pub old: ObjectId,
    pub new: ObjectId,
    pub reason: String,
    began: SystemTime,
}

impl Intent {
    pub fn note(at: &Checkout, reference: &RefName, old: &ObjectId, new: &ObjectId, reason: &str) -> Result<Self> {
        let repo = Place::of(&at.path)?.repo;
        let plan = Plan {
            checkout: at.path.clone(),
            git_dir: at.git_dir.clone(),
            reference: reference.as_path().into(),
            old: old.clone(),
            new: new.clone(),
            reason: reason.into(),
            began: SystemTime::now(),
        };
        let folder = repo.make_state_dir()?.join(FOLDER);
        let write = || {
            files::make_private_dir(&folder)?;
            let path = folder.join(copy::random_name()?);
            let mut file = files::append_to(&path)?;
            let written = file.lock().and_then(|()| file.write_all(&serde_json::to_vec(&plan)?));
            written.and_then(|()| file.sync_data()).inspect_err(|_| drop(fs::remove_file(&path)))?;
            std::io::Result::Ok((path, file))
        };
        let (path, file) = write().context("cannot write in the git folder, so nothing was changed")?;
        Ok(Self { path, file, common: repo.common, plan })
    }

    /// Those that nobody holds.
    pub fn abandoned(repo: &Repo) -> Vec<Self> {
        let claim = |path: PathBuf| {
            let file = File::open(&path).ok().filter(|file| file.try_lock().is_ok())?;
            let plan = serde_json::from_slice(&fs::read(&path).ok()?).ok()?;
            Some(Self { path, file, common: repo.common.clone(), plan })
        };
        files::children(&repo.state_dir().join(FOLDER)).unwrap_or_default().into_iter().filter_map(claim).collect()
    }

    pub fn checkout(&self) -> Checkout {
        Checkout { path: self.plan.checkout.clone(), git_dir: self.plan.git_dir.clone() }
    }

    pub fn reference(&self) -> RefName {
        RefName::new(files::bytes(&self.plan.reference))
    }

    /// That git may outlive this command, and nobody must recover while it writes. So it gets the lock as its input.
    pub fn lend_to(&self, git: Git) -> Result<Git> {
        let _ = self.file.set_modified(SystemTime::now());
        Ok(git.input_from(self.file.try_clone().context("cannot run git")?))
    }

    /// Removes the locks of git's that were taken while it was held, and have outlasted it.
    pub fn remove_its_locks(&self) {
        let git_dir = &self.plan.git_dir;
        let table = "reftable/tables.list";
        let locked = [
            git_dir.join("index"),
            git_dir.join("HEAD"),
            git_dir.join(table),
            self.common.join(table),
            self.common.join(&self.plan.reference),
        ];
        let Ok(noted) = Stat::of(&self.file) else { return };
        let its_time = self.plan.began - CLOCK_TICK..noted.mtime + LOCKING;
        for file in locked {
            lockfile::wait_out(&file, LOCKING);
            let made = lock_of(&file).metadata().and_then(|found| found.created().or(found.modified()));
            if made.is_ok_and(|made| its_time.contains(&made)) {
                let _ = fs::remove_file(lock_of(&file));
            }
        }
    }

    pub fn remove(&self) {
        let _ = fs::remove_file(&self.path);
    }
}
