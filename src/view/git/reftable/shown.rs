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
/// A fetch may move thousands of refs, one at a time, and reads the stack after each. So up to this many changed refs
/// go into a small table of their own, before the table of all private refs is made again.
const MOST_CHANGED: usize = 64;
const OWN_REFS: &[u8] = b"refs/treeguard/";

pub struct Snapshot {
    pub shared: Stack,
    private: Arc<AllPrivate>,
    /// The stack that its remote refs are from. During a fetch that may be an older one.
    remotes: Stack,
    /// The snapshot to which this one adds a table of the private refs that have changed since.
    base: Option<Arc<Snapshot>>,
    /// The shared tables, and those on top.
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
        let shared = without_own_tables(&*self.shared.stack()?)?;
        let private = self.private.all()?;
        let remotes = self.holds.for_fetch().map_or_else(|| shared.clone(), |held| held.remotes.clone());
        let latest = recent.front().filter(|it| it.shared.is_same(&shared) && it.remotes.is_same(&remotes));
        if let Some(latest) = latest.filter(|latest| Arc::ptr_eq(&latest.private, &private)) {
            return Ok(latest.clone());
        }
        let mut base = latest.map(|latest| latest.base.as_ref().unwrap_or(latest).clone());
        let changes = base.as_ref().map(|base| self.records_since(base, &private)).transpose()?.flatten();
        let stack = match base.as_ref().zip(changes) {
            Some((base, changes)) => with_table(&base.stack, &changes)?,
            None => {
                base = None;
                with_table(&shared, &self.records_over(&shared, &remotes, &private)?)?
            }
        };
        let list = ReadPath::in_memory(&stack.list(), 0o644)?;
        let shown = Arc::new(Snapshot { shared, private, remotes, base, stack, list });
        recent.truncate(MOST_KEPT);
        recent.push_front(shown.clone());
        Ok(shown)
    }

    /// What turns the shared refs into the worker's.
    fn records_over(&self, shared: &Stack, remotes: &Stack, private: &AllPrivate) -> io::Result<Records> {
        let mut records = Records::default();
        let first = shared.last_index() + 1;
        for name in shared.names_starting(OWN_REFS) {
            records.refs.insert(name, RefRecord { index: first, target: None });
        }
        if !shared.is_same(remotes) {
            let names = [shared, remotes].into_iter().flat_map(|stack| stack.names_starting(b"refs/remotes/"));
            for name in names.filter(|name| shared.target(name) != remotes.target(name)) {
                records.refs.insert(name.clone(), RefRecord { index: first, target: remotes.target(&name).cloned() });
            }
        }
        lay_over(shared, &RefName::new("refs/stash"), &PrivateRef { target: None, log: Vec::new() }, &mut records)?;
        for (name, own) in private.iter().filter(|(name, _)| !self.is_superseded(name, shared, remotes)) {
            lay_over(shared, name, own, &mut records)?;
        }
        Ok(records)
    }

    /// What brings `base` up to date. `None` if that is much, or if a shared ref that it hides is to show again.
    fn records_since(&self, base: &Snapshot, private: &AllPrivate) -> io::Result<Option<Records>> {
        let mut records = Records::default();
        let mut earlier = base.private.iter().peekable();
        for (name, own) in private {
            let was = earlier.next_if(|(other, _)| *other == name);
            if was.is_some_and(|(_, was)| Arc::ptr_eq(was, own)) {
                continue;
            }
            if records.refs.len() == MOST_CHANGED || self.is_superseded(name, &base.shared, &base.remotes) {
                return Ok(None);
            }
            lay_over(&base.stack, name, own, &mut records)?;
        }
        let has_lost_one = earlier.next().is_some();
        Ok(if has_lost_one || records.is_empty() { None } else { Some(records) })
    }

    fn is_superseded(&self, name: &RefName, shared: &Stack, remotes: &Stack) -> bool {
        match self.layer.remotes.get(name.as_bytes()) {
            Some(then) => then != shared.value(name) && then != remotes.value(name),
            None => name.is_remote(),
        }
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

/// Each change of a private ref adds a table with its anchor to the shared stack. The worker sees no anchor, so those
/// tables are left out, and its stack need not be made again for them.
fn without_own_tables(shared: &Stack) -> io::Result<Stack> {
    let mut kept = Vec::new();
    for table in &shared.0 {
        let ends = [table.refs.first_key_value(), table.refs.last_key_value()];
        let has_only_own = ends.iter().all(|end| end.is_some_and(|(name, _)| name.as_bytes().starts_with(OWN_REFS)));
        if kept.is_empty() || !has_only_own || !table.logs()?.is_empty() {
            kept.push(table.clone());
        }
    }
    Ok(Stack(kept))
}

/// Adds the records that give a ref this value and this reflog, whatever it has in the stack beneath them.
fn lay_over(beneath: &Stack, name: &RefName, own: &PrivateRef, records: &mut Records) -> io::Result<()> {
    let first = beneath.last_index() + 1;
    records.refs.insert(name.clone(), RefRecord { index: first, target: own.target.clone() });
    if beneath.record(name).is_some() {
        for index in beneath.log(name)?.into_keys() {
            records.logs.insert((name.clone(), Reverse(index)), None);
        }
    }
    for (index, entry) in (first..).zip(&own.log) {
        records.logs.insert((name.clone(), Reverse(index)), Some(entry.clone()));
    }
    Ok(())
}

fn with_table(beneath: &Stack, records: &Records) -> io::Result<Stack> {
    let header = beneath.next_header(records.last_index());
    let bytes = encode(header, records)?;
    let name = Table::name_for(&header, files::stable_hash(&bytes) as u32);
    let mut stack = beneath.clone();
    stack.0.push(Arc::new(Table::open(&name, ReadPath::in_memory(&bytes, 0o644)?)?));
    Ok(stack)
}
