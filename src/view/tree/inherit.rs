//! Which of main's ignored files a worktree inherits.

use super::{MainCheckout, Tree};
use crate::policy::{Area, Settings};
use crate::repo::Patterns;
use crate::sys::{Errno, files, is};
use crate::view::recent::Recent;
use crate::view::route::Located;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use rustix::fs::FileType;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::{Duration, Instant, SystemTime};

/// How long git's view of a folder is trusted for the files in it.
const TRUSTED: Duration = Duration::from_secs(1);

pub struct Inheritance {
    patterns: Patterns,
    /// The folders that the patterns name on the way to what they match, such as `.claude`.
    carriers: FxHashSet<OsString>,
    shared: Vec<PathBuf>,
    ignored_dirs: Recent<PathBuf, Instant>,
    /// Every inherited name that has been seen, and the search that finds those not yet seen.
    seen: Mutex<BTreeSet<PathBuf>>,
    searched: Once,
    /// The stamps of the ignore files that main has changed since `started`.
    rule_files: Recent<PathBuf, u64>,
    started: SystemTime,
}

/// How a path stands to inheritance.
pub enum Standing<'a> {
    /// It is, or lies in, this inherited file or folder.
    Inherited(&'a Path),
    /// It is or lies in a name that would be inherited, had the worktree not its own.
    Replaced(&'a Path),
    Plain,
}

impl Inheritance {
    pub fn new(settings: &Settings) -> Self {
        let named = settings
            .inherit
            .iter()
            .filter(|line| !line.starts_with(['!', '#']))
            .map(|line| Path::new(line.trim().trim_matches('/')));
        let dirs =
            named.chain(settings.share.iter().map(PathBuf::as_path)).filter_map(Path::parent).flat_map(files::prefixes);
        Self {
            patterns: Patterns::new(&settings.inherit),
            carriers: dirs
                .filter(|dir| !files::bytes(dir).iter().any(|byte| b"*?[\\".contains(byte)))
                .map(Into::into)
                .collect(),
            shared: settings.share.clone(),
            ignored_dirs: Recent::new(1024),
            seen: Mutex::default(),
            searched: Once::new(),
            rule_files: Recent::new(1024),
            started: SystemTime::now() - TRUSTED,
        }
    }

    pub fn forget(&self) {
        self.ignored_dirs.clear();
    }

    pub fn is_carrier(&self, rel: &Path) -> bool {
        self.carriers.contains(rel.as_os_str())
    }

    pub fn is_shared(&self, rel: &Path) -> bool {
        self.shared.iter().any(|folder| folder == rel)
    }

    /// A quick test that passes every inherited name, and few others.
    pub fn may_show(&self, rel: &Path) -> bool {
        self.patterns.cover(rel, true) || self.is_carrier(rel) || self.is_shared(rel)
    }
}

impl Tree {
    pub fn is_inherited(&self, rel: &Path) -> bool {
        self.main.as_ref().is_some_and(|main| matches!(self.standing(main, rel, false), Ok(Standing::Inherited(_))))
    }

    /// Whether it is a folder that may show for the sake of something inherited in it.
    pub fn is_carrier(&self, at: &Located) -> bool {
        self.main.as_ref().is_some_and(|main| main.inheritance.is_carrier(&at.route.rel))
    }

    /// Whether main's `.gitignore` at this path has changed since this was last asked.
    pub fn has_new_rules(&self, at: &Located) -> bool {
        self.main.as_ref().is_some_and(|main| {
            let stamp = main
                .top
                .join(&at.route.rel)
                .stat()
                .ok()
                .filter(|stat| stat.ctime > main.inheritance.started)
                .map_or(0, |stat| stat.stamp());
            let known = main.inheritance.rule_files.get(&at.route.rel).unwrap_or(0);
            main.inheritance.rule_files.insert(at.route.rel.clone(), stamp);
            stamp != known
        })
    }

    pub(super) fn standing<'a>(&self, main: &MainCheckout, rel: &'a Path, by_main: bool) -> io::Result<Standing<'a>> {
        let (rules, mut matched) = (&main.inheritance, false);
        let meets_a_link =
            by_main && self.top.join(rel).stat().map_or_else(|error| is(&error, Errno::LOOP), |stat| stat.is_symlink());
        let may_match = rules.patterns.may_cover(rel);
        for name in files::prefixes(rel) {
            let claimed = self.layer.claimed.contains(files::bytes(name)) && self.layer.files.join(name).exists();
            // A symlink to its own twin in main would lead back to itself. It stays a symlink in the worktree.
            // Reading a link sets its time of access, so one that has no twin is left alone.
            if (claimed || (meets_a_link && main.top.join(name).exists())) && self.links_to_twin(main, name) {
                return Ok(if by_main { Standing::Inherited(name) } else { Standing::Plain });
            }
            if claimed {
                return Ok(Standing::Inherited(name));
            }
            matched = may_match && rules.patterns.take(name).unwrap_or(matched);
            if !(matched || rules.is_shared(name)) {
                continue;
            }
            let Some(theirs) = main.top.join(name).find()? else { continue };
            if !(rules.is_shared(name) || self.is_inheritable(main, name, theirs.is_dir(), name != rel)) {
                continue;
            }
            let removed = self.layer.removed.covers(name) && !rules.is_shared(name);
            if removed || self.top.join(name).find()?.is_some() {
                return Ok(Standing::Replaced(name));
            }
            if name == rel {
                rules.seen.lock().insert(name.to_owned());
            }
            return Ok(Standing::Inherited(name));
        }
        Ok(Standing::Plain)
    }

    fn is_inheritable(&self, main: &MainCheckout, name: &Path, is_dir: bool, on_the_way: bool) -> bool {
        let rules = &main.inheritance;
        if on_the_way && rules.ignored_dirs.get(name).is_some_and(|checked| checked.elapsed() < TRUSTED) {
            return true;
        }
        let inheritable = (is_dir || rules.patterns.cover(name, false))
            && self.belongs_to_main(main, name)
            && main.ignored.contains(name, is_dir);
        if inheritable && is_dir {
            rules.ignored_dirs.insert(name.to_owned(), Instant::now());
        }
        inheritable
    }

    /// A worktree that lies in main is not main's to pass on.
    pub(super) fn belongs_to_main(&self, main: &MainCheckout, rel: &Path) -> bool {
        matches!(self.areas.read().locate(&main.top.join(rel).path()), Some((Area::Main, ..)))
    }

    fn links_to_twin(&self, main: &MainCheckout, name: &Path) -> bool {
        let link = self.top.join(name);
        let Ok(target) = link.read_link() else { return false };
        let target = files::normalize(&link.path().with_file_name("").join(target));
        let twin = main.top.join(name).path();
        target == twin
            || (target.file_name() == twin.file_name()
                && target.parent().map(files::resolve).as_deref() == twin.parent())
    }

    /// Every inherited name, and a number that changes when they may have.
    pub(in crate::view) fn inherited_names(&self) -> (u64, impl FnOnce() -> Vec<PathBuf>) {
        let main = self.main.as_ref();
        let count = main.map_or(0, |main| {
            main.inheritance.searched.call_once(|| self.search(main, Path::new("")));
            main.inheritance.seen.lock().len() as u64
        });
        let list = move || {
            let seen = main.map(|main| main.inheritance.seen.lock().clone()).unwrap_or_default();
            let claimed = self.layer.claimed.keys_starting(b"").into_iter().map(|name| files::path(&name).to_owned());
            let all: BTreeSet<_> = claimed.chain(seen).collect();
            all.into_iter().filter(|name| self.is_inherited(name)).collect()
        };
        ((count << 32) ^ self.layer.removed.version(), list)
    }

    /// Visits only the folders that the worktree has too, so main's dependencies and build output cost nothing.
    fn search(&self, main: &MainCheckout, dir: &Path) {
        let entries = main.top.join(dir).list().unwrap_or_default();
        if entries.iter().any(|entry| entry.name == "CACHEDIR.TAG") {
            return;
        }
        for entry in entries.iter().filter(|entry| entry.name != ".git") {
            let rel = dir.join(&entry.name);
            let candidate = main.inheritance.patterns.cover(&rel, true) || main.inheritance.is_shared(&rel);
            let plain = !candidate || matches!(self.standing(main, &rel, false), Ok(Standing::Plain));
            if plain
                && entry.kind == FileType::Directory
                && (main.inheritance.is_carrier(&rel) || self.top.join(&rel).is_dir())
            {
                self.search(main, &rel);
            }
        }
    }
}
