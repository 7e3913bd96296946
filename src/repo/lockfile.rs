//! Rewrites a shared git file under git's own lock.

use crate::sys::stat::stamp_of;
use crate::sys::{Errno, Stat, fail, files};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

/// Edits a copy of `file` at `draft`, and puts that in its place. Fails with `EBUSY` after `timeout`.
///
/// The finished draft itself becomes the lock, so the lock is held for three system calls. If the process
/// dies just then, `recover` can tell that the lock is its own.
pub fn rewrite(file: &Path, draft: &Path, timeout: Duration, edit: impl Fn(&Path) -> io::Result<()>) -> io::Result<()> {
    let file = &files::resolve(file);
    let deadline = Instant::now() + timeout;
    let lock = lock_of(file);
    loop {
        let before = stamp_of(file);
        let _ = fs::remove_file(draft);
        fs::copy(file, draft)?;
        edit(draft)?;
        fs::set_permissions(draft, fs::metadata(file)?.permissions())?;
        fs::File::open(draft)?.sync_data()?;
        match fs::hard_link(draft, &lock) {
            Ok(()) if stamp_of(file) == before => return fs::rename(&lock, file).and_then(|()| fs::remove_file(draft)),
            Ok(()) => fs::remove_file(&lock)?,
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                if Instant::now() >= deadline {
                    return fs::remove_file(draft).and(fail(Errno::BUSY));
                }
                std::thread::sleep(Duration::from_millis(10));
            }
            Err(error) => return Err(error),
        }
    }
}

/// Waits until `file` is not locked, or its lock has reached that age.
pub fn wait_out(file: &Path, age: Duration) {
    let lock = lock_of(&files::resolve(file));
    let deadline = Instant::now() + age;
    let is_young = |lock: Stat| lock.mtime.elapsed().is_ok_and(|since| since < age);
    while Stat::of_path(&lock).is_ok_and(is_young) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Removes the lock that an interrupted `rewrite` left.
pub fn recover(file: &Path, draft: &Path) {
    let lock = lock_of(&files::resolve(file));
    if let (Ok(ours), Ok(held)) = (Stat::of_path(draft), Stat::of_path(&lock))
        && ours.identity == held.identity
    {
        let _ = fs::remove_file(lock);
    }
    let _ = fs::remove_file(draft);
}

pub fn lock_of(file: &Path) -> PathBuf {
    file.with_added_extension("lock")
}
