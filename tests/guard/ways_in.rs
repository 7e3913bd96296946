//! An agent is guarded wherever its name is typed, and hears of it where it is not.

use crate::support::{Fixture, read, write};
use serde_json::json;

#[test]
fn one_marked_line_guards_the_name_and_goes_again() {
    let f = Fixture::nested();
    f.install("gemini", "#!/bin/sh\nrm README.md\n");
    let (file, before) = (f.home.join(".bashrc"), "# caf\u{e9}\r\nalias ll='ls -l'\n");
    write(&file, before);
    let as_user = |args: &[&str]| f.treeguard(args).env("SHELL", "/bin/bash").dir(&f.main);
    as_user(&["doctor"]).run().prints("typing `gemini` starts it unguarded");
    as_user(&["setup"]).run().exits(2).says("--shell");
    for _ in 0..2 {
        as_user(&["setup", "gemini", "--shell"]).ok();
        assert_eq!(read(&file).lines().count(), 3);
    }
    as_user(&["doctor"]).run().prints("typing `gemini` starts it guarded");
    as_user(&["setup", "gemini", "--remove"]).ok();
    assert_eq!(std::fs::read_to_string(&file).unwrap(), before);
}

#[test]
fn the_line_works_in_each_shell() {
    for shell in ["bash", "zsh", "fish"] {
        let f = Fixture::nested();
        f.install("gemini", "#!/bin/sh\nrm \"$1\"\nexit 7\n");
        f.in_main(&format!(
            r#"export SHELL=$(command -v {shell}) FUNCNEST=5; treeguard setup gemini --shell
            code=0; setsid -w {shell} -i -c 'gemini README.md' || code=$?; same $code 7
            test ! -e README.md; treeguard undo; test -e README.md"#
        ));
    }
}

#[test]
fn an_agent_without_its_guard_hears_so_once_and_so_does_the_person() {
    let f = Fixture::nested();
    let input = json!({"hook_event_name": "AfterTool", "session_id": "s", "cwd": f.wt}).to_string();
    let hook = || f.treeguard(["hook", "gemini"]).stdin(input.clone());
    assert_eq!(hook().ok(), "", "a worktree that has never had a guard is the person's own");
    f.guarded("true");
    let answer = hook().json();
    for told in [&answer["systemMessage"], &answer["hookSpecificOutput"]["additionalContext"]] {
        assert!(told.as_str().unwrap().contains("without its guard"), "{answer}");
    }
    assert_eq!(hook().ok(), "");
}

#[test]
fn copilot_waits_at_a_permission_prompt_and_not_after_a_subagent() {
    let f = Fixture::nested();
    let waits_after = |input: serde_json::Value| {
        let script = r#"treeguard hook copilot >/dev/null; treeguard status --json | grep -m1 '"waiting"'"#;
        f.guard(&[], script).stdin(input.to_string()).ok().contains("true")
    };
    assert!(!waits_after(json!({"hook_event_name": "Stop", "agent_id": "sub"})));
    assert!(!waits_after(json!({"hook_event_name": "Notification", "notification_type": "shell_completed"})));
    assert!(waits_after(json!({"hook_event_name": "Notification", "notification_type": "permission_prompt"})));
}
