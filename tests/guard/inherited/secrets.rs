//! An inherited secret is not committed by accident, whichever git adds and whatever `.gitignore` says.

use crate::support::{Fixture, assert_absent, read};

fn with_a_secret() -> Fixture {
    let f = Fixture::nested();
    f.in_main("echo SECRET=1 >.env");
    f
}

#[test]
fn what_the_branch_does_not_ignore_is_not_inherited() {
    let f = with_a_secret();
    f.in_main("echo .envrc >>.gitignore; echo x >.envrc");
    f.treeguard(["run", "--", "true"]).run().exits(0).says(".envrc is not inherited");
    assert_absent(f.wt.join(".envrc"));
    f.plain("echo .envrc >>.gitignore");
    assert_eq!(f.guarded("cat .envrc"), "x");
    f.plain("git checkout -q .gitignore");
    f.guarded("true");
    assert_absent(f.wt.join(".envrc"));
}

#[test]
fn a_copy_leaves_while_git_does_not_ignore_it() {
    for edit in ["echo '!.env*' >>.gitignore", "sed -i /env/d .gitignore", r#"echo other >"$MAIN/.gitignore""#] {
        let f = with_a_secret();
        f.guarded(edit);
        assert_eq!(f.plain("git add -A; git ls-files .env; git reset -q"), "", "{edit}");
        assert_eq!(f.guarded("git checkout -q .gitignore; soon test -f .env; cat .env"), "SECRET=1");
    }
}

#[test]
fn a_changed_copy_stays_and_is_added_only_by_its_name() {
    let f = with_a_secret();
    f.guarded("echo OWN=1 >>.env; echo '!.env*' >>.gitignore");
    f.refused("git add -A");
    f.logged("blocked", f.wt.join(".env"));
    assert_eq!(read(f.wt.join(".env")), "SECRET=1\nOWN=1");
    assert_eq!(f.guarded("git add .env; git add -A; git ls-files .env"), ".env");
}

#[test]
fn drop_takes_mains_copy_in_the_place_of_the_workers_own() {
    let f = with_a_secret();
    f.plain("echo OWN=1 >.env");
    f.guarded("mkdir data; echo own >data/seed");
    f.in_main("mkdir data; echo mains >data/seed");
    f.treeguard(["private", "--drop", ".env", "data/seed"]).ok();
    assert_eq!(f.guarded("cat .env data/seed | xargs"), "SECRET=1 mains");
    f.treeguard(["undo"]).ok();
    assert_eq!(f.guarded("cat .env data/seed | xargs"), "OWN=1 own");
}

#[test]
fn an_append_by_mains_path_goes_onto_what_was_shown_there() {
    let f = with_a_secret();
    let script = r#"echo ready; await added; echo OWN=1 >>"$MAIN/.env"; cat "$MAIN/.env" | xargs"#;
    let worker = f.guard(&[], script).spawn().until_it_prints("ready");
    f.in_main("echo NEW=1 >>.env");
    f.release("added");
    worker.wait().prints("SECRET=1 NEW=1 OWN=1");
}
