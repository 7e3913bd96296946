//! Gives each command that writes a step, and seals that when the command returns or falls silent.
//!
//! Each command, and each step of a burst, has a thread that sleeps until then. So an idle guard has none.

use super::origin::{Ancestor, Origin, Processes, Role};
use super::recorder::{Recorder, Recording};
use super::seal::seal;
use crate::concurrency::Cache;
use crate::history::site::History;
use crate::history::step::{Kind, Step};
use crate::sys::process::{self, Lineage, Process};
use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashMap;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// An agent's or a shell's own writes end a step with a pause of this length. A model takes longer to answer.
const BURST_PAUSE: Duration = Duration::from_millis(100);
/// After this long, a file that an agent begins once it has finished another is a new edit. One patch takes less.
const EDIT_PAUSE: Duration = Duration::from_millis(10);
/// As `BURST_PAUSE`, while a file that it made is still open, since that may be a save that waits for the disk.
const SAVE_PAUSE: Duration = Duration::from_secs(5);
/// A server's step ends with a silence of this length. So does that of a program which may be an agent of unknown shape.
const SILENCE: Duration = Duration::from_secs(3);
const LONGEST_BURST: Duration = Duration::from_secs(600);
/// Each holds a descriptor or two.
const MOST_PROCESSES: usize = 32;

pub struct StepTracker {
    history: Arc<History>,
    recorder: Arc<Mutex<Recorder>>,
    /// The programs that have turned out to be agents, each with its start.
    agents: Cache<u32, u64>,
    /// When the guard started, in the clock's ticks.
    began: u64,
    /// The `treeguard run` processes, each with its start and its command line.
    runs: Mutex<FxHashMap<u32, (u64, String)>>,
    authors: Mutex<FxHashMap<(Role, u32), Weak<Author>>>,
    /// By process, with the name that it had: one that starts another program may become an agent.
    known: Cache<u32, (Arc<Process>, String, Arc<Author>)>,
    open: Mutex<BTreeMap<u64, Arc<OpenStep>>>,
}

/// All the processes of one command.
pub struct Author {
    origin: Mutex<Origin>,
    /// The top processes that have yet to end, for a command.
    members: Mutex<Vec<(u32, Arc<OwnedFd>)>>,
    step: Mutex<Weak<OpenStep>>,
}

struct OpenStep {
    number: u64,
    author: Arc<Author>,
    kind: Kind,
    /// The silence that ends it. A command's step also ends with its processes.
    pause: Option<Duration>,
    gate: Mutex<Gate>,
    changed: Condvar,
    recorder: Arc<Mutex<Recorder>>,
    /// It is held while the step is being sealed.
    sealing: Mutex<()>,
    /// Shared with each file that it made and that is still open.
    saves: Arc<()>,
}

struct Gate {
    visits: u32,
    is_closed: bool,
    last_visit: Instant,
    has_finished_a_file: bool,
}

/// A change that is under way. Its step is not sealed before this is dropped.
pub struct StepVisit(Arc<OpenStep>);

impl std::fmt::Debug for Author {
    fn fmt(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.origin.lock().fmt(to)
    }
}

impl StepVisit {
    pub fn number(&self) -> u64 {
        self.0.number
    }

    pub fn with<T: Default>(&self, work: impl FnOnce(&mut Recording) -> T) -> T {
        self.0.recorder.lock().step(self.0.number).as_mut().map(work).unwrap_or_default()
    }

    pub fn note_finished_file(&self) {
        self.0.gate.lock().has_finished_a_file = true;
    }

    /// To be held while a new file is open.
    pub fn begin_save(&self) -> Arc<()> {
        self.0.saves.clone()
    }
}

impl Drop for StepVisit {
    fn drop(&mut self) {
        let mut gate = self.0.gate.lock();
        (gate.visits, gate.last_visit) = (gate.visits - 1, Instant::now());
        if gate.is_closed {
            self.0.changed.notify_all();
        }
    }
}

impl Author {
    /// A visit to its step, if it has one that is open.
    pub fn visit_open_step(&self) -> Option<StepVisit> {
        self.step.lock().upgrade().and_then(OpenStep::visit)
    }

    /// Called before it makes or opens a file to write.
    pub fn note_beginning_a_file(&self) {
        let Some(step) = self.step.lock().upgrade().filter(|step| step.pause == Some(BURST_PAUSE)) else { return };
        let is_done =
            |gate: &Gate| gate.has_finished_a_file && gate.visits == 0 && gate.last_visit.elapsed() >= EDIT_PAUSE;
        if Arc::strong_count(&step.saves) == 1 && is_done(&step.gate.lock()) {
            step.close();
        }
    }

    fn has_returned(&self) -> bool {
        let has_ended =
            |pidfd: &OwnedFd| poll(&mut [PollFd::new(pidfd, PollFlags::IN)], Some(&Timespec::default())) == Ok(1);
        let mut members = self.members.lock();
        members.retain(|(_, pidfd)| !has_ended(pidfd));
        members.is_empty()
    }
}

impl OpenStep {
    fn visit(self: Arc<Self>) -> Option<StepVisit> {
        let mut gate = self.gate.lock();
        (!gate.is_closed).then(|| gate.visits += 1)?;
        drop(gate);
        Some(StepVisit(self))
    }

    fn close(&self) {
        self.gate.lock().is_closed = true;
        self.changed.notify_all();
    }

    /// Whether it ends when another command begins, so that each step lies wholly before that command or after it.
    fn gives_way_to_a_command(&self) -> bool {
        let is_silent = |gate: &Gate| gate.visits == 0 && gate.last_visit.elapsed() >= SILENCE;
        match self.pause {
            Some(BURST_PAUSE) => Arc::strong_count(&self.saves) == 1,
            _ => self.kind == Kind::Background || is_silent(&self.gate.lock()),
        }
    }

    fn await_silence(&self, pause: Duration) {
        let mut gate = self.gate.lock();
        let began = Instant::now();
        while !gate.is_closed && began.elapsed() < LONGEST_BURST {
            let is_saving = Arc::strong_count(&self.saves) > 1;
            let silence = if gate.visits > 0 { Duration::ZERO } else { gate.last_visit.elapsed() };
            if silence >= if is_saving { pause.max(SAVE_PAUSE) } else { pause } {
                break;
            }
            self.changed.wait_for(&mut gate, pause.checked_sub(silence).unwrap_or(pause));
        }
    }
}

impl Processes for StepTracker {
    fn get(&self, pid: u32) -> Option<Ancestor> {
        (pid > 0).then(|| Ancestor::read(pid)).flatten()
    }

    fn reads_a_terminal(&self, pid: u32) -> bool {
        process::reads_a_terminal(pid)
    }

    fn was_started_by_a_shell(&self, child: u32, parent: u32) -> bool {
        // A shell sets this variable for each program that it starts, also for the one that takes its place.
        process::variable_of(child, "_").is_some_and(|own| Some(own) != process::variable_of(parent, "_"))
    }

    fn is_known_agent(&self, lineage: &Lineage) -> bool {
        self.agents.get(&lineage.pid) == Some(lineage.ticks)
    }

    fn note_agent(&self, lineage: &Lineage) {
        self.agents.insert(lineage.pid, lineage.ticks);
        self.known.remove(&lineage.pid);
    }

    fn guard_began(&self) -> u64 {
        self.began
    }

    fn run_by(&self, lineage: &Lineage) -> Option<String> {
        self.runs.lock().get(&lineage.pid).filter(|(ticks, _)| *ticks == lineage.ticks).map(|(_, line)| line.clone())
    }
}

impl StepTracker {
    pub fn new(history: Arc<History>) -> std::io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            recorder: Arc::new(Recorder::new(history.clone())?.into()),
            history,
            agents: Cache::new(MOST_PROCESSES),
            began: Lineage::of(std::process::id()).map_or(0, |lineage| lineage.ticks),
            runs: Mutex::default(),
            authors: Mutex::default(),
            known: Cache::new(MOST_PROCESSES),
            open: Mutex::default(),
        }))
    }

    pub fn history(&self) -> &Arc<History> {
        &self.history
    }

    /// Called for a `treeguard run` that joins.
    pub fn note_run(&self, pid: u32, command: String) {
        let is_alive = |pid: u32| std::path::Path::new(&format!("/proc/{pid}")).exists();
        let lineage = Lineage::of(pid);
        let mut runs = self.runs.lock();
        runs.retain(|&pid, _| is_alive(pid));
        runs.extend(lineage.map(|lineage| (pid, (lineage.ticks, command))));
    }

    /// Seals the step of a `treeguard run` whose command has ended. What that left running now writes in the background.
    pub fn end_run(&self, pid: u32) {
        self.runs.lock().remove(&pid);
        let author = self.authors.lock().get(&(Role::Command, pid)).and_then(Weak::upgrade);
        if let Some(author) = author {
            author.members.lock().retain(|(member, _)| *member != pid);
        }
        self.settle(&[]);
    }

    /// `None` stands for a process that has gone.
    pub fn author(self: &Arc<Self>, process: Option<(&Arc<Process>, &str)>) -> Arc<Author> {
        let Some((process, name)) = process else { return self.author_of(None) };
        let is_it = |(known, its_name, _): &(Arc<Process>, String, _)| {
            its_name == name && (Arc::ptr_eq(known, process) || known.is_alive())
        };
        if let Some((.., author)) = self.known.get(&process.pid).filter(is_it) {
            return author;
        }
        let author = self.author_of(Origin::of(process.pid, &**self));
        self.known.insert(process.pid, (process.clone(), name.to_owned(), author.clone()));
        author
    }

    fn author_of(self: &Arc<Self>, origin: Option<Origin>) -> Arc<Author> {
        let command = Some("a process that has ended".into());
        let origin = origin.unwrap_or(Origin { command, ..Origin::default() });
        let key = (origin.role, origin.job);
        let pid = origin.pid;
        let mut authors = self.authors.lock();
        let known = authors.get(&key).and_then(Weak::upgrade).filter(|it| key.0 != Role::Command || !it.has_returned());
        let is_new = known.is_none();
        let author = known.unwrap_or_else(|| {
            authors.retain(|_, author| author.strong_count() > 0);
            Arc::new(Author { origin: origin.into(), members: Mutex::default(), step: Mutex::default() })
        });
        authors.insert(key, Arc::downgrade(&author));
        if key.0 == Role::Command && !author.members.lock().iter().any(|(member, _)| *member == pid) {
            let pidfd = Pid::from_raw(pid as i32).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
            author.members.lock().extend(pidfd.map(|pidfd| (pid, Arc::new(pidfd))));
        }
        if is_new && key.0 == Role::Command {
            let author = author.clone();
            self.spawn(move |tracker| tracker.await_return(&author));
        }
        author
    }

    /// Without a thread, the step is sealed by the next command that asks for the history.
    fn spawn(self: &Arc<Self>, work: impl FnOnce(&Self) + Send + 'static) {
        let tracker = self.clone();
        let _ = std::thread::Builder::new().name("step".into()).spawn(move || work(&tracker));
    }

    fn await_return(&self, author: &Author) {
        while !author.has_returned() {
            let member = author.members.lock().first().map(|(_, pidfd)| pidfd.clone());
            if let Some(pidfd) = &member {
                let _ = poll(&mut [PollFd::new(pidfd, PollFlags::IN)], None);
            }
        }
        let step = author.step.lock().upgrade();
        if let Some(step) = step.filter(|step| step.kind == Kind::Command) {
            self.seal(&step);
        }
    }

    /// Opens a step for the author if it has none. `None` if there is no room for one.
    pub fn visit(self: &Arc<Self>, author: &Arc<Author>) -> Option<StepVisit> {
        let learnt = self.learn_command(author);
        let mut current = author.step.lock();
        if let Some(visit) = current.upgrade().and_then(OpenStep::visit) {
            if let Some(command) = learnt {
                visit.with(|recording| recording.set_command(command));
            }
            return Some(visit);
        }
        let origin = author.origin.lock().clone();
        let (kind, pause) = match origin.role {
            Role::Command if !author.has_returned() => (Kind::Command, origin.may_be_an_agent.then_some(SILENCE)),
            Role::Agent => (Kind::Edit, Some(BURST_PAUSE)),
            Role::Shell => (Kind::Command, Some(BURST_PAUSE)),
            Role::Command | Role::Orphan => (Kind::Background, Some(SILENCE)),
        };
        let is_a_command = origin.role == Role::Command && kind == Kind::Command;
        // An agent that was started later has not heard that prompt.
        let since = origin.agent_since.filter(|_| kind != Kind::Background);
        let prompt = since.and_then(|since| self.history.store.prompt().filter(|prompt| prompt.time >= since));
        let step = Step {
            prompt,
            by_agent: since.is_some(),
            ..Step::new(kind, origin.command.unwrap_or_else(|| "a subshell".into()))
        };
        let begun = self.recorder.lock().begin(step);
        let step = Arc::new(OpenStep {
            number: begun.inspect_err(|error| tracing::info!("cannot begin a step: {error}")).ok()?,
            kind,
            author: author.clone(),
            pause,
            gate: Mutex::new(Gate {
                visits: 1,
                is_closed: false,
                last_visit: Instant::now(),
                has_finished_a_file: false,
            }),
            changed: Condvar::new(),
            recorder: self.recorder.clone(),
            sealing: Mutex::default(),
            saves: Arc::default(),
        });
        *current = Arc::downgrade(&step);
        let mut open = self.open.lock();
        for earlier in open.values().filter(|it| is_a_command && it.gives_way_to_a_command()) {
            earlier.close();
            if earlier.pause.is_none() {
                let earlier = earlier.clone();
                self.spawn(move |tracker| tracker.seal(&earlier));
            }
        }
        open.insert(step.number, step.clone());
        if let Some(pause) = pause {
            let step = step.clone();
            self.spawn(move |tracker| {
                step.await_silence(pause);
                tracker.seal(&step);
            });
        }
        Some(StepVisit(step))
    }

    /// Returns the command line, if it has just become known.
    fn learn_command(&self, author: &Author) -> Option<String> {
        let pid = Some(author.origin.lock()).filter(|origin| origin.command.is_none())?.pid;
        let command = Ancestor::read(pid).filter(|_| !author.has_returned())?.command()?;
        author.origin.lock().command = Some(command.clone());
        Some(command)
    }

    /// Returns when the step is sealed, whichever thread does it.
    fn seal(&self, step: &OpenStep) {
        step.close();
        step.changed.wait_while(&mut step.gate.lock(), |gate| gate.visits > 0);
        let _sealing = step.sealing.lock();
        let Some(ended) = self.recorder.lock().end(step.number) else { return };
        if let Err(error) = seal(&self.history, ended).and_then(|_| self.history.budget.enforce(&self.history.store)) {
            tracing::warn!("cannot add step {} to the history: {error}", step.number);
        }
        self.open.lock().remove(&step.number);
    }

    fn open_steps(&self) -> Vec<Arc<OpenStep>> {
        self.open.lock().values().cloned().collect()
    }

    /// Seals the steps that have ended, each burst of an agent or a shell, and those with these numbers.
    pub fn settle(&self, cut: &[u64]) {
        for step in self.open_steps() {
            let has_ended =
                step.pause == Some(BURST_PAUSE) || (step.kind == Kind::Command && step.author.has_returned());
            if has_ended || cut.contains(&step.number) || step.gate.lock().is_closed {
                self.seal(&step);
            }
        }
    }

    pub fn seal_all(&self) {
        for step in &self.open_steps() {
            self.seal(step);
        }
    }

    /// The open step of the command that this process belongs to.
    pub fn step_of(&self, pid: u32) -> Option<u64> {
        let origin = Origin::of(pid, self)?;
        let author = self.authors.lock().get(&(origin.role, origin.job))?.upgrade()?;
        author.visit_open_step().map(|visit| visit.number())
    }

    /// For a full disk. Returns whether anything was freed.
    pub fn free_space(&self) -> bool {
        self.history.budget.free_space(&self.history.store).unwrap_or(false)
    }
}
