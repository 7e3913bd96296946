//! Folders with a treatment of their own: `private`, `share` and `native`.

use crate::support::{Fixture, in_both_layouts, read, text, write};

const FILESYSTEM: &str = "stat -f -c %T";

#[test]
fn a_private_folder_outside_the_repository_is_copied_on_write() {
    let f = Fixture::nested();
    f.plain("mkdir ~/cache; echo real >~/cache/edited; echo real >~/cache/removed");
    let cache = f.home.join("cache");
    f.guarded_with(&["--private", text(&cache)], "cd ~/cache; echo mine >edited; echo mine >added; rm removed");
    let look = "cd ~/cache; grep -r . | sort | xargs";
    assert_eq!(f.plain(look), "edited:real removed:real");
    f.policy(r#"private = ["~/cache"]"#);
    assert_eq!(f.guarded(look), "added:mine edited:mine");
    assert_eq!(f.second_worker().guarded(look), f.plain(look));
    f.logged("private", cache.join("edited"));
}

#[test]
fn a_private_folder_may_not_hold_the_repository() {
    let f = Fixture::nested();
    f.treeguard(["run", "--private", text(&f.top), "--", "true"]).run().exits(125).says(text(&f.top));
}

#[test]
fn a_shared_folder_is_the_real_one_by_both_paths() {
    in_both_layouts(|f| {
        f.policy(r#"share = [".queue"]"#);
        write(f.main.join(".queue/jobs"), "");
        f.guard(&[], r#"echo one >>.queue/jobs; echo two >>"$MAIN/.queue/jobs"; said=$(git status --porcelain); same "$said" """#)
            .ok();
        f.second_worker().guard(&[], "echo three >>.queue/jobs").ok();
        assert_eq!(read(f.main.join(".queue/jobs")), "one\ntwo\nthree");
        assert_eq!(f.plain("ls -A .queue; git status --porcelain"), "");
        f.guarded(r#"touch "$MAIN/beside""#);
    });
}

#[test]
fn a_database_in_a_shared_folder_takes_writers_from_everywhere() {
    let f = Fixture::nested();
    f.policy(r#"share = [".state"]"#);
    f.in_main("mkdir .state; sqlite3 .state/db 'pragma journal_mode=wal; create table rows(n)'");
    let insert = r#"{ echo '.timeout 60000'; echo '.shell sleep 0.3'; seq -f 'insert into rows values(%g);' 100; } | sqlite3 -bail "$MAIN/.state/db""#;
    for writer in [f.guard(&[], insert), f.second_worker().guard(&[], insert), f.shell(insert)].map(|it| it.spawn()) {
        writer.wait().ok();
    }
    assert_eq!(f.in_main("sqlite3 .state/db 'select count(*) from rows'"), "300");
}

#[test]
fn a_shared_folder_does_not_cover_the_worktrees_own() {
    let f = Fixture::nested();
    f.policy(r#"share = ["issues"]"#);
    f.guard(&[], r#"echo mine >issues/BUG-1.md; echo everyones >"$MAIN/issues/BUG-1.md""#).ok();
    assert_eq!([&f.wt, &f.main].map(|top| read(top.join("issues/BUG-1.md"))), ["mine", "everyones"]);
}

#[test]
fn a_native_folder_is_on_the_real_disk() {
    in_both_layouts(|f| {
        f.policy(r#"native = ["target"]"#);
        let kinds =
            f.guarded(&format!(r#"echo built >target/app; fails test -e "$MAIN/target/app"; {FILESYSTEM} target ."#));
        let disk = f.plain(&format!("{FILESYSTEM} ."));
        assert!(kinds.starts_with(&format!("{disk}\nfuse")), "{kinds}");
        assert_eq!(read(f.wt.join("target/app")), "built");
    });
}

#[test]
fn a_native_worktree_is_on_the_real_disk_and_all_else_is_guarded() {
    in_both_layouts(|f| {
        let native = &["--native"];
        assert_eq!(f.guarded_with(native, &format!("{FILESYSTEM} .")), f.plain(&format!("{FILESYSTEM} .")));
        f.guarded_with(
            native,
            r#"echo own >README.md; same "$(cat "$MAIN/README.md")" readme
            git add -A; git commit -qm work; git tag mine; git config user.name Bot"#,
        );
        f.refused_with(native, "git branch -f release");
        f.refused_with(native, r#"touch "$OTHER/stray""#);
        f.refused_with(native, r#"touch "$MAIN/b""#);
        assert_eq!(f.logged("blocked", f.main.join("b")).rule, "main-native");
    });
}

#[test]
fn a_copy_from_main_into_a_native_worktree_empties_nothing() {
    let f = Fixture::nested();
    f.in_main("echo mains >docs/guide.md");
    assert_eq!(
        f.guarded_with(&["--native"], r#"cp -r "$MAIN/docs" "$MAIN/issues" .; cat docs/* issues/*"#),
        "mains\nopen"
    );
    f.refused_with(&["--native"], r#"mv "$MAIN/README.md" ."#);
    assert_eq!(read(f.wt.join("README.md")), "readme");
}
