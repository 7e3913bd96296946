//! System calls. `raw` holds all of the crate's unsafe code.

pub mod copy;
pub mod files;
#[cfg(test)]
pub mod fuzz;
pub mod kernel;
pub mod message;
pub mod namespace;
pub mod process;
#[allow(unsafe_code)]
pub mod raw;
pub mod spot;
pub mod stat;

pub use rustix::io::Errno;
pub use spot::Spot;
pub use stat::{Identity, Stat};

/// Tells whether `error` is that errno.
pub fn is(error: &std::io::Error, errno: Errno) -> bool {
    error.raw_os_error() == Some(errno.raw_os_error())
}

pub fn fail<T>(errno: Errno) -> std::io::Result<T> {
    Err(errno.into())
}
