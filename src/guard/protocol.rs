//! What commands and a guard say to each other. Each connection carries one request and its reply.

use crate::policy::{self, DotGit, OnEscape, Options, POLICY_FILE};
use crate::repo::push::Push;
use crate::repo::{Repo, Worktree};
use crate::view::PrivateArea;
use crate::view::history::NewValues;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::Path;

/// It changes with every message below. A command refuses to work with a guard that has another.
pub const PROTOCOL: u32 = 3;
pub const SOCKET: &str = "control";

/// What a `run` or a `mount` wants of its guard.
#[derive(Debug, Clone, Default, Serialize, Deserialize, Hash)]
pub struct JoinRequest {
    /// A running guard that differs from these refuses.
    pub options: Options,
    /// The ID for a new guard, if the options name none.
    pub fallback_id: Option<String>,
    /// What `--dot-git auto` means for this command.
    pub prefers_directory: bool,
    /// Folders found to need a private layer. A running guard adds them.
    pub also_private: Vec<OsString>,
    /// The guard lasts until `unmount`.
    pub stay: bool,
    /// The command line that is to run, for the history.
    pub command: Option<String>,
    /// See `fingerprint`. `None` if the policy cannot be read.
    pub fingerprint: Option<u64>,
}

/// Sent to a new guard, with a pidfd of its starter.
#[derive(Debug, Serialize, Deserialize)]
pub struct Launch {
    pub worktree: Worktree,
    pub request: JoinRequest,
    /// Root's files that must belong to the user inside. Only the starter can still tell which are root's.
    pub own_copies: Vec<OsString>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Comes with a pidfd. The reply has the mount namespace, then the user namespace if there is one.
    Join(JoinRequest),
    Info,
    /// From a `treeguard run` whose command has ended. The reply comes once that command's step is sealed.
    Leave,
    /// What the worktree inherits has changed.
    Reload,
    /// Drops a path from the private layer.
    Discard {
        area: PrivateArea,
        path: OsString,
    },
    /// Seals the steps that have ended, and those with these numbers.
    Settle(Vec<u64>),
    SetValues(NewValues),
    /// Makes every change from outside visible.
    CatchUp,
    /// From git's hooks.
    Push(Push),
    /// Only in a guard of the main checkout. The reply comes with a socket on which to send a `HostCommand`.
    WayOut,
    /// Comes with a mounted `/dev/fuse`, on which to show the worktree too.
    ServeAt,
    Unmount {
        force: bool,
    },
    /// Runs a treeguard command outside the namespace. Comes with its three streams.
    Ask {
        args: Vec<OsString>,
        dir: OsString,
        environment: Vec<(OsString, OsString)>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Info(Box<Info>),
    /// The guard is ending; start another.
    Ending,
    Exited(u8),
    /// The refs that a push may not change.
    Refused(Vec<String>),
    WayOut,
}

/// A running guard.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Info {
    pub protocol: u32,
    pub worker: String,
    pub worktree: Worktree,
    /// The guard's.
    pub pid: u32,
    /// It lasts until `unmount`.
    pub mounted: bool,
    /// Some process is inside.
    pub occupied: bool,
    /// The events that could not be logged since it started.
    pub lost_events: u64,
    pub on_escape: OnEscape,
    pub dot_git: DotGit,
    /// `auto` would have given a directory to `mount --at`.
    pub could_be_directory: bool,
    pub native: bool,
    pub private: Vec<OsString>,
    /// Where the true main checkout shows inside.
    pub true_main: Option<OsString>,
    pub warnings: Vec<String>,
    /// That of its FUSE mounts.
    pub device: u64,
    /// The `policy::fingerprint` that it started with.
    pub policy: Vec<(String, u64)>,
    /// Its escapes as people count them, and the worker's own files that escapes have removed.
    pub escapes: u64,
    pub removed: u64,
}

impl Info {
    /// The options that would start a guard like this one.
    pub fn options(&self) -> Options {
        Options {
            id: Some(self.worker.clone()),
            on_escape: Some(self.on_escape),
            dot_git: Some(self.dot_git),
            native: self.native,
            private: self.private.clone(),
        }
    }

    /// The same as flags of `run`, for another worktree.
    pub fn flags(&self) -> Vec<OsString> {
        let on_escape = if self.on_escape == OnEscape::Block { "--on-escape=block" } else { "--on-escape=redirect" };
        let dot_git = if self.dot_git == DotGit::File { "--dot-git=file" } else { "--dot-git=directory" };
        let private = self
            .private
            .iter()
            .filter(|folder| Path::new(folder).is_dir())
            .flat_map(|folder| ["--private".into(), folder.clone()]);
        [on_escape, dot_git]
            .into_iter()
            .chain(self.native.then_some("--native"))
            .map(Into::into)
            .chain(private)
            .collect()
    }

    /// A warning, if the policy files now say something else than this guard goes by.
    pub fn stale_policy(&self, repo: &Repo) -> Option<String> {
        let problem = match policy::fingerprint(repo) {
            Ok(now) => {
                let changed: Vec<_> =
                    self.policy.iter().filter(|then| !now.contains(then)).map(|(key, _)| &**key).collect();
                let keys = (!changed.is_empty()).then(|| changed.join("`, `"))?;
                format!("`{keys}` in {POLICY_FILE} or your own config has changed since this worker's guard started")
            }
            Err(error) => error.to_string(),
        };
        Some(format!(
            "{problem}; it keeps the old settings until all inside it has ended, or until `treeguard unmount`"
        ))
    }

    /// The first explicit option that this guard does not meet.
    pub fn conflict(&self, options: &Options) -> Option<&'static str> {
        let differences = [
            ("--id", options.id.as_ref().is_some_and(|id| *id != self.worker)),
            ("--on-escape", options.on_escape.is_some_and(|wanted| wanted != self.on_escape)),
            ("--dot-git", options.dot_git.is_some_and(|wanted| wanted != DotGit::Auto && wanted != self.dot_git)),
            ("--native", options.native && !self.native),
            ("--private", options.private.iter().any(|folder| !self.private.contains(folder))),
        ];
        differences.into_iter().find_map(|(flag, differs)| differs.then_some(flag))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::{fuzz, message};
    use std::io::{self, Write};
    use std::os::unix::net::UnixStream;

    fn receive(send: impl FnOnce(UnixStream) + Send) -> io::Result<Request> {
        let (ours, theirs) = UnixStream::pair()?;
        std::thread::scope(|scope| {
            scope.spawn(|| send(theirs));
            let received = message::receive(&ours);
            drop(ours);
            received.map(|(request, _)| request)
        })
    }

    #[test]
    fn fuzzed_a_request_is_refused_or_means_the_same_when_sent_again() {
        let line = |request: &Request| serde_json::to_string(request).unwrap() + "\n";
        let requests = [
            Request::Join(JoinRequest { also_private: vec!["/a".into()], stay: true, ..JoinRequest::default() }),
            Request::Info,
            Request::Unmount { force: true },
            Request::Ask { args: vec!["log".into()], dir: "/".into(), environment: vec![("A".into(), "b".into())] },
        ];
        let samples = requests.each_ref().map(line);
        let tokens: [&[u8]; 10] = [b"\n", b"\"", b"\\", b"[", b"{\"a\":", b"1,", b"9", b"-", b"null", b" "];
        fuzz::damaged(&samples.each_ref().map(String::as_bytes), &tokens, |input| {
            match receive(|mut socket| drop(socket.write_all(input))) {
                Ok(request) => {
                    let again = receive(|socket| message::send(&socket, &request, &[]).unwrap());
                    assert_eq!(line(&again.unwrap()), line(&request));
                }
                Err(_) => assert!(samples.iter().all(|sample| sample.as_bytes() != input)),
            }
        });
    }

    #[test]
    fn an_endless_request_is_refused_at_the_limit() {
        fuzz::capped(|| {
            let endless = |mut socket: UnixStream| drop(io::copy(&mut io::repeat(b' '), &mut socket));
            assert!(receive(endless).unwrap_err().to_string().contains("at most 1 MiB"));
        });
    }
}
