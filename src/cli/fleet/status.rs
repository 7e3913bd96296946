use crate::cli::{Context, describe, output};
use crate::error::Result;
use crate::fleet::removal::list::{RemovedWorker, removed_workers};
use crate::fleet::{Fleet, status};
use crate::words::{count, suggest};
use std::path::PathBuf;

/// How many of a warning's files are named.
const MOST_NAMED: usize = 8;

/// Show what each worker is doing, and warn where two have changed the same file
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  treeguard status --json | jq -r '.[] | select(.running) | .worker'")]
pub struct Status {
    /// Only this worker: its name, its branch or its path
    #[arg(conflicts_with_all = ["removed", "here"])]
    name: Option<String>,
    /// The same as NAME
    #[arg(long, short, value_name = "NAME", conflicts_with_all = ["name", "removed", "here"])]
    worker: Option<String>,
    /// List the removed workers that `undo -w NAME` can bring back
    #[arg(long)]
    removed: bool,
    /// Show the main checkout's own guard, in the place of the workers
    #[arg(long, conflicts_with = "removed")]
    here: bool,
    /// Print an array with one object for each worker
    #[arg(long)]
    json: bool,
}

impl Status {
    pub fn run(self, fleet: &Fleet, context: &Context) -> Result<u8> {
        if self.removed {
            self.list_removed(fleet)?;
            return Ok(0);
        }
        let name = self.name.as_deref().or(self.worker.as_deref());
        let named = name.map(|name| context.worker(fleet, Some(name))).transpose()?;
        let mut all = if self.here { Vec::from_iter(status::of_main(fleet)) } else { status::status(fleet)? };
        // The others are looked at too, since it may have changed the same files as they.
        if let Some(named) = &named {
            all.retain(|status| status.worktree == named.worktree.path);
        }
        // A script takes each row for a worker, and may wait until none runs.
        if self.json {
            output::json(&all)?;
            return Ok(0);
        }
        if !self.here && named.is_none() {
            all.splice(..0, status::of_main(fleet).filter(|main| main.running));
        }
        if self.here && all.is_empty() {
            output::note("the main checkout has had no guard; `treeguard run --here -- COMMAND` starts one");
        } else if all.is_empty() {
            output::note("there are no workers yet; `treeguard new NAME -- COMMAND` starts one");
        } else {
            let header = [
                "WORKER",
                "BRANCH",
                "STATE",
                "AHEAD",
                "BEHIND",
                "UNCOMMITTED",
                "ESCAPES",
                "PRIVATE",
                "PORT",
                "COMMAND",
                "AGE",
                "LATEST STEP",
            ];
            output::table(header, all.iter().map(row))?;
            for status in &all {
                remark(status, &all);
            }
        }
        Ok(0)
    }

    fn list_removed(&self, fleet: &Fleet) -> Result<()> {
        let all = removed_workers(fleet)?;
        if self.json {
            return output::json(&all);
        } else if all.is_empty() {
            output::note("no removed worker is on record");
            return Ok(());
        }
        let row = |it: &RemovedWorker| {
            let branch = it.branch.clone().unwrap_or("-".into());
            let expires = it.expires.map_or("with its saved ref".into(), describe::local_time);
            let cells = [it.worker.clone(), it.id.clone(), branch, describe::local_time(it.removed), expires];
            cells.map(|cell| output::safe(&cell).into_owned())
        };
        output::table(["WORKER", "ID", "BRANCH", "REMOVED", "EXPIRES"], all.iter().map(row))?;
        output::note("`treeguard undo -w NAME` brings the latest of a name back, and `treeguard undo -w ID` any");
        Ok(())
    }
}

fn row(it: &status::Status) -> [String; 12] {
    let number = |number: Option<usize>| {
        number.map_or(if it.base.is_none() && it.problems.is_empty() { "-" } else { "?" }.into(), |number| {
            number.to_string()
        })
    };
    let cells = [
        it.worker.clone(),
        it.branch.clone().unwrap_or("(detached)".into()),
        describe::state(it),
        number(it.ahead),
        number(it.behind),
        it.uncommitted.len().to_string(),
        it.distinct_escapes.to_string(),
        it.private_changes.to_string(),
        describe::port(it),
        describe::short(it.command.as_deref().unwrap_or_default()),
        describe::age(it),
        describe::latest_step(it),
    ];
    cells.map(|cell| output::safe(&cell).into_owned())
}

fn remark(it: &status::Status, shown: &[status::Status]) {
    let name = &it.worker;
    if !it.mounted_at.is_empty() {
        output::note(format!("{name} is also mounted at {}", named(&it.mounted_at)));
    }
    for server in &it.servers {
        output::note(format!(
            "{server} listens in {name}; `{}` ends all that runs there",
            suggest("treeguard stop").worker(name)
        ));
    }
    if it.stashes > 0 {
        output::note(format!("{name} has {}", count(it.stashes, "stashed change")));
    }
    if let Some(command) = it.in_progress {
        output::warning(format!("{name} has a `git {command}` in progress"));
    }
    let is_told_already = |other: &String| other < name && shown.iter().any(|status| status.worker == *other);
    for overlap in it.overlaps.iter().filter(|overlap| !is_told_already(&overlap.worker)) {
        output::warning(format!("{name} and {} have both changed {}", overlap.worker, named(&overlap.paths)));
    }
    if !it.differing_lockfiles.is_empty() {
        let files = named(&it.differing_lockfiles);
        output::warning(format!("{name} has main's dependencies, which were installed from another {files}"));
    }
    if !it.private_tool_folders.is_empty() {
        let folders = named(&it.private_tool_folders);
        output::note(format!(
            "{name} has changed {folders} in a copy that only it sees; list such a folder under `share` in the policy to share it"
        ));
    }
    for problem in &it.problems {
        output::warning(format!("{name}: {problem}"));
    }
}

fn named(paths: &[PathBuf]) -> String {
    let names: Vec<_> = paths.iter().take(MOST_NAMED).map(|path| output::safe_path(path)).collect();
    let more = paths.len() - names.len();
    names.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}
