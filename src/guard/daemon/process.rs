//! The guard's start, and its main loop.

use super::state::Guard;
use super::{requests, setup};
use crate::error::{Context, Result};
use crate::guard::host_command::Runner;
use crate::guard::limits;
use crate::guard::mount_helper::MountHelper;
use crate::guard::protocol::Launch;
use crate::sys::{message, namespace, raw};
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

/// The hidden command that becomes a guard.
pub const COMMAND: &str = "__guard";
/// Its argument for a guard of the main checkout.
pub const FOR_MAIN: &str = "--here";
/// The file, in the worktree's state folder, that takes the guard's own messages.
pub const DIAGNOSTICS: &str = "guard.log";
/// How often worktrees are looked for, where inotify cannot tell.
const POLL: Duration = Duration::from_millis(200);

/// Takes its orders from the socket on standard input, and answers there once the guard is ready.
pub fn main() -> io::Result<()> {
    // The starter may become the agent, which must not find a child that it never had.
    if raw::fork()?.is_some() {
        return Ok(());
    }
    rustix::thread::set_name(c"treeguard")?;
    let runner = std::env::args_os().any(|word| word == FOR_MAIN).then(Runner::start).transpose()?;
    let helper = start_helper();
    let starter = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    let (launch, pidfds) = message::receive::<Launch>(&starter)?;
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().thread_keep_alive(Duration::from_secs(1)).build()?;
    let ready = runtime.block_on(async { setup::start(helper?, runner, launch, pidfds) });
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
fn start_helper() -> Result<MountHelper> {
    if !namespace::may_mount() {
        namespace::new_user().map_err(|cause| limits::refused("cannot make a user namespace", cause))?;
    }
    MountHelper::start().context("cannot start the guard's mounting process")
}

async fn serve(guard: Arc<Guard>, listener: tokio::net::UnixListener) -> io::Result<()> {
    let (terminated, on_signal) = UnixStream::pair()?;
    signal_hook::low_level::pipe::register(libc::SIGTERM, on_signal)?;
    terminated.set_nonblocking(true)?;
    let terminated = tokio::net::UnixStream::from_std(terminated)?;
    loop {
        let hears_of_worktrees = guard.server().fs().watch_worktrees();
        guard.if_on_duty(None, |_| ());
        let Some(time_left) = guard.time_left() else { return Ok(()) };
        let mut time_is_up = std::pin::pin!(tokio::time::sleep(time_left));
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted.and_then(|(socket, _)| socket.into_std()) {
                    Ok(socket) => {
                        let guard = guard.clone();
                        tokio::task::spawn_blocking(move || requests::answer(&guard, &socket));
                    }
                    Err(_) => tokio::time::sleep(POLL).await,
                },
                _ = terminated.readable() => guard.end(),
                () = guard.has_news() => break,
                () = &mut time_is_up => break,
                () = tokio::time::sleep(POLL), if !hears_of_worktrees => break,
            }
        }
    }
}
