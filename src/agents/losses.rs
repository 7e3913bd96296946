//! Tells an agent that a command of its has destroyed uncommitted work, and that this can be undone. Left to itself it
//! would write the files again from memory.

use crate::error::{Context, Result};
use crate::guard::HistoryClient;
use crate::history::query::{Chosen, ContentFinder, losses};
use crate::history::undo::{Conflicts, Plan};
use crate::history::{History, Kind, Step};
use crate::inherit::Record;
use crate::repo::generated::Generated;
use crate::repo::{Repo, Worktree};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// The model pays for each word.
const MOST_NAMED: usize = 5;
const MOST_STEPS: usize = 10;
/// Steps are read in the order in which they ended. No new one is looked for behind so many old ones.
const MOST_SIDE_BY_SIDE: usize = 4;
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
    let history_client = HistoryClient::open(repo, worktree)?;
    let history = history_client.history();
    let mut reader = history_client.read(&[])?;
    let has_enough = |steps: &[Step]| {
        let is_old = |step: &Step| step.number < told.all_before || Some(step.time) < since;
        steps.iter().filter(|step| !step.is_running && is_old(step)).count() >= MOST_SIDE_BY_SIDE
    };
    while !reader.has_reached(i64::MIN) && !has_enough(reader.steps()) {
        reader.read_more().context("cannot read the history")?;
    }
    let mut steps = reader.into_steps();
    steps.retain(|step| step.number >= told.all_before);
    let finder = ContentFinder::new(history, &steps);
    let is_new = |number| !told.also.contains(&number);
    let commands = steps.iter().filter(|step| step.kind == Kind::Command && step.by_agent && !step.is_running);
    let inherited = Record::read(worktree)?;
    let mut lines = Vec::new();
    for step in commands.filter(|step| is_new(step.number) && Some(step.time) >= since).rev().take(MOST_STEPS) {
        let mut lost = losses::of(&finder, step).context("cannot tell what a step destroyed")?;
        // Main still has what was inherited, so that comes last.
        lost.sort_by_key(|path| inherited.covers(path));
        if !lost.is_empty() {
            // Names are quoted, so that none can pass for a sentence of treeguard's.
            let names = Vec::from_iter(lost.iter().take(MOST_NAMED).map(|path| format!("{path:?}"))).join(", ");
            let more = if lost.len() > MOST_NAMED { " and more" } else { "" };
            let command = &step.command[..step.command.floor_char_boundary(LONGEST_COMMAND)];
            lines.push(format!(
                "treeguard: your command {command:?} destroyed work that git does not have: {names}{more}. If you did \
                 not mean that, {}",
                way_back(history, &steps, step)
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

/// It promises only what `undo` would do just now.
fn way_back(history: &History, steps: &[Step], step: &Step) -> String {
    let chosen = Chosen::among(history, steps.to_vec(), [step.number].into());
    let plan = Plan::to_take_back(&ContentFinder::new(history, &chosen.all), &chosen, &[], Conflicts::Report);
    let is_clear =
        |plan: Plan| plan.conflicts.is_empty() && plan.lost.is_empty() && plan.databases_in_use(history).is_empty();
    let made_a_worktree = step.not_kept.iter().any(|folder| folder.starts_with(".git/worktrees"));
    if plan.is_ok_and(is_clear) && !made_a_worktree {
        let number = step.number;
        // A worker inherits them again, and the main checkout has nobody to inherit from.
        let installs = step.not_kept.iter().filter(|it| Generated::by_name(it) == Some(Generated::Dependencies));
        match installs.map(|folder| &**folder).next().filter(|_| history.worktree.is_main()) {
            Some(folder) => {
                format!("`treeguard undo --step {number}` brings those back; {folder:?} needs a new install.")
            }
            None => format!("`treeguard undo --step {number}` brings it back exactly."),
        }
    } else {
        "`treeguard restore PATH` brings a file back.".into()
    }
}
