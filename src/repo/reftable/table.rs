//! One table. It stays readable after git has compacted it away.

use super::decode::Layout;
use super::records::{Header, Logs, Refs};
use crate::concurrency::Memo;
use crate::sys::ReadPath;
use std::io;
use std::sync::Arc;

const LARGEST: u64 = 1 << 30;

pub struct Table {
    pub name: String,
    pub file: ReadPath,
    pub header: Header,
    pub refs: Refs,
    /// They are most of a table, and seldom needed.
    logs: Memo<(), Logs>,
}

fn damaged(name: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the reftable {name} is damaged, or larger than 1 GiB"))
}

impl Table {
    pub fn open(name: &str, file: ReadPath) -> io::Result<Self> {
        let stat = file.stat()?;
        let bytes = if stat.is_file() && stat.size <= LARGEST { file.read()? } else { Vec::new() };
        let read = Layout::of(&bytes).and_then(|layout| Some((layout.header, layout.refs()?)));
        let (header, refs) = read.ok_or_else(|| damaged(name))?;
        Ok(Self { name: name.into(), file, header, refs, logs: Memo::default() })
    }

    pub fn logs(&self) -> io::Result<Arc<Logs>> {
        self.logs.get((), || Layout::of(&self.file.read()?).and_then(|it| it.logs()).ok_or_else(|| damaged(&self.name)))
    }

    /// A file's name in the form that git gives it.
    pub fn name_for(header: &Header, suffix: u32) -> String {
        format!("0x{:012x}-0x{:012x}-{suffix:08x}.ref", header.first, header.last)
    }
}
