//! The changes to one path.

use super::{Attributes, CopyUp, HardLinks, Whiteouts};
use crate::audit::Op;
use crate::policy::{GitPart, WriteKind};
use crate::sys::namespace::OWN_IDS;
use crate::sys::{Errno, RootedPath, Stat, copy, fail, sqlite};
use crate::view::access::{AccessControl, Caller, NewFile, OpenEffect, WritePermit, WriteToken};
use crate::view::git::Locks;
use crate::view::overlay::Overlay;
use crate::view::route::Located;
use rustix::fs::{FileType, OFlags};
use std::fs::File;
use std::io;
use std::path::Path;

/// What to make, other than an open file.
#[derive(Clone, Copy)]
pub enum NewEntry<'a> {
    Dir { mode: u32 },
    Symlink(&'a Path),
    Node { mode: u32, device: u64 },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Removal {
    Unlink,
    Rmdir,
}

pub struct Editor<'a> {
    pub(in crate::view) access: &'a AccessControl,
    pub(in crate::view) overlay: &'a Overlay,
    pub(in crate::view) copy_up: &'a CopyUp,
    pub(in crate::view) whiteouts: Whiteouts<'a>,
    pub(in crate::view) hard_links: &'a HardLinks,
    pub(in crate::view) git_locks: &'a Locks,
}

impl Editor<'_> {
    pub fn create(
        &self, caller: Caller, at: &mut Located, flags: OFlags, mode: u32,
    ) -> io::Result<(File, WritePermit)> {
        must_be_free(at)?;
        self.access.admit(caller, Op::Create, at, WriteKind::Create)?.open(|token, at| {
            let inherited = self.whiteouts.show_mains_copy(token, at)?;
            let file = self.copy_up.with_parents(token, at, |upper| {
                if at.route.is_lock() {
                    self.git_locks.create(upper, flags, masked(caller, upper, mode))
                } else {
                    upper.open(flags | OFlags::CREATE | OFlags::EXCL, masked(caller, upper, mode))
                }
            })?;
            give_to(caller, at, || file.try_clone())?;
            let stat = Stat::of(&file)?;
            at.now_is(stat);
            let effect = if flags.contains(OFlags::TRUNC) { OpenEffect::Emptied } else { OpenEffect::MadeOrCopied };
            Ok(NewFile { file, effect, while_open: inherited.map(|it| it.begin_rewrite(stat.identity)) })
        })
    }

    pub fn make(&self, caller: Caller, at: &mut Located, entry: NewEntry) -> io::Result<()> {
        must_be_free(at)?;
        let (op, change, kind) = match entry {
            NewEntry::Dir { .. } => (Op::Mkdir, WriteKind::MakeDir, FileType::Directory),
            NewEntry::Symlink(_) => (Op::Symlink, WriteKind::Create, FileType::Symlink),
            NewEntry::Node { mode, .. } => (Op::Create, WriteKind::Create, FileType::from_raw_mode(mode)),
        };
        self.access.admit(caller, op, at, change)?.apply(|token, at| {
            self.copy_up.with_parents(token, at, |upper| match entry {
                NewEntry::Dir { mode } => upper.make_dir(masked(caller, upper, mode)),
                NewEntry::Symlink(target) => upper.symlink(target),
                NewEntry::Node { mode, device } => upper.make_node(kind, masked(caller, upper, mode), device),
            })?;
            give_to(caller, at, || token.upper(at).open(OFlags::PATH, 0))
        })?;
        // If it was replaced from outside at once, the kernel is to try again.
        at.now_is(at.route.upper.find()?.filter(|stat| stat.kind == kind).ok_or(Errno::STALE)?);
        Ok(())
    }

    /// As with `O_TMPFILE`.
    pub fn create_unnamed(&self, caller: Caller, dir: &Located, flags: OFlags, mode: u32) -> io::Result<File> {
        let mut at = self.overlay.locate(&dir.path.join("(unnamed)"))?;
        self.access.admit_unnamed(caller, &mut at)?.apply(|token, at| {
            let open = |upper: &RootedPath| {
                upper.parent().ok_or(Errno::NOENT)?.open(flags | OFlags::TMPFILE, masked(caller, upper, mode))
            };
            let file = self.copy_up.with_parents(token, at, open)?;
            give_to(caller, at, || file.try_clone()).map(|()| file)
        })
    }

    pub fn link(&self, caller: Caller, from: &mut Located, at: &mut Located) -> io::Result<()> {
        // A second name under other rules would be a way to write what may only be read.
        let source = &from.route;
        let destination = &at.route;
        let [from_objects, to_objects] =
            [source, destination].map(|it| it.git_part().is_some_and(GitPart::holds_objects));
        let is_writable = || self.access.would_admit(caller, from, WriteKind::Edit);
        let is_alike = source.zone == destination.zone || (source.zone.is_workers() && destination.zone.is_workers());
        if !(is_alike || (from_objects == to_objects && is_writable())) {
            return fail(Errno::XDEV);
        }
        self.access.check(caller, Op::Link, at, WriteKind::Create)?;
        if source.git_part().is_some() && !is_writable() {
            return fail(Errno::XDEV);
        }
        self.add_name(caller, at, |token| {
            self.copy_up.copy_up(token, from)?;
            token.upper(from).open(OFlags::PATH, 0)
        })
    }

    /// Gives a name to a file of the worker's that has none.
    pub fn link_unnamed(&self, caller: Caller, file: &File, at: &mut Located) -> io::Result<()> {
        self.add_name(caller, at, |_| file.try_clone())
    }

    fn add_name(
        &self, caller: Caller, at: &mut Located, file: impl FnOnce(&WriteToken) -> io::Result<File>,
    ) -> io::Result<()> {
        must_be_free(at)?;
        self.access.admit(caller, Op::Link, at, WriteKind::Create)?.apply(|token, at| {
            let file = file(token)?;
            self.copy_up.with_parents(token, at, |upper| upper.link_from(&file))?;
            Stat::of(&file).map(|stat| at.now_is(stat))
        })?;
        self.hard_links.note_link();
        Ok(())
    }

    /// `known_names` is how many names of the file the caller knows to be the worker's own.
    pub fn open_to_write(
        &self, caller: Caller, at: &mut Located, flags: OFlags, known_names: usize,
    ) -> io::Result<(File, WritePermit)> {
        // A log must not part from its database. SQLite then opens it only to read, as it does the database.
        let database = sqlite::database_of(&at.path).filter(|_| !at.in_upper).map(|path| self.overlay.locate(path));
        if database.transpose()?.is_some_and(|database| sqlite::is_database(database.shown())) {
            return fail(Errno::ACCESS);
        }
        let permit = if flags.contains(OFlags::TRUNC) {
            self.access.admit(caller, Op::Write, at, WriteKind::Edit)?
        } else {
            self.access.admit_opening(caller, at)?
        };
        permit.open(|token, at| {
            let effect = match (flags.contains(OFlags::TRUNC), at.in_upper) {
                (true, _) => OpenEffect::Emptied,
                (false, true) => OpenEffect::Untouched,
                (false, false) => OpenEffect::MadeOrCopied,
            };
            let upper = token.upper(at);
            if effect == OpenEffect::Emptied && !at.in_upper && upper.exists() {
                // `cp .env MAIN/.env` took these for two files, and must go on reading the old one. So it gets a new inode.
                copy::over(&upper, &upper)?;
            }
            self.make_editable(token, at, known_names)?;
            let inherited =
                if effect == OpenEffect::Emptied { self.whiteouts.show_mains_copy(token, at)? } else { None };
            let identity = at.existing()?.identity;
            Ok(NewFile {
                file: upper.open(flags, 0)?,
                effect,
                while_open: inherited.map(|it| it.begin_rewrite(identity)),
            })
        })
    }

    /// Changes a file's size or metadata through `edit`, which gets it opened with `O_PATH`.
    pub fn edit(
        &self, caller: Caller, (op, change): (Op, WriteKind), at: &mut Located, known_names: usize,
        edit: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<()> {
        let file = self.access.admit(caller, op, at, change)?.apply(|token, at| {
            self.make_editable(token, at, known_names)?;
            let file = token.upper(at).open(OFlags::PATH, 0)?;
            edit(&file).map(|()| file)
        })?;
        Stat::of(&file).map(|stat| at.now_is(stat))
    }

    fn make_editable(&self, token: &WriteToken, at: &mut Located, known_names: usize) -> io::Result<()> {
        self.copy_up.copy_up(token, at)?;
        self.hard_links.unshare(token, at, known_names)?;
        self.whiteouts.hide_mains_copy(token, at)
    }

    /// `at` keeps the attributes of what was removed.
    pub fn remove(&self, caller: Caller, at: &mut Located, removal: Removal) -> io::Result<()> {
        let (op, change, remove): (_, _, fn(&RootedPath) -> _) = match (removal, at.existing()?.is_dir()) {
            (Removal::Rmdir, false) => return fail(Errno::NOTDIR),
            (Removal::Unlink, true) => return fail(Errno::ISDIR),
            (Removal::Rmdir, true) if !self.overlay.is_empty(at)? => return fail(Errno::NOTEMPTY),
            (Removal::Rmdir, true) => (Op::Rmdir, WriteKind::RemoveDir, RootedPath::remove_dir),
            (Removal::Unlink, false) => (Op::Unlink, WriteKind::Remove, RootedPath::unlink),
        };
        self.access.admit(caller, op, at, change)?.apply(|token, at| self.whiteouts.take_away(token, at, remove))?;
        self.hard_links.note_unlink(at);
        Ok(())
    }
}

fn must_be_free(at: &Located) -> io::Result<()> {
    if at.stat.is_some() { fail(Errno::EXIST) } else { Ok(()) }
}

/// In a folder with a default ACL the umask does not count, and the disk applies the ACL.
fn masked(caller: Caller, new: &RootedPath, mode: u32) -> u32 {
    let has_acl =
        |dir: RootedPath| rustix::fs::lgetxattr(dir.path(), "system.posix_acl_default", &mut [0u8; 0]).is_ok();
    if mode & caller.umask == 0 || new.parent().is_some_and(has_acl) { mode } else { mode & !caller.umask }
}

/// A guard run by root makes files for other users too, and they must own what they make.
fn give_to(caller: Caller, at: &Located, open: impl FnOnce() -> io::Result<File>) -> io::Result<()> {
    if OWN_IDS.0 != 0 || (caller.uid, caller.gid) == *OWN_IDS {
        return Ok(());
    }
    let file = open()?;
    let made = Stat::of(&file)?;
    let inherits_group = at.route.upper.parent().ok_or(Errno::NOENT)?.stat()?.mode & libc::S_ISGID != 0;
    // Changing the owner clears the set-ID bits.
    let mode = (made.mode & 0o6000 != 0).then_some(made.mode);
    Attributes { uid: Some(caller.uid), gid: (!inherits_group).then_some(caller.gid), mode, ..Attributes::default() }
        .apply(&file)
}
