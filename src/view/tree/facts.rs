//! Puts a change to the policy, and finds out what the policy asks about it.

use super::Tree;
use crate::policy::{Change, Facts, OnEscape, Verdict, decide};
use crate::repo::format;
use crate::sys::files;
use crate::view::route::Located;

impl Tree {
    pub(super) fn judge(&self, pid: u32, at: &Located, change: Change) -> Verdict {
        decide(at.route.zone, change, &Case { tree: self, at, pid, change })
    }
}

struct Case<'a> {
    tree: &'a Tree,
    at: &'a Located,
    pid: u32,
    change: Change,
}

impl Facts for Case<'_> {
    fn on_escape(&self) -> OnEscape {
        self.tree.settings.on_escape
    }

    fn exists(&self) -> bool {
        self.at.stat.is_some()
    }

    fn is_dir(&self) -> bool {
        self.at.is_dir()
    }

    fn is_lock(&self) -> bool {
        self.at.route.is_lock()
    }

    fn is_blocklisted(&self) -> bool {
        let matches = |at: &Located| {
            let is_dir = at.is_dir() || self.change == Change::MakeDir;
            !files::bytes(&at.route.rel).is_empty() && self.tree.blocklist.cover(&at.route.rel, is_dir)
        };
        // Moving a folder moves what is blocked in it.
        fn any(tree: &Tree, dir: &Located, test: &impl Fn(&Located) -> bool) -> bool {
            tree.children(dir).map_or(true, |all| all.iter().any(|child| test(child) || any(tree, child, test)))
        }
        !self.tree.blocklist.is_empty()
            && (matches(self.at) || (self.change == Change::MoveOut && any(self.tree, self.at, &matches)))
    }

    fn is_ignored(&self) -> bool {
        self.tree.is_ignored(self.at, false)
    }

    fn is_tracked_now(&self) -> bool {
        !self.tree.is_on_record(&self.at.route.rel)
    }

    fn holds_a_checkout(&self) -> bool {
        let areas = self.tree.areas();
        self.at.is_dir() && (areas.any_under(&self.at.path) || areas.any_under(&self.at.route.top.path()))
    }

    fn in_own_worktree(&self) -> bool {
        let twin = self.at.route.top.path();
        self.tree.git.own_worktrees().iter().any(|top| self.at.path.starts_with(top) || twin.starts_with(top))
    }

    fn made_by_this_process(&self) -> bool {
        self.tree.maker(self.at) == Some(self.pid)
    }

    fn made_by_this_worker(&self) -> bool {
        self.tree.maker(self.at).is_some() || self.tree.git.holds(&self.at.route.top)
    }

    fn is_own_ref(&self) -> bool {
        self.tree.git.is_own_ref(&self.at.route)
    }

    fn holds_ref_lock(&self) -> bool {
        self.tree.git.holds_lock_of(crate::policy::git_table::ref_name(&self.at.route.rel))
    }

    fn repository_is_shallow(&self) -> bool {
        format::is_shallow(&self.tree.repo)
    }

    fn repository_is_partial(&self) -> bool {
        format::is_partial(&self.tree.repo)
    }
}
