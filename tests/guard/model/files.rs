//! Random file operations: by both paths, on inherited files, and from outside.

use super::shared::{Call, Oracle, Process, TRACKED, UNTRACKED, Way, look};
use super::{LogTail, Trace, layout_of, seeds};
use crate::faults::OWN_NAMESPACES;
use crate::support::{Fixture, Running, again_inside, eventually, is_inside, read, write};
use fastrand::Rng;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{array, env, fs, iter, thread};

const STEPS: usize = 60;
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
    let other = look(&*world.f.other, Way::RealWorktree);
    for step in 0..STEPS {
        if step == STEPS / 2 {
            trace.steps.push("a new guard".into());
            world = world.with_a_new_guard(wrapper);
        }
        let (way, path, call) = world.choose(&mut rng, step);
        trace.steps.push(format!("{way:?} {path:?} {call:?}"));
        let outcome = world.step(way, &path, &call);
        trace.steps.last_mut().unwrap().push_str(&format!(" -> {outcome:?}"));
        world.compare(!way.is_inside(), rng.bool());
        assert_eq!(look(&*world.f.other, Way::RealWorktree), other);
    }
    world.f
}

#[derive(Serialize, Deserialize)]
enum Order {
    Call(PathBuf, PathBuf, Call),
    Look(PathBuf, Way),
    LookAtHeld,
}

/// The piece inside the guard: it does what it is told, until the test hangs up.
fn serve() {
    let socket = UnixStream::connect(Path::new(&env::var_os("T").unwrap()).join("orders")).unwrap();
    let mut process = Process::default();
    for line in BufReader::new(&socket).lines() {
        let answer = match serde_json::from_str(&line.unwrap()).unwrap() {
            Order::Call(top, path, call) => json!(process.call(&top, &path, &call)),
            Order::Look(top, way) => json!(look(&*top, way)),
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
    oracle: Oracle,
    log: LogTail,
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
        let oracle = Oracle::new(look(&*f.wt, Way::RealWorktree), look(&*f.main, Way::RealMain));
        Self { worker: Worker::start(&f, wrapper), f, oracle, log: LogTail::default() }
    }

    fn with_a_new_guard(mut self, wrapper: &[&str]) -> Self {
        drop(self.worker.socket);
        self.worker.running.wait().exits(0);
        self.f.treeguard(["unmount"]).run();
        self.oracle.reference.start_again();
        Self { worker: Worker::start(&self.f, wrapper), ..self }
    }

    fn choose(&self, rng: &mut Rng, step: usize) -> (Way, PathBuf, Call) {
        iter::repeat_with(|| array::from_fn(|_| rng.u8(..))).find_map(|dice| self.oracle.choose(dice, step)).unwrap()
    }

    fn top(&self, way: Way) -> PathBuf {
        if way.is_to_main() { self.f.main.clone() } else { self.f.wt.clone() }
    }

    /// Makes one call, and checks its outcome and its event.
    fn step(&mut self, way: Way, path: &Path, call: &Call) -> Result<(), i32> {
        let top = self.top(way);
        let outcome = if way.is_inside() {
            self.worker.ask(Order::Call(top.clone(), path.into(), call.clone()))
        } else {
            Process::default().call(&top, path, call)
        };
        let (events, pid) = (self.log.new_escapes(&self.f), self.worker.running.pid().as_raw_pid() as u32);
        assert!(events.iter().all(|event| event.worker == "w1" && event.pid == pid), "{events:?}");
        if let Some(expected) = self.oracle.follow(way, path, call, outcome) {
            let logged = events.iter().map(|event| (&*event.decision, event.path.clone()));
            assert_eq!(
                Vec::from_iter(logged),
                Vec::from_iter(expected.into_iter().map(|(it, rel)| (it, top.join(rel))))
            );
        }
        outcome
    }

    /// What the worker did shows at once by every path. What was done outside may take a moment.
    fn compare(&mut self, after_outside: bool, main_first: bool) {
        let deadline = Instant::now() + if after_outside { PATIENCE } else { Duration::ZERO };
        loop {
            let mut ways = [Way::Worktree, Way::Main];
            ways.rotate_left(main_first.into());
            let mut found = self.oracle.held_differences(&self.worker.ask(Order::LookAtHeld));
            for way in ways {
                let seen = self.worker.ask(Order::Look(self.top(way), way));
                found.extend(self.oracle.differences(way, &seen));
            }
            if found.is_empty() {
                break;
            }
            assert!(Instant::now() < deadline, "the view differs from the reference:\n{}", found.join("\n"));
            thread::sleep(Duration::from_millis(3));
        }
        for way in [Way::RealMain, Way::RealWorktree] {
            let found = self.oracle.differences(way, &look(&*self.top(way), way));
            assert!(found.is_empty(), "the disk differs from the reference:\n{}", found.join("\n"));
        }
    }
}
