//! Starts a worker's command, in this terminal or in tmux.

use super::hooks::RunHooks;
use super::locks::Lock;
use super::record::Record;
use super::removal::Removal;
use super::{Fleet, Worker, tmux};
use crate::error::{Context, Error, Result};
use crate::fleet::locks;
use crate::fleet::removal::remove;
use crate::guard::Control;
use crate::interrupt;
use crate::sys::{files, process};
use crate::words::suggest;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

/// The hidden command that tmux runs. Its argument is the file of a `Handover`.
pub const COMMAND: &str = "__handover";
const LAST_SCREEN: &str = "last-screen";
/// These describe the terminal, so they come from tmux and not from whoever gave the order.
const TERMINAL_VARIABLES: [&str; 7] =
    ["TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "TMUX", "TMUX_PANE", "COLUMNS", "LINES"];
/// How many pauses a session has to start in.
const TIMEOUT: u32 = 3000;

/// What a session is to run. It goes through a private file, since a tmux server that is already up has
/// somebody else's environment, and arguments show in `ps`.
#[derive(Serialize, Deserialize)]
pub struct Handover {
    /// For treeguard.
    arguments: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
}

#[derive(Debug, Serialize)]
pub struct Screen {
    pub running: bool,
    /// Of the last command that ended in tmux.
    pub exit_status: Option<u8>,
    pub text: Option<String>,
}

/// The user's shell, for when no command is given.
pub fn or_shell(command: Vec<OsString>) -> Vec<OsString> {
    let shell = || process::variable("SHELL").unwrap_or("sh".into());
    if command.is_empty() { vec![shell()] } else { command }
}

/// Whether the worker has the program, which it may inherit. Fails if its guard cannot start.
pub fn can_run(fleet: &Fleet, worker: &Worker, command: &[OsString]) -> Result<bool> {
    worker.checkout()?;
    let mut probe = worker.guarded(["/bin/sh", "-c", r#"command -v -- "$1" >/dev/null || exit 1"#, "sh"]);
    probe.args(command.first()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(fleet.user().sink()?);
    match interrupt::run(&mut probe)?.code() {
        Some(code @ (0 | 1)) => Ok(code == 0),
        _ => Err(Error::new(format!("cannot guard {}", worker.name)).hint("`treeguard doctor` says why")),
    }
}

/// The guarded command, noted as the worker's last.
pub fn prepare(worker: &Worker, command: &[OsString]) -> Result<Command> {
    Record::update(&worker.worktree, |record| {
        record.command = command.to_vec();
        record.exit_status = None;
        record.stopped = false;
    })?;
    let _ = fs::remove_file(worker.worktree.state_dir().join(LAST_SCREEN));
    Ok(worker.guarded_aloud(command))
}

/// Returns once the command is inside the guard, or has ended. `flags` are those of `attach`.
pub fn start_detached(fleet: &Fleet, worker: &Worker, command: &[OsString], flags: &[&str]) -> Result<()> {
    let _locked = locks::acquire(fleet, Lock::Worker(worker))?;
    if worker.session()?.is_some() {
        return Err(Error::refusal(format!("{} is already running in tmux", worker.name))
            .hint(format!("`{}` takes you there", suggest("treeguard attach").worker(&worker.name))));
    }
    prepare(worker, command)?;
    let file = worker.worktree.state_dir().join("handover.json");
    let step = "cannot hand the command to tmux";
    let mut arguments =
        vec!["-C".into(), fleet.repo().home().into(), "attach".into(), worker.worktree.path.clone().into()];
    arguments.extend(flags.iter().chain(&["--in-session", "--"]).map(OsString::from).chain(command.iter().cloned()));
    let handover = Handover { arguments, environment: std::env::vars_os().collect() };
    files::replace(&file, &serde_json::to_vec(&handover).context(step)?, 0o600).context(step)?;
    let started = hand_over(fleet, worker, &file);
    let _ = fs::remove_file(&file);
    started
}

fn hand_over(fleet: &Fleet, worker: &Worker, file: &Path) -> Result<()> {
    // This process waits until the file is read, so the link holds even if treeguard has been upgraded.
    let program = std::env::current_exe().ok().filter(|path| path.exists());
    let program = program.unwrap_or_else(|| format!("/proc/{}/exe", std::process::id()).into());
    let session =
        tmux::start(fleet.repo(), &worker.worktree, &worker.name, &[program.into(), COMMAND.into(), file.into()])?;
    let wait = || {
        Record::update(&worker.worktree, |record| record.session = Some(session.clone()))?;
        for round in 1..TIMEOUT {
            let is_inside = Control::of(&worker.worktree).info()?.is_some_and(|info| info.occupied);
            let has_ended = || worker.record().map(|record| record.exit_status.is_some());
            if !file.exists() && (is_inside || has_ended()?) {
                return Ok(());
            }
            if round % 50 == 0 && worker.session()?.is_none() && !has_ended()? {
                break;
            }
            interrupt::pause()?;
        }
        Err(Error::new(format!("the command of {} did not start in tmux", worker.name)).hint("try it without --detach"))
    };
    wait().inspect_err(|_| session.kill())
}

/// Keeps what a session's command left on the screen, which goes with the session.
pub fn session_ended(fleet: &Fleet, worker: &Worker, exit_status: u8) -> Result<()> {
    Record::update(&worker.worktree, |record| record.exit_status = Some(exit_status))?;
    let _locked = locks::acquire(fleet, Lock::Worker(worker))?;
    if let Some(text) = worker.record()?.session.and_then(|session| session.screen().ok()) {
        let _ = files::replace(&worker.worktree.state_dir().join(LAST_SCREEN), text.as_bytes(), 0o600);
    }
    Record::update(&worker.worktree, |record| record.session = None)
}

/// For `--rm`: a worker that holds work stays.
pub fn remove_if_spent(fleet: &Fleet, worker: &Worker, hooks: RunHooks) {
    match remove::remove(fleet, worker, Removal { force: false, hooks }) {
        Ok(removed) => {
            fleet.user().note(&format!("removed {}", worker.name));
            for line in &removed.advice {
                fleet.user().note(line);
            }
        }
        Err(error) => fleet.user().note(&format!("kept the worktree: {}", error.with_hint())),
    }
}

/// The command that takes this terminal to the worker's session, if that is up.
pub fn way_back(worker: &Worker) -> Result<Option<Command>> {
    Ok(worker.session()?.map(|session| session.attach()))
}

/// What the worker's tmux session shows, or showed last.
pub fn screen(worker: &Worker) -> Result<Screen> {
    let live = worker.session()?.and_then(|session| session.screen().ok());
    let text = live.or_else(|| fs::read_to_string(worker.worktree.state_dir().join(LAST_SCREEN)).ok());
    Ok(Screen { running: worker.is_running()?, exit_status: worker.record()?.exit_status, text })
}

impl Handover {
    /// Uses the file up. The command has the environment of whoever gave the order, on this terminal.
    pub fn take(file: &Path) -> Result<Command> {
        let step = format!("cannot read {}", file.display());
        let handover: Self = serde_json::from_slice(&fs::read(file).context(&step)?).context(&step)?;
        fs::remove_file(file).context(&step)?;
        let is_terminals = |name: &OsString| TERMINAL_VARIABLES.iter().any(|variable| name == variable);
        let mut command = process::myself();
        command.args(handover.arguments).env_clear();
        command.envs(handover.environment.into_iter().filter(|(name, _)| !is_terminals(name)));
        command.envs(std::env::vars_os().filter(|(name, _)| is_terminals(name)));
        Ok(command)
    }
}
