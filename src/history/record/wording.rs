//! A command line as it was given, without the shell and the preamble that an agent wraps it in.

use crate::sys::files;
use crate::words::quoted;

const SHELLS: [&str; 9] = ["bash", "sh", "dash", "zsh", "fish", "ksh", "ash", "nu", "xonsh"];
const LONGEST: usize = 4096;

/// A program's name, without its folder and a login shell's dash.
pub fn program(word: &[u8]) -> &str {
    files::path(word).file_name().and_then(|name| name.to_str()).unwrap_or_default().trim_start_matches('-')
}

pub fn is_shell(word: &[u8]) -> bool {
    SHELLS.contains(&program(word))
}

/// Whether the word is a group of short options with this one among them, such as `-lc`.
pub fn has_option(word: &[u8], letter: u8) -> bool {
    matches!(word, [b'-', rest @ ..] if rest.contains(&letter) && rest.iter().all(u8::is_ascii_alphabetic))
}

pub fn command_line(words: &[impl AsRef<[u8]>]) -> String {
    let words = Vec::from_iter(words.iter().map(AsRef::as_ref));
    let mut line = match script_of(&words) {
        Some(script) => without_preamble(&String::from_utf8_lossy(script)).trim().to_owned(),
        None => Vec::from_iter(words.iter().map(|word| quoted(files::path(word)))).join(" "),
    };
    if line.len() > LONGEST {
        line.truncate(line.floor_char_boundary(LONGEST));
        line.push('…');
    }
    line
}

/// For `SHELL -c SCRIPT`, also behind the options of an agent's sandbox.
fn script_of<'a>(words: &[&'a [u8]]) -> Option<&'a [u8]> {
    let is_sandbox = matches!(program(words.first()?), "bwrap" | "codex-linux-sandbox");
    let start = if is_sandbox { words.iter().rposition(|word| *word == b"--")? + 1 } else { 0 };
    match &words[start..] {
        [shell, options @ .., script] if is_shell(shell) && options.iter().all(|word| word.starts_with(b"-")) => {
            options.iter().any(|word| has_option(word, b'c')).then_some(script)
        }
        _ => None,
    }
}

fn without_preamble(script: &str) -> String {
    // Claude Code: `source SNAPSHOT && … && eval 'COMMAND' < /dev/null && pwd -P >| FILE`.
    let evaluated = || {
        let (_, rest) = script.rsplit_once(" && pwd -P >| ")?.0.split_once(" && eval ")?;
        shlex::Shlex::new(rest).next()
    };
    // Gemini CLI: `shopt -u …; (\ntrap 'jobs -p …' EXIT\nCOMMAND\n); __code=$?; …`.
    let grouped = || {
        let group = script.rsplit_once("__code=$?")?.0.trim_end().trim_end_matches(';').strip_suffix(['}', ')'])?;
        let inner = group.split_once(['{', '('])?.1.trim().trim_end_matches(';');
        Some(
            inner
                .split_once("' EXIT\n")
                .filter(|(trap, _)| trap.starts_with("trap 'jobs -p"))
                .map_or(inner, |(_, rest)| rest)
                .to_owned(),
        )
    };
    evaluated().or_else(grouped).unwrap_or_else(|| script.to_owned())
}

#[test]
fn a_command_is_shown_as_it_was_given() {
    let claude = r#"source /s.sh 2>/dev/null || true && shopt -u extglob && eval 'echo "a b" >c' < /dev/null && pwd -P >| /tmp/cwd"#;
    for (words, line) in [
        (&["rm", "a b"][..], "rm 'a b'"),
        (&["/bin/bash", "-lc", "make && make test"], "make && make test"),
        (&["bash", "build.sh", "-c", "x"], "bash build.sh -c x"),
        (&["bash", "-c", "-l", claude], r#"echo "a b" >c"#),
        (
            &["bash", "-c", "shopt -u a; (\ntrap 'jobs -p > f' EXIT\n(cd a; ls)\n); __code=$?; exit $__code"],
            "(cd a; ls)",
        ),
        (&["bwrap", "--bind", "/", "/", "--", "sh", "-c", "ls"], "ls"),
    ] {
        assert_eq!(command_line(words), line);
    }
}
