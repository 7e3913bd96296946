//! The budget, a full disk, damage, and kills.

use crate::faults::OWN_NAMESPACES;
use crate::support::{Fixture, assert_absent, eventually, is_alive, read};
use rustix::process::{Pid, Signal, kill_process};

const STORE: &str = r#""$MAIN"/.git/treeguard/history/v1/*"#;

#[test]
fn ignored_files_go_first_and_push_no_other_out() {
    let f = Fixture::nested();
    f.policy("history_size = '1 MiB'");
    f.plain("mkdir data; for n in 1 2 3 4 5; do head -c 400K /dev/urandom >data/$n; done; seq 40000 >work; head -c 2M /dev/urandom >huge");
    f.guarded("rm work");
    let first = f.last_step();
    for n in 1..=5 {
        f.guarded(&format!("rm data/{n}"));
    }
    f.steps();
    assert!(f.plain(&format!("du -sk {STORE} | cut -f1")).parse::<u32>().unwrap() < 1100);
    f.treeguard(["undo", "--since", "1h"]).run().exits(1).says("is not kept").says("data/1");
    assert_absent(f.wt.join("work"));
    f.plain(&format!("treeguard undo --step {first}; treeguard undo --since 1h --force; [ -s work ] && [ -s data/5 ]"));

    f.guarded("rm huge");
    f.treeguard(["history"]).run().exits(0).prints("not kept: huge");
}

#[test]
fn an_append_or_a_move_of_a_large_file_copies_nothing_and_an_edit_of_it_says_so() {
    let f = Fixture::nested();
    f.plain("echo start >large; truncate -s 300M large");
    f.guarded("echo end >>large; mv large moved; exec 3<>moved");
    f.plain("treeguard undo; same $(stat -c %s large) $((300 << 20))");
    f.guarded("echo x | dd of=large conv=notrunc status=none");
    let can_clone = f.shell("cp --reflink=always large \"$T/clone\"").run().status.success();
    assert_eq!(f.steps().last().unwrap()["not_kept"].as_array().unwrap().is_empty(), can_clone);
}

#[test]
fn a_size_of_nothing_keeps_no_history_and_a_removed_worker_leaves_none() {
    let f = Fixture::nested();
    f.guarded("echo x >a; git add a; git commit -qm a");
    f.in_main(r#"git worktree move "$WT" "$T/moved"; treeguard history "$T/moved" | grep -q 'added a'; git worktree move "$T/moved" "$WT""#);
    f.policy("history_size = 0");
    f.guarded("echo x >b");
    assert!(!f.treeguard(["history"]).run().exits(0).says("history_size").stdout.contains("added b"));
    assert_eq!(f.in_main("treeguard remove --force w1; ls .git/treeguard/history/v1"), "");
    f.policy("history_size = 'lots'");
    f.treeguard(["history", "w2"]).dir(&f.main).run().exits(2).says("line 1");
}

#[test]
fn the_history_gives_way_on_a_full_disk() {
    let f = Fixture::nested();
    let script = r#". "$T/prelude.sh"; cp -a "$MAIN" "$T/copy"; mount -t tmpfs -o size=16m small "$MAIN"; cp -a "$T/copy/." "$MAIN"; cd "$WT"
        inside() { treeguard run --quiet -- bash -ec "$1"; }
        head -c 10M /dev/urandom >one; treeguard mount; trap 'treeguard unmount --force' EXIT
        inside 'rm one; head -c 10M /dev/urandom >two'
        inside 'rm two'; inside 'head -c 10M /dev/urandom >three'
        fails cp /dev/zero "$MAIN/filling"; inside 'rm three'; head -c 9M /dev/zero >"$MAIN/outside""#;
    f.command(OWN_NAMESPACES[0]).args(&OWN_NAMESPACES[1..]).args(["bash", "-c", script]).ok();
}

#[test]
fn a_worktree_on_another_disk_is_undone() {
    let f = Fixture::apart();
    let script = r#". "$T/prelude.sh"; cp -a "$WT" "$T/copy"; mount -t tmpfs other "$WT"; cp -a "$T/copy/." "$WT"; cd "$WT"
        treeguard run -- sh -c 'rm -r docs; echo x >README.md; ln -s a b'; treeguard undo; same "$(git status --porcelain)" ''
        treeguard undo; same "$(cat README.md; readlink b)" $'x\na'"#;
    f.command(OWN_NAMESPACES[0]).args(&OWN_NAMESPACES[1..]).args(["bash", "-c", script]).ok();
}

#[test]
fn a_damaged_record_is_named_and_skipped() {
    let f = Fixture::nested();
    ["a", "b", "c"].iter().for_each(|name| drop(f.guarded(&format!("echo x >{name}"))));
    f.steps();
    f.plain(&format!(
        r#"cd {STORE}; sed -i '2s/"b"/"x"/' steps; printf 'torn' >>steps; echo nonsense | tee next >usage"#
    ));
    f.guarded("echo x >d");
    f.treeguard(["history"]).run().exits(0).says("after step 1: line 2");
    assert_eq!(f.story(), ["command: added a", "command: added c", "command: added d"]);
    assert_eq!(f.plain("treeguard undo --since 1h; ls ?"), "b");
}

#[test]
fn the_step_of_a_killed_guard_is_undone() {
    let f = Fixture::nested();
    let before = f.files_and_git();
    let script =
        "rm README.md; mv docs manual; echo x >>manual/guide.md; git add -A; git commit -qm x; echo ready; await end";
    let agent = f.guard(&[], script).spawn().until_it_prints("ready");
    let guard = f.guard_pid();
    kill_process(Pid::from_raw(guard).unwrap(), Signal::KILL).unwrap();
    eventually("the guard has gone", || !is_alive(guard));
    f.release("end");
    agent.wait();
    eventually("the step is sealed", || f.steps()[0]["interrupted"] == true);
    f.treeguard(["undo"]).ok();
    assert_eq!(f.files_and_git(), before);
}

#[test]
fn an_undo_that_fails_half_way_changes_nothing() {
    let f = Fixture::nested();
    f.guarded("echo x >README.md; rm -r docs; git commit -qam x");
    let after = f.files_and_git();
    f.plain(r#"touch "$(git rev-parse --git-dir)/index.lock""#);
    f.treeguard(["undo"]).run().exits(2).says("another git").says("nothing was changed");
    f.plain(r#"rm "$(git rev-parse --git-dir)/index.lock""#);
    assert_eq!(f.files_and_git(), after);
    f.treeguard(["undo"]).ok();
    assert_eq!(read(f.wt.join("README.md")), "readme");
}

#[test]
fn an_undo_that_is_killed_is_rolled_back_around_later_edits() {
    let f = Fixture::nested();
    f.guarded("echo x | tee README.md >docs/guide.md; rm -r issues; git commit -qam x");
    // With the index locked, the undo waits there with the files already changed.
    f.plain(r#"touch "$(git rev-parse --git-dir)/index.lock""#);
    let undo = f.treeguard(["undo"]).spawn();
    eventually("the files are back", || f.wt.join("issues/BUG-1.md").exists());
    undo.signal(Signal::KILL);
    undo.wait();
    f.plain(r#"rm "$(git rev-parse --git-dir)/index.lock"; echo person >docs/guide.md"#);
    f.guard(&[], "true").run().exits(0).says("rolled back");
    assert_eq!(
        f.plain("git log -1 --format=%s; git status --porcelain; cat docs/guide.md"),
        "x\n M docs/guide.md\nperson"
    );
}

#[test]
fn sealing_a_killed_guards_step_writes_through_no_kept_link() {
    let f = Fixture::nested();
    let script = "for round in 1 2 3; do echo $round >>README.md; git commit -qam more; done; echo ready; await killed";
    let step = f.guard(&[], script).spawn().until_it_prints("ready");
    // Whichever numbers the seal takes next, each is by now a link that the journal does not know.
    f.plain(r#"echo precious >"$T/linked"; cd "$MAIN"/.git/treeguard/history/v1/*/kept/1; for id in $(seq 60); do [ -e $id ] || ln "$T/linked" $id; done"#);
    f.plain(&format!("kill -9 {}", f.guard_pid()));
    f.release("killed");
    step.wait();
    assert_eq!(f.plain(r#"treeguard history >/dev/null; git status --porcelain; cat "$T/linked""#), "precious");
}
