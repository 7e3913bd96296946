//! `undo`, from the choice of steps to the report.

use super::reader::HistoryReader;
use super::report::{Changes, UndoReport, UndoneStep};
use super::{dependencies, revive};
use crate::error::{Error, Result};
use crate::fleet::{Fleet, Worker, describe};
use crate::history::query::{Chosen, ContentFinder, Scope, Selection};
use crate::history::undo::{Conflicts, Plan};
use crate::history::{Key, Kind, Step};
use crate::inherit::Record;
use crate::sys::namespace;
use crate::words::{count, suggest};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub struct UndoOptions {
    pub selection: Selection,
    /// Within the worktree. With any, git's own state stays as it is.
    pub paths: Vec<PathBuf>,
    pub dry_run: bool,
    pub force: bool,
    /// The step of the command that asks.
    pub caller: Option<u64>,
}

/// If the worktree was removed, its removal is the latest step, so undo brings the worktree back.
pub fn undo(fleet: &Fleet, worker: &Worker, options: &UndoOptions) -> Result<UndoReport> {
    if !revive::is_due(worker) {
        return Undo { reader: &HistoryReader::open(fleet, worker)?, options }.run();
    }
    if options.selection != Selection::Last || !options.paths.is_empty() {
        return Err(Error::refusal(format!("nothing was undone, since the worktree of {} has gone", worker.name))
            .hint(format!(
                "bring it back first, with `{}` alone",
                suggest("treeguard undo").with_worker(&worker.name)
            )));
    }
    revive::revive(fleet, worker, options.dry_run)
}

struct Undo<'a> {
    reader: &'a HistoryReader<'a>,
    options: &'a UndoOptions,
}

impl Undo<'_> {
    fn run(&self) -> Result<UndoReport> {
        let HistoryReader { fleet, worker, history_client, .. } = self.reader;
        let options = self.options;
        let undoer = history_client.undoer()?;
        undoer.roll_back()?;
        let chosen = self.choose()?;
        let steps = chosen.steps();
        let finder = ContentFinder::new(history_client.history(), &chosen.all);
        self.must_be_undoable(&steps)?;
        let passed_over = Vec::from_iter(steps.iter().flat_map(|step| step.not_kept_in(&options.paths)));
        let inherited = dependencies::missing(history_client.history(), &passed_over)?;

        let mut plan = self.plan(&finder, &chosen)?;
        let overwritten = shown(&plan.conflicts);
        let lost = shown(&plan.lost);
        self.must_be_safe(&plan, &steps)?;
        undoer.check(&plan)?;
        if options.selection == Selection::Last {
            self.must_be_what_was_meant(&chosen, plan.effects().next().is_some() || !inherited.is_empty())?;
        }
        if !options.dry_run && !inherited.is_empty() {
            dependencies::inherit_again(fleet, history_client, &inherited)?;
            dependencies::redo_changes_by_hand(history_client, &undoer, &inherited, steps[0].number)?;
            history_client.reload()?;
            plan = self.plan(&finder, &chosen)?;
        }
        let changes = Changes::of(plan.effects());
        let mut own = None;
        if !options.dry_run && !changes.is_empty() {
            own = undoer.apply(&finder, &chosen.all, &plan, Kind::Undo, command_for(&steps))?;
        }
        if let Some(step) = &own {
            history_client.log_undo(step)?;
        }

        let is_back = |folder: &&Path| inherited.iter().any(|root| root == folder);
        let not_kept =
            BTreeSet::from_iter(passed_over.into_iter().filter(|it| !is_back(it)).map(PathBuf::from).chain(lost));
        for folder in plan.staying.iter().map(Key::shown).filter(|folder| !not_kept.contains(folder)) {
            fleet.user().note(&format!("{} stays, since it holds other files", folder.display()));
        }
        let named =
            steps.iter().filter(|step| steps.len() == 1 || step.real_changes().any(|it| it.lies_in(&options.paths)));
        Ok(UndoReport {
            worker: worker.name.clone(),
            dry_run: options.dry_run,
            undone: named.map(|step| UndoneStep { step: step.number, command: step.command.clone() }).collect(),
            step: own.map(|step| step.number),
            changes,
            overwritten,
            not_kept: Vec::from_iter(not_kept),
            inherited,
            ..UndoReport::default()
        })
    }

    /// Only a sealed step can be undone, so one that still runs is sealed here. Its command's later writes start a new
    /// step.
    fn choose(&self) -> Result<Chosen> {
        let UndoOptions { selection, paths, caller, dry_run, .. } = self.options;
        let running =
            |chosen: &Chosen| Vec::from_iter(chosen.steps().iter().filter(|it| it.is_running).map(|it| it.number));
        let first = self.reader.choose(*selection, paths, *caller, &[])?;
        if *dry_run || running(&first).is_empty() {
            return Ok(first);
        }
        let chosen = self.reader.choose_again(&first, &running(&first))?;
        match running(&chosen).first() {
            Some(number) => {
                Err(Error::refusal(format!("step {number} is still under way")).hint("try again when it has ended"))
            }
            // It had changed nothing after all, and is not on record.
            None if chosen.steps().is_empty() => self.reader.choose(*selection, paths, *caller, &[]),
            None => Ok(chosen),
        }
    }

    fn plan(&self, finder: &ContentFinder, chosen: &Chosen) -> Result<Plan> {
        let paths = &self.options.paths;
        let inherited = Record::read(&self.reader.worker.worktree)?;
        let mut plan = Plan::to_take_back(finder, chosen, paths, Conflicts::Report)?;
        // A step may have closed a folder to its owner. In a user namespace of its own, a process may look all the same.
        if plan.has_unreadable_paths() && namespace::new_user().is_ok() {
            plan = Plan::to_take_back(finder, chosen, paths, Conflicts::Report)?;
        }
        plan.give_the_present_time(|key| {
            paths.iter().any(|path| path == key.path()) || inherited.find(key.path()).is_some()
        });
        Ok(plan)
    }

    fn must_be_undoable(&self, steps: &[&Step]) -> Result<()> {
        for step in steps {
            let number = step.number;
            if matches!(step.kind, Kind::Removal | Kind::Revival) {
                return Err(Error::refusal(format!("step {number} removed the worker or brought it back, which cannot be undone"))
                    .hint("`treeguard restore PATH` brings back a file that it kept, and `treeguard remove` removes the worker"));
            }
            if step.command == crate::fleet::carry::STEP && !self.options.force {
                return Err(Error::refusal(format!(
                    "step {number} moved your uncommitted work here, and the main checkout no longer has it"
                ))
                .hint("`treeguard merge --commit` brings it back to main, and --force drops it"));
            }
            if self.options.paths.is_empty()
                && !self.options.force
                && step.not_kept.iter().any(|folder| folder.starts_with(".git/worktrees"))
            {
                return Err(Error::refusal(format!(
                    "step {number} made, moved or removed a worktree, which cannot be undone"
                ))
                .hint("--force takes back all else, and leaves git's list of worktrees as it is"));
            }
        }
        Ok(())
    }

    fn must_be_safe(&self, plan: &Plan, steps: &[&Step]) -> Result<()> {
        let history = self.reader.history();
        let listed = |keys: &BTreeSet<Key>| describe::listed(&shown(keys));
        let in_use = plan.databases_in_use(history);
        if !in_use.is_empty() {
            let stop = suggest("treeguard stop").worker(&self.reader.worker.name);
            return Err(Error::refusal(format!(
                "nothing was undone, since a program has these databases open:{}",
                listed(&in_use)
            ))
            .hint(format!("end it first, as `{stop}` does, and try again")));
        }
        if !plan.half_databases.is_empty() {
            let problem =
                "nothing was undone, since these databases have changed later, and would be left half of each time";
            let cure = self.way_past_later_steps(steps).unwrap_or("name other files after `--`".into());
            return Err(Error::refusal(format!("{problem}:{}", listed(&plan.half_databases))).hint(cure));
        }
        if !self.options.force && !plan.conflicts.is_empty() {
            let force = "name other files after `--`, or add --force, which keeps what it replaces so that it can be undone too";
            let cure = self.way_past_later_steps(steps).map_or(force.into(), |way| format!("{way}; or {force}"));
            let problem = "nothing was undone, since that would replace later changes to";
            return Err(Error::refusal(format!("{problem}:{}", listed(&plan.conflicts))).hint(cure));
        }
        if !self.options.force && !plan.lost.is_empty() {
            let problem =
                format!("nothing was undone, since the old content of {} is not kept", count(plan.lost.len(), "file"));
            return Err(
                Error::refusal(format!("{problem}:{}", listed(&plan.lost))).hint("add --force to take back the rest")
            );
        }
        let open = plan.being_written(history);
        if !open.is_empty() && !self.options.force {
            return Err(Error::refusal(format!(
                "nothing was undone, since a program is still writing to:{}",
                listed(&open)
            ))
            .hint("end it first, since what it writes after an undo would be lost; --force goes on regardless"));
        } else if !open.is_empty() {
            self.reader.fleet.user().warn(&format!("start the program again that is writing to:{}", listed(&open)));
        }
        Ok(())
    }

    /// `None` unless all that stands in the way was done by later steps.
    fn way_past_later_steps(&self, steps: &[&Step]) -> Option<String> {
        let first = steps.first()?.number;
        let UndoOptions { paths, caller, .. } = self.options;
        let all = self.reader.choose(Selection::Before(first), paths, *caller, &[]).ok()?;
        let plan =
            Plan::to_take_back(&ContentFinder::new(self.reader.history(), &all.all), &all, paths, Conflicts::Report)
                .ok()?;
        let is_clear = plan.conflicts.is_empty() && plan.half_databases.is_empty();
        is_clear.then(|| format!("`--before {first}` takes back the later steps too"))
    }

    /// A plain `undo` means the very last command. It must not silently take back the work before that one.
    fn must_be_what_was_meant(&self, chosen: &Chosen, changes_anything: bool) -> Result<()> {
        let user = self.reader.fleet.user();
        let step = chosen.steps()[0];
        let paths = &self.options.paths;
        if let Some(folder) =
            step.not_kept_in(paths).next().filter(|_| !changes_anything && step.real_changes().next().is_none())
        {
            let scope =
                Scope { history: self.reader.history(), paths, caller: self.options.caller, is_of_worth: &|_| false };
            let earlier = self.reader.choose_in(Selection::Last, &scope, &[]).ok();
            let before =
                earlier.map(|it| format!("; `undo --step {}` takes back the work before it", it.steps()[0].number));
            let problem = format!("step {} changed only {}, which is not kept", step.number, folder.display());
            let drop =
                format!("`{}`, at the worktree's top, takes main's", suggest("treeguard private --drop").path(folder));
            return Err(Error::refusal(format!("nothing was undone: {problem}"))
                .hint(format!("install again, or {drop}{}", before.unwrap_or_default())));
        }
        for later in
            chosen.all.iter().rev().filter(|it| it.number > step.number && it.kind == Kind::Command && paths.is_empty())
        {
            let number = later.number;
            if Some(number) == self.options.caller && later.real_changes().next().is_some() {
                user.warn(&format!(
                    "this very command's changes stay; `treeguard undo --step {number}` takes those back"
                ));
            } else if let Some(folder) = later.not_kept.first().filter(|_| !later.is_running) {
                let folder = folder.display();
                user.note(&format!(
                    "step {number} is passed over, since it changed only what is not kept, such as {folder}"
                ));
                break;
            }
        }
        Ok(())
    }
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
