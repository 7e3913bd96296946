//! What would become of a write, without making it.

use super::Tree;
use crate::policy::{Change, Decision, Rule, Verdict, Zone};
use crate::repo::Patterns;
use crate::sys::spot::optional;
use crate::sys::{Errno, files};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// As in the kernel.
const MOST_SYMLINKS: u32 = 40;

pub struct Explanation {
    pub verdict: Verdict,
    /// Where it would land.
    pub target: Option<PathBuf>,
}

impl Tree {
    /// `None` for a path that the guard leaves alone.
    pub fn explain(&self, path: &Path) -> io::Result<Option<Explanation>> {
        let Some(at) = optional(self.locate(path))? else { return Ok(None) };
        let (zone, rel) = (at.route.zone, &at.route.rel);
        let shows = |folder: &PathBuf| rel.starts_with(folder) && (!zone.is_in_worktree() || self.shows_shared(folder));
        let is_shared = zone.lands_in_worktree() && self.settings.share.iter().any(shows);
        if let Some(main) = self.repo.main.as_ref().filter(|_| is_shared) {
            return Ok(Some(Explanation {
                verdict: Verdict::new(Decision::Allowed, Rule::SHARED),
                target: Some(main.join(&at.route.rel)),
            }));
        }
        if matches!(zone, Zone::Worktree | Zone::Main) && self.will_inherit(rel) {
            let verdict = Verdict::new(Decision::Private, Rule::INHERITED);
            return Ok(Some(Explanation { verdict, target: Some(at.route.top.path()) }));
        }
        let verdict = self.judge(0, &at, if at.stat.is_some() { Change::Edit } else { Change::Create });
        Ok(Some(Explanation { verdict, target: (verdict.decision != Decision::Blocked).then(|| at.route.top.path()) }))
    }

    /// Whether the next start will copy it from main.
    fn will_inherit(&self, rel: &Path) -> bool {
        let Some(main) = self.main.as_ref().filter(|main| main.inheritance.record().find(rel).is_none()) else {
            return false;
        };
        let patterns = Patterns::new(&self.settings.inherit);
        let is_passed_on = |name: &&Path| {
            main.top
                .join(name)
                .stat()
                .is_ok_and(|it| patterns.cover(name, it.is_dir()) && main.ignored.matches(name, it.is_dir()))
        };
        files::prefixes(rel).find(is_passed_on).is_some_and(|root| !self.top.join(root).exists())
    }

    /// Follows symlinks as the worker sees them, which is not always as they lie on disk.
    pub fn resolve(&self, typed: &Path) -> io::Result<PathBuf> {
        let names = |path: &Path| path.iter().rev().map(PathBuf::from).collect::<Vec<_>>();
        let (mut path, mut pending, mut followed) = (PathBuf::new(), names(typed), 0);
        while let Some(name) = pending.pop() {
            path = files::normalize(&path.join(name));
            let link = match optional(self.locate(&path))? {
                Some(at) => at.stat.filter(|stat| stat.is_symlink()).map(|_| at.spot().read_link()).transpose()?,
                None => fs::read_link(&path).ok(),
            };
            let Some(link) = link else { continue };
            followed += 1;
            if followed > MOST_SYMLINKS {
                return Err(Errno::LOOP.into());
            }
            path.pop();
            pending.extend(names(&link));
        }
        Ok(path)
    }
}
