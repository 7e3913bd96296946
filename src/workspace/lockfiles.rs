//! Inherited dependencies are main's. They may not be the ones that the worker's lockfile names.

use crate::policy::{Options, Settings};
use crate::repo::ignored::Ignored;
use crate::repo::{Patterns, Repo, Worktree};
use crate::sys::files;
use std::fs;
use std::path::{Path, PathBuf};

const NODE: &[&str] =
    &["package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb"];
const PYTHON: &[&str] = &["uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "pylock.toml", "requirements.txt"];
/// Each folder of dependencies, with the lockfiles that may lie beside it.
const KINDS: [(&str, &[&str]); 5] = [
    ("node_modules", NODE),
    (".venv", PYTHON),
    ("venv", PYTHON),
    ("vendor", &["composer.lock", "Gemfile.lock"]),
    ("deps", &["mix.lock"]),
];
/// It bounds the cost of each start in a large repository.
const MOST_FOLDERS: usize = 100;

/// The lockfiles, relative to the worktree, that differ from main's while their dependencies are inherited.
pub fn differing(repo: &Repo, worktree: &Worktree) -> Vec<PathBuf> {
    let Some(main) = &repo.main else { return Vec::new() };
    let inherited = |rel: &Path| {
        Settings::load(repo, &Options::default()).is_ok_and(|settings| {
            Patterns::new(&settings.inherit).cover(rel, true) && Ignored::new(main, &repo.common).matches(rel, true)
        })
    };
    let mut found = Vec::new();
    for folder in project_folders(&worktree.path) {
        for (name, lockfiles) in KINDS {
            let rel = folder.join(name);
            if !main.join(&rel).is_dir() || has_its_own(&worktree.path.join(&rel), &main.join(&rel)) {
                continue;
            }
            let lockfiles = lockfiles.iter().map(|name| folder.join(name));
            found.extend(
                lockfiles.filter(|file| differ(&main.join(file), &worktree.path.join(file)) && inherited(&rel)),
            );
        }
    }
    found.sort();
    found.dedup();
    found
}

/// A symlink to main's copy is none of its own.
fn has_its_own(path: &Path, mains: &Path) -> bool {
    path.symlink_metadata().is_ok() && files::resolve(path) != files::resolve(mains)
}

fn differ(one: &Path, other: &Path) -> bool {
    let read = |file| files::read_limited(file, 64 << 20).ok();
    match (fs::metadata(one), fs::metadata(other)) {
        (Ok(first), Ok(second)) => first.len() != second.len() || read(one) != read(other),
        _ => false,
    }
}

/// The top of a checkout and the two levels beneath it, relative to the top: where its projects usually lie.
pub(super) fn project_folders(top: &Path) -> Vec<PathBuf> {
    let mut folders = vec![PathBuf::new()];
    let mut next = 0;
    while let Some(parent) = folders.get(next).filter(|rel| rel.iter().count() < 2 && folders.len() < MOST_FOLDERS) {
        let entries = fs::read_dir(top.join(parent)).into_iter().flatten().flatten().take(10 * MOST_FOLDERS);
        let names =
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.file_name());
        let names =
            names.filter(|name| !files::bytes(name).starts_with(b".") && KINDS.iter().all(|(kind, _)| name != kind));
        let mut children: Vec<_> = names.map(|name| parent.join(name)).collect();
        children.sort();
        folders.append(&mut children);
        next += 1;
    }
    folders.truncate(MOST_FOLDERS);
    folders
}

#[cfg(test)]
mod tests {
    use super::super::tools::put;
    use super::*;

    #[test]
    fn a_lockfile_counts_only_while_its_dependencies_are_inherited() {
        let top = tempfile::tempdir().unwrap();
        let at = |rel: &str| top.path().join(rel);
        let repo = Repo { common: at("main/.git"), main: Some(at("main")), bare: false };
        let worktree = Worktree { path: at("wt"), admin: at("main/.git/worktrees/wt") };
        for (lockfile, ours) in
            [("uv.lock", "22"), ("poetry.lock", "1"), ("apps/web/yarn.lock", "2"), ("mix.lock", "2")]
        {
            put(&at("main").join(lockfile), "1");
            put(&at("wt").join(lockfile), ours);
        }
        put(&at("main/.gitignore"), "node_modules\n.venv\ndeps\n");
        assert!(differing(&repo, &worktree).is_empty());

        [".venv/x", "apps/web/node_modules/x", "deps/x"].iter().for_each(|file| put(&at("main").join(file), ""));
        std::os::unix::fs::symlink(at("main/.venv"), at("wt/.venv")).unwrap();
        assert_eq!(differing(&repo, &worktree), ["apps/web/yarn.lock", "uv.lock"].map(Path::new));

        put(&at("wt/apps/web/node_modules/own"), "");
        put(&at("main/.treeguard.toml"), "inherit = ['!.venv', 'deps']");
        assert_eq!(differing(&repo, &worktree), [Path::new("mix.lock")]);
    }
}
