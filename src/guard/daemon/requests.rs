//! The guard's answers on its control socket.

use super::outside::OutsideCommand;
use super::state::{Duty, Guard};
use crate::error::{Context, Error, Result};
use crate::guard::protocol::{Reply, Request};
use crate::sys::message;
use rustix::process::{Pid, geteuid};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// For a command that has connected and then falls silent.
const TIMEOUT: Duration = Duration::from_secs(10);

pub fn answer(guard: &Guard, socket: &UnixStream) -> io::Result<()> {
    let send = |reply: Result<Reply>| message::send(socket, &reply, &[]);
    let peer = rustix::net::sockopt::socket_peercred(socket)?;
    if peer.uid != geteuid() {
        return send(Err(Error::new("this worker belongs to another user")));
    }
    socket.set_nonblocking(false)?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.set_write_timeout(Some(TIMEOUT))?;
    let (request, fds) = match message::receive(socket).context("the guard cannot read the request") {
        Ok(received) => received,
        Err(error) => return send(Err(error)),
    };
    // What may take long is done off duty's lock, so that it holds up no other command.
    let fs = guard.server().fs();
    match request {
        Request::Ask { args, dir, environment } => {
            return send(OutsideCommand { args, dir, environment, streams: fds }.run(guard, socket));
        }
        Request::Join(ref join) => {
            let run = fs.view().tracker().zip(join.command.clone());
            if let Some((tracker, command)) = run {
                tracker.note_run(peer.pid.as_raw_pid() as u32, command);
            }
            fs.catch_up();
        }
        Request::Leave => {
            if let Some(tracker) = fs.view().tracker() {
                tracker.end_run(peer.pid.as_raw_pid() as u32);
            }
        }
        Request::Settle(ref cut) => fs.view().tracker().iter().for_each(|tracker| tracker.settle(cut)),
        Request::Reload => fs.reload(),
        Request::CatchUp => fs.catch_up(),
        Request::Push(ref push) => {
            return send(Ok(Reply::Refused(fs.view().admit_push(peer.pid.as_raw_pid() as u32, push))));
        }
        Request::WayOut => {
            return match way_out(guard, peer.pid) {
                Ok(way) => message::send(socket, &Result::Ok(Reply::WayOut), &[way.as_fd()]),
                Err(error) => send(Err(error)),
            };
        }
        _ => {}
    }
    guard
        .if_on_duty(Some(&request), |duty| answer_on_duty(guard, duty, socket, &request, fds))
        .unwrap_or_else(|| send(Ok(Reply::Ending)))
}

fn way_out(guard: &Guard, caller: Pid) -> Result<OwnedFd> {
    let runner = guard.runner().ok_or_else(|| Error::refusal("a worker cannot do this from inside its guard"))?;
    if guard.is_sandboxed(caller) {
        return Err(Error::refusal("the command would run outside the sandbox that it was asked for in")
            .hint("have the agent run it outside its own sandbox, or use the tools of `treeguard mcp`"));
    }
    runner.connect().context("cannot run this command outside the guard")
}

fn answer_on_duty(
    guard: &Guard, duty: &mut Duty, socket: &UnixStream, request: &Request, fds: Vec<OwnedFd>,
) -> io::Result<()> {
    let done = match request {
        Request::Join(join) => guard.admit(duty, join, fds),
        Request::Discard { area, path } => guard.server().fs().discard(*area, path.as_ref()),
        Request::SetValues(new) => guard.server().fs().set_values(new),
        Request::ServeAt => {
            fds.into_iter().try_for_each(|device| guard.server().serve_at(device)).context("cannot serve the mount")
        }
        Request::Unmount { force: false } if duty.members.any() => {
            Err(Error::refusal("something still runs inside this worker's guard")
                .hint("end it first, as `treeguard stop` does, or cut it off with `treeguard unmount --force`"))
        }
        _ => Ok(()),
    };
    let reply = done.map(|()| Reply::Info(Box::new(guard.info(duty))));
    match request {
        Request::Join(_) if reply.is_ok() => {
            message::send(socket, &reply, &duty.namespaces.iter().map(AsFd::as_fd).collect::<Vec<_>>())
        }
        Request::Unmount { .. } if reply.is_ok() => {
            guard.cut_off(duty);
            let _ = message::send(socket, &reply, &[]);
            std::process::exit(0)
        }
        _ => message::send(socket, &reply, &[]),
    }
}
