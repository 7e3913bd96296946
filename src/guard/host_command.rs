//! An agent in a guard of the main checkout acts for the person, so it may start, merge and remove workers.
//!
//! That must happen outside, and a process cannot leave its namespaces. Nor can the guard do it, since it shares the user
//! namespace, from which no other guard can be joined. So it keeps a *runner*, forked before that namespace is made,
//! which runs each such command on the caller's own streams, and passes signals and the exit status between the two.

use crate::error::{Context, Error, Result};
use crate::sys::raw::{self, Signals};
use crate::sys::{message, process};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

/// Holds what entering the guard has changed of the environment, which a host command must not take along.
const CHANGES: &str = "TREEGUARD_ENTRY_CHANGES";
/// Set for the one treeguard process that a host command starts.
const MARK: &str = "TREEGUARD_ERRAND";
const PASSED_SIGNALS: [i32; 7] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2, libc::SIGWINCH];

#[derive(Serialize, Deserialize)]
struct HostCommand {
    args: Vec<OsString>,
    dir: OsString,
    environment: Vec<(OsString, OsString)>,
    umask: u32,
}

#[derive(Serialize, Deserialize)]
struct VariableChange {
    name: OsString,
    outside: Option<OsString>,
    inside: Option<OsString>,
}

/// Called for a command that is to run in the guard, once its environment is whole.
pub fn note_changes(command: &mut Command) {
    let change = |(name, inside): (&std::ffi::OsStr, Option<&std::ffi::OsStr>)| VariableChange {
        name: name.into(),
        outside: std::env::var_os(name),
        inside: inside.map(Into::into),
    };
    let changes = Vec::from_iter(command.get_envs().filter(|(name, _)| *name != "PWD").map(change));
    command.env(CHANGES, serde_json::to_string(&changes).unwrap_or_default());
}

fn environment_outside() -> Vec<(OsString, OsString)> {
    let mut all = BTreeMap::from_iter(std::env::vars_os());
    let noted = all.remove(&OsString::from(CHANGES)).unwrap_or_default();
    for VariableChange { name, outside, inside } in
        serde_json::from_slice::<Vec<_>>(noted.as_encoded_bytes()).unwrap_or_default()
    {
        if all.get(&name) == inside.as_ref() {
            all.remove(&name);
            all.extend(outside.map(|value| (name, value)));
        }
    }
    all.into_iter().collect()
}

/// Whether this very process was started as a host command, and did not merely inherit the mark.
pub fn is_this_process() -> bool {
    let parent = rustix::process::getppid().map(|pid| pid.to_string());
    parent.is_some() && std::env::var(MARK).ok() == parent
}

/// Has `treeguard ARGS` run outside, and waits for it. Returns its exit status, or dies as it did.
pub(super) fn send(socket: &UnixStream, args: Vec<OsString>, afterwards: impl FnOnce()) -> Result<u8> {
    let step = "cannot run this command outside the guard";
    let umask = rustix::process::umask(rustix::fs::Mode::empty()).as_raw_mode();
    let host_command = HostCommand {
        args,
        dir: std::env::current_dir().context(step)?.into(),
        environment: environment_outside(),
        umask,
    };
    let signals = Signals::of(PASSED_SIGNALS.into_iter().filter(|&signal| !raw::is_ignored(signal)));
    signals.block();
    message::send(socket, &host_command, &[io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()])
        .context(step)?;
    let mut way = socket.try_clone().context(step)?;
    std::thread::spawn(move || while way.write_all(&[signals.wait() as u8]).is_ok() {});
    let (status, _) = message::receive::<Result<i32>>(socket).context(step)?;
    afterwards();
    let status = std::process::ExitStatus::from_raw(status?);
    if let Some(signal) = status.signal() {
        raw::suffer_signal(signal);
    }
    Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

pub struct Runner(Mutex<UnixStream>);

impl Runner {
    /// Call it from the main thread, before any other exists.
    pub(super) fn start() -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        if raw::fork()?.is_some() {
            return Ok(Self(socket.into()));
        }
        drop(socket);
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
        // It ends once the guard and all host commands have.
        std::thread::scope(|errands| {
            while let Ok(((), askers)) = message::receive(&theirs) {
                for caller in askers.into_iter().map(UnixStream::from) {
                    errands.spawn(move || message::send(&caller, &run(&caller), &[]));
                }
            }
        });
        std::process::exit(0)
    }

    /// A socket on which the runner awaits one host command.
    pub(super) fn connect(&self) -> io::Result<OwnedFd> {
        let (askers, runners) = UnixStream::pair()?;
        message::send(&self.0.lock(), &(), &[runners.as_fd()])?;
        Ok(askers.into())
    }
}

fn run(mut caller: &UnixStream) -> Result<i32> {
    let step = "cannot run this command outside the guard";
    let (HostCommand { args, dir, environment, umask }, streams) = message::receive(caller).context(step)?;
    let [input, output, errors] =
        <[OwnedFd; 3]>::try_from(streams).map_err(|_| Error::new("a command needs three streams"))?;
    let mut command = process::myself();
    command.args(args).current_dir(Path::new(&dir)).env_clear().envs(environment);
    command.env(MARK, std::process::id().to_string()).stdin(input).stdout(output).stderr(errors);
    let mut child = raw::with_umask(raw::detach(&mut command), umask).spawn().context(step)?;
    drop(command);
    let pid = Pid::from_child(&child);
    let ended = pidfd_open(pid, PidfdFlags::empty()).context(step)?;
    loop {
        let mut either = [PollFd::new(&ended, PollFlags::IN), PollFd::new(caller, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut either, None)).context(step)?;
        let mut signal = [0];
        if !either[0].revents().is_empty() {
            break;
        } else if caller.read_exact(&mut signal).is_err() {
            // Only `SIGKILL` ends the caller without a word, and its sender meant the command.
            let _ = rustix::process::kill_process_group(pid, Signal::KILL);
            break;
        } else if let Some(signal) = Signal::from_named_raw(signal[0].into()) {
            let _ = rustix::process::kill_process_group(pid, signal);
        }
    }
    Ok(child.wait().context(step)?.into_raw())
}
