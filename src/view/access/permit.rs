//! The right to make one change. Using it logs the event.

use super::history_hooks::{PendingChange, Writing};
use super::hooks::{ChangeHooks, CheckedChange};
use crate::audit::Op;
use crate::policy::{Decision, WriteKind, Zone};
use crate::sys::RootedPath;
use crate::view::route::Located;
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The way to writable paths. One exists only while a permit is being applied.
pub struct WriteToken(());

impl WriteToken {
    /// A change may need more than its own path, such as the folders above it, or a file to link from.
    #[expect(clippy::disallowed_methods, reason = "only a permit makes a path writable")]
    pub fn upper(&self, at: &Located) -> RootedPath {
        at.route.upper.assume_writable()
    }
}

#[must_use = "nothing happens until a permit is applied"]
pub struct Permit<'a> {
    pub(super) hooks: &'a Arc<ChangeHooks>,
    pub(super) checked: CheckedChange,
    pub(super) at: &'a mut Located,
    pub(super) change: WriteKind,
    pub(super) pending: Option<PendingChange<'a>>,
}

/// A file that a change has opened for writing.
pub struct NewFile {
    pub file: File,
    pub effect: OpenEffect,
    /// Kept for as long as the file stays open.
    pub while_open: Option<Arc<()>>,
}

/// What opening a file has done to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OpenEffect {
    /// Nothing. Many programs open a file for writing and only read it, so the event waits for the first write.
    Untouched,
    MadeOrCopied,
    Emptied,
}

impl Permit<'_> {
    pub fn apply<T>(self, change: impl FnOnce(&WriteToken, &mut Located) -> io::Result<T>) -> io::Result<T> {
        let done = change(&WriteToken(()), self.at)?;
        if let Some(pending) = self.pending.as_ref().filter(|_| self.checked.op == Op::Link && self.checked.is_stray())
        {
            pending.keep_version(self.at);
        }
        self.hooks.after(&self.checked, self.at, self.change);
        Ok(done)
    }

    /// As `apply`, for a change that goes on through an open file.
    pub fn open(
        self, open: impl FnOnce(&WriteToken, &mut Located) -> io::Result<NewFile>,
    ) -> io::Result<(File, WritePermit)> {
        let NewFile { file, effect, while_open } = open(&WriteToken(()), self.at)?;
        if effect != OpenEffect::Untouched {
            self.hooks.after(&self.checked, self.at, self.change);
        }
        let permit = WritePermit {
            hooks: self.hooks.clone(),
            checked: self.checked,
            unlogged: (effect == OpenEffect::Untouched).into(),
            dirty: (effect == OpenEffect::Emptied).into(),
            writing: self.pending.as_ref().and_then(|pending| pending.writing(self.change == WriteKind::Create)),
            _while_open: while_open,
        };
        Ok((file, permit))
    }
}

#[must_use = "nothing happens until a permit is applied"]
pub struct RenamePermit<'a> {
    pub(super) hooks: &'a ChangeHooks,
    /// On the whole rename, and on its destination alone.
    pub(super) checked: CheckedChange,
    pub(super) arrival: CheckedChange,
    pub(super) from: &'a mut Located,
    pub(super) to: &'a mut Located,
    pub(super) pending: Option<PendingChange<'a>>,
}

impl RenamePermit<'_> {
    pub fn apply(
        mut self, rename: impl FnOnce(&WriteToken, &mut Located, &mut Located) -> io::Result<()>,
    ) -> io::Result<()> {
        rename(&WriteToken(()), self.from, self.to)?;
        if let Some(pending) = &mut self.pending {
            pending.moved();
            if self.arrival.is_stray() {
                pending.keep_version(self.to);
            }
        }
        self.hooks.after_rename(&self.checked, self.from, self.to);
        Ok(())
    }
}

#[must_use = "nothing happens until a permit is applied"]
pub struct RefsPermit<'a> {
    pub(super) hooks: &'a ChangeHooks,
    pub(super) all_checked: Vec<CheckedChange>,
    pub(super) _pending: Option<PendingChange<'a>>,
}

impl RefsPermit<'_> {
    /// `lock` is git's new list, which is used up.
    pub fn apply(self, lock: &Located, commit: impl FnOnce(&WriteToken) -> io::Result<()>) -> io::Result<()> {
        commit(&WriteToken(()))?;
        for checked in &self.all_checked {
            self.hooks.log(checked);
        }
        self.hooks.lock_used(lock);
        Ok(())
    }
}

/// The right to write to one open file.
pub struct WritePermit {
    hooks: Arc<ChangeHooks>,
    checked: CheckedChange,
    /// Its event is yet to be logged.
    unlogged: AtomicBool,
    /// It has been written since it was last closed.
    dirty: AtomicBool,
    /// `None` for a file that the history does not record.
    writing: Option<Writing>,
    _while_open: Option<Arc<()>>,
}

impl WritePermit {
    /// `write` changes nothing of `file` before `offset`. It is tried again if the history has made room for it.
    pub fn write<T>(&self, file: &File, offset: u64, mut write: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        let done = match &self.hooks.history_hooks {
            Some(history_hooks) => {
                history_hooks.write(self.writing.as_ref(), file, offset, self.checked.is_stray(), write)?
            }
            None => write()?,
        };
        self.dirty.store(true, Relaxed);
        if self.unlogged.swap(false, Relaxed) {
            self.hooks.log_alone(self.checked.clone());
        }
        Ok(done)
    }

    /// Called when the last descriptor has been closed.
    pub fn release(&self, file: &File) {
        if let Some(writing) = &self.writing
            && !self.unlogged.load(Relaxed)
        {
            writing.closed(file);
        }
    }

    pub fn zone(&self) -> Zone {
        self.checked.zone
    }

    /// Whether a `close` must not return before the guard has heard of it.
    pub fn must_hear_of_close(&self) -> bool {
        self.checked.verdict.decision == Decision::Redirected || self.checked.path.ends_with(".gitignore")
    }

    /// Whether `close` has anything to do now.
    pub fn awaits_close(&self) -> bool {
        let is_gits = matches!(self.checked.zone, Zone::Git(_)) && !self.checked.quiet;
        (self.must_hear_of_close() || is_gits) && self.dirty.load(Relaxed)
    }

    /// `at` is where the file lies now, since it may have been renamed while it was open.
    pub fn close(&self, at: &Located) {
        if self.dirty.swap(false, Relaxed) {
            if let Some(writing) = self.writing.as_ref().filter(|_| self.checked.is_stray()) {
                writing.keep_version(at);
            }
            self.hooks.closed(&self.checked, at);
        }
    }
}
