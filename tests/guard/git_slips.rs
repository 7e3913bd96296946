//! Slips at main's path, other tools' state in `.git`, and git's own housekeeping.

use crate::support::{Fixture, assert_absent, in_both_formats, read, write};

#[test]
fn a_command_that_would_change_main_is_an_alarm_and_one_that_looks_is_not() {
    let f = Fixture::nested();
    let alarms = || f.events().iter().filter(|event| event.decision == "blocked" && !event.routine).count();
    f.in_main("touch README.md");
    f.guarded(r#"git -C "$MAIN" status; cd "$MAIN"; git -c a.b=reset diff; git describe --dirty"#);
    assert_eq!(alarms(), 0);
    f.refused(r#"git -C "$MAIN" reset --hard"#);
    f.refused(r#"cd "$MAIN"; git commit --allow-empty -m status"#);
    assert_eq!(alarms(), 2);
}

#[test]
fn removing_a_whole_git_folder_takes_nothing_of_the_workers() {
    in_both_formats(|f| {
        f.guarded("echo wip >>README.md; git stash -q; git tag mine; echo x >staged; git add staged");
        let look = "git stash list; git tag; git status --porcelain; git reflog; git branch -r";
        let before = f.guarded(look);
        for script in [r#"rm -rf "$MAIN/.git""#, r#"rm -rf "$MAIN"/.git/*"#, "rm -rf .git"] {
            f.refused(script);
            assert_eq!(f.guarded(look), before, "{script}");
        }
        f.guarded(r#"rm "$(git rev-parse --git-path index)"; git reset -q; git stash clear; git tag -d mine"#);
    });
}

#[test]
fn mains_submodules_and_other_tools_folders_take_no_write_that_git_would_not_see() {
    let f = Fixture::nested();
    f.in_main(r#"git submodule -q add "$ORIGIN" lib; git commit -qm lib; git -C "$WT" merge -q main; mkdir .jj"#);
    f.refused(r#"echo fix >>"$MAIN/lib/README.md""#);
    f.refused(r#"echo x >"$MAIN/.jj/state""#);
    assert_absent(f.wt.join(".jj"));
    f.guarded(r#"git submodule -q update --init; echo fix >>"$MAIN/lib/README.md""#);
    assert_eq!(read(f.wt.join("lib/README.md")), "readme\nfix");
}

#[test]
fn a_tools_folder_in_dot_git_is_private_and_named_unless_it_is_shared() {
    let f = Fixture::nested().pinned();
    write(f.common.join("deploy/state"), "0");
    f.guarded("echo 1 >.git/deploy/state");
    f.treeguard(["status"]).run().exits(0).says(".git/deploy").says("share");
    f.treeguard(["private", "--drop", ".git/deploy"]).ok();
    f.treeguard(["unmount"]).run();
    f.policy(r#"share = [".git/deploy"]"#);
    f.guarded(r#"echo 2 >>.git/deploy/state; echo 3 >>"$MAIN/.git/deploy/state""#);
    assert_eq!(read(f.common.join("deploy/state")), "02\n3");
    for gits in [".git", ".git/hooks", ".git/refs/heads", ".git/deploy/../objects", ".git/treeguard", ".git/modules"] {
        f.policy(format!("share = [{gits:?}]"));
        f.second_worker().guard(&[], "true").run().exits(125).says("line 1");
    }
}

#[test]
fn annexed_files_can_be_read_and_with_the_settings_added() {
    let f = Fixture::apart();
    f.in_main(r#"git annex init -q; echo big >big; git annex add -q big; git commit -qm big; cd "$WT"; git merge -q main; git annex whereis big"#);
    f.treeguard(["run", "--", "cat", "big"]).run().exits(0).prints("big").says("git annex add");
    f.treeguard(["unmount"]).run();
    f.policy("share = [\".git/annex\"]\nown = [\"git-annex\"]");
    f.guard(&[], "echo new >new; git annex add -q new; git commit -qm new").ok();
    assert_eq!(f.in_main("treeguard merge w1; cat new"), "new");
}

#[test]
fn an_unknown_ref_store_is_named() {
    let f = Fixture::nested();
    let git = which::which("git").unwrap();
    // The git here would refuse the repository, so this one is kept from seeing it.
    f.install("git", &format!("#!/bin/sh\ncase $* in *--show-scope*) exit 0 ;; esac\nexec '{}' \"$@\"", git.display()));
    let config = read(f.common.join("config"));
    write(f.common.join("config"), format!("{config}\n[extensions]\nrefStorage = reftable:///elsewhere\n"));
    let outcome = f.treeguard(["run", "--", "true"]).run();
    write(f.common.join("config"), config);
    outcome.says("reftable:///elsewhere").says("not guarded");
}

#[test]
fn each_setting_has_the_same_values_in_the_same_order_as_outside() {
    let look = r"git config user.email; git config --get-all http.extraHeader; git config --get-all a.b || true";
    let included = |condition: &str| format!(r#"git config --global "includeIf.{condition}.path" "$T/extra""#);
    let later = r#"printf '[user]\nemail = later@example.com\n' >>"$HOME/.gitconfig""#;
    for (settings, can_be_pinned) in [
        (included("gitdir:$T/"), true),
        (format!("{}; {later}", included("gitdir:$T/")), true),
        (included("gitdir:$MAIN/"), true),
        (included("gitdir/i:MY PROJECTS/"), true),
        (included("gitdir:$MAIN/").replace("--global", "--local"), true),
        (format!("{}; {later}", included("gitdir:$MAIN/")), false),
        (included("gitdir:$WT/"), false),
    ] {
        let f = Fixture::apart();
        write(f.top.join("extra"), "[user]\nemail = extra@example.com\n[http]\nextraHeader = B\n[a]\nb = 1\n");
        f.plain(&format!("git config --global http.extraHeader A; git config a.b 0; {settings}"));
        assert_eq!(f.guarded(look), f.plain(look), "{settings}");
        if can_be_pinned {
            assert_eq!(f.guarded_with(&["--dot-git", "directory"], look), f.plain(look), "{settings}");
        }
    }
}

#[test]
fn settings_for_speed_and_a_gc_in_main_cause_no_complaint() {
    let f = Fixture::nested();
    f.in_main("git config --global fetch.writeCommitGraph true; git config core.fsmonitor true");
    let script = "git fetch -q; for n in $(seq 30); do echo $n >f$n; done; git add -A; git commit -qm files
        echo ready; await packed; git fsck --no-progress; git status -s";
    let worker = f.guard(&[], script).spawn().until_it_prints("ready");
    f.in_main("git -c core.fsmonitor=false gc -q --prune=now");
    f.release("packed");
    assert_eq!(worker.wait().exits(0).stderr, "");
    f.in_main("git config --unset core.fsmonitor; treeguard log --alarms --exit-code");
}

#[test]
fn many_remote_refs_move_go_and_give_way_like_a_few() {
    in_both_formats(|f| {
        let remote = |script: &str| f.shell(script).dir(&f.origin).ok();
        remote("seq -f 'create refs/heads/b/%g main' 50 | git update-ref --stdin");
        f.treeguard(["mount"]).ok();
        let look = "git for-each-ref --format='%(refname:lstrip=-1) %(subject)' refs/remotes/origin/b refs/heads/b";
        let moves = |name: &str| {
            remote(&format!(
                "git update-ref refs/heads/b/{name} $(git commit-tree -p b/{name} -m {name}-$RANDOM main^{{tree}})"
            ))
        };
        assert_eq!(f.guarded(&format!("git fetch -q; {look}")), remote(look));
        moves("1");
        remote("git branch -qD b/2");
        assert_eq!(f.guarded(&format!("git fetch -q --prune; {look}")), remote(look));
        for (name, then) in [("3", "true"), ("4", "git pack-refs --all")] {
            moves(name);
            f.in_main(&format!("git fetch -q origin b/{name}; {then}"));
            assert_eq!(f.guarded(look), remote(look));
        }
        // From here on they are shared ones.
        f.in_main(r#"git fetch -q --prune; cd "$WT"; treeguard unmount; treeguard mount"#);
        assert_eq!(f.guarded(look), remote(look));
        moves("5");
        remote("git branch -qD b/6 b/7");
        f.in_main("git fetch -q --prune");
        f.guarded(r#"fails git rev-parse -q --verify origin/b/6; same $(git rev-parse origin/b/5) $(git -C "$ORIGIN" rev-parse b/5)"#);
        assert_eq!(f.guarded(look), remote(look));
        assert_eq!(f.guarded(&format!("git remote remove origin; {look}")), "");
    });
}
