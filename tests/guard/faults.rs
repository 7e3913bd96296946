//! What goes wrong around a running guard. Each limit is set in a namespace of the test's own.

use crate::support::{Fixture, assert_absent, eventually, is_alive, read, write};
use rustix::process::{Pid, Signal, kill_process};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

/// Starts a command as the same user, with the right to mount and to set limits for itself.
pub const OWN_NAMESPACES: [&str; 4] = ["unshare", "--map-current-user", "--keep-caps", "--mount"];

fn guard_of(f: &Fixture) -> Pid {
    Pid::from_raw(f.guard_pid()).unwrap()
}

/// Moves the repository to a small disk. `$fill` fills it, and `inside SCRIPT` runs a script under the guard.
const ON_A_SMALL_DISK: &str = r#". "$T/prelude.sh"
    mkdir -p "$MAIN/node_modules/pad"; seq 50000 | tee "$MAIN/node_modules/pad/big" >"$MAIN/node_modules/other"
    cp -a "$MAIN" "$T/copy"; mount -t tmpfs -o size=4m,nr_inodes=600 small "$MAIN"; cp -a "$T/copy/." "$MAIN"; cd "$WT"
    trap 'treeguard unmount --force &>/dev/null || true' EXIT
    inside() { treeguard run --quiet -- bash -c '. "$T/prelude.sh"; '"$1"; }
    mkdir "$MAIN/.git/filling"
    no_blocks() { fails cp /dev/zero "$MAIN/.git/filling/all"; }
    no_inodes() { fails touch "$MAIN/.git/filling/"{1..600} 2>/dev/null; }
    fill=$1
    treeguard mount"#;

fn on_a_full_disk(script: &str) {
    for fill in ["no_blocks", "no_inodes"] {
        let f = Fixture::nested();
        let main_is_unchanged = r#"diff -r -x .git -x .worktrees "$MAIN" "$T/copy"; git fsck --no-dangling"#;
        let script = format!("{ON_A_SMALL_DISK}\n{script}\n{main_is_unchanged}");
        f.command(OWN_NAMESPACES[0]).args(&OWN_NAMESPACES[1..]).args(["bash", "-c", &script, "bash", fill]).ok();
    }
}

#[test]
fn on_a_full_disk_changes_fail_whole_and_nothing_is_lost() {
    on_a_full_disk(
        r#"inside 'echo kept >work; git add work; git commit -qm kept; echo stashed >work; git stash -q
            echo private >node_modules/mine; echo edited >work; git config my.key kept'
        seq 5000 >"$MAIN/untracked"
        look='find node_modules "$MAIN/untracked" -type f | sort | xargs cksum; git log --oneline; git stash list; git config my.key; cat work'
        before=$(inside "$look")
        $fill
        inside 'fails bash -c "echo more >>\"$MAIN/untracked\""; [ ! -e untracked ]
            fails git commit -qam refused; fails git stash -q; fails git config my.key lost; fails git tag new'
        same "$(inside "$look")" "$before"
        rm -r "$MAIN/.git/filling"
        same "$(inside "$look")" "$before"
        inside 'git commit -qam accepted; echo more >>"$MAIN/untracked"; rm untracked; git stash show -p | grep -q stashed'
        rm "$MAIN/untracked"
        # The guard may still be sealing the last step.
        nothing_is_left() {
            said=$(find "$MAIN" -name '*.lock' ! -path '*/treeguard/*' -o -name '.treeguard-*' -o -name '.tmp*') && same "$said" ""
        }
        soon nothing_is_left"#,
    );
}

#[test]
fn on_a_full_disk_a_guard_starts_whole_or_not_at_all() {
    on_a_full_disk(
        r#"inside 'echo private >node_modules/mine; rm node_modules/other'; treeguard unmount
        $fill
        status=0; inside 'touch "$T/ran"; ! echo stray >"$MAIN/stray"' 2>"$T/said" || status=$?
        [ -e "$T/ran" ] || { same $status 125; grep -q "No space left" "$T/said"; }
        rm -r "$MAIN/.git/filling"
        same "$(inside 'ls node_modules; cat node_modules/mine' | xargs)" "mine pad private""#,
    );
}

#[test]
fn a_write_that_would_destroy_what_cannot_be_saved_is_refused() {
    on_a_full_disk(
        r#"seq 9000 >work; $fill
        inside 'fails bash -c ": >\"$MAIN/work\""'
        same "$(wc -l <work)" 9000
        inside ': >work'"#,
    );
}

#[test]
fn an_escape_that_cannot_be_logged_is_contained_reported_and_logged_later() {
    let f = Fixture::nested();
    let (log, before) = (f.common.join("treeguard/log/escapes.jsonl"), f.snapshot());
    f.treeguard(["mount"]).ok();
    fs::remove_file(&log).unwrap();
    fs::create_dir(&log).unwrap();
    let script = r#"echo stray >"$MAIN/first"; ! echo stray >"$OTHER/second""#;
    f.treeguard(["run", "--", "bash", "-c", script]).run().exits(0).says("2 events could not be written to the log");
    assert_eq!(read(f.wt.join("first")), "stray");
    f.assert_unchanged(&before);

    fs::remove_dir(&log).unwrap();
    f.treeguard(["unmount"]).ok();
    f.logged("redirected", f.main.join("first"));
    f.logged("blocked", f.other.join("second"));
}

#[test]
fn without_a_log_no_command_starts() {
    let f = Fixture::nested();
    fs::create_dir_all(f.common.join("treeguard/log/escapes.jsonl")).unwrap();
    f.guard(&[], r#"touch "$T/ran""#).run().exits(125).says("cannot write the log");
    assert_absent(f.top.join("ran"));
}

#[test]
fn edits_whose_events_were_lost_to_an_overflow_still_show() {
    let f = Fixture::nested();
    write(f.main.join("node_modules/pad/index.js"), "old");
    let look = r#"for top in . "$MAIN"; do (cd "$top"; stat -c '%n %s' README.md docs/new issues/BUG-1.md 2>&1 || true
        ls docs issues src/app node_modules/pad; stat -c %s node_modules/pad/index.js); done"#;
    let script = format!(
        r#"look() {{ {look}; }}; look >/dev/null; echo cached; await edited
        is_current() {{ [ "$(look)" = "$(cat "$T/truth")" ]; }}; soon is_current
        echo current; await again; soon test -e src/app/later"#
    );
    let worker = f.guard(&[], &script).spawn().until_it_prints("cached");
    let guard = guard_of(&f);
    kill_process(guard, Signal::STOP).unwrap();
    let stopped = || fs::read_to_string(format!("/proc/{}/status", guard.as_raw_pid())).unwrap().contains("State:\tT");
    eventually("the guard has stopped", stopped);
    // Two files in turn, since the kernel merges an event with the one before it.
    for turn in 0..read("/proc/sys/fs/inotify/max_queued_events").parse::<usize>().unwrap() + 100 {
        fs::set_permissions(f.wt.join([".gitignore", "docs/guide.md"][turn % 2]), Permissions::from_mode(0o644))
            .unwrap();
    }
    f.plain(
        r#"echo longer >>README.md; touch docs/new; rm issues/BUG-1.md; mv src/app src/old; mkdir src/app
        echo longer >>node_modules/pad/index.js; touch node_modules/pad/new.js"#,
    );
    kill_process(guard, Signal::CONT).unwrap();
    let truth = format!(r#"cp -a . "$T/plain"; cd "$T/plain"; MAIN=.; {look}"#);
    write(f.top.join("truth"), f.plain(&truth));
    f.release("edited");
    let worker = worker.until_it_prints("current");
    // The folder that was replaced during the overflow is watched again.
    write(f.wt.join("src/app/later"), "");
    f.release("again");
    worker.wait().exits(0);
}

#[test]
fn a_guard_that_runs_out_of_descriptors_refuses_to_open_and_answers_all_else_rightly() {
    let f = Fixture::nested();
    for name in ["pad/lib/gone.js", "pad/lib/unseen.js"] {
        write(f.main.join("node_modules").join(name), "main's");
    }
    write(f.main.join("docs/.env"), "PORT=1");
    f.install("exhaust", include_str!("programs/exhaust.py"));
    let run = r#"ulimit -n 1024; treeguard run --quiet -- bash -c 'exhaust; cat docs/.env; ls node_modules/pad/lib'"#;
    assert_eq!(f.contained(f.shell(run)).ok(), "PORT=1unseen.js");
}

#[test]
fn a_worktree_that_is_moved_or_removed_under_a_busy_worker_leaks_nothing() {
    let busy = r#"echo private >.env; git tag mine
        for ((n = 0; ; n++)); do
            echo $n >own-$n && echo $n >"$MAIN/stray-$n" && echo $n >>"$T/acknowledged" || break
            [ $n != 5 ] || echo busy
        done
        await ended; fails touch "$MAIN/late"; fails touch "$OTHER/late"; fails touch late"#;
    let moves = [r#"git worktree move "$WT" ~/new"#, r#"mv "$WT" ~/new; git worktree repair ~/new"#];
    let removal = r#"soon rm -rf "$WT"; git worktree prune"#;
    for upheaval in moves.into_iter().chain([removal]) {
        crate::support::in_both_layouts(|f| {
            write(f.main.join(".env"), "main's");
            let before = f.snapshot();
            let worker = f.guard(&[], busy).spawn().until_it_prints("busy");
            let guard = guard_of(f).as_raw_pid();
            f.in_main(upheaval);
            eventually("the guard has ended", || !is_alive(guard));
            f.release("ended");
            worker.wait().exits(0);
            f.assert_unchanged(&before);
            assert_absent(&f.wt);
            if upheaval != removal {
                let check = r#"for n in $(cat "$T/acknowledged"); do same "$(<own-$n) $(<stray-$n)" "$n $n"; done
                    cat .env; git tag -l mine"#;
                assert_eq!(f.guard(&[], check).dir(f.home.join("new")).ok(), "private\nmine");
            }
        });
    }
}

#[test]
fn garbage_collection_in_main_costs_a_busy_worker_nothing() {
    let f = Fixture::nested();
    // Git itself waits only a tenth of a second for the lock that `git gc` takes on each branch.
    f.in_main("git config core.filesRefLockTimeout 20000; git config core.packedRefsTimeout 20000");
    // With or without the guard, a write fails if `git gc` prunes its folder at the wrong moment. These keep the folders.
    (0..=255).for_each(|fan| write(f.common.join(format!("objects/{fan:02x}/tmp_obj_kept")), ""));
    let mut worker = f
        .guard(
            &[],
            r#"for n in {1..8}; do
                await step-$n
                echo $n >file-$n; git add -A; git commit -qm $n; git branch side/$n
                echo stashed-$n >README.md; git stash -q; git tag private-$n $(git commit-tree -m tagged-$n HEAD^{tree})
                [ $((n % 2)) = 0 ] || git branch -qD side/$n
                : >"$T/done-$n"
            done"#,
        )
        .spawn();
    // One for each step: git looks for a moved object only once more, so a second could move it again in between.
    for step in 1..=8 {
        f.release(&format!("step-{step}"));
        f.in_main("git gc -q");
        eventually("the step ends", || f.top.join(format!("done-{step}")).exists() || !worker.is_running());
    }
    worker.wait().exits(0);
    f.in_main("git gc -q --prune=now");
    f.guarded(
        r#"git fsck --no-dangling; same $(git rev-list --count HEAD) 9
        same "$(git for-each-ref --format='%(refname:short)' refs/heads/side | xargs)" "side/2 side/4 side/6 side/8"
        for n in {8..1}; do
            same $(git log -1 --format=%s private-$n) tagged-$n
            git stash pop -q; same $(<README.md) stashed-$n; git checkout -q README.md
        done"#,
    );
}

#[test]
fn a_folder_of_objects_that_was_just_pruned_takes_an_object_all_the_same() {
    let f = Fixture::nested();
    let script =
        r#"store() { mkdir -p $COMMON/objects/zz && sleep 0.2 && : >$COMMON/objects/zz/tmp_obj_new; }; soon store"#;
    let mut worker = f.guard(&[], script).spawn();
    while worker.is_running() {
        let _ = fs::remove_dir(f.common.join("objects/zz"));
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    worker.wait().exits(0);
}

/// Only a build with debug assertions can be made to panic.
#[cfg(debug_assertions)]
#[test]
fn a_panic_fails_its_own_call_and_no_other() {
    let f = Fixture::nested();
    // More rounds than the guard has threads. A rename holds the one lock that every other call needs.
    let script = r#"for n in {1..10}; do
            fails touch fatal; fails mkdir "$MAIN/fatal"; fails mv README.md fatal
            echo $n >"$MAIN/fine"; mv fine moved; same $(<moved) $n
        done; [ ! -e fatal ]; cat README.md"#;
    let outcome = f.contained(f.guard(&[], script).env("TREEGUARD_PANIC_AT", "fatal"));
    assert_eq!(outcome.says("Input/output error").ok(), "readme");
    assert!(read(f.common.join("worktrees/w1/treeguard/guard.log")).contains("panicked"));
}
