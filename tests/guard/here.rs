//! A guard of the main checkout: changes are real and can be undone, and the workers are safe from it.

use crate::support::{Cmd, Fixture, assert_absent, in_both_formats, read, text};

/// All of the person's that an undo must bring back.
const STATE: &str = r#"export GIT_OPTIONAL_LOCKS=0; git status --porcelain --branch; git diff; git diff --cached
    git stash list --format='%H %gs'; git for-each-ref refs/heads refs/tags; git config --list --local | sort
    cat .env notes.txt 2>&1 || true"#;
const PERSONS_WORK: &str = "echo stashed >>README.md; git stash -q; git branch idea
    echo staged >>README.md; git add README.md; echo unstaged >>docs/guide.md; echo note >notes.txt; echo KEY=1 >.env";

impl Fixture {
    pub fn here(&self, script: &str) -> Cmd {
        self.guard(&["--here"], script).dir(&self.main)
    }
}

#[test]
fn each_way_to_destroy_the_persons_work_is_undone() {
    in_both_formats(|f| {
        f.in_main(PERSONS_WORK);
        let before = f.in_main(STATE);
        for script in [
            "git reset -q --hard",
            "git clean -qfdx",
            "git stash clear",
            "git stash -qu",
            "git branch -qD idea; git tag -d v1",
            "git commit -qam all; git switch -qc other",
            "git config user.name Bot",
            "rm -r docs src",
        ] {
            f.here(script).ok();
            assert_ne!(f.in_main(STATE), before, "{script} changed nothing");
            f.in_main("treeguard undo");
            assert_eq!(f.in_main(STATE), before, "after {script}");
        }
    });
}

#[test]
fn removing_the_git_folder_loses_nothing() {
    in_both_formats(|f| {
        f.in_main(PERSONS_WORK);
        let before = f.in_main(STATE);
        f.here("fails rm -rf .git 2>/dev/null").ok();
        f.in_main("treeguard undo || true");
        assert_eq!(f.in_main(STATE), before);
        assert_eq!(f.guarded("git branch --show-current"), "w1");
    });
}

#[test]
fn it_needs_no_commit_and_sets_none_of_a_workers_variables() {
    let f = Fixture::without_git(crate::support::Layout::Apart);
    f.in_main("git init -q");
    assert_eq!(f.here("rm README.md; echo ${TREEGUARD_WORKER:-none}").ok(), "none");
    assert!(f.in_main("treeguard history; treeguard diff --step 1").contains("-readme"));
    assert_eq!(
        f.in_main("treeguard restore --print README.md; treeguard undo >/dev/null; cat README.md"),
        "readme\nreadme"
    );
}

#[test]
fn what_cannot_come_back_is_named_once_and_first() {
    let f = Fixture::nested();
    f.in_main(
        "mkdir -p __pycache__ node_modules/.cache; touch __pycache__/a node_modules/.cache/a node_modules/{1..200}",
    );
    f.here("git clean -qfdx").ok();
    let steps = f.treeguard(["history", "--json"]).dir(&f.main).json();
    assert_eq!(steps[0]["not_kept"], serde_json::json!(["node_modules", "__pycache__"]));
}

#[test]
fn workers_are_safe_from_it() {
    in_both_formats(|f| {
        f.guarded("echo work >work; git add work; git commit -qm work; echo more >>work");
        let before = f.files_and_git();
        for script in [r#"rm "$WT/work""#, "git update-ref refs/heads/w1 main", r#"git worktree remove --force "$WT""#]
        {
            f.here(&format!("fails {script}")).ok();
            assert_eq!(f.files_and_git(), before, "after {script}");
        }
        assert_eq!(f.logged("blocked", f.wt.join("work")).worker, "main");
    });
}

#[test]
fn a_worktree_that_it_made_beside_main_is_safe_from_the_next_start_on() {
    let f = Fixture::apart();
    f.here(r#"git worktree add -q "$T/beside"; echo first >"$T/beside/notes""#).ok();
    f.here(r#"fails rm "$T/beside/notes"; fails git worktree remove --force "$T/beside""#).ok();
    assert_eq!(read(f.top.join("beside/notes")), "first");
}

#[test]
fn an_agent_there_runs_workers_each_with_its_own_guard() {
    in_both_formats(|f| {
        f.here(
            r#"treeguard new task -- sh -c 'echo stray >"$MAIN/stray"; git add -A; git commit -qm work'
            fails test -e stray; git commit -q --allow-empty -m later
            treeguard sync task; treeguard merge task; same "$(cat stray)" stray; treeguard remove task
            code=0; treeguard run -w w1 -- sh -c 'exit 7' || code=$?; same $code 7"#,
        )
        .ok();
        assert_eq!(f.logged("redirected", f.main.join("stray")).worker, "task");
    });
}

#[test]
fn a_merge_is_a_step_that_no_undo_passes_over() {
    let f = Fixture::nested();
    f.here("echo first >>README.md; git commit -qam first").ok();
    f.guarded("echo work >work; git add work; git commit -qm work");
    f.in_main("treeguard merge w1");
    f.treeguard(["undo", "--step", "1"]).dir(&f.main).run().exits(1);
    f.in_main("treeguard undo");
    assert_absent(f.main.join("work"));
    assert_eq!(f.in_main("git log -1 --format=%s; git status --porcelain"), "first");
}

#[test]
fn status_shows_it_apart_from_the_workers_and_stop_ends_it() {
    let f = Fixture::nested();
    let agent = f.here("echo ready; await never").spawn().until_it_prints("ready");
    let listed = |args: &[&str]| f.treeguard(args).dir(&f.main).json();
    assert!(listed(&["status", "--json"]).as_array().unwrap().iter().all(|it| it["worktree"] != text(&f.main)));
    assert_eq!(listed(&["status", "--here", "--json"])[0]["running"], true);
    f.in_main("treeguard stop");
    assert!(!agent.wait().status.success());
}

#[test]
fn a_shim_guards_main_by_default() {
    let f = Fixture::nested();
    f.install("agent", "#!/bin/sh\nrm README.md\n");
    f.in_main("treeguard shim agent -- agent; treeguard undo");
    assert_eq!(read(f.main.join("README.md")), "readme");
}

#[test]
fn a_resumed_agent_goes_back_to_its_last_worker() {
    let f = Fixture::nested();
    f.install("agent", "#!/bin/sh\necho ${TREEGUARD_WORKER:-main}\n");
    f.policy("in_main = 'new'");
    let start = |args: &str| f.in_main(&format!("treeguard shim agent -- agent {args}"));
    assert_eq!(start("--continue"), "main");
    let (first, second) = (start(""), start(""));
    assert_ne!(first, second);
    assert_eq!(start("--continue"), second);
}
