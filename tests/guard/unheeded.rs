//! What the user asks for works as meant, or treeguard says why not.

use crate::support::{Fixture, assert_absent, text};

#[test]
fn inside_a_guard_run_refuses_another_repository_and_other_options() {
    let f = Fixture::nested();
    f.guarded(
        r#"refuses() { code=0; "${@:2}" 2>"$T/said" || code=$?; same $code 125; grep -q -e "$1" "$T/said"; }
        git init -q data/inner; git -C data/inner commit -q --allow-empty -m first
        git -C data/inner worktree add -q ../inner-worker
        refuses 'outside this guard' treeguard run -C data/inner-worker -- touch "$PWD/data/inner/stray"
        refuses --on-escape treeguard run --on-escape block -- touch "$MAIN/stray"
        refuses --native treeguard run --native -- true
        refuses --id treeguard run --id other -- true
        treeguard run --on-escape redirect --id w1 -- true"#,
    );
    assert_absent(f.wt.join("stray"));
    assert_absent(f.wt.join("data/inner/stray"));
}

#[test]
fn a_policy_that_changed_under_a_workspace_is_named_even_with_quiet() {
    let f = Fixture::nested();
    f.treeguard(["mount"]).ok();
    f.policy("# only a comment");
    assert_eq!(f.guard(&[], "true").run().exits(0).stderr, "");
    f.policy(r#"block = ["docs/"]"#);
    f.guard(&[], "true").run().exits(0).says(".treeguard.toml").says("block");
}

#[test]
fn paths_in_the_policy_work_as_people_write_them() {
    let f = Fixture::nested();
    for form in ["./docs/", &format!("{}/docs", text(&f.main))] {
        f.policy(format!("block = [{form:?}]"));
        f.refused(r#"echo x >"$MAIN/docs/stray""#);
        f.treeguard(["unmount"]).run();
    }
    std::fs::create_dir(f.home.join("cache")).unwrap();
    for form in ["$HOME/cache", "${HOME}/cache", "~/cache"] {
        f.policy(format!("private = [{form:?}]"));
        f.guarded(r#"echo x >>"$HOME/cache/leak""#);
        assert_absent(f.home.join("cache/leak"));
        f.treeguard(["unmount"]).run();
    }
    for (line, cure) in [(r#"share = ["~/cache"]"#, "relative"), (r#"private = ["$NOT_SET/cache"]"#, "variable")] {
        f.policy(line);
        f.guard(&[], "true").run().exits(125).says("line 1").says(cure);
    }
}

#[test]
fn since_takes_times_as_people_type_them_and_refuses_one_to_come() {
    let f = Fixture::nested();
    f.guarded(r#"echo x >"$MAIN/x""#);
    let gate = |time: &str| f.treeguard(["log", "--alarms", "--exit-code", "--since", time]).run();
    let gits = ["%ai", "%aI", "%aD", "%ad", "@%at"].map(|form| f.plain(&format!("git log -1 --format={form}")));
    for time in gits.iter().map(String::as_str).chain(["Yesterday", "10 minutes ago", "10m", "@1700000000"]) {
        gate(time).exits(1).says("found 1 escape");
    }
    let outcome = gate("2999-01-01").says("--since");
    assert!(!matches!(outcome.status.code(), Some(0 | 1)), "{outcome}");
}
