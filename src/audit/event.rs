//! One line of the log.

use crate::policy::Decision;
use crate::sys::files;
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::borrow::Cow;
use std::path::{Path, PathBuf};

pub const VERSION: u32 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Op {
    Create,
    Write,
    Mkdir,
    Unlink,
    Rmdir,
    Rename,
    Link,
    Symlink,
    Chmod,
    Chown,
    Utime,
    Xattr,
    Push,
}

impl Op {
    pub fn name(self) -> &'static str {
        [
            "create", "write", "mkdir", "unlink", "rmdir", "rename", "link", "symlink", "chmod", "chown", "utime",
            "xattr", "push",
        ][self as usize]
    }
}

/// JSON text must be UTF-8, so a path that is not has its exact bytes in a `_hex` field beside it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event<'a> {
    pub v: u32,
    #[serde(serialize_with = "in_milliseconds")]
    pub time: Timestamp,
    #[serde(borrow)]
    pub worker: Cow<'a, str>,
    pub pid: u32,
    #[serde(borrow)]
    pub process: Cow<'a, str>,
    pub op: Op,
    pub decision: Decision,
    #[serde(borrow)]
    pub path: Cow<'a, str>,
    #[serde(default, borrow, deserialize_with = "borrowed", skip_serializing_if = "Option::is_none")]
    pub to: Option<Cow<'a, str>>,
    #[serde(default, borrow, deserialize_with = "borrowed", skip_serializing_if = "Option::is_none")]
    pub target: Option<Cow<'a, str>>,
    #[serde(borrow)]
    pub rule: Cow<'a, str>,
    /// An escape that raises no alarm.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub routine: bool,
    /// Its number in the worker's history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub push: Option<Box<Pushed>>,
    /// For a row that stands for many events beneath its path, how many.
    #[serde(skip)]
    pub folded: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path_hex: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to_hex: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_hex: Option<String>,
}

/// What a push does to the ref at the event's path. A value is `None` where the remote has no such ref.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pushed {
    pub remote: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

impl<'a> Event<'a> {
    /// An event of this moment, by no process in particular.
    pub fn new(worker: &'a str, op: Op, decision: Decision, rule: &'a str, path: &'a Path) -> Self {
        Self {
            v: VERSION,
            time: Timestamp::now(),
            worker: worker.into(),
            pid: 0,
            process: "".into(),
            op,
            decision,
            path: path.to_string_lossy(),
            to: None,
            target: None,
            rule: rule.into(),
            routine: false,
            step: None,
            push: None,
            folded: 0,
            path_hex: hex_of(path),
            to_hex: None,
            target_hex: None,
        }
    }

    pub fn with_to(self, to: Option<&'a Path>) -> Self {
        Self { to: to.map(Path::to_string_lossy), to_hex: to.and_then(hex_of), ..self }
    }

    pub fn with_target(self, target: Option<&'a Path>) -> Self {
        Self { target: target.map(Path::to_string_lossy), target_hex: target.and_then(hex_of), ..self }
    }

    pub fn raises_alarm(&self) -> bool {
        self.decision.is_escape() && !self.routine
    }

    pub fn exact_path(&self) -> Cow<'_, Path> {
        exact(&self.path, &self.path_hex)
    }

    pub fn exact_to(&self) -> Option<Cow<'_, Path>> {
        self.to.as_ref().map(|text| exact(text, &self.to_hex))
    }

    pub fn exact_target(&self) -> Option<Cow<'_, Path>> {
        self.target.as_ref().map(|text| exact(text, &self.target_hex))
    }
}

fn hex_of(path: &Path) -> Option<String> {
    path.to_str().is_none().then(|| hex::encode(files::bytes(path)))
}

fn exact<'a>(text: &'a str, hex: &Option<String>) -> Cow<'a, Path> {
    match hex.as_ref().and_then(|hex| hex::decode(hex).ok()) {
        Some(bytes) => PathBuf::from(files::path(&bytes)).into(),
        None => Path::new(text).into(),
    }
}

/// Serde borrows a text only where it is not wrapped in an `Option`, and a log has millions.
fn borrowed<'de: 'a, 'a, D: Deserializer<'de>>(from: D) -> Result<Option<Cow<'a, str>>, D::Error> {
    #[derive(Deserialize)]
    struct Text<'a>(#[serde(borrow)] Cow<'a, str>);
    Ok(Option::<Text>::deserialize(from)?.map(|text| text.0))
}

pub fn in_milliseconds<S: Serializer>(time: &Timestamp, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&format_args!("{time:.3}"))
}
