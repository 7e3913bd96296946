//! Puts a change to the policy, and finds out what the policy asks about it. It changes nothing on disk.

use crate::concurrency::Cache;
use crate::policy::{Facts, GitPart, OnEscape, Settings, Verdict, WriteKind, Zone, decide};
use crate::repo::reftable::{LIST, Stack};
use crate::repo::{Patterns, RefName, format};
use crate::sys::files;
use crate::view::git::{self, GitParts};
use crate::view::inherited::Inherited;
use crate::view::overlay::{MainCheckout, Overlay};
use crate::view::route::Located;
use std::path::PathBuf;
use std::sync::Arc;

const REMEMBERED_MAKERS: usize = 20_000;

pub struct PolicyEvaluator {
    on_escape: OnEscape,
    blocklist: Patterns,
    overlay: Arc<Overlay>,
    git: Arc<GitParts>,
    main: Option<(Arc<MainCheckout>, Arc<Inherited>)>,
    /// The process that made each file, where that decides who may remove it.
    makers: Cache<PathBuf, u32>,
}

/// A change that a process wants to make to one path.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub pid: u32,
    pub at: &'a Located,
    pub change: WriteKind,
    /// For `WriteKind::MoveIn`, what is to take the path.
    pub incoming: Option<&'a Located>,
}

impl PolicyEvaluator {
    pub fn new(
        settings: &Settings, overlay: Arc<Overlay>, main: Option<(Arc<MainCheckout>, Arc<Inherited>)>,
        git: Arc<GitParts>,
    ) -> Self {
        let blocklist = Patterns::new(&settings.block);
        Self { on_escape: settings.on_escape, blocklist, overlay, git, main, makers: Cache::new(REMEMBERED_MAKERS) }
    }

    pub fn verdict(&self, attempt: Attempt) -> Verdict {
        decide(attempt.at.route.zone, attempt.change, &RequestFacts { evaluator: self, attempt })
    }

    /// Whether an escape is one that well-behaved tools make all the time, and so raises no alarm.
    pub fn is_routine(&self, Attempt { at, change, pid, .. }: Attempt) -> bool {
        match at.route.zone {
            Zone::Main | Zone::MainOfNative => self.is_ignored(at, change),
            Zone::Git(GitPart::Foreign) | Zone::GitLink => {
                change == WriteKind::Create && at.path.ends_with("index.lock") && git::only_looks(pid)
            }
            Zone::Protected if at.path.ends_with("index.lock") => change == WriteKind::Create && git::only_looks(pid),
            Zone::OtherWorktree | Zone::Protected => at.route.rel.iter().any(|name| name == "__pycache__"),
            _ => false,
        }
    }

    pub fn note_maker(&self, at: &Located, pid: u32) {
        let is_object =
            matches!(at.route.git_part(), Some(GitPart::Object | GitPart::ObjectScratch | GitPart::Promisor));
        if is_object || matches!(at.route.zone, Zone::Main | Zone::Inherited) {
            self.makers.insert(at.route.upper.path(), pid);
        }
    }

    pub fn maker(&self, at: &Located) -> Option<u32> {
        self.makers.get(&at.route.upper.path())
    }

    fn is_ignored(&self, at: &Located, change: WriteKind) -> bool {
        self.main
            .as_ref()
            .is_some_and(|(main, _)| main.ignores(&at.route.rel, at.is_dir() || change == WriteKind::MakeDir))
    }

    /// A folder that cannot be listed may hold anything.
    fn holds_any(&self, dir: &Located, test: &impl Fn(&Located) -> bool) -> bool {
        self.overlay
            .children(dir)
            .map_or(true, |all| all.iter().any(|child| test(child) || self.holds_any(child, test)))
    }
}

struct RequestFacts<'a> {
    evaluator: &'a PolicyEvaluator,
    attempt: Attempt<'a>,
}

impl Facts for RequestFacts<'_> {
    fn on_escape(&self) -> OnEscape {
        self.evaluator.on_escape
    }

    fn guards_main(&self) -> bool {
        self.evaluator.git.is_main
    }

    fn exists(&self) -> bool {
        self.attempt.at.stat.is_some()
    }

    fn is_dir(&self) -> bool {
        self.attempt.at.is_dir()
    }

    fn is_lock(&self) -> bool {
        self.attempt.at.route.is_lock()
    }

    fn holds_a_hidden_file(&self) -> bool {
        let Located { route, .. } = self.attempt.at;
        self.is_dir()
            && route.zone.lands_in_worktree()
            && self.evaluator.overlay.hidden().find_in(&route.upper, &route.rel).is_some()
    }

    fn is_blocklisted(&self) -> bool {
        let Attempt { at, change, .. } = self.attempt;
        let blocklist = &self.evaluator.blocklist;
        let matches = |at: &Located| {
            !files::bytes(&at.route.rel).is_empty()
                && blocklist.cover(&at.route.rel, at.is_dir() || change == WriteKind::MakeDir)
        };
        // Moving a folder moves what is blocked in it.
        !blocklist.is_empty()
            && (matches(at) || (change == WriteKind::MoveOut && self.evaluator.holds_any(at, &matches)))
    }

    fn is_ignored(&self) -> bool {
        self.evaluator.is_ignored(self.attempt.at, self.attempt.change)
    }

    fn is_tracked_now(&self) -> bool {
        // The write lands in the same file whatever the answer, so a failure costs only the event's rule.
        let is_on_record =
            |(_, inherited): &(_, Arc<Inherited>)| inherited.is_on_record(&self.attempt.at.route.rel).unwrap_or(true);
        !self.evaluator.main.as_ref().is_some_and(is_on_record)
    }

    fn holds_a_checkout(&self) -> bool {
        let at = self.attempt.at;
        let areas = self.evaluator.overlay.areas().current();
        at.is_dir() && (areas.any_under(&at.path) || areas.any_under(&at.route.upper.path()))
    }

    fn in_own_worktree(&self) -> bool {
        let path = &self.attempt.at.path;
        let landing = self.attempt.at.route.upper.path();
        self.evaluator.git.made.all().iter().any(|made| path.starts_with(&made.seen) || landing.starts_with(&made.real))
    }

    fn in_absent_submodule(&self) -> bool {
        let top = self.evaluator.main.as_ref().and_then(|(main, _)| main.submodule_above(&self.attempt.at.route.rel));
        top.is_some_and(|top| !self.evaluator.overlay.areas().worktree().join(top).join(".git").exists())
    }

    fn is_swept(&self) -> bool {
        self.evaluator.git.recursive_removals.would_lose(self.attempt.pid, &self.attempt.at.route)
    }

    fn made_by_this_process(&self) -> bool {
        self.evaluator.maker(self.attempt.at) == Some(self.attempt.pid)
    }

    fn made_by_this_worker(&self) -> bool {
        self.evaluator.maker(self.attempt.at).is_some() || self.evaluator.git.locks.holds(&self.attempt.at.route.upper)
    }

    fn ref_name(&self) -> RefName {
        RefName::of_file(&self.attempt.at.route.rel)
    }

    fn is_own_ref(&self, name: &RefName) -> bool {
        let route = &self.attempt.at.route;
        match route.git_part() {
            Some(GitPart::MainsRefs) if name.is_remote() => true,
            // The route was chosen by this very question, and the answer must be about where the write would land.
            Some(GitPart::RemoteRef) => route.upper.path() == files::join(&self.evaluator.git.repo.common, &route.rel),
            _ => self.evaluator.git.refs.is_own(name),
        }
    }

    fn dropped_refs(&self) -> Option<Vec<RefName>> {
        let dropped = self.evaluator.git.packed.dropped_by(self.attempt.incoming?.shown());
        dropped.inspect_err(|error| tracing::warn!("cannot read the new packed-refs: {error}")).ok()?
    }

    fn changed_refs(&self) -> Option<Vec<RefName>> {
        // Git drops a packed ref only while it holds that one's lock, which has passed access control.
        if !self.attempt.at.route.rel.starts_with("reftable") {
            return Some(Vec::new());
        }
        let common = &self.evaluator.git.repo.common;
        let list = self.attempt.incoming?.shown().read().ok()?;
        let now = Stack::read(common).ok()?;
        let next = Stack::listed(common, &list).ok()?;
        let names = now.names_starting(b"refs/").into_iter().chain(next.names_starting(b"refs/"));
        Some(names.filter(|name| now.value(name) != next.value(name)).collect())
    }

    fn is_listed_table(&self) -> bool {
        let name = files::bytes(self.attempt.at.path.file_name().unwrap_or_default());
        let list = files::read_limited(&self.evaluator.git.repo.common.join(LIST), 1 << 20);
        list.map_or(true, |list| list.split(|&byte| byte == b'\n').any(|line| line == name))
    }

    fn holds_ref_lock(&self) -> bool {
        let name = self.ref_name();
        let locks = &self.evaluator.git.locks;
        locks.holds_ref(&name) || locks.holds_private(name.as_path())
    }

    fn repository_is_shallow(&self) -> bool {
        format::is_shallow(&self.evaluator.git.repo)
    }

    fn repository_is_partial(&self) -> bool {
        format::is_partial(&self.evaluator.git.repo)
    }
}
