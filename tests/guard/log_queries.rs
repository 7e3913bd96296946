//! `treeguard log`, on logs written by hand where times and damage matter, and on real ones.

use crate::support::{Fixture, in_both_layouts, text, write};
use rustix::process::Signal;
use serde_json::{Value, json};
use std::io::Write;
use std::path::Path;

/// An event of 16 January 2026 at 10:MINUTE.
fn event(minute: u32, worker: &str, decision: &str, path: impl AsRef<Path>) -> Value {
    json!({"v": 1, "time": format!("2026-01-16T10:{minute:02}:00.000Z"), "worker": worker, "pid": minute,
        "process": "sh", "op": "write", "decision": decision, "path": path.as_ref(), "rule": "some-rule"})
}

fn with(mut event: Value, key: &str, value: impl Into<Value>) -> Value {
    event[key] = value.into();
    event
}

fn append(f: &Fixture, file: &str, lines: &str) {
    let dir = f.common.join("treeguard/log");
    std::fs::create_dir_all(&dir).unwrap();
    let mut file = std::fs::File::options().create(true).append(true).open(dir.join(file)).unwrap();
    file.write_all(lines.as_bytes()).unwrap();
}

fn record(f: &Fixture, events: impl IntoIterator<Item = Value>) {
    for event in events {
        let alarm = matches!(event["decision"].as_str(), Some("blocked" | "redirected")) && event["routine"] != true;
        append(f, if alarm { "escapes.jsonl" } else { "routine.jsonl" }, &format!("{event}\n"));
    }
}

fn a_day(f: &Fixture) {
    record(
        f,
        [
            event(1, "w1", "allowed", f.wt.join("README.md")),
            with(event(2, "w1", "redirected", f.main.join("issues/a.md")), "target", text(&f.wt.join("issues/a.md"))),
            event(3, "w2", "private", f.other.join(".env")),
            event(4, "w2", "blocked", f.wt.join("docs/README.md")),
            with(event(5, "w2", "redirected", f.main.join("__pycache__/a.pyc")), "routine", true),
            with(
                with(event(6, "w2", "allowed", f.other.join("docs")), "op", "rename"),
                "to",
                text(&f.other.join("manual")),
            ),
            event(7, "w2", "allowed", f.other.join("README.md")),
        ],
    );
}

#[track_caller]
fn minutes(f: &Fixture, dir: &Path, args: &[&str]) -> Vec<u64> {
    let lines = f.treeguard(["log", "--json"]).args(args).env("TZ", "UTC").dir(dir).ok();
    lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["pid"].as_u64().unwrap()).collect()
}

#[test]
fn filters_select_and_combine() {
    in_both_layouts(|f| {
        a_day(f);
        let (in_wt, in_main) = (f.wt.join("issues/a.md"), f.main.join("README.md"));
        for (args, expected) in [
            (&[][..], &[1, 2, 3, 4, 5, 6, 7][..]),
            (&["--worker", "w1"], &[1, 2]),
            (&["--escapes"], &[2, 4, 5]),
            (&["--alarms"], &[2, 4]),
            (&["--escapes", "--worker", "w2"], &[4, 5]),
            (&["--decision", "private,blocked"], &[3, 4]),
            (&["--since", "2026-01-16 10:03", "--until", "2026-01-16T12:05+02:00"], &[3, 4, 5]),
            (&["--since", "now"], &[]),
            (&["README.md"], &[1, 7]),
            (&["README"], &[]),
            (&["issues/", ".env"], &[2, 3]),
            (&["docs/README.md"], &[4, 6]),
            (&["manual"], &[6]),
            (&[text(&in_wt)], &[2]),
            (&[text(&in_main)], &[]),
            (&["--path", "*.md"], &[1, 2, 4, 7]),
            (&["--path", "issues"], &[2]),
            (&["*.md"], &[]),
        ] {
            for dir in [&f.main, &f.wt] {
                assert_eq!(minutes(f, dir, args), expected, "{args:?} in {dir:?}");
            }
        }
        assert_eq!(minutes(f, &f.wt.join("docs"), &["--path", "*.md"]), [4, 6]);
        assert_eq!(minutes(f, &f.wt.join("docs"), &["../README.md"]), [1, 7]);
    });
}

#[test]
fn bad_filters_are_errors() {
    let f = Fixture::nested();
    f.treeguard(["log", "--since", "soon"]).run().exits(2).says("2026-01-16");
    f.treeguard(["log", "--since", "1h", "--until", "2h"]).run().exits(2).says("later than");
    f.treeguard(["log", "--path", "a["]).run().exits(2).says("no valid pattern");
    f.treeguard(["log", "--worker", "w9"]).run().exits(0).says("knows no worker w9");
}

#[test]
fn no_log_is_an_empty_log() {
    let f = Fixture::nested();
    assert_eq!(f.treeguard(["log", "--exit-code"]).run().says("the log is empty").ok(), "");
    assert_eq!(f.treeguard(["log", "--json"]).ok(), "");
    assert_eq!(f.treeguard(["log", "--summary", "--json"]).json(), json!([]));
}

#[test]
fn the_table_and_the_summary_read_well() {
    let f = Fixture::nested();
    a_day(&f);
    let log = |args: &[&str]| f.treeguard(["log"]).args(args).env("TZ", "UTC").ok();
    let table = "\
TIME                 WORKER  STEP  PROCESS  DECISION    OP       PATH
2026-01-16 10:02:00  w1      -     sh       redirected  write    main:issues/a.md -> w1:issues/a.md
2026-01-16 10:04:00  w2      -     sh       blocked     write    w1:docs/README.md (some-rule)
2026-01-16 10:05:00  w2      -     sh       redirected  write    main:__pycache__/a.pyc (routine)";
    assert_eq!(log(&["--escapes"]), table);
    let summary = "\
WORKER  ALLOWED  PRIVATE  REDIRECTED  BLOCKED  NOT ROUTINE  LAST
w1      1        0        1           0        1            2026-01-16 10:02:00
w2      2        1        1           1        1            2026-01-16 10:07:00";
    assert_eq!(log(&["--summary"]), summary);
}

#[test]
fn exit_code_fails_on_alarms_alone() {
    let f = Fixture::nested();
    a_day(&f);
    f.treeguard(["log", "--exit-code"]).run().exits(1).says("2 escapes");
    f.treeguard(["log", "--exit-code", "--summary"]).run().exits(1);
    f.treeguard(["log", "--exit-code", "--follow"]).run().exits(1);
    f.treeguard(["log", "--exit-code", "--since", "2026-01-16T10:05Z"]).run().exits(0).prints("(routine)");
}

#[test]
fn a_closed_pipe_ends_it_quietly_and_hides_no_alarm() {
    let f = Fixture::nested();
    append(&f, "routine.jsonl", &format!("{}\n", event(1, "w1", "allowed", "/f")).repeat(20_000));
    record(&f, [event(2, "w1", "blocked", "/f")]);
    let status = |options: &str| {
        f.shell(&format!("treeguard log {options} | head -1 >/dev/null; echo ${{PIPESTATUS[0]}}")).run()
    };
    for options in ["", "--json", "--follow", "--follow --alarms"] {
        assert_eq!(status(options).prints("0").stderr, "");
    }
    status("--exit-code").prints("1");
    f.shell("treeguard log >/dev/full").run().exits(2).says("cannot write");
}

#[test]
fn damage_is_skipped_with_a_warning_and_a_torn_alarm_is_no_success() {
    let f = Fixture::nested();
    append(&f, "routine.jsonl", &format!("{{\"v\":1,\"ti\n{}\n{{\"v\":2}}\n", "x".repeat(3 << 20)));
    record(&f, [event(1, "w1", "allowed", "/f")]);
    f.treeguard(["log", "--exit-code"]).run().exits(0).prints("/f").says("2 damaged lines").says("later release");
    append(&f, "escapes.jsonl", r#"{"v":1,"time":"2026-01-16T10:02:00.000Z","wor"#);
    f.treeguard(["log", "--exit-code"]).run().exits(2).says("may be an escape");
    f.treeguard(["log", "--exit-code", "--since", "2026-01-16T10:03Z"]).run().exits(0);
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let f = Fixture::nested();
    let name = "a\u{1b}[2J\n\u{7f}\u{9b}\u{202e}b";
    record(&f, [with(with(event(1, name, "blocked", f.main.join(name)), "process", name), "rule", name)]);
    for args in [&[][..], &["--summary"], &["--json"], &["--export"], &["--summary", "--json"]] {
        let printed = f.treeguard(["log"]).args(args).ok();
        assert!(printed.contains("[2J") && printed.chars().all(|c| matches!(c, ' '..='~' | '\n')), "{printed:?}");
    }
    assert_eq!(f.events()[0].path, f.main.join(name));
}

#[test]
fn an_export_names_the_host_and_the_repository() {
    let f = Fixture::apart();
    f.in_main("git remote set-url origin https://bot:token@example.com/app.git");
    let stored = event(1, "w1", "blocked", "/f");
    record(&f, [stored.clone()]);
    let expected = with(with(stored, "host", f.plain("uname -n")), "repository", text(&f.main));
    assert_eq!(f.treeguard(["log", "--export"]).json(), with(expected, "remote", "https://example.com/app.git"));
}

#[test]
fn follow_shows_events_from_before_the_log_exists() {
    let f = Fixture::nested();
    let follower = f.treeguard(["log", "--follow"]).spawn();
    record(&f, [event(1, "w1", "allowed", "/first")]);
    let follower = follower.until_it_prints("/first");
    record(&f, [event(2, "w1", "blocked", "/second")]);
    let follower = follower.until_it_prints("/second");
    follower.signal(Signal::TERM);
    assert_eq!(follower.wait().stdout.lines().count(), 3);
}

#[test]
fn a_real_save_by_rename_is_one_write_in_the_table_and_two_events_in_json() {
    in_both_layouts(|f| {
        f.guarded(r#"echo new >"$MAIN/issues/.tmp81"; mv "$MAIN/issues/.tmp81" "$MAIN/issues/BUG-2.md""#);
        for args in [&["--alarms"][..], &["issues/BUG-2.md"]] {
            let table = f.treeguard(["log"]).args(args).ok();
            assert_eq!(table.lines().count(), 2, "{table}");
            assert!(table.ends_with("redirected  write    main:issues/BUG-2.md -> w1:issues/BUG-2.md"), "{table}");
        }
        let ops: Vec<_> = f.events().into_iter().map(|event| event.op).collect();
        assert!(ops.contains(&"create".into()) && ops.contains(&"rename".into()), "{ops:?}");
    });
}

#[test]
fn a_worker_can_ask_who_touched_a_file_whose_worktree_has_gone() {
    in_both_layouts(|f| {
        f.second_worker().guarded(r"echo x >>README.md; echo x >$'caf\xe9'");
        f.in_main(r#"git worktree remove --force "$OTHER""#);
        write(f.wt.join("docs/keep"), "");
        f.guard(&[], "cd docs; treeguard log ../README.md").run().exits(0).prints("w2:README.md");
        f.shell(r"treeguard log $'caf\xe9'").run().exits(0).prints(r"w2:caf\xe9");
    });
}
