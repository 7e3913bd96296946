//! `treeguard scan`: what changed in the main checkout behind the guard's back.

use crate::support::{Fixture, eventually, in_both_layouts, read, write};
use std::fs;

const UNFINISHED_WORK: &str = "echo draft >>README.md; echo idea >notes.md; rm docs/guide.md
    echo KEY=1 >.env; mkdir -p node_modules/a/lib; echo 1 | tee node_modules/a/index.js node_modules/a/lib/b.js >/dev/null";

fn with_unfinished_work() -> Fixture {
    let f = Fixture::nested();
    f.in_main(&format!("{UNFINISHED_WORK}; treeguard scan --baseline"));
    f
}

/// As `CHANGE PATH`. The exit status must agree.
#[track_caller]
fn changes(f: &Fixture, options: &[&str]) -> Vec<String> {
    let outcome = f.treeguard(["scan", "--json"]).args(options).dir(&f.main).run();
    let report = outcome.json();
    let changes = report["changes"].as_array().unwrap();
    outcome.exits(i32::from(!changes.is_empty()));
    changes.iter().map(|it| format!("{} {}", it["change"].as_str().unwrap(), it["path"].as_str().unwrap())).collect()
}

#[test]
fn each_kind_of_leak_is_listed() {
    for (leak, expected) in [
        ("mkdir new; echo x >new/file", &["added new/file"][..]),
        ("echo x >>issues/BUG-1.md", &["modified issues/BUG-1.md"]),
        ("chmod +x issues/BUG-1.md", &["modified issues/BUG-1.md"]),
        ("mv issues tickets", &["deleted issues/BUG-1.md", "added tickets/BUG-1.md"]),
        (r#"cp -p notes.md "$T/old"; echo IDEA >notes.md; touch -r "$T/old" notes.md"#, &["modified notes.md"]),
        ("rm notes.md", &["deleted notes.md"]),
        ("git checkout -q README.md", &["reverted README.md"]),
        ("git add README.md", &["staged README.md"]),
        ("echo KEY=2 >.env", &["modified .env"]),
        ("rm .env", &["deleted .env"]),
        ("echo 2 >node_modules/a/lib/b.js", &["modified node_modules"]),
        ("rm node_modules/a/lib/b.js", &["modified node_modules"]),
        ("mkdir data; echo x >data/db", &["added data"]),
        ("git init -q clone; echo x >clone/file", &["added clone"]),
        ("git switch -q release", &["switched .git/HEAD"]),
        ("git commit -q --amend -m other", &["rewritten .git/HEAD"]),
        ("git config core.hooksPath /tmp", &["modified .git/config"]),
        ("echo x >.git/hooks/pre-commit", &["added .git/hooks/pre-commit"]),
    ] {
        let f = with_unfinished_work();
        f.in_main(leak);
        let before = f.snapshot();
        assert_eq!(changes(&f, &[]), expected, "{leak}");
        f.assert_unchanged(&before);
    }
}

#[test]
fn commits_merges_and_workers_are_no_leak() {
    let f = with_unfinished_work();
    for honest in [
        r#"touch notes.md; ln node_modules/a/index.js "$T/linked""#,
        r#"cd "$WT"; echo x >>issues/BUG-1.md; git commit -qam work; git push -qu origin w1; echo x >scratch"#,
        "echo more >>README.md; git commit -qm mine README.md docs/guide.md",
        "git merge -q --no-edit w1",
        "git worktree add -q .worktrees/w3; git worktree add -q .claude/worktrees/w4",
        r#"for tree in "$WT" "$OTHER" w3 w4; do git worktree remove --force "$tree"; done"#,
        "git add notes.md; git commit -qm notes; git rm -q notes.md; git commit -qm gone",
        "sed -i /node_modules/d .gitignore; git commit -qam unignore",
    ] {
        f.in_main(honest);
        assert_eq!(changes(&f, &[]), [""; 0], "{honest}");
    }
}

#[test]
fn shared_folders_are_left_out_and_ignored_files_can_be() {
    let f = Fixture::apart();
    f.policy("share = [\"state\"]");
    f.in_main("mkdir state; treeguard scan --baseline; echo x >state/db; echo x >.env; echo x >$'bad\\e\\xff'");
    assert_eq!(changes(&f, &["--no-ignored"]), ["added bad\u{1b}\u{fffd}"]);
    let table =
        f.treeguard(["scan"]).run().exits(1).prints(r"bad\u{1b}\xff").prints(".env (ignored)").says("2 changes");
    assert!(!table.stdout.contains("w1"));
    f.treeguard(["scan", "--baseline"]).ok();
    f.treeguard(["scan"]).run().exits(0).says("has not changed");
}

#[test]
fn without_a_usable_baseline_it_fails_and_names_the_cure() {
    let f = Fixture::nested();
    f.treeguard(["scan"]).run().exits(2).says("scan --baseline");
    write(f.common.join("treeguard/baseline.json"), "{");
    f.treeguard(["scan"]).run().exits(2).says("scan --baseline");
}

#[test]
fn a_baseline_that_is_listed_late_swallows_no_leak() {
    let f = with_unfinished_work();
    let file = f.common.join("treeguard/baseline.json");
    let mut baseline: serde_json::Value = serde_json::from_str(&read(&file)).unwrap();
    baseline["listing"].take();
    fs::write(file, baseline.to_string()).unwrap();
    f.in_main("echo x >leak; rm issues/BUG-1.md");
    assert_eq!(changes(&f, &[]), ["deleted issues/BUG-1.md", "added leak"]);
}

#[test]
fn mount_records_a_baseline_and_a_second_mount_keeps_it() {
    in_both_layouts(|f| {
        f.in_main(UNFINISHED_WORK);
        f.treeguard(["mount"]).ok();
        eventually("main is listed", || read(f.common.join("treeguard/baseline.json")).contains("\"files\""));
        f.guarded(r#"echo x >"$MAIN/redirected"; echo x >>.env; git commit -q --allow-empty -m work; treeguard scan"#);
        f.in_main("echo x >leak; rm notes.md");
        f.second_worker().treeguard(["mount"]).ok();
        f.turned_down("treeguard scan --baseline", "inside its guard");
        f.turned_down("treeguard scan", "changes since").prints("leak");
        assert_eq!(changes(f, &[]), ["added leak", "deleted notes.md"]);
    });
}
