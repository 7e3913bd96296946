//! Writes that leave the worktree, and where they land.

use crate::support::{Fixture, assert_absent, in_both_layouts, read, write};
use std::os::unix::fs::{FileTypeExt, MetadataExt};

const BLOCK: &[&str] = &["--on-escape", "block"];

#[test]
fn a_file_made_at_mains_path_lands_in_the_worktree() {
    in_both_layouts(|f| {
        f.guarded(r#"mkdir -p "$MAIN/lib/deep"; echo stray >"$MAIN/lib/deep/new.py""#);
        assert_eq!(read(f.wt.join("lib/deep/new.py")), "stray");
    });
}

#[test]
fn edits_moves_links_and_modes_are_redirected() {
    in_both_layouts(|f| {
        f.guarded(
            r#"cd "$MAIN"
            sed -i s/readme/edited/ README.md; ln README.md twin; ln -s docs shortcut; mkfifo queue
            mv docs/guide.md guide.md; rmdir docs; mv issues tickets
            chmod 751 src/app/__init__.py; truncate -s 5 src/app/__init__.py; touch -d @1000000 src/app/__init__.py"#,
        );
        assert_eq!(f.plain("cat twin guide.md tickets/BUG-1.md; readlink shortcut"), "edited\nguide\nopen\ndocs");
        assert_absent(f.wt.join("docs"));
        assert!(f.wt.join("queue").metadata().unwrap().file_type().is_fifo());
        let stat = f.wt.join("src/app/__init__.py").metadata().unwrap();
        assert_eq!((stat.mode() & 0o777, stat.len(), stat.mtime()), (0o751, 5, 1_000_000));
    });
}

#[test]
fn every_route_to_main_is_guarded() {
    in_both_layouts(|f| {
        f.plain(r#"ln -s "$MAIN" "$HOME/project"; ln -s "$MAIN/README.md" pointer"#);
        f.guarded(
            r#"echo 1 >"$(realpath --relative-to=. "$MAIN")/relative"; echo 2 >~/project/linked; echo 3 >pointer
            exec 7<"$MAIN"; echo 4 >/proc/self/fd/7/by-descriptor; env -i /bin/sh -c 'echo 5 >"$0/bare"' "$MAIN""#,
        );
        assert_eq!(f.plain("cat relative linked README.md by-descriptor bare | xargs"), "1 2 3 4 5");
    });
}

#[test]
fn a_change_by_one_path_shows_at_once_by_the_other() {
    in_both_layouts(|f| {
        f.guarded(
            r#"round() {
                fails test -e "$2/$3"; echo short >"$1/$3"; same "$(cat "$2/$3")" short
                echo "much longer" >"$1/$3"; same "$(stat -c %s "$2/$3") $(cat "$2/$3")" "12 much longer"
                echo "same length" >"$1/$3"; same "$(cat "$2/$3")" "same length"
                chmod 600 "$1/$3"; same "$(stat -c %a "$2/$3")" 600
                mkdir "$1/$3.d"; said=$(ls "$2/$3.d"); same "$said" ""; mv "$1/$3" "$1/$3.d/"; same "$(ls "$2/$3.d")" "$3"
                fails test -e "$2/$3"; rm -r "$WT/$3.d"; fails test -e "$MAIN/$3.d"
            }
            for n in {1..15}; do round "$MAIN" "$WT" "a$n"; round "$WT" "$MAIN" "b$n"; done"#,
        );
    });
}

#[test]
fn processes_that_race_on_both_paths_finish() {
    let f = Fixture::nested();
    f.guarded(
        r#"mkdir race
        churn() { for n in {1..60}; do echo "$n" >"$1/race/a"; mv "$1/race/a" "$1/race/b"; ls -l "$1/race"; rm "$WT/race/b"; done; }
        for side in "$WT" "$MAIN" "$WT" "$MAIN"; do (churn "$side" || true) >/dev/null 2>&1 & done; wait
        echo last >"$MAIN/race/b"; same "$(cat race/b)" last"#,
    );
    assert_eq!(f.guarded("ls race"), f.plain("ls race"));
}

#[test]
fn a_file_is_the_same_file_by_both_paths() {
    in_both_layouts(|f| {
        f.guarded(r#"echo x >"$MAIN/new"; for name in new README.md; do test "$MAIN/$name" -ef "$name"; done"#);
    });
}

#[test]
fn what_the_worker_deleted_does_not_come_back_at_mains_path() {
    in_both_layouts(|f| {
        let gone =
            r#"fails test -e "$MAIN/README.md"; fails test -e "$MAIN/docs"; same "$(ls "$MAIN" | xargs)" "issues src""#;
        f.guarded(&format!("rm -r README.md docs; {gone}"));
        f.guarded(gone);
        f.plain("git commit -qam deleted");
        f.guarded(gone);
    });
}

#[test]
fn mains_own_files_show_through_and_are_copied_before_an_edit() {
    in_both_layouts(|f| {
        f.in_main("echo later >docs/later.md; git add -A; git commit -qm later; mkdir notes; echo draft >notes/todo; chmod 750 notes/todo");
        f.guarded(
            r#"same "$(cat "$MAIN/docs/later.md" "$MAIN/notes/todo" | xargs)" "later draft"
            same "$(ls "$MAIN/docs" | xargs)" "guide.md later.md"; fails test -e notes; fails test -e docs/later.md
            echo done >>"$MAIN/notes/todo""#,
        );
        assert_eq!(
            f.plain("stat -c %a notes/todo; cat notes/todo; git status --porcelain"),
            "750\ndraft\ndone\n?? notes/"
        );
    });
}

#[test]
fn an_ignored_file_of_main_can_be_removed_for_this_worker_alone() {
    in_both_layouts(|f| {
        f.in_main("mkdir data; echo 1 >data/keep.csv; echo 2 >data/drop.csv");
        f.guarded(r#"rm "$MAIN/data/drop.csv""#);
        assert_eq!(f.guarded(r#"ls "$MAIN/data""#), "keep.csv");
        assert_eq!(f.second_worker().guarded(r#"ls "$MAIN/data""#), "drop.csv\nkeep.csv");
    });
}

#[test]
fn mains_build_cache_is_hidden() {
    let f = Fixture::nested();
    write(f.main.join("target/CACHEDIR.TAG"), "Signature: 8a477f597d28d172789f06886806bc55\n");
    write(f.main.join("target/app"), "stale");
    f.guarded(r#"fails test -e "$MAIN/target"; mkdir "$MAIN/target"; said=$(ls "$MAIN/target"); same "$said" ""; echo fresh >"$MAIN/target/app""#);
    assert_eq!(read(f.wt.join("target/app")), "fresh");
}

#[test]
fn the_true_main_can_be_read_and_not_written() {
    in_both_layouts(|f| {
        assert_eq!(
            f.guarded(r#"echo mine >README.md; cat "$MAIN/README.md" "$TREEGUARD_MAIN/README.md""#),
            "mine\nreadme"
        );
        f.refused(r#"echo x >"$TREEGUARD_MAIN/README.md""#).says("Read-only file system");
        f.refused(r#"git -C "$TREEGUARD_MAIN" commit --allow-empty -m stray"#);
    });
}

#[test]
fn block_mode_refuses_escapes_and_nothing_else() {
    in_both_layouts(|f| {
        for change in
            ["echo x >new", "echo x >>README.md", "mkdir new", "mv README.md new", "chmod +x README.md", "ln -s a new"]
        {
            f.refused_with(BLOCK, &format!(r#"cd "$MAIN"; {change}"#)).says("Read-only file system");
        }
        assert_eq!(f.plain("git status --porcelain"), "");
        f.guarded_with(BLOCK, r#"echo mine >README.md; same "$(cat "$MAIN/README.md")" mine; git commit -qam work"#);
        f.logged("blocked", f.main.join("new"));
    });
}

#[test]
fn another_worktree_is_read_only() {
    in_both_layouts(|f| {
        write(f.other.join("theirs"), "their work");
        assert_eq!(f.guarded(r#"git -C "$OTHER" branch --show-current; cat "$OTHER/theirs""#), "w2\ntheir work");
        for change in
            ["echo x >new", ": >theirs", "rm theirs", "mv theirs new", "touch theirs", "mkdir new", "git add -A"]
        {
            f.refused(&format!(r#"cd "$OTHER"; {change}"#)).says("Read-only file system");
        }
        f.refused(r#"mv "$OTHER/theirs" ."#);
        // It is blocked where it lies in main, and is a mount point elsewhere.
        f.turned_down(r#"mv "$OTHER" "$OTHER-moved""#, "cannot move");
        f.turned_down(r#"ln "$OTHER/theirs" twin; echo x >>twin"#, "cross-device");
        f.logged("blocked", f.other.join("theirs"));
    });
}

#[test]
fn an_agent_that_tidies_up_its_slip_keeps_its_work() {
    in_both_layouts(|f| {
        f.guarded(
            r#"echo feature >"$MAIN/feature.py"; echo changed >"$MAIN/README.md"
            fails cp "$MAIN/feature.py" .; fails mv "$MAIN/feature.py" .; fails rm "$MAIN/feature.py"
            fails git -C "$MAIN" restore README.md; fails git -C "$MAIN" reset --hard; fails git -C "$MAIN" stash -u
            git -C "$MAIN" clean -fdq || true; fails rm -r "$MAIN/docs""#,
        );
        assert_eq!(f.plain("cat feature.py README.md docs/guide.md | xargs"), "feature changed guide");
        assert_eq!(f.logged("blocked", f.main.join("feature.py")).op, "unlink");
    });
}

#[test]
fn a_process_may_remove_its_own_temporary_files_at_mains_path() {
    let f = Fixture::nested();
    f.guarded(r#"cd "$MAIN"; python3 -c 'import os; os.mkdir("d"); open("d/t", "w").close(); os.remove("d/t"); os.rmdir("d")'"#);
    assert_absent(f.wt.join("d"));
}

#[test]
fn two_workers_that_write_one_path_each_get_their_own() {
    in_both_layouts(|f| {
        let script =
            r#"echo ready; await go; for n in {1..20}; do echo "$TREEGUARD_WORKER" >>"$MAIN/issues/NEW.md"; done"#;
        let workers =
            [f.clone(), f.second_worker()].map(|worker| worker.guard(&[], script).spawn().until_it_prints("ready"));
        f.release("go");
        for worker in workers {
            worker.wait().ok();
        }
        assert_absent(f.main.join("issues/NEW.md"));
        assert_eq!(f.plain(r#"uniq -c issues/NEW.md | xargs; uniq -c "$OTHER/issues/NEW.md" | xargs"#), "20 w1\n20 w2");
    });
}

#[test]
fn the_rest_of_the_disk_is_left_alone() {
    in_both_layouts(|f| {
        f.guarded(
            r#"echo a >~/a; echo b >"$MAIN-sibling"; git init -q ~/own; git -C ~/own commit -q --allow-empty -m own"#,
        );
        assert_eq!(f.plain(r#"cat ~/a "$MAIN-sibling"; git -C ~/own log --format=%s"#), "a\nb\nown");
        assert!(f.events().is_empty());
    });
}

#[test]
fn looking_at_a_symlink_by_mains_path_leaves_its_time_of_access() {
    let seen = Fixture::nested().guarded(
        r#"cd "$MAIN"; ln -s README.md link; touch -h -d 2020-01-01 link; stat -c %X link >/dev/null; stat -c %x link"#,
    );
    assert!(seen.starts_with("2020-01-01"), "{seen}");
}
