//! `undo`, from the choice of steps to the report.

use super::chronicle::{Chronicle, later_than};
use super::report::Changes;
use crate::error::{Error, Result};
use crate::fleet::describe;
use crate::history::undo::{Conflicts, Plan, Selection};
use crate::history::{Key, Kind, Step};
use crate::words::{count, quoted};
use serde::Serialize;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub struct Undoing {
    pub selection: Selection,
    /// Within the worktree. With any, git's own state stays as it is.
    pub paths: Vec<PathBuf>,
    pub dry_run: bool,
    pub force: bool,
    /// The step of the command that asks.
    pub caller: Option<u64>,
}

#[derive(Debug, Serialize)]
pub struct Undone {
    pub worker: String,
    pub dry_run: bool,
    pub undone: Vec<UndoneStep>,
    /// The undo's own, by which it can be undone.
    pub step: Option<u64>,
    #[serde(flatten)]
    pub changes: Changes,
    /// The later changes that `force` replaced.
    #[serde(serialize_with = "describe::paths")]
    pub overwritten: Vec<PathBuf>,
    /// What the steps changed, and stays as it is.
    #[serde(serialize_with = "describe::paths")]
    pub not_kept: Vec<PathBuf>,
    /// Other ways to get some of that back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub advice: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct UndoneStep {
    pub step: u64,
    pub command: String,
}

pub fn undo(chronicle: &Chronicle, order: &Undoing) -> Result<Undone> {
    let (timeline, paths) = (&chronicle.timeline, &order.paths);
    let undoer = timeline.undoer()?;
    undoer.roll_back()?;
    let steps = settled_steps(chronicle, order)?;
    let chosen = order.selection.of(&steps, paths, order.caller)?;
    paths.is_empty().then(|| must_leave_worktrees_alone(&chosen)).transpose()?;
    if order.selection == Selection::Last && paths.is_empty() {
        pass_over(chronicle, &steps, chosen[0].number)?;
        if let Some(own) =
            steps.iter().find(|step| Some(step.number) == order.caller && step.real_changes().next().is_some())
        {
            chronicle.fleet.user().warn(&format!(
                "this very command's changes stay; `treeguard undo --step {}` takes those back",
                own.number
            ));
        }
    }
    let plan = Plan::new(timeline.history(), &chronicle.content(&steps, &chosen), &chosen, paths, Conflicts::Report)?;
    let (overwritten, lost) = (shown(&plan.conflicts), shown(&plan.lost));
    if !order.force {
        must_lose_nothing(&overwritten, &lost)?;
    }
    match describe::listed(&shown(&plan.being_written(timeline.history()))) {
        open if open.is_empty() => {}
        open if order.force => {
            chronicle.fleet.user().warn(&format!("start the program again that is writing to:{open}"))
        }
        open => {
            return Err(Error::refusal(format!("nothing was undone, since a program is still writing to:{open}"))
                .hint("end it first, since what it writes after an undo would be lost; --force goes on regardless"));
        }
    }
    undoer.check(&plan)?;

    let changes = Changes::of(plan.effects());
    let mut own = None;
    if !order.dry_run && !changes.is_empty() {
        own = undoer.apply(&plan, later_than(&steps, chosen[0].number), command_for(&chosen))?;
        own.iter().try_for_each(|step| timeline.announce(step))?;
    }
    let is_asked_for =
        |folder: &PathBuf| paths.is_empty() || paths.iter().any(|it| it.starts_with(folder) || folder.starts_with(it));
    let passed_over =
        chosen.iter().flat_map(|step| &step.not_kept).map(|folder| folder.to_path_buf()).filter(is_asked_for);
    let not_kept = BTreeSet::from_iter(passed_over.chain(lost));
    for folder in plan.staying.iter().map(Key::shown).filter(|folder| !not_kept.contains(folder)) {
        chronicle.fleet.user().note(&format!("{} stays, since it holds other files", folder.display()));
    }
    let with_changes =
        chosen.iter().filter(|step| chosen.len() == 1 || step.real_changes().any(|it| it.lies_in(paths)));
    Ok(Undone {
        worker: chronicle.worker.name.clone(),
        dry_run: order.dry_run,
        undone: with_changes.map(|step| UndoneStep { step: step.number, command: step.command.clone() }).collect(),
        step: own.map(|step| step.number),
        changes,
        overwritten,
        advice: not_kept
            .iter()
            .filter_map(|folder| Some(format!("{} is gone; {}", folder.display(), cure(chronicle, folder)?)))
            .collect(),
        not_kept: Vec::from_iter(not_kept),
    })
}

/// A chosen step that still runs is ended here. What its command writes from now on is another.
fn settled_steps(chronicle: &Chronicle, order: &Undoing) -> Result<Vec<Step>> {
    let mut steps = chronicle.steps()?;
    if order.dry_run {
        return Ok(steps);
    }
    let newest = steps.last().map_or(0, |step| step.number);
    let mut cut = Vec::new();
    loop {
        let chosen = order.selection.of(&steps, &order.paths, order.caller)?;
        let running = Vec::from_iter(chosen.iter().filter(|step| step.is_running).map(|step| step.number));
        if running.is_empty() {
            return Ok(steps);
        } else if let Some(number) = running.iter().find(|number| cut.contains(*number)) {
            return Err(Error::refusal(format!("step {number} is still under way")).hint("try again when it has ended"));
        }
        steps = chronicle.timeline.steps(0, &running)?.0;
        steps.retain(|step| step.number <= newest || !step.is_running);
        cut.extend(running);
    }
}

/// The person may have meant the very last command, such as `rm -r node_modules`, and not the work before it.
fn pass_over(chronicle: &Chronicle, steps: &[Step], chosen: u64) -> Result<()> {
    let later = steps.iter().filter(|step| step.number > chosen && step.kind == Kind::Command && !step.is_running);
    let changed = Vec::from_iter(later.rev().flat_map(|step| step.not_kept.iter().map(|it| (step.number, it))));
    if let Some((step, folder, cure)) = changed.iter().find_map(|(step, it)| Some((step, it, cure(chronicle, it)?))) {
        let folder = folder.display();
        return Err(Error::refusal(format!("nothing was undone: step {step} removed {folder}, which is not kept"))
            .hint(format!("{cure}; `undo --step {chosen}` takes back the work before it")));
    }
    if let Some((step, folder)) = changed.first() {
        chronicle.fleet.user().note(&format!(
            "step {step} is passed over, since it changed only what is not kept, such as {}",
            folder.display()
        ));
    }
    Ok(())
}

/// How to get `folder` back, if it was inherited and is gone.
fn cure(chronicle: &Chronicle, folder: &Path) -> Option<String> {
    let checkout = chronicle.worker.checkout().ok()?;
    let is_inherited = checkout.inherited().ok()?.copies().any(|(root, _)| root == folder);
    (is_inherited && checkout.path.join(folder).symlink_metadata().is_err()).then(|| {
        format!("`treeguard private --drop {}`, at the worktree's top, copies it from main again", quoted(folder))
    })
}

fn must_leave_worktrees_alone(steps: &[&Step]) -> Result<()> {
    match steps.iter().find(|step| step.not_kept.iter().any(|folder| folder.starts_with(".git/worktrees"))) {
        Some(step) => Err(Error::refusal(format!(
            "step {} made, moved or removed a worktree, which cannot be undone",
            step.number
        ))
        .hint("name files after `--` to take back those alone")),
        None => Ok(()),
    }
}

fn must_lose_nothing(overwritten: &[PathBuf], lost: &[PathBuf]) -> Result<()> {
    if !overwritten.is_empty() {
        let listed = describe::listed(overwritten);
        return Err(Error::refusal(format!("nothing was undone, since that would replace later changes to:{listed}"))
            .hint("name other files after `--`, or add --force, which keeps what it replaces so that it can be undone too"));
    }
    if !lost.is_empty() {
        let (files, listed) = (count(lost.len(), "file"), describe::listed(lost));
        return Err(Error::refusal(format!(
            "nothing was undone, since the old content of {files} is not kept:{listed}"
        ))
        .hint("add --force to take back the rest"));
    }
    Ok(())
}

fn shown(keys: &BTreeSet<Key>) -> Vec<PathBuf> {
    keys.iter().map(Key::shown).collect()
}

fn command_for(steps: &[&Step]) -> String {
    match steps {
        [first, .., last] => format!("treeguard undo (steps {} to {})", first.number, last.number),
        _ => format!("treeguard undo (step {})", steps.first().map_or(0, |step| step.number)),
    }
}
