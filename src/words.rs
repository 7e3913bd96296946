//! The pieces that messages in every folder are made of.

use std::ffi::OsStr;

/// A word of a command that a message suggests.
pub fn quoted(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    shlex::try_quote(&word).map_or_else(|_| format!("{word:?}"), Into::into)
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
