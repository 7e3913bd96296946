//! Which command a process belongs to.
//!
//! A command is a child of an agent or of an interactive shell, and the innermost such child counts. With neither above
//! a process, its command is the `treeguard run` that it descends from. With none of that either, its command has
//! returned and left it behind.
//!
//! An agent is told by its shape: it is a program that hands commands to a shell. A known name only settles that sooner.

use super::wording::{command_line, has_option, is_shell, program};
use crate::sys::files;
use crate::sys::process::{self, Lineage};
use jiff::{SignedDuration, Timestamp};

const AGENTS: &str = "claude claude-code codex gemini gemini-cli opencode opencode-ai copilot cline kilo kilocode aider amp \
    cursor-agent goose qwen crush pi pi-coding-agent";
/// These hand commands to a shell too, and all of those make up one piece of work.
const RUNNERS: &str =
    "make gmake ninja just task npm npx pnpm yarn cargo git xargs find parallel tox nox pytest pre-commit";
/// Scripts call plain `sh` all the time. A program that does so counts as an agent only once it has run for this long, as
/// one does that waits for a model.
const SHORTEST_THOUGHT: SignedDuration = SignedDuration::from_secs(1);
const INTERPRETERS: [&str; 5] = ["node", "nodejs", "bun", "deno", "python"];
const DEEPEST: usize = 256;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Role {
    /// It lasts until its process ends.
    Command,
    /// An agent that writes by itself.
    Agent,
    /// An interactive shell that does, as with `echo >file`.
    Shell,
    #[default]
    Orphan,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Origin {
    pub role: Role,
    /// The command's top process.
    pub pid: u32,
    /// The same for all processes of one command. The parts of a pipeline have it in common.
    pub job: u32,
    /// `None` while it is a shell's fork that has yet to become the command, as when it opens a file after `>`.
    pub command: Option<String>,
    /// When the agent started that it is, or was started by.
    pub agent_since: Option<Timestamp>,
    /// It may be a whole conversation, and not one command.
    pub may_be_an_agent: bool,
}

/// One process, as far as it matters here.
#[derive(Clone)]
pub struct Ancestor {
    pub lineage: Lineage,
    pub words: Vec<Vec<u8>>,
}

pub trait Processes {
    fn get(&self, pid: u32) -> Option<Ancestor>;
    fn reads_a_terminal(&self, pid: u32) -> bool;
    /// A shell that is given a single program to run becomes that program, and then shows only by its traces.
    fn was_started_by_a_shell(&self, child: u32, parent: u32) -> bool;
    fn is_known_agent(&self, lineage: &Lineage) -> bool;
    fn note_agent(&self, lineage: &Lineage);
    /// In the clock's ticks. No process of the worker's is older.
    fn guard_began(&self) -> u64;
    /// The command line, if the process is a `treeguard run`.
    fn run_by(&self, lineage: &Lineage) -> Option<String>;
}

impl Ancestor {
    pub fn read(pid: u32) -> Option<Self> {
        let mut words = process::arguments(pid);
        while words.last().is_some_and(Vec::is_empty) {
            words.pop();
        }
        Some(Self { lineage: Lineage::of(pid)?, words })
    }

    /// A fork shows its parent's command line until it starts a program.
    pub fn command(&self) -> Option<String> {
        (self.lineage.has_started_a_program && !self.words.is_empty()).then(|| command_line(&self.words))
    }

    /// What it may be called: by its program, or by the script or package that an interpreter runs.
    fn names(&self) -> Vec<&str> {
        let Some((first, rest)) = self.words.split_first() else { return Vec::new() };
        // Some programs write a title with spaces over their command line, as `npm run build` does.
        let name = program(first.split(|&byte| byte == b' ').next().filter(|_| rest.is_empty()).unwrap_or(first));
        let is_interpreter = is_shell(first) || INTERPRETERS.iter().any(|it| name.starts_with(it));
        let script = rest.iter().take_while(|it| !has_option(it, b'c')).find(|it| !it.starts_with(b"-"));
        let Some(script) = script.filter(|_| is_interpreter).map(|script| files::path(script)) else {
            return vec![name.trim_end_matches(".exe")];
        };
        // A package's entry is often `NAME/cli.js`. A project's own folder may have any name.
        let packages = script.iter().skip_while(|name| *name != "node_modules").skip(1).take(2);
        script.file_stem().into_iter().chain(packages).filter_map(|name| name.to_str()).collect()
    }

    fn agents_name(&self) -> Option<&str> {
        self.names().into_iter().find(|name| self.lineage.has_started_a_program && is_agents_name(name))
    }

    fn is_shell(&self) -> bool {
        self.words.first().is_some_and(|word| is_shell(word))
    }

    fn is_a_runner(&self) -> bool {
        self.names().iter().any(|name| RUNNERS.split(' ').any(|runner| runner == *name))
    }

    /// Whether `child` is a command that this program has handed to a shell.
    fn hands_over(&self, child: &Self, processes: &impl Processes) -> bool {
        if self.is_shell() || self.is_a_runner() || !self.lineage.has_started_a_program {
            return false;
        }
        let has_thought = || child.lineage.started().duration_since(self.lineage.started()) >= SHORTEST_THOUGHT;
        match child.words.split_first().filter(|_| child.is_shell()) {
            Some((shell, options)) => {
                options.iter().any(|word| has_option(word, b'c')) && (program(shell) != "sh" || has_thought())
            }
            None => processes.was_started_by_a_shell(child.lineage.pid, self.lineage.pid),
        }
    }

    /// Whether it is a shell with no script to run.
    fn awaits_commands(&self) -> bool {
        let Some((shell, options)) = self.words.split_first() else { return false };
        let takes_a_value = |word: &[u8]| matches!(word, b"--rcfile" | b"--init-file" | b"-o" | b"-O");
        let is_option = |at: usize| options[at].starts_with(b"-") || (at > 0 && takes_a_value(&options[at - 1]));
        self.lineage.has_started_a_program
            && is_shell(shell)
            && (0..options.len()).all(|at| is_option(at) && !has_option(&options[at], b'c'))
    }
}

pub fn is_agents_name(name: &str) -> bool {
    AGENTS.split(' ').any(|agent| agent == name.trim_end_matches(".exe"))
}

impl Origin {
    /// `None` if the process has gone.
    pub fn of(pid: u32, processes: &impl Processes) -> Option<Self> {
        let (chain, run) = ancestors(pid, processes)?;
        let mut origin = match run {
            Some(command) => Self { command: Some(command), ..Self::of_command(&chain[0]) },
            None => Self::of_orphan(&chain, processes),
        };
        // Within an agent's command, a program that hands work to a shell is that command's tool.
        let mut is_in_a_call = false;
        for (at, this) in chain.iter().enumerate() {
            let child = chain.get(at + 1);
            let is_in_a_command = origin.role == Role::Command;
            let has_the_shape = || child.is_some_and(|child| this.hands_over(child, processes));
            let is_unnamed_agent = || is_in_a_command && !is_in_a_call && has_the_shape();
            if this.agents_name().is_some() || processes.is_known_agent(&this.lineage) || is_unnamed_agent() {
                if !processes.is_known_agent(&this.lineage) {
                    processes.note_agent(&this.lineage);
                }
                let name = this.agents_name().or(this.names().pop()).unwrap_or_default().to_owned();
                origin = child.map_or_else(|| Self::of_itself(Role::Agent, this, name), Self::of_command);
                (origin.agent_since, is_in_a_call) = (Some(this.lineage.started()), true);
            } else if this.awaits_commands()
                && ((is_in_a_call && origin.pid == this.lineage.pid)
                    || this.words.iter().any(|word| has_option(word, b'i'))
                    || processes.reads_a_terminal(this.lineage.pid))
            {
                let agent_since = origin.agent_since.filter(|_| origin.pid == this.lineage.pid);
                origin = Self { agent_since, ..Self::of_prompt(this, child) };
                is_in_a_call = agent_since.is_some();
            }
        }
        let top = chain.iter().find(|process| process.lineage.pid == origin.pid);
        Some(Self { may_be_an_agent: !is_in_a_call && !top.is_some_and(Ancestor::is_a_runner), ..origin })
    }

    fn of_itself(role: Role, process: &Ancestor, command: String) -> Self {
        Self { role, pid: process.lineage.pid, job: process.lineage.pid, command: Some(command), ..Self::default() }
    }

    fn of_command(top: &Ancestor) -> Self {
        Self { command: top.command(), ..Self::of_itself(Role::Command, top, String::new()) }
    }

    fn of_prompt(shell: &Ancestor, child: Option<&Ancestor>) -> Self {
        match child {
            None => Self::of_itself(Role::Shell, shell, format!("a built-in of {}", program(&shell.words[0]))),
            Some(child) if child.lineage.group == shell.lineage.group => Self::of_command(child),
            Some(child) => Self { job: child.lineage.group, ..Self::of_command(child) },
        }
    }

    /// All processes of one server are one author, though each may have a session of its own, as PostgreSQL's do.
    fn of_orphan(chain: &[Ancestor], processes: &impl Processes) -> Self {
        let is_the_workers = |process: &&Ancestor| process.lineage.ticks >= processes.guard_began();
        let top = chain.iter().find(is_the_workers).unwrap_or(&chain[chain.len() - 1]);
        Self { job: top.lineage.group, ..Self::of_itself(Role::Orphan, top, command_line(&top.words)) }
    }
}

/// From the outermost down to the process itself. If they start with a `treeguard run`, its command line comes too.
fn ancestors(pid: u32, processes: &impl Processes) -> Option<(Vec<Ancestor>, Option<String>)> {
    let mut chain = vec![processes.get(pid)?];
    let run = loop {
        let lineage = chain[chain.len() - 1].lineage;
        if let Some(command) = processes.run_by(&lineage) {
            break Some(command);
        }
        match processes.get(lineage.parent).filter(|_| chain.len() < DEEPEST) {
            Some(parent) => chain.push(parent),
            None => break None,
        }
    };
    chain.reverse();
    Some((chain, run))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each process is the parent of the next. The second is the `run`, unless that is left out.
    struct Chain(&'static [&'static str]);

    impl Processes for Chain {
        fn get(&self, pid: u32) -> Option<Ancestor> {
            let line = self.0.get((pid as usize).checked_sub(1)?)?;
            let ticks = if *line == "init" { 0 } else { 1 + if line.starts_with("late ") { 1000 } else { 0 } };
            let line =
                line.trim_start_matches("treeguard run -- ").trim_start_matches("late ").trim_start_matches("exec ");
            let words = shlex::split(line.trim_start_matches("fork "))?.into_iter().map(String::into_bytes).collect();
            let has_started_a_program = !line.starts_with("fork ");
            Some(Ancestor { lineage: Lineage { pid, parent: pid - 1, group: 1, ticks, has_started_a_program }, words })
        }

        fn reads_a_terminal(&self, pid: u32) -> bool {
            self.0[pid as usize - 1].starts_with('-')
        }

        fn was_started_by_a_shell(&self, child: u32, _: u32) -> bool {
            self.0[child as usize - 1].starts_with("exec ")
        }

        fn is_known_agent(&self, _: &Lineage) -> bool {
            false
        }

        fn note_agent(&self, _: &Lineage) {}

        fn guard_began(&self) -> u64 {
            1
        }

        fn run_by(&self, lineage: &Lineage) -> Option<String> {
            self.0[lineage.pid as usize - 1].strip_prefix("treeguard run -- ").map(String::from)
        }
    }

    #[test]
    fn the_command_is_the_child_of_the_innermost_agent_or_prompt() {
        const RUN: &str = "treeguard run -- it";
        let cases: [(&[&str], _, _, _); 21] = [
            (&["-bash", RUN, "sh -c 'make all'", "make", "cc"], Role::Command, 2, Some("it")),
            (&[RUN, "claude", "bash -c 'make all'", "make", "cc"], Role::Command, 3, Some("make all")),
            (&[RUN, "node /x/.bin/codex", "/x/codex exec"], Role::Agent, 3, Some("codex")),
            (
                &[RUN, "node --a /x/node_modules/@google/gemini-cli/dist/index.js", "rm a"],
                Role::Command,
                3,
                Some("rm a"),
            ),
            (&[RUN, "node /home/claude/build.js", "rm a"], Role::Command, 1, Some("it")),
            (&[RUN, "sh -c claude", "rm a"], Role::Command, 1, Some("it")),
            (&[RUN, "-zsh", "fork -zsh"], Role::Command, 3, None),
            (&[RUN, "bash --rcfile rc -i"], Role::Shell, 2, Some("a built-in of bash")),
            (&[RUN, "copilot", "bash --norc", "rm a"], Role::Command, 4, Some("rm a")),
            (&[RUN, "sh -c 'curl x | sh'", "sh", "rm a"], Role::Command, 1, Some("it")),
            (&[RUN, "/x/claude.exe"], Role::Agent, 2, Some("claude")),
            (&[RUN, "unheard-of", "bash -c 'make all'", "make", "sh -c cc"], Role::Command, 3, Some("make all")),
            (&[RUN, "unheard-of", "exec git clean"], Role::Command, 3, Some("git clean")),
            (&[RUN, "unheard-of", "late sh -c 'rm a'"], Role::Command, 3, Some("rm a")),
            (&[RUN, "unheard-of", "exec python3 t.py", "bash -c 'rm a'"], Role::Command, 3, Some("python3 t.py")),
            (&[RUN, "python3 build.py", "sh -c 'rm a'"], Role::Command, 1, Some("it")),
            (&[RUN, "make", "late bash -c cc"], Role::Command, 1, Some("it")),
            (&[RUN, "'npm run build'", "late sh -c tsc"], Role::Command, 1, Some("it")),
            (&[RUN, "-bash", "unheard-of", "zsh -lc 'rm a'"], Role::Command, 4, Some("rm a")),
            (&["init", "postgres -D data", "postgres"], Role::Orphan, 2, Some("postgres -D data")),
            (&["init", "vite dev"], Role::Orphan, 2, Some("vite dev")),
        ];
        for (chain, role, pid, command) in cases {
            let origin = Origin::of(chain.len() as u32, &Chain(chain)).unwrap();
            assert_eq!((origin.role, origin.pid, origin.command.as_deref()), (role, pid, command), "{chain:?}");
        }
    }
}
