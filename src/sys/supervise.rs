//! Runs a command as a child, and stands in for it: signals, stops and the exit status pass through.

use super::raw::{self, Signals};
use rustix::process::{self, Pid, Resource, Signal, WaitOptions, WaitStatus};
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::Command;

/// Waits for the command to end. The process must have one thread, and its signals stay blocked.
pub fn supervise(command: &mut Command) -> io::Result<WaitStatus> {
    raw::die_with_parent(raw::with_callers_signals(command));
    Signals::all().block();
    raw::reset_signal(libc::SIGCHLD);
    let witness = Witness::start()?;
    let child = Pid::from_child(&command.spawn()?);
    loop {
        match Signals::all().wait() {
            libc::SIGCHLD => {
                while let Some((_, status)) =
                    process::waitpid(Some(child), WaitOptions::NOHANG | WaitOptions::UNTRACED)?
                {
                    match status.stopping_signal() {
                        Some(signal) => raw::suffer_signal(signal),
                        None => return Ok(status),
                    }
                }
            }
            signal => {
                let has_it = witness.also_got(signal) && process::getpgid(Some(child)) == Ok(process::getpgrp());
                if !has_it {
                    raw::send_signal(child, signal);
                }
            }
        }
    }
}

/// Ends this process the way that the child ended.
pub fn die_like(status: WaitStatus) -> ! {
    if let Some(signal) = status.terminating_signal() {
        let _ = process::setrlimit(Resource::Core, process::Rlimit { current: Some(0), maximum: Some(0) });
        raw::suffer_signal(signal);
        std::process::exit(128 + signal);
    }
    std::process::exit(status.exit_status().unwrap_or(1))
}

/// A signal to the process group reaches the command by itself, and must not be passed on a second time.
/// Nothing in a signal says where it was aimed, so an idle member of the group tells whether it got it too.
struct Witness {
    pid: Pid,
    socket: UnixStream,
}

impl Witness {
    fn start() -> io::Result<Self> {
        let (socket, mut theirs) = UnixStream::pair()?;
        if let Some(pid) = raw::fork()? {
            return Ok(Self { pid, socket });
        }
        drop(socket);
        let _ = rustix::thread::set_name(c"signal-witness");
        let mut signal = [0];
        while theirs.read_exact(&mut signal).is_ok() {
            let answer = if Signals::only(signal[0].into()).take_pending() { signal } else { [0] };
            let _ = theirs.write_all(&answer);
        }
        std::process::exit(0)
    }

    fn also_got(&self, signal: i32) -> bool {
        // A SIGSTOP to the group stops the witness, and the SIGCONT may come to this process alone.
        if process::waitpid(Some(self.pid), WaitOptions::NOHANG | WaitOptions::UNTRACED)
            .is_ok_and(|news| news.is_some_and(|(_, status)| status.stopped()))
        {
            raw::send_signal(self.pid, libc::SIGCONT);
            let _ = self.ask(libc::SIGCONT);
            return false;
        }
        self.ask(signal).unwrap_or(false)
    }

    fn ask(&self, signal: i32) -> io::Result<bool> {
        let mut answer = [0];
        (&self.socket).write_all(&[signal as u8])?;
        (&self.socket).read_exact(&mut answer)?;
        Ok(answer != [0])
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = process::kill_process(self.pid, Signal::KILL);
        let _ = process::waitpid(Some(self.pid), WaitOptions::empty());
    }
}
