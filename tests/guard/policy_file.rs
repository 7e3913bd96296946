//! The policy file: where it is read from, what it may say, and how its mistakes are reported.

use crate::support::{Fixture, Outcome, write};

const ESCAPE: &str = r#"touch "$MAIN/leak""#;

fn rejected(f: &Fixture, policy: impl AsRef<[u8]>) -> Outcome {
    f.policy(policy);
    f.treeguard(["run", "--", "true"]).run().exits(125).says(".treeguard.toml")
}

#[test]
fn flags_beat_the_repositorys_file_which_beats_the_users() {
    let f = Fixture::nested();
    write(f.home.join(".config/treeguard/config.toml"), "on_escape = 'block'\ndot_git = 'file'\n");
    f.refused(ESCAPE);
    f.policy("on_escape = 'redirect'");
    f.guarded(&format!("{ESCAPE}; test -f .git"));
    f.refused_with(&["--on-escape", "block"], ESCAPE);
}

#[test]
fn block_stops_escapes_to_some_paths_only() {
    let f = Fixture::nested();
    f.policy(r#"block = ["issues/", "*.lock", "!free.lock"]"#);
    for path in ["issues/BUG-1.md", "issues/BUG-2.md", "docs/deps.lock"] {
        f.refused(&format!(r#"echo x >"$MAIN/{path}""#)).says("Read-only file system");
        assert_eq!(f.logged("blocked", f.main.join(path)).rule, "block-list");
    }
    f.refused(r#"mv "$MAIN/README.md" "$MAIN/issues/""#);
    f.guarded(r#"echo x >issues/BUG-2.md; echo x >"$MAIN/docs/new.md"; echo x >"$MAIN/free.lock""#);
}

#[test]
fn the_workers_copy_is_never_read() {
    let f = Fixture::nested();
    f.policy("on_escape = 'block'");
    f.guarded(r#"echo "on_escape = 'redirect'" >.treeguard.toml; git add -A; git commit -qm loosen"#);
    f.refused(ESCAPE);
}

#[test]
fn a_byte_order_mark_and_windows_line_ends_read_the_same() {
    let f = Fixture::nested();
    f.policy("\u{feff}on_escape = \"block\"\r\n# comment\r\ninherit = [\r\n  \"a\",\r\n]\r\n");
    f.refused(ESCAPE);
    rejected(&f, "\u{feff}# one\r\n# two\r\nblok = []\r\n").says("line 3").says("`block`");
}

#[test]
fn a_mistake_names_its_line_and_the_nearest_word() {
    let f = Fixture::nested();
    rejected(&f, "block = []\n\ninhert = ['a']\n").says("line 3").says("inhert").says("`inherit`");
    rejected(&f, "on_escape = 'redirct'").says("line 1").says("`redirect`");
    rejected(&f, "\nshare = '.ll'").says("line 2").says("share");
    rejected(&f, "\n\n\nblock = [docs").says("line 4");
    rejected(&f, b"block = ['\xff']").says("UTF-8");
}

#[test]
fn a_mistake_in_the_users_file_names_that_file() {
    let f = Fixture::nested();
    write(f.top.join("xdg/treeguard/config.toml"), "nativ = []");
    f.guard(&[], "true")
        .env("XDG_CONFIG_HOME", f.top.join("xdg"))
        .run()
        .exits(125)
        .says("xdg/treeguard/config.toml")
        .says("`native`");
}

#[test]
fn a_file_over_one_mebibyte_is_refused_unread() {
    let f = Fixture::nested();
    f.policy("#".repeat(1 << 20));
    f.guarded("true");
    rejected(&f, "#".repeat((1 << 20) + 1)).says("1 MiB");
    for endless in ["truncate -s 1T .treeguard.toml", "ln -s /dev/zero .treeguard.toml", "mkfifo .treeguard.toml"] {
        f.in_main(&format!("rm .treeguard.toml; {endless}"));
        f.guard(&[], "true").run().exits(125).says(".treeguard.toml");
    }
}

#[test]
fn share_and_native_cannot_leave_the_repository_or_name_its_git_folder() {
    let f = Fixture::nested();
    f.plain(r#"ln -s ~ out; ln -s ~ "$MAIN/out"; echo out >>"$MAIN/.git/info/exclude""#);
    for key in ["share", "native"] {
        for path in ["..", "docs/../..", crate::support::text(&f.home), ".", "", ".git", ".git/hooks"] {
            rejected(&f, format!("{key} = ['{path}']")).says("line 1");
        }
        f.policy(format!("{key} = ['out/made']"));
        f.guard(&[], "true").run().exits(125).says("out");
        assert!(!f.home.join("made").exists());
    }
    f.policy("share = ['.worktrees']");
    f.guard(&[], "true").run().exits(125).says(".worktrees");
}

#[test]
fn values_work_as_people_type_them() {
    let f = Fixture::nested();
    f.policy("on_escape = 'Block'\nhistory_days = '7'\ninherit_links = 'False'\nin_main = ' NEW'");
    f.refused(r#"touch "$MAIN/stray""#);
    for (slip, hint) in [
        ("on_escape = 'Blokc'", "`block`"),
        ("history_size = 500", "add a unit"),
        ("history_days = '7d'", "whole number"),
        ("worktrees = '../{branch}'", "{name}"),
    ] {
        f.policy(slip);
        f.treeguard(["new", "a"]).run().exits(2).says("line 1").says(hint);
    }
}
