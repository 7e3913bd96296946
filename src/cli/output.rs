//! The ways to print, by which all commands look alike and users' text stays text.

use crate::error::{Context, Error, Result};
use anstyle::{AnsiColor, Style};
use serde::Serialize;
use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

fn is_dangerous(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn replace_dangerous(text: &str, by: impl Fn(char) -> String) -> Cow<'_, str> {
    // The first test has no early exit, so it is compiled to vector instructions: a log has millions of names.
    if text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~')) || !text.contains(is_dangerous) {
        return text.into();
    }
    text.chars().map(|c| if is_dangerous(c) { by(c) } else { c.to_string() }).collect::<String>().into()
}

/// Shows control characters, and those that reorder text, as escapes.
pub fn safe(text: &str) -> Cow<'_, str> {
    replace_dangerous(text, |c| c.escape_default().to_string())
}

/// The same JSON value. Its strings may hold DEL, the C1 controls and those that reorder text as they are.
pub fn safe_json(json: &str) -> Cow<'_, str> {
    replace_dangerous(json, |c| match c {
        '\n' => "\n".into(),
        '\t' | '\r' => " ".into(),
        _ => format!("\\u{:04x}", u32::from(c)),
    })
}

/// As `safe`, with each byte that is not UTF-8 as `\xNN`.
pub fn safe_path(path: &Path) -> String {
    let chunks = crate::sys::files::bytes(path).utf8_chunks();
    chunks.map(|chunk| format!("{}{}", safe(chunk.valid()), chunk.invalid().escape_ascii())).collect()
}

/// A reader that has gone is no error: the program ends quietly.
pub fn written(result: io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        result => result.context("cannot write the output"),
    }
}

/// One line of data. Its styles are dropped for a pipe and under `NO_COLOR`.
pub fn line(text: impl Display) -> Result<()> {
    written(writeln!(anstream::stdout().lock(), "{text}"))
}

pub fn json(value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(value).context("cannot write JSON")?;
    written(writeln!(io::stdout().lock(), "{}", safe_json(&text)))
}

/// A JSON array with an item to a line, which is quick to write however long it is.
pub fn json_rows(rows: impl Iterator<Item = impl Serialize>) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    let mut is_first = true;
    for row in rows {
        let text = serde_json::to_string(&row).context("cannot write JSON")?;
        written(write!(out, "{}\n  {}", if std::mem::take(&mut is_first) { "[" } else { "," }, safe_json(&text)))?;
    }
    written(writeln!(out, "{}]", if is_first { "[" } else { "\n" }).and_then(|()| out.flush()))
}

/// Columns with no borders. The cells must be `safe`.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Result<()> {
    line(columns(header, rows))
}

/// The text that `table` prints.
pub fn columns<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header).add_rows(rows);
    for column in table.column_iter_mut() {
        let _ = column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// A remark for people, on stderr.
pub fn note(text: impl AsRef<str>) {
    remark("treeguard", Style::new(), text.as_ref());
}

pub fn warning(text: impl AsRef<str>) {
    remark("treeguard: warning", AnsiColor::Yellow.on_default(), text.as_ref());
}

pub fn error(error: &Error) {
    remark("treeguard: error", AnsiColor::Red.on_default(), &error.to_string());
    if let Some(hint) = &error.hint {
        remark("hint", AnsiColor::Cyan.on_default(), hint);
    }
}

/// The help, the version, or a mistake in the arguments, which starts as every other error does.
pub fn usage(usage: &clap::Error) {
    if usage.use_stderr() && usage.kind() != clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        let style = AnsiColor::Red.on_default().bold();
        let _ = write!(anstream::stderr().lock(), "{style}treeguard:{style:#} ");
    }
    let _ = usage.print();
}

fn remark(label: &str, style: Style, text: &str) {
    let style = style.bold();
    let lines = text.lines().map(safe).collect::<Vec<_>>();
    let _ = writeln!(anstream::stderr().lock(), "{style}{label}:{style:#} {}", lines.join("\n  "));
}
