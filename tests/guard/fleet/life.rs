//! The whole life, with real tmux.

use crate::support::{Fixture, Layout, in_both_layouts, read};

/// An agent that strays into the main checkout, waits to be released, and commits.
pub const AGENT: &str = r#"#!/bin/bash
. "$T/prelude.sh"
echo "$TREEGUARD_WORKER" >"$MAIN/by-$TREEGUARD_WORKER.txt"
echo "$TREEGUARD_PORT" >"$T/port-$TREEGUARD_WORKER"
echo "working as $TREEGUARD_WORKER"
await agents
git add -A
git commit -qm "Work of $TREEGUARD_WORKER"
"#;

#[test]
fn four_workers_go_from_nothing_to_merged_at_once() {
    in_both_layouts(|f| {
        let _server = f.tmux_server();
        f.install("agent", AGENT);
        f.sh(r#"
            all() { local pids=() name pid; for name in a b c d; do treeguard "$1" $name "${@:2}" & pids+=($!); done
                    for pid in "${pids[@]}"; do wait "$pid"; done; }
            all new --detach -- agent
            for name in a b c d; do soon test -s "$T/port-$name"; has $name running true; has $name escapes 1; done
            same "$(sort -u "$T"/port-* | wc -l)" 4
            same "$(tmux list-sessions | wc -l)" 4
            said=$(git status --porcelain); same "$said" ""
            refused "is running" treeguard remove a
            treeguard diff a | grep -x +a

            touch "$T/released-agents"
            for name in a b c d; do soon has $name running false; has $name ahead 1; has $name exit_status 0; done
            all merge
            same "$(cat by-{a,b,c,d}.txt | xargs)" "a b c d"
            said=$(git status --porcelain); same "$said" ""
            treeguard clean
            same "$(git branch --format='%(refname:short)' | xargs)" "main release w1 w2"
            same "$(git worktree list | wc -l)" 3"#);
    });
}

#[test]
fn attach_returns_to_the_agents_terminal() {
    let f = Fixture::nested();
    let _server = f.tmux_server();
    f.sh(r#"
        treeguard new a --detach -- bash -c 'read -r line; echo "$line" >typed'
        tmux new-session -d -s user "env -u TMUX treeguard attach a"
        attached() { tmux list-clients -F '#{session_name}' | grep -q '^main-a-'; }
        soon attached
        tmux send-keys -t =user: 'hello there' Enter
        soon grep -qsx 'hello there' .worktrees/a/typed"#);
}

#[test]
fn a_further_window_or_pane_is_a_guarded_shell_in_the_worktree() {
    let f = Fixture::nested();
    let _server = f.tmux_server();
    f.sh(r#"export SHELL=/bin/bash; treeguard new a --detach -- sleep 600
        for way in new-window split-window; do
            tmux $way; tmux send-keys "pwd >\"\$MAIN/$way\"" Enter
            soon grep -qsx "$MAIN/.worktrees/a" .worktrees/a/$way; test ! -e $way
        done"#);
}

#[test]
fn a_worker_that_was_stopped_has_not_failed() {
    let f = Fixture::nested();
    let _server = f.tmux_server();
    f.sh("treeguard new a --detach -- sleep 600; treeguard stop a; treeguard status | grep -E '^a +a +stopped'");
    f.sh("treeguard attach a --detach -- sh -c 'sleep 1; exit 3'; soon has a exit_status 3; has a stopped false");
}

#[test]
fn after_a_restart_attach_names_the_last_command_and_opens_a_guarded_shell() {
    let f = Fixture::nested();
    let _server = f.tmux_server();
    f.sh(r#"treeguard new a --detach -- sleep 600; tmux kill-server; soon has a running false"#);
    assert_eq!(f.worker("a")["command"], "sleep 600");
    let shell = f.order(&["attach", "a"]).env("SHELL", "/bin/bash").stdin(r#"echo stray >"$MAIN/note"; pwd"#);
    shell.run().exits(0).says("sleep 600").prints(".worktrees/a");
    assert_eq!(read(f.main.join(".worktrees/a/note")), "stray");
    assert_eq!(f.sh("git status --porcelain"), "");
    assert_eq!(f.worker("a")["command"], "sleep 600");
}

#[test]
fn an_agent_that_fails_in_tmux_leaves_its_status_and_its_last_words() {
    let f = Fixture::nested();
    let _server = f.tmux_server();
    f.sh(r#"treeguard new a --detach -- sh -c 'echo no API key; exit 3'; soon has a running false"#);
    f.order(&["status"]).run().exits(0).prints("exited 3");
    f.order(&["attach", "a"]).run().exits(0).says("with status 3").says("no API key");
}

#[test]
fn a_detached_command_gets_the_callers_words_and_environment_not_the_servers() {
    let f = Fixture::apart();
    let _server = f.tmux_server();
    f.sh(r#"
        STALE=yes KEY=old tmux new-session -d -s user sleep 600
        KEY='new; #{x}' treeguard new 'odd;#(x).1' --detach -- sh -c 'printf "%s|" "$KEY" "$STALE" "$@" >"$T/seen"' sh ';' '#{pid}' 'a b' ''
        soon test -s "$T/seen""#);
    assert_eq!(read(f.top.join("seen")), "new; #{x}||;|#{pid}|a b||");
}

#[test]
fn rm_removes_the_worker_afterwards_unless_it_holds_work() {
    let f = Fixture::nested();
    let _server = f.tmux_server();
    let before = f.inventory();
    f.order(&["new", "a", "--rm", "--", "sh", "-c", "exit 7"]).run().exits(7).says("removed a");
    f.sh(r#"treeguard new b --rm --detach -- true; gone() { ! tmux has-session 2>/dev/null; }; soon gone"#);
    assert_eq!(f.inventory(), before);
    f.order(&["new", "c", "--rm", "--", "touch", "work"]).run().exits(0).says("1 uncommitted file");
    assert!(f.main.join(".worktrees/c/work").exists());
}

#[test]
fn force_stops_a_running_agent_and_saves_its_work() {
    let f = Fixture::nested();
    let _server = f.tmux_server();
    f.sh(r#"
        treeguard new a --detach -- sh -c 'echo precious >file; sleep 600'
        soon test -s .worktrees/a/file
        refused "already running" treeguard attach a --detach -- true
        treeguard remove --force a
        fails tmux has-session
        same "$(git show "$(git for-each-ref --format='%(refname)' refs/treeguard/saved):file")" precious"#);
}

#[test]
fn inside_a_guard_a_worker_may_read_and_nothing_else() {
    let f = Fixture::nested();
    f.sh(r#"commit "$OTHER" theirs text; commit "$WT" mine text"#);
    assert!(f.guarded("treeguard status; treeguard diff w2").contains("+text"));
    for command in ["merge w1", "merge w2", "remove --force w2", "sync w2", "new x", "clean", "attach w2", "approve"] {
        f.turned_down(&format!("treeguard {command}"), "inside its guard").exits(1);
        f.turned_down(&format!(r#"cd /; env -i "$T/bin/treeguard" -C "$MAIN" {command}"#), "inside its guard").exits(1);
    }
}

#[test]
fn the_life_works_in_bare_layouts() {
    for (setup, home, place) in [
        ("git clone -q --bare \"$ORIGIN\" app.git; cd app.git", "app.git", "app.worktrees/a"),
        ("git clone -q --bare \"$ORIGIN\" app/.bare; cd app; echo 'gitdir: .bare' >.git", "app", "app/.worktrees/a"),
    ] {
        let f = Fixture::new(Layout::Apart);
        f.sh(&format!(
            r#"cd "$T"; {setup}
            treeguard new a -- sh -c 'echo one >one; git add one; git commit -qm one'
            test -f "$T/{place}/one"
            treeguard merge a; same "$(git show main:one)" one

            git worktree add -q "$T/trunk" main
            treeguard attach a -- sh -c 'echo two >two'
            treeguard merge a --commit; same "$(cat "$T/trunk/two")" two
            commit "$T/trunk" three three
            cd "$T/{home}"; treeguard clean
            test ! -e "$T/{place}"; test -f "$T/trunk/two""#
        ));
    }
}
