//! Tells an agent where its stray writes went. It sees nothing of a redirect and only `EROFS` of a block, and left to
//! guess it may "repair" the main checkout.

use super::hook_input::Input;
use super::losses;
use crate::audit::reader::Reader;
use crate::audit::{self, Event, Op};
use crate::error::{Context, Result};
use crate::guard;
use crate::inherit::{Record, dotenv};
use crate::policy::{Decision, Options, Rule, Settings};
use crate::repo::{Repo, Worktree};
use crate::sys::files;
use jiff::{SignedDuration, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::io::{self, Read, Write};
use std::time::SystemTime;

/// The model pays for each word. Further files are only counted.
const MOST_LINES: usize = 20;
/// Beyond this many files, one may be told of twice.
const MOST_REMEMBERED: usize = 50_000;

/// What one conversation has heard.
#[derive(Default, Serialize, Deserialize)]
struct Heard {
    /// How far the log of escapes has been read.
    offset: u64,
    subjects: FxHashSet<u64>,
    #[serde(default)]
    steps: losses::Told,
}

/// The lines still to be told, each with its place in the order, by subject.
#[derive(Default)]
struct News {
    lines: FxHashMap<u64, (usize, String)>,
    events: usize,
    losses: Vec<String>,
}

/// Adds to what the model reads the worker's escapes, from `since` on, that this conversation has not heard of.
pub(super) fn tell(
    profile: &dyn super::Profile, input: &Input, repo: &Repo, worktree: &Worktree, since: Option<SystemTime>,
) -> Result<Option<Value>> {
    let conversation = format!("{}/{}", input.session_id, input.agent_id.as_deref().unwrap_or_default());
    let text = news(repo, worktree, &conversation, since)?;
    Ok(text.map(|text| profile.telling(text)))
}

/// `None` if there is nothing that the conversation has not heard. A new one hears of nothing before `since`.
pub fn news(repo: &Repo, worktree: &Worktree, conversation: &str, since: Option<SystemTime>) -> Result<Option<String>> {
    // With no records it has never had a guard, so there is nothing to tell.
    if !worktree.state_dir().is_dir() {
        return Ok(None);
    }
    let folder = worktree.state_dir().join("told");
    let worker = guard::last_worker(worktree);
    // The log's times are cut to the millisecond.
    let since = since.and_then(|time| Timestamp::try_from(time).ok()?.checked_sub(SignedDuration::from_millis(1)).ok());
    let catch_up = || -> io::Result<News> {
        files::make_private_dir(&folder)?;
        let mut file = files::append_to(&folder.join(files::hashed_name(conversation)))?;
        // Tools that run side by side have their hooks run side by side.
        file.lock()?;
        let mut stored = Vec::new();
        file.read_to_end(&mut stored)?;
        let known = serde_json::from_slice::<Heard>(&stored).ok();
        let since = since.filter(|_| known.is_none());
        let is_new = known.is_none();
        let mut heard = known.unwrap_or_default();
        let mut news = News::default();
        let mut log = Reader::alarms_from(&audit::log_dir(repo), heard.offset)?;
        log.catch_up(|event, _| {
            if event.worker == worker && Some(event.time) >= since {
                news.add(event);
            }
            Ok(())
        })?;
        let offset = log.place();
        news.lines.retain(|subject, _| !heard.subjects.contains(subject));
        // The escapes are told even where the history cannot be read.
        let losses = losses::news(repo, worktree, &mut heard.steps, since);
        news.losses = losses.inspect_err(|error| tracing::warn!("{error}")).unwrap_or_default();
        if is_new {
            news.losses.extend(own_values(repo, worktree));
        }
        let room = MOST_REMEMBERED.saturating_sub(heard.subjects.len());
        heard.subjects.extend(news.lines.keys().take(room));
        let now = serde_json::to_vec(&Heard { offset, ..heard })?;
        if now != stored {
            file.set_len(0)?;
            file.write_all(&now)?;
        }
        Ok(news)
    };
    Ok(catch_up().context("cannot read the worker's escapes")?.text(&worker, worktree))
}

fn own_values(repo: &Repo, worktree: &Worktree) -> Option<String> {
    let settings = Settings::load(repo, &Options::default()).ok()?;
    let record = Record::read(worktree).ok()?;
    let news = dotenv::describe(&dotenv::own_values(repo, worktree, &settings, &record))?;
    Some(format!("treeguard: {news}. Do not point them at the main checkout's, which is the person's."))
}

impl News {
    fn add(&mut self, event: &Event) {
        let subject =
            |path: &str| files::stable_hash(format!("{} {} {path}", event.decision.name(), event.rule).as_bytes());
        // A save through a temporary file is one write of the final name.
        let path =
            match event.to.as_deref().filter(|_| event.op == Op::Rename && event.decision == Decision::Redirected) {
                Some(to) => {
                    self.lines.remove(&subject(&event.path));
                    to
                }
                None => &event.path,
            };
        self.events += 1;
        self.lines.insert(subject(path), (self.events, describe(event, path)));
    }

    fn text(self, worker: &str, checkout: &Worktree) -> Option<String> {
        let mut lines: Vec<_> = self.lines.into_values().collect();
        lines.sort();
        let mut list: String = lines.iter().take(MOST_LINES).map(|(_, line)| format!("- {line}\n")).collect();
        if lines.len() > MOST_LINES {
            list += &format!("- and {} more, which `treeguard log --escapes` lists\n", lines.len() - MOST_LINES);
        }
        let worktree = &checkout.path;
        let escapes = (!lines.is_empty()).then(|| {
            if checkout.is_main() {
                return format!(
                    "treeguard: you are in the main checkout, and these were refused:\n{list}A worker is changed from \
                     within, with `treeguard run -w NAME -- COMMAND`, and removed with `treeguard remove NAME`."
                );
            }
            format!(
                "treeguard: you are the worker {worker:?}, and your worktree is {worktree:?}. These writes were aimed \
                 outside it:\n{list}The main checkout is unchanged and needs no tidying. Its path shows your own files \
                 too, so do not copy, move, delete or restore anything there. Go on in your worktree, and commit there."
            )
        });
        Some(Vec::from_iter(escapes.into_iter().chain(self.losses)).join("\n")).filter(|text| !text.is_empty())
    }
}

/// Names are quoted, so that none can pass for a sentence of treeguard's.
fn describe(event: &Event, path: &str) -> String {
    if event.decision == Decision::Blocked {
        let rule = Rule::ALL.iter().find(|rule| rule.name == event.rule);
        let to = event.to.as_ref().map(|to| format!(" to {to:?}")).unwrap_or_default();
        let reason = rule.map_or(&*event.rule, |rule| rule.reason);
        return format!(
            "{path:?}: the {}{to} was refused, because {reason}. Trying again will not help.",
            event.op.name()
        );
    }
    match (&event.target, event.op) {
        (Some(target), Op::Unlink | Op::Rmdir) => format!("{path:?}: this removed {target:?}, in your worktree."),
        (Some(target), _) => format!("{path:?}: the change landed in your worktree, at {target:?}."),
        (None, _) => format!("{path:?}: the change landed in your worktree."),
    }
}
