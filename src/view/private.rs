//! What a worker has changed out of git's sight: in its private layer, and in the files that it inherited.

use super::Tree;
use super::layer::{self, Layer};
use crate::error::{Context, Result};
use crate::inherit::{self, Record};
use crate::policy::Zone;
use crate::repo::Worktree;
use crate::sys::{Errno, Spot, copy, fail, files};
use rustix::fs::{FileType, RenameFlags};
use serde::Serialize;
use std::io;
use std::path::{Path, PathBuf};

pub use super::layer::upgrade::upgrade;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PrivateArea {
    /// The path is relative to the worktree.
    Inherited,
    /// The path is absolute.
    Outside,
    /// The path is relative to `.git`.
    Git,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct PrivateChange {
    pub area: PrivateArea,
    pub path: PathBuf,
    pub deleted: bool,
    /// Otherwise it lies in the worktree.
    pub in_layer: bool,
}

pub fn layer_id(worktree: &Worktree) -> Option<String> {
    layer::read_format(&Layer::dir(worktree)).ok().map(|(_, id)| id)
}

/// Whether the layer is of an earlier format, which only `upgrade` changes.
pub fn is_old(worktree: &Worktree) -> bool {
    layer::read_format(&Layer::dir(worktree)).is_ok_and(|(format, _)| format < layer::FORMAT)
}

/// The files that the worker wrote, and the paths that it removed.
pub fn changes(worktree: &Worktree, record: &Record) -> Result<Vec<PrivateChange>> {
    let on_disk = |inherit::Change { path, deleted }| PrivateChange {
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
    let layer = Layer::open(worktree).map_err(io::Error::other)?;
    let mut changes = Vec::new();
    let copies = [
        (PrivateArea::Inherited, &layer.files, ""),
        (PrivateArea::Outside, &layer.outside, "/"),
        (PrivateArea::Git, &layer.git, ""),
    ];
    for (area, top, start) in copies {
        each_file(top, Path::new(start), &mut |path| {
            if area != PrivateArea::Git || super::git::is_workers_own(&layer, &path) {
                changes.push(PrivateChange { area, path, deleted: false, in_layer: true });
            }
        })?;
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

fn each_file(dir: &Spot, path: &Path, visit: &mut impl FnMut(PathBuf)) -> io::Result<()> {
    for entry in dir.list()? {
        match entry.kind {
            FileType::Directory => each_file(&dir.join(&entry.name), &path.join(&entry.name), visit)?,
            _ => visit(path.join(&entry.name)),
        }
    }
    Ok(())
}

/// Forgets what the layer has at and beneath a path, so that the shared files show again.
pub fn discard(worktree: &Worktree, area: PrivateArea, path: &Path) -> io::Result<()> {
    let layer = Layer::open(worktree).map_err(io::Error::other)?;
    let (copy, journals) = match area {
        PrivateArea::Inherited => (layer.files.join(path), vec![&layer.removed, &layer.hidden]),
        PrivateArea::Outside => (layer.outside_copy(path), vec![&layer.removed]),
        PrivateArea::Git => (layer.git.join(path), vec![&layer.removed_in_git, &layer.remotes]),
    };
    if files::bytes(path).is_empty() {
        return fail(Errno::INVAL);
    }
    copy.remove_all()?;
    if area == PrivateArea::Git {
        layer.git.join("logs").join(path).remove_all()?;
    }
    journals
        .iter()
        .try_for_each(|journal| journal.remove(files::bytes(path)).and_then(|()| journal.remove_beneath(path)))
}

/// Copies what the worker sees at `path` to `to`, which must not exist. It appears whole or not at all.
pub fn copy_out(tree: &Tree, path: &Path, to: &Spot) -> io::Result<()> {
    let draft = to.parent().ok_or(Errno::EXIST)?.join(format!(".treeguard-{}", copy::random_name()?));
    let copied = copy_seen(tree, path, &draft).and_then(|()| draft.rename(to, RenameFlags::NOREPLACE));
    copied.inspect_err(|_| drop(draft.remove_all()))
}

/// The path by which the view shows the worker's version of an inherited file.
pub fn way_to(tree: &Tree, rel: &Path) -> PathBuf {
    let (ours, mains) = (tree.worktree.path.join(rel), tree.repo.home().join(rel));
    let is_in_layer = tree.locate(&mains).is_ok_and(|at| at.route.zone == Zone::Linked);
    if is_in_layer || (is_old(&tree.worktree) && ours.symlink_metadata().is_err()) { mains } else { ours }
}

fn copy_seen(tree: &Tree, path: &Path, to: &Spot) -> io::Result<()> {
    let at = tree.locate(path)?;
    at.existing()?;
    copy::entry(at.spot(), to)?;
    tree.children(&at)?
        .iter()
        .try_for_each(|child| copy_seen(tree, &child.path, &to.join(child.path.file_name().unwrap_or_default())))
}
