//! Commands with a time limit, since anything can hang on a broken mount.

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::ffi::OsStr;
use std::fmt;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

const LIMIT: Duration = Duration::from_secs(240);
const PATIENCE: Duration = Duration::from_secs(30);

/// Each time limit is multiplied by this, for an emulated machine.
pub fn slowness() -> u32 {
    std::env::var("TREEGUARD_TEST_SLOWNESS").map_or(1, |factor| factor.parse().unwrap())
}

#[must_use = "a command does nothing until `ok`, `run` or `spawn`"]
pub struct Cmd {
    command: Command,
    limit: Duration,
}

impl Cmd {
    pub(super) fn sealed(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        command.env_clear().stdin(Stdio::null()).process_group(0);
        Self { command, limit: LIMIT }
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.command.current_dir(dir);
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_ref()).unwrap();
        file.rewind().unwrap();
        self.command.stdin(file);
        self
    }

    pub fn limit(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }

    /// Starts the command in a process group of its own.
    #[track_caller]
    pub fn spawn(mut self) -> Running {
        let words = [self.command.get_program()].into_iter().chain(self.command.get_args());
        let line = words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
        // Files, not pipes: a process left in the background cannot hold the test up.
        let (stdout, stderr) = (tempfile::tempfile().unwrap(), tempfile::tempfile().unwrap());
        self.command.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        match self.command.spawn() {
            Ok(child) => Running { child, line, stdout, stderr, deadline: Instant::now() + self.limit * slowness() },
            Err(cause) => panic!("cannot start `{line}`: {cause}"),
        }
    }

    /// Waits for the command, whatever its status.
    #[track_caller]
    pub fn run(self) -> Outcome {
        self.spawn().wait()
    }

    /// The command must succeed. Returns its output, without the last newline.
    #[track_caller]
    pub fn ok(self) -> String {
        self.run().ok()
    }

    /// The command must succeed and print one JSON value.
    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        self.run().exits(0).json()
    }
}

/// A command under way. Its process group is killed if it is dropped unfinished.
pub struct Running {
    child: Child,
    line: String,
    stdout: File,
    stderr: File,
    deadline: Instant,
}

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn signal_group(&self, signal: Signal) {
        kill_process_group(self.pid(), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Waits until the command has printed `words` on its standard output.
    #[track_caller]
    pub fn until_it_prints(mut self, words: &str) -> Self {
        loop {
            let running = self.is_running() && Instant::now() < self.deadline;
            if content(&self.stdout).contains(words) {
                return self;
            }
            assert!(running, "`{}` never printed {words:?}\n{}", self.line, self.printed());
            sleep(Duration::from_millis(2));
        }
    }

    #[track_caller]
    pub fn wait(self) -> Outcome {
        match self.finish() {
            Ok(outcome) => outcome,
            Err(complaint) => panic!("{complaint}"),
        }
    }

    pub(super) fn finish(mut self) -> Result<Outcome, String> {
        loop {
            if let Ok(Some(status)) = self.child.try_wait() {
                let (stdout, stderr) = (content(&self.stdout), content(&self.stderr));
                return Ok(Outcome { line: self.line.clone(), status, stdout, stderr });
            }
            if Instant::now() > self.deadline {
                return Err(format!("`{}` ran out of time\n{}", self.line, self.printed()));
            }
            sleep(Duration::from_millis(2));
        }
    }

    fn printed(&self) -> String {
        format!("--- stdout\n{}--- stderr\n{}", content(&self.stdout), content(&self.stderr))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // No wait follows: a process that is stuck in a mount may outlast the signal.
        if self.is_running() {
            let _ = kill_process_group(self.pid(), Signal::KILL);
        }
    }
}

fn content(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

pub struct Outcome {
    line: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn ok(self) -> String {
        self.exits(0).stdout.trim_end_matches('\n').to_owned()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.status.code() == Some(code), "expected exit status {code} from {self}");
        self
    }

    #[track_caller]
    pub fn dies_of(self, signal: Signal) -> Self {
        assert!(self.status.signal() == Some(signal.as_raw()), "expected death by {signal:?} of {self}");
        self
    }

    /// Standard error has these words.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "expected {words:?} on stderr of {self}");
        self
    }

    /// Standard output has these words.
    #[track_caller]
    pub fn prints(self, words: &str) -> Self {
        assert!(self.stdout.contains(words), "expected {words:?} on stdout of {self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(cause) => panic!("not JSON ({cause}) from {self}"),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        write!(to, "`{}`\n{}\n--- stdout\n{}--- stderr\n{}", self.line, self.status, self.stdout, self.stderr)
    }
}

/// Waits for something that another process brings about.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE * slowness();
    while !holds() {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        sleep(Duration::from_millis(10) * slowness().pow(2));
    }
}
