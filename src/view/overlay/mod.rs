//! What each path of the view shows. Nothing here changes a file.

mod areas;
pub mod caching;
mod lookup;
mod main_checkout;
mod router;

pub use areas::AreaMap;
pub use lookup::Overlay;
pub use main_checkout::MainCheckout;
pub use router::Router;
