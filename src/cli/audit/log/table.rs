//! The log as a table that is printed while it is read. Its columns widen when they must.

use super::Format;
use crate::audit::checkouts::Checkouts;
use crate::audit::fold::Coalescer;
use crate::audit::{Event, Op};
use crate::cli::describe;
use crate::cli::output;
use crate::policy::Decision;
use anstream::{AutoStream, ColorChoice};
use anstyle::Style;
use jiff::Timestamp;
use std::io::{self, BufWriter, Stdout, Write};
use unicode_width::UnicodeWidthStr;

const HEADER: [&str; 7] = ["TIME", "WORKER", "STEP", "PROCESS", "DECISION", "OP", "PATH"];
/// One longer name juts out, rather than push all later rows aside.
const WIDEST_COLUMN: usize = 32;

pub struct Table {
    out: BufWriter<Stdout>,
    folder: Coalescer<Row>,
    /// Of all columns but the last.
    widths: [usize; 6],
    coloured: bool,
    /// The second of the latest row, and its text. `None` until the header is printed.
    clock: Option<(i64, String)>,
    /// Printed rows' strings, to be used again.
    spare: Vec<String>,
}

struct Row {
    time: Timestamp,
    decision: Decision,
    op: Op,
    alarm: bool,
    /// The worker, the step, the process and the paths, which end at `ends` and at its end.
    text: String,
    ends: [usize; 3],
}

impl Table {
    pub fn new() -> Self {
        Self {
            out: BufWriter::with_capacity(128 << 10, io::stdout()),
            folder: Coalescer::default(),
            widths: [describe::local_time(Timestamp::now()).len(), 6, 4, 7, "redirected".len(), "symlink".len()],
            coloured: AutoStream::choice(&io::stdout()) != ColorChoice::Never,
            clock: None,
            spare: Vec::new(),
        }
    }

    fn release(&mut self, cutoff: Timestamp) -> io::Result<()> {
        while let Some(mut row) = self.folder.pop(cutoff) {
            let clock = match self.clock.take() {
                Some(clock) if clock.0 == row.time.as_second() => clock,
                earlier => {
                    if earlier.is_none() {
                        self.print(HEADER, Style::new())?;
                    }
                    (row.time.as_second(), describe::local_time(row.time))
                }
            };
            let [worker, step, process, paths] = row.cells();
            let style = if row.alarm { describe::colour(row.decision).on_default() } else { Style::new() };
            self.print([&clock.1, worker, step, process, row.decision.name(), row.op.name(), paths], style)?;
            self.clock = Some(clock);
            row.text.clear();
            self.spare.push(row.text);
        }
        Ok(())
    }

    fn print(&mut self, cells: [&str; 7], style: Style) -> io::Result<()> {
        let style = Some(style).filter(|style| self.coloured && !style.is_plain());
        style.map(|style| style.write_to(&mut self.out)).transpose()?;
        for (cell, column) in cells.into_iter().zip(self.widths) {
            self.out.write_all(cell.as_bytes())?;
            self.out.write_all(&[b' '; WIDEST_COLUMN + 2][..column.saturating_sub(width(cell)) + 2])?;
        }
        self.out.write_all(cells[6].as_bytes())?;
        style.map(|style| style.write_reset_to(&mut self.out)).transpose()?;
        self.out.write_all(b"\n")
    }
}

impl Format for Table {
    fn event(&mut self, event: &Event, _: &str, selected: bool, checkouts: &Checkouts) -> io::Result<()> {
        self.folder.push(event, selected, |event| {
            let row = Row::new(event, checkouts, self.spare.pop().unwrap_or_default());
            for (column, cell) in self.widths[1..4].iter_mut().zip(row.cells()) {
                *column = width(cell).clamp(*column, WIDEST_COLUMN);
            }
            row
        });
        self.release(Timestamp::MIN)
    }

    fn flush(&mut self, cutoff: Timestamp) -> io::Result<()> {
        self.release(cutoff)?;
        self.out.flush()
    }
}

impl Row {
    fn new(event: &Event, checkouts: &Checkouts, mut text: String) -> Self {
        let step = event.step.map(|step| step.to_string()).unwrap_or_default();
        let ends = [&*event.worker, &step, &event.process].map(|name| {
            text.push_str(&output::safe(if name.is_empty() { "-" } else { name }));
            text.len()
        });
        describe::paths(event, checkouts, &mut text);
        Self { time: event.time, decision: event.decision, op: event.op, alarm: event.raises_alarm(), text, ends }
    }

    fn cells(&self) -> [&str; 4] {
        let [worker, step, process] = self.ends;
        [&self.text[..worker], &self.text[worker..step], &self.text[step..process], &self.text[process..]]
    }
}

fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.width() }
}
