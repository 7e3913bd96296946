//! Where a path of the view leads on disk.

use crate::policy::{GitPart, Zone};
use crate::sys::{Spot, Stat};
use std::path::PathBuf;

#[derive(Debug, Clone)]
pub struct Route {
    pub zone: Zone,
    /// The path within its checkout or git folder; for a private folder, the absolute one.
    pub rel: PathBuf,
    /// Where reads look first, and where changes land.
    pub top: Spot,
    /// What shows where the top has nothing. It is never changed.
    pub lower: Option<(Spot, Veil)>,
    /// A symlink in the worktree leads to this very path.
    pub is_link_target: bool,
}

/// What keeps the lower layer from showing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Veil {
    None,
    /// The worker removed it, or a folder above it.
    Removed,
    /// The same, under `.git`.
    RemovedInGit,
    /// The worker removed this very ref. A removed folder shows again for the refs that others add to it.
    RemovedRef,
    /// At main's path, main shows all that the worker never had.
    WorkersDeletions,
    /// At main's path, an inherited file is main's until the worker changes it. It shows even over the top layer.
    WorkersChanges,
}

impl Route {
    pub fn plain(zone: Zone, rel: impl Into<PathBuf>, top: Spot) -> Self {
        Self { zone, rel: rel.into(), top, lower: None, is_link_target: false }
    }

    pub fn over(self, lower: Spot, veil: Veil) -> Self {
        Self { lower: Some((lower, veil)), ..self }
    }

    pub fn git_part(&self) -> Option<GitPart> {
        match self.zone {
            Zone::Git(part) => Some(part),
            _ => None,
        }
    }

    pub fn is_lock(&self) -> bool {
        self.git_part().is_some() && crate::sys::files::bytes(&self.rel).ends_with(b".lock")
    }
}

/// A path of the view, with what is there now.
#[derive(Debug, Clone)]
pub struct Located {
    pub path: PathBuf,
    pub route: Route,
    pub stat: Option<Stat>,
    pub in_top: bool,
}

impl Located {
    /// The real file that shows.
    pub fn spot(&self) -> &Spot {
        match &self.route.lower {
            Some((lower, _)) if !self.in_top => lower,
            _ => &self.route.top,
        }
    }

    /// Notes what a change has left in the top layer.
    pub fn now_is(&mut self, stat: Stat) {
        (self.stat, self.in_top) = (Some(stat), true);
    }

    pub fn existing(&self) -> std::io::Result<&Stat> {
        self.stat.as_ref().ok_or_else(|| crate::sys::Errno::NOENT.into())
    }

    /// Whether it is a folder in which a lower layer may show.
    pub fn is_layered_dir(&self) -> bool {
        self.is_dir() && self.route.lower.as_ref().is_some_and(|(lower, _)| lower.is_dir())
    }

    pub fn is_dir(&self) -> bool {
        self.stat.is_some_and(|stat| stat.is_dir())
    }
}
