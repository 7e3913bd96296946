//! Copies lower files, and the folders above them, into the upper layer.

use crate::concurrency::{Cache, KeyedLock};
use crate::policy::{GitPart, Zone};
use crate::sys::{Errno, Identity, ReadPath, RootedPath, Stat, copy, fail, is, optional, sqlite};
use crate::view::access::WriteToken;
use crate::view::overlay::Overlay;
use crate::view::route::Located;
use std::io;
use std::sync::Arc;

pub struct CopyUp {
    overlay: Arc<Overlay>,
    /// For each copy that took a file's place, the file that it came from.
    originals: Cache<Identity, Identity>,
    /// Held for a file while it is copied, so that it is copied once.
    copying: KeyedLock<Identity>,
}

impl CopyUp {
    pub fn new(overlay: Arc<Overlay>) -> Self {
        Self { overlay, originals: Cache::new(20_000), copying: KeyedLock::default() }
    }

    /// Whether `copy` took the place of `original`.
    pub fn is_copy_of(&self, copy: Identity, original: Identity) -> bool {
        self.originals.get(&copy) == Some(original)
    }

    /// Makes sure that the upper layer has the file. An inherited file has a copy already, which gives way to what was shown.
    pub fn copy_up(&self, token: &WriteToken, at: &mut Located) -> io::Result<()> {
        let original = at.existing()?.identity;
        if at.in_upper {
            return Ok(());
        }
        let _alone = self.copying.lock(original);
        match at.route.upper.find()? {
            None if sqlite::is_database(at.shown()) => {
                self.with_parents(token, at, |upper| copy_database(at, upper))?
            }
            None => self.with_parents(token, at, |upper| copy::entry(at.shown(), upper))?,
            Some(ours) if self.is_behind(at, &ours)? => copy::over(at.shown(), &token.upper(at))?,
            Some(_) => {}
        }
        self.note_copy(at, original)
    }

    /// Puts a copy of the upper file in its place, which parts it from its other names.
    pub fn copy_in_place(&self, token: &WriteToken, at: &mut Located) -> io::Result<()> {
        let original = at.existing()?.identity;
        let upper = token.upper(at);
        let _alone = self.copying.lock(original);
        if upper.stat()?.identity == original {
            copy::over(&upper, &upper)?;
        }
        self.note_copy(at, original)
    }

    /// Whether the worktree's file is an inherited copy that differs from what main's path shows in its place.
    fn is_behind(&self, at: &Located, ours: &Stat) -> io::Result<bool> {
        let shown = at.existing()?;
        Ok(ours.is_file()
            && shown.is_file()
            && !self.is_copy_of(ours.identity, shown.identity)
            && !self.overlay.locate(&at.path)?.in_upper
            && !at.route.upper.has_same_content(at.shown()))
    }

    fn note_copy(&self, at: &mut Located, original: Identity) -> io::Result<()> {
        let copy = at.route.upper.stat()?;
        self.originals.insert(copy.identity, original);
        at.now_is(copy);
        Ok(())
    }

    /// Runs an action that makes the upper file, with the folders above it made as needed.
    pub fn with_parents<T>(
        &self, token: &WriteToken, at: &Located, make: impl Fn(&RootedPath) -> io::Result<T>,
    ) -> io::Result<T> {
        let upper = token.upper(at);
        let mut tries = 0;
        loop {
            match make(&upper) {
                // Git prunes empty folders of refs and objects at any moment, so one try may not do.
                Err(error) if is(&error, Errno::NOENT) && tries < 3 => self.make_parents(token, at)?,
                done => return done,
            }
            tries += 1;
        }
    }

    /// Fails with `ENOENT` unless the folder above shows in the view.
    pub fn make_parents(&self, token: &WriteToken, at: &Located) -> io::Result<()> {
        let dir = token.upper(at).parent().ok_or(Errno::NOENT)?;
        // `git gc` elsewhere removes the empty folders of objects. Git makes one just before use, and does not try twice.
        if at.route.git_part() == Some(GitPart::ObjectScratch) && at.route.rel.iter().count() == 3 {
            return make_dirs_like(&dir, dir.read_only().parent());
        }
        let parent = self.overlay.locate(at.path.parent().ok_or(Errno::NOENT)?);
        // The folder above a private folder is no part of the view.
        if !parent.map_or(at.route.zone == Zone::PrivateFolder, |parent| parent.is_dir()) {
            return fail(Errno::NOENT);
        }
        make_dirs_like(&dir, at.route.lower().and_then(ReadPath::parent))
    }
}

/// The copy has all that the logs held. Any log that lies in its way is of a database that has gone.
fn copy_database(at: &Located, upper: &RootedPath) -> io::Result<()> {
    for log in sqlite::ENDINGS.iter().filter_map(|ending| sqlite::beside(upper, ending)) {
        optional(log.unlink())?;
    }
    copy::database(at.shown(), upper)
}

/// Makes a folder and those above it, each with the mode and times of its model where there is one.
fn make_dirs_like(dir: &RootedPath, model: Option<ReadPath>) -> io::Result<()> {
    if dir.exists() {
        return Ok(());
    }
    make_dirs_like(&dir.parent().ok_or(Errno::NOENT)?, model.as_ref().and_then(ReadPath::parent))?;
    match model.filter(ReadPath::is_dir) {
        Some(model) => copy::entry(&model, dir).or_else(|error| if dir.is_dir() { Ok(()) } else { Err(error) }),
        None => dir.make_dirs(0o755),
    }
}
