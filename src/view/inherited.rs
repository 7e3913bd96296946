//! Inherited files are real files of the worktree. This decides which copy shows at main's path: main's own until
//! the worker has changed it, so that `cp MAIN/.env .env` reads one file and writes another.

use crate::concurrency::{Cache, Memo};
use crate::error::Result;
use crate::inherit::dotenv::{self, Rewriter};
use crate::inherit::{self, Manifest, Record};
use crate::policy::Settings;
use crate::repo::{Tracked, Worktree};
use crate::sys::stat::stamp_of;
use crate::sys::{Errno, Identity, ReadPath, RootedPath, Stat, files, is};
use crate::view::route::Route;
use parking_lot::{Mutex, RwLock};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

/// The kernel reports a `close` after that has returned. So a file counts as open only after this many pauses.
const CLOSING: (u32, Duration) = (10, Duration::from_millis(1));
const LARGEST_COMPARED: u64 = 256 << 20;

pub struct Inherited {
    worktree: Worktree,
    worktree_root: ReadPath,
    main_root: ReadPath,
    /// The `share` folders, which are no files of the worktree's either.
    shared: Vec<PathBuf>,
    rewriter: Rewriter,
    /// Main's dotenv files as the worker would inherit them now, by their stamps. `None` if that changes nothing.
    rewritten: Cache<u64, Option<ReadPath>>,
    /// With the stamp of its file.
    record: RwLock<(u64, Arc<Record>)>,
    manifests: Cache<PathBuf, Arc<Manifest>>,
    /// What each entry is in main, with a symlink followed.
    sources: Cache<PathBuf, ReadPath>,
    /// The inherited paths that git tracks in the worktree.
    tracked: Memo<(), Tracked>,
    /// The index's stamp and the record's entries, on which those depend.
    tracked_for: Mutex<(u64, Vec<PathBuf>)>,
    /// The files that were emptied or made by the worktree's path. Each is alive while its writer has it open.
    rewrites: Cache<Identity, Weak<()>>,
    /// Whether two copies have the same content, by their stamps.
    alike: Cache<(u64, u64), bool>,
}

impl Inherited {
    pub fn open(
        worktree: &Worktree, worktree_root: ReadPath, main_root: ReadPath, settings: &Settings,
    ) -> Result<Self> {
        Ok(Self {
            record: RwLock::new((stamp_of(&Record::file(worktree)), Arc::new(Record::read(worktree)?))),
            worktree: worktree.clone(),
            worktree_root,
            main_root,
            shared: settings.share.clone(),
            rewriter: Rewriter::new(worktree, settings),
            rewritten: Cache::new(32),
            manifests: Cache::new(256),
            sources: Cache::new(256),
            tracked: Memo::default(),
            tracked_for: Mutex::default(),
            rewrites: Cache::new(1024),
            alike: Cache::new(4096),
        })
    }

    /// Takes up what a start has inherited since.
    pub fn refresh(&self) {
        let stamp = stamp_of(&Record::file(&self.worktree));
        if self.record.read().0 != stamp {
            match Record::read(&self.worktree) {
                Ok(record) => *self.record.write() = (stamp, Arc::new(record)),
                Err(error) => tracing::warn!("{error}"),
            }
            self.manifests.clear();
        }
        self.sources.clear();
        let roots = self.record().entries().map(|(root, _)| root.to_owned()).collect();
        let now = (stamp_of(&self.worktree.admin.join("index")), roots);
        if std::mem::replace(&mut *self.tracked_for.lock(), now.clone()) != now {
            self.tracked.clear();
        }
    }

    pub fn record(&self) -> Arc<Record> {
        self.record.read().1.clone()
    }

    /// A number that changes when `names` may have.
    pub fn version(&self) -> u64 {
        self.record.read().0
    }

    /// The names that git inside is to ignore.
    pub fn names(&self) -> Vec<PathBuf> {
        let shared = self.shared.iter().filter(|folder| self.shows_shared(folder)).cloned();
        self.record().copies().map(|(root, _)| root.to_owned()).chain(shared).collect()
    }

    /// Whether a `share` folder shows in the worktree too, which it does unless the worktree has files there.
    pub fn shows_shared(&self, rel: &Path) -> bool {
        let ours = self.worktree_root.join(rel);
        let is_empty = |stat: Stat| stat.is_dir() && ours.list().is_ok_and(|entries| entries.is_empty());
        ours.stat().map_or_else(|error| is(&error, Errno::NOENT), is_empty)
    }

    /// Whether it lies in an entry of the record, be that a copy or the worktree's own, and git does not track it.
    pub fn is_on_record(&self, rel: &Path) -> io::Result<bool> {
        let record = self.record();
        let ask = || Tracked::of(&self.worktree.path).map(|all| all.only(|path| record.find(path).is_some()));
        Ok(record.find(rel).is_some() && !self.tracked.get((), ask)?.contains(rel))
    }

    /// Main's copy of a path in the entry `root`, which may be a symlink there.
    pub fn mains_copy(&self, root: &Path, rel: &Path) -> io::Result<ReadPath> {
        let source = self.sources.get(root).unwrap_or_else(|| {
            // A link that leads nowhere shows as the link that it is.
            let followed = RootedPath::root(&self.main_root.path()).and_then(|main| inherit::source(&main, root));
            let source = followed.ok().flatten().map_or_else(|| self.main_root.join(root), |it| it.read_only());
            self.sources.insert(root.to_owned(), source.clone());
            source
        });
        let file = source.join(files::within(rel, root).unwrap_or(rel));
        Ok(if dotenv::is_dotenv(rel) { self.as_rewritten(rel, &file)?.unwrap_or(file) } else { file })
    }

    /// So neither `cp MAIN/.env .` nor a program that reads it by that path reaches main's database.
    fn as_rewritten(&self, rel: &Path, file: &ReadPath) -> io::Result<Option<ReadPath>> {
        let Some(stat) = file.find()?.filter(|it| it.is_file() && it.size <= dotenv::LARGEST) else { return Ok(None) };
        if let Some(known) = self.rewritten.get(&stat.stamp()) {
            return Ok(known);
        }
        let text = self.rewriter.rewrite(rel, &file.read()?);
        let made = text.map(|text| ReadPath::in_memory(&text, stat.mode)).transpose()?;
        self.rewritten.insert(stat.stamp(), made.clone());
        Ok(made)
    }

    /// Whether main's file, the route's lower, shows although the worktree has one too.
    pub fn yields_to_main(&self, route: &Route, ours: &Stat, theirs: &Stat) -> bool {
        let is_alike = || {
            let key = (ours.stamp(), theirs.stamp());
            let compare = || route.lower().is_some_and(|lower| route.upper.has_same_content(lower));
            let alike = self.alike.get(&key).unwrap_or_else(compare);
            if ours.is_settled() && theirs.is_settled() {
                self.alike.insert(key, alike);
            }
            alike
        };
        let may_be_alike = (ours.size, ours.mode) == (theirs.size, theirs.mode) && ours.size <= LARGEST_COMPARED;
        // In `sed … MAIN/.env >.env`, the shell empties the copy before the command reads main's.
        ours.size == 0
            || self.is_unchanged(&route.rel, ours)
            || (ours.is_file() && may_be_alike && is_alike())
            || self.is_being_rewritten(ours.identity)
    }

    /// Notes that a file is being written afresh, for as long as the result is kept.
    pub fn begin_rewrite(&self, file: Identity) -> Arc<()> {
        let writer = Arc::new(());
        self.rewrites.insert(file, Arc::downgrade(&writer));
        writer
    }

    fn is_unchanged(&self, rel: &Path, stat: &Stat) -> bool {
        let record = self.record();
        let Some((root, _)) = record.find(rel) else { return false };
        let manifest = self.manifests.get(root).unwrap_or_else(|| {
            // With no manifest every file counts as changed, so the worker's copy shows and nothing is lost.
            let manifest = Arc::new(record.manifest(root).unwrap_or_default());
            self.manifests.insert(root.to_owned(), manifest.clone());
            manifest
        });
        files::within(rel, root).is_some_and(|within| manifest.is_unchanged(within, stat))
    }

    fn is_being_rewritten(&self, file: Identity) -> bool {
        let (pauses, pause) = CLOSING;
        let stays_open = |writer: Weak<()>| {
            (0..pauses).all(|_| {
                let is_open = writer.strong_count() > 0;
                if is_open {
                    std::thread::sleep(pause);
                }
                is_open
            })
        };
        self.rewrites.get(&file).is_some_and(stays_open)
    }
}
