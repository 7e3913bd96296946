use super::wording;
use crate::audit::moment;
use crate::cli::describe::local_time;
use crate::cli::naming::Who;
use crate::cli::{Context, output, patch};
use crate::error::Result;
use crate::fleet::Fleet;
use crate::fleet::history::{HistoryReader, StepReport};
use crate::history::query::patch::Form;
use crate::history::query::{ContentFinder, unfolded};
use crate::history::{Effect, Kind, Step};
use jiff::Timestamp;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use unicode_width::UnicodeWidthStr;

const COMMAND_WIDTH: usize = 44;
const PROMPT_WIDTH: usize = 100;

/// List the steps: each command, and the files that it added, changed and removed
///
/// A step is one command with all that it started, or one use of the agent's own file tools. The oldest comes first.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  treeguard history fix-login --since 1h
  treeguard history --patch -- src/app.py      which command changed this file, and how")]
pub struct History {
    #[command(flatten)]
    who: Who,
    /// Only the steps that began from this time on: 2h, "10 minutes ago", today, 9:30
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    since: Option<Timestamp>,
    /// Show each step's patch too
    #[arg(long, short, conflicts_with = "json")]
    patch: bool,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    /// Only the steps that changed these files or folders
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl History {
    pub fn run(self, fleet: &Fleet, context: &Context) -> Result<u8> {
        let worker = context.worker_even_if_removed(fleet, self.who.name())?;
        let reader = HistoryReader::open(fleet, &worker)?;
        let paths = context.paths_in(fleet, &worker, &self.paths)?;
        let steps = reader.steps_since(self.since)?;
        let rows = reader.rows(&steps, self.since, &paths);
        if self.json {
            output::json_rows(rows.iter().map(|(_, row)| row))?;
            return Ok(0);
        }
        if rows.is_empty() {
            output::note(if steps.is_empty() && self.since.is_none() {
                "no step is on record"
            } else {
                "no step matches"
            });
            return Ok(0);
        }
        let finder = self.patch.then(|| ContentFinder::new(reader.history(), &steps));
        let mut table = Table::new(&rows);
        for (step, row) in &rows {
            output::written(table.print(step, row))?;
            if let Some(finder) = &finder {
                output::written(table.out.flush())?;
                patch::show(&reader.patch(finder, &[&unfolded(step)], &paths, Form::Text)?.text)?;
            }
        }
        output::written(table.out.flush())?;
        Ok(0)
    }
}

/// It is printed row by row, since a history may have a hundred thousand.
struct Table<'a> {
    out: BufWriter<io::Stdout>,
    /// Of the number and of the command.
    widths: [usize; 2],
    /// The step of the last row.
    above: Option<&'a Step>,
}

impl<'a> Table<'a> {
    fn new(rows: &[(&Step, StepReport)]) -> Self {
        let number = rows.last().map_or(0, |(step, _)| step.number.to_string().len());
        let command = rows.iter().map(|(step, _)| step.command.len().min(COMMAND_WIDTH)).max().unwrap_or(0);
        Self {
            out: BufWriter::new(io::stdout()),
            widths: [number.max("STEP".len()), command.max("COMMAND".len())],
            above: None,
        }
    }

    fn print(&mut self, step: &'a Step, row: &StepReport) -> io::Result<()> {
        let time = local_time(row.time);
        if self.above.is_none() {
            self.line(["STEP", &format!("{:1$}", "TIME", time.len()), "COMMAND", "CHANGES"])?;
        }
        let prompt_above = self.above.and_then(|above| above.prompt.as_ref());
        if let Some(prompt) = step.prompt.as_ref().filter(|prompt| Some(*prompt) != prompt_above) {
            writeln!(self.out, "> {}", wording::command(&prompt.text, PROMPT_WIDTH))?;
        }
        self.above = self.above.filter(|_| step.prompt.is_none()).or(Some(step));
        let mut parts =
            wording::changes(&row.changes, [Effect::Added, Effect::Changed, Effect::Removed].map(Effect::name));
        parts.extend((!row.not_kept.is_empty()).then(|| format!("not kept: {}", wording::names(row.not_kept.iter()))));
        let mut changes = if parts.is_empty() { "nothing".to_owned() } else { parts.join("; ") };
        let remarks = [
            (row.kind == Kind::Background, " (in the background)"),
            (row.running, " (still running)"),
            (row.kind == Kind::Aborted, " (rolled back)"),
            (row.interrupted && row.kind != Kind::Aborted, " (its guard was killed)"),
        ];
        changes.extend(remarks.iter().filter(|(applies, _)| *applies).map(|(_, remark)| *remark));
        self.line([&row.step.to_string(), &time, &wording::command(&row.command, COMMAND_WIDTH), &changes])
    }

    fn line(&mut self, [number, time, command, changes]: [&str; 4]) -> io::Result<()> {
        let [number_width, _] = self.widths;
        let padding = self.widths[1].saturating_sub(command.width());
        writeln!(self.out, "{number:number_width$}  {time}  {command}{:padding$}  {changes}", "")
    }
}
