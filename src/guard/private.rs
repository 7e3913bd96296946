//! Drops a worker's private changes, copies them out, or makes inherited files the worktree's own.

use super::{Control, ensure_upgraded, hold_starts, inheritance, last_worker};
use crate::audit::{self, Op};
use crate::error::{Context, Error, Result};
use crate::inherit::{Inheritor, Record, Reporter};
use crate::policy::{Options, Settings};
use crate::repo::{Repo, Worktree};
use crate::sys::{RootedPath, files};
use crate::view::private::{self, PrivateChange};
use crate::view::{Inspector, PrivateArea, WriterLock};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// A file or folder that may hold private changes.
pub struct PrivatePath {
    area: PrivateArea,
    path: PathBuf,
}

impl PrivatePath {
    /// `path` is absolute, by the worktree or by main.
    pub fn new(repo: &Repo, worktree: &Worktree, path: &Path) -> Self {
        let dot_git = worktree.path.join(".git");
        let tops = [
            (PrivateArea::Git, Some(&dot_git)),
            (PrivateArea::Inherited, Some(&worktree.path)),
            (PrivateArea::Git, Some(&repo.common)),
            (PrivateArea::Inherited, repo.main.as_ref()),
        ];
        let within = tops.into_iter().find_map(|(area, top)| Some((area, files::within(path, top?)?)));
        let (area, path) = within.unwrap_or((PrivateArea::Outside, path));
        Self { area, path: path.to_owned() }
    }

    pub fn of(change: &PrivateChange) -> Self {
        Self { area: change.area, path: change.path.clone() }
    }

    pub fn holds(&self, change: &PrivateChange) -> bool {
        change.area == self.area && change.path.starts_with(&self.path)
    }

    /// As one would type it at the worktree's top.
    pub fn shown(&self) -> PathBuf {
        match self.area {
            PrivateArea::Git => Path::new(".git").join(&self.path),
            _ if files::bytes(&self.path).is_empty() => ".".into(),
            _ => self.path.clone(),
        }
    }
}

pub struct PrivateFiles<'a> {
    repo: &'a Repo,
    worktree: &'a Worktree,
    reporter: &'a dyn Reporter,
    record: Record,
    changes: Vec<PrivateChange>,
}

impl<'a> PrivateFiles<'a> {
    pub fn read(repo: &'a Repo, worktree: &'a Worktree, reporter: &'a dyn Reporter) -> Result<Self> {
        ensure_upgraded(worktree)?;
        let record = Record::read(worktree)?;
        Ok(Self { repo, worktree, reporter, changes: private::changes(worktree, &record)?, record })
    }

    /// As they were when this was read.
    pub fn changes(&self) -> &[PrivateChange] {
        &self.changes
    }

    pub fn dependency_folder<'c>(&self, change: &'c PrivateChange) -> Option<&'c Path> {
        change.dependency_folder(&self.record)
    }

    /// Forgets the changes at and beneath these paths, and takes what main has now.
    pub fn drop_all(&self, named: &[PrivatePath]) -> Result<()> {
        let _no_start = hold_starts(self.worktree)?;
        let settings = Settings::load(self.repo, &self.running_options()?.unwrap_or_default())?;
        let inheritor = Inheritor::new(self.repo, self.worktree, &settings, self.reporter)?;
        let mut on_disk = self.changed_on_disk(named);
        for name in named {
            let is_top = files::bytes(&name.path).is_empty();
            if !is_top && self.changes.iter().any(|change| name.holds(change)) {
                continue;
            }
            let is_offered = inheritor.as_ref().is_some_and(|it| it.main_offers(&name.path));
            if is_top || name.area != PrivateArea::Inherited || !is_offered {
                let problem = "is no private file or folder, and main has no ignored one there";
                return Err(Error::refusal(format!("{} {problem}", name.shown().display()))
                    .hint("`treeguard private` lists the private ones; nothing was dropped"));
            }
            on_disk.push(name.path.clone());
        }
        if !on_disk.is_empty() {
            inheritor.ok_or_else(|| Error::new("cannot find the main checkout"))?.inherit_afresh(&on_disk)?;
        }
        for name in named {
            self.discard(name)?;
        }
        Ok(())
    }

    /// The outermost paths, among or beneath those named, that have changes in the worktree.
    fn changed_on_disk(&self, named: &[PrivatePath]) -> Vec<PathBuf> {
        let mut paths = BTreeSet::new();
        for change in self.changes.iter().filter(|change| !change.in_layer) {
            let root = self.record.find(&change.path).map_or(&*change.path, |(root, _)| root);
            let holders = named.iter().filter(|name| name.holds(change));
            paths.extend(holders.map(|name| if root.starts_with(&name.path) { root } else { &name.path }.to_owned()));
        }
        let mut paths = Vec::from_iter(paths);
        paths.dedup_by(|later, earlier| later.starts_with(earlier));
        paths
    }

    /// Copies what the worker sees at these paths into a folder, and changes nothing else.
    pub fn copy_to(&self, named: &[PrivatePath], dir: &Path) -> Result<()> {
        let _no_start = hold_starts(self.worktree)?;
        let view = self.view_with(named)?;
        for name in named {
            self.copy_out(&view, name, dir, name.path.file_name().unwrap_or_default().as_ref())?;
        }
        Control::of(self.worktree).reload()
    }

    /// From now on these inherited files no longer follow main.
    pub fn make_own(&self, named: &[PrivatePath]) -> Result<()> {
        let _no_start = hold_starts(self.worktree)?;
        // What a worker wrote between the copy and the drop would be lost.
        if Control::of(self.worktree).info()?.is_some_and(|info| info.occupied) {
            return Err(Self::in_use());
        }
        let view = self.view_with(named)?;
        for name in named {
            self.own(&view, name)?;
        }
        Control::of(self.worktree).reload()
    }

    pub fn in_use() -> Error {
        Error::refusal("something runs inside this worker's guard")
            .hint("end it first, or run `treeguard private --copy PATH --to DIR` outside")
    }

    /// The worker's view, with its inherited files in place and each named folder outside counted as private.
    fn view_with(&self, named: &[PrivatePath]) -> Result<Inspector> {
        let mut options = self.running_options()?.unwrap_or_default();
        if named.iter().any(|name| name.area == PrivateArea::Inherited) {
            inheritance::update(self.repo, self.worktree, &options, self.reporter)?;
        }
        let outside = named.iter().filter(|name| name.area == PrivateArea::Outside);
        options.private.extend(outside.filter_map(|name| Some(name.path.ancestors().find(|dir| dir.is_dir())?.into())));
        Inspector::open(self.repo.clone(), self.worktree.clone(), Settings::load(self.repo, &options)?)
    }

    fn copy_out(&self, view: &Inspector, name: &PrivatePath, dir: &Path, rel: &Path) -> Result<()> {
        let seen = match name.area {
            PrivateArea::Git => self.repo.common.join(&name.path),
            PrivateArea::Inherited => view.way_to(&name.path),
            PrivateArea::Outside => name.path.clone(),
        };
        let to = RootedPath::root(dir).context(format_args!("cannot open {}", dir.display()))?.join(rel);
        let copied = to.parent().iter().try_for_each(|it| it.make_dirs(0o777)).and_then(|()| view.copy_out(&seen, &to));
        copied.context(format_args!("cannot copy {} to {}", name.shown().display(), to.path().display()))
    }

    fn own(&self, view: &Inspector, name: &PrivatePath) -> Result<()> {
        let path = &name.path;
        let place = self.worktree.path.join(path);
        let is_whole = |inheritor: &Inheritor| {
            inheritor.record().copies().any(|(root, _)| root == path) && place.symlink_metadata().is_ok()
        };
        let inheritor = Inheritor::new(self.repo, self.worktree, view.settings(), self.reporter)?;
        let Some(mut inheritor) = inheritor.filter(|it| name.area == PrivateArea::Inherited && is_whole(it)) else {
            let problem = format!("cannot copy {}: it is not a whole inherited file or folder", name.shown().display());
            return Err(Error::refusal(problem).hint("name the whole folder, or add --to DIR"));
        };
        inheritor.disown(path)?;
        audit::record_own_write(self.repo, &last_worker(self.worktree), Op::Create, &place)
    }

    /// Only the layer's one writer may do it: the guard, if one runs.
    fn discard(&self, name: &PrivatePath) -> Result<()> {
        let control = Control::of(self.worktree);
        let step = format!("cannot drop {}", name.shown().display());
        if control.discard(name.area, &name.path)? {
            return Ok(());
        }
        private::discard(self.worktree, &WriterLock::take(self.worktree)?, name.area, &name.path).context(step)
    }

    fn running_options(&self) -> Result<Option<Options>> {
        Ok(Control::of(self.worktree).info()?.map(|info| info.options()))
    }
}
