//! The commands that tell who wrote what.

mod log;
mod scan;
mod watch;
mod why;

use super::{Context, Group, Reach};
use crate::error::Result;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    Log(log::Log),
    Why(why::Why),
    Scan(scan::Scan),
    Watch(watch::Watch),
}

impl Group for Command {
    fn reach(&self) -> Reach {
        match self {
            Self::Scan(command) => command.reach(),
            _ => Reach::AsksTheGuard,
        }
    }

    fn run(self: Box<Self>, context: &Context) -> Result<u8> {
        match *self {
            Self::Log(command) => command.run(context),
            Self::Why(command) => command.run(context),
            Self::Scan(command) => command.run(context),
            Self::Watch(command) => command.run(context),
        }
    }
}
