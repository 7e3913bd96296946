//! No row is lost between the inside and the outside, and no worker reaches the person's database.

use crate::support::{Fixture, assert_absent, read};

fn with_rows() -> Fixture {
    let f = Fixture::nested();
    f.install("rows", concat!("#!/usr/bin/env python3\n", include_str!("programs/rows.py")));
    f
}

#[test]
fn writers_inside_and_outside_keep_every_row() {
    for mode in ["wal", "delete"] {
        let f = with_rows();
        f.plain(&format!("mkdir data; rows data/dev.db make {mode}"));
        let writers = [
            f.guard(&[], "rows data/dev.db add 150"),
            f.guard(&[], "rows data/dev.db add 150"),
            f.guard(&[], r#"rows "$MAIN/data/dev.db" add 150"#),
            f.shell("rows data/dev.db add 150"),
        ];
        let writers = writers.map(|writer| writer.spawn().until_it_prints("ready"));
        f.release("add");
        for writer in writers {
            writer.wait().ok();
        }
        assert_eq!([f.plain("rows data/dev.db count"), f.guarded("rows data/dev.db count")], ["600 ok"; 2], "{mode}");
        f.guarded("rows data/dev.db add 5");
        f.treeguard(["undo"]).ok();
        assert_eq!(f.plain("rows data/dev.db count"), "600 ok");
    }
}

#[test]
fn mains_database_is_copied_whole_while_it_is_written() {
    let f = with_rows();
    f.in_main("mkdir data; rows data/dev.db make wal; rows data/unusual make wal");
    f.release("add");
    let writers = ["dev.db", "unusual"].map(|name| {
        let holder = f.shell(&format!("rows data/{name} hold")).dir(&f.main).spawn().until_it_prints("ready");
        [holder, f.shell(&format!("rows data/{name} add 1500")).dir(&f.main).spawn().until_it_prints("ready")]
    });
    for path in ["data/dev.db", "$MAIN/data/dev.db", "$MAIN/data/unusual"] {
        let counted = f.guard(&[], &format!(r#"rows "{path}" count"#)).ok();
        assert!(counted.ends_with(" ok") && counted != "0 ok", "{path}: {counted}");
    }
    f.release("hold");
    for writer in writers.into_iter().flatten() {
        writer.wait().ok();
    }
    assert_eq!(f.in_main("rows data/dev.db count"), "1501 ok");
}

#[test]
fn an_inherited_database_stays_the_workers_until_it_is_dropped() {
    let f = with_rows();
    f.release("add");
    f.in_main("mkdir -p data/.hidden node_modules; rows data/dev.db make wal; cp data/dev.db data/.hidden/a.db");
    f.guarded("true");
    assert_absent(f.wt.join("data/.hidden"));
    f.in_main("rows data/dev.db add 3");
    // It leaves its row in the log.
    f.guarded(r#"rows data/dev.db hold >"$T/out" & soon test -s "$T/out"; kill -9 $!"#);
    f.in_main("treeguard remove w1; treeguard undo -w w1");
    f.treeguard(["private", "--drop", "data/dev.db"]).ok();
    assert_eq!(f.plain("ls data"), "dev.db");
    f.treeguard(["undo"]).ok();
    assert_eq!(f.guarded("rows data/dev.db count"), "1 ok");
    f.treeguard(["private", "--drop", "data/dev.db"]).ok();
    assert_eq!(f.guarded("rows data/dev.db count"), "3 ok");
}

const URL: &str = "postgres://me:secret@localhost/shop";

#[test]
fn no_way_to_mains_dotenv_file_names_its_database() {
    let f = Fixture::nested();
    f.in_main(&format!("echo DATABASE_URL={URL} >.env"));
    let first = f.treeguard(["run", "--", "true"]).run().says("values of its own for DATABASE_URL in .env");
    assert!(!first.stderr.contains("secret"));
    assert_eq!(f.treeguard(["run", "--", "true"]).run().stderr, "");
    let own = format!("DATABASE_URL={URL}_w1");
    assert_eq!(f.guard(&[], "env | grep ^DATABASE_URL").env("DATABASE_URL", URL).ok(), own);
    for script in ["cat .env", r#"cat "$MAIN/.env""#, r#"cp "$MAIN/.env" .; cat .env"#] {
        assert_eq!(f.guarded(script), own, "{script}");
    }
    let hook = || f.guard(&[], "treeguard hook codex").stdin(r#"{"hook_event_name": "PostToolUse"}"#).ok();
    assert!(hook().contains("DATABASE_URL"));
    assert_eq!(hook(), "");
}

#[test]
fn the_env_table_reaches_a_copy_that_was_made_before_it() {
    let f = Fixture::nested();
    f.in_main(&format!("echo DATABASE_URL={URL} >.env"));
    f.guarded("true");
    f.policy("[env]\nDATABASE_URL = '{main}'\nSITE = 'http://{name}.localhost:{port}'");
    let port = f.guarded("echo $TREEGUARD_PORT");
    assert_eq!(read(f.wt.join(".env")), format!("DATABASE_URL={URL}\nSITE=http://w1.localhost:{port}"));
    for mistake in ["A = '$(id)'", "A = '{nmae}'", "hide = ['a']", "'a b' = 'c'"] {
        f.policy(format!("[env]\n{mistake}"));
        f.guard(&[], "true").run().exits(125).says("line 2");
    }
}
