//! Random file operations: by both paths, on inherited files, and from outside.

use super::calls::{Call, Item, NAMES, Picture, Process, TOP_NAMES, look};
use super::reference::{Reference, Way};
use super::{LogTail, Trace, layout_of, seeds};
use crate::faults::OWN_NAMESPACES;
use crate::support::{Fixture, Running, again_inside, eventually, is_inside, read, write};
use fastrand::Rng;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

const STEPS: usize = 60;
const TRACKED: [&str; 3] = ["README.md", "docs/a", "docs/b/c"];
const UNTRACKED: [&str; 9] = [
    "b",
    "notes/a",
    "notes/b/a",
    "data/a",
    "data/c/b",
    ".env",
    "node_modules/a",
    "node_modules/b/a",
    "node_modules/b/c/a",
];
const INHERITED: [&str; 2] = [".env", "node_modules"];
/// How long an edit from outside may take to show. What stays stale, stays so for a day.
const PATIENCE: Duration = Duration::from_secs(10);

#[test]
fn files_behave_as_the_reference_does() {
    if is_inside() {
        return serve();
    }
    seeds(0..4).for_each(|seed| drop(play(seed, &[])));
}

/// With a few watches left, some folders are cached and others are not.
#[test]
fn without_inotify_or_enough_watches_nothing_is_stale() {
    if is_inside() {
        return serve();
    }
    let limits = [("instances", 0), ("watches", 0), ("watches", 12)];
    for seed in seeds(0..3) {
        let (name, most) = limits[seed as usize % limits.len()];
        let limit = format!(r#"echo {most} >/proc/sys/user/max_inotify_{name} && exec "$@""#);
        let f = play(seed, &[&OWN_NAMESPACES[..], &["sh", "-c", &limit, "sh"]].concat());
        assert!(read(f.common.join("worktrees/w1/treeguard/guard.log")).contains("cached"), "no limit was met");
    }
}

fn play(seed: u64, wrapper: &[&str]) -> Fixture {
    let (mut rng, mut trace) = (Rng::with_seed(seed), Trace { seed, steps: Vec::new() });
    let mut world = World::new(seed, wrapper);
    let other = look(&world.f.other);
    for step in 0..STEPS {
        if step == STEPS / 2 {
            trace.steps.push("a new guard".into());
            world = world.with_a_new_guard(wrapper);
        }
        let (way, path, call) = world.choose(&mut rng, step);
        trace.steps.push(format!("{way:?} {path:?} {call:?}"));
        let outcome = world.step(way, &path, &call);
        trace.steps.last_mut().unwrap().push_str(&format!(" -> {outcome:?}"));
        world.compare(matches!(way, Way::RealWorktree | Way::RealMain), rng.bool());
        assert_eq!(look(&world.f.other), other);
    }
    world.f
}

#[derive(Serialize, Deserialize)]
enum Order {
    Call(PathBuf, PathBuf, Call),
    Look(PathBuf),
    LookAtHeld,
}

/// The piece inside the guard: it does what it is told, until the test hangs up.
fn serve() {
    let socket = UnixStream::connect(Path::new(&env::var_os("T").unwrap()).join("orders")).unwrap();
    let mut process = Process::default();
    for line in BufReader::new(&socket).lines() {
        let answer = match serde_json::from_str(&line.unwrap()).unwrap() {
            Order::Call(top, path, call) => json!(process.call(&top, &path, &call)),
            Order::Look(top) => json!(look(&top)),
            Order::LookAtHeld => json!(process.look_at_held()),
        };
        (&socket).write_all(format!("{answer}\n").as_bytes()).unwrap();
    }
}

struct Worker {
    socket: BufReader<UnixStream>,
    running: Running,
}

impl Worker {
    fn start(f: &Fixture, wrapper: &[&str]) -> Self {
        let listener = UnixListener::bind(f.top.join("orders")).unwrap();
        listener.set_nonblocking(true).unwrap();
        let (running, mut accepted) = (again_inside(f, wrapper).limit(Duration::from_secs(600)).spawn(), None);
        eventually("the worker calls", || {
            accepted = listener.accept().ok();
            accepted.is_some()
        });
        fs::remove_file(f.top.join("orders")).unwrap();
        let (socket, _) = accepted.unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        Self { socket: BufReader::new(socket), running }
    }

    fn ask<T: DeserializeOwned>(&mut self, order: Order) -> T {
        self.socket.get_mut().write_all(format!("{}\n", json!(order)).as_bytes()).unwrap();
        let mut line = String::new();
        self.socket.read_line(&mut line).expect("the worker hangs");
        serde_json::from_str(&line).unwrap()
    }
}

struct World {
    worker: Worker,
    f: Fixture,
    reference: Reference,
    tracked: Picture,
    log: LogTail,
    /// The worker's process has made something at these paths by way of main, so it may be allowed to unlink them there.
    made_at_main: BTreeSet<PathBuf>,
    /// And at these inherited paths by way of the worktree, so it may be refused to unlink them by way of main.
    made_inherited: BTreeSet<PathBuf>,
}

impl World {
    fn new(seed: u64, wrapper: &[&str]) -> Self {
        // The reference takes the usual umask for granted.
        rustix::process::umask(0o022.into());
        let f = Fixture::without_git(layout_of(seed));
        f.in_main("rm -r docs issues src");
        TRACKED.iter().for_each(|path| write(f.main.join(path), path));
        f.commit_project("");
        f.add_worktrees();
        UNTRACKED.iter().for_each(|path| write(f.main.join(path), path));
        let (tracked, mut untracked) = (look(&f.wt), look(&f.main));
        untracked.retain(|path, _| !tracked.contains_key(path));
        let reference = Reference::new(&tracked, &untracked, &INHERITED);
        Self {
            worker: Worker::start(&f, wrapper),
            f,
            reference,
            tracked,
            log: LogTail::default(),
            made_at_main: BTreeSet::new(),
            made_inherited: BTreeSet::new(),
        }
    }

    fn with_a_new_guard(mut self, wrapper: &[&str]) -> Self {
        drop(self.worker.socket);
        self.worker.running.wait().exits(0);
        self.f.treeguard(["unmount"]).run();
        self.reference.start_again();
        Self { worker: Worker::start(&self.f, wrapper), ..self }
    }

    fn choose(&self, rng: &mut Rng, step: usize) -> (Way, PathBuf, Call) {
        let ways = [Way::Worktree, Way::Worktree, Way::Main, Way::Main, Way::RealWorktree, Way::RealMain];
        loop {
            let way = rng.choice(ways).unwrap();
            let (path, to) = (self.choose_path(rng, way), self.choose_path(rng, way));
            let (text, slot) = (format!("{step:03}{}", "+".repeat(rng.usize(..3))), rng.usize(..3));
            let call = match rng.u8(..21) {
                0..3 => Call::Write(text),
                3 => Call::Append(text),
                4 => Call::Truncate(rng.usize(..9)),
                5 => Call::Chmod(rng.choice([0o700, 0o750, 0o755]).unwrap()),
                6..8 => Call::MakeDir,
                8 => Call::Symlink(format!("nowhere-{step}")),
                9 => Call::Link(to),
                10..12 => Call::Unlink,
                12 => Call::RemoveDir,
                13..16 => Call::Rename(to),
                16 => Call::Exchange(to),
                17..19 => Call::Hold { slot, writable: rng.bool() },
                _ => Call::WriteHeld { slot, text },
            };
            // Most random calls fail, and those teach less.
            if self.is_in_scope(way, &path, &call)
                && (rng.u8(..10) == 0 || !self.reference.would_fail(way, &path, &call))
            {
                return (way, path, call);
            }
        }
    }

    /// Mostly something that exists, or a name in a folder that does.
    fn choose_path(&self, rng: &mut Rng, way: Way) -> PathBuf {
        let picture = self.reference.picture(way);
        let dirs: Vec<_> = picture.iter().filter(|(_, item)| matches!(item, Item::Dir { .. })).collect();
        let (name, top) = (rng.choice(NAMES).unwrap(), rng.choice(TOP_NAMES).unwrap());
        let chosen = match rng.u8(..10) {
            0..4 => rng.choice(picture.keys()).cloned(),
            4..8 => rng.choice(dirs).map(|(dir, _)| dir.join(name)),
            8 => Some(Path::new(top).join(name)),
            _ => None,
        };
        chosen.unwrap_or(top.into())
    }

    /// Leaves out what the reference has no rule for.
    fn is_in_scope(&self, way: Way, path: &Path, call: &Call) -> bool {
        let paths = || [path].into_iter().chain(destination(call));
        let is_tracked = |path: &Path| self.tracked.keys().any(|tracked| path.starts_with(tracked));
        let inside = matches!(way, Way::Worktree | Way::Main);
        match (way, call) {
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

    /// Makes one call, and checks its outcome and its event.
    fn step(&mut self, way: Way, path: &Path, call: &Call) -> Result<(), i32> {
        let top = if matches!(way, Way::Main | Way::RealMain) { &self.f.main } else { &self.f.wt };
        let outcome = match way {
            Way::Worktree | Way::Main => self.worker.ask(Order::Call(top.clone(), path.into(), call.clone())),
            _ => Process::default().call(top, path, call),
        };
        let mut judged = vec![destination(call).unwrap_or(path)];
        judged.extend(matches!(call, Call::Rename(_) | Call::Exchange(_)).then_some(path));
        let strays = way == Way::Main && !judged.iter().all(|path| self.reference.is_inherited(path));
        let is_file = self.reference.find(way, path).is_ok_and(|found| !matches!(*found.borrow(), Item::Dir { .. }));
        let guarded = strays && matches!(call, Call::Unlink) && is_file && !is_ignored(path);
        let is_last_copy = way == Way::Main && matches!(call, Call::Unlink) && self.made_inherited.contains(path);
        let blocked = (guarded && (outcome.is_err() || !self.made_at_main.contains(path)))
            || (is_last_copy && outcome == Err(libc::EROFS));
        let idle = destination(call).is_some_and(|to| self.reference.is_same(way, path, to));

        let expected = if blocked { Err(libc::EROFS) } else { self.reference.call(way, path, call) };
        assert_eq!(outcome, expected, "the outcome differs from the reference's");
        if way == Way::Main && outcome.is_ok() {
            self.made_at_main.insert(judged[0].into());
        } else if way == Way::Worktree && outcome.is_ok() && self.reference.is_inherited(judged[0]) {
            self.made_inherited.insert(judged[0].into());
        }

        let events = self.log.new_escapes(&self.f);
        let pid = self.worker.running.pid().as_raw_pid() as u32;
        assert!(events.iter().all(|event| event.worker == "w1" && event.pid == pid), "{events:?}");
        // A file that is held open has its event with its first change, whichever call makes that.
        if !idle && !matches!(call, Call::Hold { .. } | Call::WriteHeld { .. }) {
            let named = top.join(judged[judged.len() - 1]);
            let decision = if blocked { "blocked" } else { "redirected" };
            let expected = Vec::from_iter((blocked || (strays && outcome.is_ok())).then_some((decision, &named)));
            assert_eq!(Vec::from_iter(events.iter().map(|event| (&*event.decision, &event.path))), expected);
        }
        outcome
    }

    /// What the worker did shows at once by every path. What was done outside may take a moment.
    fn compare(&mut self, after_outside: bool, main_first: bool) {
        let deadline = Instant::now() + if after_outside { PATIENCE } else { Duration::ZERO };
        loop {
            let mut views = [(Way::Worktree, self.f.wt.clone()), (Way::Main, self.f.main.clone())];
            views.rotate_left(main_first.into());
            let mut found = differences("held", &self.worker.ask(Order::LookAtHeld), &self.reference.held_picture());
            for (way, top) in views {
                let seen = self.worker.ask(Order::Look(top));
                found.extend(differences(&format!("{way:?}"), &seen, &self.reference.picture(way)));
            }
            if found.is_empty() {
                break;
            }
            assert!(Instant::now() < deadline, "the view differs from the reference:\n{}", found.join("\n"));
            thread::sleep(Duration::from_millis(3));
        }
        let main = self.reference.picture(Way::RealMain).into_iter().chain(self.tracked.clone()).collect();
        let mut found = differences("RealMain", &look(&self.f.main), &main);
        found.extend(differences("RealWorktree", &look(&self.f.wt), &self.reference.picture(Way::RealWorktree)));
        assert!(found.is_empty(), "the disk differs from the reference:\n{}", found.join("\n"));
    }
}

fn destination(call: &Call) -> Option<&Path> {
    match call {
        Call::Link(to) | Call::Rename(to) | Call::Exchange(to) => Some(to),
        _ => None,
    }
}

/// For a file, by the fixture's `.gitignore`.
fn is_ignored(path: &Path) -> bool {
    path.starts_with(".env")
        || path.parent().is_some_and(|dir| dir.starts_with("data") || dir.starts_with("node_modules"))
}

fn differences(place: &str, seen: &Picture, expected: &Picture) -> Vec<String> {
    let paths: BTreeSet<_> = seen.keys().chain(expected.keys()).collect();
    let differing = paths.into_iter().filter(|path| seen.get(*path) != expected.get(*path));
    differing.map(|path| format!("{place} {path:?}: {:?}, expected {:?}", seen.get(path), expected.get(path))).collect()
}
