//! Copies paths from main: all are built aside first, and only then renamed into the worktree and recorded.

use super::copy::{self, Load};
use super::dependencies::{self, contents_stamp, install_stamp, is_virtualenv};
use super::draft::Draft;
use super::job::{Job, Replaces};
use super::manifest::{Manifest, Stamp, Stamps};
use super::record::Install;
use super::replaced::Replaced;
use super::repoint::Repointer;
use super::site::Site;
use super::walk::{Fault, Item, fault, walk};
use crate::error::{Context, Error, Result};
use crate::sys::{self, Errno, RootedPath, Stat, files, is};
use indicatif::HumanBytes;
use rustix::fs::{OFlags, RenameFlags};
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::Duration;

/// A larger copy is announced.
const MUCH: u64 = 2 << 30;

pub struct Transfer<'s, 'a> {
    site: &'s mut Site<'a>,
}

impl<'s, 'a> Transfer<'s, 'a> {
    pub fn on(site: &'s mut Site<'a>) -> Self {
        Self { site }
    }

    pub(super) fn transfer(&mut self, jobs: &[Job]) -> Result<()> {
        if jobs.is_empty() {
            return Ok(());
        }
        let draft = Draft::new(self.site.worktree)?;
        let planned = jobs.iter().enumerate().map(|(number, job)| self.plan(job, draft.top.join(number.to_string())));
        let (loads, installs): (Vec<_>, Vec<_>) = planned.collect::<Result<Vec<_>>>()?.into_iter().unzip();
        let stamps = self.fill(&draft, &loads)?;
        for (load, install) in loads.iter().zip(&installs) {
            if install.as_ref().is_some_and(|install| install.source != install_stamp(&load.source)) {
                return Err(Error::new(format!(
                    "cannot inherit {}: it changed meanwhile",
                    load.source.path().display()
                ))
                .hint("let the install in the main checkout end, and try again"));
            }
        }
        // Noted first, so that after a crash a copy is never taken for the worktree's own.
        for job in jobs {
            let _ = self.site.record.entry(&job.root);
        }
        self.site.record.save()?;
        let replaced = Replaced::keep(self.site, jobs)?;
        let mut manifests = BTreeMap::new();
        let placed =
            jobs.iter().zip(&loads).zip(installs).zip(stamps).try_for_each(|(((job, load), install), stamps)| {
                if !manifests.contains_key(&job.root) {
                    manifests.insert(&job.root, self.site.record.manifest(&job.root)?);
                }
                manifests
                    .get_mut(&job.root)
                    .map_or(Ok(()), |manifest| self.place(job, load, install, &stamps, manifest, &replaced))
            });
        replaced.finish();
        for (root, manifest) in manifests {
            match manifest.get(Path::new("")) {
                None if !self.site.top.join(root).exists() => self.site.record.forget(root),
                _ => self.site.record.set_manifest(root, &manifest)?,
            }
        }
        self.site.record.save().and(placed)
    }

    /// Copies a folder of the worker's own files over what it has at `root`. They count as its changes.
    pub fn overlay(&self, root: &Path, source: &RootedPath) -> Result<()> {
        let draft = Draft::new(self.site.worktree)?;
        let items = walk(source, |_| false).map_err(|fault| self.refusal(fault))?;
        let load = Load {
            bounds: "/".into(),
            rewriter: None,
            ..self.load(root, root, source.clone(), items, draft.top.join("0"))
        };
        self.fill(&draft, std::slice::from_ref(&load))?;
        for item in &load.items {
            let from = load.aside.join(&item.rel);
            let to = self.site.top.join(root).join(&item.rel);
            let merge = || match (from.find()?, to.find()?) {
                // It went with a folder above it.
                (None, _) => Ok(()),
                (Some(new), Some(old)) if new.is_dir() && old.is_dir() => Ok(rustix::fs::fchmod(
                    to.open(OFlags::RDONLY, 0)?,
                    rustix::fs::Mode::from_raw_mode(new.mode | 0o700),
                )?),
                (_, old) => put(&from, &to, old.is_some()),
            };
            merge().context(format_args!("cannot write {}", to.path().display()))?;
        }
        Ok(())
    }

    fn plan(&self, job: &Job, aside: RootedPath) -> Result<(Load, Option<Install>)> {
        let named = self.site.main.join(&job.root);
        let rel = job.path();
        let entry = self.site.source(&job.root).map_err(|cause| self.refusal(fault(&named)(cause)))?;
        let Some(entry) = entry else { return Ok((self.load(&job.root, &rel, named, Vec::new(), aside), None)) };
        let lockfiles = dependencies::lockfiles(&self.site.main.path(), &job.root, &entry);
        let is_linkable = job.root.ends_with("node_modules") || is_virtualenv(&entry);
        let is_installed = entry.is_dir() && (is_linkable || !lockfiles.is_empty());
        let install = Some(lockfiles).filter(|_| is_installed && job.is_whole());
        let install = install.map(|lockfiles| Install { source: install_stamp(&entry), contents: 0, lockfiles });
        let source = entry.join(&job.within);
        let items = self.site.survey(&rel, &source).map_err(|fault| self.refusal(fault))?;
        let mut load = self.load(&job.root, &rel, source, items, aside);
        load.links = is_linkable && self.site.settings.inherit_links && !self.site.is_native(&job.root);
        Ok((load, install))
    }

    fn load(&self, root: &Path, rel: &Path, source: RootedPath, items: Vec<Item>, aside: RootedPath) -> Load {
        let main = self.site.main.path();
        let named = self.site.main.join(root);
        let others: Vec<_> = self.site.checkouts.iter().filter(|top| **top != main).cloned().collect();
        let mut repointer = Repointer::new(&main, &self.site.worktree.path, &others);
        let mut bounds = main;
        if let Ok(target) = named.read_link() {
            // An environment's launchers name the place where it was made, by either way of writing that.
            bounds = files::resolve(&named.path());
            let typed = files::normalize(&named.path().with_file_name("").join(target));
            let copy = self.site.top.join(root).path();
            repointer = repointer.with(&bounds, &copy).with(&typed, &copy);
        }
        Load {
            rel: rel.to_owned(),
            source,
            items,
            aside,
            worktree: self.site.top.clone(),
            repointer,
            rewriter: Some(self.site.rewriter.clone()),
            bounds,
            links: false,
        }
    }

    fn fill(&self, draft: &Draft, loads: &[Load]) -> Result<Vec<Vec<Stamp>>> {
        self.check_room(draft, loads)?;
        // A second edit within one tick of the clock would leave the stamp as it is, so the copy must hold that too.
        if loads.iter().flat_map(|load| &load.items).any(|item| !item.stat.is_dir() && !item.stat.is_settled()) {
            std::thread::sleep(Duration::from_millis(20));
        }
        copy::fill(draft, loads, self.site.reporter).map_err(|fault| self.refusal(fault))
    }

    fn check_room(&self, draft: &Draft, loads: &[Load]) -> Result<()> {
        let top = draft.top.stat().context("cannot read the worktree")?;
        let is_linked = |load: &Load, item: &Item| {
            load.links && item.stat.is_file() && item.stat.identity.device == top.identity.device
        };
        let size = |load: &Load| -> u64 {
            load.items.iter().filter(|it| !is_linked(load, it)).map(|it| it.stat.blocks * 512).sum()
        };
        let (Some(largest), needed) = (loads.iter().max_by_key(|load| size(load)), loads.iter().map(size).sum::<u64>())
        else {
            return Ok(());
        };
        let disk = rustix::fs::statvfs(draft.top.path()).ok().filter(|disk| disk.f_blocks > 0);
        let free = disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        if needed <= free.min(MUCH) || can_clone(largest, &draft.top.join("probe")) {
            return Ok(());
        }
        let path = largest.source.path();
        let cure = "`inherit_links = true` links dependencies instead, and `share` shares a folder";
        if needed <= free {
            self.site.reporter.notice(&format!(
                "copying {} from main, above all {}; {cure}",
                HumanBytes(needed),
                path.display()
            ));
            return Ok(());
        }
        let sizes = format!("{} are needed, and {} are free", HumanBytes(needed), HumanBytes(free));
        Err(Error::new(format!("cannot inherit {}: no space left on the worktree's disk; {sizes}", path.display()))
            .hint(format!("make room; or in .treeguard.toml, {cure}")))
    }

    fn refusal(&self, fault: Fault) -> Error {
        let rel = files::within(&fault.path, &self.site.main.path()).map(Path::to_string_lossy);
        let cure = match (fault.cause.kind(), rel) {
            (io::ErrorKind::Interrupted, _) => return Error::new("interrupted before anything was inherited"),
            (io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded, _) => "make room on the worktree's disk".into(),
            (io::ErrorKind::NotFound | io::ErrorKind::WouldBlock, _) => "it changed meanwhile; try again".into(),
            (_, Some(rel)) => {
                format!("mend it, or leave it out with `inherit = [{:?}]` in .treeguard.toml", format!("!/{rel}"))
            }
            (_, None) => "mend it, or leave out the symlink that leads there, with `inherit = [\"!NAME\"]`".into(),
        };
        Error::new(format!("cannot inherit {fault}")).hint(cure)
    }

    fn place(
        &mut self, job: &Job, load: &Load, install: Option<Install>, stamps: &[Stamp], manifest: &mut Manifest,
        replaced: &Replaced,
    ) -> Result<()> {
        let place = self.site.top.join(&load.rel);
        let step = format!("cannot write {}", place.path().display());
        let taken = place.find().context(&step)?.is_some();
        if taken && job.replaces == Replaces::Nothing {
            self.site.record.entry(&job.root).own |= job.is_whole();
            return Ok(());
        }
        match load.items.is_empty() {
            true if taken => place.rename(&load.aside, RenameFlags::empty()),
            true => Ok(()),
            false => put(&load.aside, &place, taken),
        }
        .context(&step)?;
        if taken && !replaced.has_kept(&load.rel, &load.aside) {
            put(&load.aside, &place, place.exists()).context(&step)?;
            return Err(Error::new(format!("{} has just been changed", place.path().display())).hint("try again"));
        }
        if job.replaces != Replaces::Nothing {
            manifest.remove(&job.within);
        }
        for (item, &copy) in load.items.iter().zip(stamps) {
            let source = Stamp::of(&item.stat);
            // The rename has moved its time of change.
            let copy = if files::bytes(&item.rel).is_empty() { Stamp::of(&place.stat().context(&step)?) } else { copy };
            manifest.insert(&files::join(&job.within, &item.rel), Stamps { copy, source });
        }
        let entry = self.site.record.entry(&job.root);
        entry.linked |= load.links;
        if job.is_whole() {
            let install = install.map(|install| Install { contents: contents_stamp(&place, &job.root), ..install });
            (entry.own, entry.linked, entry.install) = (false, load.links, install);
        }
        Ok(())
    }
}

/// Moves `new` to `place`. If that is `taken`, what it held is at `new` afterwards.
fn put(new: &RootedPath, place: &RootedPath, taken: bool) -> io::Result<()> {
    if let Some(dir) = place.parent() {
        dir.make_dirs(0o777)?;
    }
    match new.rename(place, if taken { RenameFlags::EXCHANGE } else { RenameFlags::NOREPLACE }) {
        // NFS has neither flag.
        Err(error) if is(&error, Errno::INVAL) => {
            let spare = new.parent().ok_or(error)?.join(format!(".treeguard-{}", sys::copy::random_name()?));
            let steps = if taken { &[(place, &spare), (new, place), (&spare, new)][..] } else { &[(new, place)] };
            steps.iter().try_for_each(|(from, to)| from.rename(to, RenameFlags::empty()))
        }
        done => done,
    }
}

/// Whether the disk shares the blocks of a copy, which then takes no room.
fn can_clone(load: &Load, probe: &RootedPath) -> bool {
    let clone = |item: &Item| {
        let source = load.source.join(&item.rel).open(OFlags::RDONLY | OFlags::NONBLOCK, 0)?;
        io::Result::Ok(rustix::fs::ioctl_ficlone(probe.open(OFlags::CREATE | OFlags::WRONLY, 0o600)?, source)?)
    };
    load.items
        .iter()
        .find(|item| Stat::is_file(&item.stat) && item.stat.size > 0)
        .is_some_and(|item| clone(item).is_ok())
}
