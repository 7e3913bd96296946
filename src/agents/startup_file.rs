//! The line in the start-up file of the user's shell by which typing an agent's name starts its shim.

use super::setup::{Outcome, lasting_path, text_of};
use super::{Agent, home_folder, settings_file};
use crate::error::{Context, Error, Result};
use crate::guard::shim;
use crate::sys::process::variable;
use crate::sys::{Stat, files, raw};
use crate::words::{quoted, suggest};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// A start-up file may wait for an answer that nobody gives.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

impl Shell {
    fn of_user() -> Result<Self> {
        let path = PathBuf::from(variable("SHELL").unwrap_or_default());
        match path.file_name().and_then(|name| name.to_str()) {
            Some("bash") => Ok(Self::Bash),
            Some("zsh") => Ok(Self::Zsh),
            Some("fish") => Ok(Self::Fish),
            _ => {
                Err(Error::new(format!("your shell is {}, and treeguard knows only bash, zsh and fish", quoted(&path)))
                    .hint(
                        "put the folder that `treeguard shim --shell AGENT` prints at the front of your PATH yourself",
                    ))
            }
        }
    }

    fn file(self) -> Result<PathBuf> {
        Ok(match self {
            Self::Bash => home_folder("HOME", "")?.join(".bashrc"),
            Self::Zsh => home_folder("ZDOTDIR", "")?.join(".zshrc"),
            Self::Fish => home_folder("XDG_CONFIG_HOME", ".config")?.join("fish/config.fish"),
        })
    }

    /// The function puts the shim in front again, since `~/.profile` and version managers later put other folders there.
    fn line(self, agent: Agent, binary: &str) -> String {
        let name = agent.name();
        let put_in_front = format!("{} shim --shell {}", quoted(binary), agent.name());
        let code = match self {
            Self::Fish => {
                format!(
                    "{put_in_front} 2>/dev/null | source; function {name}; {put_in_front} | source; command {name} $argv; end"
                )
            }
            _ => format!(
                r#"eval "$({put_in_front} 2>/dev/null)"; function {name} {{ (eval "$({put_in_front})"; command {name} "$@"); }}"#
            ),
        };
        format!("{code} {}", mark(agent))
    }
}

fn mark(agent: Agent) -> String {
    format!("# added by `treeguard setup {} --shell`", agent.name())
}

pub fn add(agent: Agent, dry_run: bool) -> Result<Outcome> {
    let shell = Shell::of_user()?;
    let line = shell.line(agent, text_of(&lasting_path()?)?);
    let mut outcome = edit(shell.file()?, agent, Some(&line), dry_run)?;
    if !outcome.diff.is_empty() && !dry_run {
        outcome.notes.push(format!("in a new terminal, `{}` is guarded in every repository", agent.name()));
    }
    Ok(outcome)
}

/// From the files of all three shells. Returns those that had the line.
pub fn remove(agent: Agent, dry_run: bool) -> Result<Vec<Outcome>> {
    let edited = [Shell::Bash, Shell::Zsh, Shell::Fish].map(|shell| edit(shell.file()?, agent, None, dry_run));
    let mut all = edited.into_iter().collect::<Result<Vec<_>>>()?;
    all.retain(|outcome| !outcome.diff.is_empty());
    Ok(all)
}

/// Every other byte stays, and so do the file's mode and a symlink to it.
fn edit(file: PathBuf, agent: Agent, line: Option<&str>, dry_run: bool) -> Result<Outcome> {
    let real = files::resolve(&file);
    let mark = mark(agent);
    let step = format!("cannot change {}", file.display());
    let before = crate::sys::optional(std::fs::read(&real)).context(&step)?.unwrap_or_default();
    let rows = || before.split_inclusive(|&byte| byte == b'\n');
    let is_in_place = line.is_some_and(|line| rows().any(|row| row.trim_ascii() == line.as_bytes()));
    let is_outdated = |row: &&[u8]| !is_in_place && row.trim_ascii_end().ends_with(mark.as_bytes());
    let mut after = Vec::from_iter(rows().filter(|row| !is_outdated(row)).flatten().copied());
    if let Some(line) = line.filter(|_| !is_in_place) {
        if !after.is_empty() && !after.ends_with(b"\n") {
            after.push(b'\n');
        }
        after.extend(line.bytes().chain([b'\n']));
    }
    let diff = settings_file::changed_lines(&String::from_utf8_lossy(&before), &String::from_utf8_lossy(&after))?;
    if after != before && !dry_run {
        let mode = Stat::of_path(&real).map_or(0o644, |stat| stat.mode);
        std::fs::create_dir_all(real.parent().unwrap_or(Path::new("/"))).context(&step)?;
        files::replace(&real, &after, mode).context(&step)?;
    }
    Ok(Outcome { file, diff, script: None, notes: Vec::new() })
}

/// Types the agent's name in a new shell of the user's, and sees whether a shim answers.
pub fn check(agent: Agent) -> Result<String> {
    let name = agent.name();
    let step = "cannot start your shell";
    let output = tempfile::NamedTempFile::new().context(step)?;
    let mut command = Command::new(variable("SHELL").unwrap_or("sh".into()));
    command.args(["-i", "-c", &format!("{name} --version")]).env(shim::PROBE, "1");
    command.stdin(Stdio::null()).stdout(output.reopen().context(step)?).stderr(Stdio::null());
    let mut shell = raw::detach(&mut command).spawn().context(step)?;
    let started = Instant::now();
    while shell.try_wait().context(step)?.is_none() {
        if started.elapsed() > PROBE_TIMEOUT {
            shell.kill().context(step)?;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    if String::from_utf8_lossy(&std::fs::read(&output).context(step)?).contains(shim::PROBE) {
        return Ok(format!("typing `{name}` starts it guarded"));
    }
    let setup = suggest("treeguard setup").word(name).word("--shell");
    Err(Error::new(format!("typing `{name}` starts it unguarded"))
        .hint(format!("run `{setup}`, and drop any alias that names its full path")))
}
