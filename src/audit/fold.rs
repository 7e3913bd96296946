//! Makes rows of events as people count them. A save through a temporary file is one write of the final name. Of one
//! step's escapes, all to one file are one, and so are all its removals. So is an install.

use super::{Event, Op};
use crate::policy::Decision;
use crate::repo::generated::Generated;
use jiff::{SignedDuration, Timestamp};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};

/// How long a follower waits for an event that is under way, such as the rename that ends a save.
pub const GRACE: SignedDuration = SignedDuration::from_millis(300);
/// A file that has had its name for longer was no temporary one.
const LONGEST_SAVE: SignedDuration = SignedDuration::from_secs(5);
/// How many rows are held back, and how many new files are remembered at the least.
const WINDOW: usize = 4096;
/// More events than this, of one step in one folder of dependencies, are an install.
const MOST_BY_HAND: usize = 20;

/// Holds rows back for a while, in case a rename shows them to be about a temporary file.
pub struct Coalescer<Row> {
    held: VecDeque<Option<(Timestamp, Row)>>,
    /// How many rows have left `held`.
    released: usize,
    /// By the hash of the worker and the path. When the first map is full it replaces the second.
    new_files: [FxHashMap<u64, NewFile>; 2],
    /// The rows of escapes, by the hash of what they stand for.
    groups: FxHashMap<u64, Group>,
    /// By the hash of the step and the folder.
    installs: FxHashMap<u64, Install>,
}

#[derive(Default)]
struct Install {
    events: usize,
    /// Once it is known for an install, only one.
    rows: Vec<usize>,
}

struct Group {
    row: usize,
    /// For removals: how many, and the folders that hold all that was named and all that went.
    removals: u64,
    above: [PathBuf; 2],
}

/// Counts escapes as their rows would show them.
#[derive(Default)]
pub struct Escapes {
    folder: Coalescer<()>,
    released: u64,
}

impl Escapes {
    pub fn add(&mut self, alarm: &Event) {
        self.folder.push(alarm, true, |_| ());
        self.released += std::iter::from_fn(|| self.folder.pop(Timestamp::MIN)).count() as u64;
    }

    pub fn count(&self) -> u64 {
        self.released + self.folder.held.iter().flatten().count() as u64
    }
}

struct NewFile {
    created: Timestamp,
    decision: Decision,
    raised_alarm: bool,
    step: Option<u64>,
    rows: SmallVec<[usize; 4]>,
}

impl<Row> Default for Coalescer<Row> {
    fn default() -> Self {
        Self {
            held: VecDeque::new(),
            released: 0,
            new_files: Default::default(),
            groups: FxHashMap::default(),
            installs: FxHashMap::default(),
        }
    }
}

impl<Row> Coalescer<Row> {
    /// Takes every event, so that a rename is understood even if only it is `wanted`.
    pub fn push(&mut self, event: &Event, wanted: bool, mut row: impl FnMut(&Event) -> Row) {
        let key = FxBuildHasher.hash_one((&event.worker, &event.path, &event.path_hex));
        if wanted && (self.joins_an_install(event, &mut row) || self.joins_a_row(event, key, &mut row)) {
            return;
        }
        let number = wanted.then_some(self.released + self.held.len());
        let mut write = None;
        match event.op {
            _ if event.decision == Decision::Blocked => {}
            Op::Create => self.remember(key, event, number),
            Op::Write | Op::Chmod | Op::Chown | Op::Utime | Op::Xattr => {
                if let Some(file) = self.new_files.iter_mut().find_map(|files| files.get_mut(&key)) {
                    file.raised_alarm |= event.raises_alarm();
                    file.rows.retain(|number| *number >= self.released);
                    file.rows.extend(number);
                }
            }
            Op::Rename => {
                if let Some(file) = self.forget(key).filter(|file| wanted && file.is_saved_by(event)) {
                    for at in file.rows.iter().filter_map(|number| number.checked_sub(self.released)) {
                        self.held[at] = None;
                    }
                    write = as_write(event);
                }
            }
            _ => drop(self.forget(key)),
        }
        let event = write.as_ref().unwrap_or(event);
        if wanted && !(write.is_some() && self.joins_a_row(event, 0, &mut row)) {
            if let Some(group) = group_of(event) {
                if self.groups.len() >= 2 * WINDOW {
                    self.groups.retain(|_, group| group.row >= self.released);
                }
                let above =
                    [Some(event.exact_path()), event.exact_target()].map(|path| path.unwrap_or_default().into_owned());
                self.groups.insert(group, Group { row: self.released + self.held.len(), removals: 1, above });
            }
            if let Some(install) = install_of(event).and_then(|key| self.installs.get_mut(&key)) {
                install.rows.push(self.released + self.held.len());
            }
            self.held.push_back(Some((event.time, row(event))));
        }
    }

    /// Whether the event is one of an install, whose row then counts it.
    fn joins_an_install(&mut self, event: &Event, row: &mut impl FnMut(&Event) -> Row) -> bool {
        let Some(key) = install_of(event) else { return false };
        if self.installs.len() >= WINDOW {
            self.installs.clear();
        }
        let install = self.installs.entry(key).or_default();
        install.events += 1;
        if install.events <= MOST_BY_HAND {
            return false;
        }
        let mut held = install.rows.drain(..).filter_map(|number| number.checked_sub(self.released));
        let place = held.next().filter(|&at| at < self.held.len()).unwrap_or(self.held.len());
        for at in held {
            if let Some(other) = self.held.get_mut(at) {
                *other = None;
            }
        }
        if place == self.held.len() {
            self.held.push_back(None);
        }
        install.rows.push(self.released + place);
        let path = event.exact_path();
        let target = event.exact_target();
        let folder = dependency_folder(&path).unwrap_or(&path);
        let all = Event::new(&event.worker, Op::Write, event.decision, &event.rule, folder)
            .with_target(target.as_deref().and_then(dependency_folder));
        let Event { time, pid, routine, step, .. } = *event;
        let process = event.process.as_ref().into();
        let folded = install.events as u64;
        self.held[place] = Some((time, row(&Event { time, pid, routine, step, process, folded, ..all })));
        true
    }

    /// Whether an escape is one more of a row that is still held. `file` is its key among the new files.
    fn joins_a_row(&mut self, event: &Event, file: u64, row: &mut impl FnMut(&Event) -> Row) -> bool {
        let Some(key) = group_of(event) else { return false };
        let is_new = |files: &FxHashMap<u64, NewFile>| {
            files.get(&file).is_some_and(|it| it.step == event.step && !it.rows.is_empty())
        };
        // A temporary file that came and went has the row of its making.
        if event.op == Op::Unlink && event.decision == Decision::Redirected && self.new_files.iter().any(is_new) {
            return self.forget(file).is_some();
        }
        let Some(group) = self.groups.get_mut(&key) else { return false };
        let Some(Some(held)) = group.row.checked_sub(self.released).and_then(|at| self.held.get_mut(at)) else {
            return false;
        };
        held.0 = event.time;
        if is_removal(event) {
            group.removals += 1;
            for (above, path) in group.above.iter_mut().zip([Some(event.exact_path()), event.exact_target()]) {
                while path.as_ref().is_some_and(|path| !path.starts_with(&above)) && above.pop() {}
            }
            let [path, target] = &group.above;
            let all = Event::new(&event.worker, Op::Unlink, event.decision, &event.rule, path)
                .with_target(event.target.as_ref().map(|_| &**target));
            let Event { time, pid, routine, step, .. } = *event;
            held.1 = row(&Event {
                time,
                pid,
                routine,
                step,
                process: event.process.as_ref().into(),
                folded: group.removals,
                ..all
            });
        }
        true
    }

    /// The next row that there is no room to hold, or that is older than `cutoff`.
    pub fn pop(&mut self, cutoff: Timestamp) -> Option<Row> {
        while self.held.len() > WINDOW || self.held.front()?.as_ref().is_none_or(|(time, _)| *time < cutoff) {
            self.released += 1;
            if let Some((_, row)) = self.held.pop_front()? {
                return Some(row);
            }
        }
        None
    }

    fn remember(&mut self, key: u64, event: &Event, number: Option<usize>) {
        if self.new_files[0].len() >= WINDOW {
            self.new_files.swap(0, 1);
            self.new_files[0].clear();
        }
        let created = event.time;
        let decision = event.decision;
        let raised_alarm = event.raises_alarm();
        self.new_files[0].insert(
            key,
            NewFile { created, decision, raised_alarm, step: event.step, rows: number.into_iter().collect() },
        );
    }

    fn forget(&mut self, key: u64) -> Option<NewFile> {
        let [latest, earlier] = self.new_files.each_mut().map(|files| files.remove(&key));
        latest.or(earlier)
    }
}

impl NewFile {
    /// Folding never hides an escape behind a milder event.
    fn is_saved_by(&self, rename: &Event) -> bool {
        rename.time.duration_since(self.created) <= LONGEST_SAVE
            && rename.decision == self.decision
            && (rename.raises_alarm() || !self.raised_alarm)
    }
}

/// The outermost one above a path.
fn dependency_folder(path: &Path) -> Option<&Path> {
    path.ancestors().skip(1).filter(|dir| Generated::by_name(dir) == Some(Generated::Dependencies)).last()
}

/// `None` for an event that cannot be part of an install.
fn install_of(event: &Event) -> Option<u64> {
    // A log has millions of events, and this test is much quicker than a look at each name.
    let may_be = Generated::DEPENDENCIES.iter().any(|name| event.path.contains(name));
    let step = event.step.filter(|_| may_be && !event.raises_alarm() && event.decision != Decision::Blocked)?;
    Some(FxBuildHasher.hash_one((&event.worker, step, event.decision, dependency_folder(&event.exact_path())?)))
}

fn is_removal(event: &Event) -> bool {
    matches!(event.op, Op::Unlink | Op::Rmdir)
}

/// `None` for an event that has a row to itself.
fn group_of(event: &Event) -> Option<u64> {
    let step = event.step.filter(|_| event.decision.is_escape() && event.to.is_none())?;
    let subject = (!is_removal(event)).then_some((&event.path, &event.path_hex));
    Some(FxBuildHasher.hash_one((&event.worker, step, event.decision, event.routine, subject)))
}

fn as_write<'a>(rename: &Event<'a>) -> Option<Event<'a>> {
    let mut write = rename.clone();
    (write.op, write.path, write.path_hex) = (Op::Write, write.to.take()?, write.to_hex.take());
    Some(write)
}

#[cfg(test)]
mod tests {
    use super::*;
    use Decision::*;

    fn event(op: Op, decision: Decision, path: &'static str) -> Event<'static> {
        Event { time: Timestamp::UNIX_EPOCH, ..Event::new("w", op, decision, "rule", Path::new(path)) }
    }

    fn rename(decision: Decision) -> Event<'static> {
        event(Op::Rename, decision, "tmp").with_to(Some(Path::new("final")))
    }

    fn folded<'a>(events: impl IntoIterator<Item = Event<'a>>) -> Vec<String> {
        let mut folder = Coalescer::default();
        let mut rows = Vec::new();
        for event in events {
            folder.push(&event, true, |event| format!("{} {}", event.op.name(), event.path));
            rows.extend(folder.pop(Timestamp::MIN));
            assert!(folder.held.len() <= WINDOW + 1);
        }
        rows.extend(std::iter::from_fn(|| folder.pop(Timestamp::MAX)));
        rows
    }

    #[test]
    fn a_save_is_one_write_whatever_happens_between() {
        let [create, chmod] = [Op::Create, Op::Chmod].map(|op| event(op, Redirected, "tmp"));
        let events = [create, event(Op::Mkdir, Allowed, "other"), chmod, rename(Redirected)];
        assert_eq!(folded(events), ["mkdir other", "write final"]);
    }

    #[test]
    fn a_steps_escapes_are_one_row_for_each_file_and_one_for_its_removals() {
        let in_step =
            |step, events: Vec<Event<'static>>| events.into_iter().map(move |it| Event { step: Some(step), ..it });
        let save =
            || vec![event(Op::Create, Redirected, "tmp"), event(Op::Chmod, Redirected, "tmp"), rename(Redirected)];
        let scratch = [Op::Create, Op::Unlink].map(|op| event(op, Redirected, "scratch")).into();
        let removals = ["/m/d/a/1", "/m/d/a", "/m/d/b"].map(|path| event(Op::Unlink, Redirected, path)).into();
        let first = [save(), save(), vec![event(Op::Utime, Redirected, "final")], scratch, removals].concat();
        let rows = folded(in_step(1, first).chain(in_step(2, save())));
        assert_eq!(rows, ["write final", "create scratch", "unlink /m/d", "write final"]);
    }

    #[test]
    fn an_install_is_one_row_and_a_change_by_hand_is_not_folded() {
        let in_step = |step, op, path| Event { step: Some(step), ..event(op, Allowed, path) };
        let install = std::iter::repeat_n(in_step(1, Op::Mkdir, "/w/node_modules/a/node_modules/b"), 3 * WINDOW);
        let rest = [in_step(1, Op::Write, "/w/package.json"), in_step(2, Op::Write, "/w/node_modules/a/index.js")];
        let rows = ["write /w/node_modules", "write /w/package.json", "write /w/node_modules/a/index.js"];
        assert_eq!(folded(install.chain(rest)), rows);
    }

    #[test]
    fn other_renames_stay_renames() {
        let late = Timestamp::from_second(60).unwrap();
        for rename in [
            rename(Blocked),
            rename(Allowed),
            Event { routine: true, ..rename(Redirected) },
            Event { time: late, ..rename(Redirected) },
            Event { worker: "another".into(), ..rename(Redirected) },
        ] {
            assert_eq!(folded([event(Op::Create, Redirected, "tmp"), rename]), ["create tmp", "rename tmp"]);
        }
        assert_eq!(folded([event(Op::Write, Allowed, "tmp"), rename(Allowed)]), ["write tmp", "rename tmp"]);
    }

    #[test]
    fn a_rename_beyond_the_window_takes_no_other_row_away() {
        let between = std::iter::repeat_n(event(Op::Write, Allowed, "other"), 2 * WINDOW);
        let rows = folded([event(Op::Create, Allowed, "tmp")].into_iter().chain(between).chain([rename(Allowed)]));
        assert_eq!(rows.len(), 2 * WINDOW + 2);
    }
}
