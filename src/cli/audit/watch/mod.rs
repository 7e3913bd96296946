//! `treeguard watch`.

mod board;
mod screen;
mod survey;

use crate::audit;
use crate::cli::{Context, output};
use crate::error::{Context as _, Error, Result};
use crate::interrupt;
use crate::repo::Repo;
use crate::sys::process;
use board::Board;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, KeyCode, KeyModifiers};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io::{self, IsTerminal};
use std::time::Duration;

const FRAME: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };
const PAGE: isize = 10;

/// Watch the workers, their escapes, and the files that two of them have changed
///
/// Tab selects a worker; d shows its diff, h its history, and t its terminal. The arrow keys scroll through the escapes,
/// and q quits. For scripts there are `treeguard status --json` and
/// `treeguard log --follow --json`.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  treeguard watch")]
pub struct Watch {}

impl Watch {
    pub fn run(self, context: &Context) -> Result<u8> {
        let repo = context.repo()?;
        if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
            return Err(Error::new("watch needs a terminal")
                .hint("in a script, use `treeguard status --json` and `treeguard log --follow --json`"));
        }
        // These end it only once the terminal is as it was.
        interrupt::defer()?;
        let shown = ratatui::try_init().and_then(|mut terminal| show(&mut terminal, &repo));
        let _ = ratatui::try_restore();
        shown.context("cannot use the terminal")?;
        Ok(interrupt::received().map_or(0, |signal| 128 + signal as u8))
    }
}

fn show(terminal: &mut DefaultTerminal, repo: &Repo) -> io::Result<()> {
    let mut board = Board::new(repo.home(), &audit::log_dir(repo));
    let surveys = survey::keep_taking(repo.clone());
    while interrupt::received().is_none() {
        board.read_log(repo);
        for survey in surveys.try_iter() {
            board.take(survey);
        }
        terminal.draw(|frame| screen::draw(frame, &board))?;
        wait_for_input()?;
        while event::poll(Duration::ZERO)? {
            let Some(key) = event::read()?.as_key_press_event() else { continue };
            match key.code {
                KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => return Ok(()),
                KeyCode::Char('q') | KeyCode::Esc => return Ok(()),
                KeyCode::Up | KeyCode::Char('k') => board.scroll(-1),
                KeyCode::Down | KeyCode::Char('j') => board.scroll(1),
                KeyCode::PageUp => board.scroll(-PAGE),
                KeyCode::PageDown => board.scroll(PAGE),
                KeyCode::Home => board.scroll(isize::MIN),
                KeyCode::End => board.scroll(isize::MAX),
                KeyCode::Tab | KeyCode::Right => board.select(1),
                KeyCode::BackTab | KeyCode::Left => board.select(-1),
                KeyCode::Char('d') => visit(terminal, &board, "diff")?,
                KeyCode::Char('h') => visit(terminal, &board, "history")?,
                KeyCode::Char('t') | KeyCode::Enter => visit(terminal, &board, "attach")?,
                _ => {}
            }
        }
    }
    Ok(())
}

/// Runs a command about the selected worker on the plain screen, and then comes back.
fn visit(terminal: &mut DefaultTerminal, board: &Board, command: &str) -> io::Result<()> {
    let Some(worker) = board.selected() else { return Ok(()) };
    terminal.show_cursor()?;
    ratatui::try_restore()?;
    let status = process::myself().arg("-C").arg(&worker.worktree).arg(command).status()?;
    if command != "attach" || !status.success() {
        output::note("press Enter to go back");
        io::stdin().read_line(&mut String::new())?;
    }
    *terminal = ratatui::try_init()?;
    Ok(())
}

/// Notices a terminal that has gone. No signal tells of that when a guard runs this command for a worker.
fn wait_for_input() -> io::Result<()> {
    let stdin = io::stdin();
    let mut input = [PollFd::new(&stdin, PollFlags::IN)];
    let _ = poll(&mut input, Some(&FRAME));
    if input[0].revents().contains(PollFlags::HUP) { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(()) }
}
