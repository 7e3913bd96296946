//! The tools that need care, each with a row in `rows`.
//!
//! A server runs its clients' work in the view of the place where it started. One outside would write past the guard,
//! and one inside would give other people this worker's files. So each guard gets its own, or none.

mod rows;
mod site;
mod ssh;
mod stores;
mod workaround;

pub use site::{Site, arguments_of, has_any};
pub use workaround::Workarounds;

use std::ffi::OsStr;
use std::path::PathBuf;
use workaround::Workaround;

struct Row {
    name: &'static str,
    /// For each command. It is asked outside the guard, and must be quick.
    workarounds: fn(&Site) -> Vec<Workaround>,
    /// The name of a file that holds its server's address. A worker sees only one that it has made.
    address_file: Option<&'static str>,
    /// For each new guard: files to cover with copies that belong to the user.
    own_copies: fn() -> Vec<PathBuf>,
}

impl Row {
    const fn new(name: &'static str, workarounds: fn(&Site) -> Vec<Workaround>) -> Self {
        Self { name, workarounds, address_file: None, own_copies: Vec::new }
    }
}

/// The rows in force. `TREEGUARD_SKIP_TOOLS` lists those that are not, with commas.
fn rows() -> impl Iterator<Item = &'static Row> {
    let skipped = std::env::var("TREEGUARD_SKIP_TOOLS").unwrap_or_default();
    rows::ROWS.iter().filter(move |row| !skipped.split(',').any(|name| name.trim().eq_ignore_ascii_case(row.name)))
}

pub fn workarounds(site: &Site) -> Workarounds {
    Workarounds(
        rows().flat_map(|row| (row.workarounds)(site).into_iter().map(|workaround| (row.name, workaround))).collect(),
    )
}

pub fn files_to_cover() -> Vec<PathBuf> {
    rows().flat_map(|row| (row.own_copies)()).collect()
}

pub fn is_an_address_file(name: &OsStr) -> bool {
    static NAMES: std::sync::LazyLock<Vec<&str>> =
        std::sync::LazyLock::new(|| rows().filter_map(|row| row.address_file).collect());
    NAMES.iter().any(|known| name == *known)
}

#[test]
fn every_row_is_in_the_manual_and_no_address_is_inherited() {
    for row in rows::ROWS {
        assert!(include_str!("../../../docs/agents.md").contains(&format!("| `{}` |", row.name)), "{}", row.name);
        assert!(row.address_file.is_none_or(|name| crate::inherit::is_build_state(name.as_ref())), "{}", row.name);
    }
}
