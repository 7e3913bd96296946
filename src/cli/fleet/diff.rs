use crate::cli::{Context, output};
use crate::error::Result;
use crate::fleet::Fleet;
use crate::fleet::diff::{Against, Differ};
use anstyle::{AnsiColor, Style};
use std::io::{self, IsTerminal, Write};

/// Show all of a worker's work against its base, uncommitted and new files included
///
/// Into a pipe or a file, it writes a patch that `git apply` takes.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  treeguard diff fix-login --stat")]
pub struct Diff {
    /// The worker: its name, its branch or its path
    name: String,
    /// Only count the changed lines of each file
    #[arg(long, conflicts_with = "json")]
    stat: bool,
    /// Leave out the commits that the base's upstream has, as a pull request would
    #[arg(long)]
    upstream: bool,
    /// Print the files and the patch as JSON
    #[arg(long)]
    json: bool,
}

impl Diff {
    pub fn run(self, fleet: &Fleet, context: &Context) -> Result<u8> {
        let worker = &fleet.find(&self.name, &context.dir)?;
        let differ = Differ::new(fleet).against(if self.upstream { Against::Upstream } else { Against::Base });
        if self.json {
            output::json(&differ.diff(worker)?)?;
        } else if !io::stdout().is_terminal() {
            let patch = differ.patch(worker, &[if self.stat { "--stat" } else { "--binary" }])?;
            output::written(io::stdout().write_all(&patch))?;
        } else {
            let patch = differ.patch(worker, &[if self.stat { "--stat" } else { "--patch" }])?;
            String::from_utf8_lossy(&patch).split_terminator('\n').try_for_each(show)?;
        }
        Ok(0)
    }
}

fn show(line: &str) -> Result<()> {
    let style = match line.as_bytes() {
        [b'd', b'i', b'f', b'f', b' ', ..] => Style::new().bold(),
        [b'@', ..] => AnsiColor::Cyan.on_default(),
        [b'+', ..] => AnsiColor::Green.on_default(),
        [b'-', ..] => AnsiColor::Red.on_default(),
        _ => Style::new(),
    };
    let text: Vec<_> = line.split('\t').map(output::safe).collect();
    output::line(format_args!("{style}{}{style:#}", text.join("\t")))
}
