//! Sets a guard up, step by step.

use super::state::{Duty, Guard, Start};
use super::{linger, warnings};
use crate::audit::checkouts;
use crate::error::{Context, Error, Result};
use crate::guard::host_command::Runner;
use crate::guard::last_start::note_start;
use crate::guard::members::Members;
use crate::guard::mount_helper::{MountHelper, Step, WHOLE};
use crate::guard::mounts::{self, Mounts};
use crate::guard::protocol::{Launch, SOCKET};
use crate::guard::push_hooks;
use crate::history::{Budget, Store, objects, removed};
use crate::policy::{self, DotGit, Settings};
use crate::repo::{Place, Worktree};
use crate::sys::raw::Signals;
use crate::sys::{RootedPath, files, namespace};
use crate::upgrade;
use crate::view::{Server, WorkerView, WriterLock};
use rustix::fs::Mode;
use rustix::process::{self, Resource, Rlimit};
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use tokio::net::UnixListener;
use tokio::sync::Notify;

/// `starter` stands for the process that asked for the guard. The thread ends when the last mount has gone.
pub fn start(
    helper: MountHelper, runner: Option<Runner>, launch: Launch, starter: Vec<OwnedFd>,
) -> Result<(Guard, UnixListener, JoinHandle<()>)> {
    let Launch { worktree, request, own_copies } = launch;
    let umask = process::umask(Mode::empty()).as_raw_mode();
    let linger = linger::length()?;
    lift_limits();
    let lock = WriterLock::take(&worktree)?;
    let repo = Place::of(&worktree.path)?.repo;
    let policy = policy::fingerprint(&repo)?;
    let mut settings = Settings::load(&repo, &request.options)?;
    settings.prefers_directory = request.prefers_directory;
    let worker = request.options.id.clone().or(request.fallback_id).unwrap_or_else(|| worktree.given_name());
    // The disk may be full of this very worker's history.
    note_start(&worktree, &worker).or_else(|_| {
        let _ = Store::of(&worktree).and_then(|store| Budget::of(&settings).enforce(&store));
        note_start(&worktree, &worker)
    })?;

    let view = WorkerView::open(repo, worktree.clone(), settings, worker, &lock)?;
    if request.options.dot_git == Some(DotGit::Directory) && view.settings().dot_git != DotGit::Directory {
        return Err(Error::new(
            "`.git` cannot be a directory with --native, reftable, git-annex, or symlinks in the git folder",
        )
        .hint("leave --dot-git out"));
    }
    let warnings = warnings::of(&view);
    checkouts::note_worktree(view.repo(), &worktree).context("cannot write in the git folder")?;
    let (socket, listener) = listen(&worktree).context("cannot open the control socket")?;
    let stage = mounts::stage(&view)?;
    view.pushes().set_hooks_folder(stage.join(push_hooks::FOLDER));
    let mut fds = helper.run(&Step::Begin(stage.clone(), worktree.clone()))?.into_iter();
    let fuse = fds.next().ok_or_else(|| Error::new("the mount helper sent no device"))?;
    let news = Arc::new(Notify::new());
    let on_worktrees = news.clone();
    let (server, session) =
        Server::start(view, fuse, move || on_worktrees.notify_one()).context("cannot serve the filesystem")?;

    let device = device_of(&helper, &stage.join(WHOLE))?;
    let mut members = Members::new(device, news.clone());
    for pidfd in starter {
        members.watch(pidfd);
    }
    let mut mounts = Mounts::new(helper, stage);
    mounts.build(&server)?;
    for socket in mounts.helper().run(&Step::Echo)? {
        server.start_replay(socket.into()).context("cannot start a thread")?;
    }
    for file in own_copies {
        // A file that cannot be covered troubles ssh alone, and opens nothing to the worker.
        if let Err(error) = mounts.helper().run(&Step::OwnCopy(file.into())) {
            tracing::warn!("{error}");
        }
    }
    mounts.helper().run(&Step::AnswerFor(worktree, device))?;
    tidy_in_the_background(server.view());
    let duty = Duty {
        mounts,
        members,
        namespaces: fds.collect(),
        stays: false,
        shape: None,
        has_admitted: false,
        lingering: None,
        _layer: lock,
    };
    Ok((
        Guard::new(server, Start { socket, runner, device, umask, linger, policy, warnings }, news, duty),
        listener,
        session,
    ))
}

/// Notes what is checked out, for the day when the worktree has gone, and deletes the records that have expired.
fn tidy_in_the_background(view: &WorkerView) {
    let repo = view.repo().clone();
    let days = view.settings().history_days;
    let history = view.tracker().map(|tracker| tracker.history().clone());
    let tidy = move || {
        if let Some(history) = history {
            objects::note_head(&history)?;
        }
        upgrade::of_repository(&repo)?;
        removed::expired(&repo, days)?.iter().try_for_each(|worktree| removed::delete(&repo, worktree))
    };
    let _ = std::thread::Builder::new().spawn(move || tidy().inspect_err(|error| tracing::warn!("{error}")));
}

/// The guard opens a descriptor for each one inside, and writes for all the processes there.
fn lift_limits() {
    for resource in [Resource::Nofile, Resource::Fsize, Resource::Cpu] {
        let maximum = process::getrlimit(resource).maximum;
        let _ = process::setrlimit(resource, Rlimit { current: maximum, maximum });
    }
    Signals::only(libc::SIGXFSZ).block();
}

/// The socket is reached through its open folder, so that a guard that ends late cannot remove its successor's.
fn listen(worktree: &Worktree) -> io::Result<(RootedPath, UnixListener)> {
    let socket = RootedPath::root(&worktree.state_dir())?.join(SOCKET);
    let _ = socket.unlink();
    let listener = socket.at(|dir, name| {
        let path = files::fd_path(&dir).join(name);
        let listener = UnixListener::bind(&path)?;
        rustix::fs::chmod(&path, Mode::RUSR | Mode::WUSR)?;
        Ok(listener)
    })?;
    Ok((socket, listener))
}

fn device_of(helper: &MountHelper, point: &Path) -> Result<u64> {
    let mounts = namespace::mounts(&helper.pid().to_string()).context("cannot read the guard's mounts")?;
    let found = mounts.iter().rfind(|mount| mount.point == point);
    found.map(|mount| mount.device).ok_or_else(|| Error::new("the guard's mount has gone"))
}
