//! Workers' terminals, on the user's own tmux server.

use super::describe;
use crate::error::{Context, Error, Result};
use crate::interrupt;
use crate::repo::{Repo, Worktree};
use crate::sys::files;
use crate::words::suggest;
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, Stdio};

/// How many lines above the screen `screen` takes.
const HISTORY: &str = "-200";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Session {
    pub socket: OsString,
    pub name: String,
}

pub fn must_be_installed() -> Result<()> {
    which::which("tmux").map(drop).map_err(|_| {
        Error::new("tmux is not installed, and a detached worker runs in it")
            .hint("install tmux, or leave --detach out")
    })
}

/// Starts `program` in a new session. Its words are treeguard's own: tmux would read a user's as its syntax.
pub(super) fn start(repo: &Repo, worktree: &Worktree, worker: &str, program: &[OsString]) -> Result<Session> {
    let hash = files::stable_hash(files::bytes(&worktree.admin)) as u16;
    let window = describe::slug(worker);
    let stem = format!("{}-{window}-{hash:04x}", describe::slug(&repo.name().to_string_lossy()));
    let run = program
        .first()
        .iter()
        .fold(suggest("exec"), |command, path| command.word(path))
        .word("-C")
        .path(&worktree.path);
    let shell = format!("{run} run -- \"$SHELL\" -l");
    let mut retries = 0..20;
    loop {
        let name = free_name(stem.trim_start_matches('-'));
        let mut tmux = Command::new("tmux");
        let target = format!("={name}:");
        tmux.args(["-u", "new-session", "-d", "-P", "-F", "#{socket_path}", "-s", &name, "-n", &window]);
        tmux.arg("-c").arg(as_text(&worktree.path)).arg("--").args(program);
        // What a further window or pane runs.
        tmux.args([";", "set-option", "-t", &target, "default-command", &shell]);
        // The session stands for the command, so the user's own settings must make it neither outlive that nor end it.
        tmux.args([";", "set-option", "-w", "-t", &target, "remain-on-exit", "off"]);
        tmux.args([";", "set-option", "-t", &target, "destroy-unattached", "off"]);
        match output(tmux.current_dir(repo.home())) {
            Ok(socket) => return Ok(Session { socket: files::path(socket.trim_ascii_end()).into(), name }),
            // A server ends with its last session, and turns away whoever comes just then.
            Err(_) if retries.next().is_some() => interrupt::pause()?,
            Err(error) => return Err(error),
        }
    }
}

/// tmux expands `#` in a folder's path, and takes a word that ends with `;` for the end of a command.
fn as_text(folder: &Path) -> OsString {
    let pieces = Vec::from_iter(files::bytes(folder).split(|&byte| byte == b'#'));
    files::path(&pieces.join(&b"##"[..])).join("").into()
}

/// An earlier session of the worker stays up if the user has opened a further window in it.
fn free_name(stem: &str) -> String {
    let is_taken =
        |name: &String| output(Command::new("tmux").args(["has-session", "-t", &format!("={name}:")])).is_ok();
    let numbered = (2..).map(|number: u32| format!("{stem}-{number}"));
    [stem.to_owned()].into_iter().chain(numbered).find(|name| !is_taken(name)).unwrap_or_default()
}

impl Session {
    pub(super) fn is_up(&self) -> bool {
        self.ask("has-session", &[]).is_ok()
    }

    /// The command that puts this terminal in the session.
    pub(super) fn attach(&self) -> Command {
        let server = std::env::var_os("TMUX").unwrap_or_default();
        let is_inside = files::bytes(&server).starts_with(&[files::bytes(&self.socket), b","].concat());
        let mut tmux = self.command(if is_inside { "switch-client" } else { "attach-session" });
        if !is_inside {
            tmux.env_remove("TMUX");
        }
        tmux
    }

    pub(super) fn screen(&self) -> Result<String> {
        let text = self.ask("capture-pane", &["-p", "-J", "-S", HISTORY])?;
        Ok(String::from_utf8_lossy(&text).trim_end().to_owned())
    }

    pub(super) fn kill(&self) {
        let _ = self.ask("kill-session", &[]);
    }

    fn ask(&self, order: &str, options: &[&str]) -> Result<Vec<u8>> {
        output(self.command(order).args(options))
    }

    fn command(&self, order: &str) -> Command {
        let mut tmux = Command::new("tmux");
        tmux.args([OsStr::new("-S"), &self.socket]).args([order, "-t", &format!("={}:", self.name)]);
        tmux
    }
}

fn output(tmux: &mut Command) -> Result<Vec<u8>> {
    let output = tmux.stdin(Stdio::null()).output().context("cannot run tmux")?;
    // When it cannot make its socket, tmux complains and yet exits with 0.
    if output.status.success() && (output.stderr.is_empty() || !output.stdout.is_empty()) {
        return Ok(output.stdout);
    }
    Err(Error::new(format!("tmux failed: {}", String::from_utf8_lossy(&output.stderr).trim())))
}
