//! Format 2 had a list of `steps`, their `drafts`, and each step's files in `kept/STEP/NUMBER`.
//!
//! A state named its kept file as `blob`, or as `within` a later stamp whose content starts with its own. That could be a
//! file of the worktree, so this must run before anything writes there.

use crate::audit::reader::Reader;
use crate::audit::{Event, checkouts, log_dir};
use crate::history::state::{Area, Content, Key, OWN_GIT_DIR, PathState, Stamp};
use crate::history::step::{Change, Step, nanoseconds};
use crate::history::store::drafts::Record;
use crate::history::store::{Journal, Store, Usage, lines};
use crate::repo::{Repo, Worktree};
use crate::sys::{Stat, optional};
use rustc_hash::FxHashMap;
use rustix::fs::OFlags;
use serde::Deserialize;
use serde_json::{Value, json};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// These are the same in both formats.
const NOTES: [&str; 4] = ["next", "prompt", "bypassed", "undo-pending"];

/// An event that is further than this from a change is taken for another worker's.
const NEAREST_EVENT: Duration = Duration::from_secs(10);

/// What a state had that it has no longer.
#[derive(Deserialize, Default)]
#[serde(default)]
struct Former {
    blob: Option<(u64, u32)>,
    within: Option<Stamp>,
    /// A folder whose content was not on record, and which so moved as a whole.
    opaque: bool,
}

/// The files that may have the content of one stamp, and the later stamp that starts with it.
#[derive(Default)]
struct Leads {
    files: Vec<PathBuf>,
    within: Option<Stamp>,
}

struct Converter<'a> {
    old: &'a Path,
    store: &'a Store,
    worktree: Option<&'a Worktree>,
    own_git_dir: Option<OsString>,
}

fn read_lines(file: &Path) -> io::Result<Vec<Value>> {
    let mut all = Vec::new();
    if let Some(file) = optional(File::open(file))? {
        lines::each(file, |line| {
            all.extend(lines::decode(line));
            Ok(())
        })?;
    }
    Ok(all)
}

fn former(state: &Value) -> Former {
    state.get("file").or(state.get("dir")).and_then(|it| Former::deserialize(it).ok()).unwrap_or_default()
}

/// That of the git folder which the steps changed most.
pub fn workers_name(old: &Path) -> Option<String> {
    let mut counts = BTreeMap::<String, usize>::new();
    for step in read_lines(&old.join("steps")).ok()? {
        for key in step["changes"].as_array().into_iter().flatten().map(|change| &change["key"]) {
            if let Some(name) = key[1].as_str().filter(|_| key[0] == "git-dir").and_then(|path| path.split('/').next())
            {
                *counts.entry(name.to_owned()).or_default() += 1;
            }
        }
    }
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(name, _)| name)
}

/// The worktree that a history belonged to, going by the log's events of its last step that changed a file.
pub fn place_by_log(repo: &Repo, old: &Path) -> Option<PathBuf> {
    let steps = read_lines(&old.join("steps")).ok()?;
    let in_worktree = |change: &&Change| change.key.area() == Area::Worktree;
    let (number, change) = steps.iter().rev().find_map(|line| {
        let changes = Vec::<Change>::deserialize(&line["changes"]).ok()?;
        Some((line["number"].as_u64()?, changes.iter().find(in_worktree)?.clone()))
    })?;
    let places = checkouts::noted(repo);
    let mut nearest = None;
    let visit = |event: &Event, _: &str| {
        let path = event.exact_target().unwrap_or(event.exact_path());
        let place = places.iter().filter(|place| path.starts_with(place)).max_by_key(|place| place.as_os_str().len());
        let distance = nanoseconds(event.time).abs_diff(change.time);
        if event.step == Some(number) && nearest.is_none_or(|(least, _)| distance < least) {
            nearest = place.map(|place| (distance, place)).or(nearest);
        }
        Ok(())
    };
    Reader::all(&log_dir(repo)).finish(visit).ok()?;
    nearest.filter(|(distance, _)| *distance < NEAREST_EVENT.as_nanos() as u64).map(|(_, place)| place.clone())
}

/// `worktree` is `None` if it has gone.
pub fn convert(old: &Path, store: &Store, worktree: Option<&Worktree>) -> io::Result<()> {
    let own_git_dir = worktree.map(|it| it.admin_name().to_owned()).or_else(|| workers_name(old).map(Into::into));
    let converter = Converter { old, store, worktree, own_git_dir };
    converter.convert_steps()?;
    for draft in crate::sys::files::children(&old.join("drafts"))? {
        if let Some(number) = draft.file_name().and_then(|name| name.to_str()?.parse().ok()) {
            converter.convert_draft(number)?;
        }
    }
    for name in NOTES {
        if let Some(note) = optional(fs::read(old.join(name)))? {
            store.path(name).replace(&note, 0o600)?;
        }
    }
    Ok(())
}

impl Converter<'_> {
    fn kept(&self, (step, number): (u64, u32)) -> PathBuf {
        self.old.join(format!("kept/{step}/{number}"))
    }

    /// For a key as format 2 had it.
    fn live(&self, key: &Key) -> Option<PathBuf> {
        let top = if key.area() == Area::Worktree { &self.worktree?.path } else { self.worktree?.admin.parent()? };
        Some(top.join(key.path()))
    }

    fn renamed(&self, key: &Key) -> Key {
        match self.own_git_dir.as_ref().and_then(|name| key.path().strip_prefix(name).ok()) {
            Some(rel) if key.area() == Area::GitDir => Key::new(Area::GitDir, OWN_GIT_DIR.as_ref()).join(rel),
            _ => key.clone(),
        }
    }

    /// `None` if that file is not kept.
    fn take_over(&self, blob: (u64, u32)) -> io::Result<Option<Content>> {
        let content = Content::Moved(blob.0, blob.1);
        let path = self.store.contents.path(content);
        if path.exists() {
            return Ok(Some(content));
        }
        Ok(optional(fs::hard_link(self.kept(blob), path.path()))?.map(|()| content))
    }

    fn convert_steps(&self) -> io::Result<()> {
        let (mut steps, mut leads) = (Vec::new(), FxHashMap::<Stamp, Leads>::default());
        for mut line in read_lines(&self.old.join("steps"))? {
            let heads = line["heads"].take();
            let Ok(step) = Step::deserialize(&line) else { continue };
            let formers =
                (0..step.changes.len()).map(|at| ["before", "after"].map(|it| former(&line["changes"][at][it])));
            let formers = Vec::from_iter(formers);
            for (change, formers) in step.changes.iter().zip(&formers) {
                for (state, former) in [&change.before, &change.after].into_iter().zip(formers) {
                    let Some(file) = state.file() else { continue };
                    let leads = leads.entry(file.stamp).or_default();
                    leads
                        .files
                        .extend(former.blob.map(|blob| self.kept(blob)).into_iter().chain(self.live(&change.key)));
                    leads.within = leads.within.or(former.within.filter(|later| *later != file.stamp));
                }
            }
            steps.push((step, heads, formers));
        }
        let mut converted = Vec::new();
        let mut ended = 0;
        for (mut step, heads, formers) in steps {
            let mut moves = moves_of(&step.changes, &formers);
            for (change, formers) in step.changes.iter_mut().zip(&formers) {
                change.key = self.renamed(&change.key);
                for (state, former) in [&mut change.before, &mut change.after].into_iter().zip(formers) {
                    let Some(file) = state.file_mut() else { continue };
                    file.content = match former.blob {
                        Some(blob) => self.take_over(blob)?,
                        None if former.within.is_some() => self.store_owed(file.stamp, &leads)?,
                        None => None,
                    };
                }
            }
            step.changes.append(&mut moves);
            step.changes.sort_by_key(|change| change.time);
            let first = nanoseconds(step.time);
            let last = step.changes.last().map_or(first, |change| change.time);
            step.heads =
                serde_json::from_value(json!({"before": heads[0], "after": heads[1], "first": first, "last": last}))
                    .ok();
            step.pack = self.take_over((step.number, 0))?;
            ended = last.max(first).max(ended);
            converted.push(Step { ended, ..step });
        }
        Journal(self.store).replace_start(&Usage::lock(self.store)?, 0, &converted)
    }

    fn store_owed(&self, stamp: Stamp, leads: &FxHashMap<Stamp, Leads>) -> io::Result<Option<Content>> {
        for later in std::iter::successors(Some(stamp), |stamp| leads.get(stamp)?.within).take(leads.len()) {
            let has_it = |path: &&PathBuf| {
                let found = Stat::of_path(path).ok().filter(Stat::is_file).map(|stat| Stamp::of(&stat));
                found.is_some_and(|found| (found.size(), found.time()) == (later.size(), later.time()))
            };
            if let Some(path) = leads.get(&later).and_then(|leads| leads.files.iter().find(has_it)) {
                return self.store_start(path, stamp.size());
            }
        }
        Ok(None)
    }

    /// `None` for a file that its owner may not read.
    fn store_start(&self, path: &Path, size: u64) -> io::Result<Option<Content>> {
        File::open(path).ok().map(|file| self.store.contents.put(&file, size)).transpose()
    }

    /// A change's kept file had its number. With none, and unless it was noted as lost, the file had only grown.
    fn convert_draft(&self, number: u64) -> io::Result<()> {
        let lines = read_lines(&self.old.join(format!("drafts/{number}")))?;
        let mut draft = self.store.path(&format!("drafts/{number}")).open(OFlags::CREATE | OFlags::WRONLY, 0o600)?;
        for mut record in lines.iter().filter_map(|line| Record::deserialize(line).ok()) {
            if let Record::Before { id, key, state, .. } = &mut record {
                if let Some(file) = state.to_mut().file_mut() {
                    let has_grown = |path: &PathBuf| {
                        let now = Stat::of_path(path).map(|stat| Stamp::of(&stat));
                        now.is_ok_and(|now| now.id() == file.stamp.id() && now.size() > file.stamp.size())
                    };
                    let live = self.live(key).filter(has_grown).filter(|_| !lines.contains(&json!({"lost": id})));
                    file.content = match (self.take_over((number, *id))?, live) {
                        (None, Some(path)) => self.store_start(&path, file.stamp.size())?,
                        (kept, _) => kept,
                    };
                }
                *key = Cow::Owned(self.renamed(key));
            }
            draft.write_all(&lines::encode(number, &record)?)?;
        }
        Ok(())
    }
}

fn moves_of(changes: &[Change], formers: &[[Former; 2]]) -> Vec<Change> {
    let mut moves = Vec::new();
    for (left, _) in changes.iter().zip(formers).filter(|(_, [before, _])| before.opaque) {
        let PathState::Dir { id, .. } = left.before else { continue };
        let has_it =
            |it: &&Change| it.key != left.key && matches!(it.after, PathState::Dir { id: other, .. } if other == id);
        if let Some(arrival) = changes.iter().find(has_it) {
            moves.push(Change::folder_move(&left.key, &arrival.key, left.time.max(arrival.time) + 1));
        }
    }
    moves
}
