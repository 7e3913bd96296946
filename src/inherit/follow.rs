//! Brings main's later changes to the copies that the worker has left alone.

use super::Manifest;
use super::changes::changes_in;
use super::dependencies::{install_stamp, is_cache, is_finished, lockfiles};
use super::dotenv;
use super::job::{Job, Replaces};
use super::site::Site;
use super::transfer::Transfer;
use crate::error::{Context, Result};
use crate::repo::Tracked;
use crate::sys::{RootedPath, files, sqlite};
use std::path::{Path, PathBuf};

/// A folder with more files than this would slow every start down, and does not follow.
const MOST_FOLLOWED: usize = 2000;

pub struct Follower<'s, 'a> {
    site: &'s mut Site<'a>,
}

impl<'s, 'a> Follower<'s, 'a> {
    pub fn on(site: &'s mut Site<'a>) -> Self {
        Self { site }
    }

    /// `is_idle` tells whether nothing runs in the worktree.
    pub(super) fn follow(&mut self, is_idle: &dyn Fn() -> bool) -> Result<()> {
        let mut jobs = Vec::new();
        let mut installs = Vec::new();
        for (root, entry) in self.site.record.copies() {
            let Ok(Some(source)) = self.site.source(root) else { continue };
            match &entry.install {
                Some(install) if ![0, install.source].contains(&install_stamp(&source)) => {
                    installs.push((root.to_owned(), source));
                }
                Some(_) => {}
                None => jobs.extend(self.changed_files(root, &source)?),
            }
        }
        installs.retain(|(root, source)| {
            let [ours, theirs] = [&self.site.top, &self.site.main].map(|top| lockfiles(&top.path(), root, source));
            ours == theirs && is_finished(source) && self.site.top.join(root).is_dir()
        });
        if !installs.is_empty() && is_idle() {
            for (root, source) in &installs {
                jobs.extend(self.fresh_install(root, source)?);
            }
        }
        if !jobs.is_empty() {
            let tracked = Tracked::of(&self.site.worktree.path)?;
            jobs.retain(|job| !tracked.any_at(&job.path()));
        }
        Transfer::on(self.site).transfer(&jobs)
    }

    fn changed_files(&self, root: &Path, source: &RootedPath) -> Result<Vec<Job>> {
        let manifest = self.site.record.manifest(root)?;
        if manifest.len() > MOST_FOLLOWED || !self.site.top.join(root).exists() || self.is_of_another_install(root) {
            return Ok(Vec::new());
        }
        let items = self.site.survey(root, source).context("cannot read")?;
        let job = |within: &Path, replaces| Job { root: root.to_owned(), within: within.to_owned(), replaces };
        let jobs = items.iter().filter(|item| !is_cache(&root.join(&item.rel))).filter_map(|item| {
            let ours = self.site.top.join(root).join(&item.rel);
            match manifest.get(&item.rel) {
                // A program may have it open, and its rows may lie in a log.
                Some(_) if sqlite::is_database(&ours.read_only()) => None,
                Some(stamps) if stamps.source.matches(&item.stat) && !self.is_outdated(root, source, &item.rel) => None,
                Some(stamps) => ours
                    .stat()
                    .is_ok_and(|stat| !stat.is_dir() && stamps.copy.matches(&stat))
                    .then(|| job(&item.rel, Replaces::Copy)),
                None => is_gained(&manifest, &item.rel, &ours).then(|| job(&item.rel, Replaces::Nothing)),
            }
        });
        Ok(jobs.collect())
    }

    /// A dotenv file also depends on the policy.
    fn is_outdated(&self, root: &Path, source: &RootedPath, within: &Path) -> bool {
        let rel = files::join(root, within);
        let read = |file: RootedPath| files::read_limited(&file.path(), dotenv::LARGEST).ok();
        let Some(mains) = dotenv::is_dotenv(&rel).then(|| read(source.join(within))).flatten() else { return false };
        read(self.site.top.join(&rel)) != Some(self.site.rewriter.rewrite(&rel, &mains).unwrap_or(mains))
    }

    /// Yarn's Plug'n'Play files stand for an install, so they follow only while the lockfiles agree.
    fn is_of_another_install(&self, root: &Path) -> bool {
        let is_yarns =
            |path: &&Path| path.file_name().is_some_and(|it| it == ".yarn" || files::bytes(it).starts_with(b".pnp."));
        root.ancestors().find(is_yarns).is_some_and(|path| {
            let [ours, theirs] =
                [&self.site.top, &self.site.main].map(|top| top.join(path.with_file_name("yarn.lock")));
            theirs.exists() && !ours.has_same_content(&theirs)
        })
    }

    /// The folders of one install link to each other, so they follow together or not at all.
    fn fresh_install(&mut self, leader: &Path, source: &RootedPath) -> Result<Vec<Job>> {
        let is_led = |root: &&Path| {
            let has_mark =
                |root: &PathBuf| self.site.source(root).ok().flatten().is_some_and(|it| install_stamp(&it) != 0);
            let mut nearest = root.ancestors().skip(1).map(|dir| dir.join("node_modules")).filter(has_mark);
            *root == leader || (root.ends_with("node_modules") && nearest.next().is_some_and(|root| root == leader))
        };
        let group: Vec<_> = self.site.record.copies().map(|(root, _)| root).filter(is_led).collect();
        for root in &group {
            if !changes_in(&self.site.record, &self.site.top, root)?.is_empty() {
                // It is not walked again before main's next install.
                if let Some(install) = &mut self.site.record.entry(leader).install {
                    install.source = install_stamp(source);
                }
                self.site.record.save()?;
                return Ok(Vec::new());
            }
        }
        let in_main = group.into_iter().filter(|root| self.site.source(root).is_ok_and(|source| source.is_some()));
        Ok(in_main.map(|root| Job::whole(root, Replaces::Copy)).collect())
    }
}

/// Whether main has gained it, in a folder that was inherited and is still there.
fn is_gained(manifest: &Manifest, within: &Path, ours: &RootedPath) -> bool {
    within.parent().is_some_and(|dir| manifest.get(dir).is_some())
        && ours.parent().is_some_and(|dir| dir.is_dir())
        && !ours.exists()
}
