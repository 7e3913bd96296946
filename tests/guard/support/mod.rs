//! What the tests share: a throw-away repository, commands with a time limit, and checks.

// A general kit: not every part has a caller at all times.
#![allow(dead_code, unused_imports)]

mod command;
mod fixture;
mod inside;
mod log;
mod snapshot;

pub use command::{Cmd, Outcome, Running, eventually};
pub use fixture::{Fixture, Layout, in_both_formats, in_both_layouts};
pub use inside::{again_inside, around_guard, await_release, is_inside, main_path, under_guard};
pub use log::Event;

use std::io::{self, Write};
use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

/// A file's text, without the last newline.
#[track_caller]
pub fn read(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    match fs::read_to_string(path) {
        Ok(text) => text.trim_end_matches('\n').to_owned(),
        Err(cause) => panic!("cannot read {}: {cause}", path.display()),
    }
}

/// Writes a file, and makes the folders above it.
pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    let path = path.as_ref();
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

#[track_caller]
pub fn assert_absent(path: impl AsRef<Path>) {
    let path = path.as_ref();
    assert!(path.symlink_metadata().is_err(), "{} exists", path.display());
}

/// The paths of a fixture are all UTF-8.
pub fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// Whether the git on `PATH` is this new. If not, says so past the harness's capture, or fails where CI asks for that.
pub fn git_is_at_least(major: u32, minor: u32) -> bool {
    let version = String::from_utf8(Command::new("git").arg("version").output().unwrap().stdout).unwrap();
    let found: Vec<u32> = version.split([' ', '.']).filter_map(|part| part.trim().parse().ok()).take(2).collect();
    let new_enough = found[..] >= [major, minor][..];
    if !new_enough {
        not_tested(&format!("it needs git {major}.{minor}, and PATH has {}", version.trim()));
    }
    new_enough
}

pub fn not_tested(reason: &str) {
    assert!(env::var_os("TREEGUARD_TEST_NO_SKIPS").is_none(), "cannot run: {reason}");
    let _ = writeln!(io::stderr(), "\nNOT TESTED: {}: {reason}", thread::current().name().unwrap_or_default());
}

/// A process that has ended but was not yet reaped counts as gone.
pub fn is_alive(pid: i32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| !status.contains("State:\tZ"))
}
