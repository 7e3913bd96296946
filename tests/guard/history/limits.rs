//! The budget, a full disk, damage, and kills.

use crate::faults::OWN_NAMESPACES;
use crate::support::{Fixture, assert_absent, eventually, is_alive, read};
use rustix::process::{Pid, Signal, kill_process};

const STORE: &str = r#""$MAIN"/.git/worktrees/w1/treeguard/history/"#;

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
    f.plain(&format!("treeguard undo --step {first}; treeguard undo --since 1h --force; [ -s work ]; [ -s data/5 ]"));

    f.guarded("rm huge");
    assert_eq!(f.plain("treeguard undo; stat -c %s huge"), "2097152", "the latest step is kept at any size");
}

#[test]
fn a_large_file_costs_what_changed() {
    let f = Fixture::nested();
    f.plain("head -c 20M /dev/urandom >large");
    let (before, stored) =
        (f.plain("cksum large"), || f.plain(&format!("du -sm {STORE} | cut -f1")).parse::<u32>().unwrap());
    for round in 0..5 {
        f.guarded(&format!("echo {round} | dd of=large seek={round}000 conv=notrunc status=none; echo end >>large"));
    }
    f.guarded("mv large moved");
    assert_eq!(f.plain("treeguard undo --before 1; cksum large"), before);
    assert!(stored() < 24, "{} MiB", stored());
}

#[test]
fn a_size_of_nothing_keeps_no_history() {
    let f = Fixture::nested();
    f.guarded("echo x >a; git add a; git commit -qm a");
    f.in_main(r#"git worktree move "$WT" "$T/moved"; treeguard history "$T/moved" | grep -q 'added a'; git worktree move "$T/moved" "$WT""#);
    f.policy("history_size = 0");
    f.guarded("echo x >b");
    assert!(!f.treeguard(["history"]).run().exits(0).says("history_size").stdout.contains("added b"));
    f.guarded("mkdir data; echo kept all the same >data/file");
    assert_eq!(
        f.in_main(r#"treeguard remove --force w1; treeguard undo -w w1; cat "$WT/data/file""#),
        "kept all the same"
    );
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
        treeguard run -- sh -c 'rm -r docs; echo x >README.md; ln -s a b'; treeguard undo; said=$(git status --porcelain); same "$said" ''
        treeguard undo; same "$(cat README.md; readlink b)" $'x\na'"#;
    f.command(OWN_NAMESPACES[0]).args(&OWN_NAMESPACES[1..]).args(["bash", "-c", script]).ok();
}

#[test]
fn a_damaged_record_is_named_and_skipped() {
    let f = Fixture::nested();
    ["a", "b", "c"].iter().for_each(|name| drop(f.guarded(&format!("echo x >{name}"))));
    f.steps();
    f.plain(&format!(
        r#"cd {STORE}; sed -i '2s/"b"/"x"/' journal; printf 'torn' >>journal; echo nonsense | tee next >usage"#
    ));
    f.guarded("echo x >d");
    f.treeguard(["history"]).run().exits(0).says("after step 1: at byte");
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
    f.plain(r#"echo precious >"$T/linked"; cd "$MAIN"/.git/worktrees/w1/treeguard/history/contents; for id in 1.{0..60}; do [ -e $id ] || ln "$T/linked" $id; done"#);
    f.plain(&format!("kill -9 {}", f.guard_pid()));
    f.release("killed");
    step.wait();
    assert_eq!(f.plain(r#"treeguard history >/dev/null; git status --porcelain; cat "$T/linked""#), "precious");
}

#[test]
fn a_full_disk_stops_no_removal_and_no_undo() {
    let f = Fixture::nested();
    let script = r#". "$T/prelude.sh"; cp -a "$MAIN" "$T/copy"; mount -t tmpfs -o size=32m small "$MAIN"; cp -a "$T/copy/." "$MAIN"; cd "$WT"
        inside() { treeguard run --quiet -- bash -c "$1"; }
        treeguard mount; trap 'treeguard unmount --force' EXIT
        head -c 20M /dev/urandom >large; inside 'rm large'; treeguard undo; test -s large; rm large
        fails inside 'cat /dev/zero >runaway'; treeguard undo --force; test ! -e runaway
        inside 'echo x >x; cat /dev/zero >filling; rm README.md'; test ! -e README.md"#;
    f.command(OWN_NAMESPACES[0]).args(&OWN_NAMESPACES[1..]).args(["bash", "-c", script]).ok();
}

#[test]
fn many_files_need_few_descriptors() {
    let f = Fixture::nested();
    f.plain(
        r#"ulimit -n 256; treeguard run -- bash -c 'mkdir data; for n in {1..700}; do echo $n >data/$n; done'
        treeguard run -- rm -r data; treeguard undo; cd "$MAIN"; treeguard remove w1; treeguard undo -w w1
        same "$(cat "$WT"/data/* | wc -l)" 700"#,
    );
}
