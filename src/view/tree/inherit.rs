//! Inherited files are real files of the worktree. This decides which copy shows at main's path: main's own until
//! the worker has changed it, so that `cp MAIN/.env .env` reads one file and writes another.

use super::{MainCheckout, Permit, Tree};
use crate::error::Result;
use crate::inherit::{self, Manifest, Record};
use crate::repo::{Tracked, Worktree};
use crate::sys::stat::stamp_of;
use crate::sys::{Errno, Identity, Spot, Stat, files, is};
use crate::view::recent::Recent;
use crate::view::route::{Located, Veil};
use parking_lot::{Mutex, RwLock};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

/// The kernel reports a `close` after that has returned. So a file counts as open only after this many pauses.
const CLOSING: (u32, Duration) = (10, Duration::from_millis(1));
const LARGEST_COMPARED: u64 = 256 << 20;

pub struct Inheritance {
    /// With the stamp of its file.
    record: RwLock<(u64, Arc<Record>)>,
    manifests: Recent<PathBuf, Arc<Manifest>>,
    sources: Recent<PathBuf, Spot>,
    /// The inherited paths that git tracks in the worktree, once that was asked.
    tracked: Mutex<Option<Tracked>>,
    /// The files that were emptied or made by the worktree's path. Each is alive while its writer has it open.
    rewrites: Recent<Identity, Weak<()>>,
    /// By the stamps of the two copies.
    alike: Recent<(u64, u64), bool>,
}

impl Inheritance {
    pub fn new(worktree: &Worktree) -> Result<Self> {
        Ok(Self {
            record: RwLock::new((stamp_of(&Record::file(worktree)), Arc::new(Record::read(worktree)?))),
            manifests: Recent::new(256),
            sources: Recent::new(256),
            tracked: Mutex::default(),
            rewrites: Recent::new(1024),
            alike: Recent::new(4096),
        })
    }

    pub fn refresh(&self, worktree: &Worktree) {
        let stamp = stamp_of(&Record::file(worktree));
        if self.record.read().0 != stamp {
            match Record::read(worktree) {
                Ok(record) => *self.record.write() = (stamp, Arc::new(record)),
                Err(error) => tracing::warn!("{error}"),
            }
            self.manifests.clear();
        }
        self.sources.clear();
        *self.tracked.lock() = None;
    }

    pub fn record(&self) -> Arc<Record> {
        self.record.read().1.clone()
    }

    fn is_unchanged(&self, rel: &Path, stat: &Stat) -> bool {
        let record = self.record();
        let Some((root, _)) = record.find(rel) else { return false };
        let manifest = self.manifests.get(root).unwrap_or_else(|| {
            let manifest = Arc::new(record.manifest(root).unwrap_or_default());
            self.manifests.insert(root.to_owned(), manifest.clone());
            manifest
        });
        files::within(rel, root).is_some_and(|within| manifest.is_unchanged(within, stat))
    }

    fn is_being_rewritten(&self, file: Identity) -> bool {
        let (pauses, pause) = CLOSING;
        let is_open = |writer: &Weak<()>| (writer.strong_count() > 0).then(|| std::thread::sleep(pause)).is_some();
        self.rewrites.get(&file).is_some_and(|writer| (0..pauses).all(|_| is_open(&writer)))
    }
}

impl Tree {
    /// The names that git inside is to ignore, and a number that changes when they may have.
    pub(in crate::view) fn inherited_names(&self) -> (u64, impl FnOnce() -> Vec<PathBuf>) {
        let known = self.main.as_ref().map(|main| main.inheritance.record.read().clone());
        (known.as_ref().map_or(0, |(stamp, _)| *stamp), move || {
            let copies = known.iter().flat_map(|(_, record)| record.copies()).map(|(root, _)| root.to_owned());
            copies.chain(self.settings.share.iter().filter(|folder| self.shows_shared(folder)).cloned()).collect()
        })
    }

    /// Whether a `share` folder shows in the worktree too, which it does unless the worktree has files there.
    pub fn shows_shared(&self, rel: &Path) -> bool {
        let ours = self.top.join(rel);
        let is_empty = |stat: Stat| stat.is_dir() && ours.list().is_ok_and(|entries| entries.is_empty());
        self.main.is_some() && ours.stat().map_or_else(|error| is(&error, Errno::NOENT), is_empty)
    }

    /// Whether it lies in an entry of the record, be that a copy or the worktree's own, and git does not track it.
    pub(super) fn is_on_record(&self, rel: &Path) -> bool {
        let Some(main) = &self.main else { return false };
        let record = main.inheritance.record();
        let ask = || Tracked::of(&self.worktree.path).unwrap_or_default().only(|path| record.find(path).is_some());
        record.find(rel).is_some() && !main.inheritance.tracked.lock().get_or_insert_with(ask).contains(rel)
    }

    /// Main's copy of a path in the entry `root`, which may be a symlink there.
    pub(super) fn mains_copy(&self, main: &MainCheckout, root: &Path, rel: &Path) -> Spot {
        let source = main.inheritance.sources.get(root).unwrap_or_else(|| {
            let source = inherit::source(&main.top, root).ok().flatten().unwrap_or_else(|| main.top.join(root));
            main.inheritance.sources.insert(root.to_owned(), source.clone());
            source
        });
        source.join(files::within(rel, root).unwrap_or(rel))
    }

    /// Whether main's file shows at main's path although the worktree has one too.
    pub(super) fn yields_to_main(&self, at: &Located, ours: &Stat, (lower, theirs): (&Spot, &Stat)) -> bool {
        let Some(MainCheckout { inheritance, .. }) = &self.main else { return false };
        let is_alike = || {
            let key = (ours.stamp(), theirs.stamp());
            let alike = inheritance.alike.get(&key).unwrap_or_else(|| at.route.top.has_same_content(lower));
            if ours.is_settled() && theirs.is_settled() {
                inheritance.alike.insert(key, alike);
            }
            alike
        };
        let may_be_alike = (ours.size, ours.mode) == (theirs.size, theirs.mode) && ours.size <= LARGEST_COMPARED;
        ours.size == 0
            || inheritance.is_unchanged(&at.route.rel, ours)
            || (ours.is_file() && may_be_alike && is_alike())
            || inheritance.is_being_rewritten(ours.identity)
    }

    /// What was written by main's path shows there from now on, whatever it holds.
    pub(super) fn veil_mains_copy(&self, at: &Located) -> io::Result<()> {
        match &at.route.lower {
            Some((lower, Veil::WorkersChanges)) if lower.find()?.is_some_and(|theirs| !theirs.is_dir()) => {
                self.layer.hidden.set(files::bytes(&at.route.rel), b"")
            }
            _ => Ok(()),
        }
    }

    /// Called for a file that was just made or emptied. By the worktree's path, that lets main's copy show again.
    pub(super) fn note_rewrite(&self, at: &Located, permit: &mut Permit) -> io::Result<()> {
        let main = self.main.as_ref().filter(|_| at.route.zone.is_in_worktree());
        let Some(main) = main.filter(|main| main.inheritance.record().find(&at.route.rel).is_some()) else {
            return Ok(());
        };
        main.inheritance.rewrites.insert(at.existing()?.identity, Arc::downgrade(permit.writer.insert(Arc::new(()))));
        self.layer.hidden.remove(files::bytes(&at.route.rel))
    }

    /// The name, at or above `rel`, that is only a symlink to its twin in main. It has no copy to take a write.
    pub(super) fn linked_root<'a>(&self, main: &MainCheckout, rel: &'a Path) -> Option<&'a Path> {
        if self.layer.is_old() && (self.layer.files.join(rel).exists() || self.layer.removed.covers(rel)) {
            return Some(rel).filter(|rel| !files::bytes(rel).is_empty());
        }
        let meets_a_link = self.top.join(rel).stat().map_or_else(|error| is(&error, Errno::LOOP), |it| it.is_symlink());
        // Reading a link sets its time of access, so one that has no twin is left alone.
        let is_it = |name: &&Path| main.top.join(name).exists() && self.top.join(name).leads_to(&main.top.join(name));
        meets_a_link.then(|| files::prefixes(rel).find(is_it)).flatten()
    }
}
