//! Keeps the worker's git records in step with its changes under `.git`, and with the life of its guard.

use super::anchors::Anchors;
use super::branches::Branches;
use super::config::ConfigFile;
use super::exclude::ExcludeFile;
use super::folded::FoldedRefs;
use super::locks::{Locks, report};
use super::made::MadeWorktrees;
use super::packed::PackedView;
use super::pinned;
use super::private_refs::PrivateRefs;
use super::readers::Readers;
use super::reftable::PrivateStore;
use super::router::admin_in;
use crate::policy::{GitPart, WriteKind};
use crate::repo::format::uses_reftable;
use crate::repo::reftable::LIST;
use crate::repo::{RefName, Repo, Worktree};
use crate::sys::{Errno, files, is};
use crate::view::layer::Layer;
use crate::view::route::Route;
use std::io;
use std::path::Path;

pub struct GitRecords<'a> {
    pub(in crate::view) repo: &'a Repo,
    pub(in crate::view) worktree: &'a Worktree,
    pub(in crate::view) layer: &'a Layer,
    pub(in crate::view) anchors: &'a Anchors,
    pub(in crate::view) branches: &'a Branches,
    pub(in crate::view) refs: &'a PrivateRefs,
    pub(in crate::view) locks: &'a Locks,
    pub(in crate::view) readers: &'a Readers,
    pub(in crate::view) packed: &'a PackedView,
    pub(in crate::view) config: &'a ConfigFile,
    pub(in crate::view) exclude: &'a ExcludeFile,
    pub(in crate::view) folded: &'a FoldedRefs,
    pub(in crate::view) store: &'a PrivateStore,
    pub(in crate::view) made: &'a MadeWorktrees,
}

impl GitRecords<'_> {
    /// Makes what every route counts on, and clears up after a guard that was killed.
    pub fn start(&self) -> io::Result<()> {
        self.locks.recover();
        self.config.generated().recover()?;
        self.exclude.generated().recover()?;
        self.make_frames()?;
        let generated = &self.layer.generated;
        generated.join("empty").make_dirs(0o755)?;
        pinned::generate(self.repo, self.worktree, generated)?;
        self.resume()
    }

    /// The part of `start` that is needed again after `finish`.
    pub fn resume(&self) -> io::Result<()> {
        self.branches.note_outside_checkout()?;
        // If another git holds the lock for this, the next change of the stash does it.
        self.anchors.update_stash().or_else(|error| if is(&error, Errno::BUSY) { Ok(()) } else { Err(error) })
    }

    /// Called for each command that joins.
    pub fn refresh(&self) {
        self.config.refresh();
        self.made.forget();
        report(self.branches.note_outside_checkout());
    }

    /// Called after files were dropped from the layer.
    pub fn reload(&self) -> io::Result<()> {
        self.config.generated().forget();
        self.exclude.generated().forget();
        self.folded.forget();
        self.store.forget();
        self.make_frames()
    }

    /// Called when the last process has left.
    pub fn finish(&self) {
        self.locks.release_all();
        report(self.branches.note_outside_checkout());
        report(self.refs.drop_superseded(b""));
        report(self.config.publish());
        report(self.anchors.secure_stash());
    }

    fn make_frames(&self) -> io::Result<()> {
        let is_reftable = uses_reftable(&self.repo.common);
        let frames: &[&str] =
            if is_reftable { &["info", "reftable"] } else { &["info", "refs/heads", "logs/refs/heads"] };
        for frame in frames {
            self.layer.git.join(frame).make_dirs(0o755)?;
        }
        Ok(())
    }

    /// Called before a change that has a permit. A failure stops the change.
    pub fn before(&self, route: &Route, change: WriteKind) -> io::Result<()> {
        let Some(part) = route.git_part() else { return Ok(()) };
        let name = RefName::of_file(&route.rel);
        match part {
            _ if self.has_no_records_of(part) => Ok(()),
            GitPart::OwnHead if !route.is_lock() && change == WriteKind::Edit => {
                self.branches.note_inside_checkout(&route.upper)
            }
            GitPart::Branch if matches!(change, WriteKind::Create | WriteKind::MoveIn) => self.branches.note_new(&name),
            GitPart::RemoteRef if change == WriteKind::RemoveDir => self.refs.drop_superseded(name.as_bytes()),
            GitPart::RemoteRef => {
                self.folded.unfold(&name);
                self.refs.drop_if_superseded(&name)
            }
            GitPart::MadeFolder if change == WriteKind::RemoveDir => self.made.end(admin_in(&route.rel)),
            GitPart::MadeLink
                if route.rel.ends_with("gitfile") && matches!(change, WriteKind::Remove | WriteKind::MoveOut) =>
            {
                self.made.drop_gitfile(admin_in(&route.rel))
            }
            GitPart::Config | GitPart::Scratch if name.as_bytes() == b"config" => self.config.store(),
            GitPart::Exclude => self.exclude.store(),
            _ => Ok(()),
        }
    }

    pub fn before_rename(&self, from: &Route, to: &Route) -> io::Result<()> {
        match to.git_part().filter(|&part| !to.is_lock() && !self.has_no_records_of(part)) {
            Some(GitPart::OwnHead) => self.branches.note_inside_checkout(&from.upper),
            Some(GitPart::Made) => {
                let git_dir = self.repo.common.join("worktrees").join(admin_in(&to.rel));
                let is_head = ["HEAD", LIST].iter().any(|name| to.upper.path() == git_dir.join(name));
                if is_head { self.branches.note_made_checkout(&git_dir, &from.upper) } else { Ok(()) }
            }
            Some(GitPart::Branch) if from.is_lock() && to.rel.starts_with("refs") => {
                self.branches.note_moving(&RefName::of_file(&to.rel), &from.upper.read()?)
            }
            _ => Ok(()),
        }
    }

    /// Called after `thread` has made a change to a name, or has closed a file that it wrote.
    pub fn after(&self, thread: u32, route: &Route, change: WriteKind) {
        let Some(part) = route.git_part() else { return };
        let name = RefName::of_file(&route.rel);
        let is_ref_file = name.as_path() == route.rel;
        report(match part {
            GitPart::MadeFolder if change == WriteKind::MakeDir => self.made.begin(admin_in(&route.rel)),
            _ if matches!(change, WriteKind::MakeDir | WriteKind::RemoveDir) => Ok(()),
            _ if route.is_lock() => match change {
                WriteKind::Create | WriteKind::MoveIn => self.lock_taken(thread, route),
                WriteKind::Remove | WriteKind::MoveOut => self.lock_released(route, &name),
                _ => Ok(()),
            },
            _ if self.has_no_records_of(part) => Ok(()),
            GitPart::Branch | GitPart::RemoteRef
                if is_ref_file && change == WriteKind::Remove && self.is_shared(route) =>
            {
                self.packed.keep_deleted(&name)
            }
            GitPart::Branch if is_ref_file => self.branches.note_moved(&name),
            GitPart::Stash => self.anchors.update_stash(),
            GitPart::RemoteRef | GitPart::OtherRef if is_ref_file && !self.is_shared(route) => {
                self.refs.note_changed(&name)
            }
            GitPart::MadeLink if route.rel.ends_with("gitdir") => self.made.publish(admin_in(&route.rel)),
            GitPart::Made
                if change == WriteKind::MoveIn && route.rel.ends_with("index") && route.rel.iter().count() == 3 =>
            {
                self.made.inherit(admin_in(&route.rel)).map_err(Into::into)
            }
            // The `HEAD` of a worktree that the worker made under the first release.
            GitPart::Scratch if route.rel.ends_with("HEAD") => self.anchors.update([&name]),
            GitPart::Config => self.config.publish(),
            _ => Ok(()),
        });
    }

    fn is_main(&self) -> bool {
        self.worktree.admin == self.repo.common
    }

    /// In main's own guard nothing is private, so only the worktrees that it makes need records, and its locks.
    fn has_no_records_of(&self, part: GitPart) -> bool {
        self.is_main() && !matches!(part, GitPart::MadeFolder | GitPart::MadeLink | GitPart::Made)
    }

    fn lock_taken(&self, thread: u32, lock: &Route) -> io::Result<()> {
        self.locks.note_taken(&lock.upper)?;
        match lock.rel == Path::new("packed-refs.lock") {
            _ if self.is_main() => Ok(()),
            true => self.packed.begin_rewrite(),
            false if self.is_shared(lock) => Ok(()),
            false => self.readers.hold_as_read(thread, lock),
        }
    }

    fn lock_released(&self, lock: &Route, name: &RefName) -> io::Result<()> {
        self.readers.note_released(lock);
        self.locks.note_released(&lock.upper)?;
        if self.is_main() {
            return Ok(());
        } else if lock.rel == Path::new("packed-refs.lock") {
            self.packed.end_rewrite();
        }
        match lock.git_part() {
            Some(GitPart::Branch) => self.branches.forget_if_deleted(name),
            Some(GitPart::RemoteRef) => self.refs.drop_if_superseded(name),
            Some(GitPart::OwnHead) => self.branches.settle_head(),
            _ => Ok(()),
        }
    }

    /// Whether changes on this route reach the shared git folder.
    fn is_shared(&self, route: &Route) -> bool {
        route.upper.path() == files::join(&self.repo.common, &route.rel)
    }
}

/// Whether a change is one that git makes in passing, such as to a lock or an object. It is logged only when blocked.
pub fn is_bookkeeping(route: &Route, change: WriteKind) -> bool {
    let Some(part) = route.git_part() else { return false };
    let is_folder_of_refs =
        route.rel.starts_with("refs") && matches!(change, WriteKind::MakeDir | WriteKind::RemoveDir);
    route.is_lock()
        || route.rel.starts_with("logs")
        || is_folder_of_refs
        || part.holds_objects()
        || matches!(part, GitPart::Own | GitPart::Scratch | GitPart::Table | GitPart::Made)
        || (part == GitPart::OwnHead && route.rel.starts_with("reftable"))
}
