//! Prints a patch: as it is into a pipe or a file, and coloured and safe on a terminal.

use super::output;
use crate::error::Result;
use anstyle::{AnsiColor, Style};
use std::io::{self, IsTerminal, Write};

pub fn show(patch: &[u8]) -> Result<()> {
    if io::stdout().is_terminal() {
        String::from_utf8_lossy(patch).split_terminator('\n').try_for_each(show_line)
    } else {
        output::written(io::stdout().write_all(patch))
    }
}

fn show_line(line: &str) -> Result<()> {
    let style = match line.as_bytes() {
        [b'd', b'i', b'f', b'f', b' ', ..] => Style::new().bold(),
        [b'@', ..] => AnsiColor::Cyan.on_default(),
        [b'+', ..] => AnsiColor::Green.on_default(),
        [b'-', ..] => AnsiColor::Red.on_default(),
        _ => Style::new(),
    };
    let text: Vec<_> = line.split('\t').map(output::safe).collect();
    output::line(format_args!("{style}{}{style:#}", text.join("\t")))
}
