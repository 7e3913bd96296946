//! The stack that the worker sees. It changes nothing on disk.

use super::private::{AllPrivate, PrivateRef, PrivateStore};
use crate::repo::RefName;
use crate::repo::refs::Refs;
use crate::repo::reftable::{Records, RefRecord, Stack, Table, encode};
use crate::sys::{ReadPath, files};
use crate::view::layer::Layer;
use parking_lot::Mutex;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

/// A git process may still be opening the tables of an earlier stack, or be about to add to it.
const MOST_KEPT: usize = 16;

pub struct Shown {
    pub shared: Arc<Stack>,
    private: Arc<AllPrivate>,
    /// The shared tables, and the one on top.
    pub stack: Stack,
    pub list: ReadPath,
}

pub struct ShownStack {
    layer: Arc<Layer>,
    shared: Arc<Refs>,
    private: Arc<PrivateStore>,
    /// The newest first.
    recent: Mutex<VecDeque<Arc<Shown>>>,
}

impl ShownStack {
    pub fn new(layer: Arc<Layer>, shared: Arc<Refs>, private: Arc<PrivateStore>) -> Self {
        Self { layer, shared, private, recent: Mutex::default() }
    }

    pub fn current(&self) -> io::Result<Arc<Shown>> {
        let mut recent = self.recent.lock();
        let (shared, private) = (self.shared.stack()?, self.private.all()?);
        if let Some(shown) =
            recent.front().filter(|it| Arc::ptr_eq(&it.shared, &shared) && Arc::ptr_eq(&it.private, &private))
        {
            return Ok(shown.clone());
        }
        let records = self.records_over(&shared, &private)?;
        let header = shared.next_header(records.last_index());
        let bytes = encode(header, &records)?;
        let name = Table::name_for(&header, files::stable_hash(&bytes) as u32);
        let mut stack = Stack::clone(&shared);
        stack.0.push(Arc::new(Table::open(&name, ReadPath::in_memory(&bytes, 0o644)?)?));
        let shown = Arc::new(Shown { shared, private, list: ReadPath::in_memory(&stack.list(), 0o644)?, stack });
        recent.truncate(MOST_KEPT);
        recent.push_front(shown.clone());
        Ok(shown)
    }

    /// What turns the shared refs into the worker's.
    fn records_over(&self, shared: &Stack, private: &AllPrivate) -> io::Result<Records> {
        let (mut records, first) = (Records::default(), shared.last_index() + 1);
        let (stash, gone) = (RefName::new("refs/stash"), PrivateRef { target: None, log: Vec::new() });
        for name in shared.names_starting(b"refs/treeguard/") {
            records.refs.insert(name, RefRecord { index: first, target: None });
        }
        let is_superseded = |name: &RefName| match self.layer.remotes.get(name.as_bytes()) {
            Some(then) => then != shared.value(name),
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

    /// A table of any recent stack.
    pub fn table(&self, name: &[u8]) -> Option<ReadPath> {
        let recent = self.recent.lock();
        let mut tables = recent.iter().flat_map(|shown| &shown.stack.0);
        tables.find(|table| table.name.as_bytes() == name).map(|table| table.file.clone())
    }

    /// The recent stack that a list of tables starts with.
    pub fn extended_by(&self, names: &[&str]) -> Option<Arc<Shown>> {
        let is_start = |shown: &&Arc<Shown>| {
            shown.stack.0.iter().map(|it| &*it.name).eq(names.iter().copied().take(shown.stack.0.len()))
        };
        self.recent.lock().iter().find(is_start).cloned()
    }
}
