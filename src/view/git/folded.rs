//! Shows many loose remote refs, private or shared, as lines of `packed-refs`. On disk they stay files.
//!
//! Git opens every loose ref whenever it lists them, which costs several requests each. Before it believes
//! `packed-refs` it always looks for the loose file, or lists the folder, and that is when a line is checked.

use super::private_refs::PrivateRefs;
use crate::repo::packed::PackedRefs;
use crate::repo::refs::Refs;
use crate::repo::{ObjectId, RefName};
use crate::view::layer::Layer;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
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
    values: Values,
    sources: FxHashMap<RefName, Source>,
    /// The shared `packed-refs` against which the private ones were last checked.
    checked: Arc<PackedRefs>,
}

#[derive(Clone, Copy)]
struct Source {
    /// That of the shared loose file when the value was taken; 0 if there was none.
    stamp: u64,
    is_private: bool,
    /// A line stays when its file shows again, since a reader may have missed that file.
    hides_file: bool,
}

impl FoldedRefs {
    pub fn new(layer: Arc<Layer>, shared: Arc<Refs>, private: Arc<PrivateRefs>) -> Self {
        Self { layer, shared, private, state: Mutex::default() }
    }

    /// Whether a ref's loose file is not to show. A line that is out of date goes.
    pub fn hides(&self, name: &RefName) -> bool {
        let mut state = self.state.lock();
        let Some(&source) = state.sources.get(name) else { return false };
        let is_current = self.is_current(name, source);
        if !is_current {
            state.remove(name);
        }
        is_current && source.hides_file
    }

    fn is_current(&self, name: &RefName, source: Source) -> bool {
        self.shared.loose_stamp(name) == source.stamp
            && (!source.is_private || self.layer.remotes.contains(name.as_bytes()))
    }

    /// Called before a ref is locked or changed.
    pub fn unfold(&self, name: &RefName) {
        if let Some(source) = self.state.lock().sources.get_mut(name) {
            source.hides_file = false;
        }
    }

    /// Called when the layer's files may have been deleted.
    pub fn forget(&self) {
        *self.state.lock() = State::default();
    }

    /// What to add to this shared file.
    pub fn over(&self, shared: &Arc<PackedRefs>) -> io::Result<Values> {
        let mut state = self.state.lock();
        if !Arc::ptr_eq(&state.checked, shared) {
            for name in state.values.clone().keys() {
                if state.sources.get(name).is_some_and(|source| source.is_private)
                    && self.private.is_superseded(name)?
                {
                    state.remove(name);
                }
            }
            state.checked = shared.clone();
        }
        Ok(state.values.clone())
    }

    /// Called before the remote refs are listed.
    pub fn fold(&self) -> io::Result<()> {
        let mut state = self.state.lock();
        let outdated = state.sources.iter().filter(|(name, source)| !self.is_current(name, **source));
        for name in &Vec::from_iter(outdated.map(|(name, _)| name.clone())) {
            state.remove(name);
        }

        let mut loose = BTreeSet::from_iter(self.shared.loose_in(&RefName::new("refs/remotes"))?);
        loose.extend(self.layer.remotes.keys_starting(b"").into_iter().map(RefName::new));
        loose.retain(|name| !state.sources.get(name).is_some_and(|source| source.hides_file));
        if loose.len() < FEWEST {
            return Ok(());
        }
        for name in loose {
            if let Some((id, source)) = self.take(&name)? {
                Arc::make_mut(&mut state.values).insert(name.clone(), id);
                state.sources.insert(name, source);
            }
        }
        Ok(())
    }

    /// `None` for a ref that is locked, deleted or symbolic, or that the worker writes for real.
    fn take(&self, name: &RefName) -> io::Result<Option<(ObjectId, Source)>> {
        let stamp = self.shared.loose_stamp(name);
        let is_private = self.layer.remotes.contains(name.as_bytes()) && !self.private.is_superseded(name)?;
        if self.private.is_locked(name) || self.private.is_real_remote(name)? || !(is_private || stamp != 0) {
            return Ok(None);
        }
        let text = if is_private {
            self.layer.git.join(name.as_path()).read().unwrap_or_default()
        } else {
            self.shared.value(name)?
        };
        Ok(ObjectId::parse(text.trim_ascii()).map(|id| (id, Source { stamp, is_private, hides_file: true })))
    }
}

impl State {
    fn remove(&mut self, name: &RefName) {
        self.sources.remove(name);
        Arc::make_mut(&mut self.values).remove(name);
    }
}
