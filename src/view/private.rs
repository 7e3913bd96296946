//! What a worker has changed out of git's sight: in its private layer, and in the files that it inherited.

use super::layer::{self, Layer, PrivateArea, WriterLock};
use crate::error::{Context, Result};
use crate::inherit::{self, Record};
use crate::policy::git_table::is_another_tools;
use crate::repo::generated::Generated;
use crate::repo::{ObjectId, RefName, Worktree};
use crate::sys::files;
use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct PrivateChange {
    pub area: PrivateArea,
    pub path: PathBuf,
    pub deleted: bool,
    /// Otherwise it lies in the worktree.
    pub in_layer: bool,
}

impl PrivateChange {
    /// The folder of dependencies that it lies in.
    pub fn dependency_folder(&self, record: &Record) -> Option<&Path> {
        let is_installed = |dir: &&Path| {
            Generated::by_name(dir) == Some(Generated::Dependencies)
                || record.find(dir).is_some_and(|(_, entry)| entry.install.is_some())
        };
        files::prefixes(self.path.parent().filter(|_| self.area == PrivateArea::Inherited)?).find(is_installed)
    }
}

/// Their number as people count them: all in one folder of dependencies are one.
pub fn count(changes: &[PrivateChange], record: &Record) -> usize {
    let subjects = changes.iter().map(|change| (change.area, change.dependency_folder(record).unwrap_or(&change.path)));
    BTreeSet::from_iter(subjects).len()
}

pub fn layer_id(worktree: &Worktree) -> Option<String> {
    layer::read_format(&Layer::dir(worktree)).ok().map(|(_, id)| id)
}

/// The files that the worker wrote, and the paths that it removed.
pub fn changes(worktree: &Worktree, record: &Record) -> Result<Vec<PrivateChange>> {
    let on_disk = |inherit::InheritedChange { path, deleted }| PrivateChange {
        area: PrivateArea::Inherited,
        path,
        deleted,
        in_layer: false,
    };
    let mut all = in_layer(worktree).context("cannot read the private layer")?;
    all.extend(inherit::changes(worktree, record)?.into_iter().map(on_disk));
    all.sort();
    Ok(all)
}

fn in_layer(worktree: &Worktree) -> io::Result<Vec<PrivateChange>> {
    if !Layer::dir(worktree).exists() {
        return Ok(Vec::new());
    }
    let layer = Layer::read(worktree)?;
    let mut changes = Vec::new();
    let copies = [
        (PrivateArea::Inherited, &layer.files, ""),
        (PrivateArea::Outside, &layer.outside, "/"),
        (PrivateArea::Git, &layer.git, ""),
    ];
    for (area, top, start) in copies {
        for rel in top.all_files()? {
            let path = Path::new(start).join(rel);
            if area != PrivateArea::Git || super::git::is_workers_own(&layer, &path) {
                changes.push(PrivateChange { area, path, deleted: false, in_layer: true });
            }
        }
    }
    for (journal, in_git) in [(&layer.removed, false), (&layer.removed_in_git, true)] {
        for key in journal.keys_starting(b"") {
            let path = files::path(&key);
            let (area, copy) = match path.is_absolute() {
                _ if in_git => (PrivateArea::Git, layer.git.join(path)),
                true => (PrivateArea::Outside, layer.outside_copy(path)),
                false => (PrivateArea::Inherited, layer.files.join(path)),
            };
            if !copy.exists() {
                changes.push(PrivateChange { area, path: path.to_owned(), deleted: true, in_layer: true });
            }
        }
    }
    Ok(changes)
}

/// The object of one of the worker's private refs.
pub fn ref_value(worktree: &Worktree, name: &RefName) -> Option<ObjectId> {
    let text = files::read_limited(&Layer::dir(worktree).join("git").join(name.as_path()), 4096).ok()?;
    ObjectId::parse(text.trim_ascii())
}

/// The names of the tags, of the refs of notes, and of the remotes, that only the worker has.
pub fn tags_notes_and_remotes(worktree: &Worktree) -> Result<[Vec<String>; 3]> {
    let layer = Layer::read(worktree)?;
    let names_in = |folder: &str| {
        let files = layer.git.join(folder).all_files().context("cannot read the private layer")?;
        let mut names = Vec::from_iter(files.iter().map(|name| name.display().to_string()));
        names.sort();
        Result::Ok(names)
    };
    Ok([names_in("refs/tags")?, names_in("refs/notes")?, super::git::added_remotes(&layer)])
}

/// The folders of other tools in `.git` that these changes touch.
pub fn tool_folders(changes: &[PrivateChange]) -> Vec<PathBuf> {
    let in_git = changes.iter().filter(|change| change.area == PrivateArea::Git);
    let tops = in_git.filter_map(|change| change.path.iter().next()).filter(|top| is_another_tools(files::bytes(top)));
    BTreeSet::from_iter(tops).into_iter().map(|top| Path::new(".git").join(top)).collect()
}

/// Drops a path from a layer that no guard has.
pub fn discard(worktree: &Worktree, lock: &WriterLock, area: PrivateArea, path: &Path) -> io::Result<()> {
    Layer::open(worktree, lock)?.discard(area, path)
}
