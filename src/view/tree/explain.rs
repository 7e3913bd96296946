//! What would become of a write, without making it.

use super::Tree;
use crate::policy::{Change, Decision, Rule, Verdict, Zone};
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
        let main = self.repo.main.as_ref().filter(|_| at.route.zone == Zone::Main || at.route.zone == Zone::Inherited);
        if let Some(main) = main.filter(|_| self.settings.share.iter().any(|folder| at.route.rel.starts_with(folder))) {
            return Ok(Some(Explanation {
                verdict: Verdict::new(Decision::Allowed, Rule::SHARED),
                target: Some(main.join(&at.route.rel)),
            }));
        }
        let verdict = self.judge(0, &at, if at.stat.is_some() { Change::Edit } else { Change::Create });
        Ok(Some(Explanation { verdict, target: (verdict.decision != Decision::Blocked).then(|| at.route.top.path()) }))
    }

    /// Follows symlinks as the worker sees them, which is not always as they lie on disk.
    pub fn resolve(&self, typed: &Path) -> io::Result<PathBuf> {
        let names = |path: &Path| path.iter().rev().map(PathBuf::from).collect::<Vec<_>>();
        let (mut path, mut pending, mut followed) = (PathBuf::new(), names(typed), 0);
        while let Some(name) = pending.pop() {
            path = files::normalize(&path.join(name));
            let link = match optional(self.locate(&path))? {
                Some(at) => at.stat.filter(|stat| stat.is_symlink()).map(|_| self.read_link(&at)).transpose()?,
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
