//! The net under the table of tools: processes inside a guard that listen on a socket.

use super::stranded;
use crate::history::record::{command_line, is_agents_name};
use crate::repo::Worktree;
use crate::sys::process::{self, Lineage, Process};
use crate::sys::sockets;
use serde::Serialize;
use std::fmt;

const LONGEST_SHOWN: usize = 60;

#[derive(Debug, Serialize)]
pub struct Server {
    pub pid: u32,
    pub command: String,
}

/// An agent at its terminal is none, though some listen for their editor.
pub fn of(worktree: &Worktree) -> Vec<Server> {
    let name = |pid| Process::of_thread(pid).and_then(|process| process.name());
    let is_the_agent = |pid| process::reads_a_terminal(pid) && name(pid).is_some_and(|name| is_agents_name(&name));
    let server = |pid| {
        let words = process::arguments(pid);
        Server {
            pid,
            command: command_line(&Vec::from_iter(words.iter().map(Vec::as_slice).filter(|it| !it.is_empty()))),
        }
    };
    stranded::all(worktree).into_iter().filter(|&pid| sockets::listens(pid) && !is_the_agent(pid)).map(server).collect()
}

/// Those that started after this process did.
pub fn newer_than_this_process(worktree: &Worktree) -> Vec<Server> {
    let started = |pid| Lineage::of(pid).map(|it| (it.ticks, pid));
    let mut servers = of(worktree);
    servers.retain(|server| started(server.pid) > started(std::process::id()));
    servers
}

impl fmt::Display for Server {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        let start = &self.command[..self.command.floor_char_boundary(LONGEST_SHOWN)];
        write!(to, "`{start}{}` (pid {})", if start.len() < self.command.len() { "…" } else { "" }, self.pid)
    }
}
