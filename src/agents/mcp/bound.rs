//! An answer must fit in an agent's context. Claude Code takes 25,000 tokens, and paths cost one for three characters.

use serde_json::Value;
use std::collections::BTreeMap;

const LONGEST: usize = 60_000;
/// These lists have the latest last, so they lose their start.
const LATEST_LAST: [&str; 2] = ["/events", "/steps"];
/// A list of these is cut only when nothing in its rows can be.
const FEWEST: usize = 20;
const SHORTEST: usize = 2000;
const MOST_NOTES: usize = 10;

/// Cuts the longest lists and texts short until it fits. Returns a sentence for each.
pub fn cut_to_fit(answer: &mut Value) -> Vec<String> {
    let mut lengths = BTreeMap::new();
    while let size = answer.to_string().len()
        && size > LONGEST
    {
        let mut candidates = Vec::new();
        find_candidates(answer, String::new(), FEWEST, &mut candidates);
        if candidates.is_empty() {
            find_candidates(answer, String::new(), 1, &mut candidates);
        }
        let Some(heaviest) = candidates.iter().map(|(weight, _)| *weight).max() else { break };
        for (weight, place) in candidates.into_iter().filter(|(weight, _)| 2 * weight > heaviest) {
            let Some(value) = answer.pointer_mut(&place) else { continue };
            let share = (weight.saturating_sub(size - LONGEST) as f64 / weight as f64).clamp(0.5, 0.95);
            let length = shorten(value, share, LATEST_LAST.contains(&place.as_str()));
            lengths.entry(place).or_insert(length);
        }
    }
    let note = |(place, length)| format!("`{place}` is cut short from a length of {length}; the command prints it all");
    lengths.into_iter().take(MOST_NOTES).map(note).collect()
}

/// The innermost values that can be cut, each with its size and its JSON pointer.
fn find_candidates(value: &Value, place: String, fewest: usize, found: &mut Vec<(usize, String)>) {
    let before = found.len();
    match value {
        Value::Object(fields) => {
            for (key, inner) in fields {
                find_candidates(inner, format!("{place}/{key}"), fewest, found);
            }
        }
        Value::Array(rows) => {
            for (index, inner) in rows.iter().enumerate() {
                find_candidates(inner, format!("{place}/{index}"), fewest, found);
            }
            if found.len() == before && rows.len() > fewest {
                found.push((value.to_string().len(), place));
            }
        }
        Value::String(text) if text.len() > SHORTEST => found.push((value.to_string().len(), place)),
        _ => {}
    }
}

/// Returns the length that it had.
fn shorten(value: &mut Value, share: f64, keeps_the_end: bool) -> usize {
    let kept = |length: usize| (length as f64 * share) as usize;
    match value {
        Value::Array(rows) => {
            let length = rows.len();
            rows.drain(if keeps_the_end { 0..length - kept(length) } else { kept(length)..length });
            length
        }
        Value::String(text) => {
            let length = text.len();
            text.truncate(text.floor_char_boundary(kept(length)));
            length
        }
        _ => 0,
    }
}

#[test]
fn long_lists_within_rows_go_before_the_rows_do_and_the_latest_events_stay() {
    let files = Vec::from_iter((0..5000).map(|number| format!("file-{number}")));
    let workers = vec![serde_json::json!({"uncommitted": files}); 30];
    let mut answer = serde_json::json!({"workers": workers, "events": files, "patch": "é".repeat(100_000)});
    assert!(!cut_to_fit(&mut answer).is_empty());
    assert!(answer.to_string().len() <= LONGEST);
    assert_eq!(answer["workers"][29]["uncommitted"][0], "file-0");
    assert_eq!(answer["events"].as_array().unwrap().last().unwrap(), "file-4999");
}
