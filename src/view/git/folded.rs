//! Shows many private remote refs as lines of `packed-refs`, and not as files.
//!
//! Git opens every loose ref whenever it lists them, which costs several requests each. In the layer they stay files.

use super::private_refs::PrivateRefs;
use crate::repo::packed::PackedRefs;
use crate::repo::refs::Refs;
use crate::repo::{ObjectId, RefName};
use crate::view::layer::Layer;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

/// Fewer loose refs than this are not worth a new `packed-refs`.
const FEWEST: usize = 32;

pub type Values = Arc<BTreeMap<RefName, ObjectId>>;

pub struct FoldedRefs {
    layer: Arc<Layer>,
    shared: Arc<Refs>,
    private: Arc<PrivateRefs>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// A ref stays here when its file shows again, since a reader may have missed that file.
    values: Values,
    hidden: FxHashSet<RefName>,
    /// The shared file against which they were last checked.
    checked: Arc<PackedRefs>,
}

impl FoldedRefs {
    pub fn new(layer: Arc<Layer>, shared: Arc<Refs>, private: Arc<PrivateRefs>) -> Self {
        Self { layer, shared, private, state: Mutex::default() }
    }

    pub fn hides(&self, name: &RefName) -> bool {
        self.state.lock().hidden.contains(name)
    }

    /// Called before a ref is locked or changed.
    pub fn unfold(&self, name: &RefName) {
        self.state.lock().hidden.remove(name);
    }

    /// Called when the layer's files may have been deleted.
    pub fn forget(&self) {
        *self.state.lock() = State::default();
    }

    /// What to add to this shared file. A ref that is superseded by a loose one needs no check: that shows over it.
    pub fn over(&self, shared: &Arc<PackedRefs>) -> io::Result<Values> {
        let mut state = self.state.lock();
        if !Arc::ptr_eq(&state.checked, shared) {
            let mut superseded = FxHashSet::default();
            for name in state.values.keys() {
                superseded.extend(self.private.is_superseded(name)?.then(|| name.clone()));
            }
            state.drop_where(|name| superseded.contains(name));
            state.checked = shared.clone();
        }
        Ok(state.values.clone())
    }

    /// Called before git lists the remote refs.
    pub fn fold(&self) -> io::Result<()> {
        let mut state = self.state.lock();
        state.drop_where(|name| !self.layer.remotes.contains(name.as_bytes()));
        let names = self.layer.remotes.keys_starting(b"").into_iter().map(RefName::new);
        let mut found = Vec::new();
        for name in names.filter(|name| !state.hidden.contains(name)) {
            if let Some(id) = self.private.settled_value(&name)?.filter(|_| !self.shared.is_loose(&name)) {
                found.push((name, id));
            }
        }
        if found.len() >= FEWEST {
            state.hidden.extend(found.iter().map(|(name, _)| name.clone()));
            Arc::make_mut(&mut state.values).extend(found);
        }
        Ok(())
    }
}

impl State {
    fn drop_where(&mut self, is_gone: impl Fn(&RefName) -> bool) {
        if self.values.keys().any(&is_gone) {
            Arc::make_mut(&mut self.values).retain(|name, _| !is_gone(name));
            self.hidden.retain(|name| !is_gone(name));
        }
    }
}
