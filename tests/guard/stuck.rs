//! Nothing waits without end: not for a lock of its own, a large copy, or a guard that has stopped or died.

use crate::support::{Fixture, assert_absent, eventually, read};
use rustix::process::{Pid, Signal, kill_process};
use std::time::Duration;

fn signal_guard(pid: i32, signal: Signal) {
    kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
}

/// Lets the guards go on, also when the test fails.
struct Stopped(Vec<i32>);

impl Stopped {
    fn guards_of(workers: &[&Fixture]) -> Self {
        workers.iter().for_each(|f| drop(f.treeguard(["mount"]).ok()));
        let pids = Vec::from_iter(workers.iter().map(|f| f.guard_pid()));
        pids.iter().for_each(|&pid| signal_guard(pid, Signal::STOP));
        Self(pids)
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        self.0.iter().for_each(|&pid| signal_guard(pid, Signal::CONT));
    }
}

#[test]
fn a_folder_named_like_the_worktree_is_a_folder_like_any_other() {
    let f = Fixture::nested();
    f.guarded(
        r#"echo x >foo; mkdir -p .worktrees/w1; mv foo .worktrees/w1/foo; ln .worktrees/w1/foo bar
        mv .worktrees/w1 .worktrees/w2; mv .worktrees moved; fails test -e foo"#,
    );
    assert_eq!(read(f.wt.join("moved/w2/foo")), "x");
}

#[test]
fn every_command_gives_up_on_a_stopped_guard_and_names_it() {
    let f = Fixture::nested();
    let stopped = Stopped::guards_of(&[&f, &f.second_worker()]);
    // Far above the two seconds that are allowed, and far below the old minute.
    let run = |args: &[&str]| f.treeguard(args).limit(Duration::from_secs(20)).run();
    let status = run(&["status"]).exits(0);
    for pid in &stopped.0 {
        assert!(status.to_string().contains(&pid.to_string()), "{status}");
    }
    for args in [&["run", "--", "true"][..], &["unmount"], &["remove", "w1"]] {
        let outcome = run(args).says(&stopped.0[0].to_string());
        assert!(!outcome.status.success(), "{outcome}");
    }
    assert!(f.wt.exists());
}

#[test]
fn an_agent_whose_guard_has_died_is_reported_and_kept_out_of_later_worktrees() {
    let f = Fixture::apart();
    let script = r#"echo ready; await added; soon fails touch "$T/later/probe"; fails touch "$T/later/stray""#;
    let agent = f.guard(&[], script).spawn().until_it_prints("ready");
    signal_guard(f.guard_pid(), Signal::KILL);
    eventually("status tells of it", || {
        let status = f.status();
        status["running"] == true && status["problems"].as_array().is_some_and(|problems| !problems.is_empty())
    });
    f.in_main(r#"git worktree add -q "$T/later""#);
    f.release("added");
    agent.wait().exits(0);
    assert_absent(f.top.join("later/stray"));
}

#[test]
fn a_repository_that_is_renamed_under_its_guard_leaves_nothing_at_its_old_path() {
    let f = Fixture::nested();
    let script =
        r#"echo ready; await renamed; echo x >"$MAIN.new/a" || true; echo x >"$MAIN/b" || true; git tag t || true"#;
    let agent = f.guard(&[], script).spawn().until_it_prints("ready");
    f.shell(r#"mv "$MAIN" "$MAIN.new""#).ok();
    f.release("renamed");
    agent.wait();
    assert_absent(&f.main);
    f.shell(r#"mv "$MAIN.new" "$MAIN""#).ok();
    assert_absent(f.main.join("a"));
}

#[test]
fn a_worker_starts_again_where_tmux_keeps_dead_windows() {
    Fixture::nested().plain(
        r#"echo 'set -g remain-on-exit on' >"$HOME/.tmux.conf"; trap 'tmux kill-server || true' EXIT
        for round in 1 2; do
            treeguard attach w1 --detach -- touch "$T/ran-$round"; soon test -e "$T/ran-$round"
            is_idle() { treeguard status --json | jq -e 'all(.running | not)'; }
            soon is_idle
        done"#,
    );
}
