use crate::audit::moment;
use crate::cli::naming::Who;
use crate::cli::{Context, output, patch};
use crate::error::{Error, Result};
use crate::fleet::diff::{Against, ChangedFile, Differ};
use crate::fleet::history::HistoryReader;
use crate::fleet::{Fleet, Worker};
use crate::history::query::patch::Form;
use crate::history::query::{Chosen, ContentFinder, Selection};
use jiff::Timestamp;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

/// Show a worker's work, committed or not, or what some steps changed
///
/// Into a pipe or a file, it writes a patch that `git apply` takes. For steps, a binary file is one line unless
/// --binary is given.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  treeguard diff fix-login --stat\n  treeguard diff --step 12 -- src")]
pub struct Diff {
    #[command(flatten)]
    who: Who,
    /// Only count the changed lines of each file
    #[arg(long, conflicts_with = "json")]
    stat: bool,
    /// Leave out the commits that the base's upstream has, as a pull request would
    #[arg(long, group = "against")]
    upstream: bool,
    /// Show what this step changed, by its number in `history`
    #[arg(long, value_name = "N", group = "against")]
    step: Option<u64>,
    /// Show what the steps from this time on changed: 10m, "2 hours ago", 9:30
    #[arg(long, value_name = "TIME", value_parser = moment::parse, group = "against")]
    since: Option<Timestamp>,
    /// Show the agent's work on your last prompt; this needs `setup`
    #[arg(long, group = "against")]
    turn: bool,
    /// Include the content of binary files, as `git apply` needs it
    #[arg(long, conflicts_with = "stat")]
    binary: bool,
    /// Print the files and the patch as JSON
    #[arg(long)]
    json: bool,
    /// Only these files or folders
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl Diff {
    pub fn run(self, fleet: &Fleet, context: &Context) -> Result<u8> {
        let worker = &context.worker_even_if_removed(fleet, self.who.name())?;
        let paths = context.paths_in(fleet, worker, &self.paths)?;
        let selection = Selection::by(self.step, None, self.since, self.turn)?;
        // All of a worker's work is what people pipe into `git apply`.
        let is_to_apply = selection == Selection::Last && !self.json && !io::stdout().is_terminal();
        let form = if self.stat {
            Form::Stat
        } else if self.binary || is_to_apply {
            Form::Binary
        } else {
            Form::Text
        };
        match selection {
            Selection::Last if worker.worktree.is_main() => {
                return Err(Error::new("the main checkout has no base to compare it with")
                    .hint("name a worker, or add --step, --turn or --since; `git diff` shows what is uncommitted"));
            }
            Selection::Last => self.against_base(Differ::new(fleet).only(paths), worker, form)?,
            steps => self.of_steps(&HistoryReader::open(fleet, worker)?, (worker, steps), &paths, form)?,
        }
        Ok(0)
    }

    fn against_base(&self, differ: Differ, worker: &Worker, form: Form) -> Result<()> {
        let differ = differ.against(if self.upstream { Against::Upstream } else { Against::Base });
        let option = match form {
            _ if self.json => return output::json(&differ.diff(worker)?),
            Form::Stat => "--stat",
            Form::Text => "--patch",
            Form::Binary => "--binary",
        };
        patch::show(&differ.patch(worker, &[option])?)
    }

    fn of_steps(
        &self, reader: &HistoryReader, (worker, selection): (&Worker, Selection), paths: &[PathBuf], form: Form,
    ) -> Result<()> {
        let chosen = match reader.choose(selection, paths, None, &[]) {
            Err(error) if error.refusal && matches!(selection, Selection::Since(_)) => Chosen::default(),
            chosen => chosen?,
        };
        let steps = chosen.steps();
        let patch = reader.patch(&ContentFinder::new(reader.history(), &chosen.all), &steps, paths, form)?;
        if !self.json {
            return patch::show(&patch.text);
        }
        let file = |(path, lines): (PathBuf, Option<(u64, u64)>)| {
            let (added, deleted) = lines.unzip();
            ChangedFile { path, added, deleted }
        };
        output::json(&serde_json::json!({
            "worker": worker.name,
            "steps": Vec::from_iter(steps.iter().map(|step| step.number)),
            "files": Vec::from_iter(patch.files.into_iter().map(file)),
            "patch": String::from_utf8_lossy(&patch.text),
        }))
    }
}
