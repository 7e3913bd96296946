//! Records steps.
//!
//! `origin` finds the command behind a process, and `tracker` gives each command a step. The `recorder` is told of each
//! change before and after it is made, and stores what the change would destroy. `seal` adds an ended step to the journal.

mod entries;
mod keep;
mod links;
mod moves;
mod origin;
mod own;
mod recorder;
mod recover;
mod seal;
mod skipped;
mod tracker;
mod wording;

pub use keep::ContentLoss;
pub use origin::is_agents_name;
pub use own::OwnStep;
#[cfg(test)]
pub use recorder::{Recorder, Recording};
pub use recover::{recover, running_steps};
#[cfg(test)]
pub use seal::seal;
pub use tracker::{Author, StepTracker, StepVisit};
pub use wording::command_line;
