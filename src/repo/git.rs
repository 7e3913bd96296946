//! The `git` program, for whatever depends on the repository's format.

use super::ObjectId;
use crate::error::{Context, Error, Result};
use crate::sys::files;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

/// Variables that would point git away from the folder that it is started in.
pub const LOCATION_VARIABLES: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
    "GIT_CONFIG",
];

/// These commands may run the user's hooks, which must get the environment of a plain git. None is given a path pattern.
const RUN_HOOKS: [&str; 11] = [
    "branch",
    "checkout",
    "checkout-index",
    "fetch",
    "hook",
    "pack-refs",
    "read-tree",
    "symbolic-ref",
    "update-index",
    "update-ref",
    "worktree",
];

/// What git said when it failed.
#[derive(Debug)]
pub struct GitError(String);

impl std::fmt::Display for GitError {
    fn fmt(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
        to.write_str(&self.0)
    }
}

impl std::error::Error for GitError {}

impl GitError {
    /// Git's exit status does not tell what was in its way, but it names the file in every language.
    pub fn names(&self, file: &str) -> bool {
        self.0.contains(file)
    }
}

/// Among git's arguments, which is its command.
pub fn place_of_command<'a>(words: impl Iterator<Item = &'a [u8]>) -> Option<usize> {
    const WITH_VALUES: [&[u8]; 6] = [b"-C", b"-c", b"--git-dir", b"--work-tree", b"--namespace", b"--config-env"];
    let mut words = words.enumerate();
    while let Some((place, word)) = words.next() {
        if WITH_VALUES.contains(&word) {
            words.next();
        } else if !word.starts_with(b"-") {
            return Some(place);
        }
    }
    None
}

fn parse_id(text: &str) -> Result<ObjectId> {
    ObjectId::parse(text).ok_or_else(|| Error::new(format!("git printed {text:?} in the place of an object's ID")))
}

/// One call of git. Paths given to it are never patterns.
pub struct Git(Command);

impl Git {
    pub fn at(dir: &Path) -> Self {
        let mut command = Command::new("git");
        command.arg("-C").arg(dir).stdin(Stdio::null());
        for name in LOCATION_VARIABLES {
            command.env_remove(name);
        }
        Self(command)
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.0.arg(arg);
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// Gives it `input` on standard input, from memory, so that a full disk is no obstacle.
    pub fn input(mut self, input: &[u8]) -> Result<Self> {
        let fill = || {
            let file = File::from(rustix::fs::memfd_create("git-input", rustix::fs::MemfdFlags::CLOEXEC)?);
            file.write_all_at(input, 0).map(|()| file)
        };
        self.0.stdin(fill().context("cannot pass input to git")?);
        Ok(self)
    }

    pub fn input_from(mut self, file: std::fs::File) -> Self {
        self.0.stdin(file);
        self
    }

    /// Puts it out of the reach of a Ctrl-C, for a step that must not stop half way. It cannot then prompt.
    pub fn shielded(mut self) -> Self {
        self.0.process_group(0);
        self
    }

    /// Turns off the hooks in the hooks folder, and those that git's config defines.
    pub fn without_hooks(mut self) -> Self {
        let mut list = Self(Command::new("git")).args(self.0.get_args());
        for name in LOCATION_VARIABLES {
            list.0.env_remove(name);
        }
        let keys = list.args(["config", "-z", "--name-only", "--get-regexp", "^hook[.].*[.]event$"]).paths();
        for key in keys.unwrap_or_default() {
            self = self.arg("-c").arg(key.with_extension("enabled=false"));
        }
        self.args(["-c", "core.hooksPath=/dev/null"])
    }

    pub fn into_command(mut self) -> Command {
        let words = || self.0.get_args().map(files::bytes);
        let command = place_of_command(words()).and_then(|place| words().nth(place));
        let runs_hooks = RUN_HOOKS.iter().any(|known| Some(known.as_bytes()) == command);
        if !runs_hooks {
            self.0.env("GIT_OPTIONAL_LOCKS", "0").env("GIT_LITERAL_PATHSPECS", "1");
        }
        self.0
    }

    /// Runs it, whatever its exit status.
    pub fn output(self) -> Result<Output> {
        self.into_command()
            .output()
            .map_err(|cause| Error::new("cannot run git").because(cause).hint("install git, and put it on PATH"))
    }

    /// What it printed. A failure carries git's own words.
    pub fn run(self) -> Result<Vec<u8>> {
        let output = self.output()?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        Err(Self::failure(&output))
    }

    /// The line that it printed, or `None` for exit status 1, which is git's "no".
    pub fn answer(self) -> Result<Option<String>> {
        let output = self.output()?;
        match output.status.code() {
            Some(0) => Ok(Some(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())),
            Some(1) => Ok(None),
            _ => Err(Self::failure(&output)),
        }
    }

    pub fn failure(output: &Output) -> Error {
        let words = String::from_utf8_lossy(&output.stderr).trim().to_owned();
        Error::new("git failed").because(GitError(if words.is_empty() { output.status.to_string() } else { words }))
    }

    /// The object that it printed.
    pub fn id(self) -> Result<ObjectId> {
        parse_id(&self.line()?)
    }

    /// As `id`, with `None` for git's "no".
    pub fn optional_id(self) -> Result<Option<ObjectId>> {
        self.answer()?.as_deref().map(parse_id).transpose()
    }

    /// The objects that it printed, one on each line.
    pub fn ids(self) -> Result<Vec<ObjectId>> {
        self.line()?.lines().map(parse_id).collect()
    }

    pub fn line(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run()?).trim_end().to_owned())
    }

    /// The paths of a command that was given `-z`.
    pub fn paths(self) -> Result<Vec<PathBuf>> {
        Ok(self
            .run()?
            .split(|&byte| byte == 0)
            .filter(|path| !path.is_empty())
            .map(|path| files::path(path).into())
            .collect())
    }
}
