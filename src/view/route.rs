//! Where a path of the view leads on disk. Nothing can be changed through these types.

use crate::policy::{GitPart, Zone};
use crate::sys::{Errno, ReadPath, Stat, files};
use std::io;
use std::path::PathBuf;

#[derive(Debug, Clone)]
pub struct Route {
    pub zone: Zone,
    /// The path within its checkout or git folder; for a private folder, the absolute one.
    pub rel: PathBuf,
    /// Where reads look first, and where changes land.
    pub upper: ReadPath,
    /// What shows where the upper layer has nothing, with what can hide it.
    pub lower: Option<(ReadPath, LowerRule)>,
    /// The upper file was made from an older state of shared files, so it does not show. A change first renews it.
    pub upper_is_outdated: bool,
    /// A symlink in the worktree leads to this very path.
    pub is_link_target: bool,
}

/// For how long a lower file shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LowerRule {
    /// It cannot be removed.
    Always,
    /// Until the worker removes it, or a folder above it.
    UntilRemoved,
    /// The same, under `.git`.
    UntilRemovedInGit,
    /// Until the worker removes this very ref. A removed folder shows again for the refs that others add to it.
    UntilRefRemoved,
    /// At main's path, main's file shows unless the worker once had that file and deleted it.
    UntilDeleted,
    /// At main's path, an inherited file is main's until the worker changes it. Until then it shows over the upper.
    UntilChanged,
}

impl Route {
    pub fn new(zone: Zone, rel: impl Into<PathBuf>, upper: ReadPath) -> Self {
        Self { zone, rel: rel.into(), upper, lower: None, upper_is_outdated: false, is_link_target: false }
    }

    pub fn over(self, lower: ReadPath, rule: LowerRule) -> Self {
        Self { lower: Some((lower, rule)), ..self }
    }

    /// Shows `newer` in the place of the upper file, if there is a newer one.
    pub fn superseded_by(self, newer: Option<ReadPath>, rule: LowerRule) -> Self {
        match newer {
            Some(newer) => Self { upper_is_outdated: true, ..self.over(newer, rule) },
            None => self,
        }
    }

    pub fn lower(&self) -> Option<&ReadPath> {
        self.lower.as_ref().map(|(lower, _)| lower)
    }

    pub fn git_part(&self) -> Option<GitPart> {
        match self.zone {
            Zone::Git(part) => Some(part),
            _ => None,
        }
    }

    pub fn is_lock(&self) -> bool {
        self.git_part().is_some() && files::bytes(&self.rel).ends_with(b".lock")
    }
}

/// A path of the view, with what is there now.
#[derive(Debug, Clone)]
pub struct Located {
    pub path: PathBuf,
    pub route: Route,
    /// `None` if nothing shows.
    pub stat: Option<Stat>,
    pub in_upper: bool,
}

impl Located {
    /// The real file that shows.
    pub fn shown(&self) -> &ReadPath {
        self.route.lower().filter(|_| !self.in_upper).unwrap_or(&self.route.upper)
    }

    /// Notes what a change has left in the upper layer.
    pub fn now_is(&mut self, stat: Stat) {
        (self.stat, self.in_upper) = (Some(stat), true);
    }

    pub fn existing(&self) -> io::Result<&Stat> {
        self.stat.as_ref().ok_or_else(|| Errno::NOENT.into())
    }

    /// Whether it is a folder in which a lower layer may show.
    pub fn is_merged_dir(&self) -> bool {
        self.is_dir() && self.route.lower().is_some_and(ReadPath::is_dir)
    }

    pub fn is_dir(&self) -> bool {
        self.stat.is_some_and(|stat| stat.is_dir())
    }
}
