//! The guard process: it serves one workspace's filesystem and its control socket, until nobody needs them.

mod requests;
mod setup;

pub use setup::{take_over, wait_for_predecessor};

use super::keeper::{self, Keeper};
use super::members::Members;
use super::mounts::Mounts;
use super::protocol::{Launch, SOCKET};
use crate::error::{Context, Result};
use crate::sys::{message, namespace, raw};
use crate::view::View;
use parking_lot::Mutex;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

/// The hidden command that becomes a guard.
pub const COMMAND: &str = "__guard";
/// The file, in the worktree's state folder, that takes the guard's own messages.
pub const DIAGNOSTICS: &str = "guard.log";
/// How often worktrees are looked for, where inotify cannot tell.
const POLL: Duration = Duration::from_millis(200);

struct Guard {
    view: Arc<View>,
    /// Told when a process leaves, or when the repository's worktrees may have changed.
    review: Arc<Notify>,
    /// The umask of whoever started the workspace. The guard's own is zero, since the kernel applies the caller's.
    umask: u32,
    /// `None` once the guard has retired.
    duty: Mutex<Option<Duty>>,
}

struct Duty {
    mounts: Mounts,
    members: Members,
    namespaces: Vec<OwnedFd>,
    stays: bool,
    /// Held so that only one guard at a time uses the private layer.
    _lock: File,
}

/// Takes its orders from the socket on standard input, and answers there once the workspace is ready.
pub fn main() -> io::Result<()> {
    // The starter may become the agent, which must not find a child that it never had.
    if raw::fork()?.is_some() {
        return Ok(());
    }
    rustix::thread::set_name(c"treeguard")?;
    let keeper = start_keeper();
    let starter = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    let (launch, pidfds) = message::receive::<Launch>(&starter)?;
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().thread_keep_alive(Duration::from_secs(1)).build()?;
    let ready = runtime.block_on(async { setup::start(keeper?, launch, pidfds) });
    let _ = message::send(&starter, &ready.as_ref().map(drop), &[]);
    drop(starter);
    let Ok((guard, listener, session)) = ready else { return Ok(()) };
    runtime.block_on(serve(Arc::new(guard), listener))?;
    // The kernel ends the session with the namespace, so a process that no search found is still served.
    let _ = session.join();
    runtime.shutdown_timeout(Duration::from_secs(1));
    Ok(())
}

/// The guard shares the worker's user namespace. That gives it the run of the user's own files,
/// whatever their modes, so that the kernel's check of the caller is the only one.
fn start_keeper() -> Result<Keeper> {
    if !namespace::is_root() {
        namespace::new_user().map_err(|cause| keeper::refused("cannot make a user namespace", &cause))?;
    }
    Keeper::start().context("cannot start the guard's mounting process")
}

async fn serve(guard: Arc<Guard>, listener: tokio::net::UnixListener) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut reliable = true;
    guard.review.notify_one();
    loop {
        tokio::select! {
            accepted = listener.accept() => {
                match accepted.and_then(|(socket, _)| socket.into_std()) {
                    Ok(socket) => {
                        let guard = guard.clone();
                        tokio::task::spawn_blocking(move || guard.answer(&socket));
                    }
                    Err(_) => tokio::time::sleep(POLL).await,
                }
                continue;
            }
            _ = terminate.recv() => guard.end(&mut guard.duty.lock()),
            () = guard.review.notified() => {}
            () = tokio::time::sleep(POLL), if !reliable => {}
        }
        reliable = guard.view.watch_worktrees();
        if guard.review(&mut guard.duty.lock()).is_none() {
            return Ok(());
        }
    }
}

impl Guard {
    /// Catches up with the world. Returns `None` if the guard has retired, or does so now.
    fn review<'d>(&self, duty: &'d mut Option<Duty>) -> Option<&'d mut Duty> {
        if duty.is_some() && self.view.tree().is_gone() {
            tracing::info!("the worktree was removed or moved");
            self.end(duty);
        }
        let current = duty.as_mut()?;
        if !current.stays && !current.members.any() {
            self.retire(duty);
            return None;
        }
        self.view.rescan();
        if let Err(error) = current.mounts.update(&self.view) {
            tracing::error!("{error}");
        }
        duty.as_mut()
    }

    /// Hands the worktree over to the next guard.
    fn retire(&self, duty: &mut Option<Duty>) {
        let Some(duty) = duty.take() else { return };
        let tree = self.view.tree();
        let _ = tree.state().join(SOCKET).unlink();
        tree.finish();
        duty.mounts.keeper.dismiss();
        self.review.notify_one();
    }

    /// Ends at once. From then on every call in the workspace fails.
    fn end(&self, duty: &mut Option<Duty>) -> ! {
        self.close(duty);
        std::process::exit(0)
    }

    /// As `retire`, but keeps the keeper, which aborts the connection when this process exits.
    fn close(&self, duty: &mut Option<Duty>) {
        if let Some(duty) = duty {
            let _ = self.view.tree().state().join(SOCKET).unlink();
            self.view.stop();
            duty.mounts.keeper.relieve();
        }
    }
}
