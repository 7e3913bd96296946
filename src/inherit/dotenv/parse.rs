//! Finds the values in a dotenv file, so that one can be replaced and every other byte stay.

use std::ops::Range;

pub struct Assignment<'a> {
    pub key: &'a str,
    /// Without its quotes.
    pub value: &'a [u8],
    pub place: Range<usize>,
    pub is_quoted: bool,
}

pub fn assignments(text: &[u8]) -> Vec<Assignment<'_>> {
    const BOM: &[u8] = "\u{feff}".as_bytes();
    let mut all = Vec::new();
    let mut start = if text.starts_with(BOM) { BOM.len() } else { 0 };
    while start < text.len() {
        let assignment = assignment_at(text, start);
        start = end_of_line(text, assignment.as_ref().map_or(start, |it| it.place.end)) + 1;
        all.extend(assignment);
    }
    all
}

fn end_of_line(text: &[u8], from: usize) -> usize {
    memchr::memchr(b'\n', &text[from..]).map_or(text.len(), |length| from + length)
}

fn assignment_at(text: &[u8], start: usize) -> Option<Assignment<'_>> {
    let end = end_of_line(text, start);
    let sign = start + memchr::memchr(b'=', &text[start..end])?;
    let key = str::from_utf8(&text[start..sign]).ok()?.trim();
    let key = key.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t'])).unwrap_or(key).trim();
    if !is_key(key) {
        return None;
    }
    let first = sign + 1 + text[sign + 1..end].iter().take_while(|byte| b" \t".contains(byte)).count();
    let quoted = text.get(first).filter(|quote| b"\"'`".contains(quote)).and_then(|&quote| {
        let mut at = first + 1;
        while *text.get(at)? != quote {
            at += if text[at] == b'\\' && quote == b'"' { 2 } else { 1 };
        }
        Some(first + 1..at)
    });
    let bare = || {
        let comment = (first..end).find(|&at| text[at] == b'#' && text[at - 1].is_ascii_whitespace());
        first..first + text[first..comment.unwrap_or(end)].trim_ascii_end().len()
    };
    let is_quoted = quoted.is_some();
    let place = quoted.unwrap_or_else(bare);
    Some(Assignment { key, value: &text[place.clone()], place, is_quoted })
}

fn is_key(key: &str) -> bool {
    !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}
