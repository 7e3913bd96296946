//! The guard's child that lives in the mount namespace and makes its mounts.
//!
//! The guard stays outside, so no path that it opens can lead to its own filesystem. The mount helper also aborts
//! the connection when the guard dies: a thread caught in a kernel notification would else hang for good.

use super::crash_cleanup::CrashCleanup;
use super::limits::refused;
use super::protocol::SOCKET;
use super::{push_hooks, stranded};
use crate::error::{Context, Error, Result};
use crate::repo::Worktree;
use crate::sys::files::{self, any_path};
use crate::sys::raw::{self, Signals};
use crate::sys::{Stat, message, namespace};
use parking_lot::Mutex;
use rustix::mount::{self, MountFlags, UnmountFlags};
use rustix::process::{self, Pid, Signal};
use serde::{Deserialize, Serialize};
use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The type of a guard's mounts. Their source is its *stage*: a small folder, outside the repository, that exists
/// only in the namespace, and holds what must be mounted before it is bound to its place.
pub const FILESYSTEM: &str = "fuse.treeguard";
/// Where, in the stage, the whole filesystem is mounted.
pub const WHOLE: &str = "fuse";
/// An empty file in the stage of a guard of the main checkout.
pub const MARK_OF_MAIN: &str = "guards-main";

#[derive(Debug, Serialize, Deserialize)]
pub enum Step {
    /// Makes the namespace, its stage and the FUSE mount. The reply has the device, then the namespaces.
    Begin(#[serde(with = "any_path")] PathBuf, Worktree),
    /// A mount point in the stage is made first.
    Bind(#[serde(with = "any_path")] PathBuf, #[serde(with = "any_path")] PathBuf),
    ReadOnly(#[serde(with = "any_path")] PathBuf),
    /// Starts looking at each file of a checkout that git does not ignore.
    Walk(#[serde(with = "any_path")] PathBuf),
    /// Starts the thread that repeats outside changes for watchers. The reply has the socket to it.
    Echo,
    /// Covers a file with a copy that belongs to the user.
    OwnCopy(#[serde(with = "any_path")] PathBuf),
    /// Names the worktree in which to clear up if the guard dies, and the device of the FUSE mounts.
    AnswerFor(Worktree, u64),
    /// The guard has released the git locks itself.
    LocksReleased,
    /// Nothing is inside any more, so the helper ends with no clearing up.
    Dismiss,
}

pub struct MountHelper {
    pid: Pid,
    socket: Mutex<UnixStream>,
}

impl MountHelper {
    /// Call it from the main thread, before any other exists, and before opening anything.
    pub fn start() -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        if let Some(pid) = raw::fork()? {
            return Ok(Self { pid, socket: Mutex::new(socket) });
        }
        drop(socket);
        let _ = help(&theirs);
        std::process::exit(0)
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    pub fn run(&self, step: &Step) -> Result<Vec<OwnedFd>> {
        let socket = self.socket.lock();
        let reply = message::send(&socket, step, &[]).and_then(|()| message::receive::<Result<()>>(&socket));
        let (done, fds) = reply.context("the guard's mounting process has ended")?;
        done?;
        Ok(fds)
    }
}

fn help(guard: &UnixStream) -> io::Result<()> {
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::thread::set_name(stranded::HELPER_NAME)?;
    Signals::all().block();
    process::set_parent_process_death_signal(Some(Signal::USR1))?;
    let cleanup = Arc::new(CrashCleanup::prepare()?);
    match obey(guard, &cleanup) {
        Ok(()) => Ok(()),
        Err(_) => cleanup.run(),
    }
}

/// Returns when it is dismissed, and fails when the guard has gone.
fn obey(guard: &UnixStream, cleanup: &Arc<CrashCleanup>) -> io::Result<()> {
    let mut stage = PathBuf::new();
    loop {
        let done = match message::receive(guard)?.0 {
            Step::Dismiss => return Ok(()),
            Step::AnswerFor(worktree, device) => {
                cleanup.answer_for(worktree, device);
                Ok(Vec::new())
            }
            Step::LocksReleased => {
                cleanup.note_locks_released();
                Ok(Vec::new())
            }
            Step::Begin(path, worktree) => {
                stage = path;
                begin(&stage, &worktree, cleanup.clone())
            }
            Step::Bind(from, to) => {
                bind(&from, &to, &stage).context(format_args!("cannot mount over {}", to.display()))
            }
            Step::ReadOnly(path) => namespace::make_read_only(&path)
                .map(|()| Vec::new())
                .context(format_args!("cannot make {} read-only", path.display())),
            Step::Walk(top) => std::thread::Builder::new()
                .spawn(move || super::warm::walk(&top))
                .map(|_| Vec::new())
                .context("cannot start a thread"),
            Step::Echo => start_replay(stage.join(WHOLE)).context("cannot start a thread"),
            Step::OwnCopy(path) => own_copy(&path, &stage).context(format_args!("cannot cover {}", path.display())),
        };
        let fds: Vec<_> = done.iter().flatten().map(AsFd::as_fd).collect();
        message::send(guard, &done.as_ref().map(drop), &fds)?;
    }
}

fn begin(stage: &Path, worktree: &Worktree, cleanup: Arc<CrashCleanup>) -> Result<Vec<OwnedFd>> {
    namespace::new_mount().map_err(|cause| refused("cannot make a mount namespace", cause))?;
    let device = open_device()?;
    let whole = stage.join(WHOLE);
    mount::mount(stranded::mark(worktree), stage, "tmpfs", MountFlags::NOSUID, c"mode=0755,size=16m")
        .map_err(|cause| refused("cannot mount", cause.into()))?;
    fs::create_dir(&whole).and_then(|()| File::create(stage.join(SOCKET))).context("cannot fill the guard's folder")?;
    push_hooks::install(stage).context("cannot fill the guard's folder")?;
    if worktree.is_main() {
        File::create(stage.join(MARK_OF_MAIN)).context("cannot fill the guard's folder")?;
    }
    mount_fuse(&device, stage, &whole, FILESYSTEM)?;
    std::thread::spawn(move || {
        Signals::only(libc::SIGUSR1).wait();
        let _ = mount::unmount(&whole, UnmountFlags::FORCE | UnmountFlags::DETACH);
        cleanup.run()
    });
    // A kernel may be built without user namespaces.
    let kinds: &[&str] = if Path::new("/proc/self/ns/user").exists() { &["mnt", "user"] } else { &["mnt"] };
    let namespaces =
        kinds.iter().map(|kind| File::open(format!("/proc/self/ns/{kind}")).context("cannot open the namespace"));
    [Ok(device)].into_iter().chain(namespaces).map(|file| file.map(Into::into)).collect()
}

pub fn open_device() -> Result<File> {
    File::options().read(true).write(true).open("/dev/fuse").map_err(|cause| {
        let cure = match cause.kind() {
            io::ErrorKind::PermissionDenied
                if Stat::of_path("/dev/fuse".as_ref()).is_ok_and(|found| found.mode & 0o006 != 0o006) =>
            {
                "give it its usual mode, as root: `chmod 666 /dev/fuse`"
            }
            _ => "load the module, as root: `modprobe fuse`; start a container with `--device /dev/fuse`",
        };
        Error::new("cannot open /dev/fuse").because(cause).hint(cure)
    })
}

pub fn mount_fuse(device: &File, source: &Path, at: &Path, kind: &str) -> Result<()> {
    let (uid, gid) = *namespace::OWN_IDS;
    // What root starts inside may change its user.
    let (others, flags) =
        if uid == 0 { (",allow_other", MountFlags::empty()) } else { ("", MountFlags::NOSUID | MountFlags::NODEV) };
    let data =
        format!("fd={},rootmode=40000,user_id={uid},group_id={gid},default_permissions{others}", device.as_raw_fd());
    let data = CString::new(data).context("cannot mount")?;
    mount::mount(source, at, kind, flags, data.as_c_str())
        .map_err(|cause| refused("cannot mount the FUSE filesystem", cause.into()))
}

fn bind(from: &Path, to: &Path, stage: &Path) -> io::Result<Vec<OwnedFd>> {
    if to.starts_with(stage) && !to.exists() {
        fs::create_dir_all(to)?;
    }
    mount::mount_bind_recursive(from, to)?;
    // Until its first `stat`, the kernel knows neither the owner nor the real inode number of a mount's top.
    Stat::of_path(to).map(|_| Vec::new())
}

fn start_replay(whole: PathBuf) -> io::Result<Vec<OwnedFd>> {
    let (socket, theirs) = UnixStream::pair()?;
    std::thread::Builder::new()
        .name("echo".into())
        .spawn(move || crate::view::replay_helper::serve(&whole, &socket))?;
    Ok(vec![theirs.into()])
}

fn own_copy(path: &Path, stage: &Path) -> io::Result<Vec<OwnedFd>> {
    let copy = stage.join(format!("copy-{}", files::hashed_name(files::bytes(path))));
    files::replace(&copy, &files::read_limited(path, 1 << 20)?, 0o444)?;
    mount::mount_bind(&copy, path)?;
    namespace::make_read_only(path)?;
    Ok(Vec::new())
}
