//! The user at a terminal, as the fleet sees them.

use crate::cli::output;
use crate::error::Result;
use crate::fleet::User;
use crate::interrupt;
use crate::policy::settings::Hook;
use indicatif::{ProgressBar, ProgressFinish};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::any::Any;
use std::io::{self, IsTerminal};
use std::process::Stdio;
use std::time::Duration;

pub struct Terminal;

impl User for Terminal {
    fn note(&self, text: &str) {
        output::note(text);
    }

    fn warn(&self, text: &str) {
        output::warning(text);
    }

    fn busy(&self, what: &str) -> Box<dyn Any> {
        let spinner = ProgressBar::new_spinner().with_message(output::safe(what).into_owned());
        let spinner = spinner.with_finish(ProgressFinish::AndClear);
        if !spinner.is_hidden() {
            spinner.enable_steady_tick(Duration::from_millis(120));
        }
        Box::new(spinner)
    }

    fn approves(&self, hook: &Hook) -> bool {
        if !can_ask() {
            return false;
        }
        output::note(format!("the repository wants to run this as its {} hook:\n{}", hook.moment.name(), shown(hook)));
        confirms("Run it, now and from now on?")
    }

    /// Standard output stays for data.
    fn sink(&self) -> Result<Stdio> {
        Ok(io::stderr().into())
    }
}

pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub fn confirms(question: &str) -> bool {
    anstream::eprint!("{question} [y/N] ");
    // A read would be resumed after a Ctrl-C.
    let moment = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
    while !matches!(poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], Some(&moment)), Ok(1..)) {
        if interrupt::received().is_some() {
            return false;
        }
    }
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).is_ok() && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

/// A hook's text, with nothing in it that could hide a part.
pub fn shown(hook: &Hook) -> String {
    hook.command.trim_end_matches('\n').split('\n').map(output::safe).collect::<Vec<_>>().join("\n")
}
