//! Finds the bytes that a file had, and tells whether two states are the same to a person.
//!
//! Content is stored only when something threatens it. So that of a file which was only moved lies with a later change of
//! the same stamp, or still in the worktree.

use crate::history::site::History;
use crate::history::state::{Content, FileState, Key, PathState, Stamp};
use crate::history::step::Step;
use crate::history::store::digest;
use crate::sys::Stat;
use rustc_hash::FxHashMap;
use rustix::fs::OFlags;
use smallvec::SmallVec;
use std::io::{self, Read};

pub struct ContentFinder<'a> {
    pub history: &'a History,
    leads: FxHashMap<Stamp, Leads<'a>>,
}

/// The places at which the content of one stamp may be.
#[derive(Default)]
struct Leads<'a> {
    stored: SmallVec<[&'a FileState; 1]>,
    paths: SmallVec<[&'a Key; 1]>,
    /// A write has left the stamp as it was, so it stands for more than one content.
    is_ambiguous: bool,
}

#[derive(Debug, Clone)]
pub enum Found {
    Empty,
    Stored(Content),
    Live(Key),
}

impl<'a> ContentFinder<'a> {
    /// `steps` are those to be asked about, and all later ones.
    pub fn new(history: &'a History, steps: &'a [Step]) -> Self {
        let mut all = FxHashMap::<_, Leads>::default();
        for change in steps.iter().flat_map(|step| &step.changes) {
            let is_hidden_write =
                !change.same && change.before.file().is_some() && change.before.looks_like(&change.after);
            for file in [&change.before, &change.after].into_iter().filter_map(PathState::file) {
                let leads = all.entry(file.stamp).or_default();
                leads.is_ambiguous |= is_hidden_write;
                if file.content.is_some() && leads.stored.iter().all(|known| known.content != file.content) {
                    leads.stored.push(file);
                }
                if !leads.paths.contains(&&change.key) {
                    leads.paths.push(&change.key);
                }
            }
        }
        Self { history, leads: all }
    }

    /// `None` if it was not kept, or is kept no longer.
    pub fn find(&self, file: &FileState) -> Option<Found> {
        let contents = &self.history.store.contents;
        if file.stamp.size() == 0 {
            return Some(Found::Empty);
        } else if contents.has(file) {
            return file.content.map(Found::Stored);
        }
        let leads = self.leads.get(&file.stamp).filter(|leads| !leads.is_ambiguous)?;
        if let Some(other) = leads.stored.iter().find(|other| contents.has(other)) {
            return other.content.map(Found::Stored);
        }
        let has_it = |key: &&&Key| self.history.look(key).file().is_some_and(|now| now.stamp == file.stamp);
        leads.paths.iter().rev().find(has_it).map(|&key| Found::Live(key.clone()))
    }

    /// Hands the bytes to `reader`. Fails if they turn out not to be those of `stamp`.
    pub fn read<T>(
        &self, found: &Found, stamp: Stamp, reader: impl FnOnce(&mut dyn Read) -> io::Result<T>,
    ) -> io::Result<T> {
        match found {
            Found::Empty => reader(&mut io::empty()),
            Found::Stored(content) => reader(&mut self.history.store.contents.open(*content, stamp.size())?),
            Found::Live(key) => {
                let file = self.history.path(key).open_to_read(OFlags::NONBLOCK)?;
                let done = reader(&mut (&file).take(stamp.size()))?;
                if Stamp::of(&Stat::of(&file)?) != stamp {
                    return Err(io::Error::other(format!("{} is being written", key.shown().display())));
                }
                Ok(done)
            }
        }
    }

    pub fn bytes(&self, file: &FileState) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read(&self.find(file)?, file.stamp, |source| source.read_to_end(&mut bytes)).ok()?;
        Some(bytes)
    }

    fn hash_at(&self, found: &Found, stamp: Stamp) -> Option<Content> {
        match found {
            Found::Stored(hash @ Content::Hashed(_)) => Some(*hash),
            _ => self.read(found, stamp, |source| digest(source, stamp.size())).ok(),
        }
    }

    /// A hash tells the content even when that is no longer kept.
    fn hash(&self, file: &FileState) -> Option<Content> {
        match file.content {
            Some(hash @ Content::Hashed(_)) => Some(hash),
            _ => self.hash_at(&self.find(file)?, file.stamp),
        }
    }

    fn is_content_of(&self, one: &FileState, other: &FileState, others_hash: impl Fn() -> Option<Content>) -> bool {
        if let Some((ours, theirs)) = one.entries.zip(other.entries) {
            return ours == theirs;
        } else if one.stamp.size() != other.stamp.size() || one.stamp.size() == 0 {
            return one.stamp.size() == other.stamp.size();
        }
        let compare = || Some(self.hash(one)? == others_hash()?);
        // A write can leave the stamp as it was, so a stored content is believed first.
        if one.stamp == other.stamp {
            one.content.is_none() || compare().unwrap_or(true)
        } else {
            compare() == Some(true)
        }
    }

    /// For two states on record.
    pub fn have_one_content(&self, one: &FileState, other: &FileState) -> bool {
        (one.content.is_some() && one.content == other.content) || self.is_content_of(one, other, || self.hash(other))
    }

    /// Whether the file that `key` has `now` holds the content of one on record.
    pub fn has_content_of(&self, then: &FileState, key: &Key, now: &FileState) -> bool {
        self.is_content_of(then, now, || self.hash_at(&Found::Live(key.clone()), now.stamp))
    }

    /// For two states on record.
    pub fn are_alike(&self, one: &PathState, other: &PathState) -> bool {
        match (one, other) {
            (PathState::File(one), PathState::File(other)) => {
                one.mode == other.mode && self.have_one_content(one, other)
            }
            _ => one.looks_like(other),
        }
    }

    /// Whether what `key` has `now` is a state on record.
    pub fn is_now(&self, then: &PathState, key: &Key, now: &PathState) -> bool {
        match (then, now) {
            (PathState::File(then), PathState::File(now)) => {
                then.mode == now.mode && self.has_content_of(then, key, now)
            }
            _ => then.looks_like(now),
        }
    }
}
