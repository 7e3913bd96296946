//! Which command a process belongs to.
//!
//! A command is a child of an agent or of an interactive shell, and the innermost such child counts. With neither above
//! a process, its command is the `treeguard run` that it descends from. With none of that either, its command has
//! returned and left it behind.

use super::wording::{command_line, has_option, is_shell, program};
use crate::sys::files;
use crate::sys::process::{self, Lineage};
use jiff::Timestamp;

const AGENTS: &str = "claude claude-code codex gemini gemini-cli opencode opencode-ai copilot cline kilo kilocode aider amp \
    cursor-agent goose qwen crush pi-coding-agent";
const INTERPRETERS: [&str; 5] = ["node", "nodejs", "bun", "deno", "python"];
const DEEPEST: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    /// It lasts until its process ends.
    Command,
    /// An agent that writes by itself.
    Agent,
    /// An interactive shell that does, as with `echo >file`.
    Shell,
    Orphan,
}

#[derive(Debug, Clone, PartialEq, Eq)]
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

    fn agent(&self) -> Option<&str> {
        let (first, rest) = self.words.split_first().filter(|_| self.lineage.has_started_a_program)?;
        let is_interpreter = is_shell(first) || INTERPRETERS.iter().any(|name| program(first).starts_with(name));
        if !is_interpreter {
            return Some(program(first)).filter(|name| is_agents_name(name));
        }
        let script = files::path(rest.iter().take_while(|it| !has_option(it, b'c')).find(|it| !it.starts_with(b"-"))?);
        // A package's entry is often `NAME/cli.js`. A project's own folder may have any name.
        let packages = script.iter().skip_while(|name| *name != "node_modules").skip(1).take(2);
        script
            .file_stem()
            .into_iter()
            .chain(packages)
            .filter_map(|name| name.to_str())
            .find(|name| is_agents_name(name))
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
    AGENTS.split(' ').any(|agent| agent == name)
}

impl Origin {
    /// `None` if the process has gone.
    pub fn of(pid: u32, processes: &impl Processes) -> Option<Self> {
        let writer = processes.get(pid)?;
        let (mut this, mut child) = (writer.clone(), None::<Ancestor>);
        for _ in 0..DEEPEST {
            let parent = processes.get(this.lineage.parent);
            let agent_above = parent.as_ref().filter(|parent| parent.agent().is_some()).map(|it| it.lineage.started());
            let is_interactive = this.awaits_commands()
                && (agent_above.is_some()
                    || this.words.iter().any(|word| has_option(word, b'i'))
                    || processes.reads_a_terminal(this.lineage.pid));
            if let Some(name) = this.agent() {
                let own = Self::of_itself(Role::Agent, &this, format!("{name}'s file tools"));
                return Some(Self { agent_since: Some(this.lineage.started()), ..child.map_or(own, Self::of_command) });
            }
            if is_interactive {
                let own = Self::of_itself(Role::Shell, &this, format!("a built-in of {}", program(&this.words[0])));
                let in_job = |child: Ancestor| {
                    let has_own_group = child.lineage.group != this.lineage.group;
                    Self {
                        job: if has_own_group { child.lineage.group } else { child.lineage.pid },
                        ..Self::of_command(child)
                    }
                };
                return Some(Self { agent_since: agent_above, ..child.map_or(own, in_job) });
            }
            if let Some(command) = processes.run_by(&this.lineage) {
                return Some(Self { agent_since: agent_above, ..Self::of_itself(Role::Command, &this, command) });
            }
            let Some(parent) = parent else { break };
            child = Some(std::mem::replace(&mut this, parent));
        }
        Some(Self { job: writer.lineage.group, ..Self::of_itself(Role::Orphan, &writer, command_line(&writer.words)) })
    }

    fn of_itself(role: Role, process: &Ancestor, command: String) -> Self {
        Self { role, pid: process.lineage.pid, job: process.lineage.pid, command: Some(command), agent_since: None }
    }

    fn of_command(top: Ancestor) -> Self {
        Self { command: top.command(), ..Self::of_itself(Role::Command, &top, String::new()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each process is the parent of the next. The second is the `run`, unless that is left out.
    struct Chain(&'static [&'static str]);

    impl Processes for Chain {
        fn get(&self, pid: u32) -> Option<Ancestor> {
            let line = self.0.get((pid as usize).checked_sub(1)?)?;
            let words = shlex::split(line.trim_start_matches("fork "))?.into_iter().map(String::into_bytes).collect();
            let has_started_a_program = !line.starts_with("fork ");
            Some(Ancestor {
                lineage: Lineage { pid, parent: pid - 1, group: 1, ticks: 0, has_started_a_program },
                words,
            })
        }

        fn reads_a_terminal(&self, pid: u32) -> bool {
            self.0[pid as usize - 1].starts_with('-')
        }

        fn run_by(&self, lineage: &Lineage) -> Option<String> {
            self.0[lineage.pid as usize - 1].strip_prefix("treeguard run -- ").map(String::from)
        }
    }

    #[test]
    fn the_command_is_the_child_of_the_innermost_agent_or_prompt() {
        const RUN: &str = "treeguard run -- it";
        let cases: [(&[&str], _, _, _); 11] = [
            (&["-bash", RUN, "sh -c 'make all'", "make", "cc"], Role::Command, 2, Some("it")),
            (&[RUN, "claude", "bash -c 'make all'", "make", "cc"], Role::Command, 3, Some("make all")),
            (&[RUN, "node /x/.bin/codex", "/x/codex exec"], Role::Agent, 3, Some("codex's file tools")),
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
            (&["init", "vite dev"], Role::Orphan, 2, Some("vite dev")),
        ];
        for (chain, role, pid, command) in cases {
            let origin = Origin::of(chain.len() as u32, &Chain(chain)).unwrap();
            assert_eq!((origin.role, origin.pid, origin.command.as_deref()), (role, pid, command), "{chain:?}");
        }
    }
}
