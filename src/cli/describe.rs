//! The words for an event, its paths, and a worker. All are safe to print.

use crate::audit::checkouts::Checkouts;
use crate::audit::{Event, Op, Pushed};
use crate::cli::output;
use crate::fleet::status::Status;
use crate::policy::Decision;
use anstyle::AnsiColor;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use std::path::Path;
use std::sync::LazyLock;

static ZONE: LazyLock<TimeZone> = LazyLock::new(TimeZone::system);

/// Appends what was asked for, and where it landed or why it did not: `main:notes.md -> w1:notes.md`.
pub fn paths(event: &Event, checkouts: &Checkouts, text: &mut String) {
    match &event.push {
        Some(push) => pushed(event, push, text),
        None => path(&event.exact_path(), checkouts, text),
    }
    if let Some(to) = event.exact_to() {
        text.push_str(" to ");
        path(&to, checkouts, text);
    }
    if let Some(target) = event.exact_target().filter(|_| event.decision == Decision::Redirected) {
        text.push_str(" -> ");
        path(&target, checkouts, text);
    }
    if event.folded > 1 {
        let what = if event.op == Op::Unlink { "files and folders" } else { "changes" };
        text.push_str(&format!(" ({} {what})", event.folded));
    }
    if event.decision == Decision::Blocked {
        text.extend([" (", &output::safe(&event.rule), ")"]);
    }
    if event.decision.is_escape() && event.routine {
        text.push_str(" (routine)");
    }
}

/// `origin main 1a2b3c4..5d6e7f8`.
fn pushed(event: &Event, push: &Pushed, text: &mut String) {
    let name = event.path.rsplit_once("/refs/").map_or(&*event.path, |(_, name)| name);
    let short = |id: &Option<String>| id.as_deref().unwrap_or("(none)").chars().take(7).collect::<String>();
    let mut words = format!("{} {}", push.remote, name.strip_prefix("heads/").unwrap_or(name));
    if push.old.is_some() || push.new.is_some() {
        words += &format!(" {}..{}", short(&push.old), short(&push.new));
    }
    text.push_str(&output::safe(&words));
}

pub fn path(path: &Path, checkouts: &Checkouts, text: &mut String) {
    let rest = checkouts.locate(path).map_or(path, |(label, rel)| {
        text.extend([&output::safe(label), ":"]);
        if rel.as_os_str().is_empty() { Path::new(".") } else { rel }
    });
    match rest.to_str() {
        Some(rest) => text.push_str(&output::safe(rest)),
        None => text.push_str(&output::safe_path(rest)),
    }
}

pub fn local_time(time: Timestamp) -> String {
    ZONE.to_datetime(time).strftime("%F %T").to_string()
}

pub fn colour(decision: Decision) -> AnsiColor {
    match decision {
        Decision::Allowed => AnsiColor::Green,
        Decision::Private => AnsiColor::Cyan,
        Decision::Redirected => AnsiColor::Yellow,
        Decision::Blocked => AnsiColor::Red,
    }
}

/// Puts a path in a JSON object as the log does: with its exact bytes beside it, if it is not UTF-8.
pub fn set_path(object: &mut serde_json::Value, key: &str, path: Option<&Path>) {
    object[key] = path.map(Path::to_string_lossy).into();
    if let Some(path) = path.filter(|path| path.to_str().is_none()) {
        object[format!("{key}_hex")] = hex::encode(crate::sys::files::bytes(path)).into();
    }
}

/// A worker's state, in the words of both `status` and `watch`.
pub fn state(worker: &Status) -> String {
    match worker.exit_status {
        _ if worker.missing => "missing".into(),
        _ if worker.waiting => "waiting".into(),
        _ if worker.running => "running".into(),
        _ if worker.mounted => "mounted".into(),
        _ if worker.stopped => "stopped".into(),
        Some(status @ 1..) => format!("exited {status}"),
        _ => "idle".into(),
    }
}

pub fn port(worker: &Status) -> String {
    worker.port.map_or("-".into(), |port| port.to_string())
}

pub fn latest_step(worker: &Status) -> String {
    worker.latest_step.as_ref().map(|step| short(&step.command)).unwrap_or_default()
}

/// That of its latest step, such as `3m`.
pub fn age(worker: &Status) -> String {
    let Some(step) = &worker.latest_step else { return "-".into() };
    let seconds = Timestamp::now().duration_since(step.time).as_secs().max(0);
    let (length, unit) =
        [(86_400, 'd'), (3600, 'h'), (60, 'm')].into_iter().find(|(it, _)| seconds >= *it).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / length)
}

/// The start of a command line.
pub fn short(command: &str) -> String {
    let mut command = command.replace('\n', " ");
    if let Some((end, _)) = command.char_indices().nth(30) {
        command.replace_range(end.., "…");
    }
    output::safe(&command).into_owned()
}
