//! A signal only raises a flag, so that each operation stops where it can leave things whole.

use crate::error::{Context, Error, Result};
use crate::sys::raw;
use rustix::process::Pid;
use std::cell::{Cell, RefCell};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

static RECEIVED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

thread_local! {
    static IS_CANCELLED: RefCell<Option<Box<dyn Fn() -> bool>>> = const { RefCell::new(None) };
    static TIDYING: Cell<bool> = const { Cell::new(false) };
}

/// From now on, the signals that would end this process wait for `check`.
pub fn defer() -> Result<()> {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT]
        .into_iter()
        .filter(|&signal| !raw::is_ignored(signal))
    {
        signal_hook::flag::register_usize(signal, RECEIVED.clone(), signal as usize).context("cannot catch signals")?;
    }
    Ok(())
}

pub fn received() -> Option<i32> {
    Some(RECEIVED.load(Ordering::SeqCst) as i32).filter(|&signal| signal != 0)
}

pub fn check() -> Result<()> {
    let is_cancelled = IS_CANCELLED.with_borrow(|test| test.as_ref().is_some_and(|test| test()));
    if (received().is_some() || is_cancelled) && !TIDYING.get() { Err(Error::new("interrupted")) } else { Ok(()) }
}

/// Does work on this thread that is also interrupted once `is_cancelled` holds.
pub fn unless_cancelled<T>(is_cancelled: impl Fn() -> bool + 'static, work: impl FnOnce() -> T) -> T {
    IS_CANCELLED.set(Some(Box::new(is_cancelled)));
    let result = work();
    IS_CANCELLED.set(None);
    result
}

/// Dies of the signal, if one has come, so that a calling script stops too.
pub fn honour() {
    if let Some(signal) = received() {
        raw::suffer_signal(signal);
    }
}

/// One round of a wait.
pub fn pause() -> Result<()> {
    std::thread::sleep(Duration::from_millis(10));
    check()
}

/// Runs a command that may take long. An interrupt ends it, and is then the error.
pub fn run(command: &mut Command) -> Result<ExitStatus> {
    /// Rounds of `pause` in which the command may tidy up.
    const GRACE: u32 = 500;
    check()?;
    let mut child = command.spawn().context(format_args!("cannot run {}", command.get_program().display()))?;
    let mut rounds = 0;
    loop {
        if let Some(status) = child.try_wait().context("cannot wait for a command")? {
            check()?;
            return Ok(status);
        }
        if pause().is_err() {
            match rounds {
                0 => raw::send_signal(Pid::from_child(&child), libc::SIGTERM),
                GRACE => drop(child.kill()),
                _ => {}
            }
            rounds += 1;
        }
    }
}

/// Does work that must be done even after an interrupt, such as undoing what was half made.
pub fn in_spite<T>(work: impl FnOnce() -> T) -> T {
    let before = TIDYING.replace(true);
    let result = work();
    TIDYING.set(before);
    result
}
