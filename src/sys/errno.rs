//! Errors of system calls.

pub use rustix::io::Errno;
use std::io;

/// Tells whether `error` is that errno.
pub fn is(error: &io::Error, errno: Errno) -> bool {
    error.raw_os_error() == Some(errno.raw_os_error())
}

pub fn fail<T>(errno: Errno) -> io::Result<T> {
    Err(errno.into())
}

/// Turns each way of saying "no such file" into `None`. A symlink on the way counts as one.
pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if [Errno::NOENT, Errno::NOTDIR, Errno::LOOP].iter().any(|&errno| is(&error, errno)) => Ok(None),
        Err(error) => Err(error),
    }
}
