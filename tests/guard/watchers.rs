//! Watchers inside hear each change of the worktree once, whichever way it came.

use crate::support::{Fixture, Running, eventually, in_both_layouts, read};
use std::collections::BTreeSet;

struct Watcher<'a> {
    f: &'a Fixture,
    running: Running,
}

impl<'a> Watcher<'a> {
    /// `prelude` runs inside once the watches stand.
    fn of(f: &'a Fixture, watched: &str, prelude: &str) -> Self {
        let script = format!(
            r#"inotifywait -m -e create,delete,move,modify,attrib,close_write,delete_self --format '%e %w%f' {watched} >"$T/events" 2>"$T/watching" &
            soon grep -qs established "$T/watching"; {prelude}
            echo watching; await end; kill $!"#
        );
        Self { f, running: f.guard(&[], &script).spawn().until_it_prints("watching") }
    }

    fn events(&self) -> Vec<String> {
        read(self.f.top.join("events")).lines().map(|line| line.replace(",CLOSE ", " ")).collect()
    }

    #[track_caller]
    fn hears(&self, expected: &[&str]) {
        eventually(&format!("{expected:?}"), || {
            expected.iter().all(|event| self.events().iter().any(|it| it == event))
        });
    }

    fn end(self) {
        self.f.release("end");
        self.running.wait().ok();
    }
}

#[test]
fn each_kind_of_change_from_outside_is_heard_and_none_is_made_again_or_logged() {
    in_both_layouts(|f| {
        f.plain("mkdir docs/old; touch docs/{gone,moved,mode}");
        let watcher = Watcher::of(f, "docs", "");
        f.plain("cd docs; echo more >>guide.md; echo new >new; mkdir dir; ln -s new link; rm gone; rmdir old; mv moved renamed; chmod 600 mode");
        let look = r"find docs -printf '%p %y %m %s %i %T@ %C@\n' | sort";
        let before = f.plain(look);
        watcher.hears(&["MODIFY docs/guide.md", "CLOSE_WRITE docs/guide.md", "ATTRIB docs/mode"]);
        watcher.hears(&["CREATE docs/new", "CLOSE_WRITE docs/new", "CREATE,ISDIR docs/dir", "CREATE docs/link"]);
        watcher.hears(&["DELETE docs/gone", "DELETE,ISDIR docs/old", "DELETE docs/moved", "CREATE docs/renamed"]);
        assert_eq!(f.guarded(look), before);
        assert_eq!(f.guarded("readlink docs/link; cat docs/link"), "new\nnew");
        watcher.end();
        assert_eq!((f.plain(look), f.events().len()), (before, 0));
    });
}

#[test]
fn changes_by_mains_path_by_sync_and_through_mount_at_are_heard() {
    let f = Fixture::nested();
    f.in_main("echo A=1 >.env");
    f.treeguard(["mount", "--at"]).arg(f.top.join("view")).ok();
    let watcher = Watcher::of(&f, ". docs issues", "");
    f.guarded(r#"echo own >docs/guide.md; echo stray >>"$MAIN/docs/guide.md"; echo B=1 >>"$MAIN/.env"; touch "$MAIN/docs/stray""#);
    watcher.hears(&["MODIFY ./.env", "CREATE docs/stray"]);
    eventually("both writes were heard", || {
        watcher.events().iter().filter(|it| *it == "CLOSE_WRITE docs/guide.md").count() >= 2
    });
    f.in_main("echo closed >issues/BUG-1.md; git commit -qam close; treeguard sync w1");
    watcher.hears(&["MODIFY issues/BUG-1.md"]);
    f.plain(r#"echo there >>"$T/view/README.md"; rm "$T/view/docs/stray""#);
    watcher.hears(&["MODIFY ./README.md", "DELETE docs/stray"]);
    watcher.end();
}

#[test]
fn a_watcher_of_one_file_hears_that_an_editor_replaced_it_and_a_reader_keeps_the_old_one() {
    let f = Fixture::nested();
    let watcher = Watcher::of(&f, "README.md docs/guide.md src/app", "");
    let reader = f.guard(&[], "exec 3<docs/guide.md; echo open; await replaced; cat - docs/guide.md <&3").spawn();
    let reader = reader.until_it_prints("open");
    f.plain("for file in README.md docs/guide.md; do echo saved >draft; mv draft $file; done; rm -r src/app");
    watcher.hears(&["ATTRIB README.md", "ATTRIB docs/guide.md", "DELETE_SELF README.md", "DELETE_SELF src/app/"]);
    f.release("replaced");
    assert_eq!(reader.wait().ok(), "open\nguide\nsaved");
    watcher.end();
}

#[test]
fn the_workers_own_changes_are_heard_no_more_often_than_without_a_guard() {
    let f = Fixture::nested();
    let changes = "cd docs; for n in {1..100}; do echo a >f; echo b >>f; chmod 600 f; mv f g; ln g h; mkdir d; rm g h; rmdir d; done; echo kept >last; cd ..";
    let watcher = Watcher::of(&f, "docs", changes);
    f.plain("touch docs/outside");
    watcher.hears(&["CLOSE_WRITE docs/outside"]);
    let count = |event: &str| watcher.events().iter().filter(|it| *it == event).count();
    let counts = [
        "CREATE docs/f",
        "CLOSE_WRITE docs/f",
        "ATTRIB docs/f",
        "CREATE docs/g",
        "DELETE docs/h",
        "DELETE,ISDIR docs/d",
    ];
    assert_eq!(counts.map(count), [100, 200, 100, 0, 100, 100]);
    assert_eq!(["CREATE docs/last", "CLOSE_WRITE docs/last"].map(count), [1, 1]);
    watcher.end();
}

#[test]
fn of_more_changes_than_any_queue_holds_none_is_missed() {
    let f = Fixture::nested();
    let watcher = Watcher::of(&f, "docs", "");
    // A busy guard reads the events long after the files were made.
    f.plain(&format!("kill -STOP {0}; cd docs; seq 12000 | xargs touch; sleep 3; kill -CONT {0}", f.guard_pid()));
    let made = || BTreeSet::from_iter(watcher.events().into_iter().filter(|event| event.starts_with("CREATE")));
    for part in 1..=12 {
        eventually("more new files are heard of", || made().len() >= part * 1000);
    }
    watcher.end();
}
