//! The whole filesystem against the reference model, with no mount. `PROPTEST_CASES` sets the number of cases.

mod caches;
mod kernel;
#[expect(dead_code, reason = "a real mount uses the rest")]
#[path = "../../../tests/model/mod.rs"]
mod model;
pub(super) mod project;

use crate::audit::reader::Reader;
use kernel::{FakeKernel, Mount};
use model::{Call, Checkout, Oracle, Process, Way, look};
use parking_lot::Mutex;
use project::Project;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

const CASES: u32 = 1000;

/// `looks` has a bit for each way by which all is read after the call, which fills the caches.
#[derive(Debug, Clone, Copy)]
struct Step {
    dice: [u8; 10],
    looks: u8,
}

/// One filesystem serves all cases, since opening one starts git several times.
struct Game {
    kernel: FakeKernel,
    project: Project,
    oracle: Oracle,
    log: Reader,
    /// The steps of this case.
    trace: String,
}

impl Game {
    fn new() -> Self {
        let project = Project::new();
        let kernel = FakeKernel::new(project.open_view());
        let oracle = Oracle::new([].into(), [].into());
        let mut game = Self { kernel, oracle, log: project.log(), project, trace: String::new() };
        game.reset();
        game
    }

    fn reset(&mut self) {
        self.project.reset();
        self.kernel.reset();
        self.log.catch_up(|_, _| Ok(())).unwrap();
        let [mut tracked, main] = [Way::RealWorktree, Way::RealMain].map(|way| look(self.project.top(way), way));
        tracked.retain(|path, _| !model::INHERITED.iter().any(|root| path.starts_with(root)));
        (self.oracle, self.trace) = (Oracle::new(tracked, main), String::new());
    }

    fn play(&mut self, way: Way, path: &Path, call: &Call) {
        self.trace += &format!("\n{way:?} {path:?} {call:?}");
        let top = self.project.top(way);
        let outcome = if way.is_inside() {
            self.kernel.call(way, path, call)
        } else {
            Process::default().call(top, path, call).inspect(|()| self.kernel.hear_of_the_outside())
        };
        let mut logged = Vec::new();
        let read = self.log.catch_up(|event, _| {
            let escape = || (event.decision.name(), PathBuf::from(&*event.path));
            logged.extend(event.decision.is_escape().then(escape));
            Ok(())
        });
        read.unwrap();
        if let Some(expected) = self.oracle.follow(way, path, call, outcome) {
            assert_eq!(logged, Vec::from_iter(expected.into_iter().map(|(decision, rel)| (decision, top.join(rel)))));
        }
    }

    fn compare(&mut self, way: Way) {
        self.trace += &format!("\nlook by {way:?}");
        let seen =
            if way.is_inside() { look(&Mount(&self.kernel, way), way) } else { look(self.project.top(way), way) };
        let mut found = self.oracle.differences(way, &seen);
        found.extend(self.oracle.held_differences(&self.kernel.look_at_held()));
        assert!(found.is_empty(), "{}", found.join("\n"));
    }

    fn finish(&mut self) {
        for way in [Way::Worktree, Way::Main, Way::RealWorktree, Way::RealMain] {
            self.compare(way);
        }
        assert_eq!(self.kernel.forget_everything(), 0, "nodes are left that the kernel has forgotten");
    }
}

#[test]
fn files_behave_as_the_reference_does() {
    let mut config = Config { failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = CASES;
    }
    let step = (any::<[u8; 10]>(), 0..16u8).prop_map(|(dice, looks)| Step { dice, looks });
    let game = Mutex::new(Game::new());
    let play = |(steps, is_old): (Vec<Step>, bool)| {
        let mut game = game.lock();
        game.reset();
        if is_old {
            game.kernel.act_old();
            game.trace += "\non an old kernel";
        }
        for (number, Step { dice, looks }) in steps.into_iter().enumerate() {
            let Some((way, path, call)) = game.oracle.choose(dice, number) else { continue };
            game.play(way, &path, &call);
            match looks {
                1 | 2 => game.compare(Way::Worktree),
                3 => game.compare(Way::Main),
                _ => {}
            }
        }
        game.finish();
        Ok(())
    };
    if let Err(TestError::Fail(reason, fewest)) = TestRunner::new(config).run(&(vec(step, 1..16), any::<bool>()), play)
    {
        let _ = catch_unwind(AssertUnwindSafe(|| play(fewest)));
        panic!("{reason}\nafter these steps:{}", game.lock().trace);
    }
}

#[test]
fn a_move_into_a_folder_named_like_the_worktree_waits_for_none_of_its_own_locks() {
    let mut game = Game::new();
    game.play(Way::Worktree, ".worktrees".as_ref(), &Call::MakeDir);
    game.play(Way::Worktree, ".worktrees/a".as_ref(), &Call::MakeDir);
    game.play(Way::Worktree, "b".as_ref(), &Call::Write("text".into()));
    game.compare(Way::Worktree);
    game.play(Way::Worktree, "b".as_ref(), &Call::Rename(".worktrees/a/b".into()));
    game.finish();
}

#[test]
fn a_folder_that_is_replaced_by_mains_path_shows_anew_in_the_worktree() {
    for replace in [Call::Rename, Call::Exchange] {
        let mut game = Game::new();
        game.play(Way::Worktree, "a".as_ref(), &Call::MakeDir);
        game.compare(Way::Worktree);
        game.play(Way::Main, "notes".as_ref(), &replace("a".into()));
        game.finish();
    }
}

#[test]
fn lookups_and_reads_change_nothing_on_the_disk() {
    fn read_all(mount: &Mount, dir: &Path, read: &mut Vec<String>) {
        for name in mount.names(dir) {
            let rel = dir.join(name);
            read.push(rel.display().to_string());
            if matches!(mount.item(&rel), Ok(model::Item::Dir { .. })) {
                read_all(mount, &rel, read);
            }
        }
    }
    let game = Game::new();
    let project = &game.project;
    project.git(&["config", "some.key", "value"]);
    project.git(&["pack-refs", "--all"]);
    let before = project.stamps();
    let mut read = Vec::new();
    for way in [Way::Worktree, Way::Main] {
        read_all(&Mount(&game.kernel, way), "".as_ref(), &mut read);
    }
    for name in [".git/config", ".git/packed-refs", ".git/info/exclude", "node_modules/b/a"] {
        assert!(read.iter().any(|path| path == name), "{name} was not read");
    }
    assert_eq!(Vec::from_iter(project.stamps().symmetric_difference(&before)), Vec::<&(_, _)>::new());
}
