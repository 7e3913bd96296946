use crate::audit::scan::{self, Finding, Report};
use crate::cli::describe::{self, local_time};
use crate::cli::{Context, Reach, output};
use crate::error::Result;
use crate::words::count;
use serde_json::json;
use std::io::{self, Write};

/// List what has changed in the main checkout, other than by commits and merges
///
/// This finds what no guard sees: writes by Docker, a tmux server or any other program outside. Your own
/// uncommitted edits show too. It changes nothing, and exits with 1 if it lists anything.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  treeguard scan --baseline && ./run-agents; treeguard scan")]
pub struct Scan {
    /// Accept the main checkout as it is now, and compare with that from now on
    #[arg(long)]
    baseline: bool,
    /// Leave out the files that git ignores
    #[arg(long, conflicts_with = "baseline")]
    no_ignored: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[arg(long = scan::COMPLETE_FLAG, hide = true)]
    complete: bool,
}

impl Scan {
    pub fn reach(&self) -> Reach {
        if self.baseline || self.complete { Reach::Outside } else { Reach::AsksTheGuard }
    }

    pub fn run(self, context: &Context) -> Result<u8> {
        let repo = context.repo()?;
        if self.complete {
            scan::complete_baseline(&repo)?;
            return Ok(0);
        }
        let report = if self.baseline {
            Report { since: scan::replace_baseline(&repo)?, findings: Vec::new(), warnings: Vec::new() }
        } else {
            scan::scan(&repo, !self.no_ignored)?
        };
        for line in &report.warnings {
            output::warning(line);
        }
        let since = local_time(report.since);
        let found = report.findings.len();
        let text = if self.json {
            let changes: Vec<_> = report.findings.iter().map(as_json).collect();
            output::safe_json(&format!("{:#}", json!({"baseline": report.since, "changes": changes}))).into_owned()
        } else if found > 0 {
            output::columns(["CHANGE", "TIME", "PATH"], report.findings.iter().map(as_row))
        } else if self.baseline {
            output::note("recorded the main checkout as it is now");
            return Ok(0);
        } else {
            output::note(format!("the main checkout has not changed since {since}"));
            return Ok(0);
        };
        // A reader that has gone, such as `head`, must not turn a finding into a success.
        match writeln!(io::stdout(), "{text}") {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
            written => output::written(written)?,
        }
        if found > 0 && !self.json {
            let changes = count(found, "change");
            output::note(format!("{changes} since {since}; to accept what is there, run `treeguard scan --baseline`"));
        }
        Ok(u8::from(found > 0))
    }
}

fn as_row(finding: &Finding) -> [String; 3] {
    let mut path = output::safe_path(&finding.path);
    let notes: Vec<_> = finding.ignored.then_some("ignored").into_iter().chain(finding.detail.as_deref()).collect();
    if !notes.is_empty() {
        path += &format!(" ({})", output::safe(&notes.join(": ")));
    }
    [finding.change.name().into(), finding.time.map_or_else(|| "-".into(), local_time), path]
}

fn as_json(finding: &Finding) -> serde_json::Value {
    let mut object =
        json!({"change": finding.change, "ignored": finding.ignored, "time": finding.time, "detail": finding.detail});
    describe::set_path(&mut object, "path", Some(&finding.path));
    object
}
