use super::progress::Progress;
use crate::audit::{self, Op};
use crate::cli::audit::describe::set_path;
use crate::cli::{Context, output};
use crate::error::{Context as _, Error, Result};
use crate::inherit::{Inheritor, Record, has_dependency_name};
use crate::policy::{Options, Settings};
use crate::repo::{Patterns, Repo, Worktree};
use crate::sys::{Spot, files};
use crate::view::Tree;
use crate::view::private::{self, PrivateArea, PrivateChange};
use crate::words::count;
use crate::workspace::{self, Control, inheritance};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// List what this worker has changed out of git's sight; drop it, or copy it out
///
/// These are its changes to inherited files, which lie in the worktree, and to private folders, tags, stash, config
/// and hooks, which lie in its private layer. A folder of dependencies is one row; the JSON names each file.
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
        let record = Record::read(&worktree)?;
        let all = private::changes(&worktree, &record)?;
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
            let on_disk = all.iter().filter(|change| !change.in_layer).flat_map(|change| {
                let root = record.find(&change.path).map_or(&*change.path, |(root, _)| root);
                let paths = named.iter().filter(|name| is_under(change, name)).map(|(_, path)| path.as_path());
                paths.map(move |path| if root.starts_with(path) { root } else { path }.to_owned())
            });
            drop_all(&repo, &worktree, &named, on_disk.collect())?;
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
            output::table(["CHANGE", "PATH"], rows(&record, &changes))?;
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
        let is_old_guard = running.is_some() && private::is_old(worktree);
        let mut options = running.map_or_else(Options::default, |info| info.options());
        let progress = Progress::new(false);
        if !is_old_guard && named.iter().any(|(area, _)| *area == PrivateArea::Inherited) {
            inheritance::update(&repo, worktree, &options, &progress)?;
        }
        let outside = named.iter().filter(|(area, _)| *area == PrivateArea::Outside);
        options.private.extend(outside.filter_map(|(_, path)| Some(path.ancestors().find(|dir| dir.is_dir())?.into())));
        let settings = Settings::load(&repo, &options)?;
        let tree = Tree::open(repo, worktree.clone(), settings, workspace::last_worker(worktree))?;
        named.iter().try_for_each(|name| match &self.to {
            Some(dir) => copy_out(&tree, name, &context.dir.join(dir), name.1.file_name().unwrap_or_default().as_ref()),
            None => make_own(&tree, name, is_old_guard, &progress),
        })?;
        Control::of(worktree).reload()
    }
}

/// `on_disk` are the paths, among or beneath those named, that have changes in the worktree.
fn drop_all(repo: &Repo, worktree: &Worktree, named: &[Named], on_disk: BTreeSet<PathBuf>) -> Result<()> {
    let _no_start = workspace::hold_starts(worktree)?;
    if !on_disk.is_empty() {
        let options = Control::of(worktree).info()?.map_or_else(Options::default, |info| info.options());
        let (settings, progress) = (Settings::load(repo, &options)?, Progress::new(false));
        let mut paths = Vec::from_iter(on_disk);
        paths.dedup_by(|later, earlier| later.starts_with(earlier));
        let heir = Inheritor::new(repo, worktree, &settings, &progress)?;
        heir.ok_or_else(|| Error::new("cannot find the main checkout"))?.inherit_afresh(&paths)?;
    }
    named.iter().try_for_each(|name| discard(worktree, name))?;
    Control::of(worktree).reload()
}

fn copy_out(tree: &Tree, name: &Named, dir: &Path, rel: &Path) -> Result<()> {
    let seen = match name {
        (PrivateArea::Git, path) => tree.repo.common.join(path),
        (PrivateArea::Inherited, path) => private::way_to(tree, path),
        (PrivateArea::Outside, path) => path.clone(),
    };
    let to = Spot::root(dir).context(format_args!("cannot open {}", dir.display()))?.join(rel);
    let copied =
        to.parent().iter().try_for_each(|it| it.make_dirs(0o777)).and_then(|()| private::copy_out(tree, &seen, &to));
    copied.context(format_args!("cannot copy {} to {}", shown(name).display(), to.path().display()))
}

fn make_own(tree: &Tree, name @ (area, path): &Named, is_old_guard: bool, progress: &Progress) -> Result<()> {
    let (worktree, place) = (&tree.worktree, tree.worktree.path.join(path));
    let is_whole = |heir: &Inheritor| match is_old_guard {
        true => {
            let patterns = Patterns::new(&tree.settings.inherit);
            files::prefixes(path).find(|name| patterns.cover(name, true)) == Some(path)
        }
        false => heir.record().copies().any(|(root, _)| root == path) && place.symlink_metadata().is_ok(),
    };
    let heir = Inheritor::new(&tree.repo, worktree, &tree.settings, progress)?;
    let Some(mut heir) = heir.filter(|heir| *area == PrivateArea::Inherited && is_whole(heir)) else {
        return Err(Error::refusal(format!(
            "cannot copy {}: it is not a whole inherited file or folder",
            shown(name).display()
        ))
        .hint("name the whole folder, or add --to DIR"));
    };
    if is_old_guard {
        copy_out(tree, name, &worktree.path, path)?;
        discard(worktree, name)?;
    }
    heir.disown(path)?;
    audit::record_own_write(&tree.repo, &tree.worker, Op::Create, &place)
}

/// One row for each change, but only one for all those in a folder of dependencies.
fn rows(record: &Record, changes: &[&PrivateChange]) -> Vec<[String; 2]> {
    let folder = |change: &PrivateChange| {
        let is_installed = |dir: &&Path| {
            has_dependency_name(dir) || record.find(dir).is_some_and(|(_, entry)| entry.install.is_some())
        };
        let above = change.path.parent().filter(|_| change.area == PrivateArea::Inherited)?;
        files::prefixes(above).find(is_installed).map(Path::to_owned)
    };
    let row = |group: &[&PrivateChange]| match folder(group[0]) {
        Some(folder) => {
            let removed = group.iter().filter(|change| change.deleted).count();
            let counts = [(group.len() - removed, "written"), (removed, "removed")];
            let counts =
                counts.iter().filter(|(number, _)| *number > 0).map(|(number, verb)| format!("{number} {verb}"));
            ["changed".into(), format!("{}/ ({})", output::safe_path(&folder), Vec::from_iter(counts).join(", "))]
        }
        None => [verb(group[0]).into(), output::safe_path(&shown(&(group[0].area, group[0].path.clone())))],
    };
    changes.chunk_by(|one, next| folder(one).is_some_and(|dir| folder(next) == Some(dir))).map(row).collect()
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
