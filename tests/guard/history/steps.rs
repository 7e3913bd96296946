//! Where one step ends and the next begins, and how the log names them.

use crate::support::{Fixture, eventually, read};

#[test]
fn a_run_is_one_step_of_net_changes() {
    let f = Fixture::nested();
    f.guarded("git status; cat README.md");
    let script = "echo x >tmp; rm tmp; sed -i s/guide/manual/ docs/guide.md; sed -i s/none/x/ README.md; (mkdir -p a/b; touch c)";
    f.treeguard(["run", "--", "sh", "-c", script]).ok();
    assert_eq!(f.story(), ["command: added a/b, added c, changed docs/guide.md"]);
    assert_eq!(f.steps()[0]["command"], script);
    f.treeguard(["history", "--", "README.md"]).run().exits(0).says("no step matches");
    f.treeguard(["history", "w1", "--", "docs"]).dir(&f.main).run().exits(0).prints("changed docs/guide.md");
    f.treeguard(["history", "README.md"]).run().exits(2).says("after `--`");
    f.treeguard(["undo"]).dir(&f.main).run().exits(2).says("no worker is named");
}

#[test]
fn each_command_of_an_interactive_shell_is_a_step() {
    let f = Fixture::nested();
    let typed = "touch a\nseq 3 >b\necho built-in >c\nsh -c 'rm a; mv b d'\n";
    f.treeguard(["run", "--", "bash", "--norc", "-i"]).stdin(typed).ok();
    assert_eq!(
        f.story(),
        ["command: added a", "command: added b", "command: added c", "command: removed a, removed b, added d"]
    );
    let commands = Vec::from_iter(f.steps().iter().map(|step| step["command"].as_str().unwrap().to_owned()));
    assert_eq!(commands, ["touch a", "seq 3", "a built-in of bash", "rm a; mv b d"]);
}

#[test]
fn what_a_server_writes_after_its_command_is_passed_over() {
    let f = Fixture::nested();
    f.guarded(r#"exec 3>log; echo started >&3; (await go; echo later >&3; touch "$T/wrote"; await end) &>/dev/null &"#);
    f.guarded("rm README.md");
    f.release("go");
    eventually("the server has written", || f.top.join("wrote").exists());
    assert_eq!(f.story(), ["command: added log", "command: removed README.md", "background: changed log"]);
    let background = f.last_step();
    f.treeguard(["undo"]).ok();
    assert_eq!(f.plain("cat README.md log | xargs"), "readme started later");
    f.treeguard(["undo", "--force", "--step", &background]).ok();
    assert_eq!(read(f.wt.join("log")), "started");
    f.release("end");
}

#[test]
fn a_command_that_still_runs_is_listed_and_can_be_undone() {
    let f = Fixture::nested();
    let agent =
        f.guard(&[], "rm README.md; echo ready; await go; cat README.md >copy").spawn().until_it_prints("ready");
    f.treeguard(["history"]).run().exits(0).prints("removed README.md (still running)");
    f.treeguard(["undo"]).ok();
    f.release("go");
    agent.wait().ok();
    assert_eq!(f.story(), ["command: removed README.md", "undo: added README.md", "command: added copy"]);
}

#[test]
fn escapes_are_counted_by_step_and_final_file() {
    let f = Fixture::nested();
    let run = |script| f.treeguard(["run", "--", "sh", "-c", script]).run().exits(0);
    run(r#"sed -i s/a/b/ "$MAIN/README.md"; echo more >>"$MAIN/README.md""#).says("contained 1 escape by w1");
    f.guarded("mkdir -p data/a; touch data/a/1 data/a/2 data/3");
    let removal = run(r#"rm -r "$MAIN/data""#).says("w1 removed 3 files of its own");
    assert!(!removal.stderr.contains("contained"), "{removal}");
    run(r#"rm -r "$MAIN/docs" "$MAIN/issues" "$MAIN/src" || true"#).says("contained 1 escape by w1");

    let table = f.treeguard(["log", "--escapes"]).ok();
    assert_eq!(table.lines().count(), 4, "{table}");
    assert!(table.contains("main:data -> w1:data (5 files and folders)"), "{table}");
    let status = f.status();
    assert!(status["distinct_escapes"] == 2 && status["escapes"].as_u64() > Some(5), "{status}");
    let events = f.treeguard(["log", "--json"]).ok();
    let last: serde_json::Value = serde_json::from_str(events.lines().last().unwrap()).unwrap();
    assert_eq!(last["step"].to_string(), f.last_step());
    assert!(events.lines().all(|line| line.contains(r#""step":"#)), "{events}");
}

#[test]
fn a_command_line_is_the_owners_alone_and_stays_text() {
    let f = Fixture::nested();
    f.treeguard(["run", "--", "sh", "-c", "touch \"$MAIN/a\" # s3cret \x1b[2J"]).ok();
    assert!(!f.treeguard(["log", "--export"]).ok().contains("s3cret"));
    assert!(!f.treeguard(["history"]).run().exits(0).prints("s3cret").stdout.contains('\x1b'));
    assert_eq!(
        f.in_main(
            "find .git/treeguard/workers/* -maxdepth 0 -type d -perm /077; grep -rl s3cret .git | xargs stat -c %a"
        ),
        "600"
    );
}
