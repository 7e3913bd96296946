//! Workers' terminals, on the user's own tmux server.

use super::record::Session;
use super::{Worker, describe};
use crate::error::{Error, Result};
use crate::repo::Repo;
use crate::sys::files;
use std::ffi::{OsStr, OsString};
use std::process::{Command, Stdio};

/// How many lines above the screen `screen` takes.
const HISTORY: &str = "-200";

pub fn must_be_installed() -> Result<()> {
    which::which("tmux").map(drop).map_err(|_| {
        Error::new("tmux is not installed, and a detached worker runs in it")
            .hint("install tmux, or leave --detach out")
    })
}

/// The worker's session, if it is still up.
pub(super) fn session(worker: &Worker) -> Result<Option<Session>> {
    Ok(worker.record()?.session.filter(|session| session.ask("has-session", &[]).is_ok()))
}

/// Starts `program` in a new session. Its words are treeguard's own: tmux would read a user's as its syntax.
pub(super) fn start(repo: &Repo, worker: &Worker, program: &[OsString]) -> Result<Session> {
    let hash = files::stable_hash(files::bytes(&worker.worktree.admin)) as u16;
    let name =
        format!("{}-{}-{hash:04x}", describe::slug(&repo.name().to_string_lossy()), describe::slug(&worker.name));
    let name = name.trim_start_matches('-').to_owned();
    let mut attempts = 0..20;
    loop {
        let mut tmux = Command::new("tmux");
        tmux.args([
            "-u",
            "new-session",
            "-d",
            "-P",
            "-F",
            "#{socket_path}",
            "-s",
            &name,
            "-n",
            &describe::slug(&worker.name),
        ]);
        match output(tmux.arg("--").args(program).current_dir(repo.home())) {
            Ok(socket) => return Ok(Session { socket: files::path(socket.trim_ascii_end()).into(), name }),
            // A server ends with its last session, and turns away whoever comes just then.
            Err(error) if error.message.contains("server exited") && attempts.next().is_some() => {
                super::interrupt::pause()?;
            }
            Err(error) => return Err(error),
        }
    }
}

impl Session {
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
    let output = tmux.stdin(Stdio::null()).output().map_err(|cause| Error::new(format!("cannot run tmux: {cause}")))?;
    // When it cannot make its socket, tmux complains and yet exits with 0.
    if output.status.success() && (output.stderr.is_empty() || !output.stdout.is_empty()) {
        return Ok(output.stdout);
    }
    Err(Error::new(format!("tmux failed: {}", String::from_utf8_lossy(&output.stderr).trim())))
}
