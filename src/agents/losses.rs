//! Tells an agent that a command of its has destroyed uncommitted work, and that this can be undone. Left to itself it
//! would write the files again from memory.

use crate::error::{Context, Result};
use crate::history::{Content, Kind, losses};
use crate::repo::{Repo, Worktree};
use crate::workspace::Timeline;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// The model pays for each word.
const MOST_NAMED: usize = 5;
const MOST_STEPS: usize = 10;
const LONGEST_COMMAND: usize = 120;

/// Which steps one conversation has been told of, or need not be.
#[derive(Default, Serialize, Deserialize)]
pub struct Told {
    all_before: u64,
    /// Later ones, while an earlier step still runs.
    also: BTreeSet<u64>,
}

/// A line for each new step that destroyed work. No step from before `since` counts.
pub fn news(repo: &Repo, worktree: &Worktree, told: &mut Told, since: Option<Timestamp>) -> Result<Vec<String>> {
    let timeline = Timeline::open(repo, worktree)?;
    let (steps, _) = timeline.steps(told.all_before, &[])?;
    let content = Content::new(timeline.history(), &steps);
    let is_new = |number| !told.also.contains(&number);
    let commands = steps.iter().filter(|step| step.kind == Kind::Command && step.by_agent && !step.is_running);
    let mut lines = Vec::new();
    for step in commands.filter(|step| is_new(step.number) && Some(step.time) >= since).rev().take(MOST_STEPS) {
        let lost = losses::of(timeline.history(), &content, step).context("cannot tell what a step destroyed")?;
        if !lost.is_empty() {
            // Names are quoted, so that none can pass for a sentence of treeguard's.
            let names = Vec::from_iter(lost.iter().take(MOST_NAMED).map(|path| format!("{path:?}"))).join(", ");
            let more = if lost.len() > MOST_NAMED { " and more" } else { "" };
            let (number, command) = (step.number, &step.command[..step.command.floor_char_boundary(LONGEST_COMMAND)]);
            lines.push(format!(
                "treeguard: your command {command:?} destroyed work that git does not have: {names}{more}. If you did \
                 not mean that, `treeguard undo --step {number}` brings it back exactly."
            ));
        }
    }
    let after_all = steps.last().map_or(told.all_before, |step| step.number + 1);
    told.all_before = steps.iter().find(|step| step.is_running).map_or(after_all, |step| step.number);
    told.also =
        steps.iter().filter(|step| step.number > told.all_before && !step.is_running).map(|it| it.number).collect();
    lines.reverse();
    Ok(lines)
}
