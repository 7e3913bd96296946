//! What makes the guard fast, and the wrong results that each of those means could bring.

use crate::support::*;
use std::fs;

/// `asks COMMAND...` prints the requests that a command causes.
const TRACED: &str = r#"trace=$MAIN/.git/worktrees/w1/treeguard/guard.log
    asks() { : >"$trace"; treeguard run --quiet -- "$@" >/dev/null; cat "$trace"; }
    TREEGUARD_TRACE=debug treeguard mount"#;

// The kernel may drop its caches at any moment, so the tests of requests try until they meet a warm one.

#[test]
fn a_warm_read_costs_an_open_and_no_lookup_or_content() {
    Fixture::nested().plain(&format!(
        r#"{TRACED}
        warm() {{ asked=$(asks cat src/app/__init__.py); [[ $asked = *OPEN* && $asked != *__init__* && $asked != *" READ "* ]]; }}
        soon warm"#
    ));
}

#[test]
fn a_small_files_first_read_costs_no_read_and_leaves_its_attributes_cached() {
    Fixture::nested().plain(&format!(
        r#"{TRACED}
        first() {{
            name=file-$RANDOM; seq 20000 >$name; sleep 0.3; treeguard run --quiet -- ls -l >/dev/null
            asked=$(asks sh -c "cat $name; stat $name"); [[ $asked = *OPEN* && $asked != *" READ "* ]] &&
                same "$(treeguard run --quiet -- cat $name)" "$(seq 20000)"
        }}
        soon first"#
    ));
}

/// Each writer leaves a file alone for long enough that its content is handed over, and then races the next `open`.
#[test]
fn content_that_is_handed_over_at_open_never_outlasts_a_change() {
    let f = Fixture::nested();
    f.guarded(
        r#"python3 -c '
import os, threading, time
names = [f"f{number}" for number in range(60)]
def read(name):
    with open(name, "rb") as file: return file.read()
def write(path, content):
    with open(path, "wb") as file: file.write(content)
def cut(path, content): os.truncate(path, len(content))
for turn in range(4):
    for name in names: write(name, bytes([65 + turn]) * 100_000)
    time.sleep(0.05)
    for number, name in enumerate(names):
        os.stat(name)
        change, path = (write, cut)[number % 2], (name, os.environ["MAIN"] + "/" + name)[number // 2 % 2]
        content = b"new" if change == write else bytes([65 + turn]) * 10
        threads = [threading.Thread(target=read, args=[name]) for _ in range(2)]
        threads.insert(turn % 3, threading.Thread(target=change, args=[path, content]))
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        assert (os.stat(name).st_size, read(name)) == (len(content), content), (turn, name)
'"#,
    );
}

#[test]
fn a_cold_run_has_the_kernel_learn_the_files() {
    Fixture::nested().plain(
        r#"mkdir src/many; touch src/many/file-{1..40}
        export TREEGUARD_TRACE=debug; treeguard run --quiet -- bash -c '. "$T/prelude.sh"; await walked' &
        listed() { [ "$(grep -sc READDIRPLUS "$MAIN/.git/worktrees/w1/treeguard/guard.log")" -ge 6 ]; }
        soon listed; touch "$T/released-walked"; wait $!"#,
    );
}

#[test]
fn after_mount_the_first_git_status_finds_the_files_cached() {
    Fixture::nested().plain(&format!(
        r#"mkdir src/many; touch src/many/file-{{1..40}}; git add -A; git commit -qm many
        {TRACED}
        first() {{
            treeguard unmount; TREEGUARD_TRACE=debug treeguard mount; sleep 0.5
            asked=$(asks git status); [[ $asked = *'"HEAD"'* && $asked != *file-1* ]]
        }}
        soon first"#
    ));
}

#[test]
fn an_open_shows_an_edit_from_outside_with_no_delay_even_at_the_same_size_and_time() {
    let f = Fixture::nested();
    f.plain(
        r#"coproc reader { treeguard run --quiet -- bash -c 'while read -r _; do cat README.md; done'; }
        for n in {100..160}; do
            if ((n % 2)); then echo $n >README.md; else echo $n >new; mv new README.md; fi
            touch -d 2020-01-01 README.md
            ((n % 10 > 1)) || sleep 0.05
            echo >&"${reader[1]}"; read -r seen <&"${reader[0]}"; same "$seen" $n
        done"#,
    );
}

#[test]
fn what_answering_no_open_would_break_works() {
    let f = Fixture::nested();
    f.guarded(
        r#"cat README.md >/dev/null; : >README.md; same "$(stat -c %s README.md)" 0
        (umask 333; echo kept >read-only); same "$(stat -c %a read-only) $(<read-only)" "444 kept"
        fails bash -c 'exec 3>>"$OTHER/README.md"'"#,
    );
}

#[test]
fn an_old_descriptor_never_writes_into_a_file_that_took_its_name_or_its_inode_number() {
    let f = Fixture::nested();
    let script = "exec 3>>README.md; echo holding; await replaced; cat README.md new-* >/dev/null; echo stray >&3";
    let worker = f.guard(&[], script).spawn().until_it_prints("holding");
    f.plain("rm README.md; echo new | tee README.md new-{1..20}");
    f.release("replaced");
    worker.wait().ok();
    assert_eq!(f.plain("cat README.md new-* | sort -u"), "new");
}

#[test]
fn a_process_keeps_its_working_directory_when_that_is_dropped_from_the_cache() {
    Fixture::nested().guarded(
        r#"cd src/app; touch "$MAIN/src" "$MAIN/src/app" "$MAIN/src/app/added"
        same "$(env pwd -P)" "$WT/src/app"; [ -e added ]"#,
    );
}

#[test]
fn a_call_that_takes_long_holds_up_no_other() {
    let f = Fixture::nested();
    write(f.main.join(".env"), "PORT=1");
    f.guarded("true");
    // The guard asks git whether an inherited file is tracked by now, before it shows that at main's path.
    let git = which::which("git").unwrap();
    let slow = r#"case "$*" in *ls-files*) . "$T/prelude.sh"; : >"$T/stuck"; await git ;; esac"#;
    f.install("git", &format!("#!/bin/bash\n{slow}\nexec '{}' \"$@\"\n", git.display()));
    let script = r#"busy() { for n in {1..300}; do read -r line <README.md; done; }
        busy; cat "$MAIN/.env" >"$T/inherited" & busy; soon test -e "$T/stuck"; busy; echo served; wait"#;
    let worker = f.guard(&[], script).spawn().until_it_prints("served");
    assert_eq!(read(f.top.join("inherited")), "");
    f.release("git");
    worker.wait().ok();
    assert_eq!(read(f.top.join("inherited")), "PORT=1");
}

#[test]
fn an_idle_guard_never_wakes() {
    let f = Fixture::nested();
    f.plain("treeguard mount; treeguard run -- sh -c 'echo edit >README.md; git commit -qam edit'");
    let threads = format!("/proc/{}/task", f.guard_pid());
    let turns = || -> Vec<_> {
        let tasks = fs::read_dir(&threads).unwrap().flatten();
        let status: String = tasks.filter_map(|task| fs::read_to_string(task.path().join("status")).ok()).collect();
        status.lines().filter(|line| line.contains("ctxt_switches")).map(String::from).collect()
    };
    eventually("no thread runs for a second", || {
        let before = turns();
        std::thread::sleep(std::time::Duration::from_secs(1));
        !before.is_empty() && before == turns()
    });
}

#[test]
fn a_sandboxs_binds_outlast_dropped_caches_on_a_kernel_that_cannot_expire_names() {
    let f = Fixture::nested();
    let sandboxed = r#". "$T/prelude.sh"; [ ! -e moved ]; echo boxed; await changed
        fails touch README.md; fails touch docs/new; fails touch src/app/__init__.py
        soon test -e moved/BUG-1.md; soon grep -q new .gitignore"#;
    let binds = r#"for path in README.md docs src/app/__init__.py; do set -- "$@" --ro-bind "$WT/$path" "$WT/$path"; done
        bwrap --unshare-user --dev-bind / / "$@" bash -c "$SANDBOXED""#;
    let start = f.guard(&[], binds).env("SANDBOXED", sandboxed).env("TREEGUARD_OLD_KERNEL", "1");
    let worker = start.spawn().until_it_prints("boxed");
    f.plain(
        r#"mv issues moved; echo new >next; mv next .gitignore; echo more >>"$MAIN/.gitignore"; treeguard run true"#,
    );
    // An undo drops every cache.
    f.plain("treeguard run touch other; treeguard undo; sleep 0.4");
    f.release("changed");
    worker.wait().ok();
}
