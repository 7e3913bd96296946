//! What a table holds.

use crate::repo::{ObjectId, RefName};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Header {
    /// The bytes of an object's ID.
    pub hash_size: usize,
    /// The range of its *update indices*, which number the transactions.
    pub first: u64,
    pub last: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Target {
    /// `peeled` is what an annotated tag points at.
    Object {
        id: ObjectId,
        peeled: Option<ObjectId>,
    },
    Symbolic(Vec<u8>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RefRecord {
    pub index: u64,
    /// `None` deletes the ref.
    pub target: Option<Target>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LogEntry {
    pub old: ObjectId,
    pub new: ObjectId,
    pub name: Vec<u8>,
    pub email: Vec<u8>,
    pub time: u64,
    /// As it is written: 130 for `+0130`.
    pub zone: i16,
    pub message: Vec<u8>,
}

pub type Refs = BTreeMap<RefName, RefRecord>;
/// By ref and update index, the newest first. `None` deletes the entry.
pub type Logs = BTreeMap<(RefName, Reverse<u64>), Option<Arc<LogEntry>>>;

#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Records {
    pub refs: Refs,
    pub logs: Logs,
}

impl Target {
    /// As a loose ref's file has it.
    pub fn text(&self) -> Vec<u8> {
        match self {
            Self::Object { id, .. } => id.as_bytes().into(),
            Self::Symbolic(name) => [b"ref: ", &name[..]].concat(),
        }
    }
}

impl LogEntry {
    /// As a reflog's file has it.
    pub fn line(&self) -> Vec<u8> {
        let ids = format!("{} {} ", self.old, self.new);
        let when = format!("> {} {:+05}\t", self.time, self.zone);
        let mut line =
            [ids.as_bytes(), &self.name, b" <", &self.email, when.as_bytes(), self.message.trim_ascii_end()].concat();
        for byte in line.iter_mut().filter(|byte| **byte == b'\n') {
            *byte = b' ';
        }
        [line, b"\n".into()].concat()
    }

    pub fn parse_line(line: &[u8]) -> Option<Self> {
        let mut rest = line;
        let mut until = |end: &[u8]| {
            let (field, after) = rest.split_at(memchr::memmem::find(rest, end)?);
            rest = &after[end.len()..];
            Some(field)
        };
        let old = ObjectId::parse(until(b" ")?)?;
        let new = ObjectId::parse(until(b" ")?)?;
        let name = until(b" <")?.into();
        let email = until(b"> ")?.into();
        let time = str::from_utf8(until(b" ")?).ok()?.parse().ok()?;
        let zone = str::from_utf8(until(b"\t")?).ok()?.parse().ok()?;
        Some(Self { old, new, name, email, time, zone, message: rest.into() })
    }
}

impl Records {
    pub fn is_empty(&self) -> bool {
        self.refs.is_empty() && self.logs.is_empty()
    }

    pub fn last_index(&self) -> Option<u64> {
        self.refs.values().map(|record| record.index).chain(self.logs.keys().map(|(_, index)| index.0)).max()
    }
}
