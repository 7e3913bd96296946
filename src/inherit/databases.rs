//! Main's ignored SQLite databases are inherited, though no pattern names them.

use super::dependencies::has_dependency_name;
use super::site::Site;
use crate::repo::generated::Generated;
use crate::sys::{files, sqlite};
use rustix::fs::FileType;
use std::collections::VecDeque;
use std::path::{Path, PathBuf};

const LARGEST: u64 = 256 << 20;
/// To read the start of every file would slow the first start down.
const EXTENSIONS: [&str; 6] = ["db", "db3", "s3db", "sl3", "sqlite", "sqlite3"];
/// These bound the search in a folder that the worktree lacks, which may be a build's output or a data set.
const DEEPEST: usize = 3;
const MOST_ENTRIES: usize = 2000;

fn may_hold_one(dir: &Path) -> bool {
    let is_spared = |dir: &Path| {
        let is_hidden = dir.file_name().is_some_and(|name| files::bytes(name).starts_with(b"."));
        is_hidden || has_dependency_name(dir) || Generated::by_name(dir).is_some()
    };
    !dir.ancestors().any(is_spared)
}

pub fn is_inherited(site: &Site, rel: &Path) -> bool {
    let is_named_so = rel.extension().is_some_and(|it| EXTENSIONS.iter().any(|usual| it.eq_ignore_ascii_case(usual)));
    if !is_named_so || !rel.parent().is_some_and(may_hold_one) {
        return false;
    }
    let file = site.main.join(rel).read_only();
    file.stat().is_ok_and(|stat| stat.size <= LARGEST) && sqlite::is_database(&file) && !sqlite::needs_recovery(&file)
}

pub fn find_in(site: &Site, top: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut waiting = VecDeque::from([(top.to_owned(), 1)]);
    let mut seen = 0;
    while let Some((dir, depth)) = waiting.pop_front().filter(|_| seen < MOST_ENTRIES) {
        let has = |name: &str| site.main.join(&dir).join(name).exists();
        let is_shared = site.settings.share.iter().any(|folder| dir.starts_with(folder));
        if !may_hold_one(&dir) || is_shared || [".git", "CACHEDIR.TAG", "pyvenv.cfg"].into_iter().any(has) {
            continue;
        }
        for entry in site.main.join(&dir).list().unwrap_or_default() {
            let rel = dir.join(&entry.name);
            seen += 1;
            if entry.kind == FileType::Directory && depth < DEEPEST {
                waiting.push_back((rel, depth + 1));
            } else if is_inherited(site, &rel) {
                found.push(rel);
            }
        }
    }
    found
}
