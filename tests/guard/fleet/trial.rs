//! `treeguard try`: a command on the worker's base.

use crate::support::{Fixture, eventually, in_both_layouts, is_alive};
use rustix::process::Signal;

fn remains(f: &Fixture) -> String {
    f.inventory() + &f.sh(r#"git for-each-ref; ls -A "$TMPDIR"; find .git/treeguard -path '*saved/v1/*'"#)
}

#[test]
fn it_runs_the_bases_code_with_inherited_files_and_leaves_nothing() {
    in_both_layouts(|f| {
        f.sh(r#"echo A=main >.env; commit "$WT" docs/guide.md worker"#);
        f.guarded("echo A=worker >.env");
        let before = remains(f);
        let script = r#"cd docs; export WORD=mine
            echo input | treeguard try -- bash -c 'cat - guide.md ../.env; echo $WORD $TREEGUARD_WORKER; echo oops >&2
                echo stray >"$MAIN/stray"; echo x >guide.md; git stash -q; exit 7' || echo "status $?""#;
        for command in [f.guard(&[], script), f.shell(script)] {
            let outcome = f.contained(command).exits(0).says("oops");
            assert_eq!(outcome.stdout, "input\nguide\nA=main\nmine w1\nstatus 7\n");
            assert_eq!(remains(f), before);
        }
        assert_eq!(f.plain("cat docs/guide.md; git status --porcelain"), "worker");
    });
}

#[test]
fn paths_into_the_worktree_lead_into_the_trial() {
    let f = Fixture::nested();
    f.sh(r#"commit . bin/tool 'echo base'; chmod +x bin/tool; git commit -qam runs; git -C "$WT" merge -q main"#);
    let script = r#"echo 'echo worker' >bin/tool; PATH=$WT/bin:$PATH
        treeguard try -- sh -c tool; treeguard try -- sh "$WT/bin/tool"; treeguard try -- sh -c "sh $WT/bin/tool""#;
    let outcome = f.contained(f.guard(&[], script)).exits(0);
    assert_eq!(outcome.stdout, "base\nbase\nbase\n");
}

#[test]
fn another_commit_can_be_named_and_a_wrong_one_is_refused() {
    let f = Fixture::nested();
    f.sh(r#"commit . README.md newer; commit "$WT" README.md mine"#);
    let read = "for from in v1 HEAD; do treeguard try --from $from -- cat README.md; done; treeguard try cat README.md";
    assert_eq!(f.guarded(read), "readme\nmine\nnewer");
    assert_eq!(f.sh("echo unsaved >README.md; treeguard try -- cat README.md"), "newer");
    f.treeguard(["try", "--from", "missing", "--", "true"]).run().exits(125).says("names no commit");
    f.treeguard(["try"]).run().exits(125);
    f.treeguard(["try", "--", "no-such-program"]).run().exits(127);
}

#[test]
fn what_the_command_leaves_running_is_ended() {
    let f = Fixture::nested();
    let pid = f.guarded("treeguard try -- sh -c 'setsid sleep 600 & echo $!'");
    assert!(!is_alive(pid.parse().unwrap()));
}

#[test]
fn an_interrupted_trial_leaves_nothing_and_clean_sweeps_up_after_a_killed_one() {
    let f = Fixture::nested();
    f.guarded("true");
    let before = remains(&f);
    let wait = r#"echo waiting; . "$T/prelude.sh"; await end"#;
    let trial = f
        .treeguard(["run", "--quiet", "--", "treeguard", "try", "--", "bash", "-c", wait])
        .spawn()
        .until_it_prints("waiting");
    assert_eq!(f.order(&["status", "--json"]).json().as_array().map(Vec::len), Some(2));
    f.order(&["clean"]).ok();
    trial.signal(Signal::INT);
    trial.wait();
    eventually("the trial has gone", || f.sh("ls .git/worktrees | xargs") == "w1 w2");
    assert_eq!(remains(&f), before);

    let trial = f.treeguard(["try", "--", "bash", "-c", wait]).spawn().until_it_prints("waiting");
    trial.signal(Signal::KILL);
    f.release("end");
    trial.wait();
    f.order(&["clean"]).run().exits(0).says("treeguard-try-");
    assert_eq!(remains(&f), before);
}

#[test]
fn it_is_no_way_out_of_an_agents_own_sandbox() {
    let f = Fixture::nested();
    for sandbox in ["bwrap --dev-bind / /", "unshare --map-current-user --mount"] {
        f.turned_down(&format!(r#"{sandbox} treeguard try -- touch "$T/escaped""#), "sandbox").exits(125);
    }
    assert!(!f.top.join("escaped").exists());
}

#[test]
fn it_warns_of_dependencies_that_were_installed_for_another_commit() {
    let f = Fixture::nested();
    f.sh(r#"commit "$MAIN" package-lock.json 1; commit "$MAIN" package-lock.json 2; mkdir node_modules; touch node_modules/a"#);
    assert_eq!(f.treeguard(["try", "--", "true"]).run().exits(0).stderr, "");
    f.treeguard(["try", "--from", "main~", "--", "true"]).run().exits(0).says("another package-lock.json");
}
