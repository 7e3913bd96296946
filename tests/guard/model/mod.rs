//! Random operations, compared with a reference after every step.
//!
//! `TREEGUARD_TEST_SEEDS=100..200` runs those seeds in the place of the usual few.

mod files;
mod git;
#[path = "../../model/mod.rs"]
mod shared;

use crate::support::{Event, Fixture, Layout};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(given) = std::env::var("TREEGUARD_TEST_SEEDS") else { return usual };
    let ends = given.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    ends.expect("TREEGUARD_TEST_SEEDS must look like 100..200")
}

fn layout_of(seed: u64) -> Layout {
    if seed.is_multiple_of(2) { Layout::Nested } else { Layout::Apart }
}

/// The steps so far. They are printed if the test fails.
struct Trace {
    seed: u64,
    steps: Vec<String>,
}

impl Drop for Trace {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}\nfailed at the last of these steps, with seed {}", self.steps.join("\n"), self.seed);
        }
    }
}

/// Reads on in the log's files, which is quicker than `treeguard log` after every step.
#[derive(Default)]
struct LogTail([u64; 2]);

impl LogTail {
    fn new_escapes(&mut self, f: &Fixture) -> Vec<Event> {
        let mut lines = String::new();
        for (name, offset) in ["escapes.jsonl", "routine.jsonl"].iter().zip(&mut self.0) {
            if let Ok(mut file) = File::open(f.common.join("treeguard/log").join(name)) {
                file.seek(SeekFrom::Start(*offset)).unwrap();
                *offset += file.read_to_string(&mut lines).unwrap() as u64;
            }
        }
        let events = lines.lines().map(|line| serde_json::from_str::<Event>(line).unwrap());
        events.filter(|event| ["redirected", "blocked"].contains(&&*event.decision)).collect()
    }
}
