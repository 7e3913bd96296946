use crate::audit::saved::Version;
use crate::cli::describe::{local_time, set_path};
use crate::cli::{Context, output};
use crate::error::{Context as _, Result};
use crate::workspace::restore::SavedFile;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Bring back an earlier version of one file
///
/// The newest saved version that differs from the file is put in the worktree. What it replaces is saved first.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  treeguard restore notes.md\n  treeguard restore notes.md --list")]
pub struct Restore {
    /// The file, by its path in the worktree or in the main checkout; without it, list all that is saved
    path: Option<PathBuf>,
    /// List the saved versions, and change nothing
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
        let Some(typed) = &self.path else {
            let (repo, worktree) = context.worktree()?;
            return self.list(&SavedFile::all(&repo, &worktree)?);
        };
        let (place, path) = (context.place()?, context.path(typed));
        // A worker may reach only its own saved content.
        let anywhere = context.asked_by.is_none().then(|| SavedFile::in_any_worktree(&place.repo, &path));
        let file = anywhere.transpose()?.flatten().map_or_else(|| SavedFile::in_worktree_of(place, &path), Ok)?;
        if self.list {
            return self.list(&[file]);
        }
        let (number, version) = file.choose(self.version, file.content_now().filter(|_| !self.print).as_deref())?;
        if self.print {
            let content = fs::read(&version.file).context("cannot read the saved content")?;
            return output::written(io::stdout().write_all(&content)).map(|()| 0);
        }
        file.restore(&version)?;
        if self.json {
            return output::json(&as_json(&(file.rel(), number, version))).map(|()| 0);
        }
        output::note(format!("restored {} as it was at {}", file.path().display(), local_time(version.time)));
        Ok(0)
    }

    fn list(&self, files: &[SavedFile]) -> Result<u8> {
        let mut rows = Vec::new();
        for file in files {
            rows.extend(file.versions()?.into_iter().map(|(number, version)| (file.rel(), number, version)));
        }
        if self.json {
            output::json(&rows.iter().map(as_json).collect::<Vec<_>>())?;
        } else if rows.is_empty() {
            output::note(
                "no write by the main checkout's path has saved anything; `treeguard history` lists what commands changed",
            );
        } else {
            let cells = |(rel, number, version): &Row| {
                [output::safe_path(rel), number.to_string(), local_time(version.time), version.size.to_string()]
            };
            output::table(["PATH", "VERSION", "SAVED", "BYTES"], rows.iter().map(cells))?;
        }
        Ok(0)
    }
}

type Row<'a> = (&'a Path, usize, Version);

fn as_json((rel, number, version): &Row) -> serde_json::Value {
    let mut object =
        serde_json::json!({"version": number, "time": format!("{:.3}", version.time), "size": version.size});
    set_path(&mut object, "path", Some(rel));
    object
}
