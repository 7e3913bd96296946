//! What `treeguard log --json` and `treeguard status --json` say.

use super::Fixture;
use serde::Deserialize;
use serde_json::Value;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Deserialize)]
pub struct Event {
    pub v: u32,
    pub time: String,
    pub worker: String,
    pub pid: u32,
    pub process: String,
    pub op: String,
    pub decision: String,
    pub path: PathBuf,
    pub to: Option<PathBuf>,
    pub target: Option<PathBuf>,
    pub rule: String,
    pub path_hex: Option<String>,
    #[serde(default)]
    pub routine: bool,
}

impl Fixture {
    /// Every worker's events.
    #[track_caller]
    pub fn events(&self) -> Vec<Event> {
        let lines = self.treeguard(["log", "--json"]).dir(&self.main).ok();
        lines.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|cause| panic!("{cause}: {line}"))).collect()
    }

    /// The first event with this decision that names `path`, as its subject or as a rename's destination.
    #[track_caller]
    pub fn logged(&self, decision: &str, path: impl AsRef<Path>) -> Event {
        let (path, events) = (path.as_ref(), self.events());
        let names_it = |event: &Event| event.path == path || event.to.as_deref() == Some(path);
        match events.iter().find(|event| event.decision == decision && names_it(event)) {
            Some(event) => event.clone(),
            None => {
                let lines: Vec<_> =
                    events.iter().map(|it| format!("{} {} {:?}", it.decision, it.op, it.path)).collect();
                panic!("no {decision} event for {path:?} among:\n{}", lines.join("\n"))
            }
        }
    }

    #[track_caller]
    pub fn guard_pid(&self) -> i32 {
        self.status()["pid"].as_i64().expect("no guard is running") as i32
    }

    /// The entry of `status --json` for this fixture's worktree.
    #[track_caller]
    pub fn status(&self) -> Value {
        let all = self.treeguard(["status", "--json"]).dir(&self.main).json();
        match all.as_array().and_then(|all| all.iter().find(|entry| entry["worktree"] == super::text(&self.wt))) {
            Some(entry) => entry.clone(),
            None => panic!("no entry for {:?} in {all}", self.wt),
        }
    }
}
