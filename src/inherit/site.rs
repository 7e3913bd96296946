//! The two checkouts that files are inherited between, and the record of them.

use super::dependencies::is_build_state;
use super::dotenv::Rewriter;
use super::walk::{Fault, Item, walk};
use super::{Record, Reporter};
use crate::policy::{Hidden, Settings};
use crate::repo::{Repo, Worktree};
use crate::sys::{Errno, RootedPath, files, sqlite};
use std::io;
use std::path::{Path, PathBuf};

pub struct Site<'a> {
    pub repo: &'a Repo,
    pub worktree: &'a Worktree,
    pub settings: &'a Settings,
    pub reporter: &'a dyn Reporter,
    pub main: RootedPath,
    pub top: RootedPath,
    pub record: Record,
    /// The checkouts and the git folder, none of which is ever copied.
    pub checkouts: Vec<PathBuf>,
    /// Paths that `inherit` names after a `!`. They are left out even of a folder that is inherited.
    pub left_out: Vec<PathBuf>,
    pub hidden: Hidden,
    pub rewriter: Rewriter,
}

impl Site<'_> {
    pub fn source(&self, root: &Path) -> io::Result<Option<RootedPath>> {
        source(&self.main, root)
    }

    /// What there is to copy at `rel`, whose source is given.
    pub fn survey(&self, rel: &Path, source: &RootedPath) -> Result<Vec<Item>, Fault> {
        let top = source.path();
        let checkouts = self.checkouts.iter().filter_map(|checkout| files::within(checkout, &top));
        let unwanted = self.settings.share.iter().chain(&self.left_out).filter_map(|path| files::within(path, rel));
        let skipped: Vec<_> = checkouts.chain(unwanted).map(Path::as_os_str).collect();
        let is_unwanted = |rel: &Path| is_build_state(rel) || self.hidden.covers(rel);
        // The copy of a database has all that its logs held.
        let is_a_log = |path: RootedPath| {
            let name = path.path();
            let database = sqlite::database_of(&name).and_then(Path::file_name).zip(path.parent());
            database.is_some_and(|(name, dir)| sqlite::is_database(&dir.join(name).read_only()))
        };
        if is_a_log(source.clone()) {
            return Ok(Vec::new());
        }
        walk(source, |within| {
            skipped.contains(&within.as_os_str())
                || is_unwanted(&files::join(rel, within))
                || (sqlite::database_of(within).is_some() && is_a_log(source.join(within)))
        })
    }

    /// Also where it is a symlink to a hidden file, since a copy has the content of that.
    pub fn is_hidden(&self, root: &Path) -> bool {
        let real = || Some(files::within(&self.source(root).ok()??.path(), &self.main.path())?.to_owned());
        !self.hidden.is_empty() && (self.hidden.covers(root) || real().is_some_and(|rel| self.hidden.covers(&rel)))
    }

    /// Whether writes there bypass the guard.
    pub fn is_native(&self, root: &Path) -> bool {
        let overlaps = |folder: &PathBuf| folder.starts_with(root) || root.starts_with(folder);
        self.settings.native_folders().iter().any(overlaps)
    }
}

/// What `root` is in main, or leads to. `None` if that is nothing.
pub fn source(main: &RootedPath, root: &Path) -> io::Result<Option<RootedPath>> {
    let named = main.join(root);
    match named.find()? {
        Some(stat) if stat.is_symlink() => {}
        found => return Ok(found.map(|_| named)),
    }
    match named.path().canonicalize() {
        Ok(real) => {
            let (dir, name) = real.parent().zip(real.file_name()).ok_or(Errno::LOOP)?;
            Ok(Some(RootedPath::root(dir)?.join(name)))
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
