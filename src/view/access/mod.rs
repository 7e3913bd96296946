//! The one way to change a real file for a worker.
//!
//! The overlay hands out only paths that cannot be written. A change goes through these files, in this order:
//!
//! 1. `admission` has the `evaluator` put it to the policy. It logs a blocked change, and else gives a `Permit`.
//! 2. `history_hooks` tells the history of it beforehand, which stores what it would destroy.
//! 3. Applying the `permit` lends the `WriteToken` that makes a path writable.
//! 4. `hooks` then logs the event, unless it is git's mere bookkeeping, and tells git's records.
//! 5. Dropping the `PendingChange` tells the history what became of the path.
//!
//! Shared refs are rewritten under a permit, but without its token.
//! The guard's own records need no permit: the layer's journals, the anchors, and the settings that it publishes. Nor does
//! `undo`, which works on the real disk and logs its own events.

mod admission;
mod evaluator;
mod history_hooks;
mod hooks;
mod permit;
mod push;

pub use admission::AccessControl;
pub use evaluator::{Attempt, PolicyEvaluator};
pub use history_hooks::HistoryHooks;
pub use hooks::{Caller, ChangeHooks};
pub use permit::{NewFile, OpenEffect, WritePermit, WriteToken};
