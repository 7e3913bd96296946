//! A push is logged, and drops no commit from a branch that is not the worker's own.

use crate::support::{Fixture, in_both_formats, read};
use serde_json::Value;

const REMOTES: &str = r#"git -C "$ORIGIN" for-each-ref refs/heads"#;

fn pushes(f: &Fixture) -> Vec<Value> {
    let lines = f.in_main("treeguard log --json");
    lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).filter(|it| it["op"] == "push").collect()
}

#[test]
fn no_push_rewinds_or_deletes_anothers_branch() {
    in_both_formats(|f| {
        f.in_main("git commit -q --allow-empty -m mate; git push -q origin main main:release");
        let before = f.plain(REMOTES);
        for push in [
            "git push -f origin HEAD:main",
            "git push origin +HEAD:release",
            "git push origin :release",
            "git push --force-with-lease origin HEAD:release",
            "git push --no-verify -f origin HEAD:release",
            "git -c core.hooksPath=/dev/null push --delete origin release",
            "git push --mirror origin",
            r#"env -i "$(command -v git)" push -f "$ORIGIN" HEAD:release"#,
        ] {
            f.refused(push);
            assert_eq!(f.plain(REMOTES), before, "{push}");
        }
        f.policy("own = ['release']");
        f.guard(&[], "git push -qf origin HEAD:release").ok();
        assert_ne!(f.plain(REMOTES), before);
    });
}

#[test]
fn a_mirror_deletes_no_branch_and_a_submodule_rewinds_none() {
    let f = Fixture::nested();
    f.in_main("git push -q origin main:team");
    let before = f.plain(REMOTES);
    f.refused("git push --mirror origin");
    f.refused("git -c remote.origin.mirror=true push origin");
    f.guarded(r#"git submodule -q add "$ORIGIN" lib; git -C lib commit -q --amend -m other"#);
    f.refused("git -C lib push -f origin HEAD:main");
    assert_eq!(f.plain(REMOTES), before);
}

#[test]
fn the_remote_is_asked_for_its_default_branch() {
    let f = Fixture::nested();
    f.in_main(r#"git -C "$ORIGIN" symbolic-ref HEAD refs/heads/release; git switch -q release"#);
    f.here("git commit -q --amend -m other; git push -qf origin HEAD").run().exits(1).says("not yours to rewind");
}

#[test]
fn each_push_is_logged_with_its_old_and_new_value() {
    in_both_formats(|f| {
        let script = "git commit -q --allow-empty -m one; git push -q origin w1; git rev-parse HEAD
            git commit -q --allow-empty --amend -m two; git push -qf origin w1; git rev-parse HEAD
            git push -qn origin w1:dry; git push -q origin :w1";
        let printed = f.guard(&[], script).ok();
        let (one, two) = printed.split_once('\n').unwrap();
        let values = Vec::from_iter(pushes(f).iter().map(|it| format!("{} {}", it["push"]["old"], it["push"]["new"])));
        assert_eq!(values, [format!("null {one:?}"), format!("{one:?} {two:?}"), format!("{two:?} null")]);
        assert!(f.in_main("treeguard log").contains(&format!("origin w1 {}..{}", &one[..7], &two[..7])));
    });
}

#[test]
fn the_projects_own_hook_still_runs_and_can_refuse() {
    let f = Fixture::nested();
    f.install("check", "#!/bin/sh\necho $1 $(cut -d' ' -f3) >\"$T/seen\"\nexit 1\n");
    f.in_main(r#"mkdir "$T/hooks"; cp "$T/bin/check" "$T/hooks/pre-push"; git config core.hooksPath "$T/hooks""#);
    f.guarded(r#"fails git push -q origin w1; same "$(git config core.hooksPath)" "$T/hooks""#);
    assert_eq!(read(f.top.join("seen")), "origin refs/heads/w1");
    assert!(pushes(&f).is_empty());
}

#[test]
fn in_main_the_branch_that_is_checked_out_is_its_own_unless_it_is_the_default() {
    let f = Fixture::nested();
    let amend_and_push = "git commit -q --allow-empty --amend -m other; git push -qf origin HEAD";
    f.here(amend_and_push).run().exits(1).says("not yours to rewind");
    f.in_main("git switch -q release");
    f.here(amend_and_push).ok();
}
