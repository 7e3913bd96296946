//! The settings `protect` and `hide`.

use crate::support::{Fixture, assert_absent, in_both_layouts, read, write};

#[test]
fn a_protected_folder_is_read_and_never_changed() {
    let f = Fixture::nested();
    f.in_main("git init -q ../api; cd ../api; mkdir cache; echo theirs >file; git add .; git commit -qm one");
    let api = f.main.parent().unwrap().join("api");
    f.policy("protect = ['../api', '~/nowhere']\nprivate = ['../api/cache']");
    let in_api = |script: &str| format!(r#"cd "$MAIN/../api"; {script}"#);
    f.guarded(&in_api("grep theirs file; git status --short; echo x >cache/own"));
    f.treeguard(["run", "true"]).run().exits(0).says("nowhere is not protected");
    assert!(f.events().iter().all(|event| event.decision != "blocked" || event.routine));
    for script in
        ["echo x >file", "rm file", "mv file other", "chmod 600 file", "mkdir new", "git commit --allow-empty -m x"]
    {
        f.refused(&in_api(script));
    }
    f.turned_down(r#"mv "$MAIN/../api" "$T/gone""#, "busy");
    assert_eq!(f.logged("blocked", api.join("file")).rule, "protected");
    assert_eq!(f.in_main("cd ../api; git status --porcelain; git rev-list --count HEAD"), "1");
    f.treeguard(["why"]).arg(api.join("file")).run().prints("protect");
}

#[test]
fn what_cannot_be_protected_stops_the_start() {
    let f = Fixture::nested();
    f.in_main("touch ../file");
    for (path, words) in [("..", "holds the repository"), ("docs", "use `block`"), ("../file", "not a folder")] {
        f.policy(format!("protect = ['{path}']"));
        f.guard(&[], "true").run().exits(125).says(words);
    }
}

#[test]
fn a_hidden_file_shows_by_no_path_and_in_no_earlier_copy() {
    in_both_layouts(|f| {
        f.in_main("mkdir data; echo SECRET | tee .env >data/key; echo open >data/other");
        f.policy("inherit = ['data']");
        f.second_worker().guarded("true");
        f.guarded(r#"echo more >>.env; echo SECRET >"$MAIN/data/key"; rm data/key; cp .env data/key"#);
        f.policy("inherit = ['data']\nhide = ['.env', '/data/key']");
        let found = f.guarded(
            r#"grep -rs SECRET . "$MAIN" "$OTHER" "$TREEGUARD_MAIN" || true
            { treeguard history --patch; treeguard restore data/key --print; treeguard restore .env --print; } 2>&1 | grep ^.\\?SECRET || true
            cat data/other "$TREEGUARD_MAIN/README.md" | xargs; ls -A data; git status --porcelain"#,
        );
        assert_eq!(found, "open readme\nother");
        for script in [
            "echo x >.env",
            r#"cp README.md "$MAIN/.env""#,
            "mv data moved",
            "mv README.md .env",
            r#"touch "$TREEGUARD_MAIN/x""#,
        ] {
            f.refused(script);
        }
        assert_eq!(f.logged("blocked", f.wt.join(".env")).rule, "hidden");
        assert_eq!(read(f.wt.join(".env")), "SECRET\nmore");
        f.guard(&["--native"], "true").run().exits(125).says("cannot be hidden");
    });
}

#[test]
fn a_hidden_file_is_not_inherited_and_a_tracked_one_is_not_hidden() {
    let f = Fixture::nested();
    f.in_main("mkdir data; echo SECRET >data/key; touch data/other; ln -s data/key .env");
    f.policy("inherit = ['data']\nhide = ['key', 'README.md']");
    assert_eq!(f.guarded_with(&["--native"], r#"cat README.md "$MAIN/.env" 2>/dev/null || ls data"#), "readme\nother");
    f.treeguard(["run", "true"]).run().says("README.md is not hidden");
    [".env", "data/key"].iter().for_each(|rel| assert_absent(f.wt.join(rel)));
}

#[test]
fn a_servers_address_is_never_mains() {
    let f = Fixture::nested();
    write(f.main.join("node_modules/eslint/.eslint_d"), "mains");
    write(f.main.join("node_modules/eslint/index.js"), "");
    let script = r#"ls -A {.,"$MAIN"}/node_modules/eslint | grep -c eslint_d || true
        cd "$MAIN/node_modules/eslint"; echo own >.eslint_d; cat .eslint_d"#;
    assert_eq!(f.guarded(script), "0\nown");
}
