//! Inherited dependencies were installed for main. They may not be the ones that the worker's lockfile names.

use super::Record;
use super::dependencies::{KINDS, contents_stamp, has_dependency_name, lockfiles};
use crate::policy::{Options, Settings};
use crate::repo::ignored::Ignored;
use crate::repo::{Patterns, Repo, Worktree};
use crate::sys::{RootedPath, files};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// It bounds the cost of a look at a large repository.
const MOST_FOLDERS: usize = 100;

/// The lockfiles, relative to the worktree, that the inherited dependencies were not installed from.
/// An install in the worktree makes the dependencies its own.
pub fn differing(repo: &Repo, worktree: &Worktree, record: &Record) -> Vec<PathBuf> {
    let (Some(main), Ok(top)) = (&repo.main, RootedPath::root(&worktree.path)) else { return Vec::new() };
    let compare = |root: &Path, installed: &BTreeMap<String, u64>| -> Vec<PathBuf> {
        let ours = lockfiles(&worktree.path, root, &top.join(root)).into_iter();
        let unlike = ours.filter(|(name, hash)| installed.get(name).is_some_and(|theirs| theirs != hash));
        unlike.map(|(name, _)| root.with_file_name(name)).collect()
    };
    let is_link = |root: &Path| {
        top.join(root).read_link().is_ok()
            && files::resolve(&worktree.path.join(root)) == files::resolve(&main.join(root))
    };
    let as_in_main = |root: &Path| compare(root, &lockfiles(main, root, &top.join(root)));
    let mut found = Vec::new();
    for (root, entry) in record.entries() {
        match &entry.install {
            _ if is_link(root) => found.extend(as_in_main(root)),
            Some(install) => {
                let unlike = compare(root, &install.lockfiles);
                if !unlike.is_empty() && contents_stamp(&top.join(root), root) == install.contents {
                    found.extend(unlike);
                }
            }
            None => {}
        }
    }
    if !Record::dir(worktree).exists() {
        found.extend(
            to_be_inherited(repo, main, worktree)
                .filter(|root| !top.join(root).is_dir())
                .flat_map(|it| as_in_main(&it)),
        );
    }
    found.sort();
    found.dedup();
    found
}

/// The usual folders of dependencies that the worktree's first start will copy.
fn to_be_inherited(repo: &Repo, main: &Path, worktree: &Worktree) -> impl Iterator<Item = PathBuf> {
    let patterns = Patterns::new(&Settings::load(repo, &Options::default()).unwrap_or_default().inherit);
    let ignored = Ignored::new(main, &repo.common);
    let roots = project_folders(&worktree.path).into_iter().flat_map(|dir| KINDS.map(|(name, _)| dir.join(name)));
    roots.filter(move |root| main.join(root).is_dir() && patterns.cover(root, true) && ignored.matches(root, true))
}

/// The top of a checkout and the two levels beneath it, relative to the top: where its projects usually lie.
pub fn project_folders(top: &Path) -> Vec<PathBuf> {
    let mut folders = vec![PathBuf::new()];
    let mut next = 0;
    while let Some(parent) = folders.get(next).filter(|rel| rel.iter().count() < 2 && folders.len() < MOST_FOLDERS) {
        let entries = fs::read_dir(top.join(parent)).into_iter().flatten().flatten().take(10 * MOST_FOLDERS);
        let names =
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.file_name());
        let names = names.filter(|name| !files::bytes(name).starts_with(b".") && !has_dependency_name(name.as_ref()));
        let mut children: Vec<_> = names.map(|name| parent.join(name)).collect();
        children.sort();
        folders.append(&mut children);
        next += 1;
    }
    folders.truncate(MOST_FOLDERS);
    folders
}
