//! A command's end of the control socket.

use super::protocol::{Info, PROTOCOL, Reply, Request, SOCKET};
use crate::error::{Context, Error, Result};
use crate::interrupt;
use crate::repo::Worktree;
use crate::sys::{files, message, process};
use crate::view::PrivateArea;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use std::io::{self, ErrorKind};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

/// For a mere question, and for any request to a guard that is stopped.
const SHORT_TIMEOUT: Duration = Duration::from_millis(1800);
/// For work that a busy machine may slow down. Giving up on it would fail an agent's command.
const LONG_TIMEOUT: Duration = Duration::from_secs(60);
/// How often a wait looks for an interrupt.
const ROUND: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// Holds the socket's folder open: its path may be too long for a socket address, and is hidden inside.
pub struct Control(io::Result<OwnedFd>);

/// What `unmount` does if something still runs inside.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfBusy {
    Refuse,
    CutOff,
}

impl IfBusy {
    pub fn by_flag(force: bool) -> Self {
        if force { Self::CutOff } else { Self::Refuse }
    }
}

impl Control {
    pub fn of(worktree: &Worktree) -> Self {
        Self::in_dir(&worktree.state_dir())
    }

    pub(super) fn in_dir(dir: &Path) -> Self {
        Self(
            rustix::fs::open(dir, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
                .map_err(Into::into),
        )
    }

    /// `None` if no guard runs.
    pub fn info(&self) -> Result<Option<Info>> {
        self.for_info(&Request::Info, &[])
    }

    /// Asks all at once, so that any number of silent guards cost one wait.
    pub fn info_of_each<'a>(worktrees: impl Iterator<Item = &'a Worktree>) -> Vec<Result<Option<Info>>> {
        let ask = |worktree: &Worktree| worktree.must_be_own().and_then(|()| Self::of(worktree).info());
        std::thread::scope(|scope| {
            let asking: Vec<_> = worktrees.map(|worktree| scope.spawn(move || ask(worktree))).collect();
            asking
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        })
    }

    /// For a `treeguard run` whose command has ended. Its caller may remove the worktree next, so this waits until the
    /// history has all that the command left.
    pub fn leave(&self) -> Result<Option<Info>> {
        self.for_info(&Request::Leave, &[])
    }

    /// Has a running guard forget all that it has cached, as it must when what the worktree inherits has changed.
    pub fn reload(&self) -> Result<()> {
        self.for_info(&Request::Reload, &[]).map(drop)
    }

    /// Makes every change from outside visible inside.
    pub fn catch_up(&self) -> Result<()> {
        self.for_info(&Request::CatchUp, &[]).map(drop)
    }

    /// Has the guard drop a path from its private layer. Returns false if none runs.
    pub fn discard(&self, area: PrivateArea, path: &Path) -> Result<bool> {
        Ok(self.for_info(&Request::Discard { area, path: path.into() }, &[])?.is_some())
    }

    /// Ends the guard, and tells what it was.
    pub fn unmount(&self, if_busy: IfBusy) -> Result<Option<Info>> {
        self.for_info(&Request::Unmount { force: if_busy == IfBusy::CutOff }, &[])
    }

    pub(super) fn for_info(&self, request: &Request, fds: &[BorrowedFd]) -> Result<Option<Info>> {
        Ok(match self.call(request, fds)? {
            Some((Reply::Info(info), _)) => Some(*info),
            _ => None,
        })
    }

    /// `None` if no guard runs, or if it ends before it replies.
    pub(super) fn call(&self, request: &Request, fds: &[BorrowedFd]) -> Result<Option<(Reply, Vec<OwnedFd>)>> {
        let Some(socket) = unless_gone(self.send(request, fds))? else { return Ok(None) };
        // The reply to this one comes when the command that it runs has ended.
        if !matches!(request, Request::Ask { .. }) {
            await_reply(&socket, request)?;
        }
        let Some((answer, fds)) = unless_gone(message::receive::<Result<serde_json::Value>>(&socket))? else {
            return Ok(None);
        };
        match serde_json::from_value(answer?) {
            Ok(Reply::Info(info)) if info.protocol == PROTOCOL => Ok(Some((Reply::Info(info), fds))),
            // Every release obeys this one request, so it is the cure that the refusal names.
            Ok(Reply::Info(_)) | Err(_) if matches!(request, Request::Unmount { .. }) => Ok(None),
            Ok(Reply::Info(_)) | Err(_) => {
                Err(Error::refusal("this worktree's guard is of another release of treeguard")
                    .hint("end what runs in it, and run `treeguard unmount` there; nothing is lost"))
            }
            Ok(reply) => Ok(Some((reply, fds))),
        }
    }

    fn send(&self, request: &Request, fds: &[BorrowedFd]) -> io::Result<UnixStream> {
        let dir = self.0.as_ref().map_err(|error| io::Error::from(error.kind()))?;
        let socket = UnixStream::connect(files::fd_path(dir).join(SOCKET))?;
        socket.set_write_timeout(Some(LONG_TIMEOUT))?;
        message::send(&socket, request, fds)?;
        Ok(socket)
    }
}

fn await_reply(socket: &UnixStream, request: &Request) -> Result<()> {
    let started = Instant::now();
    while !matches!(poll(&mut [PollFd::new(socket, PollFlags::IN)], Some(&ROUND)), Ok(1..)) {
        interrupt::check()?;
        if started.elapsed() < SHORT_TIMEOUT {
            continue;
        }
        let pid = rustix::net::sockopt::socket_peercred(socket).context("the worker's guard does not answer")?.pid;
        if process::is_stopped(pid) {
            let stopped = Error::new(format!("the worker's guard, pid {pid}, is stopped"));
            return Err(stopped.hint(format!("let it go on with `kill -CONT {pid}`")));
        }
        if matches!(request, Request::Info) || started.elapsed() > LONG_TIMEOUT {
            return Err(Error::new(format!("the worker's guard, pid {pid}, does not answer"))
                .hint(format!("try again; if it stays silent, end it with `kill -KILL {pid}`, which loses no file")));
        }
    }
    Ok(())
}

fn unless_gone<T>(result: io::Result<T>) -> Result<Option<T>> {
    use ErrorKind::*;
    match result {
        Err(error)
            if matches!(error.kind(), NotFound | ConnectionRefused | ConnectionReset | BrokenPipe | UnexpectedEof) =>
        {
            Ok(None)
        }
        result => result
            .map(Some)
            .context("cannot talk to the worker's guard")
            .map_err(|error| error.hint("only the user who started it can reach it")),
    }
}
