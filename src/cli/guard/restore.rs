use crate::cli::describe::{local_time, set_path};
use crate::cli::terminal::Terminal;
use crate::cli::{Context, output};
use crate::error::{Error, Result};
use crate::fleet::{Fleet, Worker};
use crate::guard::caller;
use crate::guard::restore::{Row, Versions};
use crate::repo::{Place, Worktree};
use crate::sys::files;
use std::io;
use std::path::{Path, PathBuf};

/// Bring back an earlier version of one file
///
/// The newest version in the history that differs from the file is put in the worktree. That is a step, so it can be
/// undone.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  treeguard restore notes.md\n  treeguard restore notes.md --list")]
pub struct Restore {
    /// The worker, which may have been removed: its name, its branch or its path [default: this worktree's]
    #[arg(long, short, value_name = "NAME")]
    worker: Option<String>,
    /// The file, by its path in the worktree or in the main checkout; without it, list all that is kept
    path: Option<PathBuf>,
    /// List the versions, and change nothing
    #[arg(long, conflicts_with_all = ["version", "print"])]
    list: bool,
    /// Take this version of the list
    #[arg(long, value_name = "N", requires = "path")]
    version: Option<usize>,
    /// Print the content, and change nothing. This works after the worktree was removed too
    #[arg(long, requires = "path", conflicts_with = "json")]
    print: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Restore {
    pub fn run(self, context: &Context) -> Result<u8> {
        let here = context.place()?;
        let fleet = Fleet::new(here.repo.clone(), &Terminal);
        let path = self.path.as_ref().map(|typed| context.path(typed));
        let worktree = self.worktree(&fleet, context, path.as_deref())?;
        if caller::is_a_worker() && here.worktree.as_ref() != Some(&worktree) {
            return Err(Error::new(format!(
                "this command is inside a guard, which is not that of `{}`",
                Worker::of(worktree).name
            ))
            .hint("run it outside, in a shell of your own"));
        }
        let rel = path.map(|path| fleet.path_in(&Worker::of(worktree.clone()), &path)).transpose()?;
        let versions = Versions::read(fleet.repo(), &worktree, rel.as_deref())?;
        if self.list || rel.is_none() {
            self.list(&versions.rows())?;
            return Ok(0);
        }
        let row = versions.choose(self.version)?;
        if self.print && row.needs_a_log() {
            return Err(Error::refusal("this version of the database has rows in a second file, its log")
                .hint("leave out --print, which puts both back; `treeguard undo` takes that back again"));
        } else if self.print {
            output::written(versions.print(&row, &mut io::stdout().lock()))?;
            return Ok(0);
        }
        versions.restore(&row)?;
        if self.json {
            output::json(&as_json(&row))?;
            return Ok(0);
        }
        output::note(format!(
            "restored {} as it was at {}",
            worktree.path.join(&row.path).display(),
            local_time(row.time())
        ));
        Ok(0)
    }

    /// The one that is named, or else the one that the path lies in or lay in, or else this one.
    fn worktree(&self, fleet: &Fleet, context: &Context, path: Option<&Path>) -> Result<Worktree> {
        if self.worker.is_some() {
            return Ok(context.worker_even_if_removed(fleet, self.worker.as_deref())?.worktree);
        }
        if let Some(path) = path {
            let mut all = Vec::from_iter(fleet.removed_workers()?.into_iter().map(|(worker, _)| worker.worktree));
            all.extend(fleet.repo().worktrees()?);
            all.retain(|worktree| files::within(path, &worktree.path).is_some());
            // Of those at the innermost place, the last is one that is still there, or else the latest to go.
            if let Some(worktree) = all.into_iter().max_by_key(|worktree| files::bytes(&worktree.path).len()) {
                worktree.must_be_own()?;
                return Ok(worktree);
            }
        }
        let Place { worktree, .. } = context.place()?;
        worktree.or_else(|| Some(fleet.guarded_main()?.worktree)).ok_or_else(|| {
            Error::new("each worker has its own history, and this is not a worker's worktree")
                .hint("run this in the worktree, or name the worker with -w NAME")
        })
    }

    fn list(&self, rows: &[Row]) -> Result<()> {
        if self.json {
            return output::json_rows(rows.iter().map(as_json));
        } else if rows.is_empty() {
            output::note("no version is kept; `treeguard history` lists what commands changed");
            return Ok(());
        }
        let cells = |row: &Row| {
            [output::safe_path(&row.path), row.number.to_string(), local_time(row.time()), row.size().to_string()]
        };
        output::table(["PATH", "VERSION", "SAVED", "BYTES"], rows.iter().map(cells))
    }
}

fn as_json(row: &Row) -> serde_json::Value {
    let mut object =
        serde_json::json!({"version": row.number, "time": format!("{:.3}", row.time()), "size": row.size()});
    set_path(&mut object, "path", Some(&row.path));
    object
}
