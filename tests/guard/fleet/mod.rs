//! A worker's life. The scripts start in the main checkout, beside the workers `w1` and `w2` that plain git made.

mod create;
mod hooks;
mod inherited;
mod life;
mod mcp;
mod merge;
mod ownership;
mod pull_requests;
mod remove;
mod status;
mod sync;
mod trial;
mod verdicts;

use crate::support::{Cmd, Fixture, Outcome};
use serde_json::Value;
use std::path::PathBuf;

/// Shell functions for these tests.
const HELPERS: &str = r#"
# commit DIR FILE TEXT
commit() { mkdir -p "$(dirname "$1/$2")"; echo "$3" >"$1/$2"; git -C "$1" add -f -- "$2"; git -C "$1" commit -qm "$2: $3"; }
# field WORKER FILTER: part of its status
field() { treeguard status --json | python3 -c '
import json, sys
print(next(json.dumps(it[sys.argv[2]]) for it in json.load(sys.stdin) if it["worker"] == sys.argv[1]))' "$@"; }
has() { [ "$(field "$1" "$2")" = "$3" ]; }
# refused WORDS COMMAND...: exit status 1, with these words
refused() {
  local code=0 said; said=$("${@:2}" 2>&1) || code=$?
  [[ $code = 1 && $said == *"$1"* ]] || { echo "status $code, expected 1 and '$1', from ${*:2}: $said" >&2; return 1; }
}
"#;

impl Fixture {
    fn script(&self, script: &str) -> Cmd {
        self.shell(&format!("{HELPERS}{script}")).dir(&self.main)
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.script(script).ok()
    }

    fn order(&self, args: &[&str]) -> Cmd {
        self.treeguard(args).dir(&self.main)
    }

    /// The command exits with 1, and leaves main and `w2` exactly as they were.
    #[track_caller]
    fn declines(&self, args: &[&str]) -> Outcome {
        self.contained(self.order(args)).exits(1)
    }

    #[track_caller]
    fn worker(&self, name: &str) -> Value {
        let all = self.order(&["status", "--json"]).json();
        let found = all.as_array().unwrap().iter().find(|entry| entry["worker"] == name);
        found.unwrap_or_else(|| panic!("no {name} in {all}")).clone()
    }

    /// The branches, the worktrees that git knows, and the folders beside `w1`.
    #[track_caller]
    fn inventory(&self) -> String {
        self.sh(r#"git for-each-ref refs/heads; git worktree list; ls -A .git/worktrees "$(dirname "$WT")""#)
    }

    /// Ends the fixture's own tmux server when it is dropped.
    fn tmux_server(&self) -> TmuxServer<'_> {
        let socket = self.top.join(format!("run/tmux-{}/default", rustix::process::getuid().as_raw()));
        TmuxServer { fixture: self, socket }
    }
}

struct TmuxServer<'a> {
    fixture: &'a Fixture,
    socket: PathBuf,
}

impl Drop for TmuxServer<'_> {
    fn drop(&mut self) {
        self.fixture.command("tmux").arg("-S").arg(&self.socket).arg("kill-server").run();
    }
}
