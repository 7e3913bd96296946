//! The answers to the helper's calls. None reaches the disk or the log, and the kernel may cache none.

use super::helper::Call;
use crate::sys::{Errno, Identity, Stat, fail};
use crate::view::kernel::View;
use crate::view::kernel::files::Opened;
use crate::view::kernel::lookup::{Attr, Entry, nameless};
use crate::view::kernel::nodes::{Id, Name, Side};
use crate::view::tree::Caller;
use rustix::fs::FileType;
use std::ffi::OsStr;
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// The call that the helper is making.
pub struct Act {
    parent: Id,
    name: Name,
    call: Call,
    /// The node that is to hear of its removal. Otherwise one is made up.
    orphan: Option<Id>,
    /// The kernel has taken the pretended file, so it will remove that and no real one.
    staged: bool,
}

impl Act {
    pub fn on(parent: Id, name: Name, call: Call) -> Self {
        Self { parent, name, call, orphan: None, staged: false }
    }

    pub fn on_orphan(node: Id, call: Call) -> Self {
        Self { orphan: Some(node), ..Self::on(fuser::INodeNo::ROOT.0, OsStr::new(super::GONE).into(), call) }
    }
}

impl View {
    pub(in crate::view::kernel) fn is_echo(&self, caller: Caller) -> bool {
        caller.thread != 0 && caller.thread == self.echo.thread.load(SeqCst)
    }

    /// Only what is absent can be made, and only what is there removed. `None` where the truth will do.
    pub(in crate::view::kernel) fn pretend_lookup(
        &self, caller: Caller, parent: Id, name: &OsStr,
    ) -> Option<Result<Entry, Duration>> {
        let mut act = self.is_echo(caller).then(|| self.echo.act.lock())?;
        let act = act.as_mut().filter(|act| (act.parent, &*act.name) == (parent, name))?;
        let is_dir = match act.call {
            Call::Make(_) => return Some(Err(Duration::ZERO)),
            Call::Remove { is_dir } => is_dir,
            _ => return None,
        };
        let node = match act.orphan {
            Some(node) => self.nodes.count_lookup(node).then_some(node)?,
            None if self.locate_in(parent, name).ok()?.stat.is_some() => return None,
            None => {
                let kind = if is_dir { FileType::Directory } else { FileType::RegularFile };
                self.nodes.add_unnamed(Side::Other, &nameless(Identity::default(), kind, 0o700))
            }
        };
        let mut stat = self.nodes.with(node, |node| nameless(node.identity, node.kind, node.mode.into()))?;
        // With another size, the kernel would cut the pages of whoever has it open.
        stat.size = self.open_file(node, None).and_then(|file| Stat::of(&*file).ok()).map_or(0, |open| open.size);
        act.staged = true;
        let attr = Attr { inode: node, stat: Stat { links: 1, ..stat }, lifetime: Duration::ZERO };
        Some(Ok(Entry { node, attr, lifetime: Duration::ZERO }))
    }

    /// The file is there already, so this is a lookup.
    pub(in crate::view::kernel) fn pretend_make(&self, parent: Id, name: &OsStr) -> io::Result<Entry> {
        let _paths = self.paths.read();
        let at = self.locate_in(parent, name)?;
        let wanted = Call::Make(at.existing()?.kind.as_raw_mode());
        if !self.echo.act.lock().as_ref().is_some_and(|act| act.call == wanted) {
            return fail(Errno::EXIST);
        }
        self.enter(parent, name, at)
    }

    pub(in crate::view::kernel) fn pretend_remove(&self) -> io::Result<()> {
        if self.echo.act.lock().as_ref().is_some_and(|act| act.staged) { Ok(()) } else { fail(Errno::NOENT) }
    }

    /// No open file has the handle 0, so its release does nothing.
    pub(in crate::view::kernel) fn pretend_open(&self) -> Opened {
        Opened { handle: 0, keep_cache: true, flush: false, direct: false }
    }
}
