//! What the dispatcher needs of a command.

use super::context::{Context, Reach};
use crate::error::Result;

/// The status of a command that runs another, when treeguard itself fails.
pub const CANNOT_GUARD: u8 = 125;

/// What each group of commands provides.
pub trait Group {
    /// What the command does when a worker starts it inside a guard.
    fn reach(&self) -> Reach;
    /// Called first, for a command whose first word may be a worker's name.
    fn find_its_worker(&mut self, _: &Context) {}

    /// Whether, in a guard of the main checkout, it runs outside as if the person had typed it.
    fn runs_on_the_host(&self, _: &Context) -> bool {
        false
    }

    /// The exit status when it fails, other than by a refusal.
    fn failure(&self) -> u8 {
        2
    }
    /// Returns the exit status.
    fn run(self: Box<Self>, context: &Context) -> Result<u8>;
}
