//! A merge can change main's lockfile. Main's dependencies, which each new worker inherits, are then behind it.

use super::dependencies::{KINDS, contents_stamp};
use super::manifest::Stamp;
use crate::repo::Repo;
use crate::sys::{RootedPath, files};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// Yarn can keep its dependencies in a map, in the place of a folder.
const PLUG_N_PLAY: (&str, &[&str]) = (".pnp.cjs", &["yarn.lock"]);
const NOTE: &str = "outdated-dependencies";

#[derive(Serialize, Deserialize)]
struct Outdated {
    #[serde(with = "files::any_path")]
    lockfile: PathBuf,
    #[serde(with = "files::any_path")]
    folder: PathBuf,
    /// An install changes it.
    stamp: Option<u64>,
}

fn stamp(main: &Path, folder: &Path) -> Option<u64> {
    let top = RootedPath::root(main).ok()?;
    let source = super::source(&top, folder).ok()??;
    let stat = source.stat().ok()?;
    Some(if stat.is_dir() { contents_stamp(&source, folder) } else { Stamp::of(&stat).bits() })
}

fn read(repo: &Repo) -> Vec<Outdated> {
    let text = std::fs::read(repo.state_dir().join(NOTE)).unwrap_or_default();
    let mut all: Vec<Outdated> = serde_json::from_slice(&text).unwrap_or_default();
    all.retain(|it| it.stamp == stamp(repo.home(), &it.folder));
    all
}

/// Called when a merge has changed these files of the main checkout.
pub fn note(repo: &Repo, changed: &[PathBuf]) -> std::io::Result<()> {
    let mut all = read(repo);
    let known = all.len();
    for lockfile in changed {
        for (name, _) in KINDS
            .iter()
            .chain([&PLUG_N_PLAY])
            .filter(|(_, lockfiles)| lockfiles.iter().any(|name| lockfile.ends_with(name)))
        {
            let folder = lockfile.with_file_name(name);
            let stamp = stamp(repo.home(), &folder);
            if stamp.is_some() && !changed.contains(&folder) && all.iter().all(|it| it.folder != folder) {
                all.push(Outdated { lockfile: lockfile.clone(), folder, stamp });
            }
        }
    }
    if all.len() == known {
        return Ok(());
    }
    let file = repo.state_dir().join(NOTE);
    files::replace(&file, &serde_json::to_vec(&all)?, files::mode_for(&file))
}

/// A sentence for each folder that has had no install since.
pub fn warnings(repo: &Repo) -> Vec<String> {
    let sentence = |Outdated { lockfile, folder, .. }| {
        let lockfile = Path::display(&lockfile);
        let folder = Path::display(&folder);
        format!(
            "main needs an install: a merge has changed {lockfile} since its {folder} was made, which workers inherit"
        )
    };
    read(repo).into_iter().map(sentence).collect()
}
