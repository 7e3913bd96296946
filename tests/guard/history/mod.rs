//! `history`, `diff --step` and `undo`.

mod agents;
mod databases;
mod files;
mod git;
mod limits;
mod random;
mod removed;
mod steps;

use crate::support::Fixture;
use serde_json::Value;

/// Prints all that an undo must bring back of the files.
const FILES: &str = r"find . -name .git -prune -o -printf '%p %y %m %l\n' -type f -readable -exec cksum {} + | sort";
/// The same of git, as the worker sees it.
const GIT: &str = r#"git status --porcelain --branch; git rev-parse HEAD; git ls-files --stage -v; git stash list --format='%H %gs'
    git for-each-ref refs/heads refs/tags; git config --list --local | sort; git status | grep -i 'progress\|currently\|merg' || true"#;

impl Fixture {
    pub fn files_and_git(&self) -> String {
        format!("{}\n{}", self.plain(FILES), self.guarded(&format!("export GIT_OPTIONAL_LOCKS=0; {GIT}")))
    }

    /// The script changes something, one undo takes all of it back, and a second brings it again. A third follows.
    #[track_caller]
    fn is_undone(&self, script: &str) {
        let before = self.files_and_git();
        self.guarded(script);
        let after = self.files_and_git();
        assert_ne!(before, after, "{script} changed nothing");
        for expected in [&before, &after, &before] {
            self.contained(self.treeguard(["undo"])).ok();
            assert_eq!(&self.files_and_git(), expected, "after {script}");
        }
    }

    fn steps(&self) -> Vec<Value> {
        self.treeguard(["history", "--json"]).json().as_array().unwrap().clone()
    }

    /// A line for each step: `KIND: CHANGE PATH, …`.
    fn story(&self) -> Vec<String> {
        let change =
            |change: &Value| format!("{} {}", change["change"].as_str().unwrap(), change["path"].as_str().unwrap());
        let changes = |step: &Value| Vec::from_iter(step["changes"].as_array().unwrap().iter().map(change)).join(", ");
        self.steps().iter().map(|step| format!("{}: {}", step["kind"].as_str().unwrap(), changes(step))).collect()
    }

    fn last_step(&self) -> String {
        self.steps().last().unwrap()["step"].to_string()
    }
}
