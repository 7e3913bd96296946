use super::in_main::{self, Admission};
use super::options::Flags;
use super::run::{Run, not_started};
use crate::agents;
use crate::audit::scan;
use crate::cli::{Context, Group, Reach, output};
use crate::error::{Context as _, Result};
use crate::guard::{self, shim};
use crate::policy::Options;
use crate::repo::Place;
use crate::sys::files;
use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

/// Run an orchestrator unchanged, and guard each agent that it starts
///
/// A folder of shims goes to the front of PATH. Each start of PROGRAM in a linked worktree then runs as under
/// `treeguard run --quiet`; in the main checkout too, unless `in_main` says otherwise; elsewhere, and inside a guard, it
/// runs as before. A start by full path is not guarded.
#[derive(Debug, clap::Args)]
#[command(
    override_usage = "treeguard shim [OPTIONS] <PROGRAM>... -- <COMMAND>...\n       treeguard shim [OPTIONS] --shell <PROGRAM>...",
    after_help = "Example:\n  treeguard shim claude -- ll-parallel --workers 4\n  eval \"$(treeguard shim --shell claude codex)\""
)]
pub struct Shim {
    #[command(flatten)]
    flags: Flags,
    /// Print a line for the start-up file of bash, zsh or fish to evaluate
    #[arg(long)]
    shell: bool,
    /// The agents, by the names that are looked up on PATH
    #[arg(required = true, value_name = "PROGRAM")]
    programs: Vec<OsString>,
    /// The orchestrator and its arguments
    #[arg(last = true, required_unless_present = "shell", conflicts_with = "shell", value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Shim {
    pub fn run(self, context: &Context) -> Result<u8> {
        let folder = shim::install(&self.programs, &self.flags.request(context)?.options)?;
        for program in self.programs.iter().filter(|program| !shim::is_installed(program)) {
            output::warning(format!(
                "{} is not on PATH; if its folder is later put in front of the shims, it runs unguarded",
                program.display()
            ));
        }
        let Some((program, args)) = self.command.split_first() else {
            let folder = shlex::bytes::try_quote(files::bytes(&folder)).context("cannot quote the shims' folder")?;
            output::written(io::stdout().write_all(&[b"export PATH=", &*folder, b":\"$PATH\"\n"].concat()))?;
            return Ok(0);
        };
        if context.inside.is_none()
            && let Ok(repo) = context.repo()
            && let Err(error) = scan::record_baseline(&repo)
        {
            output::warning(error.to_string());
        }
        let mut search_path = folder.into_os_string();
        search_path.push(":");
        search_path.push(env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into()));
        let mut command = Command::new(program);
        command.args(args).env("PATH", search_path);
        super::run::run_here(context, &mut command)
    }
}

/// One start of a shim, which runs `treeguard SHIM ARGUMENT…`.
pub struct Start {
    shim: Result<shim::Shim>,
    args: Vec<OsString>,
}

impl Start {
    pub fn of_this_process() -> Option<Self> {
        let mut args = env::args_os().skip(1);
        Some(Self { shim: shim::Shim::at(args.next()?.as_ref())?, args: args.collect() })
    }
}

impl Group for Start {
    fn reach(&self) -> Reach {
        Reach::Here
    }

    fn runs_on_the_host(&self, context: &Context) -> bool {
        context.is_in_a_worktree()
    }

    fn failure(&self) -> u8 {
        super::CANNOT_GUARD
    }

    fn run(self: Box<Self>, context: &Context) -> Result<u8> {
        let shim = self.shim?;
        let program = shim.program();
        if env::var_os(shim::PROBE).is_some() {
            output::line(shim::PROBE)?;
            return Ok(0);
        }
        let Some(real) = shim.real()? else {
            return Ok(not_started(&program, &io::Error::new(io::ErrorKind::NotFound, "only its shim is on PATH")));
        };
        let mut command = Command::new(&real.path);
        command.arg0(&program).args(&self.args).env(shim::TRAIL, real.trail);
        if let Some(inside) = &context.inside {
            inside.must_suit(&context.dir, &Options::default())?;
        }
        let place = context.inside.is_none().then(|| Place::find(&context.dir)).transpose()?.flatten();
        let admission = match place {
            Some(Place { repo, worktree: None }) => in_main::admit(&repo, context, &program, &self.args)?,
            Some(_) => Admission::Worker(context.dir.clone()),
            None => Admission::Unguarded,
        };
        let (dir, flags) = match admission {
            Admission::Unguarded => return Ok(not_started(&program, &guard::exec(&mut command))),
            Admission::Main => (context.dir.clone(), Flags::default()),
            Admission::Worker(dir) => (dir, shim.options.into()),
        };
        let words = Vec::from_iter([real.path.into()].into_iter().chain(self.args));
        if let Some(line) = io::stderr().is_terminal().then(|| agents::crossing(&dir, &words)).flatten() {
            output::warning(line);
        }
        let context = &Context { dir, ..context.clone() };
        Run { flags, here: true, quiet: true, command: words, ..Run::default() }.start(context, command)
    }
}
