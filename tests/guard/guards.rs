//! Guards: mounting, joining, ending, and what happens to them when the world changes.

use crate::support::{Fixture, Running, assert_absent, eventually, in_both_layouts, is_alive, read, text};
use rustix::process::{Pid, Signal, kill_process};
use std::collections::HashSet;

const NAMESPACE: &str = "readlink /proc/self/ns/mnt";

fn kill_guard(f: &Fixture) {
    let pid = f.guard_pid();
    kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
    eventually("the guard is dead", || !is_alive(pid));
}

/// A worker that runs `then` once the test releases `go`.
fn waiting_worker(f: &Fixture, then: &str) -> Running {
    f.guard(&[], &format!("echo ready; await go; {then}")).spawn().until_it_prints("ready")
}

#[test]
fn a_mounted_workspace_lasts_until_unmount() {
    in_both_layouts(|f| {
        f.treeguard(["mount", "--id", "BUG-4", "--on-escape", "block"]).ok();
        let pid = f.guard_pid();
        f.refused(r#"touch "$MAIN/leak""#);
        f.treeguard(["mount"]).ok();
        assert_eq!((f.guard_pid(), &*f.logged("blocked", f.main.join("leak")).worker), (pid, "BUG-4"));
        f.treeguard(["unmount"]).ok();
        eventually("the guard has ended", || !is_alive(pid));
        f.treeguard(["unmount"]).ok();
        f.guarded(r#"touch "$MAIN/leak""#);
    });
}

#[test]
fn without_mount_the_guard_ends_with_the_last_process() {
    let f = Fixture::nested().without_lingering();
    let worker = waiting_worker(&f, "true");
    let pid = f.guard_pid();
    f.release("go");
    worker.wait().ok();
    eventually("the guard has ended", || !is_alive(pid));
    assert!(f.status()["pid"].is_null());
}

#[test]
fn status_names_each_worker_from_outside_and_inside() {
    let f = Fixture::apart();
    f.treeguard(["mount", "--id", "BUG-4"]).ok();
    let (first, second) = (f.status(), f.second_worker().status());
    assert!(first["worker"] == "BUG-4" && first["branch"] == "w1" && is_alive(f.guard_pid()), "{first}");
    assert!(second["worker"] == "w2" && second["branch"] == "w2" && second["pid"].is_null(), "{second}");
    f.treeguard(["status"]).run().exits(0).prints("BUG-4").prints("w2");
    assert!(f.guarded("treeguard status --json").contains("BUG-4"));
}

#[test]
fn commands_that_start_together_get_one_workspace() {
    let f = Fixture::nested();
    let script = format!(r#"touch "$MAIN/$$"; {NAMESPACE}; await go"#);
    let workers: Vec<_> = (0..12).map(|_| f.guard(&[], &script).spawn()).collect();
    let workers: Vec<_> = workers.into_iter().map(|worker| worker.until_it_prints("mnt:")).collect();
    f.release("go");
    let namespaces: HashSet<_> = workers.into_iter().map(|worker| worker.wait().ok()).collect();
    assert!(namespaces.len() == 1 && !namespaces.contains(&f.plain(NAMESPACE)), "{namespaces:?}");
    assert_eq!(f.plain("git status --porcelain | wc -l"), "12");
}

#[test]
fn a_command_that_starts_as_the_guard_ends_still_runs() {
    let f = Fixture::nested();
    f.plain(r#"seq 60 | xargs -P 3 -I % treeguard run --quiet -- touch "$MAIN/f%""#);
    assert_eq!(f.plain("git status --porcelain | wc -l"), "60");
}

#[test]
fn options_that_differ_from_a_running_workspace_are_refused() {
    let f = Fixture::nested();
    let _worker = waiting_worker(&f, "true");
    for options in [&["--on-escape", "block"][..], &["--dot-git", "directory"], &["--native"], &["--id", "other"]] {
        f.guard(options, "true").run().exits(125).says(options[0]).says("treeguard unmount");
    }
    f.guarded_with(&["--on-escape", "redirect", "--id", "w1"], "true");
}

#[test]
fn unmount_refuses_while_something_runs_unless_forced() {
    let f = Fixture::nested();
    let before = f.snapshot();
    let worker = waiting_worker(&f, r#"fails touch "$MAIN/leak"; fails touch "$OTHER/leak"; fails touch own"#);
    f.treeguard(["unmount"]).run().exits(1).says("--force");
    f.turned_down("treeguard unmount --force", "inside its guard");
    f.treeguard(["unmount", "--force"]).ok();
    f.release("go");
    worker.wait().ok();
    f.assert_unchanged(&before);
}

#[test]
fn when_the_guard_dies_writes_fail_and_the_next_run_recovers() {
    in_both_layouts(|f| {
        let before = f.snapshot();
        let worker = waiting_worker(f, r#"for dir in "$MAIN" "$OTHER" "$MAIN/.git"; do fails touch "$dir/leak"; done"#);
        f.guarded(r#"echo kept >"$MAIN/early"; git tag mine"#);
        kill_guard(f);
        f.release("go");
        worker.wait().ok();
        f.assert_unchanged(&before);
        assert_eq!(f.guarded("cat early; git tag --list mine"), "kept\nmine");
        f.logged("redirected", f.main.join("early"));
    });
}

/// Few moments are fatal, so the worker moves a branch as git would, without a pause, and the guard dies many times.
#[test]
fn a_guard_killed_while_a_branch_moves_leaves_it_unlocked_and_the_workers_own() {
    let f = Fixture::nested().pinned();
    f.guarded("git commit -q --allow-empty -m second");
    let mover = r#"git branch side; exec python3 -c '
import os, sys
for turn, value in enumerate(sys.argv[1:] * 100_000):
    with open(".git/refs/heads/side.lock", "x") as lock:
        lock.write(value + "\n")
    os.rename(".git/refs/heads/side.lock", ".git/refs/heads/side")
    if turn == 2:
        print("moving", flush=True)
' $(git rev-parse HEAD HEAD~)"#;
    for _ in 0..10 {
        let worker = f.guard(&[], mover).spawn().until_it_prints("moving");
        kill_guard(&f);
        worker.wait().exits(1);
        f.guard(&[], "git branch -qD side").ok();
    }
}

#[test]
fn a_killed_guard_leaves_no_lock_of_its_own_or_its_workers_and_takes_nobody_elses() {
    let f = Fixture::nested();
    let hold = "cd $COMMON; touch worktrees/w1/index.lock refs/heads/w1.lock; echo ready; await go";
    let worker = f.guard(&[], hold).spawn().until_it_prints("ready");
    // The state of a guard in the middle of a rewrite: its finished draft is the lock.
    f.in_main(
        r#"cd .git; read -r _ layer <worktrees/w1/treeguard/layer/format; touch refs/heads/main.lock
        for name in config packed-refs; do touch treeguard/$name-$layer.draft; ln treeguard/$name-$layer.draft $name.lock; done"#,
    );
    let locks = || f.in_main("cd .git; find . -name treeguard -prune -o -name '*.lock' -print");
    assert_eq!(locks().lines().count(), 5);
    kill_guard(&f);
    eventually("only main's own lock is left", || locks() == "./refs/heads/main.lock");
    f.release("go");
    worker.wait().ok();
}

#[test]
fn a_mount_point_shows_the_view_to_every_program() {
    let f = Fixture::apart();
    f.in_main("echo KEY=1 >.env; mkdir ~/view");
    f.treeguard(["mount", "--at"]).arg(f.home.join("view")).run().exits(0).says("not guarded");
    let work = "cd ~/view; test -d .git; echo KEY=2 >.env; echo x >new; git add new; git commit -qm work; fails git branch -f release";
    f.contained(f.shell(work)).ok();
    assert_eq!(f.guarded("cat .env new; echo y >new"), "KEY=2\nx");
    assert_eq!(read(f.home.join("view/new")), "y");
    f.treeguard(["unmount"]).ok();
    assert_eq!(f.plain("ls -A ~/view; git log -1 --format=%s"), "work");
}

#[test]
fn a_mount_point_left_by_a_dead_guard_is_cleared() {
    let f = Fixture::nested();
    f.plain("mkdir ~/view; treeguard mount --at ~/view");
    kill_guard(&f);
    assert_eq!(f.plain("treeguard mount --at ~/view; cat ~/view/README.md"), "readme");
    kill_guard(&f);
    assert_eq!(f.plain("treeguard unmount; ls -A ~/view"), "");
}

#[test]
fn a_mount_point_that_would_hide_files_is_refused() {
    let f = Fixture::nested();
    for dir in [&f.home, &f.main.join("docs")] {
        f.treeguard(["mount", "--at", text(dir)]).run().exits(125).says("empty folder");
    }
    assert!(f.status()["pid"].is_null());
}

#[test]
fn a_worktree_that_is_added_removed_and_added_again_stays_protected() {
    in_both_layouts(|f| {
        let late = f.other.with_file_name("late");
        let script = r#"for round in 1 2 3; do
            echo "awaiting $round"; await $round; sleep 0.5; grep -q readme "$LATE/README.md"; fails touch "$LATE/stray"
        done; echo "awaiting 4""#;
        let mut worker = f.guard(&[], script).env("LATE", &late).spawn().until_it_prints("awaiting 1");
        for round in 1..=3 {
            f.shell(r#"git worktree add -q --detach "$0""#).arg(&late).ok();
            f.release(&round.to_string());
            worker = worker.until_it_prints(&format!("awaiting {}", round + 1));
            f.shell(r#"git worktree remove "$0""#).arg(&late).ok();
        }
        worker.wait().ok();
        f.logged("blocked", late.join("stray"));
    });
}

#[test]
fn a_worktree_that_is_moved_stays_protected() {
    in_both_layouts(|f| {
        let worker = waiting_worker(f, "sleep 0.5; test -f ~/moved/README.md; fails touch ~/moved/stray");
        f.in_main(r#"git worktree move "$OTHER" ~/moved"#);
        f.release("go");
        worker.wait().ok();
    });
}

#[test]
fn when_its_worktree_is_removed_the_guard_ends_and_never_makes_it_again() {
    in_both_layouts(|f| {
        f.treeguard(["mount"]).ok();
        let pid = f.guard_pid();
        let worker = waiting_worker(f, r#"fails touch own; fails touch "$MAIN/leak"; fails mkdir "$MAIN/docs/new""#);
        f.in_main(r#"git worktree remove --force "$WT""#);
        f.release("go");
        worker.wait().ok();
        eventually("the guard has ended", || !is_alive(pid));
        for path in [&f.wt, &f.main.join("leak"), &f.common.join("worktrees/w1")] {
            assert_absent(path);
        }
    });
}

#[test]
fn a_new_worktree_at_the_old_path_gets_a_new_workspace() {
    let f = Fixture::nested();
    f.treeguard(["mount", "--id", "old"]).ok();
    let worker = waiting_worker(&f, r#"touch "$MAIN/from-old" || true"#);
    f.in_main(r#"git worktree remove "$WT"; git worktree add -q -b again "$WT""#);
    f.release("go");
    worker.wait().ok();
    assert_eq!(f.guarded(r#"touch "$MAIN/new"; echo $TREEGUARD_WORKER; git status --porcelain"#), "w1\n?? new");
}

#[test]
fn a_path_too_long_for_a_socket_address_is_no_obstacle() {
    let mut f = Fixture::without_git(crate::support::Layout::Apart);
    let deep = f.top.join("d".repeat(200));
    std::fs::rename(&f.main, &deep).unwrap();
    (f.common, f.main) = (deep.join(".git"), deep);
    f.commit_project("");
    f.add_worktrees();
    f.contained(f.guard(&[], r#"touch "$MAIN/leak"; treeguard log"#).env_remove("XDG_RUNTIME_DIR"))
        .exits(0)
        .prints("leak");
}

#[test]
fn unmount_tells_in_json_whose_workspace_ended() {
    let f = Fixture::nested();
    f.plain("treeguard mount --id BUG-1");
    let ended = || f.treeguard(["unmount", "--json"]).json();
    assert_eq!(ended(), serde_json::json!({"worker": "BUG-1", "worktree": f.wt}));
    assert!(ended()["worker"].is_null());
}
