//! The changes to one path. Each leaves `at` as the path then is.

use super::{Caller, Permit, Tree};
use crate::audit::Op;
use crate::policy::{Change, Decision, Zone};
use crate::sys::namespace::OWN_IDS;
use crate::sys::{Errno, Spot, Stat, copy, fail, files};
use crate::view::route::Located;
use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags, Timespec, Timestamps, UTIME_OMIT, Uid};
use std::fs::File;
use std::io;
use std::path::Path;

/// What to make, other than an open file.
#[derive(Clone, Copy)]
pub enum Kind<'a> {
    Dir { mode: u32 },
    Symlink(&'a Path),
    Node { mode: u32, device: u64 },
}

#[derive(Debug, Default, Clone)]
pub struct Attributes {
    pub mode: Option<u32>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub size: Option<u64>,
    pub atime: Option<Timespec>,
    pub mtime: Option<Timespec>,
}

impl Attributes {
    pub fn change(&self) -> Option<(Op, Change)> {
        let cases = [
            (self.size.is_some(), (Op::Write, Change::Edit)),
            (self.uid.or(self.gid).is_some(), (Op::Chown, Change::Edit)),
            (self.mode.is_some(), (Op::Chmod, Change::Chmod)),
            (self.atime.or(self.mtime).is_some(), (Op::Utime, Change::Touch)),
        ];
        cases.into_iter().find_map(|(applies, change)| applies.then_some(change))
    }

    /// `file` may have been opened with `O_PATH`.
    pub fn apply(&self, file: &File) -> io::Result<()> {
        if self.uid.or(self.gid).is_some() {
            fs::chownat(
                file,
                "",
                self.uid.map(Uid::from_raw_unchecked),
                self.gid.map(Gid::from_raw_unchecked),
                AtFlags::EMPTY_PATH,
            )?;
        }
        if let Some(mode) = self.mode {
            fs::chmod(files::fd_path(file), Mode::from_raw_mode(mode))?;
        }
        if let Some(size) = self.size {
            file.set_len(size).or_else(|_| File::options().write(true).open(files::fd_path(file))?.set_len(size))?;
        }
        if self.atime.or(self.mtime).is_some() {
            let keep = Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT };
            let times =
                Timestamps { last_access: self.atime.unwrap_or(keep), last_modification: self.mtime.unwrap_or(keep) };
            fs::utimensat(file, "", &times, AtFlags::EMPTY_PATH)?;
        }
        Ok(())
    }
}

impl Tree {
    pub fn create(&self, caller: Caller, at: &mut Located, flags: OFlags, mode: u32) -> io::Result<(File, Permit)> {
        let is_lock = at.route.is_lock();
        let (file, mut permit) = self.add(caller, Op::Create, Change::Create, at, |top| match is_lock {
            true => self.git.create_lock(top, flags, mode),
            false => top.open(flags | OFlags::CREATE | OFlags::EXCL, mode),
        })?;
        if is_lock && let Err(error) = self.git.hold_as_read(caller.thread, &at.route) {
            tracing::warn!("cannot hold a remote ref still: {error}");
        }
        at.now_is(Stat::of(&file)?);
        self.note_rewrite(at, &mut permit)?;
        Ok((file, permit))
    }

    pub fn make(&self, caller: Caller, at: &mut Located, kind: Kind) -> io::Result<()> {
        let made = match kind {
            Kind::Dir { mode } => self.add(caller, Op::Mkdir, Change::MakeDir, at, |top| top.make_dir(mode)),
            Kind::Symlink(target) => self.add(caller, Op::Symlink, Change::Create, at, |top| top.symlink(target)),
            Kind::Node { mode, device } => self.add(caller, Op::Create, Change::Create, at, |top| {
                top.make_node(FileType::from_raw_mode(mode), mode, device)
            }),
        };
        made.and_then(|_| at.route.top.stat()).map(|stat| at.now_is(stat))
    }

    /// A file with no name. It is logged if it gets one.
    pub fn create_unnamed(&self, caller: Caller, dir: &Located, flags: OFlags, mode: u32) -> io::Result<File> {
        let at = self.locate(&dir.path.join("(unnamed)"))?;
        self.pass(self.ask(caller, Op::Create, &at, Change::Create))?;
        let file = self.in_top(&at, |top| top.parent().ok_or(Errno::NOENT)?.open(flags | OFlags::TMPFILE, mode))?;
        give_to(caller, &at.route.top, || file.try_clone()).map(|()| file)
    }

    pub fn link(&self, caller: Caller, from: &mut Located, at: &mut Located) -> io::Result<()> {
        // A second name elsewhere would be a way to write what may only be read.
        let objects = |zone| matches!(zone, Zone::Git(part) if crate::view::git::holds_objects(part));
        let (source, destination) = (from.route.zone, at.route.zone);
        let writable = || self.ask(caller, Op::Link, from, Change::Edit).verdict.decision != Decision::Blocked;
        if !(source == destination
            || (source.is_workers() && destination.is_workers())
            || (objects(source) == objects(destination) && writable()))
        {
            return fail(Errno::XDEV);
        }
        self.pass(self.ask(caller, Op::Link, at, Change::Create))?;
        if matches!(source, Zone::Git(_)) && !writable() {
            return fail(Errno::XDEV);
        }
        self.copy_up(from)?;
        self.link_file(caller, &from.route.top.open(OFlags::PATH, 0)?, at)
    }

    /// Gives one of the worker's own files a name.
    pub fn link_file(&self, caller: Caller, file: &File, at: &mut Located) -> io::Result<()> {
        self.census.forget();
        self.add(caller, Op::Link, Change::Create, at, |top| top.link_from(file))?;
        at.route.top.stat().map(|stat| at.now_is(stat))
    }

    fn add<T>(
        &self, caller: Caller, op: Op, change: Change, at: &Located, make: impl Fn(&Spot) -> io::Result<T>,
    ) -> io::Result<(T, Permit)> {
        if at.stat.is_some() {
            return fail(Errno::EXIST);
        }
        let permit = self.admit(caller, op, at, change)?;
        let made = self.in_top(at, make)?;
        if op != Op::Link {
            give_to(caller, &at.route.top, || at.route.top.open(OFlags::PATH, 0))?;
        }
        self.note_maker(&permit, at);
        self.record(&permit);
        self.git.after(&at.route, change);
        Ok((made, permit))
    }

    /// Opens a file for writing. If that changed nothing yet, the second value is true and the first write is to be recorded.
    pub fn open_to_write(
        &self, caller: Caller, at: &mut Located, flags: OFlags, known_names: usize,
    ) -> io::Result<(File, Permit, bool)> {
        let untouched = at.in_top && !flags.contains(OFlags::TRUNC);
        let mut permit = self.admit(caller, Op::Write, at, Change::Edit)?;
        if !at.in_top && flags.contains(OFlags::TRUNC) && at.route.top.exists() {
            // `cp .env MAIN/.env` took these for two files, and must go on reading the old one.
            copy::over(&at.route.top, &at.route.top)?;
        }
        self.make_editable(at, known_names)?;
        let file = at.route.top.open(flags, 0)?;
        if flags.contains(OFlags::TRUNC) {
            self.note_rewrite(at, &mut permit)?;
        }
        if !untouched {
            self.record(&permit);
        }
        Ok((file, permit, untouched))
    }

    /// Called when a file that was written is closed.
    pub fn closed(&self, permit: &Permit, at: &Located) {
        if permit.verdict.decision == Decision::Redirected && !permit.routine {
            // The write has happened, and its content is in the worktree.
            let _ = self.save(at);
        }
        if !at.route.is_lock() {
            self.git.after(&at.route, Change::Edit);
        }
    }

    /// Changes a file's size or metadata through `edit`, which gets it opened with `O_PATH`.
    pub fn edit(
        &self, caller: Caller, (op, change): (Op, Change), at: &mut Located, known_names: usize,
        edit: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<()> {
        let permit = self.admit(caller, op, at, change)?;
        self.make_editable(at, known_names)?;
        let file = at.route.top.open(OFlags::PATH, 0)?;
        edit(&file)?;
        self.record(&permit);
        at.stat = Some(Stat::of(&file)?);
        Ok(())
    }

    fn make_editable(&self, at: &mut Located, known_names: usize) -> io::Result<()> {
        self.copy_up(at)?;
        self.unshare(at, known_names)?;
        self.veil_mains_copy(at)
    }

    pub fn remove(&self, caller: Caller, at: &Located, as_dir: bool) -> io::Result<()> {
        match (as_dir, at.existing()?.is_dir()) {
            (true, false) => return fail(Errno::NOTDIR),
            (false, true) => return fail(Errno::ISDIR),
            (true, true) if !self.is_empty(at)? => return fail(Errno::NOTEMPTY),
            _ => {}
        }
        let (op, change) = if as_dir { (Op::Rmdir, Change::RemoveDir) } else { (Op::Unlink, Change::Remove) };
        let permit = self.admit(caller, op, at, change)?;
        self.take_away(at, if as_dir { Spot::remove_dir } else { Spot::unlink })?;
        self.census.forget_name(at);
        self.record(&permit);
        self.git.after(&at.route, change);
        Ok(())
    }
}

/// A guard run by root makes files for other users too.
fn give_to(caller: Caller, place: &Spot, open: impl FnOnce() -> io::Result<File>) -> io::Result<()> {
    if OWN_IDS.0 != 0 || (caller.uid, caller.gid) == *OWN_IDS {
        return Ok(());
    }
    let file = open()?;
    let made = Stat::of(&file)?;
    let inherits_group = place.parent().ok_or(Errno::NOENT)?.stat()?.mode & libc::S_ISGID != 0;
    // Changing the owner clears the set-ID bits.
    let mode = (made.mode & 0o6000 != 0).then_some(made.mode);
    Attributes { uid: Some(caller.uid), gid: (!inherits_group).then_some(caller.gid), mode, ..Attributes::default() }
        .apply(&file)
}
