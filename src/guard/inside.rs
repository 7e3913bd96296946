//! Commands started inside a guard, where treeguard's own records are hidden.

use super::protocol::{Reply, Request};
use super::{Control, host_command, mount_helper};
use crate::error::{Context, Error, Result};
use crate::policy::Options;
use crate::repo::Place;
use crate::sys::{Stat, namespace};
use std::cell::LazyCell;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

#[derive(Clone)]
pub struct Inside {
    /// The guard's own folder, which holds its control socket.
    stage: PathBuf,
    /// Where its filesystem is mounted.
    points: Vec<PathBuf>,
}

impl Inside {
    /// Whether this process is inside a guard that guards the repository at `dir`.
    /// The mounts tell, so it holds with an emptied environment too.
    pub fn of(dir: &Path) -> Option<Self> {
        let mounts = namespace::mounts("self").ok()?;
        let ours: Vec<_> = mounts.iter().filter(|mount| mount.kind == mount_helper::FILESYSTEM).collect();
        let dir = dir.canonicalize().ok()?;
        let holds = |mount: &&&namespace::Mount| dir.starts_with(&mount.point) || dir.starts_with(&mount.source);
        let by_git_dir = || {
            // With --native the worktree is on the real disk, and only its git folder is ours.
            let device = Stat::of_path(&Place::find(&dir).ok()??.repo.common).ok()?.identity.device;
            ours.iter().find(|mount| mount.device == device)
        };
        let mount = ours.iter().rfind(holds).or_else(|| ours.first().and_then(|_| by_git_dir()))?;
        let points = ours.iter().filter(|other| other.device == mount.device).map(|other| other.point.clone());
        Some(Self { stage: mount.source.clone(), points: points.collect() })
    }

    /// A small, writable folder that only this guard's processes see.
    pub fn folder(&self) -> &Path {
        &self.stage
    }

    /// Whether the guard is the main checkout's own.
    pub fn is_main(&self) -> bool {
        self.stage.join(mount_helper::MARK_OF_MAIN).exists()
    }

    /// Runs `treeguard ARGS` as the person would, outside a guard of the main checkout. Returns its exit status.
    pub fn run_on_the_host(&self, args: Vec<OsString>) -> Result<u8> {
        let way = self.control().call(&Request::WayOut, &[])?.and_then(|(_, mut fds)| fds.pop());
        host_command::send(&way.ok_or_else(out_of_reach)?.into(), args, || drop(self.control().catch_up()))
    }

    pub fn control(&self) -> Control {
        Control::in_dir(&self.stage)
    }

    /// A guard cannot start under another, so a command that starts in `dir` gets this one. That is refused where it
    /// would not do what was asked for.
    pub fn must_suit(&self, dir: &Path, options: &Options) -> Result<()> {
        // A sandbox may hide the control socket. With no option, nothing needs it.
        let info = LazyCell::new(|| self.control().info());
        if let Ok(Some(Place { repo, worktree: Some(worktree) })) = Place::find(dir) {
            let is_mounted = self.points.iter().any(|point| repo.common == *point || repo.common == point.join(".git"));
            let is_guarded = || matches!(&*info, Ok(Some(info)) if info.worktree.admin.starts_with(&repo.common));
            if !is_mounted && !is_guarded() {
                let problem =
                    format!("{} is a worktree of another repository, within this guard", worktree.path.display());
                return Err(Error::new(format!("{problem}, and no guard can start there"))
                    .hint("run the command outside this guard"));
            }
        }
        if *options == Options::default() {
            return Ok(());
        }
        let info = (*info).clone()?.ok_or_else(|| Error::new("cannot ask the guard for its options"))?;
        info.conflict(options).map_or(Ok(()), |flag| {
            Err(Error::new(format!("this command is inside a guard that runs with another {flag}"))
                .hint("leave the option out, or run the command outside the guard"))
        })
    }

    /// Has the guard run `treeguard ARGS` outside, on this process's streams. Returns its exit status.
    pub fn ask(&self, args: Vec<OsString>, dir: &Path, environment: Vec<(OsString, OsString)>) -> Result<u8> {
        let step = "cannot pass this command's streams to the guard";
        let input = incoming().context(step)?;
        let (output, output_copier) = outgoing(io::stdout()).context(step)?;
        let (errors, errors_copier) = outgoing(io::stderr()).context(step)?;
        let request = Request::Ask { args, dir: dir.into(), environment };
        let reply = self.control().call(&request, &[input.as_fd(), output.as_fd(), errors.as_fd()]);
        drop((output, errors));
        for copier in [output_copier, errors_copier].into_iter().flatten() {
            let _ = copier.join();
        }
        match reply? {
            Some((Reply::Exited(status), _)) => Ok(status),
            _ => Err(out_of_reach()),
        }
    }
}

fn out_of_reach() -> Error {
    Error::new("this command is inside a guard, and cannot reach its control socket")
        .hint("run it outside the guard and any sandbox")
}

// Only terminals and pipes go to the guard. A file might lie on its own mount, and closing that could hang it.

fn incoming() -> io::Result<OwnedFd> {
    if io::stdin().is_terminal() {
        return io::stdin().as_fd().try_clone_to_owned();
    }
    let (reader, mut writer) = io::pipe()?;
    thread::spawn(move || io::copy(&mut io::stdin(), &mut writer));
    Ok(reader.into())
}

fn outgoing(
    mut stream: impl IsTerminal + AsFd + Write + Send + 'static,
) -> io::Result<(OwnedFd, Option<JoinHandle<()>>)> {
    if stream.is_terminal() {
        return Ok((stream.as_fd().try_clone_to_owned()?, None));
    }
    let (mut reader, writer) = io::pipe()?;
    Ok((
        writer.into(),
        Some(thread::spawn(move || drop(io::copy(&mut reader, &mut stream).and_then(|_| stream.flush())))),
    ))
}
