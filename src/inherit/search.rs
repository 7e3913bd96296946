//! Finds what main has to pass on. It visits only the folders that the worktree has too, and after the first start
//! only those that have changed.
//!
//! The file `search` holds a hash of the settings, then `STAMP PATH\0` for each folder. It is only a cache.

use super::databases;
use super::dependencies::is_dependencies;
use super::site::Site;
use crate::error::{Context, Result};
use crate::repo::generated::CACHE_TAG;
use crate::repo::ignored::Ignored;
use crate::repo::{Patterns, Tracked};
use crate::sys::{Errno, Stat, files, is};
use rustc_hash::FxHashMap;
use rustix::fs::{FileType, OFlags};
use std::cell::LazyCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const FILE: &str = "search";
/// In the place of a folder's stamp, which is odd: the worktree lacks it; it must be visited at each start.
const LACKING: u64 = 0;
const AGAIN: u64 = 2;

pub struct Findings {
    /// Entries that the record does not have yet.
    pub roots: Vec<PathBuf>,
    /// Those that are left out, since git in the worktree would commit them.
    pub exposed: Vec<PathBuf>,
    /// The cache, if it has changed. It is true only once those entries are recorded.
    cache: Option<Vec<u8>>,
}

type Lazy<'a, T> = LazyCell<T, Box<dyn FnOnce() -> T + 'a>>;

struct Search<'a> {
    site: &'a Site<'a>,
    patterns: Patterns,
    /// By main's rules, and by the worktree's.
    ignored: Ignored,
    ignored_here: Ignored,
    /// What the worktree tracks, and what main does.
    tracked: [Lazy<'a, Result<Tracked>>; 2],
    visited: FxHashMap<OsString, u64>,
    waiting: Vec<PathBuf>,
    roots: Vec<PathBuf>,
    exposed: Vec<PathBuf>,
}

pub fn search(site: &Site) -> Result<Findings> {
    let key =
        format!("{:016x}", files::fingerprint_of((&site.settings.inherit, &site.settings.share, &site.settings.hide)));
    let stored = site.record.load(FILE).unwrap_or_default();
    let row = |row: &[u8]| {
        Some((files::path(row.get(17..)?).into(), u64::from_str_radix(str::from_utf8(row.get(..16)?).ok()?, 16).ok()?))
    };
    let rows = stored.strip_prefix(key.as_bytes()).unwrap_or_default().split(|&byte| byte == 0);
    let mut visited: FxHashMap<OsString, u64> = rows.filter_map(row).collect();
    visited.entry(OsString::new()).or_insert(AGAIN);
    let main = site.main.open(OFlags::PATH, 0).context("cannot read the main checkout")?;
    let is_stale = |&(dir, &stamp): &(&OsString, &u64)| match stamp {
        LACKING => site.top.join(dir).is_dir(),
        _ => !Stat::at(&main, dir).is_ok_and(|stat| stat.stamp() == stamp),
    };
    let waiting: Vec<PathBuf> = visited.iter().filter(is_stale).map(|(dir, _)| dir.into()).collect();
    if waiting.is_empty() {
        return Ok(Findings { roots: Vec::new(), exposed: Vec::new(), cache: None });
    }
    let mut search = Search {
        site,
        patterns: Patterns::new(&site.settings.inherit),
        ignored: Ignored::new(&site.main.path(), &site.repo.common),
        tracked: [site.top.path(), site.main.path()].map(|top| Lazy::new(Box::new(move || Tracked::of(&top)))),
        visited,
        waiting,
        roots: Vec::new(),
        exposed: Vec::new(),
        ignored_here: Ignored::new(&site.worktree.path, &site.repo.common),
    };
    while let Some(dir) = search.waiting.pop() {
        match search.visit(&dir)? {
            Some(stamp) => search.visited.insert(dir.into(), stamp),
            None => search.visited.remove(dir.as_os_str()),
        };
    }
    let mut rows = Vec::from_iter(search.visited);
    rows.sort_unstable();
    let rows =
        rows.iter().flat_map(|(dir, stamp)| [format!("{stamp:016x} ").as_bytes(), files::bytes(dir), b"\0"].concat());
    let cache: Vec<u8> = key.bytes().chain(rows).collect();
    // A folder that was visited before may since have become part of an entry.
    search.roots.sort();
    search.roots.dedup_by(|later, earlier| later.starts_with(earlier));
    Ok(Findings { roots: search.roots, exposed: search.exposed, cache: (cache != stored).then_some(cache) })
}

/// The next search visits every folder.
pub fn forget(site: &Site) -> Result<()> {
    site.record.write(FILE, b"")
}

impl Findings {
    pub fn remember(&self, site: &Site) {
        // Without it the next start is slower, and no less right.
        let _ = self.cache.as_ref().map(|cache| site.record.write(FILE, cache));
    }
}

impl Search<'_> {
    /// Returns what to remember of the folder; `None` if it is not to be searched.
    fn visit(&mut self, dir: &Path) -> Result<Option<u64>> {
        let theirs = self.site.main.join(dir);
        let ours = self.site.top.join(dir);
        let is_checkout = !files::bytes(dir).is_empty() && self.site.checkouts.contains(&theirs.path());
        let found =
            theirs.stat().ok().filter(|stat| stat.is_dir() && !is_checkout && self.site.record.find(dir).is_none());
        let Some(stat) = found else { return Ok(None) };
        if !ours.stat().map_or_else(|error| is(&error, Errno::NOENT) && self.is_carrier(dir), |stat| stat.is_dir()) {
            if ours.find().is_ok_and(|found| found.is_none()) {
                for database in databases::find_in(self.site, dir) {
                    self.consider(database, false)?;
                }
            }
            return Ok(Some(LACKING));
        }
        let Ok(entries) = theirs.list() else { return Ok(Some(AGAIN)) };
        let has = |name: &str| entries.iter().any(|entry| entry.name == name);
        // Git refuses to check a submodule out into a folder that holds anything.
        if has(".git") && !ours.join(".git").exists() {
            return Ok(Some(AGAIN));
        }
        let mut is_sure = stat.is_settled();
        let is_cache = has(CACHE_TAG);
        for entry in entries.iter().filter(|entry| entry.name != ".git" && !is_cache) {
            is_sure &= self.consider(files::join(dir, entry.name.as_ref()), entry.kind == FileType::Directory)?;
        }
        Ok(Some(if is_sure { stat.stamp() } else { AGAIN }))
    }

    /// Returns false if the answer may change while the folder does not.
    fn consider(&mut self, rel: PathBuf, is_dir: bool) -> Result<bool> {
        let site = self.site;
        if site.settings.share.contains(&rel) || site.record.find(&rel).is_some() {
            return Ok(true);
        }
        let mut is_sure = true;
        if self.is_wanted(&rel, is_dir) && !site.checkouts.contains(&site.main.join(&rel).path()) {
            let leads_nowhere = || site.source(&rel).is_ok_and(|source| source.is_none());
            if !self.ignored.matches(&rel, is_dir) || leads_nowhere() || site.is_hidden(&rel) {
                is_sure = site.top.join(&rel).exists();
            } else if !site.record.any_beneath(&rel) && !self.is_tracked(&rel)? {
                let is_safe = self.ignored_here.matches_anywhere(&rel, is_dir)
                    || (is_dir && (self.ignored.ignores_itself(&rel) || is_dependencies(&site.main.join(&rel))))
                    || site.top.join(&rel).exists();
                if is_safe { &mut self.roots } else { &mut self.exposed }.push(rel);
                return Ok(is_safe);
            }
        }
        if is_dir && !self.visited.contains_key(rel.as_os_str()) {
            self.waiting.push(rel);
        }
        Ok(is_sure)
    }

    /// What a pattern says of a folder holds for all in it, until another pattern says otherwise.
    fn is_wanted(&self, rel: &Path, is_dir: bool) -> bool {
        let said = || files::prefixes(rel).fold(None, |said, name| self.patterns.take(name).or(said));
        if self.patterns.may_cover(rel) && said() == Some(true) && (is_dir || self.patterns.cover(rel, false)) {
            return true;
        }
        !is_dir && databases::is_inherited(self.site, rel) && said() != Some(false)
    }

    fn is_tracked(&self, rel: &Path) -> Result<bool> {
        let tracks = |tracked: &Lazy<Result<Tracked>>| tracked.as_ref().map(|it| it.any_at(rel)).map_err(Clone::clone);
        Ok(tracks(&self.tracked[0])? || tracks(&self.tracked[1])?)
    }

    /// Whether a pattern names the folder on the way to what it matches, as `.claude/*` does.
    fn is_carrier(&self, dir: &Path) -> bool {
        let adding = self.site.settings.inherit.iter().filter(|line| !line.starts_with(['!', '#']));
        adding.filter_map(|line| Path::new(line.trim().trim_matches('/')).parent()).any(|named| named.starts_with(dir))
    }
}
