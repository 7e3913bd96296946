//! The versions that a worktree's files have had, and putting one back.

use super::{HistoryClient, caller};
use crate::error::{Context, Error, Result};
use crate::history::query::ContentFinder;
use crate::history::query::versions::{self, Version};
use crate::history::undo::Plan;
use crate::history::{Area, Key, Kind, PathState, Step, databases};
use crate::policy::Hidden;
use crate::repo::{Repo, Worktree};
use crate::sys::sqlite;
use crate::words::suggest;
use jiff::Timestamp;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// What the history has of one file, or of all.
pub struct Versions {
    history_client: HistoryClient,
    steps: Vec<Step>,
    only: Option<Key>,
    hidden: Hidden,
}

/// One version. Those of a path are numbered from 1, and the oldest comes first.
pub struct Row {
    pub path: PathBuf,
    pub number: usize,
    version: Version,
}

impl Row {
    pub fn time(&self) -> Timestamp {
        self.version.time
    }

    pub fn size(&self) -> u64 {
        self.version.file.stamp.size()
    }

    /// Whether it is an SQLite database that had some of its rows in a log.
    pub fn needs_a_log(&self) -> bool {
        self.version.logs.iter().any(|(_, state)| state.file().is_some_and(|file| file.stamp.size() > 0))
    }

    fn key(&self) -> Key {
        Key::new(Area::Worktree, &self.path)
    }
}

impl Versions {
    /// `rel` is a path within the worktree, which may have been removed.
    pub fn read(repo: &Repo, worktree: &Worktree, rel: Option<&Path>) -> Result<Self> {
        let history_client = HistoryClient::open(repo, worktree)?;
        let only = rel.map(|rel| Key::new(Area::Worktree, rel));
        history_client.roll_back()?;
        history_client.settle(&[])?;
        let steps =
            versions::steps_about(history_client.history(), only.as_ref()).context("cannot read the history")?;
        Ok(Self { history_client, steps, only, hidden: caller::hidden(repo, worktree)? })
    }

    fn finder(&self) -> ContentFinder<'_> {
        ContentFinder::new(self.history_client.history(), &self.steps)
    }

    pub fn rows(&self) -> Vec<Row> {
        let mut rows = Vec::new();
        for (key, versions) in versions::of(&self.finder(), &self.steps, self.only.as_ref()) {
            if !self.hidden.covers(key.path()) {
                let path = key.path();
                rows.extend((1..).zip(versions).map(|(number, version)| Row { path: path.into(), number, version }));
            }
        }
        rows
    }

    /// The version of that number, or else the newest that differs from the file, or else the file as it is.
    pub fn choose(&self, number: Option<usize>) -> Result<Row> {
        let mut rows = self.rows();
        let finder = self.finder();
        let place = match number {
            Some(number) => rows.iter().position(|row| row.number == number),
            None => {
                let differs = |row: &Row| !row.version.is_current(&row.key(), &finder);
                rows.iter().rposition(differs).or(rows.len().checked_sub(1))
            }
        };
        match place {
            Some(place) => Ok(rows.swap_remove(place)),
            None => Err(self.lacks(number)),
        }
    }

    fn lacks(&self, number: Option<usize>) -> Error {
        let what = number.map_or("earlier version".into(), |number| format!("version {number}"));
        let path = self.history_client.history().worktree.path.join(self.only.as_ref().map_or("".as_ref(), Key::path));
        Error::refusal(format!("no {what} of {} is kept", path.display()))
            .hint("`treeguard restore` lists the versions that are, and `treeguard history` what commands changed")
    }

    pub fn print(&self, Row { version, .. }: &Row, to: &mut impl Write) -> io::Result<()> {
        self.finder().read(&version.found, version.file.stamp, |content| io::copy(content, to).map(drop))
    }

    /// It is a step, which keeps what it replaces.
    pub fn restore(&self, row: &Row) -> Result<()> {
        let history = self.history_client.history();
        let finder = self.finder();
        let key = row.key();
        if history.worktree.is_removed() || !history.worktree.path.exists() {
            let name = super::last_worker(&history.worktree);
            let undo = suggest("treeguard undo").with_worker(&name);
            return Err(Error::refusal(format!("{name} was removed, so there is no worktree to put the file in"))
                .hint(format!("`{undo}` brings it back, and `restore --print` gives the content")));
        }
        if row.version.is_current(&key, &finder) {
            return Err(self.lacks(None));
        }
        let undoer = self.history_client.undoer()?;
        let plan = self.plan(&finder, row)?;
        let command = suggest("treeguard restore").path(&row.path).to_string();
        let step = undoer
            .apply(&finder, &self.steps, &plan, Kind::Command, command)
            .map_err(|error| error.hint("nothing was changed; `treeguard restore --print` gives the content"))?;
        step.map_or(Ok(()), |step| self.history_client.log_undo(&step))
    }

    fn plan(&self, finder: &ContentFinder, row: &Row) -> Result<Plan> {
        let history = finder.history;
        let key = row.key();
        let mut file = row.version.file;
        let refusal = |problem: &str| {
            Error::refusal(format!("cannot restore {}: {problem}", history.path(&key).path().display()))
                .hint("nothing was changed; `treeguard restore --print` gives the content")
        };
        match history.look(&key) {
            PathState::File(now) => file.mode = now.mode,
            PathState::Dir { .. } => return Err(refusal("a folder is there now")),
            _ => {}
        }
        let mut goals = vec![(key.clone(), PathState::File(file), false)];
        let has_header = |content: &mut dyn io::Read| Ok(sqlite::has_header(content));
        if finder.read(&row.version.found, file.stamp, has_header).unwrap_or(false) {
            goals.extend(row.version.logs.iter().cloned().map(|(log, state)| (log, state, false)));
        } else if databases::holding(history, &key).is_some_and(|database| database != key) {
            return Err(refusal("it is one part of a database, which only `treeguard undo` sets back as a whole"));
        }
        let plan = Plan::to_reach(finder, goals)?;
        if !plan.conflicts.is_empty() {
            return Err(refusal("a file is where its folder was"));
        } else if !plan.lost.is_empty() {
            return Err(refusal("the database's log of that time is not kept"));
        } else if !plan.databases_in_use(history).is_empty() || !plan.being_written(history).is_empty() {
            return Err(refusal("a program has it open for writing").hint("end that first, as `treeguard stop` does"));
        }
        Ok(plan)
    }
}
