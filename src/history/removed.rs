//! The records of workers whose worktree has gone: when that was, and how long they last.

use super::objects::head_anchor;
use super::store::Store;
use crate::error::{Context, Result};
use crate::repo::{Git, Repo, Worktree};
use crate::sys::{copy, files};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

const NOTE: &str = "removed";
const RETURN_NOTE: &str = "returning";
/// Records that hold work which git does not have last at least this long.
const DAYS_FOR_WORK: u32 = 30;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Removal {
    /// If another program removed the worktree: when treeguard first found it gone.
    pub time: Timestamp,
    /// False only if `remove` found that git had everything.
    pub held_work: bool,
    /// The ref under which `remove --force` saved its work. The records last as long as that does.
    pub saved: Option<String>,
}

impl Removal {
    pub fn found_gone() -> Self {
        Self { time: Timestamp::now(), held_work: true, saved: None }
    }

    pub fn of(store: &Store) -> Option<Self> {
        store.note(NOTE)
    }

    pub fn note(&self, store: &Store) -> std::io::Result<()> {
        store.give_up_the_spare();
        store.set_note(NOTE, self)
    }

    /// `None` while its saved ref is there.
    pub fn expires(&self, repo: &Repo, history_days: u32) -> Option<Timestamp> {
        let is_gone =
            |name: &String| matches!(git(repo).args(["rev-parse", "-q", "--verify", name]).answer(), Ok(None));
        let days = if self.held_work { history_days.max(DAYS_FOR_WORK) } else { history_days };
        let end = self.time.checked_add(SignedDuration::from_hours(24 * i64::from(days))).ok();
        end.filter(|_| self.saved.as_ref().is_none_or(is_gone))
    }
}

/// Notes that the worker is on its way back, and must not be used before `has_returned` is called.
pub fn begin_return(store: &Store) -> std::io::Result<()> {
    store.set_note(RETURN_NOTE, &Timestamp::now())
}

pub fn is_returning(store: &Store) -> bool {
    store.path(RETURN_NOTE).exists()
}

pub fn has_returned(store: &Store) -> std::io::Result<()> {
    store.drop_note(NOTE).and_then(|()| store.drop_note(RETURN_NOTE))
}

fn git(repo: &Repo) -> Git {
    Git::at(&repo.common).arg("--git-dir=.").without_hooks().shielded()
}

/// The latest removal comes last. `upgrade::of_repository` adds those of earlier releases.
pub fn all(repo: &Repo) -> Result<Vec<(Worktree, Removal)>> {
    let mut all = Vec::new();
    for worktree in repo.removed_worktrees().context("cannot read the records of removed workers")? {
        let store = Store::of(&worktree).context(format_args!("cannot read {}", worktree.admin.display()))?;
        let removal = Removal::of(&store).unwrap_or_else(|| {
            let found_gone = Removal::found_gone();
            // Without the note the records only last longer.
            let _ = found_gone.note(&store);
            found_gone
        });
        all.push((worktree, removal));
    }
    all.sort_by_key(|(_, removal)| removal.time);
    Ok(all)
}

pub fn expired(repo: &Repo, history_days: u32) -> Result<Vec<Worktree>> {
    let now = Timestamp::now();
    // The first test spares a call of git for each.
    let is_old = |removal: &Removal| {
        Removal { saved: None, ..*removal }.expires(repo, history_days).is_some_and(|end| end < now)
    };
    let is_expired = |removal: &Removal| is_old(removal) && removal.expires(repo, history_days).is_some();
    Ok(all(repo)?.into_iter().filter(|(_, removal)| is_expired(removal)).map(|(worktree, _)| worktree).collect())
}

/// The anchors of its stash and tags stay. `clean` lists them.
pub fn delete(repo: &Repo, removed: &Worktree) -> Result<()> {
    let step = format!("cannot delete {}", removed.admin.display());
    // Renamed first, so that no command opens half of it.
    let trash = repo.state_dir().join(format!("{}{}", files::TRASH, copy::random_name().context(&step)?));
    std::fs::rename(&removed.admin, &trash).context(&step)?;
    git(repo).args(["update-ref", "-d", &head_anchor(&removed.id().unwrap_or_default())]).run()?;
    files::remove_tree(&trash).context(&step)
}
