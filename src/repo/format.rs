//! The traits of a repository that change what can be guarded.

use super::config::Config;
use super::{Repo, reftable};
use std::fs;
use std::path::Path;

#[derive(Debug, Clone, Copy, Default, Hash)]
pub struct Format {
    /// Refs are rows of one shared table, not files.
    pub reftable: bool,
    /// `objects`, `refs` or an alternate is reached by a path that only holds at the git folder's real place.
    pub relative_parts: bool,
}

impl Format {
    pub fn of(repo: &Repo) -> Self {
        let alternates = fs::read(repo.common.join("objects/info/alternates")).unwrap_or_default();
        let relative_alternate =
            alternates.split(|&byte| byte == b'\n').any(|line| !matches!(line, [] | [b'/' | b'#', ..]));
        Self {
            reftable: uses_reftable(&repo.common),
            relative_parts: relative_alternate || linked_parts(repo).next().is_some(),
        }
    }
}

/// The parts of the git folder that are symlinks to somewhere else.
pub fn linked_parts(repo: &Repo) -> impl Iterator<Item = &'static str> {
    ["objects", "refs", "logs", "packed-refs"].into_iter().filter(|name| repo.common.join(name).is_symlink())
}

pub fn is_shallow(repo: &Repo) -> bool {
    repo.common.join("shallow").exists()
}

pub fn is_partial(repo: &Repo) -> bool {
    let config = Config::read(&repo.common.join("config")).unwrap_or_default();
    config.0.iter().any(|entry| entry.name == b"extensions.partialclone" || entry.name.ends_with(b".promisor"))
}

pub fn uses_reftable(git_dir: &Path) -> bool {
    git_dir.join(reftable::LIST).exists()
}

/// The value of `extensions.refStorage`, if it names neither of the two stores in the git folder.
pub fn unknown_ref_store(repo: &Repo) -> Option<String> {
    let config = Config::read(&repo.common.join("config")).ok()?;
    let named = config.last("extensions.refstorage").filter(|name| !matches!(*name, b"files" | b"reftable"))?;
    Some(String::from_utf8_lossy(named).into_owned())
}
