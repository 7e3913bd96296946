//! Ordinary tools find an ordinary filesystem.

use crate::support::{Fixture, in_both_layouts};

#[test]
fn metadata_is_the_same_inside_and_outside() {
    in_both_layouts(|f| {
        f.plain("ln -s nowhere dangling; touch -h -d @1.5 dangling; ln README.md twin");
        let stat = "stat -c '%n %F %i %h %s %a %u %g %y %z' README.md dangling docs; stat -f -c '%S %b %l' .";
        assert_eq!(f.guarded(stat), f.plain(stat));
    });
}

#[test]
fn the_callers_umask_shapes_new_files() {
    let f = Fixture::nested();
    f.guarded(r#"umask 077; touch tight; umask 0; touch loose; mkdir "$MAIN/open""#);
    assert_eq!(f.plain("stat -c %a tight loose open | xargs"), "600 666 777");
}

#[test]
fn permissions_are_enforced_as_outside() {
    let f = Fixture::nested();
    f.plain("chmod 444 README.md; chmod 555 docs");
    let attempt =
        "for file in README.md docs/new; do (echo x >>$file) 2>/dev/null && echo written || echo denied; done";
    assert_eq!(f.guarded(attempt), f.plain(attempt));
    f.plain("chmod 755 docs");
}

#[test]
fn a_program_can_be_rebuilt_and_run_at_once() {
    let f = Fixture::nested();
    f.guarded(r#"for dir in . "$MAIN" . "$MAIN"; do cp /bin/false "$dir/tool"; fails ./tool; cp /bin/true "$dir/tool"; ./tool; "$MAIN/tool"; done"#);
}

#[test]
fn a_reader_follows_a_file_that_is_being_written() {
    let f = Fixture::nested();
    let wrong = f.guarded(
        r#"python3 - <<'PYTHON'
import os
wrong = 0
for flags, step in (os.O_APPEND, 8), (0, 0):
    writer = os.open(f"file-{step}", os.O_CREAT | os.O_WRONLY | flags)
    reader = os.open(f"file-{step}", os.O_RDONLY)
    for number in range(300):
        os.pwrite(writer, b"%08d" % number, number * step)
        wrong += os.pread(reader, 8, number * step) != b"%08d" % number
print(wrong)
PYTHON"#,
    );
    assert_eq!(wrong, "0");
}

#[test]
fn mapped_memory_reaches_the_disk() {
    let f = Fixture::nested();
    f.guarded(
        r#"for file in README.md "$MAIN/docs/guide.md"; do
            python3 -c 'import mmap, os, sys; mmap.mmap(os.open(sys.argv[1], os.O_RDWR), 0)[:2] = b"**"' "$file"
        done
        same "$(cat "$MAIN/README.md" docs/guide.md | xargs)" "**adme **ide""#,
    );
    assert_eq!(f.plain("cat README.md docs/guide.md"), "**adme\n**ide");
}

#[test]
fn sparse_files_stay_sparse_when_copied_and_when_copied_up() {
    let f = Fixture::nested();
    f.in_main("mkdir data; truncate -s 64M data/disk");
    f.guarded(r#"truncate -s 8G huge; echo tail >>huge; cp huge copy; echo tail >>"$MAIN/data/disk""#);
    for file in ["huge", "copy", "data/disk"] {
        assert_eq!(f.plain(&format!("tail -c 5 {file}; test $(stat -c %b {file}) -lt 4096")), "tail");
    }
}

#[test]
fn appends_from_many_processes_and_both_paths_all_arrive() {
    let f = Fixture::nested();
    f.guarded(r#"touch log; for dir in . . "$MAIN" "$MAIN"; do for n in {1..100}; do echo line; done >>"$dir/log" & done; wait"#);
    assert_eq!(f.plain("uniq -c log | xargs"), "400 line");
}

#[test]
fn a_tree_may_have_more_files_than_the_guard_has_descriptors() {
    let f = Fixture::nested();
    let listed = f.plain(
        "mkdir -p big/{1..700}; touch big/{1..700}/{a,b} big/file{1..1500}; ulimit -n 256
        treeguard run -- bash -ec 'find big -type f -empty | wc -l; rm -r big'; test ! -e big",
    );
    assert_eq!(listed, "2900");
}

#[test]
fn a_watcher_hears_of_a_change_made_inside() {
    let f = Fixture::nested();
    let heard = f.guarded(
        "inotifywait -t 30 -e create --format %f docs 2>~/watcher & soon grep -qs established ~/watcher; touch docs/new.md; wait $!",
    );
    assert_eq!(heard, "new.md");
}

#[test]
fn edits_from_outside_show_in_a_running_worker() {
    in_both_layouts(|f| {
        let script = r#"look() { echo $(cat README.md docs/guide.md issues/* 2>&1) $(ls) $(stat -c %a .gitignore); }
            edited() { [ "$(look)" = "README replaced closed README.md added docs issues 600" ]; }
            look; fails test -e added; echo looked; await edited; soon edited"#;
        let worker = f.guard(&[], script).spawn().until_it_prints("looked");
        f.plain(
            "printf README 1<>README.md; echo replaced >new; mv new docs/guide.md; touch added; rm -r src issues
            mkdir issues; echo closed >issues/BUG-2.md; chmod 600 .gitignore",
        );
        f.release("edited");
        worker.wait().ok();
    });
}

#[test]
fn a_command_that_joins_sees_earlier_edits_with_no_delay() {
    let f = Fixture::nested();
    f.plain(r#"treeguard mount; for n in {100..130}; do echo $n >README.md; same "$(treeguard run -- cat README.md)" $n; done"#);
}

#[test]
fn a_refused_truncation_leaves_a_running_program_whole() {
    let script = r#"cp "$(command -v sleep)" sleep; python3 -c 'import os, subprocess
running = subprocess.Popen(["./sleep", "60"])
try: os.open("sleep", os.O_RDONLY | os.O_TRUNC)
except OSError as error: print(error.strerror)
running.kill()'; cmp sleep "$(command -v sleep)""#;
    assert_eq!(Fixture::nested().guarded(script), "Text file busy");
}
