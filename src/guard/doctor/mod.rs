//! Whether this machine can run a guard, and the cure where it cannot.

mod apparmor;
mod trial;

use super::{limits, mount_helper, start};
use crate::error::{Context, Error, Result};
use crate::policy::{Options, Settings};
use crate::repo::{Git, Place};
use crate::sys::{Stat, kernel, namespace};
use rustix::fs::inotify;
use serde::Serialize;
use std::path::Path;

const OLDEST_TESTED_KERNEL: kernel::Version = (6, 1);
const OLDEST_TESTED_GIT: (u32, u32) = (2, 39);
const FEW_WATCHES: u64 = 65536;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// Guards run, but something is slower, missing or untested.
    Warning,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    pub detail: String,
    pub cure: Option<String>,
}

impl Check {
    /// `otherwise` is the status that an error gives.
    pub fn new(name: &'static str, otherwise: Status, found: Result<String>) -> Self {
        match found {
            Ok(detail) => Self { name, status: Status::Ok, detail, cure: None },
            Err(error) => Self { name, status: otherwise, detail: error.to_string(), cure: error.hint },
        }
    }
}

/// Runs every check. The policy is that of the repository at `dir`.
pub fn examine(dir: &Path) -> Vec<Check> {
    use Status::{Failed, Warning};
    let git_version = Git::at("/".as_ref()).arg("--version").line();
    let mount = trial::run();
    let fuse = mount_helper::open_device().map(|_| "/dev/fuse opens".to_owned());
    // The device is opened only once the namespaces are made.
    let has_namespaces =
        mount.as_ref().err().is_none_or(|error| fuse.as_ref().is_err_and(|own| own.hint == error.hint));
    vec![
        Check::new(
            "kernel",
            if kernel::is_at_least(kernel::OLDEST) { Warning } else { Failed },
            linux(&kernel::release()),
        ),
        Check::new("git", if git_version.is_ok() { Warning } else { Failed }, git_version.and_then(|line| git(&line))),
        Check::new("fuse", Failed, fuse),
        Check::new("apparmor", Failed, apparmor::check(has_namespaces)),
        Check::new("mount", Failed, mount),
        Check::new("fusermount3", Warning, fusermount()),
        Check::new("inotify", Warning, watches()),
        Check::new("policy", Failed, policy(dir)),
    ]
}

/// The first two numbers in a version.
fn version(text: &str) -> Option<(u32, u32)> {
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    Some((numbers.next()?, numbers.next()?))
}

fn linux(release: &str) -> Result<String> {
    start::must_be_new_enough(release)?;
    if kernel::version(release) < OLDEST_TESTED_KERNEL {
        let (major, minor) = OLDEST_TESTED_KERNEL;
        return Err(Error::new(format!(
            "Linux {release} should do, but is older than any that treeguard was tested on"
        ))
        .hint(format!("prefer Linux {major}.{minor} or later")));
    }
    Ok(format!("Linux {release}"))
}

fn git(line: &str) -> Result<String> {
    if version(line).is_none_or(|found| found < OLDEST_TESTED_GIT) {
        let (major, minor) = OLDEST_TESTED_GIT;
        return Err(Error::new(format!("{line} is older than any that treeguard was tested with"))
            .hint(format!("install git {major}.{minor} or later")));
    }
    Ok(line.into())
}

fn fusermount() -> Result<String> {
    if namespace::is_root() {
        return Ok("root does not need it".into());
    }
    let problem = match which::which("fusermount3") {
        Ok(path) if Stat::of_path(&path).is_ok_and(|found| found.mode & 0o4000 != 0) => {
            return Ok(path.display().to_string());
        }
        Ok(path) => format!("{} is not setuid", path.display()),
        Err(_) => "it is not on PATH".into(),
    };
    Err(Error::new(format!("{problem}; only `mount --at` needs it")).hint("install your system's fuse3 package"))
}

fn watches() -> Result<String> {
    let raise = |error: Error| {
        error.hint(
            "raise the limits, as root: `sysctl fs.inotify.max_user_watches=524288 fs.inotify.max_user_instances=1024`",
        )
    };
    inotify::init(inotify::CreateFlags::CLOEXEC)
        .and_then(|watcher| inotify::add_watch(&watcher, "/", inotify::WatchFlags::DELETE_SELF))
        .context("work inside a guard will be slow, since no folder can be watched")
        .map_err(raise)?;
    match limits::sysctl("fs/inotify/max_user_watches").parse::<u64>() {
        Ok(most @ ..FEW_WATCHES) => {
            Err(raise(Error::new(format!("only {most} watches: a large repository will be slow"))))
        }
        Ok(most) => Ok(format!("up to {most} watches")),
        Err(_) => Ok("folders can be watched".into()),
    }
}

fn policy(dir: &Path) -> Result<String> {
    let Some(Place { repo, .. }) = Place::find(dir)? else { return Ok("not in a repository".into()) };
    Settings::load(&repo, &Options::default())?;
    Ok(format!("the settings for {} are valid", repo.home().display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        for (release, words) in [("5.9.16", "too old"), ("5.10.0-28-amd64", "too old"), ("5.11-rc1", "should do")] {
            assert!(linux(release).unwrap_err().to_string().contains(words), "{release}");
        }
        assert!(linux("6.1.0").is_ok());
        for (line, good) in [("git version 2.9.5", false), ("git version 2.39.5", true), ("git version 3.0.0", true)] {
            assert_eq!(git(line).is_ok(), good, "{line}");
        }
    }
}
