use crate::audit::{self, Op};
use crate::cli::audit::describe::set_path;
use crate::cli::{Context, output};
use crate::error::{Context as _, Error, Result};
use crate::policy::{Options, Settings};
use crate::repo::{Repo, Worktree};
use crate::sys::{Spot, files};
use crate::view::Tree;
use crate::view::private::{self, PrivateArea, PrivateChange};
use crate::words::count;
use crate::workspace::{self, Control};
use std::path::{Path, PathBuf};

/// List what exists only in this worker's private layer; drop it, or copy it to disk
///
/// The private layer holds the worker's changes to inherited files, to private folders, and to tags, stash,
/// config and hooks. It goes when the worktree is removed.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  treeguard private\n  treeguard private --drop node_modules\n  treeguard private --copy .env"
)]
pub struct Private {
    /// Forget the worker's changes at and beneath these paths, so that the shared files show again
    #[arg(long, value_name = "PATH", num_args = 1.., conflicts_with = "copy")]
    drop: Vec<PathBuf>,
    /// Make these inherited files or folders real in the worktree, as the worker sees them
    #[arg(long, value_name = "PATH", num_args = 1..)]
    copy: Vec<PathBuf>,
    /// With --copy: put the copies in this folder instead, and leave the layer as it is. Any private path will do
    #[arg(long, value_name = "DIR", requires = "copy")]
    to: Option<PathBuf>,
    /// Print JSON: the changes that were listed, dropped or copied
    #[arg(long)]
    json: bool,
}

impl Private {
    pub fn run(self, context: &Context) -> Result<u8> {
        let (repo, worktree) = context.worktree()?;
        let all = private::changes(&worktree).context("cannot read the private layer")?;
        let named: Vec<_> =
            self.drop.iter().chain(&self.copy).map(|typed| name(&repo, &worktree, &context.path(typed))).collect();
        let is_under =
            |change: &PrivateChange, (area, path): &Named| change.area == *area && change.path.starts_with(path);
        if !self.drop.is_empty() {
            if let Some(clean) = named
                .iter()
                .find(|name| files::bytes(&name.1).is_empty() || !all.iter().any(|change| is_under(change, name)))
            {
                return Err(Error::refusal(format!("{} is no private file or folder", shown(clean).display()))
                    .hint("`treeguard private` lists those; nothing was dropped"));
            }
            named.iter().try_for_each(|name| discard(&worktree, name))?;
            Control::of(&worktree).reload()?;
        } else if !self.copy.is_empty() {
            self.copy_all(context, repo, &worktree, &named)?;
        }
        let changes: Vec<_> =
            all.iter().filter(|change| named.is_empty() || named.iter().any(|name| is_under(change, name))).collect();
        if self.json {
            output::json(&changes.into_iter().map(as_json).collect::<Vec<_>>())?;
        } else if !named.is_empty() {
            let done = if self.drop.is_empty() { "copied" } else { "dropped" };
            output::note(format!(
                "{done} {}, with {}",
                count(named.len(), "path"),
                count(changes.len(), "private change")
            ));
        } else if changes.is_empty() {
            output::note("this worker has no private changes");
        } else {
            let cells = |change: &PrivateChange| {
                [verb(change).into(), output::safe_path(&shown(&(change.area, change.path.clone())))]
            };
            output::table(["CHANGE", "PATH"], changes.into_iter().map(cells))?;
        }
        Ok(0)
    }

    fn copy_all(&self, context: &Context, repo: Repo, worktree: &Worktree, named: &[Named]) -> Result<()> {
        let _no_start = workspace::hold_starts(worktree)?;
        let running = Control::of(worktree).info()?;
        // What a worker wrote between the copy and the drop would be lost, and --to may name any folder.
        if context.asked_by.is_some() || (self.to.is_none() && running.as_ref().is_some_and(|info| info.occupied)) {
            return Err(Error::refusal("something runs inside this workspace")
                .hint("end it first, or run `treeguard private --copy PATH --to DIR` outside"));
        }
        let mut options = running.map_or_else(Options::default, |info| info.options());
        let outside = named.iter().filter(|(area, _)| *area == PrivateArea::Outside);
        options.private.extend(outside.filter_map(|(_, path)| Some(path.ancestors().find(|dir| dir.is_dir())?.into())));
        let settings = Settings::load(&repo, &options)?;
        let tree = Tree::open(repo, worktree.clone(), settings, workspace::last_worker(worktree))?;
        for name @ (area, path) in named {
            let seen = if *area == PrivateArea::Git { tree.repo.common.join(path) } else { worktree.path.join(path) };
            let step = format!("cannot copy {}", shown(name).display());
            let (dir, rel) = match &self.to {
                Some(dir) => (context.dir.join(dir), Path::new(path.file_name().unwrap_or_default())),
                None if private::inherited_root(&tree, &seen).as_ref() == Some(path) => {
                    (worktree.path.clone(), path.as_path())
                }
                None => {
                    return Err(Error::refusal(format!("{step}: it is not a whole inherited file or folder"))
                        .hint("name the whole folder, or add --to DIR"));
                }
            };
            let to = Spot::root(&dir).context(format_args!("cannot open {}", dir.display()))?.join(rel);
            to.parent().iter().try_for_each(|parent| parent.make_dirs(0o777)).context(&step)?;
            private::copy_out(&tree, &seen, &to).context(format_args!("{step} to {}", to.path().display()))?;
            if self.to.is_none() {
                discard(worktree, name)?;
                audit::record_own_write(&tree.repo, &tree.worker, Op::Create, &to.path())?;
            }
        }
        Control::of(worktree).reload()
    }
}

type Named = (PrivateArea, PathBuf);

fn name(repo: &Repo, worktree: &Worktree, path: &Path) -> Named {
    let dot_git = worktree.path.join(".git");
    let tops = [
        (PrivateArea::Git, Some(&dot_git)),
        (PrivateArea::Inherited, Some(&worktree.path)),
        (PrivateArea::Git, Some(&repo.common)),
        (PrivateArea::Inherited, repo.main.as_ref()),
    ];
    let within = tops.into_iter().find_map(|(area, top)| Some((area, files::within(path, top?)?.to_owned())));
    within.unwrap_or_else(|| (PrivateArea::Outside, path.to_owned()))
}

fn shown((area, path): &Named) -> PathBuf {
    match area {
        PrivateArea::Git => Path::new(".git").join(path),
        _ if files::bytes(path).is_empty() => ".".into(),
        _ => path.clone(),
    }
}

fn discard(worktree: &Worktree, name: &Named) -> Result<()> {
    private::discard(worktree, name.0, &name.1).context(format_args!("cannot drop {}", shown(name).display()))
}

fn verb(change: &PrivateChange) -> &'static str {
    if change.deleted { "removed" } else { "written" }
}

fn as_json(change: &PrivateChange) -> serde_json::Value {
    let mut object = serde_json::json!({"area": change.area, "change": verb(change)});
    set_path(&mut object, "path", Some(&shown(&(change.area, change.path.clone()))));
    object
}
