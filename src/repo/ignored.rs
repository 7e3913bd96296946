//! Which paths of a checkout git ignores.

use super::Git;
use crate::sys::files;
use crate::sys::stat::stamp_of;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

const MOST_CACHED: usize = 4096;

pub struct Ignored {
    checkout: PathBuf,
    exclude: PathBuf,
    global: OnceLock<Option<PathBuf>>,
    rules: Mutex<FxHashMap<PathBuf, (u64, Arc<Gitignore>)>>,
    tracked: Mutex<FxHashMap<PathBuf, bool>>,
}

impl Ignored {
    pub fn new(checkout: &Path, common: &Path) -> Self {
        Self {
            checkout: checkout.to_owned(),
            exclude: common.join("info/exclude"),
            global: OnceLock::new(),
            rules: Mutex::default(),
            tracked: Mutex::default(),
        }
    }

    /// Whether a rule matches the path or a folder above it. Git tracks some such files all the same.
    pub fn matches(&self, rel: &Path, is_dir: bool) -> bool {
        let global = self.global.get_or_init(|| self.global_file());
        let mut levels: Vec<_> =
            global.iter().chain([&self.exclude]).filter_map(|file| Some((Path::new(""), self.rules(file)?))).collect();
        for prefix in files::prefixes(rel) {
            let dir = prefix.parent().unwrap_or(Path::new(""));
            levels.extend(self.rules(&self.checkout.join(dir).join(".gitignore")).map(|rules| (dir, rules)));
            let mut answers = levels.iter().rev().map(|(dir, rules)| {
                rules.matched(files::within(prefix, dir).unwrap_or(prefix), is_dir || prefix != rel)
            });
            if answers.find(|answer| !answer.is_none()).is_some_and(|answer| answer.is_ignore()) {
                return true;
            }
        }
        is_dir && self.ignores_itself(rel)
    }

    /// Whether git ignores the path, and tracks nothing at or beneath it.
    pub fn contains(&self, rel: &Path, is_dir: bool) -> bool {
        self.matches(rel, is_dir) && !self.is_tracked(rel)
    }

    /// Asks git afresh what it tracks.
    pub fn refresh(&self) {
        self.tracked.lock().clear();
    }

    /// As a virtual environment does, with a `.gitignore` of `*`.
    fn ignores_itself(&self, dir: &Path) -> bool {
        self.rules(&self.checkout.join(dir).join(".gitignore")).is_some_and(|rules| {
            rules.num_whitelists() == 0
                && [".gitignore", "any name"].iter().all(|name| rules.matched(name, false).is_ignore())
        })
    }

    fn is_tracked(&self, rel: &Path) -> bool {
        // One call of git answers for all that lies in an ignored folder.
        let outermost = files::prefixes(rel).find(|&dir| dir != rel && self.matches(dir, true));
        outermost.is_none_or(|dir| self.git_tracks(dir)) && self.git_tracks(rel)
    }

    fn git_tracks(&self, rel: &Path) -> bool {
        if let Some(&tracked) = self.tracked.lock().get(rel) {
            return tracked;
        }
        // Where git cannot say, the path counts as tracked: it is then neither inherited nor removable.
        let Ok(listed) = Git::at(&self.checkout).args(["ls-files", "-z", "--"]).arg(rel).run() else { return true };
        remember(&mut self.tracked.lock(), rel, !listed.is_empty());
        !listed.is_empty()
    }

    fn global_file(&self) -> Option<PathBuf> {
        let named = Git::at(&self.checkout).args(["config", "-z", "--type=path", "core.excludesFile"]).paths();
        let usual = || {
            etcetera::choose_base_strategy()
                .ok()
                .map(|dirs| etcetera::BaseStrategy::config_dir(&dirs).join("git/ignore"))
        };
        named
            .ok()
            .and_then(|mut paths| paths.pop())
            .or_else(usual)
            .map(|file| files::resolve(&self.checkout.join(file)))
    }

    fn rules(&self, file: &Path) -> Option<Arc<Gitignore>> {
        let stamp = Some(stamp_of(file)).filter(|&stamp| stamp != 0)?;
        if let Some((_, rules)) = self.rules.lock().get(file).filter(|(known, _)| *known == stamp) {
            return Some(rules.clone());
        }
        let text = files::read_limited(file, 100 << 20).ok()?;
        let rules = Arc::new(patterns(String::from_utf8_lossy(&text).trim_start_matches('\u{feff}').lines()));
        remember(&mut self.rules.lock(), file, (stamp, rules.clone()));
        Some(rules)
    }
}

fn remember<T>(cache: &mut FxHashMap<PathBuf, T>, path: &Path, value: T) {
    if cache.len() >= MOST_CACHED {
        cache.clear();
    }
    cache.insert(path.to_owned(), value);
}

/// A matcher for relative paths. As in git, a line that is no valid pattern matches nothing.
pub(super) fn patterns<'a>(lines: impl IntoIterator<Item = &'a str>) -> Gitignore {
    let mut builder = GitignoreBuilder::new(".");
    for line in lines {
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

/// A line for an ignore file that matches this path alone.
pub fn literal_line(rel: &Path) -> Vec<u8> {
    let mut line = vec![b'/'];
    for &byte in files::bytes(rel) {
        match byte {
            b'\n' | b'\r' => line.push(b'?'),
            b'\\' | b'*' | b'?' | b'[' | b' ' => line.extend([b'\\', byte]),
            _ => line.push(byte),
        }
    }
    line
}
