//! A worker comes back, however it was removed.

use crate::support::{Fixture, assert_absent, in_both_formats, read};
use serde_json::json;

const WORK: &str = "echo one >one; git add one; git commit -qm one; echo wip >>one; git stash -q; git config my.key value
    git tag mine; echo staged >staged; git add staged; echo more | tee -a staged .env >>README.md; mv docs manual
    head -c 300K /dev/urandom >picture; ln -s one link; mkdir -p data/empty; echo rows >data/db; chmod 700 issues/BUG-1.md
    echo patched >node_modules/pad/1.js";
const FORGET: &str = "git reflog expire --expire=now --all; git gc -q --prune=now";

fn at_work(f: &Fixture) -> String {
    f.in_main("mkdir -p node_modules/pad; echo main | tee node_modules/pad/{1..200}.js >.env");
    f.guarded(WORK);
    f.files_and_git()
}

#[test]
fn each_kind_of_removal_is_undone() {
    in_both_formats(|f| {
        let before = at_work(f);
        for removal in [
            r#"git worktree remove --force "$WT"; git branch -qD w1"#,
            r#"rm -rf "$WT""#,
            r#"rm -rf "$WT"; git worktree prune"#,
            "treeguard remove --force w1; git branch -qD w1; git for-each-ref --format='delete %(refname)' refs/treeguard/saved | git update-ref --stdin",
            r#"rm -rf "$WT"; treeguard remove --force w1"#,
        ] {
            f.in_main(&format!("{removal}; treeguard run -w w2 -- true; treeguard clean; {FORGET}"));
            assert_absent(&f.wt);
            f.treeguard(["history", "-w", "w1"]).dir(&f.main).run().exits(0).prints("echo one");
            f.treeguard(["undo", "-w", "w1"]).dir(&f.main).run().exits(0).says("brought back w1");
            assert_eq!(f.files_and_git(), before, "after {removal}");
        }
        f.guarded("git reset -q --hard; git stash pop -q; git commit -qam 'still its own'");
    });
}

#[test]
fn a_worktree_that_is_removed_under_a_running_command_comes_back() {
    let f = Fixture::nested();
    f.guarded("echo hour >plan");
    let agent = f.guard(&[], "echo minute >note; echo ready; await removed").spawn().until_it_prints("ready");
    f.in_main(r#"git clean -qffdx; git worktree prune"#);
    f.treeguard(["undo", "-w", "w1"]).dir(&f.main).ok();
    f.release("removed");
    agent.wait();
    assert_eq!(f.guarded("cat plan note | xargs"), "hour minute");
}

#[test]
fn a_worktree_that_is_removed_as_soon_as_run_returns_comes_back_whole() {
    let f = Fixture::nested();
    f.in_main(
        r#"treeguard run w1 -- sh -c 'for n in $(seq 500); do echo $n >file-$n; done; git add file-1; echo more >>file-1'
        git worktree remove --force "$WT"; git gc -q --prune=now; treeguard undo w1"#,
    );
    assert_eq!(f.plain("cat file-* | wc -l; git show :file-1"), "501\n1");
}

#[test]
fn files_and_index_come_back_where_they_differ() {
    for work in [
        "git rm -q --cached README.md",
        "git rm -q --cached README.md; git commit -qm untracked",
        "git rm -qr --cached docs; echo docs >>.gitignore; git commit -qam ignored",
        "git update-index --split-index; echo 1 >new; git add new; echo 2 >new",
    ] {
        for removal in [r#"git worktree remove --force "$WT""#, "treeguard remove --force w1"] {
            let f = Fixture::nested();
            let look = "git status --porcelain; git ls-files --stage; ls; cat README.md docs/*";
            f.guarded(work);
            let before = f.plain(look);
            f.in_main(&format!("{removal}; git gc -q --prune=now; treeguard undo w1"));
            assert_eq!(f.plain(look), before, "{work}; {removal}");
        }
    }
}

#[test]
fn a_worker_whose_link_a_sandbox_has_renamed_keeps_its_records() {
    let f = Fixture::nested();
    f.guarded("echo stashed >>README.md; git stash -q; echo work >notes");
    f.in_main("cd .git/worktrees/w1; mv treeguard .treeguard.claude-sandbox-quarantine-0123456789ab");
    assert_eq!(f.guarded("git stash list | wc -l; rm notes"), "1");
    f.plain("treeguard undo; treeguard unmount");
    assert_eq!(f.guarded("git stash list | wc -l; cat notes"), "1\nwork");
    assert_eq!(f.in_main("treeguard status --removed --json"), "[]");
    assert_absent(f.common.join("worktrees/w1/treeguard"));
    f.in_main(r#"git worktree remove --force "$WT"; treeguard undo w1"#);
    assert_eq!(f.guarded("git stash list | wc -l; cat notes"), "1\nwork");
}

#[test]
fn a_removed_worker_is_listed_and_its_history_can_be_read() {
    let f = Fixture::nested();
    f.guarded("echo hour >plan");
    f.guarded("git clean -qf");
    f.in_main("treeguard remove w1");
    let order = |args: &[&str]| f.treeguard(args).dir(&f.main);
    let listed = order(&["status", "--removed", "--json"]).json();
    assert_eq!([&listed[0]["worker"], &listed[0]["branch"], &listed[1]], [&json!("w1"), &json!("w1"), &json!(null)]);
    order(&["diff", "w1", "--step", "2"]).run().exits(0).prints("-hour");
    assert_eq!(order(&["restore", "-w", "w1", "--print", "plan"]).ok(), "hour");
    for (command, status) in
        [(&["restore", "-w", "w1", "plan"][..], 1), (&["undo", "w1", "--step", "2"], 1), (&["sync", "w1"], 2)]
    {
        order(command).run().exits(status).says("treeguard undo -w w1");
    }
    order(&["undo", "w1", "--dry-run"]).run().exits(0).says("would bring back");
    assert_absent(&f.wt);
    order(&["undo", "w1"]).ok();
    assert_eq!(order(&["status", "--removed", "--json"]).json(), json!([]));
    assert_eq!(f.plain("treeguard undo; cat plan"), "hour");
}

#[test]
fn a_new_worker_of_the_same_name_starts_clean_and_the_old_one_comes_back_beside_it() {
    let f = Fixture::nested();
    f.guarded("echo old >file; git add file; git commit -qm old; echo wip >file; git stash -q; echo hour >plan");
    f.in_main(r#"git worktree remove --force "$WT"; git worktree add -q -B w1 "$WT" main"#);
    assert_eq!((f.guarded("git stash list; echo new >plan"), f.story().len()), (String::new(), 1));
    let id = f.treeguard(["status", "--removed", "--json"]).json()[0]["id"].as_str().unwrap().to_owned();
    let back = f.treeguard(["undo", "-w", &id, "--json"]).json();
    let name = format!("w1-{id}");
    assert_eq!([&back["worker"], &back["brought_back"]["branch"]], [&name, &name]);
    let seen = f.treeguard(["run", "-w", &name, "--", "sh", "-c", "cat file plan; git stash list | wc -l"]).ok();
    assert_eq!((seen, read(f.wt.join("plan"))), ("old\nhour\n1".into(), "new".into()));
}

#[test]
fn a_commit_from_outside_is_not_set_back_by_an_older_step() {
    let f = Fixture::nested();
    f.guarded("echo agent | tee README.md >plan; git add README.md");
    f.plain("echo person >README.md; git commit -qam person");
    f.in_main(r#"git worktree remove --force "$WT""#);
    f.treeguard(["undo", "-w", "w1"]).dir(&f.main).run().exits(0).says("later commits have changed 1 file (README.md)");
    assert_eq!(f.plain("git status --porcelain; cat README.md"), "?? plan\nperson");
}

#[test]
fn an_unfinished_rebase_comes_back() {
    let f = Fixture::nested();
    f.in_main("echo theirs >README.md; git commit -qam theirs");
    f.guarded("echo ours >README.md; git commit -qam ours; fails git rebase main");
    let before = f.files_and_git();
    f.in_main(&format!(r#"git worktree remove --force "$WT"; {FORGET}; treeguard undo -w w1"#));
    assert_eq!(f.files_and_git(), before);
    f.guarded("echo both >README.md; git add -A; GIT_EDITOR=true git rebase --continue");
}

#[test]
fn a_return_that_fails_half_way_stops_a_start_and_goes_on() {
    let f = Fixture::nested();
    let before = at_work(&f);
    f.in_main(
        r#"git worktree remove --force "$WT"; echo '* filter=broken' >.git/info/attributes
        git config filter.broken.smudge false; git config filter.broken.required true"#,
    );
    f.treeguard(["undo", "-w", "w1"]).dir(&f.main).run().exits(2).says("run this command again");
    f.guard(&[], "true").run().exits(125).says("treeguard undo -w w1");
    f.in_main("rm .git/info/attributes; git config --remove-section filter.broken; treeguard undo -w w1");
    assert_eq!(f.files_and_git(), before);
}

#[test]
fn what_was_carried_from_main_is_a_step() {
    let f = Fixture::nested();
    f.in_main("echo person | tee -a README.md >new; treeguard new a --carry; cd .worktrees/a; git checkout -q .; git clean -qf");
    assert_eq!(f.in_main("git status --porcelain; treeguard restore -w a new; cat .worktrees/a/new"), "person");
}

fn remove_and_undo(f: &Fixture, removal: &str) -> crate::support::Outcome {
    f.in_main(removal);
    f.treeguard(["undo", "-w", "w1"]).dir(&f.main).run().exits(0)
}

const BY_GIT: &str = r#"git worktree remove --force "$WT""#;

#[test]
fn a_database_does_not_come_back_with_a_log_that_was_folded_outside() {
    let f = Fixture::nested();
    let sql = |code: &str| {
        format!(r#"python3 -c "import os, sqlite3; db = sqlite3.connect('a.db', isolation_level=None); {code}""#)
    };
    f.guarded(&sql(
        "db.executescript('pragma journal_mode=wal; create table t(x); insert into t values(1)'); os._exit(0)",
    ));
    f.in_main(&format!(r#"cd "$WT"; {}"#, sql("db.execute('select * from t').fetchall(); db.close()")));
    f.guarded(&sql("db.execute('insert into t values(2)'); db.close()"));
    remove_and_undo(&f, BY_GIT);
    assert_eq!(f.guarded(&sql("print(db.execute('select sum(x) from t').fetchone()[0])")), "3");
}

#[test]
fn what_was_moved_away_does_not_come_back_in_a_new_folder_of_that_name() {
    let f = Fixture::nested();
    f.guarded("mv docs manual; mkdir docs empty; echo new >docs/new");
    let before = f.files_and_git();
    for removal in [BY_GIT, "treeguard remove --force w1"] {
        remove_and_undo(&f, removal);
        assert_eq!(f.files_and_git(), before, "after {removal}");
    }
}

#[test]
fn what_main_has_lost_too_is_named_and_inherited_once_main_has_it() {
    let f = Fixture::nested();
    let install = "mkdir -p node_modules/pad; echo main | tee node_modules/pad/{1,2}.js >.env";
    f.in_main(install);
    f.guarded("echo patched >node_modules/pad/1.js");
    remove_and_undo(&f, "git clean -qffdx").says(".env, node_modules").says("node_modules/pad/1.js");
    assert_absent(f.wt.join("node_modules"));
    f.in_main(install);
    assert_eq!(f.guarded("cat .env node_modules/pad/2.js | xargs"), "main main");
}

#[test]
fn a_workers_own_dependencies_come_back_whole_or_not_at_all() {
    for removal in [BY_GIT, "treeguard remove w1"] {
        let f = Fixture::nested();
        f.guarded("mkdir -p node_modules/pad; echo own >node_modules/pad/1.js");
        f.guarded("echo patched >>node_modules/pad/1.js");
        remove_and_undo(&f, removal);
        assert_eq!(f.guarded("xargs <node_modules/pad/1.js"), "own patched");

        f.guarded("echo large | tee node_modules/pad/{1..200}.js");
        f.guarded("echo patched >>node_modules/pad/1.js");
        remove_and_undo(&f, removal).says("not kept").says("node_modules/pad/1.js");
        assert_absent(f.wt.join("node_modules"));
    }
}
