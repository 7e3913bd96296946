//! What a draft writes down before each change, so that its step can be sealed after a crash.

use crate::history::state::{Key, State};
use crate::history::step::Step;
use crate::history::store::lines;
use crate::history::text::Text;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::fs::File;
use std::io::Write;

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
