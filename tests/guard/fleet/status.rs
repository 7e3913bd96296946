//! `status` and `diff`.

use crate::support::{Fixture, text};
use serde_json::json;

#[test]
fn status_tells_all_about_a_worker_that_git_made() {
    let f = Fixture::apart();
    f.sh(r#"commit "$WT" README.md one; commit . other text; commit . other more; echo two >"$OTHER/README.md"; echo A=1 >.env"#);
    f.guarded(r#"echo x >"$MAIN/stray"; echo A=2 >.env"#);
    let w1 = f.worker("w1");
    let expected = json!({"worktree": text(&f.wt), "branch": "w1", "pid": null, "running": false, "base": "main",
        "ahead": 1, "behind": 2, "uncommitted": ["stray"], "escapes": 1, "private_changes": 1, "problems": [],
        "overlaps": [{"worker": "w2", "paths": ["README.md"]}]});
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&w1[key], value, "{key}");
    }
    f.order(&["status"]).run().exits(0).prints("w1").says("w1 and w2 have both changed README.md");
    let alone = f.order(&["status", "w2"]).run();
    assert!(!alone.exits(0).prints("w2").says("w2 and w1 have both changed README.md").stdout.contains("w1"));
    f.order(&["status", "w22"]).run().exits(2).says("w2");
}

#[test]
fn status_says_when_inherited_dependencies_may_not_fit() {
    let f = Fixture::nested();
    f.sh(r#"mkdir node_modules; touch node_modules/x; commit . package-lock.json old; commit "$WT" package-lock.json new"#);
    assert_eq!(f.worker("w1")["differing_lockfiles"], json!(["package-lock.json"]));
    f.order(&["status"]).run().says("package-lock.json");
}

#[test]
fn status_shows_a_mounted_workspace_and_its_places() {
    let f = Fixture::nested();
    f.plain(r#"treeguard mount --id BUG-1 --at "$T/view""#);
    let worker = f.worker("BUG-1");
    assert!(worker["pid"].is_u64() && worker["mounted"] == true && worker["running"] == false, "{worker}");
    assert_eq!(worker["mounted_at"], json!([text(&f.top.join("view"))]));
    f.sh(r#"treeguard remove BUG-1; said=$(ls -A "$T/view"); same "$said" """#);
}

#[test]
fn one_broken_worker_does_not_hide_the_others() {
    let f = Fixture::nested();
    f.sh(r#"git worktree add -q --detach "$T/gone"; rm -r "$T/gone"; cp .git/worktrees/w2/index "$T"; echo junk >.git/worktrees/w2/index"#);
    assert_eq!(f.worker("gone")["missing"], true);
    assert_ne!(f.worker("w2")["problems"], json!([]));
    assert_eq!(f.worker("w1")["problems"], json!([]));
    f.order(&["remove", "w2"]).run().exits(2);
    f.sh(r#"cp "$T/index" .git/worktrees/w2/"#);
}

#[test]
fn a_new_worker_of_an_old_name_starts_with_no_escapes() {
    let f = Fixture::nested();
    f.sh(r#"treeguard new a -- mkdir "$MAIN/stray"; has a escapes 1; treeguard remove -f a; treeguard new a; has a escapes 0"#);
}

#[test]
fn diff_is_a_patch_of_all_the_work_and_changes_nothing() {
    let f = Fixture::apart();
    f.sh(r#"
        commit "$WT" committed text; commit . only-in-main text
        (cd "$WT"; echo staged >staged; git add staged; echo edited >>README.md; rm -r docs
         printf '\0\1' >binary; echo new >$'odd \xff\nname'; ln -s README.md link; mkdir data; touch data/ignored)
        state() { cksum .git/worktrees/w1/index; git count-objects; }
        before=$(state)
        treeguard diff w1 >"$T/patch"
        same "$(state)" "$before"
        (cd "$OTHER"; git apply "$T/patch")
        diff -r -x .git -x data "$WT" "$OTHER""#);
    let diff = f.order(&["diff", "w1", "--json"]).json();
    assert!(
        diff["files"].as_array().unwrap().contains(&json!({"path": "README.md", "added": 1, "deleted": 0})),
        "{diff}"
    );
    f.order(&["diff", "w1", "--stat"]).run().exits(0).prints("7 files changed");
}
