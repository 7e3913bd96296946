//! `treeguard run` is invisible to whoever starts the agent.

use crate::support::{Fixture, eventually, in_both_layouts, read, text};

#[test]
fn streams_pass_through_untouched() {
    let f = Fixture::nested();
    let outcome = f.treeguard(["run", "--", "sh", "-c", "cat; printf oops >&2"]).stdin("a\0b\r\n").run().exits(0);
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("a\0b\r\n", "oops"));
}

#[test]
fn arguments_pass_through_untouched() {
    let f = Fixture::nested();
    let printed = f.treeguard(["run", "--", "printf", "<%s>", "", "two words", "--quiet", "--", "-C", "$HOME"]).ok();
    assert_eq!(printed, "<><two words><--quiet><--><-C><$HOME>");
    f.plain(r#"same "$(treeguard run -- printf %s $'\xff')" $'\xff'"#);
}

#[test]
fn the_process_keeps_its_user_folder_limits_and_descriptors() {
    in_both_layouts(|f| {
        let report = |run: &str| {
            f.plain(&format!(
                "cd src/app; umask 037; ulimit -Sn 300; exec 9</dev/null
                {run} bash -c 'id -u; id -g; pwd; pwd -P; umask; ulimit -a; readlink /proc/self/ns/pid; ls /proc/self/fd; grep CapEff /proc/self/status'"
            ))
        };
        assert_eq!(report("treeguard run --"), report(""));
        assert_eq!(report("treeguard run --quiet --"), report(""));
    });
}

#[test]
fn the_exit_status_is_the_commands_or_follows_env() {
    let f = Fixture::nested();
    for quiet in [&[][..], &["--quiet"]] {
        let run = |command: &[&str]| f.treeguard(["run"]).args(quiet).arg("--").args(command).run();
        run(&["sh", "-c", "exit 3"]).exits(3);
        run(&["sh", "-c", "exit 255"]).exits(255);
        run(&["./docs/guide.md"]).exits(126).says("guide.md");
        run(&["not-installed"]).exits(127).says("not-installed");
    }
}

#[test]
fn the_environment_names_the_worker() {
    in_both_layouts(|f| {
        assert_eq!(f.guarded(r#"echo "$TREEGUARD_ROOT""#), text(&f.wt));
        let id = |options: &[&str]| f.guard(options, "echo $TREEGUARD_WORKER");
        assert_eq!(id(&[]).ok(), "w1");
        assert_eq!(id(&[]).env("TREEGUARD_WORKER", "from-env").ok(), "from-env");
        assert_eq!(id(&["--id", "from-flag"]).env("TREEGUARD_WORKER", "from-env").ok(), "from-flag");
        f.treeguard(["mount", "--id", "mounted"]).ok();
        assert_eq!(id(&[]).env("TREEGUARD_WORKER", "from-env").ok(), "mounted");
    });
}

#[test]
fn the_worktree_can_be_named_from_elsewhere() {
    let f = Fixture::apart();
    let docs = f.wt.join("docs");
    let command = f.treeguard(["run", "-C", text(&docs), "--", "sh", "-c", r#"pwd; touch "$MAIN/leak""#]).dir(&f.main);
    assert_eq!(f.contained(command).ok(), text(&docs));
    assert!(f.wt.join("leak").exists());
}

#[test]
fn run_returns_with_the_agent_and_what_that_left_running_stays_guarded() {
    let f = Fixture::nested();
    let before = f.snapshot();
    // The pipe ends only if the guard holds none of the caller's streams.
    f.plain(
        r#"export -f await
        treeguard run -- bash -c '(await later; echo served >"$MAIN/late") &>/dev/null 5>&- &' 2>&1 5>&1 | timeout 20 cat"#,
    );
    f.release("later");
    eventually("the late write lands in the worktree", || {
        f.wt.join("late").exists() && read(f.wt.join("late")) == "served"
    });
    f.assert_unchanged(&before);
}

#[test]
fn inside_a_guard_run_just_runs_the_command() {
    let f = Fixture::nested();
    f.guarded(
        r#"same "$(treeguard run -- readlink /proc/self/ns/mnt)" "$(readlink /proc/self/ns/mnt)"
        cd "$MAIN"; treeguard run -- touch inner; env -i "$(command -v treeguard)" run -- /bin/touch bare"#,
    );
    f.logged("redirected", f.main.join("inner"));
    f.logged("redirected", f.main.join("bare"));
}

#[test]
fn an_agents_own_sandbox_starts_inside() {
    let f = Fixture::nested();
    f.guarded(r#"bwrap --unshare-user --ro-bind / / --dev /dev --bind "$MAIN" "$MAIN" -- sh -ec 'touch "$MAIN/new"; git add new; git commit -qm boxed'"#);
    assert_eq!(f.plain("git show --format=%s --name-only | xargs"), "boxed new");
}

#[test]
fn ssh_reads_the_same_configuration_inside() {
    // `scripts/test` gives the unprivileged user an include that root owns, with a port for this host.
    let f = Fixture::nested();
    let settings = "ssh -T -G example.invalid";
    assert_eq!(f.guarded(settings), f.plain(settings));
}

#[test]
fn root_that_may_not_mount_gets_a_user_namespace() {
    let f = Fixture::nested();
    let script = r#"treeguard mount; treeguard run -- sh -c 'id -u >"$MAIN/stray"'; treeguard unmount"#;
    let [program, flags @ ..] = crate::faults::OWN_NAMESPACES;
    let without = ["setpriv", "--bounding-set=-sys_admin", "--inh-caps=-all", "--ambient-caps=-all"];
    let as_root = ["unshare", "--map-root-user"];
    f.contained(f.command(program).args(flags).args(as_root).args(without).args(["sh", "-ec", script])).ok();
    assert_eq!(crate::support::read(f.wt.join("stray")), "0");
}
