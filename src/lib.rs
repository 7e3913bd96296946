//! treeguard keeps each coding agent inside its git worktree. The program's commands are its interface;
//! the library offers [`main`] alone.
#![warn(missing_docs)]

mod agents;
mod audit;
mod cli;
mod concurrency;
mod error;
mod fleet;
mod guard;
mod history;
mod inherit;
mod interrupt;
mod policy;
mod repo;
mod sys;
mod tools;
mod upgrade;
mod view;
mod words;

/// Runs the `treeguard` program with this process's arguments. Call it before starting any thread.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
