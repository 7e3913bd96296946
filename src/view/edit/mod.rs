//! Makes the worker's changes, by path. Each gets a permit from access control, and leaves its `Located` as the path then is.

mod attributes;
mod copy_up;
mod editor;
mod hard_links;
mod rename;
mod whiteouts;

pub use attributes::Attributes;
pub use copy_up::CopyUp;
pub use editor::{Editor, NewEntry, Removal};
pub use hard_links::HardLinks;
pub use rename::Renamer;
pub use whiteouts::Whiteouts;
