//! What takes git to find out, gathered on a thread of its own so that the screen never waits.

use crate::cli::output;
use crate::cli::terminal::Terminal;
use crate::error::Result;
use crate::fleet::Fleet;
use crate::fleet::status;
use crate::fleet::status::Status;
use crate::repo::Repo;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
/// A pause is at least this many times as long as the survey before it, since the workers need the machine.
const PAUSE_FACTOR: u32 = 4;

pub struct Survey {
    pub workers: Vec<Status>,
    /// Each file that several workers have changed, as text that is safe to print, with their IDs.
    pub overlaps: Vec<(String, Vec<String>)>,
}

/// Surveys until the receiver is dropped.
pub fn keep_taking(repo: Repo) -> Receiver<Result<Survey>> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let fleet = Fleet::new(repo, &Terminal);
        let mut start = Instant::now();
        while sender.send(status::status(&fleet).map(Survey::of)).is_ok() {
            thread::sleep(SHORTEST_PAUSE.max(start.elapsed() * PAUSE_FACTOR));
            start = Instant::now();
        }
    });
    receiver
}

impl Survey {
    fn of(mut workers: Vec<Status>) -> Self {
        let mut by_file = BTreeMap::<_, Vec<String>>::new();
        for status in &workers {
            for path in BTreeSet::from_iter(status.overlaps.iter().flat_map(|overlap| &overlap.paths)) {
                by_file.entry(path).or_default().push(status.worker.clone());
            }
        }
        let mut overlaps: Vec<_> = by_file.into_iter().map(|(path, ids)| (output::safe_path(path), ids)).collect();
        // What matters most stays in sight when a pane is too short.
        overlaps.sort_by_key(|(_, ids)| std::cmp::Reverse(ids.len()));
        workers.sort_by_key(|status| (!status.waiting, !status.running));
        Self { workers, overlaps }
    }

    pub fn problem(&self) -> Option<String> {
        self.workers.iter().find_map(|status| Some(format!("{}: {}", status.worker, status.problems.first()?)))
    }
}
