//! Carries a plan out, whole or not at all.
//!
//! All content is first staged in the store, so a full disk stops it before any change. The changes are then drafted
//! as any step's are, which keeps all that they replace. An undo that fails or is killed half way is so itself a step,
//! and taking that step back rolls it back.

use super::plan::{Action, Conflicts, Plan, Source};
use crate::error::{Context, Error, Result};
use crate::history::content::Content;
use crate::history::objects;
use crate::history::record::{self, Draft, Threat, copy_start, set_time};
use crate::history::site::History;
use crate::history::state::{Area, FileState, Key, Stamp, State};
use crate::history::step::{Kind, Step};
use crate::repo::lockfile;
use crate::sys::{Errno, RootedPath, Stat, copy, files, is, optional};
use rustc_hash::FxHashSet;
use rustix::fs::{FileType, Mode, OFlags, RenameFlags};
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::Duration;

/// It holds the number of an undo that has begun to make its changes.
const PENDING: &str = "undo-pending";
const STAGED: &str = "undo-staged";
const INDEX_DRAFT: &str = "undo-index";
/// Editors lock the index for a moment now and then.
const INDEX_TIMEOUT: Duration = Duration::from_secs(3);

/// Changes the worker's refs and settings, by the rules of its guard.
pub trait Setter {
    /// Refuses if the worker may not make one of these changes.
    fn check(&self, values: &[(Key, State)]) -> Result<()>;
    fn set(&self, values: &[(Key, State)]) -> Result<()>;
}

/// Only one exists for a worktree at a time.
pub struct Undoer<'a> {
    history: &'a Arc<History>,
    setter: &'a dyn Setter,
    _lock: File,
}

type Staged<'p> = BTreeMap<&'p Key, (RootedPath, State)>;

impl<'a> Undoer<'a> {
    /// Waits for any other.
    pub fn new(history: &'a Arc<History>, setter: &'a dyn Setter) -> Result<Self> {
        Ok(Self { history, setter, _lock: history.store.lock("undo.lock").context("cannot lock the history")? })
    }

    /// Whether an undo is making its changes, or was killed while it did.
    pub fn is_pending(store: &crate::history::Store) -> bool {
        store.path(PENDING).exists()
    }

    /// Rolls back an undo that did not finish. Returns whether there was one.
    pub fn roll_back(&self) -> Result<bool> {
        let (history, step) = (self.history, "cannot roll back an undo that did not finish");
        if !Self::is_pending(&history.store) {
            return Ok(false);
        }
        lockfile::recover(&history.path(&history.own_index()).path(), &history.store.path(INDEX_DRAFT).path());
        record::recover(history).context(step)?;
        let first = history.store.note(PENDING).unwrap_or(u64::MAX);
        let (steps, _) = history.store.steps(first).context(step)?;
        let aborted = Vec::from_iter(steps.iter().filter(|step| step.kind == Kind::Aborted));
        let plan = Plan::new(history, &Content::new(history, &steps), &aborted, &[], Conflicts::LeaveAlone)?;
        if plan.effects().next().is_some() {
            let staged = self.stage(&plan).context(step)?;
            let head = Step::new(Kind::Aborted, format!("treeguard: roll back step {first}"));
            let mut draft = Draft::begin(history.clone(), head).context(step)?;
            let done = self.change(&plan, &staged, &mut draft);
            record::seal(draft).context(step).and(done.context(step))?;
        }
        self.clear().context(step).map(|()| !aborted.is_empty())
    }

    /// Refuses what `apply` would refuse because of the worker's rights.
    pub fn check(&self, plan: &Plan) -> Result<()> {
        let values = values(plan);
        if values.is_empty() { Ok(()) } else { self.setter.check(&values) }
    }

    /// `later` are the steps from the first of the plan's on. Returns the undo's own step.
    pub fn apply(&self, plan: &Plan, later: &[Step], command: String) -> Result<Option<Step>> {
        let (history, store) = (self.history, &self.history.store);
        let prepare = || {
            let staged = self.stage(plan).context("cannot prepare the undo, so nothing was changed")?;
            let refs = plan.actions.iter().filter(|(key, _)| key.area() == Area::Ref).map(|(_, action)| &action.target);
            let index = staged.get(&history.own_index()).map(|(file, _)| file);
            objects::bring_back(history, later, &Vec::from_iter(refs), index)?;
            let draft = Draft::begin(history.clone(), Step::new(Kind::Undo, command));
            let draft = draft.and_then(|draft| store.set_note(PENDING, &draft.number()).map(|()| draft));
            Result::Ok((staged, draft.context("cannot write the history, so nothing was changed")?))
        };
        let (staged, mut draft) = prepare().inspect_err(|_| drop(self.clear()))?;
        let done = self.change(plan, &staged, &mut draft);
        if done.is_err() {
            draft.set_kind(Kind::Aborted);
        }
        match done.and(record::seal(draft).context("cannot write the history")) {
            Ok(step) => self.clear().context("cannot write the history").map(|()| step),
            Err(error) => Err(match self.roll_back() {
                Ok(_) => error.hint("nothing was changed; try again"),
                Err(also) => error.hint(format!("{also}; the next `treeguard history` or `undo` tries that again")),
            }),
        }
    }

    fn clear(&self) -> io::Result<()> {
        optional(self.history.store.path(PENDING).unlink())?;
        self.history.store.path(STAGED).remove_all()
    }

    fn stage<'p>(&self, plan: &'p Plan) -> io::Result<Staged<'p>> {
        let dir = self.history.store.path(STAGED);
        dir.remove_all()?;
        dir.make_dirs(0o700)?;
        let (dir, mut staged) = (RootedPath::root(&dir.path())?, Staged::new());
        for (key, action) in &plan.actions {
            crate::interrupt::check()?;
            let place = dir.join(staged.len().to_string());
            let state = match (&action.target, &action.source) {
                (State::File(file), Source::Nothing | Source::Copy(_)) => stage_file(&place, file, action)?,
                (State::Link(target), _) => place.symlink(target).map(|()| action.target.clone())?,
                (&State::Pipe { mode }, _) => {
                    place.make_node(FileType::Fifo, mode, 0).and_then(|()| chmod(&place, mode))?;
                    action.target.clone()
                }
                _ => continue,
            };
            staged.insert(key, (place, state));
        }
        Ok(staged)
    }

    fn change(&self, plan: &Plan, staged: &Staged, draft: &mut Draft) -> Result<()> {
        let values = values(plan);
        for (key, target) in &values {
            self.announce(draft, key, &plan.actions[key], Threat::None)?;
            draft.intend(key, target);
        }
        if !values.is_empty() {
            let set = self.setter.set(&values);
            values.iter().for_each(|(key, _)| draft.after(key, None));
            set?;
        }
        let files = Vec::from_iter(plan.actions.iter().filter(|(key, _)| key.is_on_disk()));
        let mut changer = Changer { undoer: self, plan, draft, overwritten: FxHashSet::default() };
        let stays = |action: &Action| action.target == State::Absent || action.target.is_dir();
        let is_in_the_way = |key: &Key| {
            let mut above = std::iter::successors(Some(key.clone()), Key::parent);
            above.any(|key| plan.actions.get(&key).is_some_and(|action| !stays(action)))
        };
        files.iter().try_for_each(|(key, action)| changer.open_up(key, action))?;
        for &(key, action) in files.iter().rev() {
            let goes_now = match action.now.is_dir() {
                true => !action.target.is_dir() && is_in_the_way(key),
                false => action.now != State::Absent && stays(action) && !matches!(action.source, Source::MovedAway),
            };
            goes_now.then(|| changer.remove(key, action)).transpose()?;
        }
        files.iter().try_for_each(|(key, action)| changer.make(key, action, staged.get(key)))?;
        files.iter().rev().try_for_each(|(key, action)| changer.finish_folder(key, action))
    }

    /// Fails if someone has changed it since the plan was made, or if what is there cannot be kept.
    fn announce(&self, draft: &mut Draft, key: &Key, action: &Action, threat: Threat) -> Result<()> {
        let now = draft.before(key, None, threat);
        let is_as_planned =
            now.looks_like(&action.now) || now == State::Absent || (now.is_dir() && action.now.is_dir());
        let problem = match () {
            () if !is_as_planned => "has just been changed",
            () if threat != Threat::None && now.file().is_some() && !draft.has_kept(key) => "cannot be kept",
            () => return Ok(()),
        };
        draft.after(key, Some(now));
        Err(Error::refusal(format!("{} {problem}", key.shown().display())))
    }
}

fn values(plan: &Plan) -> Vec<(Key, State)> {
    let values = plan.actions.iter().filter(|(key, _)| !key.is_on_disk());
    values.map(|(key, action)| (key.clone(), action.target.clone())).collect()
}

fn stage_file(place: &RootedPath, file: &FileState, action: &Action) -> io::Result<State> {
    let copy = place.open(OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY, 0o600)?;
    if let Source::Copy(found) = &action.source {
        let source = found.open()?;
        copy_start(&source, &copy, found.size)?;
        found.check(&source)?;
    }
    rustix::fs::fchmod(&copy, Mode::from_raw_mode(file.mode))?;
    if action.is_ignored {
        set_time(&copy, file.stamp)?;
    }
    Ok(State::of(Some(&Stat::of(&copy)?)).unwrap_or(State::Unknown))
}

fn chmod(path: &RootedPath, mode: u32) -> io::Result<()> {
    Ok(rustix::fs::chmod(files::fd_path(&path.open_to_read(OFlags::PATH)?), Mode::from_raw_mode(mode))?)
}

/// Makes the changes on disk, each between the draft's `before` and `after`.
struct Changer<'a> {
    undoer: &'a Undoer<'a>,
    plan: &'a Plan,
    draft: &'a mut Draft,
    /// One write puts all names of a file back.
    overwritten: FxHashSet<Stamp>,
}

impl Changer<'_> {
    fn change(
        &mut self, key: &Key, (threat, intent): (Threat, Option<&State>),
        work: impl FnOnce(&RootedPath) -> io::Result<()>,
    ) -> Result<()> {
        self.undoer.announce(self.draft, key, &self.plan.actions[key], threat)?;
        intent.into_iter().for_each(|intent| self.draft.intend(key, intent));
        let done = work(&self.undoer.history.path(key));
        self.draft.after(key, None);
        done.context(format_args!("cannot put {} back", key.shown().display()))
    }

    fn open_up(&mut self, key: &Key, action: &Action) -> Result<()> {
        match action.now {
            State::Dir { mode, .. } if mode & 0o700 != 0o700 => {
                self.change(key, (Threat::None, Some(&action.now)), |dir| chmod(dir, mode | 0o700))
            }
            _ => Ok(()),
        }
    }

    fn remove(&mut self, key: &Key, action: &Action) -> Result<()> {
        let remove = if action.now.is_dir() { RootedPath::remove_dir } else { RootedPath::unlink };
        self.change(key, (Threat::Unlink, Some(&action.target)), |path| optional(remove(path)).map(drop))
    }

    fn make(&mut self, key: &Key, action: &Action, staged: Option<&(RootedPath, State)>) -> Result<()> {
        let (history, target) = (self.undoer.history, &action.target);
        match (&action.source, target, staged) {
            (Source::Move(from), ..) => {
                let source = &self.plan.actions[from];
                self.undoer.announce(self.draft, from, source, Threat::None)?;
                self.draft.intend(from, &State::Absent);
                let rename = |path: &RootedPath| {
                    history.path(from).rename(path, RenameFlags::empty())?;
                    target.file().map_or(Ok(()), |file| chmod(path, file.mode))
                };
                let moved = self.change(key, (Threat::Unlink, Some(&source.now)), rename);
                self.draft.after(from, None);
                [from, key].into_iter().filter(|_| target.is_dir()).for_each(|key| self.draft.make_opaque(key));
                moved
            }
            (Source::Itself, State::File(file), _) => {
                self.change(key, (Threat::None, None), |path| chmod(path, file.mode))
            }
            (_, State::Dir { .. }, _) if !action.now.is_dir() => {
                self.change(key, (Threat::None, Some(target)), |dir| dir.make_dirs(0o700))
            }
            (_, State::File(file), Some((place, _))) if has_other_names(action) => {
                match self.overwritten.insert(file.stamp) {
                    true => self.change(key, (Threat::Overwrite, None), |path| overwrite(place, path)),
                    false => Ok(()),
                }
            }
            (.., Some((place, state))) if *key == history.own_index() && action.now.file().is_some() => {
                let draft = history.store.path(INDEX_DRAFT).path();
                self.change(key, (Threat::Unlink, Some(state)), |index| {
                    let stage = |draft: &std::path::Path| {
                        std::fs::remove_file(draft).and(std::fs::hard_link(place.path(), draft))
                    };
                    lockfile::rewrite(&index.path(), &draft, INDEX_TIMEOUT, stage).map_err(|error| {
                        if is(&error, Errno::BUSY) { io::Error::other("another git holds its lock") } else { error }
                    })
                })
            }
            (.., Some((place, state))) => self
                .change(key, (Threat::Unlink, Some(state)), |path| copy::relocate(place, path, RenameFlags::empty())),
            _ => Ok(()),
        }
    }

    fn finish_folder(&mut self, key: &Key, action: &Action) -> Result<()> {
        match (&action.now, &action.target, self.undoer.history.look(key)) {
            (_, &State::Dir { mode, .. }, State::Dir { mode: now, .. }) if mode != now => {
                self.draft.before(key, None, Threat::None);
                self.draft.intend(key, &action.target);
                let done = chmod(&self.undoer.history.path(key), mode);
                self.draft.after(key, None);
                done.context(format_args!("cannot put {} back", key.shown().display()))
            }
            (State::Dir { .. }, State::Absent, State::Dir { .. }) => {
                // One that has just got a new file stays.
                let remove = |dir: &RootedPath| {
                    dir.remove_dir().or_else(|error| if is(&error, Errno::NOTEMPTY) { Ok(()) } else { Err(error) })
                };
                self.change(key, (Threat::None, Some(&State::Absent)), remove)
            }
            _ => Ok(()),
        }
    }
}

/// Whether it is still the file that it was, with the same hard links. A new file would part it from those.
fn has_other_names(action: &Action) -> bool {
    let files = action.now.file().zip(action.target.file());
    files.is_some_and(|(now, then)| now.stamp.id() == then.stamp.id() && now.links == then.links && now.links > 1)
}

fn overwrite(staged: &RootedPath, path: &RootedPath) -> io::Result<()> {
    let stat = staged.stat()?;
    [staged, path].into_iter().try_for_each(|file| chmod(file, 0o600))?;
    let copy = path.open(OFlags::WRONLY | OFlags::TRUNC, 0)?;
    copy_start(&staged.open_to_read(OFlags::empty())?, &copy, stat.size)?;
    chmod(path, stat.mode)
}
