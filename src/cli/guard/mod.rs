//! The commands that start, enter and end a guard, and reach what it keeps.

mod in_main;
mod mount;
pub mod options;
mod private;
mod progress;
mod restore;
pub mod run;
pub mod shim;
mod unmount;

use super::naming::{ForWorker, Wrapping, take_leading_name};
use super::{CANNOT_GUARD, Context, Group, Reach};
use crate::error::Result;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    Run(Wrapping<run::Run>),
    Shim(shim::Shim),
    Mount(ForWorker<mount::Mount>),
    Unmount(ForWorker<unmount::Unmount>),
    Private(ForWorker<private::Private>),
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

    fn find_its_worker(&mut self, context: &Context) {
        if let Self::Run(wrapping) = self
            && wrapping.worker.is_none()
        {
            wrapping.worker = take_leading_name(&mut wrapping.command.command, context);
        }
    }

    fn runs_on_the_host(&self, context: &Context) -> bool {
        match self {
            Self::Run(named) => named.worker.is_some() || context.is_in_a_worktree(),
            Self::Mount(named) => named.who.name().is_some() || context.is_in_a_worktree(),
            Self::Unmount(named) => named.who.name().is_some() || context.is_in_a_worktree(),
            _ => false,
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
            Self::Run(named) => named.run(context, run::Run::run),
            Self::Shim(command) => command.run(context),
            Self::Mount(named) => named.run(context, mount::Mount::run),
            Self::Unmount(named) => named.run(context, unmount::Unmount::run),
            Self::Private(named) => named.run(context, private::Private::run),
            Self::Restore(command) => command.run(context),
        }
    }
}
