//! `treeguard log`.

mod format;
mod lines;
mod summary;
mod table;

use crate::audit::checkouts::Checkouts;
use crate::audit::filter::{Filter, PathFilter};
use crate::audit::fold::{Escapes, GRACE};
use crate::audit::reader::{Reader, Skipped};
use crate::audit::{self, Event, moment};
use crate::cli::describe;
use crate::cli::terminal::Terminal;
use crate::cli::{Context, output};
use crate::error::{Context as _, Error, Result};
use crate::fleet::Fleet;
use crate::guard;
use crate::policy::Decision;
use crate::repo::Repo;
use crate::words::{count, quoted};
use format::Format;
use jiff::Timestamp;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

const FOLLOW_EVERY: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

/// Show who wrote what, and where it landed
///
/// Events come oldest first. The table shows a temporary file and its rename as one write, and all the removals
/// among one step's escapes as one row.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  treeguard log src/app.py                     who touched this file
  treeguard log --escapes --since 2h --follow
  treeguard log --alarms --exit-code           fail a CI job on any escape that is not routine")]
pub struct Log {
    /// Only this file or folder. A relative path means that path in every checkout
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// As PATH, with the wildcards *, ?, [ab] and {a,b}; a * also matches slashes
    #[arg(long = "path", value_name = "PATTERN")]
    patterns: Vec<PathBuf>,
    /// Only this worker's events; may be repeated
    #[arg(long = "worker", short, value_name = "NAME")]
    workers: Vec<String>,
    /// Only writes that were redirected or blocked
    #[arg(long)]
    escapes: bool,
    /// Only escapes that are not routine
    #[arg(long)]
    alarms: bool,
    /// Only these decisions
    #[arg(long = "decision", value_name = "DECISION", value_delimiter = ',')]
    decisions: Vec<Decision>,
    /// From this time on: 2h, 3d, "10 minutes ago", today, 9:30, 2026-01-16, 2026-01-16T15:52:30Z
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    since: Option<Timestamp>,
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    until: Option<Timestamp>,
    /// Keep printing events as they happen
    #[arg(long, short)]
    follow: bool,
    /// Count each worker's events instead
    #[arg(long, conflicts_with_all = ["follow", "export"])]
    summary: bool,
    /// Exit with 1 if a selected event is an escape that is not routine; --follow then ends at the first
    #[arg(long)]
    exit_code: bool,
    /// Print each event as it is stored, one JSON object to a line
    #[arg(long)]
    json: bool,
    /// As --json, with the host and the repository in each event, for a log collector
    #[arg(long)]
    export: bool,
}

#[derive(Default)]
struct Seen {
    events: u64,
    selected: u64,
    alarms: Escapes,
    /// Of the workers that were asked for.
    absent_workers: Vec<String>,
    /// Why nothing more is printed.
    write_error: Option<io::Error>,
}

impl Log {
    pub fn run(mut self, context: &Context) -> Result<u8> {
        let repo = context.repo()?;
        // A name may also be the ID of a worker that has gone.
        let fleet = Fleet::new(repo.clone(), &Terminal);
        let find = |name: &String| fleet.find(name, &context.dir).ok().map(|worker| worker.name);
        self.workers.extend(Vec::from_iter(self.workers.iter().filter_map(find)));
        let filter = self.filter(context, &Checkouts::of(&repo))?;
        let (seen, skipped) = self.print(&repo, &filter)?;
        match seen.write_error {
            // `log --exit-code | head` must still fail.
            Some(error) if !(self.exit_code && error.kind() == ErrorKind::BrokenPipe) => output::written(Err(error))?,
            _ => {}
        }
        let current: Vec<_> = repo.worktrees()?.iter().map(guard::last_worker).collect();
        let is_current = |name: &String| current.contains(name) || find(name).is_some();
        for worker in seen.absent_workers.iter().filter(|worker| !self.alarms && !is_current(worker)) {
            output::warning(format!("the log knows no worker {worker}; `treeguard log --summary` lists them"));
        }
        if seen.selected == 0 && !self.json && !self.export {
            output::note(if seen.events == 0 && !self.alarms { "the log is empty" } else { "no event matches" });
        }
        for word in self.paths.iter().filter(|_| seen.selected == 0).filter_map(|path| path.to_str()) {
            if current.iter().any(|name| name == word) {
                output::note(format!("{0} was taken for a path; for the worker, write `-w {0}`", quoted(word)));
            }
        }
        if self.exit_code && seen.alarms.count() > 0 {
            return Err(Error::refusal(format!("found {}", count(seen.alarms.count(), "escape"))));
        }
        if self.exit_code && skipped.latest_alarm.is_some_and(|time| self.since.is_none_or(|since| time >= since)) {
            return Err(Error::new("a line that cannot be read may be an escape").hint(format!(
                "look at escapes.jsonl in {}, or pass a later --since",
                audit::log_dir(&repo).display()
            )));
        }
        Ok(0)
    }

    fn filter(&self, context: &Context, checkouts: &Checkouts) -> Result<Filter> {
        if self.since.zip(self.until).is_some_and(|(since, until)| since > until) {
            return Err(
                Error::new("--since is later than --until").hint("for a span in the past: --since 2h --until 1h")
            );
        }
        if let Some(since) = self.since.filter(|&since| since > Timestamp::now() && !self.follow) {
            return Err(Error::new(format!(
                "--since {} has not come yet, so no event could match",
                describe::local_time(since)
            ))
            .hint(
                "a time of day alone is today's; for an earlier day write \"yesterday 9:30\", or a span such as 2h",
            ));
        }
        let literal = self
            .paths
            .iter()
            .map(|path| Ok(PathFilter { path: as_meant(checkouts, path, &context.path(path)), pattern: None }));
        let patterns = self.patterns.iter().map(|path| pattern_filter(context, checkouts, path));
        Ok(Filter {
            workers: self.workers.clone(),
            decisions: self.decisions.clone(),
            escapes_only: self.escapes,
            alarms_only: self.alarms,
            since: self.since,
            until: self.until,
            paths: literal.chain(patterns).collect::<Result<_>>()?,
        })
    }

    fn format(&self, repo: &Repo) -> Box<dyn Format> {
        match self {
            Self { summary: true, json, .. } => Box::new(summary::Counts::new(*json)),
            Self { export: true, .. } => Box::new(lines::Lines::exported_from(repo)),
            Self { json: true, .. } => Box::new(lines::Lines::as_stored()),
            _ => Box::new(table::Table::new()),
        }
    }

    fn print(&self, repo: &Repo, filter: &Filter) -> Result<(Seen, Skipped)> {
        let dir = audit::log_dir(repo);
        let mut format = self.format(repo);
        let mut reader = if self.alarms { Reader::alarms(&dir) } else { Reader::all(&dir) };
        let mut seen = Seen { absent_workers: self.workers.clone(), ..Seen::default() };
        loop {
            let cutoff = Timestamp::now() - GRACE;
            let last = !self.follow
                || self.until.is_some_and(|until| until < cutoff)
                || (self.exit_code && seen.alarms.count() > 0)
                || seen.write_error.is_some();
            let mut checkouts = None;
            let before = reader.skipped;
            let visit = |event: &Event, line: &str| {
                let checkouts = checkouts.get_or_insert_with(|| Checkouts::of(repo));
                let selected = filter.matches(event, checkouts);
                seen.count(event, selected);
                seen.write(|| format.event(event, line, selected, checkouts));
                if seen.write_error.is_some() && !self.exit_code { Err(ErrorKind::Other.into()) } else { Ok(()) }
            };
            let read = if last { reader.finish(visit) } else { reader.catch_up(visit) };
            if seen.write_error.is_some() && !self.exit_code {
                return Ok((seen, reader.skipped));
            }
            read.context(format_args!("cannot read the log in {}", dir.display()))?;
            seen.write(|| format.flush(if last { Timestamp::MAX } else { cutoff }));
            warn_of(before, reader.skipped);
            if last {
                return Ok((seen, reader.skipped));
            }
            if !dir.parent().and_then(Path::parent).is_some_and(Path::exists) {
                return Err(Error::new("the repository has gone"));
            }
            seen.write(pause);
        }
    }
}

impl Seen {
    fn count(&mut self, event: &Event, selected: bool) {
        self.events += 1;
        self.selected += u64::from(selected);
        if selected && event.raises_alarm() {
            self.alarms.add(event);
        }
        self.absent_workers.retain(|worker| *worker != event.worker);
    }

    fn write(&mut self, write: impl FnOnce() -> io::Result<()>) {
        if self.write_error.is_none() {
            self.write_error = write().err();
        }
    }
}

/// A path that was typed as a relative one stands for its like in every checkout.
fn as_meant(checkouts: &Checkouts, typed: &Path, whole: &Path) -> PathBuf {
    checkouts.locate(whole).filter(|_| typed.is_relative()).map_or(whole, |(_, rel)| rel).to_owned()
}

fn pattern_filter(context: &Context, checkouts: &Checkouts, typed: &Path) -> Result<PathFilter> {
    let path = as_meant(checkouts, typed, &context.path(typed));
    // Only what was typed is a pattern, and not the name of the working directory.
    let here = as_meant(checkouts, typed, &context.dir);
    let fixed = path.ancestors().find(|above| here.starts_with(above)).unwrap_or(Path::new("")).to_string_lossy();
    let pattern = globset::escape(&fixed) + path.to_string_lossy().strip_prefix(&*fixed).unwrap_or_default();
    let pattern = globset::Glob::new(&pattern).map_err(|cause| {
        Error::new(format!("{} is no valid pattern: {}", typed.display(), cause.kind()))
            .hint("for a name with a wildcard in it, leave out --path")
    })?;
    Ok(PathFilter { path, pattern: Some(pattern.compile_matcher()) })
}

fn warn_of(before: Skipped, now: Skipped) {
    if now.damaged > before.damaged {
        output::warning(format!("skipped {} of the log", count(now.damaged - before.damaged, "damaged line")));
    }
    if now.newer > before.newer {
        let events = count(now.newer - before.newer, "event");
        output::warning(format!("skipped {events} that a later release of treeguard wrote; upgrade to read them"));
    }
}

/// Fails as soon as the reader has gone, though there is nothing to write.
fn pause() -> io::Result<()> {
    let stdout = io::stdout();
    match poll(&mut [PollFd::new(&stdout, PollFlags::empty())], Some(&FOLLOW_EVERY)) {
        Ok(1..) => Err(ErrorKind::BrokenPipe.into()),
        _ => Ok(()),
    }
}
