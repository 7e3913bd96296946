//! The steps that change what a worktree has inherited. Whoever takes them keeps other starts waiting.

use super::changes::changes_in;
use super::draft::Draft;
use super::follow::Follower;
use super::manifest::{Stamp, Stamps};
use super::record::Entry;
use super::search::search;
use super::site::Site;
use super::transfer::{Job, Replaces, Transfer};
use super::walk::walk;
use super::{Record, Reporter};
use crate::error::{Context, Error, Result};
use crate::policy::Settings;
use crate::repo::{Repo, Tracked, Worktree};
use crate::sys::{RootedPath, copy, files};
use std::path::{Path, PathBuf};

pub struct Inheritor<'a> {
    site: Site<'a>,
}

impl<'a> Inheritor<'a> {
    /// `None` where there is no main checkout to inherit from.
    pub fn new(
        repo: &'a Repo, worktree: &'a Worktree, settings: &'a Settings, reporter: &'a dyn Reporter,
    ) -> Result<Option<Self>> {
        let Some(main) = &repo.main else { return Ok(None) };
        let root = |path: &Path| RootedPath::root(path).context(format_args!("cannot open {}", path.display()));
        let worktrees = repo.worktrees()?.into_iter().map(|worktree| worktree.path);
        let negated = settings.inherit.iter().filter_map(|line| line.trim().strip_prefix('!'));
        let site = Site {
            repo,
            worktree,
            settings,
            reporter,
            main: root(main)?,
            top: root(&worktree.path)?,
            record: Record::read(worktree)?,
            checkouts: worktrees.chain([main.clone(), repo.common.clone()]).collect(),
            hidden: crate::policy::Hidden::new(repo, worktree, settings)?,
            left_out: negated.map(|path| path.trim_matches('/').into()).collect(),
        };
        let mut inheritor = Self { site };
        inheritor.recover();
        Ok(Some(inheritor))
    }

    /// Undoes what a start that was killed had begun.
    fn recover(&mut self) {
        Draft::sweep(self.site.worktree);
        let unplaced = self
            .site
            .record
            .copies()
            .filter(|(root, entry)| entry.stamps.is_none() && !self.site.top.join(root).exists());
        let unplaced: Vec<_> = unplaced.map(|(root, _)| root.to_owned()).collect();
        unplaced.iter().for_each(|root| self.site.record.forget(root));
    }

    pub fn record(&self) -> &Record {
        &self.site.record
    }

    /// What each start does. `is_idle` tells whether nothing runs in the worktree.
    pub fn update(&mut self, is_idle: &dyn Fn() -> bool) -> Result<()> {
        if let Err(error) = Follower::on(&mut self.site).follow(is_idle) {
            self.site.reporter.warn(&format!("inherited files stay as they were, and do not follow main: {error}"));
        }
        let findings = search(&self.site)?;
        let (own, new): (Vec<_>, Vec<_>) = findings.roots.iter().partition(|root| self.site.top.join(root).exists());
        if !own.is_empty() {
            own.iter().for_each(|root| self.site.record.entry(root).own = true);
            self.site.record.save()?;
        }
        Transfer::on(&mut self.site)
            .transfer(&new.iter().map(|root| Job::whole(root, Replaces::Nothing)).collect::<Vec<_>>())?;
        findings.remember(&self.site);
        let exposed = self.site.record.copies().filter(|(root, entry)| entry.linked && self.site.is_native(root));
        exposed.map(|(root, _)| root.to_owned()).collect::<Vec<_>>().iter().try_for_each(|root| self.unshare(root))
    }

    /// Copies an entry that the worktree lacks, whatever the patterns say now.
    pub fn inherit(&mut self, root: &Path) -> Result<()> {
        if self.site.record.covers(root) && self.site.top.join(root).exists() {
            return Ok(());
        }
        Transfer::on(&mut self.site).transfer(&[Job::whole(root, Replaces::Nothing)])
    }

    /// Copies entries again that were inherited and have gone.
    pub fn inherit_again(&mut self, roots: &[PathBuf]) -> Result<()> {
        for root in roots {
            self.site.record.forget(root);
        }
        Transfer::on(&mut self.site)
            .transfer(&Vec::from_iter(roots.iter().map(|root| Job::whole(root, Replaces::Nothing))))
    }

    /// Replaces paths in inherited entries with what main has there now.
    pub fn inherit_afresh(&mut self, paths: &[PathBuf]) -> Result<()> {
        let tracked = Tracked::of(&self.site.worktree.path)?;
        if let Some(path) = paths.iter().find(|path| tracked.any_at(path)) {
            return Err(Error::refusal(format!("git tracks files in {}", path.display()))
                .hint("name the other files one by one; nothing was dropped"));
        }
        let job = |path: &PathBuf| {
            let (root, _) = self.site.record.find(path)?;
            // From the outermost folder that has gone.
            let gone = files::prefixes(path).find(|dir| dir.starts_with(root) && !self.site.top.join(dir).is_dir());
            Some(Job {
                root: root.to_owned(),
                within: files::within(gone.unwrap_or(path), root)?.to_owned(),
                replaces: Replaces::Work,
            })
        };
        let jobs: Vec<_> = paths.iter().filter_map(job).collect();
        Transfer::on(&mut self.site).transfer(&jobs)
    }

    /// From now on the entry is the worktree's own, or stays removed if the worktree lacks it.
    pub fn disown(&mut self, root: &Path) -> Result<()> {
        if self.site.record.find(root).is_some_and(|(_, entry)| entry.linked) {
            self.unshare(root)?;
        }
        let has_changes =
            self.site.record.covers(root) && !changes_in(&self.site.record, &self.site.top, root)?.is_empty();
        self.site.record.forget(root);
        *self.site.record.entry(root) = Entry { own: true, holds_work: has_changes, ..Entry::default() };
        self.site.record.save()
    }

    /// Lays the files of `source` over the copy at `root`.
    pub fn overlay(&mut self, root: &Path, source: &RootedPath) -> Result<()> {
        Transfer::on(&mut self.site).overlay(root, source)
    }

    /// Notes that the worker has a copy at `root` which owes nothing to what main has now.
    pub fn claim(&mut self, root: &Path) -> Result<()> {
        self.site.record.entry(root).stamps.get_or_insert_default();
        self.site.record.save()
    }

    /// Replaces hard links with copies.
    fn unshare(&mut self, root: &Path) -> Result<()> {
        let (mut manifest, folder) = (self.site.record.manifest(root)?, self.site.top.join(root));
        let items = walk(&folder, |_| false).context("cannot read")?;
        let mut shared = items.iter().filter(|item| item.stat.is_file() && item.stat.links > 1);
        let done = shared.try_for_each(|item| {
            let file = folder.join(&item.rel);
            let copy = copy::over(&file, &file).and_then(|()| file.stat());
            let copy = copy.context(format_args!("cannot give {} a copy of its own", file.path().display()))?;
            if let Some(stamps) = manifest.get(&item.rel).filter(|stamps| stamps.copy.matches(&item.stat)) {
                manifest.insert(&item.rel, Stamps { copy: Stamp::of(&copy), ..stamps });
            }
            Ok(())
        });
        self.site.record.entry(root).linked = done.is_err();
        self.site.record.set_manifest(root, &manifest).and_then(|()| self.site.record.save()).and(done)
    }
}
