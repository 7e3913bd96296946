//! Which steps a command is about.

use crate::error::{Error, Result};
use crate::history::step::{Kind, Step};
use jiff::Timestamp;
use std::path::PathBuf;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Selection {
    /// The command that was the last to change anything.
    Last,
    Step(u64),
    Since(Timestamp),
    /// The work of the latest prompt that led to any.
    Turn,
}

impl Selection {
    pub fn by(step: Option<u64>, since: Option<Timestamp>, turn: bool) -> Result<Self> {
        match (step, since, turn) {
            (None, None, false) => Ok(Self::Last),
            (Some(number), None, false) => Ok(Self::Step(number)),
            (None, Some(time), false) => Ok(Self::Since(time)),
            (None, None, true) => Ok(Self::Turn),
            _ => Err(Error::new("`step`, `since` and `turn` each choose the steps").hint("give one of them")),
        }
    }

    /// `caller` is the step of the command that asks. Only `Step` takes that one.
    pub fn of<'a>(self, steps: &'a [Step], paths: &[PathBuf], caller: Option<u64>) -> Result<Vec<&'a Step>> {
        let others = || steps.iter().filter(|step| Some(step.number) != caller);
        let changes = |step: &&Step| step.real_changes().any(|change| change.lies_in(paths));
        let chosen: Vec<_> = match self {
            Self::Last => {
                let is_meant = |step: &&Step| !matches!(step.kind, Kind::Background | Kind::Aborted);
                let last_write = |step: &&Step| step.real_changes().map(|change| change.time).max();
                others().filter(is_meant).filter(changes).max_by_key(last_write).into_iter().collect()
            }
            Self::Step(number) => steps.iter().filter(|step| step.number == number).collect(),
            Self::Since(time) => others().filter(|step| step.time >= time).collect(),
            Self::Turn => {
                let prompt = others().filter(changes).filter_map(|step| step.prompt.as_ref()).next_back();
                let is_its = |step: &&Step| prompt.is_some() && step.prompt.as_ref() == prompt;
                let span =
                    others().find(is_its).zip(others().rfind(is_its)).map(|(first, last)| first.number..=last.number);
                // An agent's own undo belongs to its turn. A person's command meanwhile does not.
                let is_within = |step: &&Step| span.as_ref().is_some_and(|span| span.contains(&step.number));
                others()
                    .filter(is_within)
                    .filter(|it| is_its(it) || matches!(it.kind, Kind::Undo | Kind::Aborted))
                    .collect()
            }
        };
        if !chosen.is_empty() {
            return Ok(chosen);
        }
        let there = if paths.is_empty() { "anything" } else { "those paths" };
        Err(match self {
            Self::Last => Error::refusal(format!("no command on record has changed {there}")),
            Self::Step(number) => Error::refusal(format!("the history has no step {number}")),
            Self::Since(_) => Error::refusal("no step has begun since that time"),
            Self::Turn => {
                let problem = Error::refusal(format!("no prompt on record has led to a change of {there}"));
                return Err(problem.hint("after `treeguard setup`, the agent tells treeguard of each prompt"));
            }
        }
        .hint("`treeguard history` lists the steps"))
    }
}
