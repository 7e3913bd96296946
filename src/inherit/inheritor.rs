//! The steps that change what a worktree has inherited. Whoever takes them keeps other starts waiting.

use super::changes::changes_in;
use super::dotenv::{self, Rewriter};
use super::draft::Draft;
use super::follow::Follower;
use super::job::{Job, Replaces};
use super::manifest::{Stamp, Stamps};
use super::record::InheritedEntry;
use super::search::{self, search};
use super::site::Site;
use super::transfer::Transfer;
use super::walk::walk;
use super::{Record, Reporter};
use crate::error::{Context, Error, Result};
use crate::policy::Settings;
use crate::repo::ignored::Ignored;
use crate::repo::{Repo, Tracked, Worktree};
use crate::sys::{RootedPath, copy, files, sqlite};
use crate::words::quoted;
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
            rewriter: Rewriter::new(worktree, settings),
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
        for root in &unplaced {
            self.site.record.forget(root);
        }
    }

    pub fn record(&self) -> &Record {
        &self.site.record
    }

    /// What each start does. `is_idle` tells whether nothing runs in the worktree.
    pub fn update(&mut self, is_idle: &dyn Fn() -> bool) -> Result<()> {
        let own_values = |site: &Site| dotenv::own_values(site.repo, site.worktree, site.settings, &site.record);
        let before = own_values(&self.site);
        if let Err(error) = Follower::on(&mut self.site).follow(is_idle) {
            self.site.reporter.warn(&format!("inherited files stay as they were, and do not follow main: {error}"));
        }
        self.match_what_git_ignores()?;
        let now = own_values(&self.site);
        if let Some(news) = dotenv::describe(&now).filter(|_| now != before) {
            self.site.reporter.warn(&news);
        }
        let exposed = self.site.record.copies().filter(|(root, entry)| entry.linked && self.site.is_native(root));
        for root in &exposed.map(|(root, _)| root.to_owned()).collect::<Vec<_>>() {
            self.unshare(root)?;
        }
        Ok(())
    }

    /// Copies what the worktree lacks, and takes away the unchanged copies that git there would commit.
    pub fn match_what_git_ignores(&mut self) -> Result<()> {
        for root in self.site.record.unignored(self.site.repo, self.site.worktree)? {
            let may_be_secret = self.site.record.find(&root).is_some_and(|(_, entry)| entry.may_be_secret());
            let place = self.site.top.join(&root);
            let is_in_use = sqlite::beside(&place, sqlite::WAL).is_some_and(|log| log.exists());
            if may_be_secret && !is_in_use && self.is_mere_copy(&root)? {
                search::forget(&self.site)?;
                place.remove_all().context(format_args!("cannot remove {}", place.path().display()))?;
                self.site.record.forget(&root);
                self.site.record.save()?;
            }
        }
        let findings = search(&self.site)?;
        self.site.record.note_withheld(!findings.exposed.is_empty())?;
        for root in &findings.exposed {
            self.site.reporter.warn(&format!(
                "{} is not inherited, since this branch does not ignore it; name it in .gitignore or in .git/info/exclude",
                quoted(root)
            ));
        }
        let (own, new): (Vec<_>, Vec<_>) = findings.roots.iter().partition(|root| self.site.top.join(root).exists());
        if !own.is_empty() {
            for root in &own {
                self.site.record.entry(root).own = true;
            }
            self.site.record.save()?;
        }
        Transfer::on(&mut self.site)
            .transfer(&new.iter().map(|root| Job::whole(root, Replaces::Nothing)).collect::<Vec<_>>())?;
        findings.remember(&self.site);
        Ok(())
    }

    /// Whether nothing would be lost with it.
    fn is_mere_copy(&self, root: &Path) -> Result<bool> {
        Ok(self.site.main.join(root).exists()
            && changes_in(&self.site.record, &self.site.top, root)?.is_empty()
            && !Tracked::of(&self.site.worktree.path)?.any_at(root))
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

    /// Whether main has something at this path that could be inherited, whatever the patterns say.
    pub fn main_offers(&self, rel: &Path) -> bool {
        let ignored = Ignored::new(&self.site.main.path(), &self.site.repo.common);
        let holds_a_checkout = self.site.checkouts.iter().any(|top| top.starts_with(self.site.main.join(rel).path()));
        !holds_a_checkout
            && !self.site.is_hidden(rel)
            && !self.site.record.any_beneath(rel)
            && self.site.main.join(rel).stat().is_ok_and(|stat| ignored.matches(rel, stat.is_dir()))
    }

    /// Replaces paths with what main has there now.
    pub fn inherit_afresh(&mut self, paths: &[PathBuf]) -> Result<()> {
        let tracked = Tracked::of(&self.site.worktree.path)?;
        if let Some(path) = paths.iter().find(|path| tracked.any_at(path)) {
            return Err(Error::refusal(format!("git tracks files in {}", path.display()))
                .hint("name the other files one by one; nothing was dropped"));
        }
        let job = |path: &PathBuf| {
            let root = self.site.record.find(path).map_or(&**path, |(root, _)| root);
            // From the outermost folder that has gone.
            let gone = files::prefixes(path).find(|dir| dir.starts_with(root) && !self.site.top.join(dir).is_dir());
            Some(Job {
                root: root.to_owned(),
                within: files::within(gone.unwrap_or(path), root)?.to_owned(),
                replaces: Replaces::Work,
            })
        };
        // The logs of a database would damage the one that takes its place.
        let logs = paths.iter().flat_map(|path| sqlite::ENDINGS.map(|ending| sqlite::with_ending(path, ending)));
        let is_a_log = |log: &PathBuf| {
            let is_database = |path| sqlite::is_database(&self.site.main.join(path).read_only());
            !paths.contains(log)
                && self.site.top.join(log).exists()
                && sqlite::database_of(log).is_some_and(is_database)
        };
        let jobs: Vec<_> = logs.filter(is_a_log).chain(paths.iter().cloned()).filter_map(|path| job(&path)).collect();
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
        *self.site.record.entry(root) =
            InheritedEntry { own: true, holds_work: has_changes, ..InheritedEntry::default() };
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
        let mut manifest = self.site.record.manifest(root)?;
        let folder = self.site.top.join(root);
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
