//! The state of the main checkout that a scan compares with: a time, and a listing of what was uncommitted then.
//!
//! Listing takes as long as `git status`. So a command that starts workers only notes the time, and leaves the rest
//! to a process in the background, or to the first scan.

use super::listing::{Listing, Scope, main_of};
use crate::error::{Context, Error, Result};
use crate::repo::Repo;
use crate::sys::optional;
use crate::sys::{files, process, raw};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

/// The option of `treeguard scan` that calls `complete_baseline`.
pub const COMPLETE_FLAG: &str = "complete-baseline";
const VERSION: u32 = 1;
/// File times lag the clock by up to one tick.
const TICK: Duration = Duration::from_millis(12);
const CURE: &str = "`treeguard scan --baseline` records one of the main checkout as it is now";

#[derive(Serialize, Deserialize)]
struct Baseline {
    v: u32,
    time: Timestamp,
    listing: Option<Listing>,
}

/// Records a baseline unless there is one: moving it would hide what has leaked since. Takes constant time.
pub fn record_baseline(repo: &Repo) -> Result<()> {
    let Some(main) = repo.main.as_ref().filter(|_| !path(repo).exists()) else { return Ok(()) };
    let lock = lock_file(repo)?;
    let step = "cannot record a baseline for `treeguard scan`";
    if lock.try_lock().is_err() || path(repo).exists() {
        return Ok(());
    }
    Baseline { v: VERSION, time: Timestamp::now(), listing: None }.save(repo)?;
    drop(lock);
    let mut command = process::myself();
    command.arg("-C").arg(main).args(["scan", &format!("--{COMPLETE_FLAG}")]).current_dir("/");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let _ = raw::detach(&mut command).spawn().context(step)?.wait();
    Ok(())
}

/// Returns at once in the calling process, so that its parent is left with no child to wait for.
pub fn complete_baseline(repo: &Repo) -> Result<()> {
    match raw::fork().context("cannot start a process")? {
        Some(_) => Ok(()),
        None => load(repo).map(drop),
    }
}

/// Accepts the main checkout as it is now.
pub fn replace_baseline(repo: &Repo) -> Result<Timestamp> {
    let _lock = lock(repo)?;
    let time = Timestamp::now();
    Baseline { v: VERSION, time, listing: None }.complete(repo)?;
    std::thread::sleep(TICK);
    Ok(time)
}

pub(super) fn load(repo: &Repo) -> Result<(Timestamp, Listing)> {
    main_of(repo)?;
    let missing = || Error::new("there is no baseline to compare with").hint(CURE);
    if !path(repo).exists() {
        return Err(missing());
    }
    let _lock = lock(repo)?;
    let step = format!("cannot read the baseline {}", path(repo).display());
    let text = optional(fs::read(path(repo))).context(&step)?.ok_or_else(missing)?;
    match serde_json::from_slice(&text).context(&step).map_err(|error| error.hint(CURE))? {
        Baseline { v: VERSION, time, listing: Some(listing) } => Ok((time, listing)),
        baseline @ Baseline { v: VERSION, .. } => baseline.complete(repo),
        _ => Err(Error::new(format!("{step}: another release of treeguard wrote it")).hint(CURE)),
    }
}

impl Baseline {
    fn complete(mut self, repo: &Repo) -> Result<(Timestamp, Listing)> {
        let scope = Scope::of(repo, self.time)?;
        self.listing.insert(Listing::take(&scope)?.0).wind_back(&scope);
        self.save(repo)?;
        Ok((self.time, self.listing.unwrap_or_default()))
    }

    fn save(&self, repo: &Repo) -> Result<()> {
        let step = format!("cannot write the baseline {}", path(repo).display());
        files::replace(&path(repo), &serde_json::to_vec(self).context(&step)?, files::mode_for(&path(repo)))
            .context(&step)
    }
}

fn path(repo: &Repo) -> PathBuf {
    repo.state_dir().join("baseline.json")
}

fn lock_file(repo: &Repo) -> Result<File> {
    files::append_to(&repo.make_state_dir()?.join("baseline.lock")).context("cannot lock the baseline")
}

fn lock(repo: &Repo) -> Result<File> {
    let file = lock_file(repo)?;
    file.lock().context("cannot lock the baseline")?;
    Ok(file)
}
