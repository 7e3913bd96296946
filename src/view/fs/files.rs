//! Opens, reads, writes and closes files, and tells the kernel whether what it has cached of them is still good.

use super::coherence::Coherence;
use super::locks::FileLocks;
use crate::sys::{Errno, Stat, fail, files, is, kernel, sqlite};
use crate::view::access::{AccessControl, Caller};
use crate::view::cache::{
    Aliases, DescriptorBudget, Entries, Entry, Handle, Handles, InodeTable, Intent, Invalidator, Mode, NodeId,
    Notified, OpenLock, Prefetcher, Resolver, Side, Slot, Stale, for_disk,
};
use crate::view::edit::Editor;
use crate::view::git::Readers;
use crate::view::outside::replay::OwnChangeFilter;
use crate::view::route::Located;
use rustix::fs::OFlags;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// On an older kernel, a direct write can leave a reader's cached page as it was, and the reader gets NUL bytes.
const DIRECT_WRITES_SINCE: kernel::Version = (6, 19);

pub struct Opened {
    pub handle: u64,
    /// The kernel's pages of this file are still good.
    pub keep_cache: bool,
    /// Each `close` is to be reported.
    pub flush: bool,
    /// Reads and writes go straight to the guard. A file that is only written gains nothing from the page cache.
    pub direct: bool,
}

impl Opened {
    /// No open file has the handle 0, so its release does nothing.
    pub const PRETENDED: Self = Self { handle: 0, keep_cache: true, flush: false, direct: false };
}

pub struct Files<'a> {
    pub(in crate::view) access: &'a AccessControl,
    pub(in crate::view) editor: Editor<'a>,
    pub(in crate::view) readers: &'a Readers,
    pub(in crate::view) nodes: &'a InodeTable,
    pub(in crate::view) handles: &'a Handles,
    pub(in crate::view) budget: &'a DescriptorBudget,
    pub(in crate::view) resolver: &'a Resolver,
    pub(in crate::view) entries: Entries<'a>,
    pub(in crate::view) aliases: Aliases<'a>,
    pub(in crate::view) invalidator: &'a Invalidator,
    pub(in crate::view) prefetcher: &'a Prefetcher,
    pub(in crate::view) own_changes: &'a OwnChangeFilter,
    pub(in crate::view) locks: &'a FileLocks,
    pub(in crate::view) coherence: &'a Coherence,
}

impl Files<'_> {
    pub fn open(&self, caller: Caller, node: NodeId, flags: OFlags, stale: &mut Stale) -> io::Result<Opened> {
        let slot = self.budget.take()?;
        let _claim = self.resolver.claim(node);
        let writes = flags.intersects(OFlags::ACCMODE | OFlags::TRUNC);
        // For `O_RDONLY | O_TRUNC` the kernel checks this only after the open, when the program would be empty.
        if writes && !flags.intersects(OFlags::ACCMODE) && self.handles.of(node).any(|handle| handle.is_running) {
            return Err(Errno::TXTBSY.into());
        }
        let path = self.nodes.path(node, 0).unwrap_or_default();
        let own = if writes { None } else { self.open_own(caller, node, &path, flags)? };
        let (file, stat, mode) = match own {
            Some((file, stat)) => (file, stat, Mode::Read),
            None => {
                let (file, mode) = match self.resolver.locate(node) {
                    Ok(at) if writes => self.open_to_write(caller, node, at, flags, stale)?,
                    Ok(at) => match self.access.config_for_push(caller, &at)? {
                        // A push gets a longer config than other readers. The kernel's cached size and pages would be
                        // wrong for it, so it bypasses them.
                        Some(config) => {
                            let file = config.open_to_read(for_disk(flags))?;
                            let opened = self.add(self.prefetcher.lock_opening(node), file, flags, Mode::Read, slot);
                            return Ok(Opened { direct: true, ..opened });
                        }
                        None => (self.open_to_read(caller, &at, flags)?, Mode::Read),
                    },
                    Err(nameless) => {
                        let file = self.reopen_unnamed(node, flags).ok_or(nameless)??;
                        return Ok(self.add(
                            self.prefetcher.lock_opening(node),
                            file,
                            flags,
                            unnamed_mode(flags),
                            slot,
                        ));
                    }
                };
                let stat = Stat::of(&file)?;
                (file, stat, mode)
            }
        };
        if writes {
            self.own_changes.note_own_state(node, Notified::of(&stat));
        }
        let lock = self.prefetcher.lock_opening(node);
        // The index of a database's log changes with no new stamp, and the guard must see each read of it.
        let may_keep = sqlite::database_of(&path).is_none();
        let is_current = self.check_cache(node, &stat)?;
        let keep_cache = may_keep && (is_current || (!writes && self.prefetcher.fill(&lock, &file, &stat)));
        let opened = self.note_opened(node, &path, self.add(lock, file, flags, mode, slot))?;
        // A copy-up moves only the readers that have a handle by then.
        if !writes && self.nodes.is(node, |node| node.identity != stat.identity) {
            self.release(opened.handle);
            return fail(Errno::STALE);
        }
        Ok(Opened { keep_cache, ..opened })
    }

    /// A short cut for the commonest request of all: the file is the worktree's own, and still the node's.
    fn open_own(&self, caller: Caller, node: NodeId, path: &Path, flags: OFlags) -> io::Result<Option<(File, Stat)>> {
        let own =
            self.nodes.with(node, |node| (node.is_workers() && node.side == Side::Worktree).then_some(node.identity));
        let (Some(Some(identity)), Ok(route)) = (own, self.resolver.overlay().route(path)) else { return Ok(None) };
        if !route.zone.is_in_worktree() {
            return Ok(None);
        }
        self.access.admit_reading(caller, path, &route)?;
        let Ok(file) = route.upper.open_to_read(for_disk(flags)) else { return Ok(None) };
        Ok(Stat::of(&file).ok().filter(|stat| stat.identity == identity).map(|stat| (file, stat)))
    }

    fn note_opened(&self, node: NodeId, path: &Path, opened: Opened) -> io::Result<Opened> {
        if sqlite::database_of(path).is_none() {
            return Ok(opened);
        }
        let handle = opened.handle;
        self.coherence.note_opened(node, path, &*self.file(handle)?).inspect_err(|_| self.release(handle))?;
        Ok(Opened { direct: opened.direct || self.coherence.is_log(path), ..opened })
    }

    fn open_to_read(&self, caller: Caller, at: &Located, flags: OFlags) -> io::Result<File> {
        self.access.admit_reading(caller, &at.path, &at.route)?;
        // It has gone since it was located, so the kernel is to look its name up again.
        let stale_if_gone = |error| if is(&error, Errno::NOENT) { Errno::STALE.into() } else { error };
        let file = at.shown().open_to_read(for_disk(flags)).map_err(stale_if_gone)?;
        self.readers.note_reading(caller.thread, &at.route, &file);
        Ok(file)
    }

    fn open_to_write(
        &self, caller: Caller, node: NodeId, mut at: Located, flags: OFlags, stale: &mut Stale,
    ) -> io::Result<(File, Mode)> {
        let before = at.existing()?.identity;
        let was_in_upper = at.in_upper;
        let (file, permit) =
            self.editor.open_to_write(caller, &mut at, for_disk(flags), self.nodes.name_count(node))?;
        self.resolver.follow_copy(node, &at);
        if flags.contains(OFlags::TRUNC) || !was_in_upper || at.existing()?.identity != before {
            self.invalidator.drop_attributes(node);
            self.aliases.note_change(self.nodes.side(node)?, &at, stale);
        }
        Ok((file, Mode::Write(permit.into())))
    }

    /// Through `/proc/self/fd`, a file can be opened again after it has lost its name.
    fn reopen_unnamed(&self, node: NodeId, flags: OFlags) -> Option<io::Result<File>> {
        let open =
            self.handles.any_file(node, None).filter(|file| Stat::of(&**file).is_ok_and(|stat| stat.links == 0))?;
        let reopen =
            || rustix::fs::open(files::fd_path(&*open), for_disk(flags) | OFlags::CLOEXEC, rustix::fs::Mode::empty());
        self.nodes.is(node, |node| node.names.is_empty() && node.is_workers()).then(|| Ok(reopen()?.into()))
    }

    /// Returns whether the kernel's pages of a file that was just opened are still good.
    fn check_cache(&self, node: NodeId, stat: &Stat) -> io::Result<bool> {
        // An edit in the same clock tick would leave the stamp as it is, so a fresh file's pages are never trusted.
        let content = if stat.is_settled() { stat.stamp() } else { 0 };
        let known = self.nodes.update(node, |node| {
            if node.handles.is_empty() && !node.cached {
                node.identity = stat.identity;
            }
            (node.identity, node.attr_stamp, std::mem::replace(&mut node.page_stamp, content))
        });
        let (_, told, cached) = known.filter(|known| known.0 == stat.identity).ok_or(Errno::STALE)?;
        if told != 0 && told != stat.attribute_stamp() {
            // It was edited from outside, and the watcher has yet to report that.
            self.invalidator.drop_attributes(node);
        }
        Ok(content != 0 && content == cached)
    }

    pub fn create(
        &self, caller: Caller, (dir, name): (NodeId, &OsStr), flags: OFlags, mode: u32, stale: &mut Stale,
    ) -> io::Result<(Entry, Opened)> {
        let slot = self.budget.take()?;
        let claim = self.resolver.claim_name(Intent::Use, dir, name);
        let mut at = self.resolver.locate_in(dir, name)?;
        let side = self.nodes.side(dir)?;
        match self.editor.create(caller, &mut at, for_disk(flags), mode) {
            Ok((file, permit)) => {
                self.own_changes.note_own_name(side, (dir, name), &at);
                self.aliases.note_change(side, &at, stale);
                let path = at.path.clone();
                let entry = self.entries.enter(dir, name, at)?;
                self.own_changes.note_own_state(entry.node, Notified::of(&entry.attr.stat));
                let opened =
                    self.add(self.prefetcher.lock_opening(entry.node), file, flags, Mode::Write(permit.into()), slot);
                let opened = self.note_opened(entry.node, &path, opened)?;
                Ok((entry, opened))
            }
            // It was made from outside since the kernel found it absent, and the caller is content to open it.
            Err(error) if is(&error, Errno::EXIST) && !flags.contains(OFlags::EXCL) => {
                let at = self.resolver.locate_in(dir, name)?;
                if !at.stat.is_some_and(|stat| stat.is_file()) {
                    return fail(Errno::STALE);
                }
                let mut entry = self.entries.enter(dir, name, at)?;
                entry.attr.lifetime = Duration::ZERO;
                drop((slot, claim));
                let opened =
                    self.open(caller, entry.node, flags, stale).inspect_err(|_| self.entries.forget(entry.node, 1))?;
                Ok((entry, opened))
            }
            Err(error) => Err(error),
        }
    }

    pub fn create_unnamed(&self, caller: Caller, dir: NodeId, flags: OFlags, mode: u32) -> io::Result<(Entry, Opened)> {
        let slot = self.budget.take()?;
        let _claim = self.resolver.claim(dir);
        let for_disk = flags & (OFlags::ACCMODE | OFlags::EXCL);
        let file = self.editor.create_unnamed(caller, &self.resolver.locate(dir)?, for_disk, mode)?;
        let stat = Stat::of(&file)?;
        let node = self.nodes.add_unnamed(self.nodes.side(dir)?, &stat);
        let entry = Entry { node, attr: self.entries.uncached_attr(node, stat)?, lifetime: Duration::ZERO };
        Ok((entry, self.add(self.prefetcher.lock_opening(node), file, flags, unnamed_mode(flags), slot)))
    }

    fn add(&self, lock: OpenLock, file: File, flags: OFlags, mode: Mode, slot: Slot) -> Opened {
        let node = lock.node;
        // Closing releases `fcntl` locks. A file that is only read, or made to be filled once, is spared that request.
        let is_filled_once = flags.contains(OFlags::WRONLY | OFlags::EXCL);
        let may_lock = (flags.intersects(OFlags::ACCMODE) && !is_filled_once) || self.locks.has_any(node);
        let flush = may_lock || matches!(&mode, Mode::Write(permit) if permit.must_hear_of_close());
        let direct = flags & OFlags::ACCMODE == OFlags::WRONLY && kernel::is_at_least(DIRECT_WRITES_SINCE);
        Opened { handle: self.handles.add(node, file, flags, mode, slot), keep_cache: false, flush, direct }
    }

    /// The real file, to read, seek or sync.
    pub fn file(&self, handle: u64) -> io::Result<Arc<File>> {
        Ok(self.handles.get(handle)?.file())
    }

    /// Fills the buffer unless the file ends first: the kernel takes a short reply for the end.
    pub fn read(&self, handle: u64, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let handle = self.handles.get(handle)?;
        let read = |buffer: &mut [u8]| {
            let file = handle.file();
            let mut filled = 0;
            while filled < buffer.len()
                && let count @ 1.. = file.read_at(&mut buffer[filled..], offset + filled as u64)?
            {
                filled += count;
            }
            Ok(filled)
        };
        match self.coherence.index_at(handle.node, offset) {
            Some(index) => index.read(offset as usize, buffer, read),
            None => read(buffer),
        }
    }

    /// Runs a change of an open file's content, which leaves all before `offset` as it is.
    pub fn write<T>(
        &self, handle: u64, offset: u64, stale: &mut Stale, mut change: impl FnMut(&File) -> io::Result<T>,
    ) -> io::Result<T> {
        let handle = self.handles.get(handle)?;
        let node = handle.node;
        let file = handle.file();
        self.own_changes.note_own_state(node, Notified::WRITING);
        let done = match &handle.mode {
            Mode::Write(permit) => permit.write(&file, offset, || change(&file)),
            Mode::WriteUnnamed => change(&file),
            Mode::Read => fail(Errno::BADF),
        };
        // Watchers of the worktree hear of it from the kernel only if it came by the worktree's path.
        let is_heard = handle.permit().is_none_or(|permit| permit.zone().is_in_worktree());
        let now = is_heard.then(|| Stat::of(&*file).ok()).flatten();
        self.own_changes.note_own_state(node, now.as_ref().map(Notified::of).unwrap_or_default());
        let done = done?;
        self.nodes.update(node, |node| (node.attr_stamp, node.page_stamp) = (0, 0));
        self.aliases.note_write(node, stale);
        Ok(done)
    }

    /// One of the handle's descriptors was closed, by the process `owner`.
    pub fn flush(&self, handle: u64, owner: u64) -> io::Result<()> {
        let handle = self.handles.get(handle)?;
        let published = self.publish(handle.node);
        self.locks.release_owner(handle.node, owner);
        self.close(&handle);
        published
    }

    /// The last of them was closed.
    pub fn release(&self, id: u64) {
        if let Ok(handle) = self.handles.get(id) {
            let _ = self.publish(handle.node);
            self.locks.release_handle(handle.node, id);
            self.close(&handle);
            if let Some(permit) = handle.permit() {
                permit.release(&handle.file());
            }
            self.handles.remove(id);
            self.coherence.note_released(handle.node);
        }
    }

    /// A `close` releases locks too. The kernel has written its pages back by then.
    fn publish(&self, node: NodeId) -> io::Result<()> {
        self.coherence.index(node).map_or(Ok(()), |index| index.publish())
    }

    fn close(&self, handle: &Handle) {
        if let Some(permit) = handle.permit().filter(|permit| permit.awaits_close()) {
            let _claim = self.resolver.claim(handle.node);
            if let Ok(at) = self.resolver.locate(handle.node) {
                permit.close(&at);
            }
        }
    }
}

fn unnamed_mode(flags: OFlags) -> Mode {
    if flags.intersects(OFlags::ACCMODE) { Mode::WriteUnnamed } else { Mode::Read }
}
