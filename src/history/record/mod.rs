//! Records steps. `origin` finds the command behind a process, and `tracker` gives each command a `Draft` and seals it.

mod caches;
mod draft;
mod journal;
mod keep;
mod links;
mod origin;
mod recover;
mod seal;
mod tracker;
mod wording;

pub use draft::Draft;
pub use journal::latest_step;
pub use keep::Threat;
pub(super) use keep::{copy_start, set_time};
pub use origin::is_agents_name;
pub use recover::{all_steps, recover};
pub use seal::seal;
pub use tracker::{Author, Tracker, Visit};
pub use wording::command_line;
