//! Which paths of a checkout git ignores.

use super::Git;
use crate::concurrency::{Cache, Memo};
use crate::sys::files;
use crate::sys::stat::stamp_of;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const MOST_CACHED: usize = 4096;

pub struct Ignored {
    checkout: PathBuf,
    exclude: PathBuf,
    global: Memo<(), Option<PathBuf>>,
    rules: Cache<PathBuf, (u64, Arc<Gitignore>)>,
}

impl Ignored {
    pub fn new(checkout: &Path, common: &Path) -> Self {
        Self {
            checkout: checkout.to_owned(),
            exclude: common.join("info/exclude"),
            global: Memo::default(),
            rules: Cache::new(MOST_CACHED),
        }
    }

    /// Whether a rule matches the path or a folder above it. Git tracks some such files all the same.
    pub fn matches(&self, rel: &Path, is_dir: bool) -> bool {
        let Ok(global) = self.global.get((), || Ok::<_, Infallible>(self.global_file()));
        self.matches_with(Option::as_ref(&global), rel, is_dir)
    }

    /// As `matches`, by the repository's own rules alone. It starts no git.
    pub fn matches_in_repository(&self, rel: &Path, is_dir: bool) -> bool {
        self.matches_with(None, rel, is_dir)
    }

    fn matches_with(&self, global: Option<&PathBuf>, rel: &Path, is_dir: bool) -> bool {
        let mut levels: Vec<_> = global
            .into_iter()
            .chain([&self.exclude])
            .filter_map(|file| Some((Path::new(""), self.rules(file)?)))
            .collect();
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

    /// As a virtual environment does, with a `.gitignore` of `*`.
    fn ignores_itself(&self, dir: &Path) -> bool {
        self.rules(&self.checkout.join(dir).join(".gitignore")).is_some_and(|rules| {
            rules.num_whitelists() == 0
                && [".gitignore", "any name"].iter().all(|name| rules.matched(name, false).is_ignore())
        })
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
        if let Some((_, rules)) = self.rules.get(file).filter(|(known, _)| *known == stamp) {
            return Some(rules);
        }
        let text = files::read_limited(file, 100 << 20).ok()?;
        let rules = Arc::new(patterns(String::from_utf8_lossy(&text).trim_start_matches('\u{feff}').lines()));
        self.rules.insert(file.to_owned(), (stamp, rules.clone()));
        Some(rules)
    }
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
