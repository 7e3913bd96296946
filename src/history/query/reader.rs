//! Reads the latest steps, and earlier ones only as a question needs them.

use crate::history::record::running_steps;
use crate::history::site::History;
use crate::history::step::{Kind, Step};
use crate::history::store::{Damage, Journal, NewestFirst, Store, drafts};
use std::io;

const FIRST_BATCH: usize = 8;

pub struct Reader {
    journal: NewestFirst,
    /// By their numbers.
    steps: Vec<Step>,
    /// Each step that ended after this time has been read.
    reached: i64,
}

impl Reader {
    /// It starts with the steps that still run.
    pub fn new(history: &History) -> io::Result<Self> {
        // In this order, a step that is sealed meanwhile is seen twice and not missed.
        let steps = running_steps(history)?;
        Ok(Self { journal: Journal(&history.store).newest_first()?, steps, reached: i64::MAX })
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub fn damage(&self) -> &[Damage] {
        &self.journal.damage
    }

    pub fn into_steps(self) -> Vec<Step> {
        self.steps
    }

    /// Whether it has each step that changed anything at or after that time.
    pub fn has_reached(&self, time: i64) -> bool {
        self.reached < time || self.reached == i64::MIN
    }

    pub fn read_back_to(&mut self, time: i64) -> io::Result<()> {
        self.read(time, usize::MAX)
    }

    /// Doubles the number of steps that it has.
    pub fn read_more(&mut self) -> io::Result<()> {
        self.read(i64::MIN, self.steps.len().max(FIRST_BATCH))
    }

    fn read(&mut self, time: i64, most: usize) -> io::Result<()> {
        let mut count = 0;
        while count < most && !self.has_reached(time) {
            match self.journal.next_step()? {
                // Step 0 is what expired steps have left.
                Some((_, step)) if step.number > 0 => {
                    self.reached = step.ended;
                    self.steps.push(step);
                    count += 1;
                }
                _ => self.reached = i64::MIN,
            }
        }
        self.steps.sort_by_key(|step| (step.number, step.is_running));
        self.steps.dedup_by_key(|step| step.number);
        Ok(())
    }
}

/// All sealed steps in the order in which they ended, step 0 included.
pub fn all_steps(store: &Store) -> io::Result<Vec<Step>> {
    Journal(store).steps_with(b"")
}

/// The newest step, be it under way or sealed. A server's writes are passed over while they go on.
pub fn latest_step(store: &Store) -> io::Result<Option<Step>> {
    let heads = drafts::numbers(store)?.into_iter().rev().filter_map(|number| drafts::head(store, number));
    let running = heads.into_iter().find(|step| step.kind != Kind::Background);
    let sealed = Journal(store).newest_first()?.next_step()?.map(|(_, step)| step).filter(|step| step.number > 0);
    Ok(running.into_iter().chain(sealed).max_by_key(|step| step.number))
}
