//! Reads the drafts on disk: those of steps that still run, and those that a killed guard or command has left.
//!
//! A draft has only what each path was before. What the step made of it is read from the disk.

use super::seal::{Ended, drop_unchanged, seal};
use crate::history::site::History;
use crate::history::state::{Area, Key, PathState};
use crate::history::step::{Kind, Step, nanoseconds};
use crate::history::store::Journal;
use crate::history::store::drafts::{self, DraftFile, Unsealed};
use std::io;

/// Seals each draft that nobody holds. For the one that is `awaited`, it waits until whoever holds it has sealed it.
pub fn recover(history: &History, awaited: Option<u64>) -> io::Result<()> {
    let store = &history.store;
    for number in drafts::numbers(store)? {
        let Some(file) = DraftFile::claim(store, number, awaited == Some(number))? else { continue };
        let Some(mut step) = read(history, number)? else { continue };
        if is_sealed(history, &step)? {
            file.remove(store)?;
            continue;
        }
        step.interrupted = true;
        if step.kind == Kind::Undo {
            step.kind = Kind::Aborted;
        }
        seal(history, Ended { step, file, moved_in: Vec::new(), written_logs: None })?;
    }
    Ok(())
}

/// Its writer may have died just after adding it to the journal.
fn is_sealed(history: &History, draft: &Step) -> io::Result<bool> {
    let mut newest_first = Journal(&history.store).newest_first()?;
    while let Some((_, step)) = newest_first.next_step()?.filter(|(_, step)| step.ended >= nanoseconds(draft.time)) {
        if step.number == draft.number {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The steps that are not sealed, with what they have changed so far.
pub fn running_steps(history: &History) -> io::Result<Vec<Step>> {
    let mut steps = Vec::new();
    for number in drafts::numbers(&history.store)? {
        if let Some(mut step) = read(history, number)? {
            drop_unchanged(&mut step.changes);
            steps.push(Step { is_running: true, ..step });
        }
    }
    Ok(steps)
}

fn read(history: &History, number: u64) -> io::Result<Option<Step>> {
    let Some(Unsealed { mut step, open }) = drafts::read(&history.store, number)? else { return Ok(None) };
    let is_there = history.path(&Key::new(Area::Worktree, "".as_ref())).exists();
    for (place, intent) in open {
        let change = &mut step.changes[place];
        let now = history.look(&change.key);
        let is_others = intent.is_some_and(|intent| !may_follow_from(&intent, &now)) && !change.before.looks_like(&now);
        change.after = if is_others || !is_there { PathState::Unknown } else { now };
    }
    Ok(Some(step))
}

/// Whether a change towards `intent` can have left this, when done or half done.
fn may_follow_from(intent: &PathState, now: &PathState) -> bool {
    match (intent, now) {
        // A file that came from another disk has another ID.
        (PathState::File(intent), PathState::File(now)) => {
            (intent.stamp.size(), intent.stamp.time()) == (now.stamp.size(), now.stamp.time())
        }
        (PathState::Value(_), _) => intent == now,
        (_, PathState::Absent | PathState::Dir { .. }) => true,
        _ => intent == now,
    }
}
