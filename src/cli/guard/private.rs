use super::progress::Progress;
use crate::cli::describe::set_path;
use crate::cli::{Context, output};
use crate::error::Result;
use crate::guard::private::{PrivateFiles, PrivatePath};
use crate::view::private::PrivateChange;
use crate::words::count;
use std::path::PathBuf;

/// List what this worker has changed out of git's sight; drop it, or copy it out
///
/// These are its changes to inherited files such as .env, and to what only it sees: its stash, tags, git config, hooks
/// and `private` folders. A folder of dependencies is one row; the JSON names each file.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  treeguard private\n  treeguard private --drop node_modules\n  treeguard private --copy .env"
)]
pub struct Private {
    /// Forget the worker's changes at and beneath these paths, and take what main has now
    #[arg(long, value_name = "PATH", num_args = 1.., conflicts_with = "copy")]
    drop: Vec<PathBuf>,
    /// Make these inherited files or folders the worktree's own, so that they no longer follow main
    #[arg(long, value_name = "PATH", num_args = 1..)]
    copy: Vec<PathBuf>,
    /// With --copy: put the copies in this folder instead, and change nothing else. Any private path will do
    #[arg(long, value_name = "DIR", requires = "copy")]
    to: Option<PathBuf>,
    /// Print JSON: the changes that were listed, dropped or copied
    #[arg(long)]
    json: bool,
}

impl Private {
    pub fn run(self, context: &Context) -> Result<u8> {
        let (repo, worktree) = context.worktree()?;
        let progress = Progress::default();
        let files = PrivateFiles::read(&repo, &worktree, &progress)?;
        let name = |typed: &PathBuf| PrivatePath::new(&repo, &worktree, &context.path(typed));
        let named: Vec<_> = self.drop.iter().chain(&self.copy).map(name).collect();
        match &self.to {
            _ if !self.drop.is_empty() => files.drop_all(&named)?,
            _ if self.copy.is_empty() => {}
            // --to may name any folder, so a worker could write past its guard.
            _ if context.asked_by.is_some() => return Err(PrivateFiles::in_use()),
            Some(dir) => files.copy_to(&named, &context.dir.join(dir))?,
            None => files.make_own(&named)?,
        }
        let is_named = |change: &&PrivateChange| named.is_empty() || named.iter().any(|name| name.holds(change));
        let changes: Vec<_> = files.changes().iter().filter(is_named).collect();
        if self.json {
            output::json(&changes.into_iter().map(as_json).collect::<Vec<_>>())?;
        } else if !named.is_empty() {
            let paths = count(named.len(), "path");
            let changes = count(changes.len(), "private change");
            output::note(if self.drop.is_empty() {
                format!("copied {paths}, with {changes}")
            } else {
                format!("dropped {changes} in {paths}, and took what main has there")
            });
        } else if changes.is_empty() {
            output::note("this worker has no private changes");
        } else {
            output::table(["CHANGE", "PATH"], rows(&files, &changes))?;
        }
        Ok(0)
    }
}

/// One row for each change, but only one for all those in a folder of dependencies.
fn rows(files: &PrivateFiles, changes: &[&PrivateChange]) -> Vec<[String; 2]> {
    let row = |group: &[&PrivateChange]| match files.dependency_folder(group[0]) {
        Some(folder) => {
            let removed = group.iter().filter(|change| change.deleted).count();
            let counts = [(group.len() - removed, "written"), (removed, "removed")];
            let counts =
                counts.iter().filter(|(number, _)| *number > 0).map(|(number, verb)| format!("{number} {verb}"));
            ["changed".into(), format!("{}/ ({})", output::safe_path(folder), Vec::from_iter(counts).join(", "))]
        }
        None => [verb(group[0]).into(), output::safe_path(&PrivatePath::of(group[0]).shown())],
    };
    let share_a_row = |one: &&PrivateChange, next: &&PrivateChange| {
        files.dependency_folder(one).is_some_and(|dir| files.dependency_folder(next) == Some(dir))
    };
    changes.chunk_by(share_a_row).map(row).collect()
}

fn verb(change: &PrivateChange) -> &'static str {
    if change.deleted { "removed" } else { "written" }
}

fn as_json(change: &PrivateChange) -> serde_json::Value {
    let mut object = serde_json::json!({"area": change.area, "change": verb(change)});
    set_path(&mut object, "path", Some(&PrivatePath::of(change).shown()));
    object
}
