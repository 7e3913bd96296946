//! Finds the bytes that a file had. They lie in a kept file, or at the start of a later content: one that a later step
//! has kept, or that a file of the worktree still has.

use super::site::History;
use super::state::{Blob, FileState, Key, Stamp, State};
use super::step::Step;
use crate::sys::{RootedPath, Stat, files};
use rustc_hash::FxHashMap;
use rustix::fs::OFlags;
use smallvec::SmallVec;
use std::fs::File;
use std::io::{self, BufReader, Read};

pub struct Content<'a> {
    history: &'a History,
    leads: FxHashMap<Stamp, Leads<'a>>,
}

/// The places at which one content may be.
#[derive(Default)]
struct Leads<'a> {
    blobs: SmallVec<[Blob; 1]>,
    paths: SmallVec<[&'a Key; 1]>,
    within: Option<Stamp>,
}

/// A file whose first `size` bytes are the content.
#[derive(Clone)]
pub struct Found {
    pub path: RootedPath,
    pub size: u64,
    /// For a file that is still in use: where, and what it must go on being.
    pub live: Option<(Key, Stamp)>,
}

impl<'a> Content<'a> {
    /// `steps` are those to be asked about, and all later ones.
    pub fn new(history: &'a History, steps: &'a [Step]) -> Self {
        let mut leads = FxHashMap::<_, Leads>::default();
        for change in steps.iter().flat_map(|step| &step.changes) {
            for file in [&change.before, &change.after].into_iter().filter_map(State::file) {
                let leads = leads.entry(file.stamp).or_default();
                leads.blobs.extend(file.blob);
                leads.within = leads.within.or(file.within.filter(|later| *later != file.stamp));
                leads.paths.extend((leads.paths.last() != Some(&&change.key)).then_some(&change.key));
            }
        }
        Self { history, leads }
    }

    /// `None` if it was not kept, or is kept no longer. An empty file needs no finding.
    pub fn find(&self, file: &FileState) -> Option<Found> {
        let size = file.stamp.size();
        // A kept file gets its time last, and loses it if anything writes to it.
        let kept = |blob: &Blob, stamp: Stamp| {
            let path = self.history.store.blob(*blob);
            let found = Stamp::of(&path.stat().ok()?);
            ((found.size(), found.time()) == (stamp.size(), stamp.time())).then_some(Found { path, size, live: None })
        };
        let live = |key: &Key, stamp: Stamp| {
            let path = self.history.path(key);
            (Stamp::of(&path.stat().ok()?) == stamp).then(|| Found { path, size, live: Some((key.clone(), stamp)) })
        };
        if let Some(blob) = &file.blob
            && let Some(found) = kept(blob, file.stamp)
        {
            return Some(found);
        }
        let trail = std::iter::successors(Some(file.stamp), |stamp| self.leads.get(stamp)?.within);
        trail.take(self.leads.len()).find_map(|stamp| {
            let leads = self.leads.get(&stamp)?;
            // Where its own copy has gone, a file with the same stamp may be what took its place.
            let paths = leads.paths.iter().filter(|_| file.blob.is_none() || stamp != file.stamp);
            leads
                .blobs
                .iter()
                .find_map(|blob| kept(blob, stamp))
                .or_else(|| paths.rev().find_map(|key| live(key, stamp)))
        })
    }

    pub fn read(&self, file: &FileState) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        if file.stamp.size() > 0 {
            let found = self.find(file)?;
            let source = found.open().ok()?;
            (&source).take(found.size).read_to_end(&mut bytes).and_then(|_| found.check(&source)).ok()?;
        }
        Some(bytes)
    }

    /// Whether two states on record are the same to a person.
    pub fn are_alike(&self, one: &State, other: &State) -> bool {
        let (State::File(one), State::File(other)) = (one, other) else { return one.looks_like(other) };
        self.has_content_of(one, other, || self.find(other))
    }

    /// Whether what `key` has `now` is that state on record.
    pub fn is_now(&self, then: &State, key: &Key, now: &State) -> bool {
        let (State::File(then), State::File(now)) = (then, now) else { return then.looks_like(now) };
        self.has_content_of(then, now, || {
            Some(Found { path: self.history.path(key), size: now.stamp.size(), live: None })
        })
    }

    fn has_content_of(&self, one: &FileState, other: &FileState, find_other: impl Fn() -> Option<Found>) -> bool {
        if let Some((ours, theirs)) = one.entries.zip(other.entries) {
            return ours == theirs;
        }
        let compare = || self.find(one)?.is_like(&find_other()?).ok();
        // A write can leave the stamp as it was, so a copy is believed first.
        let is_alike = || match one.stamp == other.stamp {
            true => one.blob.is_none() || compare().unwrap_or(true),
            false => one.stamp.size() == 0 || compare().unwrap_or(false),
        };
        (one.mode, one.stamp.size()) == (other.mode, other.stamp.size()) && is_alike()
    }
}

impl Found {
    pub fn open(&self) -> io::Result<File> {
        self.path.open_to_read(OFlags::NONBLOCK)
    }

    /// Called after reading. Fails if a file that is in use has changed meanwhile.
    pub fn check(&self, file: &File) -> io::Result<()> {
        match &self.live {
            Some((key, stamp)) if Stamp::of(&Stat::of(file)?) != *stamp => {
                Err(io::Error::other(format!("{} is being written", key.shown().display())))
            }
            _ => Ok(()),
        }
    }

    fn is_like(&self, other: &Self) -> io::Result<bool> {
        let reader = |found: &Self| found.open().map(|file| BufReader::new(file.take(found.size)));
        files::have_same_bytes(reader(self)?, reader(other)?)
    }
}
