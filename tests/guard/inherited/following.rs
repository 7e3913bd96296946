//! At each start, what the worker has left alone follows main.

use super::with_dependencies;
use crate::support::Fixture;

#[test]
fn an_unchanged_file_follows_and_a_changed_or_removed_one_does_not() {
    for mounted in [false, true] {
        let f = with_dependencies();
        f.policy(r#"inherit = ["data"]"#);
        f.in_main("mkdir data; for name in kept edited removed dropped; do echo old >data/$name; done");
        f.treeguard(if mounted { &["mount"][..] } else { &["run", "--", "true"] }).ok();
        f.plain("echo mine >data/edited; rm data/removed");
        f.in_main("echo PORT=2 >.env; rm data/dropped; mkdir data/sub; echo new | tee data/{kept,edited,removed,added,sub/deep}");
        let seen = f.guarded("cat .env; grep -r . data | sort | xargs");
        assert_eq!(seen, "PORT=2\ndata/added:new data/dropped:old data/edited:mine data/kept:new data/sub/deep:new");
        assert_eq!(f.treeguard(["restore", ".env", "--print"]).ok(), "PORT=1");
        assert_eq!(f.status()["private_changes"], 2);
    }
}

#[test]
fn what_main_gains_is_inherited_by_a_running_workspace_too() {
    let f = Fixture::nested();
    f.in_main("echo x >.envrc; mkdir -p later/node_modules");
    f.treeguard(["mount"]).ok();
    f.guarded("fails test -e src/app/.env; fails test -e .envrc; mkdir later");
    f.in_main("echo x >src/app/.env; echo .envrc >>.git/info/exclude");
    f.guarded(r#"test -f src/app/.env -a -f .envrc -a -d later/node_modules; said=$(git status --porcelain); same "$said" """#);
}

/// A workspace as pnpm leaves it: only the top folder has a mark.
fn installed() -> Fixture {
    let f = with_dependencies();
    f.in_main(r#"echo 1 >pnpm-lock.yaml; git add -A; git commit -qm lock; git -C "$WT" merge -q main; touch node_modules/.modules.yaml"#);
    f.guarded("true");
    f
}

const INSTALL: &str = "rm node_modules/.modules.yaml; echo newer | tee {,src/}node_modules/*/index.js";
const FINISH: &str = "touch node_modules/.modules.yaml";
const LOOK: &str = "cat {,src/}node_modules/*/index.js | xargs";

#[test]
fn dependencies_follow_a_finished_install_once_the_lockfiles_agree() {
    let f = installed();
    f.in_main(INSTALL);
    assert_eq!(f.guarded(LOOK), "pad inner");
    f.in_main(&format!("{FINISH}; echo 2 >pnpm-lock.yaml; git commit -qam upgrade"));
    assert_eq!(f.guarded(LOOK), "pad inner");
    f.treeguard(["sync", "w1"]).ok();
    let outcome = f.treeguard(["run", "--", "bash", "-c", LOOK]).run().prints("newer newer").says("inherited afresh");
    assert!(!outcome.stderr.contains("warning"), "{outcome}");
}

#[test]
fn dependencies_hold_still_while_something_runs_in_the_worktree() {
    let f = installed();
    let wait = "echo ready; exec python3 -c 'import sys, time; time.sleep(60)'";
    for user in [f.guard(&[], wait), f.shell(wait)] {
        let user = user.spawn().until_it_prints("ready");
        f.in_main(&format!("{INSTALL}; {FINISH}; sleep 0.1"));
        assert_eq!(f.guarded(LOOK), "pad inner");
        user.signal(rustix::process::Signal::KILL);
        user.wait();
    }
    assert_eq!(f.guarded(LOOK), "newer newer");
}

#[test]
fn one_edit_from_outside_keeps_all_folders_of_an_install_from_following() {
    let f = installed();
    f.plain("echo patched >src/node_modules/inner/index.js");
    f.in_main(&format!("{INSTALL}; {FINISH}"));
    assert_eq!(f.guarded(LOOK), "pad patched");
}
