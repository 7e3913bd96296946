//! The pieces that messages in every folder are made of.

use std::ffi::OsStr;
use std::fmt;
use std::path::Path;

/// A word as a shell takes it.
pub fn quoted(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref();
    match word.to_str().filter(|text| !text.contains(char::is_control)).map(shlex::try_quote) {
        Some(Ok(text)) => text.into(),
        // The terminal would not show these bytes as they are.
        _ => format!("$'{}'", word.as_encoded_bytes().escape_ascii()),
    }
}

/// A command that a message suggests. It can be pasted, whatever the names in it are.
pub struct Suggestion(String);

/// `start` is treeguard's own text, such as `treeguard undo`.
pub fn suggest(start: &str) -> Suggestion {
    Suggestion(start.to_owned())
}

impl Suggestion {
    pub fn word(self, word: impl AsRef<OsStr>) -> Self {
        Self(format!("{} {}", self.0, quoted(word)))
    }

    pub fn path(self, path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        if is_like_an_option(path.as_os_str()) { self.word(Path::new(".").join(path)) } else { self.word(path) }
    }

    /// For a command that takes the worker as its first word.
    pub fn worker(self, name: &str) -> Self {
        if is_like_an_option(name.as_ref()) { self.with_worker(name) } else { self.word(name) }
    }

    pub fn with_worker(self, name: &str) -> Self {
        if is_like_an_option(name.as_ref()) {
            Self(format!("{} --worker={}", self.0, quoted(name)))
        } else {
            self.word("-w").word(name)
        }
    }
}

fn is_like_an_option(word: &OsStr) -> bool {
    word.as_encoded_bytes().starts_with(b"-")
}

impl fmt::Display for Suggestion {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        to.write_str(&self.0)
    }
}

/// `1 file`, `2 files`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The candidate that `word` is most likely a slip for, if any is that close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let distance = |candidate: &&str| strsim::damerau_levenshtein(word, candidate);
    let is_close = |it: &&str| 2 * distance(it) <= word.len().max(it.len()) || it.starts_with(word);
    candidates.into_iter().filter(is_close).min_by_key(distance)
}

#[test]
fn a_shell_reads_any_word_back() {
    use std::os::unix::ffi::OsStrExt;
    for word in [&b"a b"[..], b"it's $(exit) \"x\"", b"a;b*\\", b"new\nline'", b"\xff\x1b", b"", "café!".as_bytes()] {
        let script = suggest("printf %s").word(OsStr::from_bytes(word)).to_string();
        assert_eq!(std::process::Command::new("bash").args(["-c", &script]).output().unwrap().stdout, word, "{script}");
    }
}
