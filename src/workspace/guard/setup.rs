//! Sets a workspace up, step by step.

use super::{Duty, Guard};
use crate::audit::checkouts;
use crate::error::{Context, Error, Result};
use crate::policy::Settings;
use crate::repo::Place;
use crate::sys::files;
use crate::view::{Tree, View};
use crate::workspace::WORKER_FILE;
use crate::workspace::keeper::{Keeper, Step, WHOLE};
use crate::workspace::members::Members;
use crate::workspace::mounts::{self, Mounts};
use crate::workspace::protocol::{Launch, SOCKET};
use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};
use rustix::process::{self, Resource, Rlimit};
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use tokio::net::UnixListener;
use tokio::sync::Notify;

pub fn start(keeper: Keeper, launch: Launch, starter: Vec<OwnedFd>) -> Result<(Guard, UnixListener, JoinHandle<()>)> {
    let Launch { worktree, wishes, own_copies } = launch;
    let umask = process::umask(Mode::empty()).as_raw_mode();
    lift_limits();
    let lock = wait_for_predecessor(&worktree.state_dir())?;
    let repo = Place::of(&worktree.path)?.repo;
    let mut settings = Settings::load(&repo, &wishes.options)?;
    settings.resolve_dot_git(wishes.prefers_gitfile);
    let worker = wishes.options.id.clone().or(wishes.fallback_id).unwrap_or_else(|| worktree.folder_name());
    files::replace(&worktree.state_dir().join(WORKER_FILE), worker.as_bytes(), 0o600)
        .context("cannot write in the git folder")?;

    let tree = Tree::open(repo, worktree, settings, worker)?;
    tree.recover()?;
    checkouts::note_worktree(&tree.repo, &tree.worktree).context("cannot write in the git folder")?;
    let listener = listen(&tree).context("cannot open the control socket")?;
    let stage = mounts::stage(&tree)?;
    let mut fds = keeper.run(&Step::Begin(stage.clone()))?.into_iter();
    let device = fds.next().ok_or_else(|| Error::new("the mounting process sent no device"))?;
    let review = Arc::new(Notify::new());
    let on_change = review.clone();
    let (view, session) =
        View::serve(tree, device, move || on_change.notify_one()).context("cannot serve the filesystem")?;

    let mut members = Members {
        device: device_of(&keeper, &stage.join(WHOLE))?,
        keeper: keeper.pid,
        watched: Vec::new(),
        runtime: tokio::runtime::Handle::current(),
        on_exit: review.clone(),
    };
    starter.into_iter().for_each(|pidfd| members.watch(pidfd));
    let mut mounts = Mounts::new(keeper, stage);
    mounts.build(&view)?;
    for socket in mounts.keeper.run(&Step::Echo)? {
        view.start_echo(socket.into()).context("cannot start a thread")?;
    }
    for file in own_copies {
        // A file that cannot be covered troubles ssh alone, and opens nothing to the worker.
        if let Err(error) = mounts.keeper.run(&Step::OwnCopy(file.into())) {
            tracing::warn!("{error}");
        }
    }
    mounts.keeper.run(&Step::AnswerFor(Some(view.tree().worktree.clone())))?;
    let duty = Duty { mounts, members, namespaces: fds.collect(), stays: false, _lock: lock };
    Ok((Guard { view, review, umask, duty: Mutex::new(Some(duty)) }, listener, session))
}

/// The guard opens a descriptor for each one inside, and writes for all the processes there.
fn lift_limits() {
    for resource in [Resource::Nofile, Resource::Fsize, Resource::Cpu] {
        let maximum = process::getrlimit(resource).maximum;
        let _ = process::setrlimit(resource, Rlimit { current: maximum, maximum });
    }
    crate::sys::raw::Signals::only(libc::SIGXFSZ).block();
}

/// Returns the lock that each guard of a worktree holds until it has finished with the private layer.
pub fn wait_for_predecessor(state: &Path) -> Result<File> {
    take_over(state, Duration::from_secs(20))
}

pub fn take_over(state: &Path, patience: Duration) -> Result<File> {
    let lock = files::append_to(&state.join("guard.lock")).context("cannot write in the git folder")?;
    let deadline = Instant::now() + patience;
    while lock.try_lock().is_err() {
        if Instant::now() > deadline {
            return Err(Error::new("an earlier guard of this worktree neither answers nor ends")
                .hint("end that treeguard process, and try again"));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(lock)
}

fn listen(tree: &Tree) -> std::io::Result<UnixListener> {
    let _ = tree.state().join(SOCKET).unlink();
    let dir = tree.state().open(OFlags::PATH, 0)?;
    let path = files::fd_path(&dir).join(SOCKET);
    let listener = UnixListener::bind(&path)?;
    rustix::fs::chmod(&path, Mode::RUSR | Mode::WUSR)?;
    Ok(listener)
}

fn device_of(keeper: &Keeper, point: &Path) -> Result<u64> {
    let mounts = crate::sys::namespace::mounts(&keeper.pid.as_raw_pid().to_string())
        .context("cannot read the workspace's mounts")?;
    mounts
        .iter()
        .rfind(|mount| mount.point == point)
        .map(|mount| mount.device)
        .ok_or_else(|| Error::new("the workspace's mount has gone"))
}
