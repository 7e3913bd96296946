//! What earlier releases stored still opens, and what a later one stored is not misread.

use crate::support::{Fixture, Layout, git_is_at_least, read, text, write};
use include_dir::{Dir, include_dir};
use std::fs;
use std::path::{Path, PathBuf};

static LOG: Dir = include_dir!("$CARGO_MANIFEST_DIR/tests/fixtures/format-1/log");
static LAYER: Dir = include_dir!("$CARGO_MANIFEST_DIR/tests/fixtures/format-1/layer");
static SAVED: Dir = include_dir!("$CARGO_MANIFEST_DIR/tests/fixtures/format-1/saved");
static LAYER_2: Dir = include_dir!("$CARGO_MANIFEST_DIR/tests/fixtures/format-2/layer");
static INHERITED: Dir = include_dir!("$CARGO_MANIFEST_DIR/tests/fixtures/format-2/inherited");
static MADE: Dir = include_dir!("$CARGO_MANIFEST_DIR/tests/fixtures/format-2/made");
static HISTORY: Dir = include_dir!("$CARGO_MANIFEST_DIR/tests/fixtures/format-2/history");
static APPENDED: Dir = include_dir!("$CARGO_MANIFEST_DIR/tests/fixtures/format-2/appended");
static REMOVED: Dir = include_dir!("$CARGO_MANIFEST_DIR/tests/fixtures/format-2/removed");
static HISTORY_3: Dir = include_dir!("$CARGO_MANIFEST_DIR/tests/fixtures/format-3/history");
static REFTABLE_LAYER: Dir = include_dir!("$CARGO_MANIFEST_DIR/tests/fixtures/format-2/reftable-layer");

fn unpack(sample: &Dir, to: PathBuf) -> PathBuf {
    fs::create_dir_all(&to).unwrap();
    sample.extract(&to).unwrap();
    to
}

/// The repository that the samples were made in, with the same commits.
fn sample_repository() -> Fixture {
    let f = Fixture::without_git(Layout::Apart);
    f.in_main(
        r#"export GIT_AUTHOR_DATE='1800000000 +0000' GIT_COMMITTER_DATE='1800000000 +0000'
        rm -r docs issues src; printf '.env\nnode_modules/\n' >.gitignore
        git init -q; git add -A; git commit -qm first; git tag shared
        mkdir -p node_modules/pad; echo main | tee .env node_modules/pad/{index,gone}.js untracked
        git worktree add -q -b w1 "$WT"; cd "$WT"; git branch side
        echo stashed >README.md; git stash -q; git stash drop -q"#,
    );
    f
}

fn layer_of(f: &Fixture) -> PathBuf {
    unpack(&LAYER, f.common.join("worktrees/w1/treeguard/layer"))
}

#[test]
fn a_log_of_format_1_is_read() {
    let f = sample_repository();
    unpack(&LOG, f.common.join("treeguard/log"));
    assert_eq!(f.treeguard(["log"]).run().exits(0).prints("notes.md").stderr, "");
    let events = f.events();
    assert_eq!((events.len(), events.iter().filter(|event| event.path_hex.is_some()).count()), (21, 2));
    let rename = f.logged("redirected", "/tmp/sample/main/untracked");
    assert_eq!((&*rename.op, &*rename.process, rename.pid), ("rename", "mv", 529));
    assert_eq!(rename.target.as_deref(), Some(Path::new("/tmp/sample/w1/taken")));
    assert_eq!(f.logged("blocked", "/tmp/sample/main/README.md").rule, "main-unlink");
}

#[test]
fn a_private_layer_of_format_1_is_shown_and_takes_more() {
    let f = sample_repository();
    layer_of(&f);
    f.treeguard(["private"]).run().exits(0).prints("/tmp/sample/site/edited.py").prints("/tmp/sample/site/gone.py");
    f.grant("side");
    f.guarded(
        r#"same $(<.env) PORT=2; same "$(find node_modules -type f | sort | xargs)" "node_modules/added.js node_modules/pad/index.js"
        [ ! -e "$MAIN/untracked" ]; same $(git tag) mine; same $(git config my.key) kept
        git stash pop -q; same $(<README.md) stashed; git commit -qam more; git branch -f side
        rm node_modules/pad/index.js"#,
    );
    assert_eq!(f.guarded("ls node_modules/pad"), "");
}

#[test]
fn an_upgrade_puts_the_layers_files_on_the_disk_and_keeps_what_they_hid() {
    let f = sample_repository();
    let layer = layer_of(&f);
    write(f.wt.join(".env"), "ON_DISK=1");
    let before = f.treeguard(["private", "--json"]).ok();
    f.guard(&[], "true").run().exits(0).says(".env is now what the worker saw");
    assert_eq!(f.treeguard(["restore", ".env", "--print"]).ok(), "ON_DISK=1");
    let look = "cat .env; find node_modules -type f | sort | xargs";
    assert_eq!(f.plain(look), "PORT=2\nnode_modules/added.js node_modules/pad/index.js");
    assert_eq!(f.treeguard(["private", "--json"]).ok(), before);
    assert_eq!(
        (read(layer.join("format")), fs::read_dir(layer.join("files")).unwrap().count()),
        ("2 283d4321bf36".into(), 0)
    );
    f.treeguard(["private", "--drop", "node_modules/pad"]).ok();
    assert_eq!(f.plain("ls node_modules/pad | xargs"), "gone.js index.js");
}

#[test]
fn an_upgrade_that_was_cut_short_is_done_again() {
    let f = sample_repository().without_lingering();
    layer_of(&f);
    f.guarded("true");
    f.plain("rm node_modules/added.js; echo main >node_modules/pad/gone.js");
    layer_of(&f);
    assert_eq!(f.guard(&[], "find .env node_modules -type f | sort | xargs").run().exits(0).stderr, "");
    assert_eq!(f.plain("find node_modules -type f | sort | xargs"), "node_modules/added.js node_modules/pad/index.js");
}

#[test]
fn an_upgrade_keeps_what_main_has_lost_what_was_removed_and_what_lies_behind_a_symlink() {
    let f = sample_repository();
    let layer = layer_of(&f);
    f.in_main("rm .env; echo x >.envrc; echo .envrc >>.git/info/exclude");
    f.plain(r#"ln -s "$MAIN/node_modules" ."#);
    write(
        layer.join("removed.journal"),
        [fs::read(layer.join("removed.journal")).unwrap(), b"+.envrc\0\0".into()].concat(),
    );
    let seen = f.guarded("cat .env; fails test -e .envrc; find node_modules/ -type f | sort | xargs");
    assert_eq!(seen, "PORT=2\nnode_modules/added.js node_modules/pad/index.js");
    f.treeguard(["private", "--drop", ".envrc"]).ok();
    assert_eq!(read(f.wt.join(".envrc")), "x");
}

#[test]
fn before_its_upgrade_a_layer_of_format_1_can_be_dropped_from_copied_from_and_removed() {
    let f = sample_repository();
    layer_of(&f);
    f.treeguard(["private", "--drop", ".env"]).ok();
    f.in_main("treeguard remove w1 --force; treeguard undo -w w1");
    f.guarded("test -f node_modules/added.js");

    let f = sample_repository();
    layer_of(&f);
    f.treeguard(["private", "--drop", ".env"]).ok();
    f.treeguard(["private", "--copy", "node_modules"]).ok();
    assert_eq!(
        f.plain("cat .env; ls node_modules node_modules/pad | xargs"),
        "main\nnode_modules: added.js pad node_modules/pad: index.js"
    );
}

#[test]
fn a_record_of_inherited_files_and_a_layer_of_format_2_are_read() {
    let f = sample_repository();
    let state = f.common.join("worktrees/w1/treeguard");
    unpack(&LAYER_2, state.join("layer"));
    unpack(&INHERITED, state.join("inherited"));
    f.plain("mkdir -p node_modules/pad; : >.env; echo own >.env.local; touch node_modules/{.package-lock.json,pad/index.js}");
    let changes = f.treeguard(["private", "--json"]).json();
    let removed = changes.as_array().unwrap().iter().filter(|change| change["change"] == "removed");
    assert_eq!(Vec::from_iter(removed.map(|change| &change["path"])), ["node_modules/pad/gone.js"]);
    assert!(!changes.to_string().contains(".env.local"), "{changes}");
    assert_eq!(f.guarded(r#"cat "$MAIN/.env"; ls node_modules/pad"#), "index.js");
}

#[test]
fn a_worktree_that_a_worker_made_in_format_2_is_still_its_own() {
    let f = sample_repository();
    f.plain("git worktree add -q --detach sub");
    unpack(&LAYER_2, f.common.join("worktrees/w1/treeguard/layer"));
    let id = read(f.common.join("worktrees/w1/treeguard/layer/format")).split_off(2);
    for note in MADE.files() {
        let moved = note.contents_utf8().unwrap().replace("/tmp/sample/w1", text(&f.wt));
        write(f.common.join(format!("worktrees/sub/treeguard/made-by-{id}")).join(note.path()), moved);
    }
    f.guarded("git -C sub commit -q --allow-empty -m own; git worktree remove sub");
    assert_eq!(f.in_main("ls .git/worktrees"), "w1");
}

#[test]
fn private_refs_of_a_reftable_repository_in_format_2_are_read() {
    if git_is_at_least(2, 45) {
        let f = Fixture::without_git(Layout::Apart);
        f.in_main(
            r#"export GIT_AUTHOR_DATE='1800000000 +0000' GIT_COMMITTER_DATE='1800000000 +0000'
            git init -q --ref-format=reftable; git commit -q --allow-empty -m first; git tag shared
            git tag -am own own; git tag -d own; git worktree add -q -b w1 "$WT""#,
        );
        unpack(&REFTABLE_LAYER, f.common.join("worktrees/w1/treeguard/layer"));
        assert_eq!(
            f.guarded("git tag; git describe; git reflog -1 --format='%gn %gs' refs/kept"),
            "own\nown\nTester why"
        );
    }
}

#[test]
fn saved_content_of_format_1_is_restored() {
    let f = sample_repository();
    let fnv = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let hash = text(&f.wt).bytes().fold(0xcbf2_9ce4_8422_2325, fnv);
    unpack(&SAVED, f.common.join(format!("treeguard/saved/v1/{hash:016x}")));
    assert_eq!(f.treeguard(["restore", "notes.md", "--version", "1", "--print"]).ok(), "first");
    f.treeguard(["restore", "notes.md"]).ok();
    assert_eq!(read(f.wt.join("notes.md")), "second");
}

#[test]
fn a_history_of_format_2_is_listed_and_undone() {
    let f = sample_repository();
    unpack(&HISTORY, f.common.join("treeguard/history/v1/sample"));
    f.policy("own = ['old']\nhistory_days = 36500");
    // A kept file is known by its time, which git does not store.
    f.in_main(
        "touch -d @1700000000 .git/treeguard/history/v1/sample/kept/*/*
        mkdir .git/worktrees/w1/treeguard; ln -s sample .git/worktrees/w1/treeguard/history",
    );
    f.treeguard(["history"]).run().exits(0).prints("removed notes.md").prints("git branch -qD old");
    assert_eq!(f.plain("treeguard undo --since 2020-01-01; cat notes.md; git log -1 --format=%s old"), "notes\nfirst");
}

/// For a large file, a step had no copy of what it appended to. That was known as the start of a later content.
fn with_an_appended_file(f: &Fixture) {
    let history = unpack(&APPENDED, f.common.join("treeguard/history/v1/sample"));
    let without_copies = |line: &str| {
        let rest = line[8..].replace(r#","blob":[1,3]"#, "").replace(r#","blob":[1,4]"#, "");
        format!("{:08x}{rest}\n", crc32fast::hash(rest.as_bytes()))
    };
    write(history.join("steps"), String::from_iter(read(history.join("steps")).lines().map(without_copies)));
    f.in_main("cd .git/treeguard/history/v1/sample; rm -r kept/1; touch -d @1700000001 kept/2/1");
    f.policy("history_days = 36500");
}

#[test]
fn a_history_of_format_2_keeps_its_numbers_and_what_it_owed_however_often_its_upgrade_is_killed() {
    for cut in 0..6 {
        let f = sample_repository();
        with_an_appended_file(&f);
        f.in_main("mkdir .git/worktrees/w1/treeguard; ln -s sample .git/worktrees/w1/treeguard/history");
        // Each round stops it at a later one of its renames.
        let kill = format!("inject=rename,renameat,renameat2:signal=KILL:when={}", cut + 1);
        f.command("strace").args(["-o", "/dev/null", "-e", &kill, "treeguard", "history"]).run();
        assert_eq!(f.plain("treeguard undo --step 2; xargs <log; treeguard undo --step 1; cat log"), "one two\none");
        assert_eq!(f.in_main("ls .git/treeguard/workers | wc -l; fails test -e .git/treeguard/history"), "1");
    }
}

#[test]
fn the_history_of_a_worktree_that_git_removed_in_format_2_is_a_removed_worker() {
    let f = sample_repository();
    unpack(&APPENDED, f.common.join("treeguard/history/v1/sample"));
    let listed = f.treeguard(["status", "--removed", "--json"]).json();
    let id = listed[0]["id"].as_str().unwrap();
    assert_eq!(f.treeguard(["restore", "-w", id, "--print", "log"]).ok(), "one\ntwo");
}

#[test]
fn what_remove_kept_in_format_2_comes_back_as_a_worker() {
    let f = sample_repository();
    f.in_main(r#"git worktree remove "$WT"; echo .worktrees >>.git/info/exclude"#);
    unpack(&REMOVED, f.common.join("treeguard/removed"));
    let look = "treeguard undo -w w1; treeguard run -w w1 -- sh -c 'cat .env data/db; git config my.key' | xargs";
    assert_eq!(f.in_main(look), "mine rows kept");
}

#[test]
fn a_removed_worker_of_format_3_comes_back() {
    let f = Fixture::without_git(Layout::Apart);
    f.in_main(
        r#"export GIT_AUTHOR_DATE='1800000000 +0000' GIT_COMMITTER_DATE='1800000000 +0000'
        rm -r docs issues src; printf '.env\nnode_modules/\n' >.gitignore; git init -q; git add -A; git commit -qm first"#,
    );
    unpack(&HISTORY_3, f.common.join("treeguard/workers/sample/history"));
    f.policy("history_days = 36500");
    f.in_main(r#"printf %s "$WT" >.git/treeguard/workers/sample/worktree; treeguard undo -w w1"#);
    assert_eq!(
        f.plain("git status --porcelain | xargs; cat e/f; tail -2 large | xargs"),
        "A staged ?? e/ ?? large\none\n14000 end"
    );
    assert_eq!(f.plain("treeguard undo --before 1; git status --porcelain"), "?? notes.md");
}

#[test]
fn a_private_layer_that_is_newer_or_damaged_is_refused_and_left_alone() {
    let f = sample_repository();
    for (name, content, words) in
        [("format", "3 283d4321bf36", "upgrade"), ("removed.journal", "?+a", "move that file")]
    {
        let file = layer_of(&f).join(name);
        write(&file, content);
        f.guard(&[], "true").run().exits(125).says(words);
        assert_eq!(read(&file), content);
    }
    fs::remove_file(layer_of(&f).join("removed.journal")).unwrap();
    assert_eq!(f.guarded("cat .env"), "PORT=2");
}
