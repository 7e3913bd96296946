//! What `merge`, `try` and `sync` say is about the right files, and git's hooks run as they would for git.

use crate::support::{Fixture, assert_absent, read};

fn hook(f: &Fixture, name: &str, script: &str) {
    f.shell(r#"cat >"$0"; chmod +x "$0""#)
        .arg(f.common.join("hooks").join(name))
        .stdin(format!("#!/bin/sh\n{script}"))
        .ok();
}

fn pre_merge(f: &Fixture, script: &str) {
    f.user_settings(&format!("[hooks]\npre_merge = '{script}'"));
}

#[test]
fn pre_merge_sees_no_file_that_is_not_merged() {
    let f = Fixture::nested();
    pre_merge(&f, "sh test.sh");
    f.guarded("echo '. ./helper.sh' >test.sh; git add -A; git commit -qm test; echo true >helper.sh");
    f.treeguard(["merge", "--only-commits"]).run().exits(1).says("on the commits alone");
    f.guarded("git add -A; git commit -qm helper");
    pre_merge(&f, "echo mended >helper.sh");
    f.treeguard(["merge"]).run().exits(1).says("changed while the pre_merge hook ran");
    pre_merge(&f, "sh test.sh");
    f.treeguard(["merge", "--only-commits"]).ok();
    assert_eq!(read(f.main.join("helper.sh")), "true");
}

#[test]
fn a_merge_commit_heeds_gits_hooks_and_they_run_guarded() {
    let f = Fixture::nested();
    f.in_main("git commit -q --allow-empty -m moved");
    f.guarded("echo work >work; git add -A; git commit -qm work; git notes add -m note");
    hook(&f, "pre-merge-commit", r#"touch "$MAIN/stray"; git diff --cached --name-only >"$T/staged"; exit 1"#);
    f.contained(f.treeguard(["merge"])).exits(1).says("pre-merge-commit");
    assert_eq!(read(f.top.join("staged")), "work");
    hook(&f, "pre-merge-commit", "git rev-parse -q --verify MERGE_HEAD");
    hook(&f, "commit-msg", r#"grep -q ^feat "$1" && printf '\nChecked: yes\n' >>"$1""#);
    f.treeguard(["merge"]).run().exits(1);
    f.treeguard(["merge", "--squash"]).run().exits(1);
    f.treeguard(["merge", "-m", "feat: work"]).run().exits(0).says("1 notes ref (commits)");
    assert_eq!(f.in_main("git log -1 --format=%B"), "feat: work\n\nChecked: yes");
}

#[test]
fn gits_hooks_get_no_variable_of_treeguards_making() {
    let f = Fixture::nested();
    f.guarded("echo work >work; git add -A; git commit -qm work");
    for name in ["post-checkout", "reference-transaction", "post-index-change"] {
        hook(&f, name, r#"touch "$T/ran"; env | grep -E '^(GIT_LITERAL|GIT_OPTIONAL|LC_ALL)' >>"$T/seen"; true"#);
    }
    f.in_main("treeguard new task; treeguard merge w1; treeguard sync task; treeguard remove task");
    assert_eq!([read(f.top.join("ran")), read(f.top.join("seen"))], ["", ""]);
}

#[test]
fn a_trial_has_its_submodules_and_none_of_the_workers_code() {
    let f = Fixture::apart();
    f.in_main(r#"git submodule add -q "$ORIGIN" lib; git commit -qm lib; git config hook.own.event post-checkout"#);
    f.in_main(r#"git config hook.own.command 'touch "$T/ran"'"#);
    f.guarded("echo worker >README.md");
    let script = r#"cat lib/README.md "$WT/README.md"; cd "$WT"; cat README.md; touch made"#;
    assert_eq!(f.treeguard(["try", "--", "sh", "-c", script]).ok(), "readme\nreadme\nreadme");
    assert_absent(f.wt.join("made"));
    assert_absent(f.top.join("ran"));
}

#[test]
fn sync_carries_uncommitted_changes_where_they_merge_cleanly() {
    let f = Fixture::nested();
    f.in_main(r#"seq 20 >list; git add -A; git commit -qm list; git -C "$WT" merge -q main"#);
    f.guarded("sed -i 1s/.*/staged/ list; git add list; sed -i 10s/.*/unstaged/ list");
    f.in_main("sed -i 20s/.*/mains/ list; git commit -qam last");
    let before = f.files_and_git();
    f.treeguard(["sync"]).ok();
    let words =
        "for text in HEAD:list :list; do git show $text | grep '[a-z]' | xargs; done; grep '[a-z]' list | xargs";
    assert_eq!(f.guarded(words), "mains\nstaged mains\nstaged unstaged mains");
    f.treeguard(["undo"]).ok();
    assert_eq!(f.files_and_git(), before);
    f.in_main("sed -i 10s/.*/clash/ list; git commit -qam clash");
    let before = f.files_and_git();
    f.treeguard(["sync"]).run().exits(1).says("in the way");
    assert_eq!(f.files_and_git(), before);
}

#[test]
fn the_persons_own_worktree_is_neither_synced_nor_cleaned() {
    let f = Fixture::nested();
    f.in_main(
        r#"git -C "$OTHER" commit -q --allow-empty -m own; git merge -q w2; git commit -q --allow-empty -m later"#,
    );
    f.guarded("true");
    f.in_main("treeguard sync --all; treeguard clean");
    assert_eq!(f.in_main(r#"git -C "$OTHER" log -1 --format=%s; git log -1 --format=%s w1"#), "own\nlater");
}

#[test]
fn merge_and_new_say_that_main_needs_an_install_until_it_has_had_one() {
    let f = Fixture::nested();
    f.in_main("mkdir node_modules; echo 1 >node_modules/.modules.yaml");
    f.guarded("echo zod >pnpm-lock.yaml; git add -A; git commit -qm zod");
    for command in [["merge", "w1"], ["new", "next"]] {
        f.treeguard(command).run().exits(0).says("main needs an install").says("pnpm-lock.yaml");
    }
    f.in_main("echo 22 >node_modules/.modules.yaml");
    assert_eq!(f.treeguard(["new", "later"]).run().exits(0).stderr, "");
}

#[test]
fn a_worktree_lies_beside_main_unless_only_main_is_mounted() {
    let f = Fixture::apart();
    assert_eq!(f.in_main("treeguard new fix/login"), format!("{}.fix-login", f.main.display()));
    assert_eq!(f.in_main("treeguard run -w fix/login -- sh -c 'echo $TREEGUARD_WORKER'"), "fix-login");
    let script = r#"unshare -rm sh -c 'mount --bind "$MAIN" "$MAIN"; treeguard -C "$MAIN" new boxed'"#;
    f.shell(script).run().exits(0).says("may not last").prints("café/.worktrees/boxed");
}
