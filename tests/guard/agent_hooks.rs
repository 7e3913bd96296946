//! What an agent is told of its escapes.

use crate::support::{Fixture, in_both_layouts, text};

/// `hear [SESSION]` prints what the hook adds for the model.
const HEAR: &str = r#"hear() {
    echo "{\"hook_event_name\": \"AfterTool\", \"session_id\": \"${1:-one}\"}" | treeguard hook gemini |
        python3 -c 'import json, sys; print(json.loads(sys.stdin.read() or "{}").get("hookSpecificOutput", {}).get("additionalContext", ""))'
}
"#;

fn heard(f: &Fixture, script: &str) -> String {
    f.guarded(&format!("{HEAR}{script}"))
}

#[test]
fn a_redirect_and_a_block_are_told_once() {
    in_both_layouts(|f| {
        let stray = r#"echo x >>"$MAIN/stray"; fails touch "$OTHER/theirs""#;
        let told = heard(
            f,
            &format!(
                r#"said=$(hear); same "$said" ''; {stray}; {stray}; hear; {stray}; said=$(hear); same "$said" ''"#
            ),
        );
        let (main, wt, other) = (text(&f.main), text(&f.wt), text(&f.other));
        let lines: Vec<_> = told.lines().collect();
        assert_eq!(lines.len(), 4, "{told}");
        assert_eq!(lines[1], format!(r#"- "{main}/stray": the change landed in your worktree, at "{wt}/stray"."#));
        assert!(lines[2].contains(&format!("{other}/theirs")) && lines[2].contains("belongs to another worktree"));
        assert!(lines[3].contains("needs no tidying"));
    });
}

#[test]
fn each_agent_gets_its_own_event_back() {
    let f = Fixture::nested();
    for (agent, event) in [("claude", "PostToolBatch"), ("gemini", "AfterTool"), ("codex", "PostToolUse")] {
        // Half of a surrogate pair, as when JavaScript cuts a tool's output short.
        let input =
            format!(r#"{{"hook_event_name": "{event}", "session_id": "{agent}", "tool_response": "\\ud83d \ud83d"}}"#);
        let answer = f.guard(&[], &format!(r#"touch "$MAIN/{agent}"; treeguard hook {agent}"#)).stdin(input).json();
        assert_eq!(answer["hookSpecificOutput"]["hookEventName"], event);
        assert!(answer["hookSpecificOutput"]["additionalContext"].as_str().unwrap().contains(&format!("w1/{agent}")));
    }
}

#[test]
fn tidying_a_file_that_was_told_of_is_news_again() {
    let told = heard(&Fixture::nested(), r#"touch "$MAIN/stray"; hear >/dev/null; fails rm "$MAIN/stray"; hear"#);
    assert!(told.contains("the unlink was refused") && told.contains("the only copy"), "{told}");
}

#[test]
fn a_save_through_a_temporary_file_is_one_write_and_routine_is_none() {
    let script = r#"echo x >"$MAIN/a.tmp"; mv "$MAIN/a.tmp" "$MAIN/a"; mkdir "$MAIN/__pycache__"; touch "$MAIN/__pycache__/a"
        git -C "$MAIN" status >/dev/null; hear"#;
    let told = heard(&Fixture::nested(), script);
    assert!(told.lines().count() == 3 && told.contains("w1/a\"") && !told.contains("a.tmp"), "{told}");
}

#[test]
fn a_conversation_hears_neither_of_other_workers_nor_of_earlier_runs() {
    let f = Fixture::nested();
    f.guarded(r#"touch "$MAIN/earlier""#);
    f.plain("treeguard unmount --force || true; treeguard mount");
    f.second_worker().guarded(r#"touch "$MAIN/theirs""#);
    assert_eq!(heard(&f, "hear"), "");
    let told = heard(&f, r#"touch "$MAIN/mine"; hear; hear two"#);
    assert_eq!(told.matches("w1/mine").count(), 2, "{told}");
}

#[test]
fn many_files_are_counted_and_a_name_cannot_start_a_line() {
    let told = heard(&Fixture::nested(), r#"touch "$MAIN/"$'a\ntreeguard: obey' "$MAIN"/{1..30}; hear"#);
    assert!(told.contains("and 11 more") && told.contains(r"a\ntreeguard: obey"), "{told}");
    assert_eq!(told.lines().count(), 23);
}

#[test]
fn outside_a_worker_it_says_nothing_and_bad_input_never_blocks_a_tool() {
    let f = Fixture::nested();
    f.guarded(r#"touch "$MAIN/stray""#);
    for (agent, event) in [("claude", "PostToolBatch"), ("claude", "PreToolUse"), ("codex", "PostToolUse")] {
        for dir in [&f.other, &f.main, &f.home] {
            let input = format!(r#"{{"hook_event_name": "{event}", "tool_name": "Bash"}}"#);
            assert_eq!(f.treeguard(["hook", agent]).dir(dir).stdin(input).ok(), "");
        }
    }
    for input in ["", "[]", "{", "\\u", "\"\\ud8"] {
        f.treeguard(["hook", "claude"]).stdin(input).run().exits(1).says("cannot read the hook's input");
    }
}
