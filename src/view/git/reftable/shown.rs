//! The stack that the worker sees. It changes nothing on disk.

use super::holds::HeldStacks;
use super::private::{AllPrivate, PrivateRef, PrivateStore};
use crate::repo::RefName;
use crate::repo::refs::Refs;
use crate::repo::reftable::{Records, RefRecord, Stack, Table, encode};
use crate::sys::{ReadPath, Stat, files};
use crate::view::layer::Layer;
use parking_lot::Mutex;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::sync::Arc;

/// A git process may still be opening the tables of an earlier stack.
const MOST_KEPT: usize = 4;

pub struct Snapshot {
    pub shared: Arc<Stack>,
    private: Arc<AllPrivate>,
    /// The stack that its remote refs are from. During a fetch that may be an older one.
    remotes: Arc<Stack>,
    /// The shared tables, and the one on top.
    pub stack: Stack,
    pub list: ReadPath,
}

pub struct StackView {
    layer: Arc<Layer>,
    shared: Arc<Refs>,
    private: Arc<PrivateStore>,
    pub holds: HeldStacks<Snapshot>,
    /// The newest first.
    recent: Mutex<VecDeque<Arc<Snapshot>>>,
}

impl StackView {
    pub fn new(layer: Arc<Layer>, shared: Arc<Refs>, private: Arc<PrivateStore>) -> Self {
        Self { layer, shared, private, holds: HeldStacks::default(), recent: Mutex::default() }
    }

    pub fn current(&self) -> io::Result<Arc<Snapshot>> {
        if let Some(held) = self.holds.for_lock() {
            return Ok(held);
        }
        let mut recent = self.recent.lock();
        let shared = self.shared.stack()?;
        let private = self.private.all()?;
        let remotes = self.holds.for_fetch().map_or_else(|| shared.clone(), |held| held.remotes.clone());
        let is_current = |it: &&Arc<Snapshot>| {
            Arc::ptr_eq(&it.shared, &shared) && Arc::ptr_eq(&it.private, &private) && Arc::ptr_eq(&it.remotes, &remotes)
        };
        if let Some(shown) = recent.front().filter(is_current) {
            return Ok(shown.clone());
        }
        let records = self.records_over(&shared, &remotes, &private)?;
        let header = shared.next_header(records.last_index());
        let bytes = encode(header, &records)?;
        let name = Table::name_for(&header, files::stable_hash(&bytes) as u32);
        let mut stack = Stack::clone(&shared);
        stack.0.push(Arc::new(Table::open(&name, ReadPath::in_memory(&bytes, 0o644)?)?));
        let shown =
            Arc::new(Snapshot { shared, private, remotes, list: ReadPath::in_memory(&stack.list(), 0o644)?, stack });
        recent.truncate(MOST_KEPT);
        recent.push_front(shown.clone());
        Ok(shown)
    }

    /// What turns the shared refs into the worker's.
    fn records_over(&self, shared: &Stack, remotes: &Stack, private: &AllPrivate) -> io::Result<Records> {
        let mut records = Records::default();
        let first = shared.last_index() + 1;
        let stash = RefName::new("refs/stash");
        let gone = PrivateRef { target: None, log: Vec::new() };
        for name in shared.names_starting(b"refs/treeguard/") {
            records.refs.insert(name, RefRecord { index: first, target: None });
        }
        if !std::ptr::eq(shared, remotes) {
            let names = [shared, remotes].into_iter().flat_map(|stack| stack.names_starting(b"refs/remotes/"));
            for name in names.filter(|name| shared.target(name) != remotes.target(name)) {
                records.refs.insert(name.clone(), RefRecord { index: first, target: remotes.target(&name).cloned() });
            }
        }
        let is_superseded = |name: &RefName| match self.layer.remotes.get(name.as_bytes()) {
            Some(then) => then != shared.value(name) && then != remotes.value(name),
            None => name.is_remote(),
        };
        let own = private.iter().filter(|(name, _)| !is_superseded(name)).map(|(name, own)| (name, &**own));
        for (name, own) in [(&stash, &gone)].into_iter().chain(own) {
            records.refs.insert(name.clone(), RefRecord { index: first, target: own.target.clone() });
            let hidden = if shared.target(name).is_some() { shared.log(name)? } else { Default::default() };
            let entries =
                hidden.into_keys().map(|index| (index, None)).chain((first..).zip(own.log.iter().cloned().map(Some)));
            records.logs.extend(entries.map(|(index, entry)| ((name.clone(), Reverse(index)), entry)));
        }
        Ok(records)
    }

    fn recent(&self) -> Vec<Arc<Snapshot>> {
        self.holds.for_lock().into_iter().chain(self.recent.lock().iter().cloned()).collect()
    }

    /// Called when a thread has opened a list.
    pub fn note_reading(&self, thread: u32, list: &File) {
        let identity = Stat::of(list).map(|stat| stat.identity).ok();
        let shown =
            self.recent().into_iter().find(|shown| shown.list.stat().map(|stat| stat.identity).ok() == identity);
        if let Some(shown) = shown {
            self.holds.note_reading(thread, shown);
        }
    }

    /// A table of any recent stack.
    pub fn table(&self, name: &[u8]) -> Option<ReadPath> {
        let recent = self.recent();
        let mut tables = recent.iter().flat_map(|shown| &shown.stack.0);
        tables.find(|table| table.name.as_bytes() == name).map(|table| table.file.clone())
    }

    /// The recent stack that a list of tables starts with.
    pub fn extended_by(&self, names: &[&str]) -> Option<Arc<Snapshot>> {
        let is_start = |shown: &Arc<Snapshot>| {
            shown.stack.0.iter().map(|it| &*it.name).eq(names.iter().copied().take(shown.stack.0.len()))
        };
        self.recent().into_iter().find(is_start)
    }
}
