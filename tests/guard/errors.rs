//! When the guard cannot start, the command does not run, and the error gives the cause and the cure.

use crate::support::{Cmd, Fixture, assert_absent, text, write};

/// Starts a command with a device folder that lacks `fuse`.
const WITHOUT_FUSE: &str = "bwrap --dev-bind / / --dev /dev";
/// Starts a command as an ordinary user who may make no user namespace.
const WITHOUT_NAMESPACES: &str = "bwrap --dev-bind / / --unshare-user --uid 1000 --gid 1000 --disable-userns";

fn attempt(f: &Fixture, wrapper: &str) -> Cmd {
    f.shell(&format!(r#"exec {wrapper} treeguard run --quiet -- touch "$T/ran""#))
}

#[track_caller]
fn assert_teaches(f: &Fixture, attempt: Cmd, cause: &str, cure: &str) {
    let outcome = attempt.run().exits(125).says(cause).says(cure);
    assert_eq!(outcome.stdout, "");
    assert_absent(f.top.join("ran"));
}

#[test]
fn outside_a_repository() {
    let f = Fixture::nested();
    assert_teaches(&f, attempt(&f, "").dir(&f.home), "not in a git repository", "-C DIR");
}

#[test]
fn in_the_main_checkout() {
    let f = Fixture::nested();
    for dir in [f.main.clone(), f.main.join("docs"), f.main.join(".worktrees"), f.common.clone()] {
        assert_teaches(&f, attempt(&f, "").dir(dir), "main checkout", "--here");
    }
}

#[test]
fn without_the_fuse_device() {
    let f = Fixture::nested();
    assert_teaches(&f, attempt(&f, WITHOUT_FUSE), "/dev/fuse", "--device /dev/fuse");
    f.guarded("true");
}

#[test]
fn where_user_namespaces_are_refused() {
    let f = Fixture::nested();
    assert_teaches(&f, attempt(&f, WITHOUT_NAMESPACES), "user namespace", "sysctl");
    f.guarded("true");
}

#[test]
fn with_a_damaged_gitfile_whose_cure_works() {
    let f = Fixture::nested();
    let anothers = format!("gitdir: {}/worktrees/w2\n", text(&f.common));
    for content in ["", "nonsense\n", "gitdir: \n", "gitdir: /no/such/folder\n", "gitdir: \0\n", &anothers] {
        write(f.wt.join(".git"), content);
        assert_teaches(&f, attempt(&f, ""), "gitfile", "git worktree repair");
    }
    write(f.wt.join(".git"), "nonsense\n");
    f.in_main(r#"git worktree repair "$WT" || true"#);
    f.guarded("git status");
}

#[test]
fn in_a_worktree_that_was_moved_behind_gits_back() {
    let f = Fixture::apart();
    f.plain(r#"mv "$WT" ~/moved"#);
    assert_teaches(&f, attempt(&f, "").dir(f.home.join("moved")), "another path", "git worktree repair");
}

#[test]
fn with_a_mistake_on_the_command_line() {
    let f = Fixture::nested();
    let run = |options: &[&str]| f.treeguard(["run"]).args(options).args(["--", "touch"]).arg(f.top.join("ran"));
    assert_teaches(&f, run(&["--on-escape", "blok"]), "blok", "block");
    assert_teaches(&f, run(&["--nativ"]), "--nativ", "--native");
    run(&["-C", "missing"]).run().exits(125).says("missing");
    f.treeguard(["run"]).run().exits(125).says("COMMAND");
}

#[test]
fn doctor_passes_on_a_machine_that_can_mount_and_needs_no_repository() {
    let f = Fixture::nested();
    f.treeguard(["doctor"]).dir(&f.home).run().exits(0).prints("/dev/fuse").prints("git");
    f.contained(f.treeguard(["doctor", "--json"])).exits(0).json();
}

#[test]
fn doctor_finds_what_is_missing_and_prints_the_cure() {
    let f = Fixture::nested();
    f.shell(&format!("{WITHOUT_FUSE} treeguard doctor")).run().exits(1).prints("--device /dev/fuse");
    f.shell(&format!("{WITHOUT_NAMESPACES} treeguard doctor")).run().exits(1).prints("sysctl");
}

#[test]
fn a_mistake_in_the_arguments_starts_as_every_other_error_does() {
    let f = Fixture::nested();
    for args in [&["stauts"][..], &["log", "--since", "soon"], &["diff", "nobody"]] {
        let outcome = f.treeguard(args).run().exits(2);
        assert!(outcome.stderr.starts_with("treeguard: error: "), "{outcome}");
    }
}

#[test]
fn a_kernel_that_is_too_old_is_refused_in_plain_words() {
    let f = Fixture::nested();
    let old = |words: &str| f.shell(&format!("exec setarch --uname-2.6 treeguard {words}")).run();
    old("run touch ran").exits(125).says("is too old: treeguard needs 5.11 or later");
    old("doctor").exits(1).prints("is too old");
    assert!(!f.wt.join("ran").exists());
}
