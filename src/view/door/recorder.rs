//! What goes with each change: its event in the log, its place in the history, and git's records.

use super::Judge;
use super::historian::{Historian, Pending};
use crate::audit::{Event, Op, Pushed, Writer};
use crate::history::record::Author;
use crate::policy::{Change, Decision, Verdict, Zone};
use crate::repo::RefName;
use crate::sys::{Errno, fail};
use crate::view::git::GitParts;
use crate::view::route::Located;
use crate::view::upkeep::Upkeep;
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
pub struct Ruling {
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

impl Ruling {
    /// Whether it is a write by main's path that raises an alarm.
    pub(super) fn is_stray(&self) -> bool {
        self.verdict.decision == Decision::Redirected && !self.routine
    }
}

pub struct Recorder {
    worker: String,
    log: Arc<Writer>,
    git: Arc<GitParts>,
    judge: Arc<Judge>,
    pub(super) historian: Option<Historian>,
    upkeep: Option<Arc<Upkeep>>,
}

impl Recorder {
    pub fn new(
        worker: String, log: Arc<Writer>, git: Arc<GitParts>, judge: Arc<Judge>, historian: Option<Historian>,
        upkeep: Option<Arc<Upkeep>>,
    ) -> Self {
        Self { worker, log, git, judge, historian, upkeep }
    }

    /// Gives a change its step, unless neither the log nor the history has any use for it.
    pub(super) fn begin(&self, ruling: &mut Ruling, ends: &[(&Located, Change)]) -> Option<Pending<'_>> {
        let historian = self.historian.as_ref()?;
        let is_wanted = !ruling.quiet || ends.iter().any(|(at, change)| historian.cares_for(at, *change));
        let mut pending = historian.begin(ruling.author.as_ref().filter(|_| is_wanted)?)?;
        ruling.step = Some(pending.step());
        if ruling.verdict.decision.is_escape() && !ruling.routine {
            pending.note_escape();
        }
        let is_own_scratch = |at: &Located| ruling.routine && self.judge.maker(at) == Some(ruling.pid);
        if ends.iter().any(|(at, _)| matches!(at.route.zone, Zone::Main | Zone::InheritedAtMain) && !is_own_scratch(at))
        {
            pending.keep_versions();
        }
        Some(pending)
    }

    /// A stray write may be about to destroy the only copy of a file, so it fails unless the history has that. What git
    /// ignores may go all the same, since that is how a full disk is cleared.
    pub(super) fn must_lose_nothing(&self, ruling: &Ruling, pending: Option<&Pending>) -> io::Result<()> {
        let would_lose = self.historian.is_some() && pending.is_none_or(|pending| pending.would_lose);
        if would_lose && ruling.is_stray() { fail(Errno::NOSPC) } else { Ok(()) }
    }

    /// Logs a change that has nothing else to tell the history.
    pub(super) fn log_alone(&self, mut ruling: Ruling) {
        let _pending = self.begin(&mut ruling, &[]);
        self.log(&ruling);
    }

    /// A failure stops the change.
    pub(super) fn before(&self, at: &Located, change: Change) -> io::Result<()> {
        self.git.bookkeeper().before(&at.route, change)
    }

    pub(super) fn before_rename(&self, from: &Located, to: &Located) -> io::Result<()> {
        self.git.bookkeeper().before_rename(&from.route, &to.route)
    }

    pub(super) fn after(&self, ruling: &Ruling, at: &Located, change: Change) {
        if matches!(change, Change::Create | Change::MakeDir) {
            self.judge.note_maker(at, ruling.pid);
        }
        self.log(ruling);
        let is_own_file = change == Change::Remove && at.in_upper && self.judge.maker(at) != Some(ruling.pid);
        if is_own_file && ruling.verdict.decision == Decision::Redirected {
            self.log.note_removal();
        }
        if matches!(change, Change::Create | Change::Remove | Change::MakeDir) {
            self.git.bookkeeper().after(ruling.thread, &at.route, change);
        }
    }

    pub(super) fn after_rename(&self, ruling: &Ruling, from: &Located, to: &Located) {
        // Moving a file does not make it the process's own: an agent could else remove it as its temporary file.
        if self.judge.maker(from).is_some_and(|maker| to.route.zone != Zone::Main || maker == ruling.pid) {
            self.judge.note_maker(to, ruling.pid);
        }
        self.log(ruling);
        // Git renames a lock onto the file that it guards, so that file's records come before the lock's release.
        self.git.bookkeeper().after(ruling.thread, &to.route, Change::MoveIn);
        self.git.bookkeeper().after(ruling.thread, &from.route, Change::MoveOut);
        self.note_written(to);
    }

    pub(super) fn lock_used(&self, lock: &Located) {
        self.git.bookkeeper().after(0, &lock.route, Change::Remove);
    }

    /// Called when a file that was written is closed.
    pub(super) fn closed(&self, ruling: &Ruling, at: &Located) {
        self.git.bookkeeper().after(ruling.thread, &at.route, Change::Edit);
        self.note_written(at);
    }

    fn note_written(&self, at: &Located) {
        if at.path.ends_with(".gitignore")
            && let Some(Err(error)) = self.upkeep.as_ref().map(|upkeep| upkeep.review())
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

    pub(super) fn log(&self, ruling: &Ruling) {
        if !ruling.quiet {
            let Verdict { decision, rule } = ruling.verdict;
            let event = Event::new(&self.worker, ruling.op, decision, rule.name, &ruling.path);
            let event = event.with_to(ruling.to.as_deref()).with_target(ruling.target.as_deref());
            let pid = ruling.pid;
            let process = ruling.process.as_str().into();
            let routine = ruling.routine;
            self.log.record(&Event { pid, process, routine, step: ruling.step, ..event });
        }
    }
}
