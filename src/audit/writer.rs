//! Appends events. Each is one `write`, made before the call that caused it returns, so guards share the
//! files without a lock and a crash loses no event that was acknowledged.

use super::fold::Escapes;
use super::{ESCAPES, Event, Op, ROUTINE, ROUTINE_OLD, log_dir};
use crate::error::{Context, Result};
use crate::policy::{Decision, Rule};
use crate::repo::Repo;
use crate::sys::{Stat, files};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The routine file is rotated at this size, and one old file is kept.
const ROTATE_AT: u64 = 64 << 20;
/// How long a writer goes on before it looks whether another has rotated the file.
const RECHECK: Duration = Duration::from_millis(200);
/// How many alarms are kept in memory while the log cannot be written.
const MOST_HELD: usize = 1000;

pub struct Writer {
    dir: PathBuf,
    rotate_at: u64,
    routine: Mutex<Option<(File, Instant)>>,
    /// The lines of the alarms that are yet to be written.
    held: Mutex<VecDeque<Vec<u8>>>,
    escapes: Mutex<Escapes>,
    removed: AtomicU64,
    lost: AtomicU64,
}

impl Writer {
    /// Fails if the log cannot be written now.
    pub fn open(dir: &Path) -> io::Result<Self> {
        files::make_private_dir(dir)?;
        files::append_to(&dir.join(ESCAPES))?;
        Ok(Self {
            dir: dir.to_owned(),
            rotate_at: ROTATE_AT,
            routine: Mutex::default(),
            held: Mutex::default(),
            escapes: Mutex::default(),
            removed: 0.into(),
            lost: 0.into(),
        })
    }

    /// An event that cannot be written is counted, and the write that it tells of stays contained.
    pub fn record(&self, event: &Event) {
        if event.raises_alarm() {
            self.escapes.lock().add(event);
        }
        if let Err(error) = self.append(event)
            && self.lost.fetch_add(1, Relaxed) == 0
        {
            tracing::error!("cannot write the log in {}: {error}", self.dir.display());
        }
    }

    /// Tries again to write the alarms that could not be written.
    pub fn catch_up(&self) {
        let _ = self.write_alarms(&mut self.held.lock());
    }

    fn write_alarms(&self, lines: &mut VecDeque<Vec<u8>>) -> io::Result<()> {
        while let Some(line) = lines.front() {
            self.reopen(ESCAPES)?.write_all(line)?;
            lines.pop_front();
        }
        Ok(())
    }

    /// The alarms as people count them.
    pub fn escapes(&self) -> u64 {
        self.escapes.lock().count()
    }

    /// Called when an escape has removed a file of the worker's own.
    pub fn note_removal(&self) {
        self.removed.fetch_add(1, Relaxed);
    }

    pub fn removed(&self) -> u64 {
        self.removed.load(Relaxed)
    }

    pub fn lost(&self) -> u64 {
        self.lost.load(Relaxed)
    }

    fn append(&self, event: &Event) -> io::Result<()> {
        let mut line = Vec::with_capacity(384);
        serde_json::to_writer(&mut line, event)?;
        line.push(b'\n');
        if event.raises_alarm() {
            let mut held = self.held.lock();
            held.push_back(line);
            return self.write_alarms(&mut held).inspect_err(|_| held.truncate(MOST_HELD));
        }
        let mut routine = self.routine.lock();
        let (mut file, opened) = match routine.take() {
            Some((file, opened)) if opened.elapsed() < RECHECK => (file, opened),
            _ => (self.open_routine()?, Instant::now()),
        };
        file.write_all(&line)?;
        *routine = Some((file, opened));
        Ok(())
    }

    fn open_routine(&self) -> io::Result<File> {
        let file = self.reopen(ROUTINE)?;
        let path = self.dir.join(ROUTINE);
        let stat = Stat::of(&file)?;
        // The lock keeps two guards from rotating one after the other.
        if stat.size >= self.rotate_at && file.try_lock().is_ok() && Stat::of_path(&path)?.identity == stat.identity {
            fs::rename(&path, self.dir.join(ROUTINE_OLD))?;
            return self.reopen(ROUTINE);
        }
        Ok(file)
    }

    /// Ends a line that a crash or a full disk tore, so that the next event starts on its own.
    fn reopen(&self, name: &str) -> io::Result<File> {
        let mut file = files::append_to(&self.dir.join(name))?;
        let mut last = [b'\n'];
        file.read_at(&mut last, Stat::of(&file)?.size.saturating_sub(1))?;
        if last != *b"\n" {
            file.write_all(b"\n")?;
        }
        Ok(file)
    }
}

pub fn open_log(repo: &Repo) -> Result<Writer> {
    repo.make_state_dir()?;
    Writer::open(&log_dir(repo)).context(format_args!("cannot write the log in {}", log_dir(repo).display()))
}

/// Logs a change that one of treeguard's commands made in a worktree, past its guard.
pub fn record_own_write(repo: &Repo, worker: &str, op: Op, path: &Path) -> Result<()> {
    let event = Event::new(worker, op, Decision::Allowed, Rule::WORKTREE.name, path).with_target(Some(path));
    open_log(repo)?.record(&Event { pid: std::process::id(), process: "treeguard".into(), ..event });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routine_events_rotate_away_and_escapes_stay() {
        let dir = tempfile::tempdir().unwrap();
        for round in 0..4 {
            let writer = Writer { rotate_at: 1, ..Writer::open(dir.path()).unwrap() };
            let path = PathBuf::from(format!("/file-{round}"));
            writer.record(&Event::new("w", Op::Write, Decision::Allowed, "worktree", &path));
            writer.record(&Event::new("w", Op::Write, Decision::Blocked, "main-checkout", &path));
        }
        let lines = |name| fs::read_to_string(dir.path().join(name)).unwrap().lines().count();
        assert_eq!([lines(ESCAPES), lines(ROUTINE), lines(ROUTINE_OLD)], [4, 1, 1]);
    }
}
