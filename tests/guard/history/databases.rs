//! A database comes back whole, or stays as it is.

use crate::support::{Fixture, eventually, read};

/// `sql STATEMENT...` prints the rows. With `serve` among them, it stays, and runs the rest once it is asked to.
const SQL: &str = r#"#!/usr/bin/env python3
import os, sqlite3, sys, time
db, top = sqlite3.connect("data/app.db", isolation_level=None), os.environ["T"]
for statement in sys.argv[1:]:
    if statement == "serve":
        open(top + "/up", "w").close()
        while not os.path.exists(top + "/released-ask"):
            time.sleep(0.02)
    elif statement == "stay":
        open(top + "/answered", "w").close()
        time.sleep(200)
    elif statement == "crash":
        os._exit(0)
    else:
        for row in db.execute(statement):
            print(*row)
"#;
const ROWS: &str = "sql 'pragma integrity_check' 'select count(*) from t' | xargs";

fn with_a_database(mode: &str) -> Fixture {
    let f = Fixture::nested();
    f.install("sql", SQL);
    f.guarded(&format!(
        "mkdir data; sql 'pragma journal_mode={mode}' 'create table t(x)' 'insert into t values (1), (2)'"
    ));
    f
}

#[test]
fn a_database_comes_back_in_each_journal_mode() {
    for mode in ["delete", "wal"] {
        let f = with_a_database(mode);
        // In WAL mode the third row is then only in the log.
        f.guarded("sql 'insert into t values (3)' crash");
        f.guarded("sql 'delete from t'");
        assert_eq!(f.guarded(ROWS), "ok 0");
        f.treeguard(["undo"]).ok();
        assert_eq!(f.guarded(ROWS), "ok 3", "{mode}");
        f.guarded("rm data/*");
        f.treeguard(["restore", "data/app.db"]).ok();
        assert_eq!(f.guarded(ROWS), "ok 3", "{mode}");
    }
}

#[test]
fn rows_that_a_server_deleted_come_back_once_it_has_ended() {
    let f = with_a_database("wal");
    f.guarded(r#"setsid sql 'select * from t' serve 'delete from t' stay &>/dev/null & soon test -e "$T/up""#);
    f.guarded("echo good >README.md");
    f.release("ask");
    eventually("the server has answered", || f.top.join("answered").exists());
    for flags in [&["undo"][..], &["undo", "--force"]] {
        let refusal = f.treeguard(flags).run().exits(1).says("data/app.db").says("treeguard stop w1");
        assert!(!refusal.stderr.contains("--force"), "{refusal}");
    }
    f.plain("treeguard stop w1; treeguard undo");
    assert_eq!((f.guarded(ROWS), read(f.wt.join("README.md"))), ("ok 2".into(), "good".into()));
}

#[test]
fn a_folder_that_is_a_database_is_never_set_back_by_half() {
    let f = Fixture::nested();
    f.guarded("mkdir -p data/pg/base; echo 1 | tee data/pg/{PG_VERSION,base/table} >data/pg/log");
    f.guarded("echo 2 | tee data/pg/base/table >data/pg/log");
    f.guarded("echo 3 >data/pg/log");
    for flags in [&["undo", "--step", "2"][..], &["undo", "--step", "2", "--force", "--", "data/pg/base/table"]] {
        let refusal = f.treeguard(flags).run().exits(1).says("data/pg").says("--before 2");
        assert!(!refusal.stderr.contains("--force"), "{refusal}");
    }
    f.treeguard(["restore", "data/pg/log"]).run().exits(1).says("part of a database");
    assert_eq!(f.plain("treeguard undo --before 2 -- data/pg/log; cat data/pg/{base/table,log} | xargs"), "1 1");
}
