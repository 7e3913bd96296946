//! The tables of one git folder, as they were at one moment.

use super::records::{Header, LogEntry, RefRecord, Target};
use super::table::Table;
use crate::concurrency::Cache;
use crate::repo::RefName;
use crate::sys::{Errno, ReadPath, files, is};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Weak};

/// Within a git folder.
pub const LIST: &str = "reftable/tables.list";
const LARGEST_LIST: u64 = 1 << 20;

/// No table changes and no name is used twice, so one that is open already need not be read again.
static OPEN: LazyLock<Cache<PathBuf, Weak<Table>>> = LazyLock::new(|| Cache::new(1024));

#[derive(Clone, Default)]
pub struct Stack(pub Vec<Arc<Table>>);

impl Stack {
    pub fn read(git_dir: &Path) -> io::Result<Self> {
        let mut failed = Vec::new();
        loop {
            let list = files::read_limited(&git_dir.join(LIST), LARGEST_LIST)?;
            match Self::listed(git_dir, &list) {
                // Git has just compacted it.
                Err(error) if is(&error, Errno::NOENT) && list != failed => failed = list,
                read => return read,
            }
        }
    }

    /// The stack that this text of a `tables.list` stands for.
    pub fn listed(git_dir: &Path, list: &[u8]) -> io::Result<Self> {
        let open = |name: &str| {
            let path = git_dir.join(LIST).with_file_name(name);
            if let Some(table) = OPEN.get(&path).and_then(|table| table.upgrade()) {
                return Ok(table);
            }
            let table = Arc::new(Table::open(name, ReadPath::held(&path)?)?);
            OPEN.insert(path, Arc::downgrade(&table));
            Ok(table)
        };
        Self::names_in(list)?.into_iter().map(open).collect::<io::Result<_>>().map(Self)
    }

    pub fn names_in(list: &[u8]) -> io::Result<Vec<&str>> {
        let text = str::from_utf8(list).ok().filter(|text| !text.contains('/'));
        let damaged = || io::Error::new(io::ErrorKind::InvalidData, "a tables.list is damaged");
        Ok(text.ok_or_else(damaged)?.lines().filter(|name| !name.is_empty()).collect())
    }

    pub fn list(&self) -> Vec<u8> {
        self.0.iter().flat_map(|table| table.name.bytes().chain([b'\n'])).collect()
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.0.iter().map(|table| &table.name).eq(other.0.iter().map(|table| &table.name))
    }

    pub fn last_index(&self) -> u64 {
        self.0.last().map_or(0, |table| table.header.last)
    }

    /// For a table on top of this stack that reaches up to `last`.
    pub fn next_header(&self, last: Option<u64>) -> Header {
        let hash_size = self.0.first().map_or(20, |table| table.header.hash_size);
        let first = self.last_index() + 1;
        Header { hash_size, first, last: last.unwrap_or(0).max(first) }
    }

    pub fn record(&self, name: &RefName) -> Option<&RefRecord> {
        self.0.iter().rev().find_map(|table| table.refs.get(name))
    }

    pub fn target(&self, name: &RefName) -> Option<&Target> {
        self.record(name)?.target.as_ref()
    }

    /// An object ID or `ref: …`; empty if there is no such ref.
    pub fn value(&self, name: &RefName) -> Vec<u8> {
        self.target(name).map(Target::text).unwrap_or_default()
    }

    pub fn names_starting(&self, start: &[u8]) -> BTreeSet<RefName> {
        let from = |table: &'_ Arc<Table>| {
            let names = table.refs.range(RefName::new(start)..).map(|(name, _)| name);
            Vec::from_iter(names.take_while(|name| name.as_bytes().starts_with(start)).cloned())
        };
        self.0.iter().flat_map(from).filter(|name| self.target(name).is_some()).collect()
    }

    /// A ref's reflog, by update index.
    pub fn log(&self, name: &RefName) -> io::Result<BTreeMap<u64, Arc<LogEntry>>> {
        let mut log = BTreeMap::new();
        for table in &self.0 {
            for ((_, index), entry) in
                table.logs()?.range((name.clone(), Reverse(u64::MAX))..=(name.clone(), Reverse(0)))
            {
                match entry {
                    Some(entry) => log.insert(index.0, entry.clone()),
                    None => log.remove(&index.0),
                };
            }
        }
        Ok(log)
    }
}
