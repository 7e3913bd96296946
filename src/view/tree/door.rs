//! The one door: every change asks the policy here, and is logged here.

use super::Tree;
use crate::audit::{Event, Op, saved};
use crate::inherit::has_dependency_name;
use crate::policy::{Change, Decision, GitPart, Verdict, Zone};
use crate::sys::process::Process;
use crate::sys::spot::optional;
use crate::sys::{Errno, Stat, fail};
use crate::view::route::Located;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

/// Who makes a call.
#[derive(Debug, Clone, Copy, Default)]
pub struct Caller {
    pub thread: u32,
    pub uid: u32,
    pub gid: u32,
}

/// Leave for one change. `Tree::record` logs it once it has happened.
#[derive(Debug, Clone)]
pub struct Permit {
    pub op: Op,
    pub verdict: Verdict,
    pub zone: Zone,
    pub(super) path: PathBuf,
    pub(super) to: Option<PathBuf>,
    pub(super) target: Option<PathBuf>,
    /// An escape that raises no alarm.
    pub(super) routine: bool,
    /// One of git's routine files, which are logged only when blocked.
    pub(super) quiet: bool,
    /// Lives as long as the file stays open that this leave has made or emptied.
    pub(super) writer: Option<Arc<()>>,
    pid: u32,
    process: String,
}

impl Permit {
    /// Whether `Tree::closed` has anything to do for a file that was written with this leave.
    pub fn minds_closing(&self) -> bool {
        self.verdict.decision == Decision::Redirected || (matches!(self.zone, Zone::Git(_)) && !self.quiet)
    }
}

impl Tree {
    /// Gives leave for a change, or logs it as blocked and fails with `EROFS`.
    pub(super) fn admit(&self, caller: Caller, op: Op, at: &Located, change: Change) -> io::Result<Permit> {
        let permit = self.pass(self.ask(caller, op, at, change))?;
        self.prepare(&permit, at, change)?;
        Ok(permit)
    }

    /// The verdict on one path. A change of two paths asks for each, and passes the graver answer.
    pub(super) fn ask(&self, caller: Caller, op: Op, at: &Located, change: Change) -> Permit {
        #[cfg(debug_assertions)]
        panic_if_asked(&at.path);
        let (pid, process) = self.process_of(caller.thread).unwrap_or((caller.thread, String::new()));
        let verdict = self.judge(pid, at, change);
        let routine = verdict.decision.is_escape()
            && match at.route.zone {
                Zone::Main => self.is_ignored(at, change == Change::MakeDir),
                // A mere `git status` tries it.
                Zone::Git(GitPart::Foreign) | Zone::GitLink => {
                    change == Change::Create && at.path.ends_with("index.lock")
                }
                Zone::OtherWorktree => at.route.rel.iter().any(|name| name == "__pycache__"),
                _ => false,
            };
        let quiet = crate::view::git::is_routine(&at.route, change);
        Permit {
            op,
            verdict,
            zone: at.route.zone,
            path: at.path.clone(),
            to: None,
            target: Some(at.route.top.path()),
            routine,
            quiet,
            writer: None,
            pid,
            process,
        }
    }

    pub(super) fn pass(&self, permit: Permit) -> io::Result<Permit> {
        if permit.verdict.decision != Decision::Blocked {
            return Ok(permit);
        }
        self.record(&Permit { target: None, quiet: false, ..permit });
        fail(Errno::ROFS)
    }

    /// What must be noted before a change that has leave.
    pub(super) fn prepare(&self, permit: &Permit, at: &Located, change: Change) -> io::Result<()> {
        let destroys = matches!(change, Change::Remove | Change::MoveIn) || permit.op == Op::Write;
        if destroys && permit.verdict.decision == Decision::Redirected && !(permit.routine && self.made_by(permit, at))
        {
            // It may be the only copy. What git ignores may go all the same, since that is how a full disk is cleared.
            self.save(at).or_else(|error| if permit.routine { Ok(()) } else { Err(error) })?;
        }
        if destroys && at.route.zone == Zone::InheritedAtMain && !at.route.rel.ancestors().any(has_dependency_name) {
            let _ = self.save(at);
        }
        self.git.before(&at.route, change)
    }

    /// Notes who made a file, where that decides who may remove it.
    pub(super) fn note_maker(&self, permit: &Permit, at: &Located) {
        let is_object =
            matches!(at.route.git_part(), Some(GitPart::Object | GitPart::ObjectScratch | GitPart::Promisor));
        if is_object || matches!(at.route.zone, Zone::Main | Zone::Inherited) {
            self.makers.insert(at.route.top.path(), permit.pid);
        }
    }

    pub fn record(&self, permit: &Permit) {
        if !permit.quiet {
            let event =
                Event::new(&self.worker, permit.op, permit.verdict.decision, permit.verdict.rule.name, &permit.path);
            let event = event.with_to(permit.to.as_deref()).with_target(permit.target.as_deref());
            self.log.record(&Event {
                pid: permit.pid,
                process: permit.process.as_str().into(),
                routine: permit.routine,
                ..event
            });
        }
    }

    /// Keeps a worktree file's content for `restore`.
    pub(super) fn save(&self, at: &Located) -> io::Result<()> {
        let fits = |stat: &Stat| at.in_top && stat.is_file() && (1..=saved::LARGEST_FILE).contains(&stat.size);
        let Some(stat) = at.stat.filter(fits) else { return Ok(()) };
        let Some(content) = optional(at.route.top.read())? else { return Ok(()) };
        let kept = self.saved.keep(&at.route.rel, &content, stat.mode);
        kept.inspect_err(|error| tracing::warn!("cannot save {}: {error}", at.path.display()))
    }

    fn process_of(&self, thread: u32) -> Option<(u32, String)> {
        let named = |process: Arc<Process>| Some((process.pid, process.name()?));
        self.processes.get(&thread).and_then(named).or_else(|| {
            let process = Arc::new(Process::of_thread(thread)?);
            self.processes.insert(thread, process.clone());
            named(process)
        })
    }

    pub(super) fn made_by(&self, permit: &Permit, at: &Located) -> bool {
        self.maker(at) == Some(permit.pid)
    }

    pub(super) fn maker(&self, at: &Located) -> Option<u32> {
        self.makers.get(&at.route.top.path())
    }

    /// By main's rules, which the worker cannot change.
    pub(super) fn is_ignored(&self, at: &Located, makes_dir: bool) -> bool {
        let rel = &at.route.rel;
        // Git tracks some files that its rules match. Where that cannot be found out, the file counts as tracked.
        self.main.as_ref().is_some_and(|main| {
            main.ignored.matches(rel, makes_dir || at.is_dir()) && main.base.contains(rel).is_ok_and(|tracked| !tracked)
        })
    }
}

/// Lets a test see what a panic does to a request.
#[cfg(debug_assertions)]
fn panic_if_asked(path: &std::path::Path) {
    let asked = std::env::var_os("TREEGUARD_PANIC_AT").is_some_and(|name| path.ends_with(name));
    assert!(!asked, "TREEGUARD_PANIC_AT names {}", path.display());
}
