//! Commands that overlap, git and undo, against notes of what was there. It needs no mount.
//! `TREEGUARD_TEST_UNDO_SEEDS` sets the number of cases.

mod commands;
mod world;

use super::query::{Chosen, ContentFinder, Reader, Scope, Selection, all_steps, last_seen};
use super::undo::{Conflicts, Plan, Undoer};
use super::{Area, Kind, PathState};
use commands::Commands;
use fastrand::Rng;
use world::{Snapshot, World};

const SEEDS: u64 = 40;
const ROUNDS: usize = 6;

struct Game {
    world: World,
    commands: Commands,
    random: Rng,
    /// Each moment at which no command ran, with the number of the next step.
    past: Vec<(Snapshot, u64)>,
}

impl Game {
    fn new(seed: u64) -> Self {
        let world = World::new();
        Self { commands: Commands::new(&world, seed), world, random: Rng::with_seed(seed), past: Vec::new() }
    }

    /// Up to three commands run side by side, and all end.
    fn play_a_round(&mut self) {
        let before = self.world.snapshot();
        let mut running = Vec::from_iter((0..self.random.usize(1..=3)).map(|_| self.commands.begin()));
        self.past.push((before, running[0]));
        while !running.is_empty() {
            let which = self.random.usize(..running.len());
            if self.random.u8(..6) == 0 {
                self.commands.end(running.remove(which));
            } else {
                self.commands.act(&self.world, running[which], &mut self.random);
            }
        }
    }

    /// Returns false if it is refused, or if there is nothing to take back.
    fn undo(&mut self, selection: Selection) -> bool {
        self.commands.trace += &format!("\nundo {selection:?}");
        let history = &self.world.history;
        let mut reader = Reader::new(history).unwrap();
        let scope = Scope { history, paths: &[], caller: None, is_of_worth: &|_| false };
        let Ok(numbers) = selection.choose(&mut reader, &scope) else { return false };
        let chosen = Chosen::among(history, reader.into_steps(), numbers);
        let finder = ContentFinder::new(history, &chosen.all);
        let plan = Plan::to_take_back(&finder, &chosen, &[], Conflicts::Report).unwrap();
        assert!(plan.lost.is_empty(), "{:?} is not kept", plan.lost);
        if !plan.conflicts.is_empty() {
            assert!(
                !matches!(selection, Selection::Before(_)),
                "no later change is left to conflict: {:?}",
                plan.conflicts
            );
            return false;
        }
        let undoer = Undoer::new(history, &self.world).unwrap();
        let step = undoer.apply(&finder, &chosen.all, &plan, Kind::Undo, "undo".into()).unwrap();
        step.is_some_and(|step| step.real_changes().next().is_some())
    }

    fn go_back_to_any_moment(&mut self) {
        let (then, next) = self.past[self.random.usize(..self.past.len())].clone();
        // A step that changed nothing is not on record.
        let steps = all_steps(&self.world.history.store).unwrap();
        if let Some(first) = steps.iter().map(|step| step.number).filter(|&number| number >= next).min() {
            self.undo(Selection::Before(first));
        }
        assert_eq!(self.world.snapshot(), then);
    }

    /// Whether or not one step can be taken out of the middle, nothing is lost by it.
    fn undo_any_step_and_redo_it(&mut self) {
        let before = self.world.snapshot();
        let steps = all_steps(&self.world.history.store).unwrap();
        if let Some(step) = self.random.choice(&steps)
            && self.undo(Selection::Step(step.number))
        {
            assert!(self.undo(Selection::Last), "the undo cannot be undone");
        }
        assert_eq!(self.world.snapshot(), before);
    }

    /// A removed worker would come back from this.
    fn check_what_was_last_seen(&self) {
        let history = &self.world.history;
        let steps = all_steps(&history.store).unwrap();
        let finder = ContentFinder::new(history, &steps);
        for (key, seen) in last_seen(&steps).iter().filter(|(key, _)| key.area() == Area::Worktree) {
            let now = history.look(key);
            assert!(finder.is_now(&seen.state, key, &now), "{key:?} was last seen as {:?}, and is {now:?}", seen.state);
            if let PathState::File(file) = &seen.state {
                assert!(
                    !matches!(finder.find(file), None | Some(super::query::Found::Live(_))),
                    "{key:?} is not stored"
                );
            }
        }
    }
}

#[test]
fn overlapping_commands_and_git_are_undone_back_to_any_moment() {
    for seed in 0..std::env::var("TREEGUARD_TEST_UNDO_SEEDS").map_or(SEEDS, |count| count.parse().unwrap()) {
        let mut game = Game::new(seed);
        for _ in 0..ROUNDS {
            game.play_a_round();
            game.check_what_was_last_seen();
            match game.random.u8(..4) {
                0 => game.go_back_to_any_moment(),
                1 => game.undo_any_step_and_redo_it(),
                _ => {}
            }
        }
        game.go_back_to_any_moment();
    }
}
