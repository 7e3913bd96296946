//! The commands that show a worker's steps, and take them back.

mod list;
mod undo;
mod wording;

use super::{Context, Group, Reach};
use crate::error::Result;
use crate::fleet::Fleet;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    History(list::History),
    Undo(undo::Undo),
}

impl Group for Command {
    fn reach(&self) -> Reach {
        Reach::AsksTheGuard
    }

    fn run(self: Box<Self>, context: &Context) -> Result<u8> {
        let fleet = &Fleet::new(context.repo()?, &super::terminal::Terminal);
        match *self {
            Self::History(command) => command.run(fleet, context),
            Self::Undo(command) => command.run(fleet, context),
        }
    }
}
