//! The commands that start, enter and end a workspace, and reach what it keeps.

mod mount;
pub mod options;
mod private;
mod progress;
mod restore;
pub mod run;
pub mod shim;
mod unmount;

use super::{CANNOT_GUARD, Context, Group, Reach};
use crate::error::Result;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    Run(run::Run),
    Shim(shim::Shim),
    Mount(mount::Mount),
    Unmount(unmount::Unmount),
    Private(private::Private),
    Restore(restore::Restore),
}

impl Group for Command {
    fn reach(&self) -> Reach {
        match self {
            Self::Run(_) | Self::Shim(_) => Reach::Here,
            Self::Mount(_) | Self::Unmount(_) => Reach::Outside,
            Self::Private(_) | Self::Restore(_) => Reach::AsksTheGuard,
        }
    }

    fn failure(&self) -> u8 {
        match self {
            Self::Run(_) | Self::Shim(_) | Self::Mount(_) => CANNOT_GUARD,
            Self::Unmount(_) | Self::Private(_) | Self::Restore(_) => 2,
        }
    }

    fn run(self: Box<Self>, context: &Context) -> Result<u8> {
        match *self {
            Self::Run(command) => command.run(context),
            Self::Shim(command) => command.run(context),
            Self::Mount(command) => command.run(context),
            Self::Unmount(command) => command.run(context),
            Self::Private(command) => command.run(context),
            Self::Restore(command) => command.run(context),
        }
    }
}
