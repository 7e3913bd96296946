//! The worker's `packed-refs`: the shared file, less the refs that it does not see.

use super::GitView;
use crate::policy::git_table::{branch_name, ref_part};
use crate::policy::{Decision, GitPart};
use crate::repo::lockfile;
use crate::repo::packed::{self, PackedRefs};
use crate::sys::{Spot, files};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

/// As long as git itself waits for this lock.
const PATIENCE: Duration = Duration::from_secs(1);
/// An older lock has been left behind.
const LONGEST_PACKING: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct State {
    /// The shared file and the version of the worker's removals that `shown` was made from.
    source: Option<(Arc<PackedRefs>, u64)>,
    shown: Arc<PackedRefs>,
    /// What has shown since the worker last took the lock. Git's rewrite starts from one of these.
    since_lock: Vec<Arc<PackedRefs>>,
    /// What showed when it took the lock, and the worker's own refs that it has dropped since.
    at_lock: Arc<PackedRefs>,
    dropped: Vec<Vec<u8>>,
}

impl GitView {
    /// The file to show, made anew if what it comes from has changed.
    pub(super) fn current_packed(&self) -> io::Result<Spot> {
        let removed = &self.layer.removed_in_git;
        removed.keys_starting(b"refs/remotes/").iter().try_for_each(|reference| self.give_way(reference))?;
        let mut state = self.packed.lock();
        let (shared, version) = (self.refs.packed()?, removed.version());
        let copy = self.layer.generated.join("packed-refs");
        if !state.source.as_ref().is_some_and(|(old, then)| Arc::ptr_eq(old, &shared) && *then == version) {
            let shows = |name: &[u8]| {
                !matches!(ref_part(name), Some(GitPart::Stash | GitPart::Hidden)) && !removed.contains(name)
            };
            // Even an unfiltered file is copied: the shared one may gain the stash between this look and git's.
            let shown = if shared.iter().all(|record| shows(record.name)) {
                shared.clone()
            } else {
                Arc::new(shared.keeping(shows))
            };
            if shown.text().is_empty() {
                copy.remove_all()?;
            } else if !copy.read().is_ok_and(|old| old == shown.text()) {
                files::replace(&copy.path(), shown.text(), 0o644)?;
            }
            if state.since_lock.len() < 8 && self.layer.git.join("packed-refs.lock").exists() {
                state.since_lock.push(shown.clone());
            }
            (state.source, state.shown) = (Some((shared, version)), shown);
        }
        Ok(copy)
    }

    /// Git drops a ref from this file before it deletes the loose one. Only `git pack-refs` leaves it there.
    pub fn is_packed(&self, reference: &[u8]) -> io::Result<bool> {
        Ok(self.shown_packed()?.get(reference).is_some())
    }

    pub(super) fn shown_packed(&self) -> io::Result<Arc<PackedRefs>> {
        self.current_packed()?;
        Ok(self.packed.lock().shown.clone())
    }

    pub(super) fn begin_packed_rewrite(&self) -> io::Result<()> {
        self.current_packed()?;
        let mut state = self.packed.lock();
        (state.since_lock, state.at_lock, state.dropped) = (vec![state.shown.clone()], state.shown.clone(), Vec::new());
        Ok(())
    }

    /// Called when the loose file of one of the worker's own refs has gone, while its lock is still held.
    ///
    /// Git counts on the lock of `packed-refs` to keep a `git pack-refs` elsewhere from packing that file meanwhile,
    /// which would bring the ref back. That lock is private, so such a packing is waited for and undone.
    pub(super) fn keep_deleted(&self, reference: &[u8]) -> io::Result<()> {
        let state = self.packed.lock();
        let meant = state.at_lock.get(reference).is_none() || state.dropped.iter().any(|name| name == reference);
        drop(state);
        // Git also removes a loose file that it has packed, and the ref must then stay.
        if !meant || !self.layer.git.join("packed-refs.lock").exists() {
            return Ok(());
        }
        lockfile::wait_out(&self.repo.common.join("packed-refs"), LONGEST_PACKING);
        match self.refs.packed()?.get(reference) {
            Some(_) => self.drop_from_shared(&[reference.to_vec()]),
            None => Ok(()),
        }
    }

    fn drop_from_shared(&self, names: &[Vec<u8>]) -> io::Result<()> {
        lockfile::rewrite(&self.repo.common.join("packed-refs"), &self.draft("packed-refs"), PATIENCE, |draft| {
            let all = PackedRefs::parse(files::read_limited(draft, packed::LARGEST)?)?;
            fs::write(draft, all.keeping(|name| !names.iter().any(|dropped| dropped == name)).text())
        })
    }

    /// Takes git's rewrite as the deletions that it stands for. Any other change is blocked.
    pub fn rewrite_packed(&self, text: &[u8]) -> io::Result<Decision> {
        let Ok(rewritten) = PackedRefs::parse(text.to_vec()) else { return Ok(Decision::Blocked) };
        let mut starts = std::mem::take(&mut self.packed.lock().since_lock);
        starts.push(self.packed.lock().shown.clone());
        let fewest = starts.iter().filter_map(|start| start.dropped_by(&rewritten)).min_by_key(Vec::len);
        let Some(dropped) = fewest else { return Ok(Decision::Blocked) };
        // Older gits rewrite the file for each deletion, even of a ref that it lacks, and before they take the ref's lock.
        let is_own = |name: &Vec<u8>| match ref_part(name) {
            Some(GitPart::Branch) => {
                self.holds_lock_of(name) || branch_name(name).is_some_and(|branch| self.may_move(branch))
            }
            Some(GitPart::RemoteRef) => self.is_own_remote(name).unwrap_or(false),
            _ => false,
        };
        let (own, private): (Vec<_>, Vec<_>) = dropped.into_iter().partition(is_own);
        if private.iter().any(|name| !matches!(ref_part(name), Some(GitPart::RemoteRef | GitPart::OtherRef))) {
            return Ok(Decision::Blocked);
        }
        if !own.is_empty() {
            self.drop_from_shared(&own)?;
            self.packed.lock().dropped.extend_from_slice(&own);
        }
        for name in &private {
            self.layer.removed_in_git.set(name, b"")?;
            self.private_ref_changed(name)?;
        }
        Ok(if own.is_empty() { Decision::Private } else { Decision::Allowed })
    }
}
