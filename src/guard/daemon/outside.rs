//! Runs a treeguard command for a worker, outside the namespace, where the log and the other workers can be seen.

use super::state::Guard;
use crate::error::{Context, Error, Result};
use crate::guard::caller::{self, ASKED_BY, ASKED_FROM};
use crate::guard::protocol::Reply;
use crate::sys::{process, raw};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open};
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

pub struct OutsideCommand {
    pub args: Vec<OsString>,
    /// Those of the process that asks.
    pub dir: OsString,
    pub environment: Vec<(OsString, OsString)>,
    pub streams: Vec<OwnedFd>,
}

impl OutsideCommand {
    /// The command itself refuses what a worker may not do, since it is told who asks. It ends if the caller hangs up.
    pub fn run(self, guard: &Guard, caller: &UnixStream) -> Result<Reply> {
        let step = "the guard cannot run the command";
        let view = guard.server().view();
        let [input, output, errors] =
            <[OwnedFd; 3]>::try_from(self.streams).map_err(|_| Error::new("a command needs three streams"))?;
        let mut command = process::myself();
        command.args(self.args).current_dir(&view.worktree().path).stdin(input).stdout(output).stderr(errors);
        let peer = rustix::net::sockopt::socket_peercred(caller).context(step)?.pid;
        let is_sandboxed = guard.is_sandboxed(peer);
        let step_of_asker = view.tracker().and_then(|tracker| tracker.step_of(peer.as_raw_pid() as u32));
        caller::describe(&mut command, &self.environment, is_sandboxed, step_of_asker);
        command.env(ASKED_BY, view.worker()).env(ASKED_FROM, self.dir);
        let mut child = raw::with_umask(raw::detach(&mut command), guard.umask()).spawn().context(step)?;
        drop(command);
        let pid = Pid::from_child(&child);
        if let Ok(ended) = pidfd_open(pid, PidfdFlags::empty()) {
            let mut either = [PollFd::new(&ended, PollFlags::IN), PollFd::new(caller, PollFlags::RDHUP)];
            let _ = rustix::io::retry_on_intr(|| poll(&mut either, None));
            if either[0].revents().is_empty() {
                let _ = rustix::process::kill_process_group(pid, Signal::TERM);
            }
        }
        Ok(Reply::Exited(child.wait().context(step)?.code().map_or(2, |code| code as u8)))
    }
}
