//! What comes back of the worktree's files, and what is never replaced unasked.

use crate::support::{Fixture, assert_absent, in_both_layouts, read, write};

#[test]
fn each_kind_of_change_to_files_is_undone_by_either_path() {
    in_both_layouts(|f| {
        f.in_main("mkdir only-main; echo mains >only-main/file");
        f.guarded(
            r#"mkdir -p tool/{empty,locked} data; echo run >tool/run; chmod 750 tool/run; ln -s run tool/link; mkfifo tool/pipe
            echo x | tee tool/locked/file "tool/$(printf 'odd\377\n"')" >tool/unreadable; chmod 555 tool/locked; chmod 200 tool/unreadable
            seq 300000 >data/large; : >tool/nothing"#,
        );
        for script in [
            "chmod -R u+rwx tool; rm -r tool data; echo file >tool",
            "echo more >>README.md; echo more >>data/large; truncate -s 3 docs/guide.md",
            "echo x | dd of=data/large bs=1 seek=7 conv=notrunc status=none; chmod 600 data/large",
            "mv data/large moved; echo more >>moved; mv docs manual; echo over >manual/guide.md; mkdir docs",
            "mv docs a; mv issues docs; mv a issues; mv README.md docs/BUG-1.md",
            "rm tool/link; mkdir tool/link; echo x >tool/link/file; ln -sf elsewhere README.md; chmod 700 src",
            r#"sed -i s/guide/manual/ "$MAIN/docs/guide.md"; echo more >>"$MAIN/only-main/file"; rm -r "$MAIN/data""#,
            "mkdir -m 700 closed; cp -aT closed src",
            r#"mv "$MAIN/only-main" "$MAIN/taken""#,
            "touch -r README.md \"$T/time\"; echo README >README.md; touch -r \"$T/time\" README.md",
        ] {
            f.is_undone(script);
        }
    });
}

#[test]
fn a_removed_file_that_is_still_open_or_has_another_name_comes_back_as_it_was() {
    let f = Fixture::nested();
    f.guarded("echo one >open; echo two >linked; ln linked other");
    f.guarded("exec 3>>open; rm open linked; echo late >&3");
    f.plain("echo person >other");
    f.treeguard(["undo"]).ok();
    assert_eq!(f.plain("cat open linked other | xargs"), "one two person");

    let outside = f.shell("exec 3<>open; echo ready; await removed; echo late >&3").spawn().until_it_prints("ready");
    f.guarded("rm open");
    f.release("removed");
    outside.wait().ok();
    f.treeguard(["undo"]).ok();
    assert_eq!(read(f.wt.join("open")), "one");
}

#[test]
fn an_edit_through_one_hard_link_is_undone_for_all() {
    let f = Fixture::nested();
    f.guarded("echo one >a; ln a b");
    f.is_undone("echo two >>a");
    assert_eq!(f.plain("stat -c %h a"), "2");
}

#[test]
fn a_source_file_comes_back_newer_than_what_was_built_from_it() {
    let f = Fixture::nested();
    f.guarded("mkdir data; echo out >data/out; touch -d 2001-01-01 README.md data/out");
    f.guarded("echo changed | tee README.md >data/out");
    f.plain("touch -d '1 minute ago' \"$T/built\"; treeguard undo; [ README.md -nt \"$T/built\" ]; [ data/out -ot \"$T/built\" ]");
}

#[test]
fn a_later_edit_stops_an_undo_and_force_keeps_it() {
    let f = Fixture::nested();
    f.guarded("echo agent | tee -a README.md >other");
    f.plain("echo person >>README.md");
    for flags in [&["undo"][..], &["undo", "--dry-run"]] {
        f.treeguard(flags).run().exits(1).says("README.md").says("--force");
    }
    assert_eq!(f.plain("cat README.md other | xargs"), "readme agent person agent");
    f.treeguard(["undo", "--force"]).run().exits(0).says("later changes to README.md");
    assert_eq!(f.plain("cat README.md; ls other 2>/dev/null || true"), "readme");
    f.treeguard(["undo"]).ok();
    assert_eq!(f.plain("cat README.md other | xargs"), "readme agent person agent");
}

#[test]
fn an_edit_that_a_step_wrote_over_is_not_lost_to_its_undo() {
    let f = Fixture::nested();
    let agent =
        f.guard(&[], "echo first >note; echo ready; await edit; echo second >note").spawn().until_it_prints("ready");
    write(f.wt.join("note"), "the person's\n");
    f.release("edit");
    agent.wait().ok();
    f.treeguard(["undo"]).run().exits(1).says("note");
    assert_eq!(f.treeguard(["restore", "note", "--print"]).ok(), "the person's");
}

#[test]
fn an_earlier_step_is_undone_only_where_no_later_one_builds_on_it() {
    let f = Fixture::nested();
    f.guarded("echo 1 | tee a b >c");
    let first = f.last_step();
    f.guarded("echo 2 >>a; touch b; cp c d; mv d c");
    f.treeguard(["undo", "--step", &first]).run().exits(1).says("to:\n  a\n");
    f.treeguard(["undo", "--step", &first, "--", "b", "c"]).ok();
    assert_eq!(f.plain("cat a; ls b c 2>/dev/null || true"), "1\n2");
}

#[test]
fn a_folder_that_holds_someone_elses_file_stays() {
    let f = Fixture::nested();
    f.guarded("mkdir -p new/inner; echo agent >new/inner/agents");
    write(f.wt.join("new/inner/mine"), "mine");
    f.treeguard(["undo"]).run().exits(0).says("new stays");
    assert_eq!(f.plain("find new -type f"), "new/inner/mine");

    f.guarded("rm README.md; mkdir README.md");
    write(f.wt.join("README.md/mine"), "mine");
    f.treeguard(["undo"]).run().exits(1).says("README.md/mine");
    f.plain("treeguard undo --force; same $(<README.md) readme; treeguard undo; same $(<README.md/mine) mine");
}

#[test]
fn dependencies_and_caches_are_not_kept_but_move_back_with_their_folder() {
    let f = Fixture::nested();
    f.plain("mkdir -p src/node_modules/pad target vendor; echo x | tee src/node_modules/pad/{1..200} target/{CACHEDIR.TAG,out} >vendor/mine");
    f.is_undone("mv src lib; mv target old-target");
    f.guarded("rm -r src/node_modules target vendor");
    let step = f.steps().pop().unwrap();
    assert_eq!(step["not_kept"], serde_json::json!(["src/node_modules", "target"]));
    f.treeguard(["undo"]).run().exits(0).says("not kept, and so not taken back: src/node_modules, target");
    assert_eq!(read(f.wt.join("vendor/mine")), "x");
    assert_absent(f.wt.join("target"));
}

#[test]
fn removed_dependencies_are_inherited_again_with_the_changes_by_hand() {
    let f = Fixture::nested();
    f.in_main("mkdir -p node_modules/pad; echo main | tee node_modules/pad/{1..200}.js >.env");
    f.guarded("echo good >work; echo patched >node_modules/pad/1.js; rm node_modules/pad/2.js; echo own >>.env");
    let before = f.files_and_git();
    for script in ["rm -r node_modules", "git clean -qfdx"] {
        f.guarded(script);
        f.treeguard(["undo"]).run().exits(0).says("copied node_modules from main again");
        assert_eq!(f.files_and_git(), before, "after {script}");
    }
    f.guarded(r#"cat node_modules/pad/3.js "$MAIN/node_modules/pad/3.js""#);
}

#[test]
fn a_plain_undo_does_not_pass_over_an_install_and_names_the_cure() {
    let f = Fixture::nested();
    f.guarded("echo good >work");
    f.guarded("mkdir node_modules; touch node_modules/{1..200}.js");
    f.treeguard(["undo"]).run().exits(1).says("step 2 changed only node_modules").says("--step 1");
    assert_eq!(read(f.wt.join("work")), "good");
    f.is_undone("echo broken >node_modules/1.js");
    let log = f.treeguard(["log"]).ok();
    assert!(log.lines().count() < 12 && log.contains("w1:node_modules (400 changes)"), "{log}");
}

#[test]
fn an_ignored_input_comes_back_with_the_present_time() {
    let f = Fixture::nested();
    f.in_main("echo main >.env");
    f.guarded("mkdir data; echo good | tee data/config.h >.env; touch -d 2001-01-01 .env data/config.h");
    f.guarded("echo bad >.env");
    f.guarded("echo bad >data/config.h");
    f.plain(
        r#"touch -d '1 minute ago' "$T/built"; treeguard undo -- data/config.h; treeguard undo --step 2
        [ .env -nt "$T/built" ]; [ data/config.h -nt "$T/built" ]"#,
    );
}

#[test]
fn a_refusal_over_later_steps_suggests_going_back_to_before_the_step() {
    let f = Fixture::nested();
    f.guarded("echo good >a");
    let before = f.files_and_git();
    f.guarded("echo bad >a");
    f.guarded("echo worse >a; git add a; git commit -qm bad");
    f.treeguard(["undo", "--step", "2"]).run().exits(1).says("--before 2");
    f.plain("echo person >b; cp a \"$T/a\"; echo person >a");
    assert!(!f.treeguard(["undo", "--step", "2"]).run().exits(1).stderr.contains("--before"));
    f.plain("rm b; cp \"$T/a\" a; treeguard undo --before 2");
    assert_eq!(f.files_and_git(), before);
}

#[test]
fn restore_gives_the_latest_version_whichever_way_it_was_written() {
    let f = Fixture::nested();
    for script in
        [r#"echo 1 >"$MAIN/notes""#, "echo 2 >notes", "echo 3 >notes; sleep 2.1; echo scratch >notes; rm notes"]
    {
        f.guarded(script);
    }
    assert_eq!(f.plain("treeguard restore notes; cat notes"), "3");
    assert_eq!(f.plain("for n in 1 2 3; do treeguard restore notes --print --version $n; done | xargs"), "1 2 3");
    assert_eq!(f.plain("treeguard restore notes; cat notes; treeguard undo; cat notes"), "2\n3");
    f.plain("rm notes; mkdir notes");
    f.treeguard(["restore", "notes"]).run().exits(1).says("a folder is there now");
}

#[test]
fn commands_that_overlap_lose_nothing() {
    let f = Fixture::nested();
    f.plain("echo hour | tee notes >log");
    let before = f.files_and_git();
    let long = "exec 3>>log; echo one | tee -a notes >&3; echo ready; await short; echo two >&3; rm notes; git add -A; git commit -qm long";
    let long = f.guard(&[], long).spawn().until_it_prints("ready");
    f.guarded("echo other >>notes; mv log old.log; git commit -q --allow-empty -m short");
    f.release("short");
    long.wait().ok();
    f.treeguard(["undo", "--before", "1"]).ok();
    assert_eq!(f.files_and_git(), before);
}

#[test]
fn a_folder_that_was_closed_to_its_owner_is_undone() {
    let f = Fixture::nested();
    f.guarded("echo oops >docs/guide.md; chmod 644 docs");
    assert_eq!(f.plain("treeguard undo; cat docs/guide.md"), "guide");
}

#[test]
fn a_steps_patch_outlasts_later_edits_and_git_applies_it() {
    let f = Fixture::nested();
    f.guarded(
        r"echo agent >>README.md; printf '\0\1' >binary; rm docs/guide.md; mv issues/BUG-1.md bug; chmod +x src/app/*",
    );
    let (step, tree) = (f.last_step(), "git add -A; git write-tree");
    let expected = f.plain(tree);
    f.plain("git reset -q --hard");
    f.plain(&format!(
        "treeguard diff --step {step} --binary | git apply; treeguard diff --step {step} --stat | grep -q '5 files changed'"
    ));
    assert_eq!(f.plain(tree), expected);
    f.treeguard(["diff", "--step", &step]).run().exits(0).prints("Binary files /dev/null and b/binary differ");
    f.treeguard(["history", "--patch", "--", "README.md"]).run().exits(0).prints("+agent");
    let since = f.treeguard(["diff", "--since", "1h", "--json", "--", "docs"]).json();
    assert_eq!(since["files"], serde_json::json!([{"path": "docs/guide.md", "added": 0, "deleted": 1}]));
}

#[test]
fn a_worker_sees_an_undo_at_once_and_can_undo_only_its_own_steps() {
    let f = Fixture::nested();
    f.second_worker().guarded("echo theirs >note");
    f.guarded("rm README.md");
    f.guarded(
        r#"fails cat README.md "$MAIN/README.md"; echo own >own; treeguard undo; cat README.md "$MAIN/README.md" own"#,
    );
    f.turned_down("treeguard undo w2", "only its own steps").exits(1);
}

#[test]
fn a_write_through_a_new_hard_link_is_undone_for_the_old_name() {
    let f = Fixture::nested();
    f.is_undone("ln README.md other; echo x >other");
    f.is_undone("ln README.md other; echo more >>other; rm other");
    ["cp -al README.md other", "echo x >other", "rm other"].iter().for_each(|script| drop(f.guarded(script)));
    assert_eq!(f.plain("treeguard undo --since 1h --force; cat README.md"), "readme");
}

#[test]
fn a_file_that_is_being_written_is_not_replaced_unasked() {
    let f = Fixture::nested();
    f.guarded("echo one >log");
    let server = f.guard(&[], "exec 3>>log; echo ready; await asked; echo three >&3").spawn().until_it_prints("ready");
    f.guarded("echo two >>log");
    f.treeguard(["undo"]).run().exits(1).says("still writing to").says("log");
    f.release("asked");
    server.wait().ok();
    assert_eq!(f.plain("xargs <log"), "one two three");
}

#[test]
fn a_tracked_file_in_an_ignored_vendor_folder_is_kept() {
    let f = Fixture::nested();
    f.plain("mkdir vendor; echo one >vendor/p; git add vendor; echo vendor >>.gitignore; git commit -qam vendor; echo two >vendor/p");
    f.is_undone("git reset -q --hard");
    f.is_undone("git rm -qf vendor/p; git commit -qm gone");
}

#[test]
fn half_of_a_rename_never_leaves_the_file_nowhere() {
    let f = Fixture::nested();
    f.guarded("mv README.md moved");
    assert_eq!(f.plain("treeguard undo -- moved; git status --porcelain"), "");
    f.plain("seq 400000 >large");
    f.guarded("mv large moved");
    assert_eq!(f.plain("echo person >>moved; treeguard undo --force; tail -n 1 large"), "400000");
    assert_eq!(f.plain("treeguard undo; tail -n 2 moved | xargs"), "400000 person");

    // An edit that comes before the seal changes the only copy, so the file stays where it is.
    f.plain("seq 400001 >early");
    let agent = f.guard(&[], "mv early late; echo ready; await end").spawn().until_it_prints("ready");
    f.plain("echo person >>late");
    f.release("end");
    agent.wait().ok();
    f.shell("treeguard undo --force").run().says("not kept, and so not taken back: early, late");
    assert_eq!(f.plain("tail -n 2 late | xargs"), "400001 person");
}

#[test]
fn a_plain_undo_takes_the_command_that_wrote_last() {
    let f = Fixture::nested();
    let slow = f.guard(&[], "echo x >early; echo ready; await quick; rm README.md").spawn().until_it_prints("ready");
    f.guarded("echo x >good");
    f.release("quick");
    slow.wait().ok();
    assert_eq!(f.plain("treeguard undo; git status --porcelain"), "?? good");
}
