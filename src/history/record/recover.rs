//! Reads the drafts on disk: those of steps that still run, and those that a killed guard or command has left.
//!
//! A draft's journal has only what each path was before. What the step made of it is read from the disk.

use super::draft::Draft;
use super::journal::Record;
use super::seal::{net_changes, seal};
use crate::history::site::History;
use crate::history::state::{Blob, Stamp, State};
use crate::history::step::{Kind, Step};
use crate::history::store::{Damage, lines};
use crate::sys::{Stat, optional};
use rustc_hash::FxHashMap;
use rustix::fs::OFlags;
use std::fs::File;
use std::io;
use std::sync::Arc;

/// Seals each draft that nobody holds.
pub fn recover(history: &Arc<History>) -> io::Result<()> {
    for number in history.store.drafts()? {
        let Some(journal) = optional(history.store.draft(number).open(OFlags::RDWR | OFlags::APPEND, 0))? else {
            continue;
        };
        if journal.try_lock().is_err() || Stat::of(&journal)?.links == 0 {
            continue;
        }
        if history.store.steps(number)?.0.first().is_some_and(|step| step.number == number) {
            history.store.draft(number).unlink()?;
            continue;
        }
        let mut draft = read(history, number, journal)?;
        draft.step.interrupted = true;
        if draft.step.kind == Kind::Undo {
            draft.set_kind(Kind::Aborted);
        }
        seal(draft)?;
    }
    Ok(())
}

/// The steps from that number on that have not expired, with those that still run.
pub fn all_steps(history: &Arc<History>, first: u64) -> io::Result<(Vec<Step>, Vec<Damage>)> {
    let mut running = Vec::new();
    // The drafts come first, so that a step that is sealed meanwhile is not missed.
    for number in history.store.drafts()?.into_iter().filter(|&number| number >= first) {
        if let Some(journal) = optional(history.store.draft(number).open_to_read(OFlags::empty()))? {
            let mut draft = read(history, number, journal)?;
            running.push(Step { changes: net_changes(&mut draft), is_running: true, ..draft.step });
        }
    }
    let (mut steps, damage) = history.store.steps(first)?;
    steps.extend(running);
    steps.sort_by_key(|step| step.number);
    steps.dedup_by_key(|step| step.number);
    let horizon = history.budget.horizon();
    steps.retain(|step| step.is_running || step.time >= horizon);
    Ok((steps, damage))
}

fn read(history: &Arc<History>, number: u64, journal: File) -> io::Result<Draft> {
    let mut records = Vec::new();
    lines::each(&journal, |line| {
        records.extend(lines::decode::<Record>(line));
        Ok(())
    })?;
    let mut draft =
        Draft::resumed(history.clone(), Step { number, ..Step::new(Kind::Command, String::new()) }, journal);
    let (mut intents, mut latest) = (FxHashMap::default(), FxHashMap::default());
    for record in records {
        match record {
            Record::Head(head) => draft.step = Step { not_kept: draft.step.not_kept, ..head.into_owned() },
            Record::NotKept(folder) => draft.step.not_kept.push(folder.into_owned()),
            Record::Intent { id, state } => drop(intents.insert(id, state.into_owned())),
            Record::Lost(id) => draft.owed.values_mut().for_each(|ids| ids.retain(|other| *other != id)),
            Record::Before { id, key, time, state } => {
                let mut before = state.into_owned();
                if let Some(earlier) = latest.insert(key.clone().into_owned(), id) {
                    draft.abandon(earlier, before.clone());
                }
                if let Some(file) = before.file_mut() {
                    let kept = history.store.blob(Blob(number, id)).find()?.map(|stat| Stamp::of(&stat));
                    let is_whole = |kept: Stamp| (kept.size(), kept.time()) == (file.stamp.size(), file.stamp.time());
                    file.blob = kept.is_some_and(is_whole).then_some(Blob(number, id));
                    draft.kept.files.extend(file.blob.map(|blob| (blob, file.stamp.size())));
                }
                draft.insert(id, key.into_owned(), time, before);
            }
        }
    }
    for (key, id) in latest {
        let now = history.look(&key);
        let before = draft.entries.get(&id).map(|entry| &entry.change.before);
        let is_others = intents.get(&id).is_some_and(|intent| !may_follow_from(intent, &now))
            && !before.is_some_and(|before| before.looks_like(&now));
        draft.set_after(id, if is_others { State::Unknown } else { now });
    }
    Ok(draft)
}

/// Whether a change towards `intent` can have left this, when done or half done.
fn may_follow_from(intent: &State, now: &State) -> bool {
    match (intent, now) {
        // A file that came from another disk has another ID.
        (State::File(intent), State::File(now)) => {
            (intent.stamp.size(), intent.stamp.time()) == (now.stamp.size(), now.stamp.time())
        }
        (State::Value(_), _) => intent == now,
        (_, State::Absent | State::Dir { .. }) => true,
        _ => intent == now,
    }
}
