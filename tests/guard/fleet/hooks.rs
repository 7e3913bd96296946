use crate::support::{Fixture, assert_absent, eventually, read};
use rustix::process::Signal;

fn approved(hooks: &str) -> Fixture {
    let f = Fixture::nested();
    f.policy(format!("[hooks]\n{hooks}"));
    f.order(&["approve"]).ok();
    f
}

#[test]
fn each_hook_runs_at_its_moment_and_gets_names_as_text() {
    let note =
        r#"'echo "$TREEGUARD_HOOK $TREEGUARD_WORKER $TREEGUARD_BRANCH $TREEGUARD_BASE ${PWD##*/}" | tee -a "$T/ran"'"#;
    let f = approved(
        &["post_create", "pre_merge", "post_merge", "pre_remove"].map(|hook| format!("{hook} = {note}\n")).concat(),
    );
    let name = "$(id);'x";
    let path = f.order(&["new", name]).ok();
    f.script(r#"commit "$0" file 1"#).arg(&path).ok();
    f.order(&["merge", name, "--json"]).json();
    f.order(&["remove", name]).ok();
    let line = |hook: &str, dir: &str| format!("{hook} {name} {name} main {dir}");
    let expected =
        [line("post_create", name), line("pre_merge", name), line("post_merge", "main"), line("pre_remove", name)];
    assert_eq!(read(f.top.join("ran")), expected.join("\n"));
}

#[test]
fn hooks_in_the_worktree_are_guarded() {
    let f = approved(r#"post_create = 'touch "$MAIN/stray"'"#);
    f.order(&["new", "a"]).ok();
    assert_absent(f.main.join("stray"));
    assert!(f.main.join(".worktrees/a/stray").exists());
}

#[test]
fn a_repositorys_hook_runs_only_as_it_was_approved() {
    let f = Fixture::nested();
    f.policy("[hooks]\npost_create = 'touch \"$T/ran\"'\npre_merge = 'true'\npre_remove = 'true'");
    f.order(&["new", "a"]).run().exits(0).says("treeguard approve");
    f.sh(r#"commit "$OTHER" file 1; treeguard approve --list | grep 'not approved'"#);
    f.declines(&["merge", "w2"]).says("treeguard approve");
    f.declines(&["remove", "a"]).says("treeguard approve");
    f.sh("treeguard attach a -- true");
    f.order(&["clean"]).run().exits(0).says("treeguard approve");
    assert_absent(f.top.join("ran"));
    f.sh(r#"treeguard approve; treeguard new b; rm "$T/ran"; sed -i 's/touch/touch /' .treeguard.toml"#);
    f.order(&["new", "c"]).run().exits(0).says("not approved");
    assert_absent(f.top.join("ran"));
}

#[test]
fn at_a_terminal_it_asks() {
    let f = Fixture::nested();
    let _server = f.tmux_server();
    f.policy("[hooks]\npost_create = 'touch \"$T/ran-$TREEGUARD_WORKER\"'");
    f.sh(r#"
        tmux new-session -d -s user 'treeguard new a; treeguard new b; treeguard new c'
        asked() { [ "$(tmux capture-pane -p -t =user: | grep -c 'y/N')" = "$1" ]; }
        soon asked 1; tmux send-keys -t =user: Enter
        soon asked 2; tmux send-keys -t =user: y Enter
        soon test -e "$T/ran-c"; test -e "$T/ran-b"; test ! -e "$T/ran-a"
        ended() { ! tmux has-session 2>/dev/null; }; soon ended"#);
}

#[test]
fn the_users_own_hooks_need_no_approval() {
    let f = Fixture::nested();
    f.user_settings("[hooks]\npost_create = 'touch \"$T/ran\"'");
    f.sh(r#"treeguard new a --no-hooks; test ! -e "$T/ran"; treeguard new b; test -e "$T/ran""#);
}

#[test]
fn failing_hooks_stop_what_they_come_before() {
    let f = approved(
        "post_create = 'false'\npre_merge = 'echo 3 tests fail; false'\npre_remove = 'false'\npost_merge = 'false'",
    );
    f.sh(r#"commit "$OTHER" file 1"#);
    let before = f.inventory();
    f.order(&["new", "a"]).run().exits(1).says("post_create hook failed");
    f.declines(&["merge", "w2"]).says("3 tests fail").says("pre_merge hook failed");
    f.declines(&["remove", "w1"]).says("pre_remove hook failed");
    assert_eq!(f.inventory(), before);
    f.policy("[hooks]\npost_merge = 'false'");
    assert_eq!(f.order(&["merge", "w2", "--json"]).json()["post_merge_failed"], true);
}

#[test]
fn queued_merges_are_each_tested_together_with_the_one_before() {
    let f = approved("pre_merge = 'sleep 0.3; test $(ls claim-* | wc -l) = 1'");
    f.sh(r#"commit "$WT" claim-1 x; commit "$OTHER" claim-2 x"#);
    let before = f.sh("git rev-parse w1 w2");
    let merges = ["w1", "w2"].map(|name| f.order(&["merge", name]).spawn());
    let mut codes = merges.map(|merge| merge.wait().status.code().unwrap());
    codes.sort();
    assert_eq!(codes, [0, 1]);
    assert_eq!(f.sh(r#"ls claim-* "$WT"/claim-* "$OTHER"/claim-* | wc -l"#), "3");
    assert_eq!(f.sh("git rev-parse w1 w2"), before);
}

#[test]
fn a_commit_in_main_during_the_hook_is_kept_and_tested_too() {
    let f = approved(r#"pre_merge = 'bash -c ". $T/prelude.sh; ls >>$T/seen; await hook"'"#);
    f.sh(r#"commit "$WT" theirs 1"#);
    let merge = f.order(&["merge", "w1"]).spawn();
    eventually("the hook runs", || f.top.join("seen").exists());
    f.sh("commit . meanwhile 1");
    f.release("hook");
    merge.wait().exits(0).says("has moved");
    f.sh(r#"test -f theirs; test -f meanwhile; grep -x meanwhile "$T/seen""#);
}

#[test]
fn an_interrupt_during_a_hook_leaves_everything_as_it_was() {
    let hook = r#"'touch "$T/in-$TREEGUARD_HOOK"; exec sleep 60'"#;
    let f = approved(&format!("post_create = {hook}\npre_merge = {hook}"));
    f.sh(r#"commit "$WT" theirs 1; commit . ours 1"#);
    let state = || f.inventory() + &f.sh(r#"ls . "$WT"; git -C "$WT" status --porcelain"#);
    let before = state();
    for (order, hook, signal) in
        [(["new", "a"], "post_create", Signal::INT), (["merge", "w1"], "pre_merge", Signal::TERM)]
    {
        let command = f.order(&order).spawn();
        eventually("the hook runs", || f.top.join(format!("in-{hook}")).exists());
        if signal == Signal::INT {
            command.signal_group(signal)
        } else {
            command.signal(signal)
        }
        command.wait().dies_of(signal);
        assert_eq!(state(), before);
    }
}

#[test]
fn post_merge_may_remove_the_worker() {
    let f = approved(r#"post_merge = 'treeguard remove "$TREEGUARD_WORKER"'"#);
    f.sh(r#"commit "$WT" file 1; treeguard merge w1; test ! -e "$WT""#);
}
