//! The calls that have no safe wrapper.

use rustix::process::Pid;
use rustix::thread::UnshareFlags;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

pub fn unshare(namespace: UnshareFlags) -> io::Result<()> {
    // SAFETY: only a separate descriptor table could break Rust's rules, and that flag is taken out.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespace - UnshareFlags::FILES) }?)
}

/// Returns the child's ID in the parent, and `None` in the child. Fails if the process has a second thread.
pub fn fork() -> io::Result<Option<Pid>> {
    if std::fs::read_dir("/proc/self/task")?.count() > 1 {
        return Err(io::Error::other("cannot fork a process that has threads"));
    }
    // SAFETY: there is one thread, so the child inherits no lock that it cannot release.
    Ok(Pid::from_raw(checked(unsafe { libc::fork() })?))
}

/// Makes `command` inherit nothing but its three streams, in a session of its own.
pub fn detach(command: &mut Command) -> &mut Command {
    let prepare = || {
        // SAFETY: this only marks descriptors; none is closed before the `exec`.
        checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) } as _)?;
        Signals::none().set_mask();
        reset_signal(libc::SIGCHLD);
        Ok(rustix::process::setsid().map(drop)?)
    };
    // SAFETY: the closure makes only async-signal-safe calls.
    unsafe { command.pre_exec(prepare) }
}

/// Gives `command` this umask.
pub fn with_umask(command: &mut Command, mask: u32) -> &mut Command {
    let prepare = move || {
        rustix::process::umask(rustix::fs::Mode::from_raw_mode(mask));
        Ok(())
    };
    // SAFETY: `umask` is async-signal-safe.
    unsafe { command.pre_exec(prepare) }
}

/// Has the kernel kill `command` when this thread ends.
pub fn die_with_parent(command: &mut Command) -> &mut Command {
    let parent = rustix::process::getpid();
    let prepare = move || {
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
        if rustix::process::getppid() == Some(parent) { Ok(()) } else { Err(rustix::io::Errno::SRCH.into()) }
    };
    // SAFETY: the closure makes only async-signal-safe calls.
    unsafe { command.pre_exec(prepare) }
}

static PIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

/// Runs before Rust's start-up code, which ignores SIGPIPE and so hides what the caller chose.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_PIPE: extern "C" fn() = {
    extern "C" fn note() {
        PIPE_WAS_IGNORED.store(is_ignored(libc::SIGPIPE), Ordering::Relaxed);
    }
    note
};

pub fn is_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: the call only fills `action`, for which zeroes are valid too.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Gives `command` the signal mask and the ignored signals that this process was started with.
/// Call it before changing either.
pub fn with_callers_signals(command: &mut Command) -> &mut Command {
    let mask = Signals::none().block();
    let ignored =
        [(libc::SIGPIPE, PIPE_WAS_IGNORED.load(Ordering::Relaxed)), (libc::SIGCHLD, is_ignored(libc::SIGCHLD))];
    let prepare = move || {
        for (signal, _) in ignored.iter().filter(|(_, ignored)| *ignored) {
            // SAFETY: no handler is installed.
            unsafe { libc::signal(*signal, libc::SIG_IGN) };
        }
        mask.set_mask();
        Ok(())
    };
    // SAFETY: the closure makes only async-signal-safe calls.
    unsafe { command.pre_exec(prepare) }
}

pub fn reset_signal(signal: i32) {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

pub fn send_signal(pid: Pid, signal: i32) {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(pid.as_raw_pid(), signal) };
}

/// Takes the signal's default action: the process ends, or stops until it is continued.
pub fn suffer_signal(signal: i32) {
    reset_signal(signal);
    send_signal(rustix::process::getpid(), signal);
    Signals::only(signal).change_mask(libc::SIG_UNBLOCK).set_mask();
}

#[derive(Clone, Copy)]
pub struct Signals(libc::sigset_t);

impl Signals {
    pub fn none() -> Self {
        // SAFETY: all zeroes is the empty set.
        Self(unsafe { std::mem::zeroed() })
    }

    pub fn all() -> Self {
        let mut set = Self::none();
        // SAFETY: the pointer is to a valid set.
        unsafe { libc::sigfillset(&mut set.0) };
        set
    }

    pub fn only(signal: i32) -> Self {
        Self::of([signal])
    }

    pub fn of(signals: impl IntoIterator<Item = i32>) -> Self {
        let mut set = Self::none();
        for signal in signals {
            // SAFETY: the pointer is to a valid set.
            unsafe { libc::sigaddset(&mut set.0, signal) };
        }
        set
    }

    /// Whether one of these signals, which must be blocked, has come. It stays pending.
    pub fn any_pending(&self) -> bool {
        let mut pending = Self::none();
        // SAFETY: all pointers are to valid sets.
        unsafe {
            libc::sigpending(&mut pending.0);
            (1..32).any(|signal| libc::sigismember(&pending.0, signal) == 1 && libc::sigismember(&self.0, signal) == 1)
        }
    }

    /// Returns the mask as it was.
    pub fn block(&self) -> Self {
        self.change_mask(libc::SIG_BLOCK)
    }

    pub fn set_mask(&self) {
        self.change_mask(libc::SIG_SETMASK);
    }

    fn change_mask(&self, how: i32) -> Self {
        let mut before = Self::none();
        // SAFETY: both pointers are to valid sets.
        unsafe { libc::pthread_sigmask(how, &self.0, &mut before.0) };
        before
    }

    /// Waits for one of these signals, which must be blocked.
    pub fn wait(&self) -> i32 {
        loop {
            // SAFETY: the set is valid, and no details are asked for.
            if let signal @ 1.. = unsafe { libc::sigwaitinfo(&self.0, std::ptr::null_mut()) } {
                return signal;
            }
        }
    }

    /// Takes one of these signals, if one is pending.
    pub fn take_pending(&self) -> bool {
        let now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the set and the time are valid, and no details are asked for.
        unsafe { libc::sigtimedwait(&self.0, std::ptr::null_mut(), &now) > 0 }
    }
}

/// A byte range, with both ends inside it, and `F_RDLCK`, `F_WRLCK` or `F_UNLCK`.
#[derive(Debug, Clone, Copy)]
pub struct RangeLock {
    pub start: u64,
    pub end: u64,
    pub kind: i32,
    pub pid: i32,
}

impl RangeLock {
    const TO_THE_END: u64 = i64::MAX as u64;

    /// Takes or releases the lock in the name of this open file, without waiting.
    pub fn set(self, file: impl AsFd) -> io::Result<()> {
        self.call(file, libc::F_OFD_SETLK).map(drop)
    }

    /// The lock that is in this one's way, or one of kind `F_UNLCK`.
    pub fn obstacle(self, file: impl AsFd) -> io::Result<Self> {
        let found = self.call(file, libc::F_OFD_GETLK)?;
        let end = if found.l_len == 0 { Self::TO_THE_END } else { (found.l_start + (found.l_len - 1)) as u64 };
        Ok(Self { start: found.l_start as u64, end, kind: found.l_type.into(), pid: found.l_pid })
    }

    fn call(self, file: impl AsFd, command: i32) -> io::Result<libc::flock> {
        // SAFETY: all zeroes is a valid `flock`.
        let mut lock: libc::flock = unsafe { std::mem::zeroed() };
        lock.l_type = self.kind as _;
        lock.l_start = self.start as _;
        lock.l_len = if self.end >= Self::TO_THE_END { 0 } else { (self.end.saturating_sub(self.start) + 1) as _ };
        // SAFETY: the descriptor is open, and both commands take a `flock`.
        checked(unsafe { libc::fcntl(file.as_fd().as_raw_fd(), command, &mut lock) })?;
        Ok(lock)
    }
}

/// Whether no other descriptor, of any process, has this file open. False too where the disk cannot tell.
pub fn is_only_opener(file: impl AsFd) -> bool {
    may_lease(file, libc::F_WRLCK)
}

/// Whether any process has this file open for writing. False where the disk cannot tell.
pub fn has_a_writer(file: impl AsFd) -> bool {
    !may_lease(&file, libc::F_RDLCK) && std::io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN)
}

fn may_lease(file: impl AsFd, kind: libc::c_int) -> bool {
    const F_SETSIG: libc::c_int = 10;
    let fd = file.as_fd().as_raw_fd();
    // SAFETY: these commands take a number and touch no memory.
    let set = |command, value: libc::c_int| unsafe { libc::fcntl(fd, command, value) } == 0;
    // An `open` meanwhile sends a signal, which must be one that does nothing.
    set(F_SETSIG, libc::SIGURG) && set(libc::F_SETLEASE, kind) && set(libc::F_SETLEASE, libc::F_UNLCK)
}
