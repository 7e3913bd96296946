//! A setting's patterns, in gitignore syntax. Every request asks about its path, so most answers must be quick.

use super::ignored;
use crate::sys::files;
use ignore::Match;
use ignore::gitignore::Gitignore;
use memchr::memmem::Finder;
use std::path::Path;

pub struct Patterns {
    rules: Gitignore,
    /// For each pattern, some text that every path which it matches contains.
    words: Vec<Finder<'static>>,
}

impl Patterns {
    pub fn new(lines: &[String]) -> Self {
        let adding = lines.iter().filter(|line| !line.trim().is_empty() && !line.starts_with(['!', '#']));
        Self {
            rules: ignored::patterns(lines.iter().map(String::as_str)),
            words: adding.map(|line| Finder::new(first_word(line)).into_owned()).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// False only if no pattern matches the path or a folder above it.
    pub fn may_cover(&self, rel: &Path) -> bool {
        self.words.iter().any(|word| word.find(files::bytes(rel)).is_some())
    }

    /// Whether the patterns take in the path, by itself or by a folder above it.
    pub fn cover(&self, rel: &Path, is_dir: bool) -> bool {
        self.may_cover(rel) && self.rules.matched_path_or_any_parents(rel, is_dir).is_ignore()
    }

    /// Whether the patterns take in this very name, were it a folder. `None` if none speaks of it.
    pub fn take(&self, rel: &Path) -> Option<bool> {
        match self.rules.matched(rel, true) {
            Match::None => None,
            answer => Some(answer.is_ignore()),
        }
    }
}

/// The first stretch of a pattern that stands for itself. It may be empty.
fn first_word(pattern: &str) -> &str {
    let is_special = |letter: char| "/*?[{\\".contains(letter) || letter.is_whitespace();
    pattern.trim_start_matches(['/', '*', '?']).split(is_special).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_answer_never_differs_from_the_full_one() {
        let mut random = fastrand::Rng::with_seed(4);
        let mut text = |pieces: &[&str]| -> String {
            (0..random.usize(1..5)).map(|_| pieces[random.usize(..pieces.len())]).collect()
        };
        let pattern = ["a", "b", "é", "/", "*", "**", "?", "[ab]", "[!a]", "{a,b}", "\\", " ", "!", "#", "."];
        let mut covered = 0;
        for _ in 0..2000 {
            let lines = [text(&pattern), text(&pattern)];
            let patterns = Patterns::new(&lines);
            for _ in 0..10 {
                let path = text(&["a", "b", "é", "a/b", "b/a", " ", "!", "#", ".a", "*"]);
                let full = patterns.rules.matched_path_or_any_parents(&path, true).is_ignore();
                assert_eq!(patterns.cover(Path::new(&path), true), full, "{lines:?} on {path:?}");
                covered += usize::from(full);
            }
        }
        assert!(covered > 1000, "only {covered} paths matched");
    }
}
