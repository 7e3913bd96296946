//! Turns random numbers into calls, and says what each call must return and log.

use super::{Call, INHERITED, Item, NAMES, Picture, Reference, TOP_NAMES, Way};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The numbers that make one step. Smaller ones make a plainer step, so a failure shrinks well.
pub type Dice = [u8; 10];

/// A decision, and the path within the checkout that its event names.
pub type Escape = (&'static str, PathBuf);

pub struct Oracle {
    pub reference: Reference,
    tracked: Picture,
    /// The worker's process has made something at these paths by way of main, so it may be allowed to unlink them there.
    made_at_main: BTreeSet<PathBuf>,
    /// And at these inherited paths by way of the worktree, so it may be refused to unlink them by way of main.
    made_inherited: BTreeSet<PathBuf>,
}

fn pick<T>(items: impl IntoIterator<Item = T>, die: u8) -> Option<T> {
    let mut items = Vec::from_iter(items);
    (!items.is_empty()).then(|| items.swap_remove(die as usize % items.len()))
}

impl Oracle {
    /// Takes the two checkouts as they are before anything is inherited.
    pub fn new(tracked: Picture, mut main: Picture) -> Self {
        main.retain(|path, _| !tracked.contains_key(path));
        let reference = Reference::new(&tracked, &main, &INHERITED);
        Self { reference, tracked, made_at_main: BTreeSet::new(), made_inherited: BTreeSet::new() }
    }

    /// `None` if the dice give nothing that is worth trying.
    pub fn choose(&self, dice: Dice, step: usize) -> Option<(Way, PathBuf, Call)> {
        let [way, kind, detail, daring, paths @ ..] = dice;
        let way = pick([Way::Worktree, Way::Main, Way::Worktree, Way::Main, Way::RealWorktree, Way::RealMain], way)?;
        let picture = self.reference.picture(way);
        let (path, to) = (choose_path(&picture, &paths[..3]), choose_path(&picture, &paths[3..]));
        let (text, slot) = (format!("{step:03}{}", "+".repeat(detail as usize / 3 % 3)), detail as usize % 3);
        let call = match kind % 21 {
            0..3 => Call::Write(text),
            3 => Call::Append(text),
            4 => Call::Truncate(detail as usize % 9),
            5 => Call::Chmod(pick([0o700, 0o750, 0o755], detail)?),
            6..8 => Call::MakeDir,
            8 => Call::Symlink(format!("nowhere-{step}")),
            9 => Call::Link(to),
            10..12 => Call::Unlink,
            12 => Call::RemoveDir,
            13..16 => Call::Rename(to),
            16 => Call::Exchange(to),
            17..19 => Call::Hold { slot, writable: detail % 2 == 1 },
            _ => Call::WriteHeld { slot, text },
        };
        // Most random calls fail, and those teach less.
        (self.is_in_scope(way, &path, &call) && (daring % 10 == 0 || !self.reference.would_fail(way, &path, &call)))
            .then_some((way, path, call))
    }

    /// Leaves out what the reference has no rule for.
    fn is_in_scope(&self, way: Way, path: &Path, call: &Call) -> bool {
        let paths = || [path].into_iter().chain(call.destination());
        let is_tracked = |path: &Path| self.tracked.keys().any(|tracked| path.starts_with(tracked));
        let inside = way.is_inside();
        match (way, call) {
            _ if !paths().all(|path| way.covers(path)) => false,
            (_, Call::WriteHeld { slot, .. }) => inside && self.reference.held.get(slot).is_some_and(|held| held.1),
            // Whether it goes on reading main's copy or the worker's is left open.
            (Way::Main, Call::Hold { writable: false, .. }) if self.reference.is_inherited(path) => false,
            (_, Call::Hold { .. }) => {
                inside && self.reference.find(way, path).is_ok_and(|file| matches!(*file.borrow(), Item::File { .. }))
            }
            // The guard parts a file from the names that it does not know to be the worker's.
            (_, Call::Link(_)) => inside,
            (Way::Main, Call::Rename(to) | Call::Exchange(to)) if paths().any(|path| self.reference.yields(path)) => {
                !self.reference.are_linked(path, to)
            }
            (Way::RealMain, _) if paths().any(is_tracked) => false,
            // An inherited name is replaced only by its like, as a new install does it.
            (Way::RealMain, _) if paths().any(|path| INHERITED.iter().any(|root| path == *root)) => match call {
                Call::Exchange(to) => {
                    let kind = |path| self.reference.find(way, path).map(|it| std::mem::discriminant(&*it.borrow()));
                    kind(path) == kind(to)
                }
                _ => matches!(call, Call::Write(_) | Call::Append(_) | Call::Chmod(_)),
            },
            _ => true,
        }
    }

    /// Checks a call's outcome, and returns the escapes that it must have logged. `None` if that is left open.
    pub fn follow(&mut self, way: Way, path: &Path, call: &Call, outcome: Result<(), i32>) -> Option<Vec<Escape>> {
        let mut judged = vec![call.destination().unwrap_or(path)];
        judged.extend(matches!(call, Call::Rename(_) | Call::Exchange(_)).then_some(path));
        let strays = way == Way::Main && !judged.iter().all(|path| self.reference.is_inherited(path));
        let is_file = self.reference.find(way, path).is_ok_and(|found| !matches!(*found.borrow(), Item::Dir { .. }));
        let guarded = strays && matches!(call, Call::Unlink) && is_file && !is_ignored(path);
        let is_last_copy = way == Way::Main && matches!(call, Call::Unlink) && self.made_inherited.contains(path);
        let blocked = (guarded && (outcome.is_err() || !self.made_at_main.contains(path)))
            || (is_last_copy && outcome == Err(libc::EROFS));
        let idle = call.destination().is_some_and(|to| self.reference.is_same(way, path, to));

        let expected = if blocked { Err(libc::EROFS) } else { self.reference.call(way, path, call) };
        assert_eq!(outcome, expected, "the outcome differs from the reference's");
        if way == Way::Main && outcome.is_ok() {
            self.made_at_main.insert(judged[0].into());
        } else if way == Way::Worktree && outcome.is_ok() && self.reference.is_inherited(judged[0]) {
            self.made_inherited.insert(judged[0].into());
        }

        let decision = if blocked { "blocked" } else { "redirected" };
        let escape = (blocked || (strays && outcome.is_ok())).then(|| (decision, judged[judged.len() - 1].into()));
        // A file that is held open has its event with its first change, whichever call makes that.
        (!idle && !matches!(call, Call::Hold { .. } | Call::WriteHeld { .. })).then(|| Vec::from_iter(escape))
    }

    /// Where what was seen by that way differs from what should be there.
    pub fn differences(&self, way: Way, seen: &Picture) -> Vec<String> {
        let mut expected = self.reference.picture(way);
        if way == Way::RealMain {
            expected.extend(self.tracked.clone());
        }
        differences(&format!("{way:?}"), seen, &expected)
    }

    pub fn held_differences(&self, seen: &Picture) -> Vec<String> {
        differences("held", seen, &self.reference.held_picture())
    }
}

/// Mostly something that exists, or a name in a folder that does.
fn choose_path(picture: &Picture, dice: &[u8]) -> PathBuf {
    let dirs = picture.iter().filter(|(_, item)| matches!(item, Item::Dir { .. }));
    let (name, top) = (pick(NAMES, dice[2]).unwrap(), pick(TOP_NAMES, dice[1]).unwrap());
    let chosen = match dice[0] % 10 {
        0..4 => pick(picture.keys(), dice[1]).cloned(),
        4..8 => pick(dirs, dice[1]).map(|(dir, _)| dir.join(name)),
        8 => Some(Path::new(top).join(name)),
        _ => None,
    };
    chosen.unwrap_or(top.into())
}

/// For a file, by the project's `.gitignore`.
fn is_ignored(path: &Path) -> bool {
    path.starts_with(".env")
        || path.parent().is_some_and(|dir| dir.starts_with("data") || dir.starts_with("node_modules"))
}

fn differences(place: &str, seen: &Picture, expected: &Picture) -> Vec<String> {
    let paths: BTreeSet<_> = seen.keys().chain(expected.keys()).collect();
    let differing = paths.into_iter().filter(|path| seen.get(*path) != expected.get(*path));
    differing.map(|path| format!("{place} {path:?}: {:?}, expected {:?}", seen.get(path), expected.get(path))).collect()
}
