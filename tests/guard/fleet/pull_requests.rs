//! Work that reaches main by way of a remote.

use crate::support::{Fixture, in_both_formats};

const MATE_PUSHES: &str =
    r#"git clone -q "$ORIGIN" "$T/mate"; commit "$T/mate" mate.txt mate; git -C "$T/mate" push -q"#;

#[test]
fn diff_can_leave_out_what_the_upstream_has_even_if_only_the_worker_fetched_it() {
    in_both_formats(|f| {
        f.sh(MATE_PUSHES);
        f.guarded("echo mine >mine.txt; git add -A; git commit -qm mine; git fetch -q; git rebase -q origin/main");
        f.order(&["diff", "w1"]).run().exits(0).prints("mate.txt").says("--upstream");
        let only_own = f.order(&["diff", "w1", "--upstream"]).ok();
        assert!(only_own.contains("mine.txt") && !only_own.contains("mate.txt"), "{only_own}");
        f.sh("git remote remove origin");
        f.order(&["diff", "w1", "--upstream"]).run().exits(2).says("no upstream");
    });
}

#[test]
fn sync_fetches_and_does_all_workers_and_one_conflict_stops_no_other() {
    let f = Fixture::nested();
    f.sh(&format!(
        r#"{MATE_PUSHES}; commit "$WT" mate.txt clash; commit "$OTHER" two 2
        treeguard run -w w1 true; treeguard run -w w2 true"#
    ));
    let main = f.sh("git rev-parse main");
    let all = f.order(&["sync", "--all", "--fetch", "--json"]).run().exits(1).says("mate.txt");
    let all: serde_json::Value = serde_json::from_str(&all.stdout).unwrap();
    assert!(all[0]["error"].is_string() && all[1]["result"] == "rebased" && all[1]["base"] == "origin/main", "{all}");
    assert_eq!(f.sh(r#"cat "$OTHER/mate.txt"; git rev-parse main"#), format!("mate\n{main}"));
}

#[test]
fn clean_knows_a_pull_request_that_was_merged_or_squashed_upstream() {
    let f = Fixture::nested();
    f.sh(r#"treeguard run w1 -- true; treeguard run w2 -- true
        commit "$WT" one 1; commit "$OTHER" two 2; commit "$OTHER" two 3; git push -q origin w1 w2; treeguard clean
        test -d "$WT" -a -d "$OTHER"
        git clone -q "$ORIGIN" "$T/mate"; cd "$T/mate"; git merge -q --no-ff -m pr origin/w1
        git merge -q --squash origin/w2; git commit -qm squashed; git push -q
        cd "$MAIN"; git fetch -q; treeguard clean; test ! -e "$WT" -a ! -e "$OTHER"; git rev-parse -q --verify w2"#);
}

#[test]
fn push_goes_to_a_remote_that_only_the_worker_has() {
    in_both_formats(|f| {
        f.guarded(r#"git init -q --bare "$T/fork"; git remote add fork "$T/fork"; git push -qu fork HEAD; git commit -q --allow-empty -m two"#);
        f.sh(r#"treeguard sync w1 --push; same "$(git -C "$T/fork" log -1 --format=%s w1) $(git -C "$ORIGIN" branch --list w1)" "two ""#);
    });
}

#[test]
fn a_stacked_worker_follows_an_amended_base_again_and_again() {
    Fixture::nested().sh(
        r#"treeguard run -w w1 true; commit "$WT" f one; top=$(treeguard new a-top --from w1); commit "$top" g two; commit . news 1
        for text in fixed again; do
            echo $text >"$WT/f"; git -C "$WT" commit -qa --amend --no-edit; treeguard sync --all
            same "$(cat "$top/f" "$top/g" "$top/news" | xargs) $(git rev-list --count w1..a-top)" "$text two 1 1"
        done"#,
    );
}

#[test]
fn a_stacked_worker_keeps_what_its_base_takes_back_or_hands_over() {
    Fixture::nested().sh(
        r#"commit "$WT" f one; top=$(treeguard new top --from w1); commit "$top" g two
        git -C "$WT" merge -q --ff-only top; treeguard sync top
        git -C "$WT" reset -q --hard HEAD~; commit "$WT" h three; treeguard sync top; same "$(cat "$top"/[fgh] | xargs)" "one two three"
        git branch wip $(git commit-tree -p main -m mine main^{tree}); treeguard new heir --from wip; git branch -f wip main
        has heir ahead 1; refused "1 unmerged commit" treeguard remove heir"#,
    );
}

#[test]
fn merge_names_what_it_leaves_and_what_may_be_half_written() {
    let f = Fixture::nested();
    f.guarded("git tag mine; git remote add fork ../fork; echo work >file");
    let agent = f.guard(&[], "echo ready; await end").spawn().until_it_prints("ready");
    f.order(&["merge", "w1", "--commit", "--squash"]).run().exits(0).says("mine").says("fork").says("still running");
    assert_eq!(f.sh("git log -1 --format='%s %(trailers:key=Worker,valueonly)'"), "Work of w1 w1");
    f.release("end");
    agent.wait().exits(0);
}

/// Main has two unpushed commits on one line, and the work of `done`. Then it is rebased on a mate's commit.
fn after_a_pull_with_rebase(f: &Fixture) {
    f.sh(&format!(
        r#"git push -q origin main; commit . f one; commit . f two
        commit "$(treeguard new busy)" busy 1; commit "$(treeguard new done)" done 1; treeguard new idle
        commit . news 1; treeguard merge done
        {MATE_PUSHES}; git pull -q --rebase origin main"#
    ));
}

#[test]
fn mains_rebased_commits_are_not_taken_for_a_workers() {
    in_both_formats(|f| {
        after_a_pull_with_rebase(f);
        f.sh(r#"has busy ahead 1; has done ahead 0; has idle ahead 0
            same "$(treeguard diff busy | grep ^+++)" "+++ b/busy"; refused "1 unmerged commit" treeguard remove busy
            tip=$(git rev-parse done); treeguard remove done; same "$(git rev-parse done)" "$tip"
            treeguard sync --all; same "$(git rev-parse busy~ idle | uniq)" "$(git rev-parse main)""#);
    });
}

#[test]
fn a_merge_does_not_bring_mains_rebased_commits_back() {
    let f = Fixture::nested();
    after_a_pull_with_rebase(&f);
    f.sh(r#"before=$(git rev-parse main); same "$(treeguard merge busy --json | grep -o '"commits": *[0-9]*' | tr -dc 0-9)" 1
        same "$(git rev-list --count --no-merges "$before..main") $(cat f busy | xargs)" "1 two 1"
        has busy ahead 0; treeguard remove busy"#);
}

#[test]
fn sync_leaves_out_commits_that_the_base_has_picked() {
    Fixture::nested().sh(r#"commit "$WT" f one; commit "$WT" f two; commit . news 1; git cherry-pick main..w1
        commit "$WT" mine 1; treeguard sync w1; same "$(git rev-parse w1~)" "$(git rev-parse main)""#);
}

#[test]
fn a_worker_keeps_a_merged_commit_that_main_has_taken_back() {
    Fixture::nested().sh(r#"commit "$WT" mine 1; treeguard merge w1; git reset -q --hard HEAD~; commit . news 1
        has w1 ahead 1; refused "1 unmerged commit" treeguard remove w1; treeguard sync w1; test -f "$WT/mine""#);
}

#[test]
fn push_says_what_it_lacks_and_what_of_mains_it_includes() {
    let f = Fixture::nested();
    f.sh(r#"git push -q origin main; commit . unpushed 1; commit "$WT" mine 1; touch "$WT/forgotten""#);
    let pushed = f.order(&["sync", "w1", "--push"]).run().exits(0);
    pushed.says("lacks 1 uncommitted file (forgotten)").says("includes 1 commit of main that origin/main lacks");
}
