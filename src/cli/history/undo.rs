use super::wording;
use crate::audit::moment;
use crate::cli::naming::Who;
use crate::cli::{Context, output};
use crate::error::Result;
use crate::fleet::Fleet;
use crate::fleet::history::{self, UndoOptions, UndoReport};
use crate::guard::caller;
use crate::history::Effect;
use crate::history::query::Selection;
use crate::interrupt;
use crate::repo::generated::Generated;
use crate::words::{count, suggest};
use jiff::Timestamp;
use std::path::PathBuf;

const COMMAND_WIDTH: usize = 80;

/// Take back the last step: its files, ignored ones too, the index, branches and stash
///
/// An undo is a step itself, so it can be undone. It refuses, with status 1 and no change, where it would replace a
/// later change. For a worker whose worktree has gone, it brings that back.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  treeguard undo
  treeguard undo fix-login --since 10m --dry-run
  treeguard undo --step 12 -- src/app.py
  treeguard undo -w fix-login             after it was removed")]
pub struct Undo {
    #[command(flatten)]
    who: Who,
    /// Take back this step, by its number in `history`
    #[arg(long, value_name = "N", group = "steps")]
    step: Option<u64>,
    /// Go back to before this step: take back that one and all later ones
    #[arg(long, value_name = "N", group = "steps")]
    before: Option<u64>,
    /// Take back every step that began from this time on: 10m, "2 hours ago", 9:30
    #[arg(long, value_name = "TIME", value_parser = moment::parse, group = "steps")]
    since: Option<Timestamp>,
    /// Take back the agent's work on your last prompt; this needs `setup`
    #[arg(long, group = "steps")]
    turn: bool,
    /// List what it would do, and change nothing
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Replace later changes too, and pass over files that are not kept. What it replaces is kept
    #[arg(long)]
    force: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// Take back only these files or folders, and leave git's own state alone
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl Undo {
    pub fn run(self, fleet: &Fleet, context: &Context) -> Result<u8> {
        let worker = context.worker_even_if_removed(fleet, self.who.name())?;
        caller::must_be_asked_by(&worker.worktree)?;
        let paths = context.paths_in(fleet, &worker, &self.paths)?;
        let selection = Selection::by(self.step, self.before, self.since, self.turn)?;
        let options =
            UndoOptions { selection, paths, dry_run: self.dry_run, force: self.force, caller: caller::step() };
        interrupt::defer()?;
        let told = history::undo(fleet, &worker, &options)
            .and_then(|undone| if self.json { output::json(&undone) } else { tell(&undone, self.who.name()) });
        interrupt::honour();
        told?;
        Ok(0)
    }
}

fn tell(undone: &UndoReport, name: Option<&str>) -> Result<()> {
    let steps = match &undone.undone[..] {
        [only] => format!("step {}, `{}`", only.step, wording::command(&only.command, COMMAND_WIDTH)),
        [first, .., last] => format!("{}, from {} to {}", count(undone.undone.len(), "step"), first.step, last.step),
        [] => "those steps".into(),
    };
    if let Some(back) = &undone.brought_back {
        let branch = back.branch.as_ref().map_or("a detached HEAD".into(), |branch| format!("the branch {branch}"));
        let verb = if undone.dry_run { "this would bring back" } else { "brought back" };
        output::note(format!("{verb} {} in {}, on {branch}", undone.worker, back.worktree.display()));
    } else if undone.changes.is_empty() && !undone.inherited.is_empty() {
        output::note(format!("{} {steps}", if undone.dry_run { "this would undo" } else { "undid" }));
    } else if undone.changes.is_empty() {
        output::note(format!("there is nothing to take back of {steps}"));
    } else if undone.dry_run {
        output::note(format!("this would undo {steps}"));
        for file in &undone.changes.files {
            let verb = match file.change {
                Effect::Added => "bring back",
                Effect::Changed => "set back  ",
                Effect::Removed => "remove    ",
            };
            output::line(format_args!("{verb}  {}", output::safe_path(&file.path)))?;
        }
        for name in &undone.changes.git {
            output::line(format_args!("set back    {}", output::safe_path(name)))?;
        }
    } else {
        let parts = wording::changes(&undone.changes, ["brought back", "set back", "removed"]);
        output::note(format!("undid {steps}\n{}", parts.join("\n")));
    }
    if !undone.inherited.is_empty() {
        let verb = if undone.dry_run { "it would copy" } else { "copied" };
        let names = wording::names(undone.inherited.iter());
        let has_installs = undone.inherited.iter().any(|path| Generated::by_name(path).is_some());
        let caveat = if has_installs { "; an install that the worker made there is not kept" } else { "" };
        output::note(format!("{verb} {names} from main again{caveat}"));
    }
    if !undone.overwritten.is_empty() {
        output::warning(format!("this replaces later changes to {}", wording::names(undone.overwritten.iter())));
    }
    if !undone.not_kept.is_empty() {
        output::warning(format!("not kept, and so not taken back: {}", wording::names(undone.not_kept.iter())));
    }
    for line in &undone.advice {
        output::note(line);
    }
    if let Some(step) = undone.step {
        let undo = name.iter().fold(suggest("treeguard undo"), |undo, name| undo.worker(name));
        output::note(format!("to reverse this: {undo} --step {step}; to go further back, use --before STEP"));
    }
    Ok(())
}
