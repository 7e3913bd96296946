//! The whole filesystem against the reference model, with no mount. `PROPTEST_CASES` sets the number of cases.

mod caches;
mod kernel;
#[path = "../../../tests/model/mod.rs"]
mod model;
mod project;

use crate::audit::reader::Reader;
use kernel::{FakeKernel, Mount};
use model::{Call, Checkout, Oracle, Process, Way, look};
use project::Project;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::path::Path;

const CASES: u32 = 2000;

/// `looks` has a bit for each way by which all is read after the call, which fills the caches.
#[derive(Debug, Clone, Copy)]
struct Step {
    dice: [u8; 10],
    looks: u8,
}

struct Game<'a> {
    project: &'a Project,
    kernel: FakeKernel,
    oracle: Oracle,
    log: Reader,
    /// It is part of each failure's message.
    trace: String,
}

impl<'a> Game<'a> {
    fn new(project: &'a Project) -> Self {
        project.reset();
        let [tracked, main] = [Way::RealWorktree, Way::RealMain].map(|way| look(project.top(way), way));
        let kernel = FakeKernel::new(project.open_tree());
        Self { project, kernel, oracle: Oracle::new(tracked, main), log: project.log(), trace: String::new() }
    }

    fn play(&mut self, way: Way, path: &Path, call: &Call) {
        self.trace += &format!("\n{way:?} {path:?} {call:?}");
        let top = self.project.top(way);
        let outcome = match way.is_inside() {
            true => self.kernel.call(way, path, call),
            false => Process::default().call(top, path, call).inspect(|()| self.kernel.hear_of_the_outside()),
        };
        let mut logged = Vec::new();
        let read = self.log.catch_up(|event, _| {
            let escape = || (event.decision.to_string(), Path::new(&*event.path).strip_prefix(top).unwrap().to_owned());
            logged.extend(event.decision.is_escape().then(escape));
            Ok(())
        });
        read.unwrap();
        if let Some(expected) = self.oracle.follow(way, path, call, outcome) {
            assert_eq!(Vec::from_iter(logged.iter().map(|(decision, path)| (&**decision, path.clone()))), expected);
        }
    }

    fn compare(&mut self, way: Way) {
        self.trace += &format!("\nlook by {way:?}");
        let seen = match way.is_inside() {
            true => look(&Mount(&self.kernel, way), way),
            false => look(self.project.top(way), way),
        };
        let mut found = self.oracle.differences(way, &seen);
        found.extend(self.oracle.held_differences(&self.kernel.look_at_held()));
        assert!(found.is_empty(), "{}", found.join("\n"));
    }

    fn finish(&mut self) {
        [Way::Worktree, Way::Main, Way::RealWorktree, Way::RealMain].into_iter().for_each(|way| self.compare(way));
        assert_eq!(self.kernel.forget_everything(), 0, "nodes are left that the kernel has forgotten");
    }
}

impl Drop for Game<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("after these steps:{}", self.trace);
        }
    }
}

#[test]
fn files_behave_as_the_reference_does() {
    let mut config = Config { failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = CASES;
    }
    let step = (any::<[u8; 10]>(), 0..16u8).prop_map(|(dice, looks)| Step { dice, looks });
    let project = Project::new();
    let played = TestRunner::new(config).run(&vec(step, 1..24), |steps| {
        let mut game = Game::new(&project);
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
    });
    played.unwrap();
}

#[test]
fn a_move_into_a_folder_named_like_the_worktree_waits_for_none_of_its_own_locks() {
    let project = Project::new();
    let mut game = Game::new(&project);
    game.play(Way::Worktree, ".worktrees".as_ref(), &Call::MakeDir);
    game.play(Way::Worktree, ".worktrees/a".as_ref(), &Call::MakeDir);
    game.play(Way::Worktree, "b".as_ref(), &Call::Write("text".into()));
    game.compare(Way::Worktree);
    game.play(Way::Worktree, "b".as_ref(), &Call::Rename(".worktrees/a/b".into()));
    game.finish();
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
    let project = Project::new();
    let game = Game::new(&project);
    project.git(&["config", "some.key", "value"]);
    project.git(&["pack-refs", "--all"]);
    let (before, mut read) = (project.stamps(), Vec::new());
    [Way::Worktree, Way::Main].into_iter().for_each(|way| read_all(&Mount(&game.kernel, way), "".as_ref(), &mut read));
    for name in [".git/config", ".git/packed-refs", ".git/info/exclude", "node_modules/b/a"] {
        assert!(read.iter().any(|path| path == name), "{name} was not read");
    }
    assert_eq!(Vec::from_iter(project.stamps().symmetric_difference(&before)), Vec::<&(_, _)>::new());
}
