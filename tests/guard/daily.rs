//! A day with several agents: how they start, what they leave running, and how they are named.

use crate::support::{Fixture, assert_absent, eventually, in_both_layouts, is_alive, read, text, write};
use std::path::{Path, PathBuf};

const LISTEN: &str = r#"python3 -c 'import socket, sys, time, signal
if sys.argv[1] == "deaf": [signal.signal(number, signal.SIG_IGN) for number in (1, 15)]
s = socket.socket(socket.AF_UNIX if sys.argv[1] == "unix" else socket.AF_INET)
s.bind("" if sys.argv[1] == "unix" else ("127.0.0.1", 0)); s.listen(); open(sys.argv[2], "w"); time.sleep(100)'"#;

fn leave_server(f: &Fixture, kind: &str) -> i32 {
    let script = format!(
        r#"setsid {LISTEN} {kind} "$T/{kind}" &>/dev/null & echo $!; until [ -e "$T/{kind}" ]; do sleep 0.05; done"#
    );
    let outcome = f.treeguard(["run", "--", "bash", "-c", &script]).run().exits(0).says("treeguard stop w1");
    assert_eq!(outcome.stderr.matches("still listens").count(), 1);
    outcome.stdout.trim().parse().unwrap()
}

#[test]
fn servers_that_are_left_inside_are_reported_and_stopped() {
    let f = Fixture::nested();
    let other = f.second_worker().guard(&[], "echo ready; await end").spawn().until_it_prints("ready");
    let quiet: i32 = f.guarded("echo work >new; setsid sleep 100 &>/dev/null & echo $!").parse().unwrap();
    let mut servers = ["tcp", "unix", "deaf"].map(|kind| leave_server(&f, kind));
    let deaf = servers[2];
    servers.sort_unstable();
    assert_eq!(
        f.plain("treeguard status --json | jq -c 'map([.servers[].pid] | sort)'"),
        format!("[{servers:?},[]]").replace(' ', "")
    );
    f.treeguard(["remove", "w1"]).run().exits(1).says("treeguard stop w1");
    f.turned_down("treeguard stop w2", "inside");
    assert_eq!(f.treeguard(["stop", "--json"]).json()["killed"], serde_json::json!([deaf]));
    eventually("all have ended", || !servers.into_iter().chain([quiet]).any(is_alive));
    assert_eq!(read(f.wt.join("new")), "work");
    f.release("end");
    other.wait().ok();
    f.treeguard(["stop"]).run().exits(0).says("nothing runs");
}

#[test]
fn a_stopped_command_gets_one_signal_and_time_to_tidy_up() {
    let f = Fixture::nested();
    let script = "trap 'echo term >>got' TERM; echo ready; until [ -e got ]; do sleep 0.05 || true; done; sleep 0.3 || true; echo done >>got";
    let agent = f.guard(&[], script).spawn().until_it_prints("ready");
    f.treeguard(["stop", "-w", "w1"]).dir(&f.main).ok();
    agent.wait().ok();
    assert_eq!(read(f.wt.join("got")), "term\ndone");
}

#[test]
fn a_tools_own_folder_is_shared_within_a_workspace_alone() {
    let f = Fixture::nested();
    f.install("prettierd", "#!/bin/sh\n");
    let folder = r#""${XDG_RUNTIME_DIR:-${TMPDIR:-$HOME}}/.prettierd""#;
    f.plain(&format!("mkdir {folder}; touch {folder}/persons; treeguard mount"));
    f.guarded(&format!("touch {folder}/workers"));
    let list = format!("ls {folder}");
    assert_eq!([f.guarded(&list), f.second_worker().guarded(&list), f.plain(&list)], ["workers", "", "persons"]);
    let options = f.guard(&[], "echo $GRADLE_OPTS").env("GRADLE_OPTS", "-Xmx1g").ok();
    assert!(options.starts_with("-Xmx1g -Dorg.gradle.daemon.registry.base=/"), "{options}");
    f.treeguard(["unmount"]).ok();
}

#[test]
fn geminis_sandbox_is_warned_of_however_it_is_turned_on() {
    for (setup, is_on) in [
        (r#"echo '{"tools": {"sandbox": "docker"}} // mine' >~/.gemini/settings.json"#, true),
        (r#"echo '{"tools": {"sandbox": {"enabled": true}}}' >.gemini/settings.json"#, true),
        ("echo 'export GEMINI_SANDBOX=docker' >.gemini/.env", true),
        (r#"echo 'GEMINI_SANDBOX="true"' >"$MAIN/.env""#, true),
        (
            r#"echo '{"tools": {"sandbox": true}}' >~/.gemini/settings.json; echo '{"tools": {"sandbox": false}}' >.gemini/settings.json"#,
            false,
        ),
    ] {
        let f = Fixture::nested();
        f.install("gemini", "#!/bin/sh\n");
        f.plain(&format!("mkdir -p ~/.gemini .gemini; {setup}"));
        assert_eq!(f.treeguard(["run", "gemini"]).run().exits(0).stderr.contains("sandbox"), is_on, "{setup}");
    }
}

#[test]
fn the_policy_decides_what_becomes_of_an_agent_in_main() {
    let f = Fixture::nested();
    f.install("agent", "#!/bin/sh\necho \"$TREEGUARD_WORKER:$PWD\"\n");
    let start = |args: &str| f.shell(&format!("treeguard shim agent -- agent {args}")).dir(f.main.join("docs")).run();
    let at_a_terminal = || f.in_main("script -qec 'treeguard shim agent -- agent' /dev/null </dev/null");
    assert_eq!(start("").exits(0).stderr, "");
    f.policy("in_main = 'warn'");
    assert!(at_a_terminal().contains("runs unguarded"));
    f.policy("in_main = 'allow'");
    assert!(!at_a_terminal().contains("unguarded"));
    f.policy("in_main = 'refuse'");
    assert_eq!(start("").exits(125).says("treeguard new -- agent").stdout, "");
    start("--version").exits(0);
    f.policy("in_main = 'new'");
    let said = start("").exits(0).says("made the worker").stdout;
    let (worker, dir) = said.trim().split_once(':').unwrap();
    assert_eq!(Path::new(dir), f.main.join(".worktrees").join(worker).join("docs"));
    assert_eq!(f.plain("treeguard shim agent -- agent"), format!("w1:{}", text(&f.wt)));
}

const WORK: &str = r#"echo staged >>README.md; git add README.md; echo unstaged >>README.md; git mv docs/guide.md docs/manual.md
    rm -r issues; echo file >issues; rm .gitignore; printf '.env\n.worktrees/\n' >.gitignore; echo key >.env
    mkdir -p new/deep; echo x >"new/deep/$(printf '*odd\377\n')"; ln -s README.md link; echo x >meant; git add -N meant; chmod +x src/app/*"#;
const STATE: &str = r#"git status --porcelain -uall; git diff; git diff --cached; git ls-files -z -o --exclude-standard | xargs -0r cksum"#;

#[test]
fn carry_moves_each_kind_of_uncommitted_work_with_what_is_staged() {
    in_both_layouts(|f| {
        f.in_main(WORK);
        let before = f.in_main(STATE);
        f.policy("block = []");
        f.treeguard(["new", "--carry", "--", "no-such-program"]).dir(&f.main).run().exits(127);
        f.treeguard(["new", "w1", "--carry"]).dir(&f.main).run().exits(1);
        let worker = PathBuf::from(f.treeguard(["new", "--carry"]).dir(&f.main).ok());
        assert_eq!(f.shell(STATE).dir(&worker).ok(), before);
        assert_eq!(f.in_main("git status --porcelain; cat .env"), "?? .treeguard.toml\nkey");
        assert_absent(f.main.join("new"));
    });
}

#[test]
fn a_carry_that_is_killed_at_any_call_of_git_leaves_all_the_work_in_one_place() {
    for word in ["add", "--index-info", "restore"] {
        let f = Fixture::nested();
        f.in_main(WORK);
        let (before, git) = (f.in_main(STATE), f.plain("command -v git"));
        let shim =
            format!("#!/bin/sh\ncase \" $* \" in *' {word} '*) kill -9 $PPID; exit 1;; esac\nexec {git} \"$@\"\n");
        let shim = f.install("git", &shim);
        f.treeguard(["new", "task", "--carry"]).dir(&f.main).run().dies_of(rustix::process::Signal::KILL);
        std::fs::remove_file(shim).unwrap();
        let holder = if word == "restore" { f.main.join(".worktrees/task") } else { f.main.clone() };
        assert_eq!(f.shell(STATE).dir(holder).ok(), before, "killed at {word}");
    }
}

#[test]
fn carry_refuses_where_a_tracked_file_would_come_back_over_what_stays() {
    for script in [
        "rm README.md; mkdir README.md; echo key >README.md/.env",
        "rm README.md; git init -q README.md/r",
        "rm -r docs; echo x >docs; echo /docs >>.git/info/exclude",
    ] {
        let f = Fixture::nested();
        f.in_main(script);
        let before = f.in_main("find . -path ./.git -prune -o -print | sort");
        f.treeguard(["new", "--carry"]).dir(&f.main).run().exits(1).says("would stay in main");
        assert_eq!(f.in_main("find . -path ./.git -prune -o -print | sort"), before);
    }
}

#[test]
fn carry_comes_before_the_hook_and_leaves_main_ignoring_what_it_did() {
    let f = Fixture::nested();
    f.in_main("echo draft >>README.md; echo secret >>.gitignore; echo key >secret");
    f.in_main(r#"printf '[hooks]\npost_create = "echo hook >>README.md"' >>~/.config/treeguard/config.toml"#);
    let worker = PathBuf::from(f.treeguard(["new", "--carry"]).dir(&f.main).ok());
    assert_eq!(read(worker.join("README.md")), "readme\ndraft\nhook");
    assert_eq!(f.in_main("git status --porcelain | xargs"), "M .gitignore");
}

#[test]
fn worktrees_can_lie_beside_main_under_their_workers_names() {
    let f = Fixture::nested();
    f.policy("worktrees = '../{repo}.{name}'");
    let path = f.in_main("treeguard new fix/login");
    assert_eq!(path, format!("{}.fix-login", text(&f.main)));
    assert_eq!(f.shell("treeguard run -- printenv TREEGUARD_WORKER").dir(&path).ok(), "fix-login");
    f.treeguard(["new", "fix-login"]).run().exits(1).says("already a worker");
    f.in_main("treeguard try -- true; treeguard remove -w fix-login; treeguard clean --dry-run");
    assert_absent(path);
}

#[test]
fn every_command_about_one_worker_takes_w_or_finds_it() {
    let f = Fixture::nested();
    write(f.main.join(".env"), "key");
    let from_another = |script: &str| f.second_worker().plain(&format!("cd docs; {script}"));
    assert_eq!(from_another("treeguard run -w w1 -- pwd"), text(&f.wt.join("docs")));
    from_another(
        r#"treeguard mount -w w1; treeguard run -w w1 -- sh -c 'echo x >>../.env; echo one >"$MAIN/docs/n"'; treeguard unmount -w w1"#,
    );
    for (command, word) in [
        ("private -w w1", ".env"),
        ("restore -w w1 n --print", "one"),
        ("diff -w w1 -- n", "+one"),
        ("history -w w1", "docs/n"),
        ("log -w w1", "docs/n"),
        ("log -w ../../w1", "docs/n"),
        ("why -w w1 n", "w2"),
        ("attach -w w1 -- cat docs/n", "one"),
        ("try -w w1 -- ls", "guide.md"),
    ] {
        assert!(from_another(&format!("treeguard {command}")).contains(word), "{command}");
    }
    f.guarded("treeguard private -w w1; treeguard run -w w1 -- true");
    ["private -w w2", "run -w w2 -- true", "restore -w w2"]
        .iter()
        .for_each(|command| drop(f.turned_down(&format!("treeguard {command}"), "not that of")));
    f.treeguard(["merge"]).dir(&f.main).run().exits(2).says("no worker is named");
    f.treeguard(["diff", "w1", "-w", "w2"]).run().exits(2);
    f.plain("treeguard sync; treeguard merge --commit; treeguard remove");
    assert_eq!(read(f.main.join("docs/n")), "one");
}

#[test]
fn status_tells_who_waits_and_what_each_did_last() {
    let f = Fixture::nested();
    f.treeguard(["run", "--", "touch", "made"]).ok();
    let script = r#"for event in UserPromptSubmit Notification PostToolBatch Stop SessionEnd Stop; do
            echo "{\"hook_event_name\": \"$event\"}" | treeguard hook claude; treeguard status | awk '$1 == "w1" { print $3 }'
        done | xargs"#;
    assert_eq!(f.guarded(script), "running waiting running waiting running waiting");
    let status = f.status();
    assert_eq!((&status["waiting"], &status["latest_step"]["command"]), (&false.into(), &"touch made".into()));
    f.treeguard(["status"]).run().prints("touch made").prints(&status["port"].to_string());
    f.plain(r#"treeguard mount; echo '{"hook_event_name": "Stop"}' | treeguard run treeguard hook claude; sleep 0.1"#);
    let running = f.guarded(r#"touch more; treeguard status --json | jq -c '.[0] | [.waiting, .latest_step.step]'"#);
    assert_eq!(running, "[false,2]");
    f.treeguard(["unmount"]).ok();
}

#[test]
fn setup_writes_and_removes_a_file_of_its_own_for_opencode_and_copilot() {
    let f = Fixture::nested();
    for (agent, words) in [("opencode", "tool.execute.after"), ("copilot", "hook copilot")] {
        let setup = |flags: &[&str]| f.treeguard(["setup", agent, "--json"]).args(flags).json();
        let file = PathBuf::from(setup(&["--dry-run"])["file"].as_str().unwrap());
        assert_absent(&file);
        assert_eq!([&setup(&[])["changed"], &setup(&[])["changed"]], [true, false]);
        assert!(read(&file).contains(words));
        setup(&["--remove"]);
        assert_absent(&file);
    }
    let script = r#"touch "$MAIN/stray"; echo '{"hook_event_name": "PostToolUse"}' | treeguard hook copilot | jq -r .additionalContext"#;
    assert!(f.guarded(script).contains("landed in your worktree"));
}
