//! The commands of a worker's life.

mod approve;
mod attach;
mod clean;
mod diff;
mod launch;
mod mcp;
mod merge;
mod new;
mod remove;
mod status;
mod stop;
mod sync;
mod trial;

use super::naming::{Wrapping, take_leading_name};
use super::{CANNOT_GUARD, Context, Group, Reach};
use crate::error::Result;
use crate::fleet::{self, Fleet};
use crate::interrupt;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    New(new::New),
    Attach(attach::Attach),
    #[command(aliases = ["list", "ls"])]
    Status(status::Status),
    Diff(diff::Diff),
    Try(Wrapping<trial::Try>),
    Sync(sync::Sync),
    Merge(merge::Merge),
    Stop(stop::Stop),
    Remove(remove::Remove),
    Clean(clean::Clean),
    Approve(approve::Approve),
    Mcp(mcp::Mcp),
    #[command(name = fleet::launch::COMMAND, hide = true)]
    Handover(launch::Handover),
}

impl Group for Command {
    fn reach(&self) -> Reach {
        match self {
            Self::Status(_) | Self::Diff(_) | Self::Mcp(_) => Reach::AsksTheGuard,
            Self::Try(_) => Reach::RunsBeside,
            Self::Handover(_) => Reach::Here,
            _ => Reach::Outside,
        }
    }

    fn find_its_worker(&mut self, context: &Context) {
        if let Self::Try(wrapping) = self
            && wrapping.worker.is_none()
        {
            wrapping.worker = take_leading_name(&mut wrapping.command.command, context);
        }
    }

    /// No agent approves a hook.
    fn runs_on_the_host(&self, _: &Context) -> bool {
        !matches!(self, Self::Status(_) | Self::Diff(_) | Self::Approve(_) | Self::Handover(_))
    }

    fn failure(&self) -> u8 {
        match self {
            Self::New(command) if command.launch.is_wanted() => CANNOT_GUARD,
            Self::Attach(_) | Self::Try(_) => CANNOT_GUARD,
            _ => 2,
        }
    }

    fn run(self: Box<Self>, context: &Context) -> Result<u8> {
        if matches!(self.reach(), Reach::Outside | Reach::RunsBeside) {
            interrupt::defer()?;
        }
        let fleet = &Fleet::new(context.repo()?, &super::terminal::Terminal);
        let result = match *self {
            Self::New(command) => command.run(fleet, context),
            Self::Attach(command) => command.run(fleet, context),
            Self::Status(command) => command.run(fleet, context),
            Self::Diff(command) => command.run(fleet, context),
            Self::Try(named) => named.run(context, |command, context| command.run(fleet, &context.entered())),
            Self::Stop(command) => command.run(fleet, context),
            Self::Sync(command) => command.run(fleet, context),
            Self::Merge(command) => command.run(fleet, context),
            Self::Remove(command) => command.run(fleet, context),
            Self::Clean(command) => command.run(fleet),
            Self::Approve(command) => command.run(fleet),
            Self::Mcp(command) => command.run(fleet, context),
            Self::Handover(command) => command.run(),
        };
        interrupt::honour();
        result
    }
}
