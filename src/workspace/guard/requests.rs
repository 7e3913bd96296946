//! The guard's answers on its control socket.

use super::{Duty, Guard};
use crate::error::{Context, Error, Result};
use crate::policy::Area;
use crate::sys::{message, process, raw};
use crate::workspace::asker::{self, ASKED_BY, ASKED_FROM};
use crate::workspace::protocol::{Info, Reply, Request, Wishes};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, Signal, geteuid, pidfd_open};
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

impl Guard {
    pub(super) fn answer(&self, socket: &UnixStream) -> io::Result<()> {
        if rustix::net::sockopt::socket_peercred(socket)?.uid != geteuid() {
            return message::send(socket, &Err::<(), _>(Error::new("this workspace belongs to another user")), &[]);
        }
        socket.set_nonblocking(false)?;
        socket.set_read_timeout(Some(Duration::from_secs(10)))?;
        socket.set_write_timeout(Some(Duration::from_secs(10)))?;
        let (request, fds) = match message::receive(socket) {
            Ok(received) => received,
            Err(cause) => {
                return message::send(socket, &Err::<(), _>(cause).context("the guard cannot read the request"), &[]);
            }
        };
        if let Request::Ask { args, dir, environment } = request {
            return message::send(socket, &self.run_outside(socket, args, dir, environment, fds), &[]);
        }
        if matches!(request, Request::Join(_)) {
            self.view.catch_up();
        }
        let mut slot = self.duty.lock();
        let Some(duty) = self.review(&mut slot) else {
            return message::send(socket, &Ok::<_, Error>(Reply::Ending), &[]);
        };
        let done = match &request {
            Request::Join(wishes) => self.admit(duty, wishes, fds),
            Request::Reload => self.view.reload().context("cannot read the private layer"),
            Request::ServeAt => {
                fds.into_iter().try_for_each(|device| self.view.serve_again(device)).context("cannot serve the mount")
            }
            Request::Unmount { force: false } if duty.members.any() => {
                Err(Error::refusal("something still runs inside this workspace")
                    .hint("end it first, or cut it off with `treeguard unmount --force`"))
            }
            _ => Ok(()),
        };
        let reply = done.map(|()| Reply::Info(Box::new(self.info(duty))));
        match request {
            Request::Join(_) if reply.is_ok() => {
                message::send(socket, &reply, &duty.namespaces.iter().map(AsFd::as_fd).collect::<Vec<_>>())
            }
            Request::Unmount { .. } if reply.is_ok() => {
                self.close(&mut slot);
                let _ = message::send(socket, &reply, &[]);
                std::process::exit(0)
            }
            _ => message::send(socket, &reply, &[]),
        }
    }

    fn admit(&self, duty: &mut Duty, wishes: &Wishes, pidfds: Vec<OwnedFd>) -> Result<()> {
        if let Some(flag) = self.info(duty).conflict(&wishes.options) {
            return Err(Error::new(format!("this worktree's workspace is running with another {flag}"))
                .hint("leave the option out to join it, or end it first with `treeguard unmount`"));
        }
        for folder in &wishes.also_private {
            self.view.tree().add_private(Path::new(folder))?;
        }
        // A worktree that cannot be covered stops the command, rather than stay open to it.
        duty.mounts.update(&self.view)?;
        pidfds.into_iter().for_each(|pidfd| duty.members.watch(pidfd));
        if wishes.stay && !std::mem::replace(&mut duty.stays, true) {
            duty.mounts.warm_up(self.view.tree());
        }
        Ok(())
    }

    fn info(&self, duty: &mut Duty) -> Info {
        let tree = self.view.tree();
        let areas = tree.areas();
        let found = areas.iter().filter(|(_, area, _)| *area == Area::PrivateFolder).map(|(top, ..)| top);
        let mut private: Vec<OsString> = found.chain(&tree.settings.private).map(Into::into).collect();
        private.sort();
        private.dedup();
        Info {
            worker: tree.worker.clone(),
            worktree: tree.worktree.clone(),
            pid: std::process::id(),
            mounted: duty.stays,
            occupied: duty.members.any(),
            alarms: tree.log.alarms(),
            lost_events: tree.log.lost(),
            on_escape: tree.settings.on_escape,
            dot_git: tree.settings.dot_git,
            native: tree.settings.native_worktree,
            private,
            true_main: tree.repo.main.as_ref().map(|_| duty.mounts.true_main().into()),
            warnings: tree.warnings.clone(),
        }
    }

    /// The command itself refuses what a worker may not do, since it is told who asks.
    fn run_outside(
        &self, asker: &UnixStream, args: Vec<OsString>, dir: OsString, environment: Vec<(OsString, OsString)>,
        streams: Vec<OwnedFd>,
    ) -> Result<Reply> {
        let step = "the guard cannot run the command";
        let [input, output, errors] =
            <[OwnedFd; 3]>::try_from(streams).map_err(|_| Error::new("a command needs three streams"))?;
        let tree = self.view.tree();
        let mut command = process::myself();
        command.args(args).current_dir(&tree.worktree.path).stdin(input).stdout(output).stderr(errors);
        let peer = rustix::net::sockopt::socket_peercred(asker).context(step)?.pid;
        let keeper = self.duty.lock().as_ref().map(|duty| duty.mounts.keeper.pid);
        asker::describe(
            &mut command,
            &environment,
            !keeper.is_some_and(|keeper| process::are_confined_alike(peer, keeper)),
        );
        command.env(ASKED_BY, &tree.worker).env(ASKED_FROM, dir);
        let mut child = raw::with_umask(raw::detach(&mut command), self.umask).spawn().context(step)?;
        drop(command);
        let pid = Pid::from_child(&child);
        if let Ok(ended) = pidfd_open(pid, PidfdFlags::empty()) {
            let mut either = [PollFd::new(&ended, PollFlags::IN), PollFd::new(asker, PollFlags::RDHUP)];
            let _ = rustix::io::retry_on_intr(|| poll(&mut either, None));
            if either[0].revents().is_empty() {
                let _ = rustix::process::kill_process_group(pid, Signal::TERM);
            }
        }
        Ok(Reply::Exited(child.wait().context(step)?.code().map_or(2, |code| code as u8)))
    }
}
