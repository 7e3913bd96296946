use crate::audit::Event;
use crate::audit::checkouts::Checkouts;
use jiff::Timestamp;
use std::io;

/// One way to print events.
pub trait Format {
    /// Is given the events that the filter did not select too.
    fn event(&mut self, event: &Event, line: &str, selected: bool, checkouts: &Checkouts) -> io::Result<()>;
    /// Prints what it holds of the events before `cutoff`.
    fn flush(&mut self, cutoff: Timestamp) -> io::Result<()>;
}
