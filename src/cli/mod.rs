//! The command line: one file for each command, with arguments in and text or JSON out.

mod agents;
mod audit;
mod context;
mod describe;
mod fleet;
mod group;
mod guard;
mod help;
mod history;
mod machine;
mod naming;
mod output;
mod patch;
mod terminal;

use crate::error::{Context as _, Error, Result};
use crate::guard::{Inside, caller, daemon, push_hooks};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use context::{Context, Reach};
use group::{CANNOT_GUARD, Group};
use std::io::Read;
use std::path::PathBuf;
use std::process::ExitCode;

/// Undoes what a coding agent's command did, and keeps parallel agents inside their git worktrees
#[derive(Debug, Parser)]
#[command(
    name = "treeguard",
    version,
    max_term_width = 100,
    after_help = "Examples:\n  treeguard setup\n  treeguard undo\n  treeguard new fix-login -- claude"
)]
struct Cli {
    /// Act as if started in DIR
    #[arg(short = 'C', value_name = "DIR", global = true)]
    dir: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    #[command(flatten)]
    Guard(guard::Command),
    #[command(flatten)]
    Fleet(fleet::Command),
    #[command(flatten)]
    History(history::Command),
    #[command(flatten)]
    Audit(audit::Command),
    #[command(flatten)]
    Agents(agents::Command),
    #[command(flatten)]
    Machine(machine::Command),
}

impl Command {
    fn group(self) -> Box<dyn Group> {
        match self {
            Self::Guard(command) => Box::new(command),
            Self::Fleet(command) => Box::new(command),
            Self::History(command) => Box::new(command),
            Self::Audit(command) => Box::new(command),
            Self::Agents(command) => Box::new(command),
            Self::Machine(command) => Box::new(command),
        }
    }
}

pub fn main() -> ExitCode {
    start_diagnostics();
    if std::env::args_os().nth(1).is_some_and(|word| word == daemon::COMMAND) {
        return daemon::main()
            .map_or_else(|cause| report(&Error::new(format!("the guard failed: {cause}")), 2), |()| ExitCode::SUCCESS);
    }
    if std::env::args_os().nth(1).is_some_and(|word| word == push_hooks::COMMAND) {
        return run_push_hook().map_or_else(|error| report(&error, 1), ExitCode::from);
    }
    let (dir, command): (_, Box<dyn Group>) = match guard::shim::Start::of_this_process() {
        Some(start) => (None, Box::new(start)),
        None => match parse() {
            Ok(cli) => (cli.dir, cli.command.group()),
            Err(usage) => return misused(&help::with_separator_tip(help::without_hidden_commands(usage))),
        },
    };
    let failure = command.failure();
    dispatch(dir, command).map_or_else(|error| report(&error, failure), ExitCode::from)
}

fn parse() -> std::result::Result<Cli, clap::Error> {
    Cli::from_arg_matches(&help::grouped(Cli::command()).try_get_matches()?)
}

fn run_push_hook() -> Result<u8> {
    let args = Vec::from_iter(std::env::args_os().skip(2));
    let mut input = Vec::new();
    let [stage, name, args @ ..] = &args[..] else { return Err(Error::new("only git runs this command")) };
    std::io::stdin().read_to_end(&mut input).context("cannot read git's list of refs")?;
    push_hooks::run(stage.as_ref(), &name.to_string_lossy(), args, &input)
}

fn dispatch(dir: Option<PathBuf>, mut command: Box<dyn Group>) -> Result<u8> {
    let context = Context::new(dir)?;
    command.find_its_worker(&context);
    let inside = Inside::of(&context.dir);
    let words = || std::env::args_os().skip(1).collect();
    match (command.reach(), inside) {
        (_, Some(inside)) if inside.is_main() && command.runs_on_the_host(&context) => inside.run_on_the_host(words()),
        (Reach::Outside, inside) if inside.is_some() || context.asked_by.is_some() => {
            Err(Error::refusal("an agent cannot do this from inside its guard")
                .hint("run the command outside, in a shell of your own"))
        }
        (Reach::AsksTheGuard, Some(inside)) => inside.ask(words(), &context.dir, caller::terminal_environment()),
        (Reach::RunsBeside, Some(inside)) => inside.ask(words(), &context.dir, std::env::vars_os().collect()),
        (Reach::Here, _) if context.asked_by.is_some() => {
            Err(Error::refusal("the guard does not run this command for a worker"))
        }
        (_, inside) => {
            if let (None, Ok(repo)) = (&inside, context.repo()) {
                crate::fleet::Fleet::new(repo, &terminal::Terminal).recover();
            }
            command.run(&Context { inside, ..context })
        }
    }
}

fn report(error: &Error, failure: u8) -> ExitCode {
    output::error(error);
    ExitCode::from(if error.refusal { 1 } else { failure })
}

fn misused(usage: &clap::Error) -> ExitCode {
    output::usage(usage);
    let words = Cli::command().ignore_errors(true).try_get_matches();
    let wraps = words.is_ok_and(|words| matches!(words.subcommand_name(), Some("run" | "shim" | "try")));
    ExitCode::from(match usage.exit_code() {
        0 => 0,
        _ if wraps => CANNOT_GUARD,
        _ => 2,
    })
}

/// `TREEGUARD_TRACE=debug` makes a guard write each request to its diagnostics file.
fn start_diagnostics() {
    let level =
        std::env::var("TREEGUARD_TRACE").ok().and_then(|level| level.parse().ok()).unwrap_or(tracing::Level::WARN);
    let _ = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .try_init();
}

#[test]
fn the_help_lists_each_command_once_and_on_one_line() {
    let program = Cli::command();
    let mut all = Vec::from_iter(program.get_subcommands().filter(|it| !it.is_hide_set()).map(|it| it.get_name()));
    let mut shown = Vec::from_iter(help::shown_commands());
    all.sort();
    shown.sort();
    assert_eq!(shown, all);
    for name in shown {
        assert!(program.find_subcommand(name).unwrap().get_about().unwrap().to_string().len() <= 85, "{name}");
    }
}
