//! What a draft writes down before each change, so that its step can be sealed after a crash.

use crate::history::state::{Key, State};
use crate::history::step::{Kind, Step};
use crate::history::store::{Store, lines};
use crate::history::text::Text;
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Record<'a> {
    /// The step, as yet without changes. A later one replaces it.
    Head(Cow<'a, Step>),
    /// A kept file of this content has the entry's number.
    Before {
        id: u32,
        key: Cow<'a, Key>,
        time: i64,
        state: Cow<'a, State>,
    },
    /// What an undo is about to make of that entry.
    Intent {
        id: u32,
        state: Cow<'a, State>,
    },
    /// That entry's content was changed, and could not be kept.
    Lost(u32),
    NotKept(Cow<'a, Text>),
}

/// A failure stops no write: the step is whole in memory, and only a crash would show the gap.
pub fn write(mut journal: &File, number: u64, record: &Record) {
    if let Err(error) = lines::encode(number, record).and_then(|line| journal.write_all(&line)) {
        tracing::info!("cannot write the draft of step {number}: {error}");
    }
}

/// The newest step, be it under way or sealed. A server's writes in the background are passed over while they go on.
pub fn latest_step(store: &Store) -> io::Result<Option<Step>> {
    let head = |number| {
        let mut line = Vec::new();
        BufReader::new(store.draft(number).open_to_read(OFlags::empty()).ok()?).read_until(b'\n', &mut line).ok()?;
        let Record::Head(step) = lines::decode(&line)? else { return None };
        Some(step.into_owned()).filter(|step| step.kind != Kind::Background)
    };
    let running = store.drafts()?.into_iter().rev().find_map(head);
    Ok(running.into_iter().chain(store.latest()?).max_by_key(|step| step.number))
}
