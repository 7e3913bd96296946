//! The log as one row for each worker.

use super::Format;
use crate::audit::Event;
use crate::audit::checkouts::Checkouts;
use crate::audit::summary::{Summary, Tally};
use crate::cli::describe::local_time;
use crate::cli::output;
use jiff::Timestamp;
use std::io::{self, Write};

pub struct Counts {
    summary: Summary,
    json: bool,
}

impl Counts {
    pub fn new(json: bool) -> Self {
        Self { summary: Summary::default(), json }
    }
}

impl Format for Counts {
    fn event(&mut self, event: &Event, _: &str, selected: bool, _: &Checkouts) -> io::Result<()> {
        if selected {
            self.summary.add(event);
        }
        Ok(())
    }

    fn flush(&mut self, _: Timestamp) -> io::Result<()> {
        let tallies: Vec<&Tally> = self.summary.tallies().collect();
        let text = if self.json {
            output::safe_json(&serde_json::to_string_pretty(&tallies)?).into_owned()
        } else if tallies.is_empty() {
            return Ok(());
        } else {
            let header = ["WORKER", "ALLOWED", "PRIVATE", "REDIRECTED", "BLOCKED", "NOT ROUTINE", "LAST"];
            output::columns(header, tallies.into_iter().map(row))
        };
        writeln!(io::stdout(), "{text}")
    }
}

fn row(tally: &Tally) -> [String; 7] {
    let [allowed, private, redirected, blocked, alarms] =
        [tally.allowed, tally.private, tally.redirected, tally.blocked, tally.alarms].map(|count| count.to_string());
    [output::safe(&tally.worker).into(), allowed, private, redirected, blocked, alarms, local_time(tally.last)]
}
