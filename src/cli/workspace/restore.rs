use crate::audit::saved::{self, Saved, Version};
use crate::audit::{self, Op};
use crate::cli::audit::describe::{local_time, set_path};
use crate::cli::{Context, output};
use crate::error::{Context as _, Error, Result};
use crate::repo::{Repo, Worktree};
use crate::sys::spot::optional;
use crate::sys::{Spot, files};
use crate::workspace::{self, Control};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Bring back content that a write at the main checkout's path left, replaced or removed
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
            let saved = Saved::of(&repo, &worktree);
            return self.show(saved.paths().iter().flat_map(|rel| numbered(&saved, rel)).collect());
        };
        let (repo, worktree, rel) = find(context, &context.path(typed))?;
        let saved = Saved::of(&repo, &worktree);
        let mut versions = numbered(&saved, &rel);
        if self.list {
            return self.show(versions);
        }
        let file = worktree.path.join(&rel);
        let current = files::read_limited(&file, saved::LARGEST_FILE).ok().filter(|_| !self.print);
        let wanted = |(_, number, version): &Row| match self.version {
            Some(asked) => asked == *number,
            None => fs::read(&version.file).ok() != current,
        };
        let index = versions.iter().rposition(wanted).ok_or_else(|| {
            let what = self.version.map_or("other content".into(), |number| format!("version {number}"));
            Error::refusal(format!("no {what} of {} is saved", file.display())).hint(
                "`treeguard restore` lists what is: files of up to 8 MiB that were changed by the main checkout's path",
            )
        })?;
        let row = versions.swap_remove(index);
        let content = fs::read(&row.2.file).context("cannot read the saved content")?;
        if self.print {
            return output::written(io::stdout().write_all(&content)).map(|()| 0);
        }
        put_back(&worktree, &saved, &rel, &content, row.2.mode)
            .context(format_args!("cannot restore {}", file.display()))
            .map_err(|error| error.hint("nothing was changed; `treeguard restore --print` gives the content"))?;
        audit::record_own_write(&repo, &workspace::last_worker(&worktree), Op::Write, &file)?;
        Control::of(&worktree).reload()?;
        if self.json {
            return output::json(&as_json(&row)).map(|()| 0);
        }
        output::note(format!("restored {} as it was at {}", file.display(), local_time(row.2.time)));
        Ok(0)
    }

    fn show(&self, rows: Vec<Row>) -> Result<u8> {
        if self.json {
            output::json(&rows.iter().map(as_json).collect::<Vec<_>>())?;
        } else if rows.is_empty() {
            output::note("nothing is saved");
        } else {
            let cells = |(rel, number, version): &Row| {
                [output::safe_path(rel), number.to_string(), local_time(version.time), version.size.to_string()]
            };
            output::table(["PATH", "VERSION", "SAVED", "BYTES"], rows.iter().map(cells))?;
        }
        Ok(0)
    }
}

type Row = (PathBuf, usize, Version);

fn numbered(saved: &Saved, rel: &Path) -> Vec<Row> {
    saved.versions(rel).into_iter().zip(1..).map(|(version, number)| (rel.to_owned(), number, version)).collect()
}

fn as_json((rel, number, version): &Row) -> serde_json::Value {
    let mut object =
        serde_json::json!({"version": number, "time": format!("{:.3}", version.time), "size": version.size});
    set_path(&mut object, "path", Some(rel));
    object
}

/// The worktree that a path is about, and the path within it.
fn find(context: &Context, path: &Path) -> Result<(Repo, Worktree, PathBuf)> {
    let place = context.place()?;
    let repo = &place.repo;
    // Content is saved under the worktree's path, so it is found after the worktree has gone too.
    let by_own_path = path.ancestors().skip(1).filter(|_| context.asked_by.is_none()).find_map(|top| {
        let known = repo.worktrees().into_iter().find(|worktree| worktree.path == top);
        let worktree = known.clone().unwrap_or_else(|| Worktree { path: top.to_owned(), admin: PathBuf::new() });
        let rel = files::within(path, top)?;
        (known.is_some() || !Saved::of(repo, &worktree).versions(rel).is_empty()).then(|| (worktree, rel.to_owned()))
    });
    if let Some((worktree, rel)) = by_own_path {
        return Ok((place.repo, worktree, rel));
    }
    let worktree = place.worktree.clone().ok_or_else(|| {
        Error::new("each worker has its own saved content, and this is not a worker's worktree")
            .hint("run this in the worktree, or name the file by its path there")
    })?;
    let rel = [Some(&worktree.path), repo.main.as_ref()].into_iter().flatten().find_map(|top| files::within(path, top));
    let rel = rel
        .ok_or_else(|| Error::new(format!("{} is not in this worktree or the main checkout", path.display())))?
        .to_owned();
    Ok((place.repo, worktree, rel))
}

fn put_back(worktree: &Worktree, saved: &Saved, rel: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let file = Spot::root(&worktree.path)?.join(rel);
    let mut mode = mode;
    if let Some(stat) = optional(file.stat())? {
        if !stat.is_file() || stat.size > saved::LARGEST_FILE {
            return Err(io::Error::other("what is there now cannot be saved first"));
        }
        saved.keep(rel, &file.read()?, stat.mode)?;
        mode = stat.mode;
    }
    file.parent().ok_or(io::ErrorKind::InvalidInput)?.make_dirs(0o777)?;
    file.replace(content, mode)
}
