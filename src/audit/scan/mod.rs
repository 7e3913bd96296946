//! The net under the guard: what has changed in the main checkout since a baseline.

mod baseline;
mod folders;
mod listing;

pub use baseline::{COMPLETE_FLAG, complete_baseline, record_baseline, replace_baseline};

use crate::error::Result;
use crate::repo::{Git, Repo};
use crate::sys::{Stat, files};
use jiff::Timestamp;
use listing::{Head, Listing, Name, Scope};
use serde::Serialize;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

#[derive(Debug)]
pub struct Report {
    pub since: Timestamp,
    pub findings: Vec<Finding>,
    /// What could not be looked at.
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub struct Finding {
    pub change: Difference,
    /// Within the main checkout; `.git` stands for the shared git folder.
    pub path: PathBuf,
    pub ignored: bool,
    pub time: Option<Timestamp>,
    pub detail: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Difference {
    Added,
    Modified,
    Deleted,
    /// Uncommitted changes have gone, and not into a commit.
    Reverted,
    Staged,
    /// `HEAD` names another branch.
    Switched,
    /// The branch has lost the commit that it had.
    Rewritten,
}

impl Difference {
    pub fn name(self) -> &'static str {
        ["added", "modified", "deleted", "reverted", "staged", "switched", "rewritten"][self as usize]
    }
}

/// Reads only. Looking through ignored folders is the slow part, and can be left out.
pub fn scan(repo: &Repo, with_ignored: bool) -> Result<Report> {
    let (since, then) = baseline::load(repo)?;
    let scope = Scope::of(repo, since)?;
    let (now, warnings) = Listing::take(&scope)?;
    let mut scan = Scan { scope: &scope, then: &then, now: &now, findings: Vec::new() };
    scan.head()?;
    scan.files()?;
    scan.folders(with_ignored);
    scan.git_folder();
    let mut findings = scan.findings;
    findings.sort_by(|a, b| (a.ignored, &a.path).cmp(&(b.ignored, &b.path)));
    findings.dedup_by(|a, b| a.path == b.path);
    Ok(Report { since, findings, warnings })
}

struct Scan<'a> {
    scope: &'a Scope<'a>,
    then: &'a Listing,
    now: &'a Listing,
    findings: Vec<Finding>,
}

impl Scan<'_> {
    fn found(&mut self, change: Difference, path: &Path, detail: Option<String>) -> &mut Finding {
        let time = Stat::of_path(&self.scope.on_disk(path)).ok().and_then(|stat| stat.ctime.try_into().ok());
        self.findings.push_mut(Finding { change, path: path.to_owned(), ignored: false, time, detail })
    }

    fn head(&mut self) -> Result<()> {
        let then = &self.then.head;
        let now = &self.now.head;
        let change = match (&then.commit, &now.commit) {
            _ if then.branch != now.branch => Difference::Switched,
            (None, _) => return Ok(()),
            (Some(old), Some(new)) if self.descends(new, old)? => return Ok(()),
            _ => Difference::Rewritten,
        };
        let name = |head: &Head| match (&head.branch, &head.commit) {
            (Some(branch), _) if change == Difference::Switched => branch.clone(),
            (_, Some(commit)) => commit.chars().take(12).collect(),
            _ => "no commit".into(),
        };
        self.found(change, Path::new(".git/HEAD"), Some(format!("from {} to {}", name(then), name(now)))).time = None;
        Ok(())
    }

    fn descends(&self, new: &str, old: &str) -> Result<bool> {
        let ask = || Git::at(self.scope.main).args(["merge-base", "--is-ancestor", old, new]).output();
        Ok(new == old || ask()?.status.success())
    }

    /// The files that differ from `HEAD`, or did.
    fn files(&mut self) -> Result<()> {
        let committed = self.committed()?;
        for (name, now) in &self.now.files {
            let then = self.then.files.get(name);
            let change = match then {
                Some(then) if then.content == now.content && now.is_staged() && !then.is_staged() => Difference::Staged,
                Some(then) if then.content == now.content => continue,
                _ if now.content.is_none() => Difference::Deleted,
                None if now.is_new() && self.was_ignored(name) => continue,
                None if now.is_new() => Difference::Added,
                _ => Difference::Modified,
            };
            self.found(change, name, None);
        }
        for (name, then) in self.then.files.iter().filter(|(name, _)| !self.now.files.contains_key(name)) {
            let content = listing::fingerprint(&self.scope.on_disk(name));
            if content != then.content && !committed.contains(&name.0) && !self.scope.leaves_out(name) {
                let change = match content {
                    None => Difference::Deleted,
                    Some(_) if then.is_new() => Difference::Modified,
                    Some(_) => Difference::Reverted,
                };
                self.found(change, name, None);
            }
        }
        Ok(())
    }

    /// Git only sees it now because an ignore rule has gone.
    fn was_ignored(&self, path: &Path) -> bool {
        files::prefixes(path).any(|above| self.then.ignored.contains(&Name(above.into())))
            && Stat::of_path(&self.scope.on_disk(path)).is_ok_and(|stat| !self.scope.is_touched(&stat))
    }

    /// The paths that commits have changed since the baseline. Only asked for if it matters.
    fn committed(&self) -> Result<BTreeSet<PathBuf>> {
        let then = &self.then.head.commit;
        let now = &self.now.head.commit;
        let Some(new) = now.as_ref().filter(|_| then != now && !self.then.files.is_empty()) else {
            return Ok(BTreeSet::new());
        };
        let git = Git::at(self.scope.main).args(["log", "-z", "-c", "--root", "--format=", "--name-only"]);
        let git = git.args(["--no-renames", "--no-show-signature", "--ignore-missing", new]);
        Ok(git.args(then.iter().map(|old| format!("^{old}"))).arg("--").paths()?.into_iter().collect())
    }

    /// What git does not look into: ignored files and folders, and nested repositories.
    fn folders(&mut self, with_ignored: bool) {
        let then = self.then;
        let now = self.now;
        for (before, after, ignored) in [(&then.nested, &now.nested, false), (&then.ignored, &now.ignored, true)] {
            if ignored && !with_ignored {
                continue;
            }
            for name in after {
                let Some(touched) = folders::touched_under(self.scope, name) else { continue };
                let is_new = !before.contains(name) && touched.top;
                let finding = self.found(
                    if is_new { Difference::Added } else { Difference::Modified },
                    name,
                    touched.detail(name),
                );
                (finding.ignored, finding.time) = (ignored, touched.latest.try_into().ok());
            }
            for name in before.difference(after) {
                if !self.scope.leaves_out(name) && self.scope.on_disk(name).symlink_metadata().is_err() {
                    self.found(Difference::Deleted, name, None).ignored = ignored;
                }
            }
        }
    }

    /// The config and the hooks, which every checkout obeys.
    fn git_folder(&mut self) {
        let then = self.then;
        let now = self.now;
        let keys: BTreeSet<&str> = then.config.symmetric_difference(&now.config).map(|(key, _)| key.as_str()).collect();
        if !keys.is_empty() {
            self.found(Difference::Modified, Path::new(".git/config"), Some(Vec::from_iter(keys).join(", ")));
        }
        for name in then.hooks.keys().chain(now.hooks.keys()) {
            let change = match (then.hooks.get(name), now.hooks.get(name)) {
                (then, now) if then == now => continue,
                (None, _) => Difference::Added,
                (_, None) => Difference::Deleted,
                _ => Difference::Modified,
            };
            self.found(change, name, None);
        }
    }
}
