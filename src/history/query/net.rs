//! What some steps come to, taken together.

use crate::history::state::{Key, PathState};
use crate::history::step::Step;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// For each key at or beneath `paths`, its state before the first of the steps' changes and after the last.
pub fn net_changes<'a>(steps: &[&'a Step], paths: &[PathBuf]) -> BTreeMap<&'a Key, [&'a PathState; 2]> {
    let mut net = BTreeMap::new();
    for (_, change) in Step::in_order(steps.iter().copied()) {
        if !change.same && change.moved_from.is_none() && change.lies_in(paths) {
            net.entry(&change.key).or_insert([&change.before; 2])[1] = &change.after;
        }
    }
    net.retain(|_, [before, after]| !(before.looks_like(after) && before.content() == after.content()));
    net
}
