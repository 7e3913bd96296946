//! `treeguard private` and `treeguard restore`: getting at what is not on the disk.

use crate::inherited::install_dependencies;
use crate::support::{Fixture, assert_absent, read};

fn with_private_changes() -> Fixture {
    let f = Fixture::apart();
    install_dependencies(&f);
    f.guarded("echo PORT=2 >.env; echo added >node_modules/added.js; rm node_modules/pad/index.js");
    f
}

/// The guard keeps caches, so each command must also work while one runs.
fn stopped_and_mounted(test: impl Fn(&Fixture)) {
    test(&with_private_changes());
    let f = with_private_changes();
    f.treeguard(["mount"]).ok();
    f.guarded("cat .env; ls -R node_modules");
    test(&f);
}

#[test]
fn private_lists_what_exists_only_in_the_private_layer() {
    stopped_and_mounted(|f| {
        let listing = f.treeguard(["private"]).run().exits(0).prints(".env").prints("node_modules").stdout;
        assert_eq!(f.guarded("treeguard private"), listing.trim_end());
        let json = f.treeguard(["private", "--json"]).json().to_string();
        assert!(json.contains(".env") && json.contains("added.js") && !json.contains("util.js"), "{json}");
        assert!(!f.second_worker().treeguard(["private", "--json"]).ok().contains(".env"));
    });
}

#[test]
fn dropping_brings_mains_files_back() {
    stopped_and_mounted(|f| {
        f.contained(f.treeguard(["private", "--drop", "node_modules"])).ok();
        assert_eq!(f.guarded("cat .env; ls node_modules; cat node_modules/pad/index.js"), "PORT=2\npad\npad");
        f.contained(f.treeguard(["private", "--drop", "../.env"]).dir(f.wt.join("docs"))).ok();
        assert_eq!(f.guarded("cat .env"), "PORT=1");
    });
}

#[test]
fn copying_puts_what_the_worker_sees_on_the_disk() {
    stopped_and_mounted(|f| {
        f.contained(f.treeguard(["private", "--copy", ".env", "node_modules"])).ok();
        let look = "cat .env; find node_modules -type f | sort | xargs";
        assert_eq!(f.plain(look), "PORT=2\nnode_modules/added.js node_modules/pad/lib/util.js");
        assert_eq!(f.guarded(look), f.plain(look));
        assert_eq!(f.logged("allowed", f.wt.join("node_modules")).process, "treeguard");
        f.guarded("echo PORT=3 >.env");
        assert_eq!(read(f.wt.join(".env")), "PORT=3");
    });
}

#[test]
fn a_path_with_nothing_private_is_refused_and_left_alone() {
    let f = with_private_changes();
    for path in ["README.md", "missing", "../w2/README.md"] {
        let outcome = f.contained(f.treeguard(["private", "--drop", path]));
        assert!(!outcome.status.success() && !outcome.stderr.is_empty(), "{outcome}");
    }
    assert_eq!(f.guarded("cat README.md .env"), "readme\nPORT=2");
}

#[test]
fn work_lost_to_a_copy_onto_itself_can_be_restored() {
    let f = Fixture::apart();
    f.guarded(r#"echo precious >"$MAIN/work.md"; cat "$MAIN/work.md" >work.md || true"#);
    assert_eq!(read(f.wt.join("work.md")), "");
    f.contained(f.treeguard(["restore", "work.md"])).ok();
    assert_eq!(read(f.wt.join("work.md")), "precious");
}

#[test]
fn work_that_a_redirected_write_replaced_can_be_restored_from_inside() {
    let f = Fixture::nested();
    let restored = f.guarded(
        r#"echo uncommitted >README.md; git show HEAD:README.md >"$MAIN/README.md"; treeguard restore README.md >&2; cat README.md"#,
    );
    assert_eq!(restored, "uncommitted");
}

#[test]
fn what_a_redirected_unlink_took_can_be_restored() {
    let f = Fixture::nested();
    f.guarded(r#"mkdir data; echo results >data/run.csv; chmod 640 data/run.csv; rm -r "$MAIN/data""#);
    assert_absent(f.wt.join("data"));
    f.contained(f.treeguard(["restore"]).arg(f.main.join("data/run.csv"))).ok();
    assert_eq!(f.plain("cat data/run.csv; stat -c %a data/run.csv"), "results\n640");
}

#[test]
fn listing_versions_changes_nothing() {
    let f = Fixture::nested();
    f.guarded(r#"for version in one two three; do echo $version >"$MAIN/notes"; done"#);
    let versions = f.treeguard(["restore", "notes", "--list", "--json"]).json();
    assert_eq!(versions.as_array().map(Vec::len), Some(3), "{versions}");
    assert_eq!(read(f.wt.join("notes")), "three");
}

#[test]
fn restoring_a_path_that_was_never_saved_says_so() {
    let f = Fixture::nested();
    f.treeguard(["restore", "README.md"]).run().exits(1).says("README.md");
    assert_eq!(read(f.wt.join("README.md")), "readme");
}

#[test]
fn a_folder_of_dependencies_is_one_row_and_caches_are_no_change() {
    let f = with_private_changes();
    f.plain("cd node_modules; echo outside >>pad/lib/util.js; mkdir .cache pad/__pycache__; touch .cache/x pad/__pycache__/a.pyc");
    let table = f.treeguard(["private"]).ok();
    let rows: Vec<_> = table.lines().skip(1).map(|row| Vec::from_iter(row.split_whitespace()).join(" ")).collect();
    assert_eq!(rows, ["written .env", "changed node_modules/ (2 written, 1 removed)"]);
    assert_eq!(f.treeguard(["private", "--json"]).json().as_array().map(Vec::len), Some(4));
    assert_eq!(f.status()["private_changes"], 2);
}

#[test]
fn what_is_dropped_can_be_brought_back_and_the_rest_stays() {
    stopped_and_mounted(|f| {
        f.treeguard(["private", "--drop", ".env", "node_modules/pad"]).ok();
        assert_eq!(f.guarded("cat .env node_modules/pad/index.js node_modules/added.js | xargs"), "PORT=1 pad added");
        assert_eq!(f.treeguard(["restore", ".env", "--print"]).ok(), "PORT=2");
        f.treeguard(["private", "--drop", "node_modules"]).ok();
        f.guarded("echo again >node_modules/added.js");
        f.treeguard(["private", "--drop", "node_modules"]).ok();
        assert_eq!(
            f.plain("for n in 1 2; do treeguard restore node_modules/added.js --print --version $n; done | xargs"),
            "added again"
        );
        f.guarded("rm -r src/node_modules");
        f.treeguard(["private", "--drop", "src"]).ok();
        assert_eq!(f.plain("cat src/node_modules/inner/index.js; treeguard private --json"), "inner\n[]");
    });
}

#[test]
fn copying_elsewhere_changes_nothing_here() {
    let f = with_private_changes();
    let before = f.treeguard(["private", "--json"]).ok();
    f.plain(r#"mkdir "$T/out"; treeguard private --copy node_modules .env --to "$T/out"; diff -r node_modules "$T/out/node_modules""#);
    assert_eq!((read(f.top.join("out/.env")), f.treeguard(["private", "--json"]).ok()), ("PORT=2".into(), before));
}
