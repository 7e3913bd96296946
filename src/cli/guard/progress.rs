//! What the user hears while files are inherited.

use crate::cli::output;
use crate::inherit::Reporter;
use indicatif::{ProgressBar, ProgressStyle};
use std::cell::{OnceCell, RefCell};
use std::time::{Duration, Instant};

/// Where there is no terminal for a bar, a line is printed this often.
const LINE_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Progress {
    quiet: bool,
    bar: OnceCell<ProgressBar>,
    last_line: RefCell<Option<Instant>>,
}

impl Progress {
    /// It passes over warnings.
    pub fn quiet() -> Self {
        Self { quiet: true, ..Self::default() }
    }
}

impl Reporter for Progress {
    fn notice(&self, text: &str) {
        output::note(text);
    }

    fn warn(&self, text: &str) {
        if !self.quiet {
            output::warning(text);
        }
    }

    fn wants_warnings(&self) -> bool {
        !self.quiet
    }

    fn progress(&self, done: usize, total: usize) {
        let bar = self.bar.get_or_init(|| {
            let style = ProgressStyle::with_template("treeguard: inheriting files from main {wide_bar} {percent}%");
            ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        });
        if done == total {
            bar.finish_and_clear();
        } else if !bar.is_hidden() {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        } else if self.last_line.borrow().is_none_or(|time| time.elapsed() > LINE_EVERY) {
            self.last_line.replace(Some(Instant::now()));
            output::note(format!("inheriting files from main: {}%", done * 100 / total));
        }
    }
}
