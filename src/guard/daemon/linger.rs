//! A guard whose last process has left lingers for a while, so that the next command finds the kernel's caches warm.
//! To everyone else it has ended, and it serves only a command that would have started just such a guard.

use crate::error::{Error, Result};
use crate::guard::protocol::Request;
use crate::sys::process;
use std::ffi::OsString;
use std::time::{Duration, Instant};

/// Longer than an agent usually thinks between two commands.
const USUAL_SECONDS: u16 = 30;
const VARIABLE: &str = "TREEGUARD_LINGER";

pub fn length() -> Result<Duration> {
    let parse = |text: OsString| {
        text.to_str().and_then(|text| text.trim().parse().ok()).ok_or_else(|| {
            Error::new(format!("{VARIABLE} is {text:?}, which is no number of seconds")).hint("use 0 to 65535")
        })
    };
    process::variable(VARIABLE).map_or(Ok(USUAL_SECONDS), parse).map(|seconds| Duration::from_secs(seconds.into()))
}

/// What a new guard would have to come to as well.
#[derive(PartialEq, Eq)]
pub struct Shape {
    pub fingerprint: u64,
    pub mounts: u64,
    pub private: Vec<OsString>,
    pub warnings: Vec<String>,
}

pub struct Lingering(Instant);

#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    Stay,
    /// If its shape is still right for a command in this fingerprint.
    Resume(u64),
    Retire,
}

impl Lingering {
    pub fn from_now(length: Duration) -> Self {
        Self(Instant::now() + length)
    }

    pub fn time_left(&self) -> Duration {
        self.0.saturating_duration_since(Instant::now())
    }

    /// Whoever wants a change, and is told that no guard runs, goes on to take the layer's lock.
    pub fn next(&self, request: Option<&Request>) -> Next {
        match request {
            _ if self.time_left().is_zero() => Next::Retire,
            Some(Request::Join(join)) => join.fingerprint.map_or(Next::Retire, Next::Resume),
            None | Some(Request::Info | Request::Settle(_) | Request::CatchUp) => Next::Stay,
            _ => Next::Retire,
        }
    }
}

#[test]
fn only_questions_leave_a_guard_lingering_and_only_for_a_while() {
    let fresh = Lingering::from_now(Duration::from_secs(600));
    let over = Lingering::from_now(Duration::ZERO);
    for request in [None, Some(&Request::Info), Some(&Request::Settle(Vec::new()))] {
        assert_eq!([fresh.next(request), over.next(request)], [Next::Stay, Next::Retire]);
    }
    for request in [Request::Reload, Request::Unmount { force: false }, Request::Join(Default::default())] {
        assert_eq!(fresh.next(Some(&request)), Next::Retire);
    }
}
