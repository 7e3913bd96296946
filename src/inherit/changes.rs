//! What has become of the inherited files, whether from inside or from outside.

use super::Record;
use super::dependencies::{is_cache, reinstalled_by_uv};
use super::walk::walk;
use crate::error::{Context, Result};
use crate::repo::ignored::Ignored;
use crate::repo::{Git, Repo, Tracked, Worktree};
use crate::sys::optional;
use crate::sys::{RootedPath, Stat, files};
use rustc_hash::FxHashMap;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// A file that was written, or a file or whole folder that was removed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InheritedChange {
    pub path: PathBuf,
    pub deleted: bool,
}

/// Sorted by entry. A file that git tracks is an ordinary one, and is left out.
pub fn changes(worktree: &Worktree, record: &Record) -> Result<Vec<InheritedChange>> {
    let top =
        optional(RootedPath::root(&worktree.path)).context(format_args!("cannot open {}", worktree.path.display()))?;
    let Some(top) = top.filter(|top| top.join(".git").exists()) else { return Ok(Vec::new()) };
    let mut all = Vec::new();
    for (root, entry) in record.entries() {
        if !entry.own || !top.join(root).exists() {
            all.extend(changes_in(record, &top, root)?);
        }
    }
    if !all.is_empty() {
        let tracked = Tracked::of(&worktree.path)?;
        all.retain(|change| !tracked.contains(&change.path));
    }
    Ok(all)
}

impl Record {
    /// The copies that git outside the guard does not ignore, and does not track either.
    pub fn unignored(&self, repo: &Repo, worktree: &Worktree) -> Result<Vec<PathBuf>> {
        let ignored = Ignored::new(&worktree.path, &repo.common);
        let shows = |root: &&Path| {
            Stat::of_path(&worktree.path.join(root)).is_ok_and(|stat| !ignored.matches_anywhere(root, stat.is_dir()))
        };
        let mut roots: Vec<_> = self.copies().map(|(root, _)| root).filter(shows).map(Path::to_owned).collect();
        if !roots.is_empty() {
            let others = ["ls-files", "-z", "--others", "--exclude-standard", "--"];
            let untracked = Git::at(&worktree.path).args(others).args(&roots).paths()?;
            roots.retain(|root| untracked.iter().any(|path| path.starts_with(root)));
        }
        Ok(roots)
    }

    /// Those of these files that are inherited, and still as they were copied.
    pub fn unchanged<'a>(&self, top: &Path, paths: impl Iterator<Item = &'a PathBuf>) -> Result<BTreeSet<PathBuf>> {
        let mut manifests = BTreeMap::new();
        let mut unchanged = BTreeSet::new();
        for (path, root) in paths.filter_map(|path| Some((path, self.find(path)?.0))) {
            let manifest = match manifests.entry(root) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(self.manifest(root)?),
            };
            let found = files::within(path, root).zip(Stat::of_path(&top.join(path)).ok());
            unchanged.extend(found.filter(|(within, stat)| manifest.is_unchanged(within, stat)).map(|_| path.clone()));
        }
        Ok(unchanged)
    }
}

pub(super) fn changes_in(record: &Record, top: &RootedPath, root: &Path) -> Result<Vec<InheritedChange>> {
    let change = |within: &Path, deleted| InheritedChange { path: files::join(root, within), deleted };
    let items = walk(&top.join(root), |within| is_cache(&files::join(root, within))).context("cannot read")?;
    if items.is_empty() {
        return Ok(vec![change(Path::new(""), true)]);
    }
    let manifest = record.manifest(root)?;
    let written = items.iter().filter(|item| !item.stat.is_dir() && !manifest.is_unchanged(&item.rel, &item.stat));
    let is_dir: FxHashMap<_, _> = items.iter().map(|item| (item.rel.as_os_str(), item.stat.is_dir())).collect();
    let removed = manifest.paths().filter(|within| {
        !is_dir.contains_key(within.as_os_str())
            && within.parent().is_some_and(|dir| is_dir.get(dir.as_os_str()) == Some(&true))
            && !is_cache(&files::join(root, within))
    });
    let mut changes: Vec<_> =
        written.map(|item| change(&item.rel, false)).chain(removed.map(|it| change(it, true))).collect();
    if !changes.is_empty() {
        let reinstalled = reinstalled_by_uv(&top.join(root));
        changes.retain(|change| !reinstalled.iter().any(|within| change.path.starts_with(root.join(within))));
    }
    changes.sort_unstable_by(|one, other| one.path.cmp(&other.path));
    Ok(changes)
}
