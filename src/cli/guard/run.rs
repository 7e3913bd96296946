use super::options::Flags;
use super::progress::Progress;
use crate::agents::launch::Launch;
use crate::cli::{Context, output};
use crate::error::{Context as _, Error, Result};
use crate::guard::{self, Joined, servers};
use crate::repo::{Repo, Worktree};
use crate::sys::supervise::{die_like, supervise};
use crate::words::{count, suggest};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Run a command in a worker's guard, or with --here in this checkout's
///
/// The command keeps its streams, terminal, signals and exit status. If treeguard itself fails the status is
/// 125, and the command has not run; 126 and 127 mean that the command could not be started or found.
#[derive(Debug, Default, clap::Args)]
#[command(after_help = "Examples:\n  treeguard run fix-login -- claude\n  treeguard run --here -- claude")]
pub struct Run {
    #[command(flatten)]
    pub flags: Flags,
    /// Guard the checkout that this starts in, be it the main one: changes there are real, logged, and can be undone
    #[arg(long)]
    pub here: bool,
    /// Print neither warnings nor the count of escapes
    #[arg(long, short)]
    pub quiet: bool,
    /// For `try`: show this worktree at that one's path too
    #[arg(long, hide = true, value_name = "DIR")]
    pub stand_in_for: Option<PathBuf>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

impl Run {
    /// Returns only if the command did not start.
    pub fn run(mut self, context: &Context) -> Result<u8> {
        for folder in &mut self.flags.private {
            *folder = context.dir.join(&folder);
        }
        let (program, args) = self.command.split_first().ok_or_else(|| Error::new("no command was given"))?;
        let mut command = Command::new(program);
        command.args(args);
        self.start(&context.entered(), command)
    }

    /// As `run`, for a command that the caller has prepared.
    pub fn start(self, context: &Context, mut command: Command) -> Result<u8> {
        if let Some(inside) = &context.inside {
            inside.must_suit(&context.dir, &self.flags.request(context)?.options)?;
            return run_here(context, &mut command);
        }
        let place = context.place()?;
        let worktree = if self.here { place.checkout()? } else { place.linked_worktree()?.clone() };
        if worktree.is_main() {
            self.flags.must_suit_main()?;
        }
        self.start_in((place.repo, worktree), context, command)
    }

    /// As `start`, from outside any guard, for a worktree that the caller has found.
    pub fn start_in(self, (repo, worktree): (Repo, Worktree), context: &Context, mut command: Command) -> Result<u8> {
        correct_pwd(context, &mut command);
        let program = &command.get_program().to_owned();
        let reporter = &if self.quiet { Progress::quiet() } else { Progress::default() };
        let launch = Launch { repo: &repo, worktree: &worktree, dir: &context.dir, words: &self.command, reporter };
        let entry = launch.enter(self.flags.request(context)?, &mut command)?;
        if let Some(other) = &self.stand_in_for {
            guard::stand_in(&worktree, other)?;
        }
        if self.quiet {
            // There is nothing to say afterwards, so nothing need stand between the caller and the command.
            return Ok(not_started(program, &guard::exec(&mut command)));
        }
        match supervise(&mut command) {
            Ok(status) => {
                summarize(&entry);
                die_like(status)
            }
            Err(cause) => Ok(not_started(program, &cause)),
        }
    }
}

/// Becomes the command, in the context's folder and with no further guard.
pub fn run_here(context: &Context, command: &mut Command) -> Result<u8> {
    correct_pwd(context, command);
    std::env::set_current_dir(&context.dir).context(format_args!("cannot enter {}", context.dir.display()))?;
    let cause = guard::exec(command);
    Ok(not_started(command.get_program(), &cause))
}

fn correct_pwd(context: &Context, command: &mut Command) {
    if std::env::var_os("PWD").is_some_and(|pwd| Path::new(&pwd).canonicalize().ok().as_ref() != Some(&context.dir)) {
        command.env("PWD", &context.dir);
    }
}

/// Reports it, and returns the status that `env` would.
pub fn not_started(program: &OsStr, cause: &io::Error) -> u8 {
    output::error(&Error::new(format!("cannot run {}: {cause}", program.display())));
    if cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
}

fn summarize(entry: &Joined) {
    let now = match entry.control.leave() {
        Ok(Some(now)) => now,
        Ok(None) => {
            return output::warning("the guard ended while the command ran, and every write since then has failed");
        }
        Err(error) => return output::warning(format!("cannot count the escapes, or wait for the history: {error}")),
    };
    let escapes = now.escapes.saturating_sub(entry.info.escapes);
    let worker = &now.worker;
    match (escapes, now.removed.saturating_sub(entry.info.removed)) {
        (0, 0) => {}
        (_, 0) => output::note(format!(
            "contained {} by {worker}; `treeguard log --escapes` lists them",
            count(escapes, "escape")
        )),
        (_, removed) => output::warning(format!(
            "{worker} removed {} of its own by the main checkout's path; main is unchanged\n\
             `treeguard log --escapes` lists its escapes, and `treeguard undo` takes a command back",
            count(removed, "file")
        )),
    }
    for server in servers::newer_than_this_process(&now.worktree) {
        output::note(format!("{server} still listens inside; `{}` ends it", suggest("treeguard stop").worker(worker)));
    }
    if let lost @ 1.. = now.lost_events.saturating_sub(entry.info.lost_events) {
        output::warning(format!(
            "{} could not be written to the log; the writes were still contained. Is the disk full?",
            count(lost, "event")
        ));
    }
}
