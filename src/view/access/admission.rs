//! Gives a permit for a change, or logs it as blocked and fails with `EROFS`.

use super::hooks::{Caller, ChangeHooks, CheckedChange};
use super::permit::{Permit, RefsPermit, RenamePermit};
use super::{Attempt, PolicyEvaluator};
use crate::audit::Op;
use crate::concurrency::Cache;
use crate::history::Key;
use crate::history::record::ContentLoss;
use crate::policy::{Decision, GitPart, Rule, Verdict, WriteKind, Zone};
use crate::repo::RefName;
use crate::repo::lockfile::lock_of;
use crate::sys::process::Process;
use crate::sys::{Errno, fail};
use crate::view::git::{self, GitParts};
use crate::view::overlay::Overlay;
use crate::view::route::{Located, Route};
use crate::view::secrets::InheritedSecrets;
use rustix::fs::RenameFlags;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

/// Each holds a descriptor or two.
const MOST_PROCESSES: usize = 32;

pub struct AccessControl {
    evaluator: Arc<PolicyEvaluator>,
    pub(super) hooks: Arc<ChangeHooks>,
    overlay: Arc<Overlay>,
    secrets: Option<Arc<InheritedSecrets>>,
    pub(super) git: Arc<GitParts>,
    /// By thread.
    processes: Cache<u32, Arc<Process>>,
}

impl AccessControl {
    pub fn new(
        evaluator: Arc<PolicyEvaluator>, hooks: ChangeHooks, overlay: Arc<Overlay>,
        secrets: Option<Arc<InheritedSecrets>>, git: Arc<GitParts>,
    ) -> Self {
        Self { evaluator, hooks: Arc::new(hooks), overlay, secrets, git, processes: Cache::new(MOST_PROCESSES) }
    }

    pub fn admit<'a>(
        &'a self, caller: Caller, op: Op, at: &'a mut Located, change: WriteKind,
    ) -> io::Result<Permit<'a>> {
        let loss = match op {
            Op::Unlink => ContentLoss::Unlink,
            // A new time gives the file a new stamp, by which its content could no longer be found.
            Op::Write | Op::Utime => ContentLoss::Overwrite,
            _ => ContentLoss::None,
        };
        self.admit_with(caller, (op, change, loss), at)
    }

    /// For opening a file to write without emptying it, which threatens nothing before the first write.
    pub fn admit_opening<'a>(&'a self, caller: Caller, at: &'a mut Located) -> io::Result<Permit<'a>> {
        self.admit_with(caller, (Op::Write, WriteKind::Edit, ContentLoss::None), at)
    }

    fn admit_with<'a>(
        &'a self, caller: Caller, (op, change, loss): (Op, WriteKind, ContentLoss), at: &'a mut Located,
    ) -> io::Result<Permit<'a>> {
        let mut checked = self.deny_if_blocked(self.evaluate(caller, op, at, change, None))?;
        self.hooks.before(at, change)?;
        if matches!(op, Op::Create | Op::Write | Op::Mkdir)
            && let Some(author) = &checked.author
        {
            author.note_beginning_a_file();
        }
        let mut pending = self.hooks.begin(&mut checked, &[(at, change)]);
        if let Some(pending) = &mut pending {
            pending.before_change(at, change, loss);
        }
        self.hooks.must_lose_nothing(&checked, pending.as_ref())?;
        Ok(Permit { hooks: &self.hooks, checked, at, change, pending })
    }

    /// For a file with no name, which nobody can see. It gets its event if it gets a name.
    pub fn admit_unnamed<'a>(&'a self, caller: Caller, at: &'a mut Located) -> io::Result<Permit<'a>> {
        let checked = CheckedChange {
            quiet: true,
            ..self.deny_if_blocked(self.evaluate(caller, Op::Create, at, WriteKind::Create, None))?
        };
        Ok(Permit { hooks: &self.hooks, checked, at, change: WriteKind::Touch, pending: None })
    }

    /// Called before a file is opened for reading. Only `git add` is ever refused, for a secret that it takes in passing.
    pub fn admit_reading(&self, caller: Caller, path: &Path, route: &Route) -> io::Result<()> {
        let Some(secrets) = self.secrets.as_ref().filter(|_| route.zone == Zone::Inherited) else { return Ok(()) };
        let Some(root) = secrets.exposed_root(&route.rel) else { return Ok(()) };
        if !git::adds_unasked(caller.thread, &root) {
            return Ok(());
        }
        let checked = self.evaluate(caller, Op::Write, &self.overlay.locate(path)?, WriteKind::Edit, None);
        self.deny_if_blocked(CheckedChange { verdict: Verdict::blocked(Rule::INHERITED_ADD), ..checked }).map(drop)
    }

    /// As `admit`, for a caller that has more to check before it wants the permit.
    pub fn check(&self, caller: Caller, op: Op, at: &Located, change: WriteKind) -> io::Result<()> {
        self.deny_if_blocked(self.evaluate(caller, op, at, change, None)).map(drop)
    }

    /// Logs nothing.
    pub fn would_admit(&self, caller: Caller, at: &Located, change: WriteKind) -> bool {
        self.evaluate(caller, Op::Write, at, change, None).verdict.decision != Decision::Blocked
    }

    /// A rename is judged at each end, and logged as one event.
    pub fn admit_rename<'a>(
        &'a self, caller: Caller, from: &'a mut Located, to: &'a mut Located, flags: RenameFlags,
    ) -> io::Result<RenamePermit<'a>> {
        let mut moves = vec![(&*from, &*to)];
        moves.extend(flags.contains(RenameFlags::EXCHANGE).then_some((&*to, &*from)));
        let ends =
            moves.iter().flat_map(|&(old, new)| [(old, WriteKind::MoveOut, None), (new, WriteKind::MoveIn, Some(old))]);
        let all_checked: Vec<_> = ends
            .clone()
            .map(|(at, change, incoming)| self.evaluate(caller, Op::Rename, at, change, incoming))
            .collect();
        let mut checked = self.deny_if_blocked(as_one(&all_checked, from, to))?;
        let arrival = all_checked[1].clone();
        for (moved, _) in &moves {
            self.check_content(caller, moved)?;
        }
        for (at, change, _) in ends {
            self.hooks.before(at, change)?;
        }
        self.hooks.before_rename(from, to)?;
        let mut pending = self.hooks.begin(&mut checked, &[(from, WriteKind::MoveOut), (to, WriteKind::MoveIn)]);
        if let Some(pending) = &mut pending {
            let replaced = if moves.len() > 1 { ContentLoss::None } else { ContentLoss::Unlink };
            for (old, new) in &moves {
                pending.before_move(old, new, replaced);
            }
        }
        self.hooks.must_lose_nothing(&checked, pending.as_ref())?;
        Ok(RenamePermit { hooks: &self.hooks, checked, arrival, from, to, pending })
    }

    /// With reftable, one new `list` changes many refs. Each is logged under the path that it would have as a file.
    pub fn admit_ref_changes(
        &self, caller: Caller, list: &Located, changes: &BTreeMap<RefName, (Op, Verdict)>,
    ) -> io::Result<RefsPermit<'_>> {
        let whole = self.evaluate(caller, Op::Write, list, WriteKind::MoveIn, None);
        let mut whole =
            CheckedChange { target: None, quiet: false, verdict: Verdict::allowed(Rule::REFTABLE), ..whole };
        let mut pending = self.hooks.begin(&mut whole, &[]);
        let git_dir = list.path.ancestors().nth(2).ok_or(Errno::INVAL)?;
        let one = |(name, &(op, verdict)): (&RefName, _)| {
            self.deny_if_blocked(CheckedChange { op, verdict, path: git_dir.join(name.as_path()), ..whole.clone() })
        };
        let all_checked = changes.iter().map(one).collect::<io::Result<_>>()?;
        if let Some(pending) = &mut pending {
            for name in changes.keys().filter(|name| !name.is_remote()) {
                pending.before_ref_change(Key::of_ref(name));
            }
        }
        Ok(RefsPermit { hooks: &self.hooks, all_checked, _pending: pending })
    }

    /// A folder takes along all that shows in it. What lies there under other rules must pass access control itself.
    fn check_content(&self, caller: Caller, dir: &Located) -> io::Result<()> {
        if !dir.is_merged_dir() {
            return Ok(());
        }
        for child in &self.overlay.children(dir)? {
            if child.route.zone != dir.route.zone {
                self.check(caller, Op::Rename, child, WriteKind::MoveOut)?;
            }
            self.check_content(caller, child)?;
        }
        Ok(())
    }

    fn evaluate(
        &self, caller: Caller, op: Op, at: &Located, change: WriteKind, incoming: Option<&Located>,
    ) -> CheckedChange {
        #[cfg(debug_assertions)]
        panic_if_asked(&at.path);
        let process = self.process_of(caller.thread);
        let known = process.as_ref().map(|(process, name)| (process, name.as_str()));
        let author = self.hooks.history_hooks.as_ref().map(|history_hooks| history_hooks.tracker().author(known));
        let (pid, process) = process.map_or((caller.thread, String::new()), |(process, name)| (process.pid, name));
        let attempt = Attempt { pid, at, change, incoming };
        let verdict = self.evaluator.verdict(attempt);
        CheckedChange {
            op,
            verdict,
            zone: at.route.zone,
            path: at.path.clone(),
            to: None,
            // A new `packed-refs` lands in no one file.
            target: (at.route.git_part() != Some(GitPart::PackedRefs)).then(|| at.route.upper.path()),
            routine: verdict.decision.is_escape() && self.evaluator.is_routine(attempt),
            quiet: git::is_bookkeeping(&at.route, change),
            thread: caller.thread,
            pid,
            process,
            author,
            step: None,
        }
    }

    fn deny_if_blocked(&self, checked: CheckedChange) -> io::Result<CheckedChange> {
        if checked.verdict.decision != Decision::Blocked {
            return Ok(checked);
        }
        self.hooks.log_alone(CheckedChange { target: None, quiet: false, ..checked });
        fail(Errno::ROFS)
    }

    fn process_of(&self, thread: u32) -> Option<(Arc<Process>, String)> {
        let named = |process: Arc<Process>| process.name().map(|name| (process, name));
        self.processes.get(&thread).and_then(named).or_else(|| {
            let process = Arc::new(Process::of_thread(thread)?);
            self.processes.insert(thread, process.clone());
            named(process)
        })
    }
}

/// One verdict for a whole rename: the gravest escape if there is one, and otherwise the destination's.
fn as_one(all_checked: &[CheckedChange], from: &Located, to: &Located) -> CheckedChange {
    let arrival = &all_checked[1];
    let escapes = all_checked.iter().filter(|checked| checked.verdict.decision.is_escape());
    let mut whole = escapes.clone().max_by_key(|checked| checked.verdict.decision).unwrap_or(arrival).clone();
    whole.routine &= escapes.into_iter().all(|checked| checked.routine);
    whole.quiet = all_checked.iter().all(|checked| checked.quiet);
    (whole.path, whole.to, whole.target) = (from.path.clone(), Some(to.path.clone()), arrival.target.clone());
    // Git writes a file by renaming its lock onto it. The making of the lock was not logged, so this is a write.
    if from.route.is_lock() && from.path == lock_of(&to.path) {
        (whole.op, whole.path, whole.to) = (Op::Write, to.path.clone(), None);
    }
    whole
}

/// Lets a test see what a panic does to a request.
#[cfg(debug_assertions)]
fn panic_if_asked(path: &std::path::Path) {
    let asked = std::env::var_os("TREEGUARD_PANIC_AT").is_some_and(|name| path.ends_with(name));
    assert!(!asked, "TREEGUARD_PANIC_AT names {}", path.display());
}
