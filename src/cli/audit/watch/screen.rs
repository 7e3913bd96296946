//! Draws the board, with fewer columns on a narrow terminal.

use super::board::{Board, Escape};
use crate::cli::{describe, output};
use crate::policy::Decision;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Padding, Paragraph, Row, Table};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// From this width on, the two upper panes lie side by side.
const WIDE: u16 = 110;
const NARROW: u16 = 72;
/// A pane's borders and its header.
const FRAME_ROWS: usize = 3;
const GAP: usize = 2;

struct Pane {
    title: String,
    header: Vec<&'static str>,
    rows: Vec<Vec<Span<'static>>>,
    /// The row that must show.
    focus: usize,
    when_empty: &'static str,
}

pub fn draw(frame: &mut Frame, board: &Board) {
    let [top, body, bottom] =
        Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)]).areas(frame.area());
    let name = shortened(&board.repository, usize::from(top.width).saturating_sub(13));
    frame.render_widget(Line::from_iter([" treeguard  ".bold(), name.into()]), top);
    frame.render_widget(footer(board), bottom);

    let narrow = body.width < NARROW;
    let workers = workers(board, narrow);
    let overlaps = overlaps(board);
    let height = |pane: &Pane, most: u16| (pane.rows.len().max(1) + FRAME_ROWS).min(most.max(4).into()) as u16;
    let split = |area, height| Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas::<2>(area);
    let [first, second, rest] = if body.width >= WIDE {
        let [upper, rest] = split(body, height(&workers, body.height / 2).max(height(&overlaps, body.height / 2)));
        let [left, right] = Layout::horizontal([Constraint::Fill(2), Constraint::Fill(1)]).areas(upper);
        [left, right, rest]
    } else {
        let [first, rest] = split(body, height(&workers, body.height * 2 / 5));
        let [second, rest] = split(rest, height(&overlaps, body.height / 4));
        [first, second, rest]
    };
    workers.draw(frame, first);
    overlaps.draw(frame, second);
    escapes(board, narrow, rest.height.into()).draw(frame, rest);
}

fn footer(board: &Board) -> Line<'static> {
    match board.problem() {
        Some(problem) => format!(" {}", output::safe(&problem)).red().into(),
        None => " q quit   tab select   d diff   h history   t terminal   ↑ ↓ escapes".dim().into(),
    }
}

fn workers(board: &Board, narrow: bool) -> Pane {
    let all = board.workers();
    let rows = all.iter().enumerate().map(|(place, worker)| {
        let name = text(&worker.worker).bold();
        let mut row = vec![
            if place == board.selected_row() { name.reversed() } else { name },
            match describe::state(worker) {
                state if worker.missing => state.red(),
                state if worker.waiting => state.yellow().bold(),
                state if worker.running => state.green(),
                state => state.dim(),
            },
            if worker.problems.is_empty() { worker.changed.len().to_string().into() } else { "?".red() },
            if worker.distinct_escapes > 0 { worker.distinct_escapes.to_string().yellow() } else { "0".dim() },
        ];
        if !narrow {
            row.extend([
                text(worker.branch.as_deref().unwrap_or("-")),
                describe::port(worker).into(),
                describe::age(worker).into(),
                describe::latest_step(worker).into(),
            ]);
        }
        row
    });
    Pane {
        title: format!("Workers ({})", all.len()),
        header: ["WORKER", "STATE", "FILES", "ESCAPES"]
            .into_iter()
            .chain(["BRANCH", "PORT", "AGE", "LATEST STEP"].into_iter().filter(|_| !narrow))
            .collect(),
        rows: rows.collect(),
        focus: board.selected_row(),
        when_empty: if board.survey.is_some() { "none; `treeguard new NAME` makes one" } else { "looking…" },
    }
}

fn overlaps(board: &Board) -> Pane {
    let all = board.survey.as_ref().map_or(&[][..], |survey| &survey.overlaps);
    Pane {
        title: format!("Changed by two or more ({})", all.len()),
        header: vec!["FILE", "WORKERS"],
        rows: all.iter().map(|(path, workers)| vec![text(path).magenta(), text(&workers.join(", "))]).collect(),
        focus: 0,
        when_empty: if board.survey.is_some() { "none" } else { "looking…" },
    }
}

fn escapes(board: &Board, narrow: bool, height: usize) -> Pane {
    let row = |escape: &Escape| {
        let colour = if escape.decision == Decision::Blocked { Color::Red } else { Color::Yellow };
        let mut row = vec![escape.time().dim(), text(&escape.worker).bold(), escape.decision.name().fg(colour)];
        if narrow {
            row.push(escape.path.clone().into());
        } else {
            row.extend([text(&escape.process), escape.op.name().into(), escape.paths.clone().into()]);
        }
        row
    };
    let middle = ["PROCESS", "OP"].into_iter().filter(|_| !narrow);
    let position = if board.scrolled > 0 { format!(", {} newer above", board.scrolled) } else { String::new() };
    Pane {
        title: format!("Escapes ({}{position})", board.total),
        header: ["TIME", "WORKER", "DECISION"].into_iter().chain(middle).chain(["PATH"]).collect(),
        rows: board.escapes.iter().skip(board.scrolled).take(height.saturating_sub(FRAME_ROWS)).map(row).collect(),
        focus: 0,
        when_empty: "none so far",
    }
}

impl Pane {
    fn draw(mut self, frame: &mut Frame, area: Rect) {
        let room = usize::from(area.height).saturating_sub(FRAME_ROWS);
        let mut block = Block::bordered().border_type(BorderType::Rounded).border_style(Color::DarkGray);
        block = block.padding(Padding::horizontal(1)).title(format!(" {} ", self.title).fg(Color::Reset).bold());
        if self.rows.len() > room {
            block = block.title_bottom(format!(" {} more ", self.rows.len() - room).fg(Color::Reset));
            self.rows.drain(..(self.focus + 1).saturating_sub(room));
            self.rows.truncate(room);
        }
        if self.rows.is_empty() && room > 0 {
            return frame.render_widget(Paragraph::new(self.when_empty.dim()).block(block), area);
        }
        let widths = self.widths(block.inner(area).width.into());
        let fitted = |row: Vec<Span<'static>>| {
            Row::new(
                row.into_iter()
                    .zip(&widths)
                    .map(|(cell, &width)| Span::styled(shortened(&cell.content, width), cell.style)),
            )
        };
        let header = fitted(self.header.into_iter().map(Stylize::dim).collect());
        let table = Table::new(self.rows.into_iter().map(fitted), widths.iter().map(|&width| width as u16));
        frame.render_widget(table.header(header).column_spacing(GAP as u16).block(block), area);
    }

    /// Each column is as wide as its text, and the widest give way.
    fn widths(&self, room: usize) -> Vec<usize> {
        let longest =
            |(at, name): (usize, &&str)| self.rows.iter().map(|row| row[at].width()).fold(name.len(), usize::max);
        let mut widths: Vec<usize> = self.header.iter().enumerate().map(longest).map(|width| width.min(room)).collect();
        let excess = widths.iter().sum::<usize>().saturating_sub(room.saturating_sub(GAP * (widths.len() - 1)));
        for _ in 0..excess {
            if let Some(widest) = widths.iter_mut().rev().max() {
                *widest -= 1;
            }
        }
        widths
    }
}

fn text(text: &str) -> Span<'static> {
    output::safe(text).into_owned().into()
}

/// Cuts out the middle, since a path says the most at its ends.
fn shortened(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let Some(room) = width.checked_sub(1) else { return String::new() };
    let take = |chars: &mut dyn Iterator<Item = char>, most: usize| -> Vec<char> {
        let mut used = 0;
        let fits = |c: &char| {
            used += c.width().unwrap_or(0);
            used <= most
        };
        chars.take_while(fits).collect()
    };
    let head = take(&mut text.chars(), room / 3);
    let tail = take(&mut text.chars().rev(), room - room / 3);
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audit::checkouts::Checkouts;
    use crate::audit::{Event, Op};
    use ratatui::Terminal;
    use ratatui::backend::TestBackend;
    use std::path::Path;

    #[test]
    fn long_text_loses_its_middle() {
        assert_eq!(shortened("main:src/deep/down/file.py", 16), "main:…wn/file.py");
        assert_eq!(shortened("日本語のファイル", 8), "日…イル");
    }

    #[test]
    fn any_size_can_be_drawn_and_shows_no_control_character() {
        let mut board = Board::new(Path::new("/repo"), Path::new("/no/log"));
        let name = "a\u{1b}[2J日本".repeat(20);
        let event = Event::new(&name, Op::Write, Decision::Blocked, &name, Path::new(&name));
        board.escapes.push_front(Escape::new(&event, &Checkouts::new(None, [])));
        for (width, height) in [0, 1, 3, 12, NARROW, WIDE].into_iter().flat_map(|w| [0, 1, 4, 9, 30].map(|h| (w, h))) {
            let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
            terminal.draw(|frame| draw(frame, &board)).unwrap();
            let shown: String = terminal.backend().buffer().content.iter().map(|cell| cell.symbol()).collect();
            assert!(!shown.contains(char::is_control));
            assert!(shown.contains("blocked") || width < NARROW || height < 30, "{shown}");
        }
    }
}
