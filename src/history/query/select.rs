//! Which steps a command is about.

use super::reader::Reader;
use super::unfold::unfold;
use crate::error::{Context, Error, Result};
use crate::history::databases;
use crate::history::site::History;
use crate::history::step::{Kind, Step, nanoseconds};
use jiff::Timestamp;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Selection {
    /// The command that was the last to change anything.
    Last,
    Step(u64),
    /// That step and all later ones.
    Before(u64),
    Since(Timestamp),
    /// The work of the latest prompt that led to any.
    Turn,
}

/// What counts as a change.
pub struct Scope<'a> {
    pub history: &'a History,
    /// Within the worktree. With none, all of it and git's state.
    pub paths: &'a [PathBuf],
    /// The step of the command that asks. Only `Selection::Step` takes that one.
    pub caller: Option<u64>,
    /// Whether a folder that is not on record is worth anything, as dependencies are and a cache is not.
    pub is_of_worth: &'a dyn Fn(&Path) -> bool,
}

/// The chosen steps, among all that have changed anything since the first of them began.
#[derive(Default)]
pub struct Chosen {
    /// By their numbers. The moves of folders in the chosen ones are unfolded.
    pub all: Vec<Step>,
    numbers: BTreeSet<u64>,
}

impl Chosen {
    /// `all` must reach back to the start of the first that is chosen.
    pub fn among(history: &History, mut all: Vec<Step>, numbers: BTreeSet<u64>) -> Self {
        unfold(Some(history), &mut all, &numbers);
        Self { all, numbers }
    }

    pub fn contains(&self, step: &Step) -> bool {
        self.numbers.contains(&step.number)
    }

    pub fn steps(&self) -> Vec<&Step> {
        self.all.iter().filter(|step| self.contains(step)).collect()
    }
}

impl Scope<'_> {
    fn is_changed_by(&self, step: &Step) -> bool {
        step.real_changes().any(|change| change.lies_in(self.paths))
    }

    /// When the step last did what a plain `undo` must not pass over.
    fn last_work_of(&self, step: &Step) -> Option<i64> {
        let changes = step.real_changes().filter(|change| change.lies_in(self.paths));
        match step.kind {
            Kind::Aborted | Kind::Removal | Kind::Revival => None,
            // A server's log is nobody's work, but its database is.
            Kind::Background => {
                changes.filter(|it| databases::holding(self.history, &it.key).is_some()).map(|it| it.time).max()
            }
            Kind::Command | Kind::Edit | Kind::Undo => {
                let has_passed_over = step.not_kept_in(self.paths).any(self.is_of_worth);
                changes.map(|change| change.time).max().or(has_passed_over.then_some(nanoseconds(step.time)))
            }
        }
    }
}

impl Selection {
    pub fn by(step: Option<u64>, before: Option<u64>, since: Option<Timestamp>, turn: bool) -> Result<Self> {
        let given =
            [step.map(Self::Step), before.map(Self::Before), since.map(Self::Since), turn.then_some(Self::Turn)];
        match Vec::from_iter(given.into_iter().flatten())[..] {
            [] => Ok(Self::Last),
            [only] => Ok(only),
            _ => Err(Error::new("`step`, `before`, `since` and `turn` each choose the steps").hint("give one of them")),
        }
    }

    /// Reads as far back as it must. Refuses if no step fits.
    pub fn choose(self, reader: &mut Reader, scope: &Scope) -> Result<BTreeSet<u64>> {
        let cannot = "cannot read the history";
        loop {
            let chosen = self.among(reader.steps(), scope);
            let start = |step: &&Step| match &step.prompt {
                Some(prompt) if self == Self::Turn => prompt.time.min(step.time),
                _ => step.time,
            };
            let needed = match self {
                Self::Since(time) => Some(time),
                _ => chosen.iter().map(start).min(),
            };
            match needed.map(nanoseconds) {
                Some(time) if !reader.has_reached(time) => reader.read_back_to(time).context(cannot)?,
                None if !reader.has_reached(i64::MIN) => reader.read_more().context(cannot)?,
                _ if chosen.is_empty() => return Err(self.nothing_fits(scope)),
                _ => return Ok(chosen.iter().map(|step| step.number).collect()),
            }
        }
    }

    fn among<'a>(self, steps: &'a [Step], scope: &Scope) -> Vec<&'a Step> {
        // A removal and the return from it cancel out.
        let is_work = |step: &&Step| !matches!(step.kind, Kind::Removal | Kind::Revival);
        let others = || steps.iter().filter(is_work).filter(|step| Some(step.number) != scope.caller);
        match self {
            Self::Last => {
                let timed = others().filter_map(|step| Some((scope.last_work_of(step)?, step)));
                timed.max_by_key(|(time, _)| *time).map(|(_, step)| step).into_iter().collect()
            }
            Self::Step(number) => steps.iter().filter(|step| step.number == number).collect(),
            Self::Before(number) if steps.iter().all(|step| step.number != number) => Vec::new(),
            Self::Before(number) => others().filter(|step| step.number >= number).collect(),
            Self::Since(time) => others().filter(|step| step.time >= time).collect(),
            Self::Turn => {
                let with_changes = others().filter(|step| scope.is_changed_by(step));
                let prompt = with_changes.filter_map(|step| step.prompt.as_ref()).next_back();
                let is_its = |step: &&Step| prompt.is_some() && step.prompt.as_ref() == prompt;
                let Some((first, last)) = others().find(is_its).zip(others().rfind(is_its)) else { return Vec::new() };
                // An agent's own undo belongs to its turn. A person's command meanwhile does not.
                let within = others().filter(|step| (first.number..=last.number).contains(&step.number));
                within.filter(|step| is_its(step) || matches!(step.kind, Kind::Undo | Kind::Aborted)).collect()
            }
        }
    }

    fn nothing_fits(self, scope: &Scope) -> Error {
        let there = if scope.paths.is_empty() { "anything" } else { "those paths" };
        let (problem, cure) = match self {
            Self::Last => (format!("no command on record has changed {there}"), None),
            Self::Step(number) | Self::Before(number) => (format!("the history has no step {number}"), None),
            Self::Since(_) => ("no step has begun since that time".into(), None),
            Self::Turn => (
                format!("no prompt on record has led to a change of {there}"),
                Some("after `treeguard setup`, the agent tells treeguard of each prompt"),
            ),
        };
        Error::refusal(problem).hint(cure.unwrap_or("`treeguard history` lists the steps"))
    }
}
