//! Joins a worktree's guard, and starts one if there is none.

use super::protocol::{JoinRequest, Launch, Reply, Request};
use super::{
    Control, HistoryClient, Joined, at, daemon, ensure_upgraded, fingerprint, hold_starts, inheritance, last_worker,
};
use crate::error::{Context, Error, Result};
use crate::history::undo::Undoer;
use crate::history::{Store, removed};
use crate::inherit::Reporter;
use crate::repo::{Repo, Worktree};
use crate::sys::{files, kernel, message, process, raw};
use crate::tools::table;
use crate::words::suggest;
use rustix::process::{PidfdFlags, getpid, pidfd_open};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;

/// A larger diagnostics file is emptied when the next guard starts.
const LARGEST_DIAGNOSTICS: u64 = 1 << 20;

/// The guard lasts at least as long as this process.
pub fn join(repo: &Repo, worktree: &Worktree, request: &JoinRequest, reporter: &dyn Reporter) -> Result<Joined> {
    must_be_new_enough(&kernel::release())?;
    worktree.make_state_dir()?;
    ensure_upgraded(worktree)?;
    must_be_whole(repo, worktree, reporter)?;
    // A policy that cannot be read stops a new guard, but not a command that joins a running one.
    let request = JoinRequest { fingerprint: fingerprint::fingerprint(repo, request).ok(), ..request.clone() };
    let entry = join_or_start(repo, worktree, &request, reporter)?;
    // The user counts on a rule that is not in force, so not even `--quiet` passes over it.
    if let Some(problem) = entry.info.stale_policy(repo) {
        reporter.notice(&problem);
    }
    Ok(entry)
}

/// No command may build on half an undo.
fn must_be_whole(repo: &Repo, worktree: &Worktree, reporter: &dyn Reporter) -> Result<()> {
    let store = Store::of(worktree).context("cannot open the history")?;
    if removed::is_returning(&store) {
        let name = last_worker(worktree);
        return Err(Error::new(format!("{name} was removed, and is only half way back"))
            .hint(format!("`{}` brings the rest", suggest("treeguard undo").with_worker(&name))));
    }
    if Undoer::is_pending(&store) && HistoryClient::open(repo, worktree)?.roll_back()? {
        reporter.notice("an earlier undo did not finish, and has been rolled back");
    }
    Ok(())
}

pub(super) fn must_be_new_enough(release: &str) -> Result<()> {
    if kernel::version(release) >= kernel::OLDEST {
        return Ok(());
    }
    let (major, minor) = kernel::OLDEST;
    Err(Error::new(format!("Linux {release} is too old: treeguard needs {major}.{minor} or later"))
        .hint("install a newer kernel; in a container, it is the host's kernel that counts"))
}

fn join_or_start(repo: &Repo, worktree: &Worktree, request: &JoinRequest, reporter: &dyn Reporter) -> Result<Joined> {
    let me = pidfd_open(getpid(), PidfdFlags::empty()).context("cannot open a pidfd")?;
    let attempt = |request: &JoinRequest| -> Result<_> {
        let control = Control::of(worktree);
        Ok(match control.call(&Request::Join(request.clone()), &[me.as_fd()])? {
            Some((Reply::Info(info), namespaces)) => Some(Joined { info: *info, control, namespaces }),
            _ => None,
        })
    };
    // Of commands that start at the same moment, one inherits and starts the guard, and the others then find it.
    let _no_other_start = hold_starts(worktree)?;
    inheritance::update(repo, worktree, &request.options, reporter)?;
    if let Some(entry) = attempt(request)? {
        return Ok(entry);
    }
    at::unmount_all(worktree)?;
    launch(worktree, request, me.as_fd())?;
    attempt(request)?.ok_or_else(|| ended_early(worktree))
}

fn launch(worktree: &Worktree, request: &JoinRequest, starter: BorrowedFd) -> Result<()> {
    let step = "cannot start the guard";
    let (socket, theirs) = UnixStream::pair().context(step)?;
    let diagnostics = files::append_to(&worktree.state_dir().join(daemon::DIAGNOSTICS)).context(step)?;
    if diagnostics.metadata().is_ok_and(|found| found.len() > LARGEST_DIAGNOSTICS) {
        diagnostics.set_len(0).context(step)?;
    }
    let mut command = process::myself();
    command.arg(daemon::COMMAND).args(worktree.is_main().then_some(daemon::FOR_MAIN));
    command.current_dir("/").stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(diagnostics);
    let mut first = raw::detach(&mut command).spawn().context(step)?;
    drop(command);
    let own_copies = table::files_to_cover().into_iter().map(Into::into).collect();
    let launch = Launch { worktree: worktree.clone(), request: request.clone(), own_copies };
    let answer = message::send(&socket, &launch, &[starter]).and_then(|()| message::receive::<Result<()>>(&socket));
    let _ = first.wait();
    answer.map_err(|_| ended_early(worktree))?.0
}

fn ended_early(worktree: &Worktree) -> Error {
    Error::new("the guard ended as it started")
        .hint(format!("see {}, and run `treeguard doctor`", worktree.state_dir().join(daemon::DIAGNOSTICS).display()))
}
