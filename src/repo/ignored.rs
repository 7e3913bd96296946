//! Which paths of a checkout git ignores.

use super::Git;
use super::config::Config;
use crate::concurrency::{Cache, Memo};
use crate::sys::files;
use crate::sys::stat::stamp_of;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustc_hash::FxHashMap;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const MOST_CACHED: usize = 4096;

pub struct Ignored {
    checkout: PathBuf,
    exclude: PathBuf,
    ignores_case: bool,
    global: Memo<(), Option<PathBuf>>,
    rules: Cache<PathBuf, (u64, Arc<Gitignore>)>,
}

impl Ignored {
    pub fn new(checkout: &Path, common: &Path) -> Self {
        Self {
            checkout: checkout.to_owned(),
            exclude: common.join("info/exclude"),
            ignores_case: Config::read(&common.join("config")).is_ok_and(|config| config.is_true("core.ignorecase")),
            global: Memo::default(),
            rules: Cache::new(MOST_CACHED),
        }
    }

    /// Whether a rule matches the path or a folder above it. Git tracks some such files all the same.
    pub fn matches(&self, rel: &Path, is_dir: bool) -> bool {
        let Ok(global) = self.global.get((), || Ok::<_, Infallible>(self.global_file()));
        self.matches_with(Option::as_ref(&global), rel, is_dir)
    }

    /// As `matches`. It starts git only if the repository's own rules do not settle it.
    pub fn matches_anywhere(&self, rel: &Path, is_dir: bool) -> bool {
        self.matches_in_repository(rel, is_dir) || self.matches(rel, is_dir)
    }

    /// As `matches`, by the repository's own rules alone. It starts no git.
    pub fn matches_in_repository(&self, rel: &Path, is_dir: bool) -> bool {
        self.matches_with(None, rel, is_dir)
    }

    /// As `matches_in_repository`, for many questions at one moment. Each file of rules is looked at once.
    pub fn as_it_is_now(&self) -> impl FnMut(&Path, bool) -> bool {
        let mut known = FxHashMap::<PathBuf, Option<Arc<Gitignore>>>::default();
        move |rel, is_dir| {
            let rules = |file: &Path| known.entry(file.to_owned()).or_insert_with(|| self.rules(file)).clone();
            self.matches_by(rules, None, rel, is_dir)
        }
    }

    fn matches_with(&self, global: Option<&PathBuf>, rel: &Path, is_dir: bool) -> bool {
        self.matches_by(|file| self.rules(file), global, rel, is_dir)
    }

    fn matches_by(
        &self, mut rules: impl FnMut(&Path) -> Option<Arc<Gitignore>>, global: Option<&PathBuf>, rel: &Path,
        is_dir: bool,
    ) -> bool {
        let mut levels: Vec<_> =
            global.into_iter().chain([&self.exclude]).filter_map(|file| Some((Path::new(""), rules(file)?))).collect();
        for prefix in files::prefixes(rel) {
            let dir = prefix.parent().unwrap_or(Path::new(""));
            levels.extend(rules(&self.checkout.join(dir).join(".gitignore")).map(|rules| (dir, rules)));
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
    pub fn ignores_itself(&self, dir: &Path) -> bool {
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
        let rules = {
            let text = String::from_utf8_lossy(&text);
            let lines = Vec::from_iter(text.trim_start_matches('\u{feff}').lines().map(as_glob));
            let mut builder = GitignoreBuilder::new(".");
            builder.allow_unclosed_class(false).case_insensitive(self.ignores_case).ok()?;
            Arc::new(build(builder, lines.iter().map(String::as_str)))
        };
        self.rules.insert(file.to_owned(), (stamp, rules.clone()));
        Some(rules)
    }
}

/// A matcher for relative paths. As in git, a line that is no valid pattern matches nothing.
pub(super) fn patterns<'a>(lines: impl IntoIterator<Item = &'a str>) -> Gitignore {
    build(GitignoreBuilder::new("."), lines)
}

/// One of git's patterns in the syntax of `globset`, which has `{a,b}` and lacks `[[:digit:]]`.
pub(super) fn as_glob(pattern: &str) -> String {
    const CLASSES: [(&str, &str); 8] = [
        ("[:alnum:]", "a-zA-Z0-9"),
        ("[:alpha:]", "a-zA-Z"),
        ("[:blank:]", " \t"),
        ("[:digit:]", "0-9"),
        ("[:lower:]", "a-z"),
        ("[:space:]", " \t\r"),
        ("[:upper:]", "A-Z"),
        ("[:xdigit:]", "0-9a-fA-F"),
    ];
    let mut text = String::new();
    let mut rest = pattern;
    let mut in_class = false;
    while let Some(letter) = rest.chars().next() {
        let class = CLASSES.iter().find(|(name, _)| in_class && rest.starts_with(name));
        let length = match (class, letter) {
            (Some((name, _)), _) => name.len(),
            (_, '\\') => rest.chars().take(2).map(char::len_utf8).sum(),
            _ => letter.len_utf8(),
        };
        text.extend((matches!(letter, '{' | '}') && !in_class).then_some('\\'));
        text.push_str(class.map_or(&rest[..length], |(_, members)| members));
        (in_class, rest) = (letter == '[' || (in_class && letter != ']'), &rest[length..]);
    }
    text
}

fn build<'a>(mut builder: GitignoreBuilder, lines: impl IntoIterator<Item = &'a str>) -> Gitignore {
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

#[test]
fn what_counts_as_ignored_is_what_git_ignores() {
    let top = tempfile::tempdir().unwrap();
    let git = || Git::at(top.path()).env("GIT_CONFIG_GLOBAL", "/dev/null");
    git().args(["init", "-q"]).run().unwrap();
    let names = ["a.log", "a.{log,tmp}", "{a", "a}", "v1", "vx", "[a", "A.LOG", "a b", "é"];
    for name in &names {
        std::fs::write(top.path().join(name), "").unwrap();
    }
    let rules =
        ["*.{log,tmp}", "{a", "a}", "\\{a", "v[[:digit:]]", "v[![:digit:]]", "[{]a", "[a", "*.log", "a\\ b", "é"];
    for ignore_case in ["false", "true"] {
        git().args(["config", "core.ignoreCase", ignore_case]).run().unwrap();
        for rule in rules {
            std::fs::write(top.path().join(".gitignore"), rule).unwrap();
            let gits = git().args(["ls-files", "-z", "--others", "--ignored", "--exclude-standard"]).paths().unwrap();
            let ignored = Ignored::new(top.path(), &top.path().join(".git"));
            for name in names.map(PathBuf::from) {
                assert_eq!(ignored.matches_in_repository(&name, false), gits.contains(&name), "{rule} on {name:?}");
            }
        }
    }
}
