//! Steps of an agent, with a stand-in that runs its shell calls as the real ones do.

use crate::support::{Fixture, read};

/// Each argument is `prompt:TEXT`, `subagent:TEXT`, `write:FILE` or a shell command. It prints what its hooks tell the model.
const GEMINI: &str = r#"#!/usr/bin/env python3
import json, os, subprocess, sys
def hook(event, **fields):
    message = json.dumps({"hook_event_name": event, "session_id": "one", **fields})
    answer = subprocess.run(["treeguard", "hook", "gemini"], input=message, text=True, capture_output=True, check=True).stdout
    print(json.loads(answer)["hookSpecificOutput"]["additionalContext"] + "\n" if answer else "", end="", flush=True)
for call in sys.argv[1:]:
    kind, _, rest = call.partition(":")
    if kind == "prompt":
        hook("BeforeAgent", prompt=rest)
        continue
    if kind == "subagent":
        hook("BeforeAgent", prompt=rest, agent_id="other")
        continue
    if kind == "write":
        with open(rest + ".tmp", "w") as file:
            file.write("by the tool\n")
        os.rename(rest + ".tmp", rest)
    else:
        subprocess.run(["bash", "-c", call + "; true"], check=True)
    hook("AfterTool")
"#;

fn gemini(f: &Fixture, calls: &[&str]) -> String {
    f.install("gemini", GEMINI);
    f.treeguard(["run", "--", "gemini"]).args(calls).ok()
}

#[test]
fn each_tool_call_is_a_step_under_its_prompt_and_a_turn_is_undone_whole() {
    let f = Fixture::nested();
    gemini(
        &f,
        &["prompt:Write a", "write:a", "prompt:Tidy up", "write:b", "write:c", "rm a; echo x >>b", "prompt:Why?", "ls"],
    );
    assert_eq!(f.story(), ["edit: added a", "edit: added b", "edit: added c", "command: removed a, changed b"]);
    let table = f.treeguard(["history"]).ok();
    let prompts = Vec::from_iter(table.lines().enumerate().filter(|(_, line)| line.starts_with('>')));
    assert_eq!(prompts, [(1, "> Write a"), (3, "> Tidy up")]);
    f.guarded("echo person >d");
    f.treeguard(["undo", "--turn"]).run().exits(0).says("3 steps");
    assert_eq!(f.plain("ls ? | xargs"), "a d");

    gemini(&f, &["write:e"]);
    assert_eq!(f.steps().last().unwrap()["prompt"], serde_json::Value::Null);
}

#[test]
fn an_agent_is_told_once_of_work_that_git_does_not_have() {
    let f = Fixture::nested();
    let harmless = [
        "echo 1 >>README.md; echo new >new",
        "sed -i s/1/2/ README.md; mv new renamed",
        "git stash -qu",
        "git stash pop -q",
        "rm docs/guide.md; git checkout -q docs",
        "git add -A; git commit -qm work; git checkout -q --detach main",
    ];
    assert_eq!(gemini(&f, &harmless), "");
    let told =
        gemini(&f, &["echo 1 >>README.md; echo new >new", "git reset -q --hard; git clean -qf", "ls >/dev/null"]);
    assert!(told.lines().count() == 1 && told.contains(r#""README.md", "new""#), "{told}");
    let cure = told.split('`').nth(1).unwrap();
    f.guarded(cure);
    assert_eq!(read(f.wt.join("new")), "new");
    assert!(gemini(&f, &["git stash -q", "git stash drop -q"]).contains("refs/stash"));
}

#[test]
fn only_the_persons_prompt_starts_a_turn_which_is_one_patch() {
    let f = Fixture::nested();
    let calls = [
        "write:early",
        "prompt:Do it",
        "write:a",
        "subagent:Help",
        "write:b",
        "prompt:<task-notification>",
        "echo x >>a",
    ];
    gemini(&f, &calls);
    assert_eq!(f.plain("treeguard diff --turn | grep '^+' | xargs"), "+++ b/a +by the tool +x +++ b/b +by the tool");
    assert_eq!(f.steps()[1]["command"], "gemini edits a");
}

#[test]
fn an_agent_of_any_name_has_a_step_for_each_command() {
    let f = Fixture::nested();
    f.install("unheard-of", GEMINI);
    f.treeguard(["run", "--", "unheard-of", "echo done >feature", "write:plan", "git clean -qf -- plan"]).ok();
    assert_eq!(f.story(), ["command: added feature", "edit: added plan", "command: removed plan"]);
}

#[test]
fn the_notice_names_work_first_and_promises_no_more_than_undo_does() {
    let f = Fixture::nested();
    assert_eq!(gemini(&f, &["echo teh >new", "sed -i s/teh/the/ new; git add -A; git commit -qm new"]), "");
    f.in_main("for n in {1..9}; do echo $n >.env.$n; done; echo '.env.*' >>.git/info/exclude");
    let told = gemini(&f, &["echo hour >work", "git clean -qfdx"]);
    assert!(told.contains(r#"does not have: "work", ".env.1""#) && told.contains("treeguard undo --step"), "{told}");
    let told = gemini(&f, &["echo hour >work", "rm work; git worktree add -q --detach sub"]);
    assert!(told.contains("treeguard restore") && !told.contains("undo"), "{told}");
}
