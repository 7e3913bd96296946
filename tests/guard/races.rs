//! Symlinks and hard links that would lead a write astray, and who may reach the guard's own files.

use crate::support::{Fixture, read, text, write};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Duration;

/// Every kind of change to `guide.md`, which main and the other worktree have in `docs` too.
const CHANGES: &str = "changes() {
    echo x >>$1/guide.md; chmod 600 $1/guide.md; touch $1/guide.md; mkdir $1/made; ln $1/guide.md $1/linked
    mv $1/guide.md $1/moved; rm -r $1/moved $1/made $1/linked; echo x >$1/guide.md
}";

#[test]
fn a_folder_that_keeps_turning_into_a_symlink_leads_no_write_out() {
    let f = Fixture::apart().pinned();
    write(f.main.join("node_modules/index.js"), "main's");
    f.guarded("mkdir swapped node_modules/swapped .git/hooks/swapped");
    let layer = f.common.join("worktrees/w1/treeguard/layer");
    let parents = [f.wt.clone(), f.wt.join("node_modules"), layer.join("git/hooks")];
    for (parent, victim) in parents.iter().zip([&f.main, &f.other, &f.main]) {
        symlink(victim.join("docs"), parent.join("spare")).unwrap();
    }
    let before = f.snapshot();
    let script = format!(
        r#"{CHANGES}; set +e; trap - ERR
        for round in 1 2 3 4; do for parent in . "$MAIN" node_modules .git/hooks; do
            (cd "$parent"; changes swapped; cd swapped && changes .) 2>/dev/null &
        done; wait; done"#
    );
    let (mut worker, mut swaps) = (f.guard(&[], &script).spawn(), 0);
    while worker.is_running() {
        for parent in &parents {
            renameat_with(CWD, parent.join("swapped"), CWD, parent.join("spare"), RenameFlags::EXCHANGE).unwrap();
        }
        swaps += 1;
        std::thread::sleep(Duration::from_micros(200 << (swaps % 6)));
    }
    worker.wait().exits(0);
    f.assert_unchanged(&before);
    assert!(f.events().iter().any(|event| text(&event.path).contains("swapped/")), "no change got through");
}

#[test]
fn a_folder_that_becomes_a_symlink_under_a_process_leads_no_write_out() {
    let f = Fixture::apart();
    let before = f.snapshot();
    let script = format!("{CHANGES}; cd docs; cat guide.md; await swapped; changes . || true; echo tried");
    let worker = f.guard(&[], &script).spawn().until_it_prints("guide");
    f.plain(r#"rm -r docs; ln -s "$MAIN/docs" docs"#);
    f.release("swapped");
    worker.wait().prints("tried");
    f.assert_unchanged(&before);
}

#[test]
fn a_symlink_in_the_place_of_a_generated_file_is_not_written_through() {
    let f = Fixture::apart().pinned();
    f.in_main("printf '[my]\nkey = 1\n' >settings");
    f.guarded(
        r#"for name in config info/exclude; do ln -s "$MAIN/settings" ".git/$name.lock"; mv -T ".git/$name"{.lock,}; done"#,
    );
    f.in_main("git config shared.key 2; echo PORT=1 >.env");
    f.guarded("git status; git config my.other 3");
}

#[test]
fn a_hard_link_shared_with_main_lets_no_change_through() {
    let changes =
        [r#"echo more >>"$1""#, r#"echo new >"$1""#, r#"truncate -s 1 "$1""#, r#"chmod 600 "$1""#, r#"touch "$1""#];
    let journeys = [
        "to=$1",
        r#"to="$MAIN/$1""#,
        "mv $1 ${to:=moved-$1}",
        "ln $1 ${to:=second-$1}",
        "mv $1 ${to:=node_modules/$1}",
        "ln $1 ${to:=node_modules/$1}",
        "mv $1 ${to:=.git/hooks/$1}",
        "mv $1 ${to:=.git/$1}",
        // The guard has counted two names of the worker's, and one of them goes.
        "ln $1 spare; echo x >>prompt-$1; rm spare; to=$1",
    ];
    let f = Fixture::apart().pinned();
    write(f.main.join("node_modules/index.js"), "main's");
    let mut script = String::new();
    for (number, (journey, change)) in journeys.iter().flat_map(|it| changes.map(|change| (it, change))).enumerate() {
        for name in [format!("file{number}"), format!("prompt-file{number}")] {
            write(f.main.join(&name), "main's");
            fs::hard_link(f.main.join(&name), f.wt.join(&name)).unwrap();
        }
        script += &format!("set -- file{number}; to=; {journey}; set -- \"$to\"; {change}\n");
    }
    f.guarded(&script);
    assert_eq!(read(f.wt.join("file0")), "main'smore");
}

#[test]
fn a_renamed_folder_carries_off_nothing_that_is_not_the_workers() {
    let f = Fixture::apart().pinned();
    f.in_main("git init -q vendor/library; echo code >vendor/library/file");
    f.refused(r#"mv "$MAIN/vendor" "$MAIN/third-party""#).says("Read-only");
    f.logged("blocked", f.main.join("vendor/library/.git"));
    f.refused("mkdir .git/objects/zz; mv .git/objects/zz aside").says("Read-only");
}

#[test]
fn a_linked_folder_that_main_replaces_shows_anew_by_both_paths() {
    for clear in ["rm -r node_modules", "mv node_modules old"] {
        let f = Fixture::apart();
        write(f.main.join("node_modules/old.js"), "");
        f.plain(r#"ln -s "$MAIN/node_modules" ."#);
        f.treeguard(["mount"]).ok();
        // By name, since the kernel remembers that a name is absent.
        let look =
            r#"for top in . "$MAIN"; do (cd "$top/node_modules"; ls old.js new.js 2>/dev/null || true); done | xargs"#;
        assert_eq!(f.guarded(look), "old.js old.js");
        f.in_main(&format!("{clear}; mkdir node_modules"));
        assert_eq!(f.guarded(look), "");
        write(f.main.join("node_modules/new.js"), "");
        assert_eq!(f.guarded(look), "new.js new.js");
    }
}

#[test]
fn no_other_user_can_reach_the_socket_the_log_or_the_private_layer() {
    let f = Fixture::nested();
    write(f.main.join(".env"), "PORT=1");
    f.plain(r#"chmod 755 "$T"; umask 0; treeguard mount; treeguard run -- bash -c 'echo secret >.env; echo secret >"$MAIN/stray"'"#);
    let (shared, own) = (f.common.join("treeguard"), f.common.join("worktrees/w1/treeguard"));
    for path in [&shared, &shared.join("log/escapes.jsonl"), &own, &own.join("control"), &own.join("layer")] {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    // Only root can act as someone else. For anyone else the modes above are the whole check.
    if rustix::process::geteuid().is_root() {
        let stranger = |script: &str| {
            let become_nobody = ["--reuid=65534", "--regid=65534", "--clear-groups", "bash", "-c", script];
            f.command("setpriv").args(become_nobody).dir(&f.main).run()
        };
        stranger("cat README.md").exits(0);
        for path in [shared.join("log/escapes.jsonl"), shared.join("saved"), own.join("layer/files/.env")] {
            stranger(&format!("cat {}", text(&path))).exits(1).says("Permission denied");
        }
        let ask = r#"python3 -c 'import socket; s = socket.socket(socket.AF_UNIX)
s.connect(".git/worktrees/w1/treeguard/control"); print(s.recv(999))'"#;
        stranger(ask).exits(1).says("Permission denied");
        // The guard checks who calls, even if someone has opened the modes up.
        f.in_main("chmod a+rwx .git/treeguard{,/workers} .git/worktrees/w1/treeguard{,/control}");
        stranger(ask).exits(0).prints("belongs to another user");
    }
}
