//! What a new user types first.

use crate::support::Fixture;

#[test]
fn each_command_takes_the_workers_name_as_its_first_word() {
    let f = Fixture::nested();
    f.in_main(
        r#"same "$(treeguard run w2 -- printenv TREEGUARD_WORKER)" w2
        same "$(treeguard try w2 -- printenv TREEGUARD_WORKER)" w2
        treeguard mount w2; treeguard private w2; treeguard unmount w2
        cd "$WT"; same "$(treeguard run echo -- w2)" "-- w2"; same "$(treeguard run -- echo -- w2)" "-- w2""#,
    );
    f.treeguard(["run", "w22", "--", "true"]).run().exits(125).says("w2");
}

#[test]
fn list_is_status_and_no_suggestion_names_a_hidden_command() {
    let f = Fixture::nested();
    assert_eq!(f.treeguard(["list"]).ok(), f.treeguard(["status"]).ok());
    f.treeguard(["histroy"]).run().exits(2).says("history");
    for (slip, hidden) in [("hok", "'hook'"), ("claude", "claude-shell")] {
        assert!(!f.treeguard([slip]).run().exits(2).stderr.contains(hidden));
    }
}

#[test]
fn a_word_that_must_follow_the_separator_gets_a_tip() {
    let f = Fixture::nested();
    f.treeguard(["new", "cart", "claude"]).run().exits(2).says("put `--` before 'claude'");
    f.treeguard(["undo", "w1", "README.md"]).run().exits(2).says("put `--` before 'README.md'");
    assert!(!f.treeguard(["stop", "w1", "w2"]).run().exits(2).stderr.contains("tip"));
}

#[test]
fn carried_work_is_not_undone_out_of_both_checkouts() {
    let f = Fixture::nested();
    f.in_main("echo mine >new; treeguard new a --carry");
    f.treeguard(["undo", "a"]).run().exits(1).says("no longer has it");
    f.in_main("test -e .worktrees/a/new; treeguard undo a --force; test ! -e .worktrees/a/new");
}

#[test]
fn no_hooks_skips_gits_hooks_for_the_workers_commit_too() {
    let f = Fixture::nested();
    f.install("refuse", "#!/bin/sh\nexit 1\n");
    f.in_main(r#"cp "$T/bin/refuse" .git/hooks/pre-commit; treeguard run w1 -- touch work"#);
    f.treeguard(["merge", "--commit"]).run().exits(1).says("hook");
    f.in_main("treeguard merge w1 --commit --no-hooks; test -e work");
}
