//! What `watch` knows at one moment.

use super::survey::Survey;
use crate::audit::checkouts::Checkouts;
use crate::audit::fold::{Coalescer, GRACE};
use crate::audit::reader::Reader;
use crate::audit::{Event, Op};
use crate::cli::describe;
use crate::cli::output;
use crate::error::Result;
use crate::fleet::status::Status;
use crate::policy::Decision;
use crate::repo::Repo;
use crate::words::count;
use jiff::Timestamp;
use std::collections::VecDeque;
use std::path::{Path, PathBuf};

/// How far back one can scroll.
const MOST_ESCAPES: usize = 1000;

pub struct Board {
    pub repository: String,
    /// `None` until the first has come.
    pub survey: Option<Survey>,
    /// How many rows the log's alarms make.
    pub total: u64,
    /// Those that raised an alarm, newest first.
    pub escapes: VecDeque<Escape>,
    /// How many of them lie above the top of their pane.
    pub scrolled: usize,
    /// By its worktree, since the rows change places.
    selected: Option<PathBuf>,
    reader: Reader,
    folder: Coalescer<Escape>,
    log_problem: Option<String>,
    survey_problem: Option<String>,
}

pub struct Escape {
    time: Timestamp,
    pub worker: String,
    pub process: String,
    pub decision: Decision,
    pub op: Op,
    /// The path that was asked for, and that with all else there is to say. Both are safe to print.
    pub path: String,
    pub paths: String,
}

impl Board {
    pub fn new(repository: &Path, log_dir: &Path) -> Self {
        Self {
            repository: output::safe_path(repository),
            survey: None,
            total: 0,
            escapes: VecDeque::new(),
            scrolled: 0,
            selected: None,
            reader: Reader::alarms(log_dir),
            folder: Coalescer::default(),
            log_problem: None,
            survey_problem: None,
        }
    }

    pub fn read_log(&mut self, repo: &Repo) {
        let Self { reader, folder, total, escapes, scrolled, .. } = self;
        let mut release = |folder: &mut Coalescer<Escape>, cutoff| {
            while let Some(escape) = folder.pop(cutoff) {
                *total += 1;
                escapes.truncate(MOST_ESCAPES - 1);
                escapes.push_front(escape);
                // What is being read stays in its place.
                *scrolled = (*scrolled + usize::from(*scrolled > 0)).min(escapes.len() - 1);
            }
        };
        let mut checkouts = None;
        let read = reader.catch_up(|event, _| {
            folder.push(event, true, |event| Escape::new(event, checkouts.get_or_insert_with(|| Checkouts::of(repo))));
            release(folder, Timestamp::MIN);
            Ok(())
        });
        release(folder, Timestamp::now() - GRACE);
        self.log_problem = read.err().map(|cause| format!("cannot read the log: {cause}"));
    }

    /// After a failure the last good survey stays on show.
    pub fn take(&mut self, survey: Result<Survey>) {
        self.survey_problem = survey.as_ref().err().map(|error| error.to_string());
        self.survey = survey.ok().or(self.survey.take());
    }

    pub fn workers(&self) -> &[Status] {
        self.survey.as_ref().map_or(&[], |survey| &survey.workers)
    }

    /// The first row, until another is chosen.
    pub fn selected_row(&self) -> usize {
        self.workers().iter().position(|worker| Some(&worker.worktree) == self.selected.as_ref()).unwrap_or(0)
    }

    pub fn selected(&self) -> Option<&Status> {
        self.workers().get(self.selected_row())
    }

    pub fn select(&mut self, rows: isize) {
        let row = (self.selected_row() as isize + rows).checked_rem_euclid(self.workers().len() as isize);
        self.selected = row.map(|row| self.workers()[row as usize].worktree.clone());
    }

    pub fn scroll(&mut self, rows: isize) {
        self.scrolled = self.scrolled.saturating_add_signed(rows).min(self.escapes.len().saturating_sub(1));
    }

    pub fn problem(&self) -> Option<String> {
        let skipped = self.reader.skipped.damaged + self.reader.skipped.newer;
        let skipped = (skipped > 0).then(|| format!("cannot read {} of the log", count(skipped, "line")));
        self.log_problem.clone().or(self.survey_problem.clone()).or_else(|| self.survey.as_ref()?.problem()).or(skipped)
    }
}

impl Escape {
    pub fn new(event: &Event, checkouts: &Checkouts) -> Self {
        let mut path = String::new();
        let mut paths = String::new();
        describe::path(&event.exact_path(), checkouts, &mut path);
        describe::paths(event, checkouts, &mut paths);
        let worker = event.worker.to_string();
        let process = event.process.to_string();
        Self { time: event.time, worker, process, decision: event.decision, op: event.op, path, paths }
    }

    /// The time of day, or the date if that is not today's.
    pub fn time(&self) -> String {
        let then = describe::local_time(self.time);
        let now = describe::local_time(Timestamp::now());
        let (date, time) = then.split_once(' ').unwrap_or_default();
        if now.starts_with(date) { time } else { date }.to_owned()
    }
}
