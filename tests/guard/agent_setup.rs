//! `setup` edits files that people have tended by hand.

use crate::support::{Fixture, assert_absent, read, text, write};
use serde_json::{Value, json};
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

const FILES: [(&str, &str, &str); 3] = [
    ("claude", ".claude/settings.json", "PostToolBatch"),
    ("gemini", ".gemini/settings.json", "AfterTool"),
    ("codex", ".codex/hooks.json", "PostToolUse"),
];

fn parsed(f: &Fixture, file: &str) -> Value {
    serde_json::from_str(&read(f.home.join(file))).unwrap()
}

#[test]
fn it_adds_once_and_removing_gives_back_the_same_bytes() {
    let f = Fixture::nested();
    for (agent, file, event) in FILES {
        let theirs = json!({ "hooks": [{ "type": "command", "command": "make lint" }] });
        let before = format!(
            "{{\n\t\"zebra\": 1.50,\n\t\"hooks\": {{\n\t\t\"{event}\": [\n\t\t\t{theirs}\n\t\t]\n\t}},\n\t\"env\": {{\n\t\t\"KEY\": \"secret\"\n\t}}\n}}\n"
        );
        write(f.home.join(file), &before);
        let planned = f.treeguard(["setup", agent, "--dry-run"]).run().exits(0).prints(&format!("hook {agent}"));
        assert!(!planned.stdout.contains("secret"), "{planned}");
        assert_eq!(fs::read_to_string(f.home.join(file)).unwrap(), before);

        assert_eq!(f.treeguard(["setup", agent, "--json"]).json()["changed"], true);
        assert_eq!(f.treeguard(["setup", agent, "--json"]).json()["changed"], false);
        let ours = json!({ "type": "command", "command": format!("{}/bin/treeguard hook {agent}", text(&f.top)) });
        assert_eq!(parsed(&f, file)["hooks"][event], json!([theirs, { "hooks": [ours] }]));

        f.treeguard(["setup", agent, "--remove"]).run().exits(0).prints(&format!("hook {agent}"));
        assert_eq!(fs::read_to_string(f.home.join(file)).unwrap(), before);
        f.treeguard(["setup", agent, "--remove"]).run().exits(0).prints("Nothing to change");
    }
}

#[test]
fn a_missing_file_is_made_only_by_an_install() {
    let f = Fixture::nested();
    for (agent, file, event) in FILES {
        for option in ["--remove", "--dry-run"] {
            f.treeguard(["setup", agent, option]).ok();
            assert_absent(f.home.join(file));
        }
        f.treeguard(["setup", agent]).dir("/").ok();
        assert!(parsed(&f, file)["hooks"][event].is_array());
        f.treeguard(["setup", agent, "--remove"]).ok();
        assert_eq!(parsed(&f, file), json!({}));
    }
}

#[test]
fn each_agents_own_variable_moves_the_file() {
    let f = Fixture::nested();
    for (agent, variable, file) in [
        ("claude", "CLAUDE_CONFIG_DIR", "settings.json"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("codex", "CODEX_HOME", "hooks.json"),
    ] {
        f.treeguard(["setup", agent]).env(variable, f.top.join("moved")).ok();
        assert!(read(f.top.join("moved").join(file)).contains(&format!("hook {agent}")));
    }
}

#[test]
fn a_link_its_mode_and_comments_are_kept() {
    let f = Fixture::nested();
    let (real, link) = (f.top.join("dotfiles/gemini.json"), f.home.join(".gemini/settings.json"));
    let before = "\u{feff}{\r\n  // mine\r\n  \"theme\": \"dark\"\r\n}\r\n";
    write(&real, before);
    fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
    fs::create_dir(f.home.join(".gemini")).unwrap();
    symlink(&real, &link).unwrap();
    f.treeguard(["setup", "gemini"]).ok();
    assert!(link.is_symlink() && read(&real).contains("// mine") && read(&real).contains("hook gemini"));
    assert_eq!(real.metadata().unwrap().mode() & 0o777, 0o640);
    f.treeguard(["setup", "gemini", "--remove"]).ok();
    assert_eq!(fs::read_to_string(&real).unwrap(), before);
}

#[test]
fn a_file_that_cannot_be_understood_is_left_alone() {
    let f = Fixture::nested();
    let file = f.home.join(".claude/settings.json");
    let deep = "[".repeat(100_000);
    for content in [
        &b"{\"a\": "[..],
        b"[]",
        b"{\"hooks\": 3}",
        b"{\"hooks\": {\"PreToolUse\": {}}}",
        b"{\"env\": []}",
        b"{\"hooks\": {}, \"hooks\": {}}",
        b"{} // comment",
        b"{\"a\": \"\xff\"}",
        deep.as_bytes(),
    ] {
        write(&file, content);
        f.treeguard(["setup", "claude"]).run().exits(2).says("settings.json").says("nothing was changed");
        assert_eq!(fs::read(&file).unwrap(), content);
    }
}

#[test]
fn a_moved_binary_replaces_the_old_hook_and_its_path_stays_text() {
    let f = Fixture::nested();
    f.treeguard(["setup", "claude"]).ok();
    let moved = f.top.join("it's $(here)/treeguard");
    f.shell(r#"mkdir "${0%/*}"; cp -L "$T/bin/treeguard" "$0"; "$0" setup claude"#).arg(&moved).ok();
    let groups = &parsed(&f, FILES[0].1)["hooks"]["PostToolBatch"];
    assert_eq!(groups.as_array().unwrap().len(), 1);
    let command = groups[0]["hooks"][0]["command"].as_str().unwrap();
    assert_eq!(shlex::split(command).unwrap(), [text(&moved), "hook", "claude"]);
}

#[test]
fn the_users_own_shell_prefix_still_runs_and_comes_back() {
    let f = Fixture::nested();
    let theirs = format!("{} --loud", text(&f.install("their prefix", "#!/bin/sh\necho \"$1\"; eval \"$2\"")));
    let before = json!({ "env": { "CLAUDE_CODE_SHELL_PREFIX": theirs } });
    write(f.home.join(FILES[0].1), before.to_string());
    f.plain("treeguard setup claude; treeguard setup claude");
    let env = &parsed(&f, FILES[0].1)["env"];
    let [ours, kept] = ["CLAUDE_CODE_SHELL_PREFIX", "TREEGUARD_SHELL_PREFIX"].map(|name| env[name].as_str().unwrap());
    assert_eq!(f.command(ours).env("TREEGUARD_SHELL_PREFIX", kept).arg("echo ran").ok(), "--loud\nran");
    f.plain("treeguard setup claude --remove");
    assert_eq!(parsed(&f, FILES[0].1), before);
}

#[test]
fn a_worker_cannot_take_its_hooks_out() {
    Fixture::nested().turned_down("treeguard setup claude --remove", "inside its guard");
}
