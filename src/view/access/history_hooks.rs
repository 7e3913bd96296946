//! Tells the history of each change that passes access control: which step it belongs to, and which paths and refs it touches.

use crate::history::record::{Author, ContentLoss, StepTracker, StepVisit};
use crate::history::{Area, History, Key, PathState};
use crate::policy::{GitPart, WriteKind, Zone};
use crate::repo::RefName;
use crate::sys::{Errno, Stat, fail, is};
use crate::view::git::GitStateReader;
use crate::view::overlay::AreaMap;
use crate::view::route::{Located, Route};
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Git's notes to itself, of which the latest is as good as any.
const OF_NO_ACCOUNT: [&str; 2] = ["COMMIT_EDITMSG", "FETCH_HEAD"];

pub struct HistoryHooks {
    tracker: Arc<StepTracker>,
    values: GitStateReader,
    areas: Arc<AreaMap>,
}

/// What a change to a path means to the history.
enum Subject {
    File(Key),
    Ref(Key),
    /// Git holds a ref's lock for all that it does to it, also through `packed-refs` or a reflog.
    RefLock(Key),
    /// One file holds many values, so they are compared before and after.
    Values(fn(&GitStateReader) -> io::Result<BTreeMap<Key, PathState>>),
    /// It is not on record, and the step says so.
    NotKept(PathBuf),
    Nothing,
}

type Snapshot = (fn(&GitStateReader) -> io::Result<BTreeMap<Key, PathState>>, BTreeMap<Key, PathState>);

/// A change that has been announced. Dropping it reports what became of it.
pub struct PendingChange<'a> {
    history_hooks: &'a HistoryHooks,
    author: Arc<Author>,
    visit: StepVisit,
    keys: SmallVec<[Key; 2]>,
    snapshot: Option<Snapshot>,
    /// The folders that are moving: from where, unless that is not on record, and to where.
    moving: Vec<(Option<Key>, Key)>,
    /// It is made by main's path. An agent may take that for a mistake and undo it, so the version that it meets is kept.
    keeps_versions: bool,
    /// It is about to destroy content that could not be stored.
    pub would_lose: bool,
    is_a_file: bool,
}

/// A file on record that is open for writing.
pub struct Writing {
    author: Arc<Author>,
    _save: Option<Arc<()>>,
}

impl HistoryHooks {
    pub fn new(tracker: Arc<StepTracker>, values: GitStateReader, areas: Arc<AreaMap>) -> Self {
        Self { tracker, values, areas }
    }

    pub fn tracker(&self) -> &Arc<StepTracker> {
        &self.tracker
    }

    fn history(&self) -> &History {
        self.tracker.history()
    }

    fn subject(&self, at: &Located, change: WriteKind) -> Subject {
        let route = &at.route;
        match route.zone {
            // Only a file's times matter, since they tell its contents apart.
            _ if change == WriteKind::Touch && at.in_upper && at.stat.is_some_and(|stat| !stat.is_file()) => {
                Subject::Nothing
            }
            zone if zone.lands_in_worktree() => Subject::File(Key::new(Area::Worktree, &route.rel)),
            Zone::Git(part) => self.subject_in_git(part, route, change),
            Zone::PrivateFolder => {
                let within = self.areas.current().locate(&at.path).map_or(0, |(.., rel)| rel.iter().count());
                Subject::NotKept(at.path.ancestors().nth(within).unwrap_or(&at.path).into())
            }
            Zone::Linked => Subject::NotKept(route.rel.iter().take(1).collect()),
            _ => Subject::Nothing,
        }
    }

    fn subject_in_git(&self, part: GitPart, route: &Route, change: WriteKind) -> Subject {
        let rel = &*route.rel;
        let name = RefName::of_file(&route.rel);
        let top = |names: usize| Path::new(".git").iter().chain(rel.iter().take(names)).collect();
        let is_a_ref = name.is_well_formed() && !matches!(change, WriteKind::MakeDir | WriteKind::RemoveDir);
        match part {
            GitPart::Branch | GitPart::Stash | GitPart::OtherRef if is_a_ref => {
                if route.is_lock() && !rel.starts_with("logs") {
                    Subject::RefLock(Key::of_ref(&name))
                } else {
                    Subject::Ref(Key::of_ref(&name))
                }
            }
            _ if route.is_lock() || OF_NO_ACCOUNT.iter().any(|name| rel == *name) => Subject::Nothing,
            GitPart::OwnHead if rel == "HEAD" => Subject::Ref(Key::of_ref(&name)),
            GitPart::OwnHead => Subject::Values(GitStateReader::own_refs),
            GitPart::MainsRefs if rel.starts_with("reftable") => Subject::Values(GitStateReader::own_refs),
            // A reflog goes on, with a line for the undo.
            GitPart::Own if rel.starts_with("logs") || rel.starts_with("reftable") => Subject::Nothing,
            GitPart::Own => Subject::File(Key::in_own_git_dir(rel)),
            // Claude Code locks a subagent's worktree while that works, and an undo is not about that.
            GitPart::Made if rel.ends_with("locked") => Subject::Nothing,
            GitPart::Made => Subject::File(Key::new(Area::GitDir, &rel.iter().skip(1).collect::<PathBuf>())),
            GitPart::MadeFolder | GitPart::MadeLink => Subject::NotKept(top(2)),
            GitPart::Config if change == WriteKind::MoveIn => Subject::Values(GitStateReader::settings),
            GitPart::Config | GitPart::Exclude | GitPart::Overlaid | GitPart::Shallow
                if self.history().worktree.admin == self.history().repo.common && !rel.starts_with("logs") =>
            {
                Subject::File(Key::in_own_git_dir(rel))
            }
            GitPart::Overlaid if rel.starts_with("logs") || rel.starts_with("rr-cache") => Subject::Nothing,
            GitPart::Config | GitPart::Exclude | GitPart::Overlaid => Subject::NotKept(top(1)),
            _ => Subject::Nothing,
        }
    }

    /// Whether a change that has no event needs a step all the same.
    pub fn cares_for(&self, at: &Located, change: WriteKind) -> bool {
        !matches!(self.subject(at, change), Subject::Nothing)
    }

    pub fn begin(&self, author: &Arc<Author>) -> Option<PendingChange<'_>> {
        let visit = self.tracker.visit(author)?;
        let author = author.clone();
        let (keys, moving) = Default::default();
        Some(PendingChange {
            history_hooks: self,
            author,
            visit,
            keys,
            snapshot: None,
            moving,
            keeps_versions: false,
            would_lose: false,
            is_a_file: false,
        })
    }

    /// Runs a write from `offset` on. If the disk is full, the history makes room for it. With `must_keep`, it fails
    /// if the content that it would change cannot be stored.
    pub fn write<T>(
        &self, writing: Option<&Writing>, file: &File, offset: u64, must_keep: bool,
        mut write: impl FnMut() -> io::Result<T>,
    ) -> io::Result<T> {
        let visit = writing.and_then(|writing| self.tracker.visit(&writing.author));
        let announced = visit.as_ref().and_then(|visit| visit.with(|step| step.before_write(file, offset)));
        let is_kept = announced.as_ref().is_none_or(|announced| announced.is_kept);
        let done = loop {
            if must_keep && !is_kept {
                break fail(Errno::NOSPC);
            }
            match write() {
                Err(error) if Stat::of(file).is_ok_and(|stat| self.gives_way(&error, stat.identity.device)) => {}
                done => break done,
            }
        };
        if let Some((visit, announced)) = visit.zip(announced) {
            visit.with(|step| step.after_write(announced, file));
        }
        done
    }

    /// Returns whether room was made for what failed on that device.
    fn gives_way(&self, error: &io::Error, device: u64) -> bool {
        (is(error, Errno::NOSPC) || is(error, Errno::DQUOT))
            && Stat::of_path(&self.history().repo.common).is_ok_and(|stat| stat.identity.device == device)
            && self.tracker.free_space()
    }
}

impl Writing {
    pub fn closed(&self, file: &File) {
        if let Some(visit) = self.author.visit_open_step() {
            visit.note_finished_file();
            visit.with(|step| step.closed(file));
        }
    }

    /// What the file holds now is kept, even if the same command goes on to destroy it.
    pub fn keep_version(&self, at: &Located) {
        if let Some(visit) = self.author.visit_open_step() {
            visit.with(|step| step.mark_version(&Key::new(Area::Worktree, &at.route.rel)));
        }
    }
}

impl PendingChange<'_> {
    pub fn step(&self) -> u64 {
        self.visit.number()
    }

    pub fn keep_versions(&mut self) {
        self.keeps_versions = true;
    }

    pub fn note_escape(&self) {
        self.visit.with(|step| step.note_escape());
    }

    pub fn before_change(&mut self, at: &Located, change: WriteKind, loss: ContentLoss) {
        match self.history_hooks.subject(at, change) {
            Subject::File(key) => self.announce_file(key, at, change, loss),
            Subject::Ref(key) => self.before_ref_change(key),
            Subject::RefLock(key) => match change {
                WriteKind::Create => self.visit.with(|step| drop(step.before(&key, None, ContentLoss::None))),
                WriteKind::Remove | WriteKind::MoveOut => self.keys.push(key),
                _ => {}
            },
            Subject::Values(read) => self.snapshot = read(&self.history_hooks.values).ok().map(|before| (read, before)),
            Subject::NotKept(folder) => self.visit.with(|step| step.pass_over(&folder)),
            Subject::Nothing => {}
        }
    }

    pub fn before_ref_change(&mut self, key: Key) {
        self.visit.with(|step| drop(step.before(&key, None, ContentLoss::None)));
        self.keys.push(key);
    }

    fn announce_file(&mut self, key: Key, at: &Located, change: WriteKind, loss: ContentLoss) {
        let history = self.history_hooks.history();
        let keys = &mut self.keys;
        let would_lose = &mut self.would_lose;
        let keeps_versions = self.keeps_versions;
        self.is_a_file = self.visit.with(|step| {
            if !step.records(&key) {
                return false;
            }
            // By main's path, a change first makes the folders that only main has.
            let above = std::iter::successors(key.parent().filter(|_| at.route.lower.is_some()), Key::parent);
            for dir in above.take_while(|dir| history.look(dir) == PathState::Absent) {
                step.before(&dir, None, ContentLoss::None);
                keys.push(dir);
            }
            let seen = if at.route.lower.is_none() { PathState::of(at.stat.as_ref()) } else { None };
            // A file with hard links is replaced by a copy before it is edited. The old inode then loses this path, so
            // its content is stored now.
            let is_shared =
                at.stat.is_some_and(|stat| stat.is_file() && stat.links > 1) && change != WriteKind::MoveOut;
            if keeps_versions && loss != ContentLoss::None {
                step.mark_version(&key);
            }
            step.before(&key, seen, if loss == ContentLoss::None && is_shared { ContentLoss::Overwrite } else { loss });
            *would_lose |= loss != ContentLoss::None && !step.has_stored(&key);
            keys.push(key);
            true
        });
    }

    /// `replaced` is what becomes of the destination's old content.
    pub fn before_move(&mut self, from: &Located, to: &Located, replaced: ContentLoss) {
        let key = |at, change| match self.history_hooks.subject(at, change) {
            Subject::File(key) => Some(key),
            _ => None,
        };
        let source = key(from, WriteKind::MoveOut);
        let destination = key(to, WriteKind::MoveIn);
        self.before_change(to, WriteKind::MoveIn, replaced);
        let recorded_destination = destination.as_ref().filter(|_| self.is_a_file);
        let loss = self.visit.with(|step| Some(step.loss_by_moving(recorded_destination)));
        self.before_change(from, WriteKind::MoveOut, loss.unwrap_or(ContentLoss::None));
        if !from.is_dir() {
            return;
        }
        match (source.filter(|_| self.is_a_file), destination) {
            // It takes along what only main has in it, which was never at its old path in the worktree.
            (Some(source), Some(destination)) if from.route.lower().is_some_and(|lower| lower.is_dir()) => {
                self.visit.with(|step| step.before_leaving(&source));
                self.moving.push((None, destination));
            }
            (source, Some(destination)) => self.moving.push((source, destination)),
            (Some(source), None) => self.visit.with(|step| step.before_leaving(&source)),
            (None, None) => {}
        }
    }

    /// Called once a rename has worked.
    pub fn moved(&mut self) {
        match &self.moving[..] {
            [] => {}
            [(Some(one), other), (Some(_), _)] => self.visit.with(|step| step.folders_exchanged(one, other)),
            moves => {
                for (from, to) in moves {
                    self.visit.with(|step| step.folder_moved(from.as_ref(), to));
                }
            }
        }
    }

    /// What the path holds now is kept, even if the same command goes on to destroy it.
    pub fn keep_version(&self, at: &Located) {
        self.visit.with(|step| step.mark_version(&Key::new(Area::Worktree, &at.route.rel)));
    }

    /// For a change that opens the file.
    pub fn writing(&self, is_new: bool) -> Option<Writing> {
        self.is_a_file.then(|| Writing { author: self.author.clone(), _save: is_new.then(|| self.visit.begin_save()) })
    }
}

impl Drop for PendingChange<'_> {
    fn drop(&mut self) {
        let compared =
            self.snapshot.take().and_then(|(read, before)| Some((before, read(&self.history_hooks.values).ok()?)));
        if self.keys.is_empty() && compared.is_none() {
            return;
        }
        self.visit.with(|step| {
            for key in &self.keys {
                step.after(key, None);
            }
            let Some((before, after)) = compared else { return };
            for key in before.keys().chain(after.keys().filter(|key| !before.contains_key(key))) {
                let [old, new] = [&before, &after].map(|values| values.get(key).cloned().unwrap_or(PathState::Absent));
                if old != new {
                    step.note_change(key, old, new);
                }
            }
        });
    }
}
