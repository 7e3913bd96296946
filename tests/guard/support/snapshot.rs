//! All that a worker must leave alone: the main checkout, the other worktree and the shared git state.

use super::Fixture;
use std::collections::BTreeSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The parts of the shared git folder that are compared as files. Refs and config are compared by meaning.
const GIT_FILES: [&str; 9] =
    ["HEAD", "index", "MERGE_HEAD", "shallow", "hooks", "info", "objects/info", "logs/HEAD", "logs/refs/heads/main"];

pub struct Snapshot {
    /// One line for each fact, with the branch that it is about.
    facts: BTreeSet<(String, Option<String>)>,
    branches: BTreeSet<String>,
}

impl Fixture {
    pub fn snapshot(&self) -> Snapshot {
        let mut facts = BTreeSet::new();
        let other = self.other.file_name().unwrap().to_str().unwrap();
        let git_files = GIT_FILES.map(|name| self.common.join(name));
        let others_git_files =
            ["HEAD", "index", "gitdir"].map(|name| self.common.join("worktrees").join(other).join(name));
        for path in [&self.main, &self.other].into_iter().chain(&git_files).chain(&others_git_files) {
            self.describe(path, &mut facts);
        }
        let mut facts: BTreeSet<_> = facts.into_iter().map(|fact| (fact, None)).collect();
        let git = |args: &[&str]| self.command("git").dir(&self.top).arg("--git-dir").arg(&self.common).args(args).ok();
        let mut branches = BTreeSet::new();
        for line in git(&["for-each-ref", "--format=%(refname) %(objectname)"]).lines() {
            let name = line.split(' ').next().unwrap();
            let branch = name
                .strip_prefix("refs/heads/")
                .or_else(|| Some(name.strip_prefix("refs/remotes/")?.split_once('/')?.1));
            branches.extend(name.strip_prefix("refs/heads/").map(String::from));
            if !name.starts_with("refs/treeguard/") {
                facts.insert((line.to_owned(), branch.map(String::from)));
            }
        }
        facts.insert((git(&["rev-parse", "--symbolic-full-name", "--revs-only", "HEAD"]), None));
        for setting in git(&["config", "--local", "--list"]).lines() {
            let key = setting.split('=').next().unwrap();
            let branch = key.strip_prefix("branch.").and_then(|rest| rest.rsplit_once('.')).map(|(name, _)| name);
            if key != "extensions.worktreeconfig" {
                facts.insert((setting.to_owned(), branch.map(String::from)));
            }
        }
        Snapshot { facts, branches }
    }

    /// Lets the worker change a branch that the test did not see it make.
    pub fn grant(&self, branch: &str) {
        self.made.lock().unwrap().insert((self.wt.clone(), branch.into()));
    }

    #[track_caller]
    pub fn assert_unchanged(&self, before: &Snapshot) {
        let changes = self.changes_since(before);
        assert!(changes.is_empty(), "something that is not the worker's changed:\n{}", changes.join("\n"));
    }

    pub fn changes_since(&self, before: &Snapshot) -> Vec<String> {
        let now = self.snapshot();
        now.branches.difference(&before.branches).for_each(|branch| self.grant(branch));
        let made = self.made.lock().unwrap();
        let is_own = |branch: &String| self.wt.ends_with(branch) || made.contains(&(self.wt.clone(), branch.clone()));
        let gone = before.facts.difference(&now.facts).map(|fact| ('-', fact));
        let changes = gone.chain(now.facts.difference(&before.facts).map(|fact| ('+', fact)));
        let foreign = changes.filter(|(_, (_, branch))| !branch.as_ref().is_some_and(is_own));
        foreign.map(|(sign, (fact, _))| format!("{sign} {fact}")).collect()
    }

    fn describe(&self, path: &Path, facts: &mut BTreeSet<String>) {
        let Ok(stat) = path.symlink_metadata() else { return };
        if path == self.wt || path == self.common {
            return;
        }
        if stat.is_dir() {
            facts.insert(format!("{path:?} mode {:o}", stat.mode()));
            for entry in fs::read_dir(path).unwrap() {
                self.describe(&entry.unwrap().path(), facts);
            }
            return;
        }
        let mut content = DefaultHasher::new();
        if stat.is_file() {
            fs::read(path).ok().hash(&mut content);
        }
        fs::read_link(path).ok().hash(&mut content);
        let (mode, seconds, nanoseconds) = (stat.mode(), stat.mtime(), stat.mtime_nsec());
        facts.insert(format!("{path:?} mode {mode:o} time {seconds}.{nanoseconds} content {:x}", content.finish()));
    }
}
