//! The one door to the real files.
//!
//! The overlay hands out only paths that cannot be written. `Door` asks the policy about a change and gives a `Permit`.
//! Applying that is the only way to change what a path shows, and logs the event. The guard's own records need no
//! permit: the layer's journals, the anchors, and the settings that it publishes.

mod admission;
mod historian;
mod judge;
mod permit;
mod push;
mod recorder;

pub use admission::Door;
pub use historian::Historian;
pub use judge::{Attempt, Judge};
pub use permit::{Access, Effect, NewFile, WritePermit};
pub use recorder::{Caller, Recorder};
