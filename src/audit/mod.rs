//! The write log.

pub mod checkouts;
mod event;
pub mod filter;
pub mod fold;
mod location;
pub mod moment;
mod parse;
pub mod reader;
pub mod scan;
pub mod summary;
mod writer;

pub use event::{Event, Op, Pushed, in_milliseconds};
pub use location::log_dir;
pub use writer::{Writer, open_log, record_own_write};

use location::{ESCAPES, ROUTINE, ROUTINE_OLD};
