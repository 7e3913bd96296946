//! What goes with each change: its event in the log, its place in the history, and git's records.

use super::PolicyEvaluator;
use super::history_hooks::{HistoryHooks, PendingChange};
use crate::audit::{Event, Op, Pushed, Writer};
use crate::history::record::Author;
use crate::policy::{Decision, Verdict, WriteKind, Zone};
use crate::repo::RefName;
use crate::sys::{Errno, fail};
use crate::view::git::GitParts;
use crate::view::route::Located;
use crate::view::secrets::InheritedSecrets;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

/// Who makes a call.
#[derive(Debug, Clone, Copy, Default)]
pub struct Caller {
    pub thread: u32,
    pub uid: u32,
    pub gid: u32,
    /// For a call that makes something.
    pub umask: u32,
}

/// The verdict on a change, with all that its event needs.
#[derive(Debug, Clone)]
pub struct CheckedChange {
    pub op: Op,
    pub verdict: Verdict,
    pub zone: Zone,
    pub path: PathBuf,
    /// A rename's destination.
    pub to: Option<PathBuf>,
    /// The real file in which the change lands.
    pub target: Option<PathBuf>,
    /// It is an escape, but raises no alarm.
    pub routine: bool,
    /// It is not worth an event, unless it is blocked.
    pub quiet: bool,
    pub thread: u32,
    pub pid: u32,
    pub process: String,
    /// The command behind it. `None` where no history is kept.
    pub author: Option<Arc<Author>>,
    pub step: Option<u64>,
}

impl CheckedChange {
    /// Whether it is a write by main's path that raises an alarm.
    pub(super) fn is_stray(&self) -> bool {
        self.verdict.decision == Decision::Redirected && !self.routine
    }
}

pub struct ChangeHooks {
    worker: String,
    log: Arc<Writer>,
    git: Arc<GitParts>,
    evaluator: Arc<PolicyEvaluator>,
    pub(super) history_hooks: Option<HistoryHooks>,
    secrets: Option<Arc<InheritedSecrets>>,
}

impl ChangeHooks {
    pub fn new(
        worker: String, log: Arc<Writer>, git: Arc<GitParts>, evaluator: Arc<PolicyEvaluator>,
        history_hooks: Option<HistoryHooks>, secrets: Option<Arc<InheritedSecrets>>,
    ) -> Self {
        Self { worker, log, git, evaluator, history_hooks, secrets }
    }

    /// Gives a change its step, unless neither the log nor the history has any use for it.
    pub(super) fn begin(
        &self, checked: &mut CheckedChange, ends: &[(&Located, WriteKind)],
    ) -> Option<PendingChange<'_>> {
        let history_hooks = self.history_hooks.as_ref()?;
        let is_wanted = !checked.quiet || ends.iter().any(|(at, change)| history_hooks.cares_for(at, *change));
        let mut pending = history_hooks.begin(checked.author.as_ref().filter(|_| is_wanted)?)?;
        checked.step = Some(pending.step());
        if checked.verdict.decision.is_escape() && !checked.routine {
            pending.note_escape();
        }
        let is_own_scratch = |at: &Located| checked.routine && self.evaluator.maker(at) == Some(checked.pid);
        if ends.iter().any(|(at, _)| matches!(at.route.zone, Zone::Main | Zone::InheritedAtMain) && !is_own_scratch(at))
        {
            pending.keep_versions();
        }
        Some(pending)
    }

    /// A stray write may be about to destroy the only copy of a file, so it fails unless the history has that. What git
    /// ignores may go all the same, since that is how a full disk is cleared.
    pub(super) fn must_lose_nothing(&self, checked: &CheckedChange, pending: Option<&PendingChange>) -> io::Result<()> {
        let would_lose = self.history_hooks.is_some() && pending.is_none_or(|pending| pending.would_lose);
        if would_lose && checked.is_stray() { fail(Errno::NOSPC) } else { Ok(()) }
    }

    /// Logs a change that has nothing else to tell the history.
    pub(super) fn log_alone(&self, mut checked: CheckedChange) {
        let _pending = self.begin(&mut checked, &[]);
        self.log(&checked);
    }

    /// A failure stops the change.
    pub(super) fn before(&self, at: &Located, change: WriteKind) -> io::Result<()> {
        self.git.records().before(&at.route, change)
    }

    pub(super) fn before_rename(&self, from: &Located, to: &Located) -> io::Result<()> {
        self.git.records().before_rename(&from.route, &to.route)
    }

    pub(super) fn after(&self, checked: &CheckedChange, at: &Located, change: WriteKind) {
        if matches!(change, WriteKind::Create | WriteKind::MakeDir) {
            self.evaluator.note_maker(at, checked.pid);
        }
        self.log(checked);
        let is_own_file = change == WriteKind::Remove && at.in_upper && self.evaluator.maker(at) != Some(checked.pid);
        if is_own_file && checked.verdict.decision == Decision::Redirected {
            self.log.note_removal();
        }
        if matches!(change, WriteKind::Create | WriteKind::Remove | WriteKind::MakeDir) {
            self.git.records().after(checked.thread, &at.route, change);
        }
    }

    pub(super) fn after_rename(&self, checked: &CheckedChange, from: &Located, to: &Located) {
        // Moving a file does not make it the process's own: an agent could else remove it as its temporary file.
        if self.evaluator.maker(from).is_some_and(|maker| to.route.zone != Zone::Main || maker == checked.pid) {
            self.evaluator.note_maker(to, checked.pid);
        }
        self.log(checked);
        // Git renames a lock onto the file that it guards, so that file's records come before the lock's release.
        self.git.records().after(checked.thread, &to.route, WriteKind::MoveIn);
        self.git.records().after(checked.thread, &from.route, WriteKind::MoveOut);
        self.note_written(to);
    }

    pub(super) fn lock_used(&self, lock: &Located) {
        self.git.records().after(0, &lock.route, WriteKind::Remove);
    }

    /// Called when a file that was written is closed.
    pub(super) fn closed(&self, checked: &CheckedChange, at: &Located) {
        self.git.records().after(checked.thread, &at.route, WriteKind::Edit);
        self.note_written(at);
    }

    fn note_written(&self, at: &Located) {
        if at.path.ends_with(".gitignore")
            && let Some(Err(error)) = self.secrets.as_ref().map(|secrets| secrets.review())
        {
            tracing::warn!("{error}");
        }
    }

    /// It is logged under the path that the ref would have as a file here.
    pub(super) fn log_push(&self, pid: u32, name: &RefName, verdict: Verdict, pushed: Pushed, routine: bool) {
        let path = self.git.repo.common.join(name.as_path());
        let event = Event::new(&self.worker, Op::Push, verdict.decision, verdict.rule.name, &path);
        self.log.record(&Event { pid, process: "git".into(), routine, push: Some(Box::new(pushed)), ..event });
    }

    pub(super) fn log(&self, checked: &CheckedChange) {
        if !checked.quiet {
            let Verdict { decision, rule } = checked.verdict;
            let event = Event::new(&self.worker, checked.op, decision, rule.name, &checked.path);
            let event = event.with_to(checked.to.as_deref()).with_target(checked.target.as_deref());
            let pid = checked.pid;
            let process = checked.process.as_str().into();
            let routine = checked.routine;
            self.log.record(&Event { pid, process, routine, step: checked.step, ..event });
        }
    }
}
