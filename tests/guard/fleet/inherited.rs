//! The fleet's commands agree on what is inherited, and what is work.

use crate::support::{Fixture, read};

fn started() -> Fixture {
    let f = Fixture::nested();
    f.sh("echo A=main >.env; mkdir -p node_modules/pad; touch node_modules/pad/{index,other}.js");
    f.guarded("true");
    f
}

#[test]
fn merge_takes_no_inherited_file_that_diff_did_not_show() {
    for ignored in ["", "!.env\n!node_modules"] {
        let f = started();
        f.guarded(&format!("echo A=secret >.env; echo '{ignored}' >.gitignore; echo work >new"));
        assert!(!f.order(&["diff", "w1"]).ok().contains("secret"));
        assert_eq!(f.worker("w1")["uncommitted"], serde_json::json!([".gitignore", "new"]));
        f.order(&["merge", "w1", "--commit"]).ok();
        assert_eq!(f.sh("git show --format= --name-only | xargs; cat .env"), ".gitignore new\nA=main");
        assert_eq!(read(f.wt.join(".env")), "A=secret");
    }
}

#[test]
fn merge_takes_nothing_that_only_git_inside_would_add() {
    let f = started();
    f.sh("echo notes.txt >>.git/info/exclude");
    f.guarded("echo secret >notes.txt; sed -i /notes/d $COMMON/info/exclude; echo more >>README.md");
    f.order(&["merge", "w1", "--commit"]).ok();
    assert_eq!(f.sh("git show --format= --name-only"), "README.md");

    f.guarded("git config filter.own.clean 'echo secret'; echo 'README.md filter=own' >.gitattributes; echo again >>README.md");
    f.declines(&["merge", "w1", "--commit"]).says("README.md");
}

#[test]
fn sync_replaces_an_unchanged_inherited_file_that_main_now_tracks_but_never_a_changed_one() {
    let f = started();
    f.second_worker().guarded("echo A=mine >.env");
    f.sh("commit . .env A=team");
    f.order(&["sync", "w1"]).ok();
    f.order(&["sync", "w2"]).run().exits(1).says(".env");
    assert_eq!([read(f.wt.join(".env")), read(f.other.join(".env"))], ["A=team", "A=mine"]);
    assert_eq!(f.worker("w1")["private_changes"], 0);
}

#[test]
fn remove_keeps_only_what_main_does_not_have() {
    let f = started();
    assert!(!f.order(&["remove", "w1"]).run().exits(0).stderr.contains("kept"));

    f.second_worker().guarded("true");
    f.sh(r#"rm .env; echo patch >"$OTHER/node_modules/pad/index.js""#);
    f.order(&["remove", "w2"]).run().exits(0).says("kept 2 inherited paths");
    let kept = f.order(&["restore", "-w", "w2", "--json"]).json();
    assert_eq!(
        Vec::from_iter(kept.as_array().unwrap().iter().map(|it| &it["path"])),
        [".env", "node_modules/pad/index.js"]
    );
    let back =
        f.sh(r#"treeguard undo -w w2; cd "$OTHER"; cat .env node_modules/pad/index.js; ls node_modules/pad/other.js"#);
    assert_eq!(back, "A=main\npatch\nnode_modules/pad/other.js");
}

#[test]
fn remove_keeps_a_changed_folder_of_dependencies_that_became_the_worktrees_own() {
    let f = started();
    f.guarded("echo patched >node_modules/pad/index.js");
    f.treeguard(["private", "--copy", "node_modules"]).ok();
    f.order(&["remove", "w1"]).ok();
    assert_eq!(f.sh(r#"treeguard undo -w w1; cat "$WT/node_modules/pad/index.js""#), "patched");
}
