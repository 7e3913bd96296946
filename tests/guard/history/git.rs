//! What comes back of git's state.

use crate::support::{Fixture, in_both_formats, read};

const WORK: &str = "for n in 1 2; do echo $n >file; git add file; git commit -qm $n; done; git branch side HEAD~
    git tag -am note mine; git config my.key value; git config branch.side.remote origin
    for n in 3 4; do echo $n >file; git stash -q; done; echo staged >staged; git add staged; echo more >>staged";

fn with_work(f: &Fixture) {
    f.grant("side");
    f.grant("new/branch");
    f.guarded(WORK);
}

#[test]
fn refs_the_index_and_the_config_are_undone_together() {
    in_both_formats(|f| {
        with_work(f);
        f.in_main("git pack-refs --all");
        for script in [
            "git commit -qam more",
            "git stash clear; git reset -q --hard HEAD~2",
            "git stash drop -q 'stash@{1}'",
            "git stash -qu; git switch -q side",
            "git switch -qc new/branch; git commit -q --amend -m other",
            "git checkout -q --detach; git branch -qD side",
            "git tag -d mine v1 >/dev/null; git tag another",
            "git config --unset my.key; git config --add other.key 1; git remote rename origin upstream",
            "git update-index --assume-unchanged README.md",
        ] {
            f.is_undone(script);
        }
        f.guarded("git switch -q side --force; git commit -q --allow-empty -m 'still its own'");
    });
}

#[test]
fn an_unfinished_merge_rebase_or_cherry_pick_goes_and_comes_back() {
    in_both_formats(|f| {
        f.in_main("echo theirs >README.md; git commit -qam theirs");
        f.guarded("echo ours >README.md; git commit -qam ours");
        for (start, end) in [("merge main", "merge"), ("rebase main", "rebase"), ("cherry-pick main", "cherry-pick")] {
            f.is_undone(&format!("fails git {start}"));
            f.guarded(&format!("fails git {start}"));
            f.is_undone(&format!("git {end} --abort"));
            f.guarded(&format!("echo both >README.md; git add -A; GIT_EDITOR=true git {end} --continue"));
            f.guarded("git reset -q --hard main~; echo ours >README.md; git commit -qam ours");
        }
    });
}

#[test]
fn what_only_the_history_reaches_outlasts_git_gc() {
    in_both_formats(|f| {
        with_work(f);
        let before = f.files_and_git();
        f.guarded("git stash clear; git tag -d mine; git branch -D side; git reset -q --hard HEAD~2");
        f.steps();
        f.in_main("git reflog expire --expire=now --all; git gc -q --prune=now");
        f.treeguard(["undo"]).ok();
        assert_eq!(f.files_and_git(), before);
        assert_eq!(f.guarded("git show :staged stash@{1}:file; git fsck --no-dangling"), "staged\n3");
    });
}

#[test]
fn a_refreshed_index_is_no_change_but_a_persons_staging_and_commit_are() {
    let f = Fixture::nested();
    f.guarded("echo agent >>README.md; git add -A");
    f.guarded("touch docs/guide.md; git status");
    f.plain("touch issues/*; git status; treeguard undo");
    assert_eq!((read(f.wt.join("README.md")), f.plain("git status --porcelain")), ("readme".into(), String::new()));

    f.guarded("echo agent >>README.md; git commit -qam agent");
    f.plain("echo person >mine; git add mine");
    f.treeguard(["undo"]).run().exits(1).says(".git/index");
    f.plain("git commit -qm person");
    f.treeguard(["undo"]).run().exits(1).says("refs/heads/w1");
}

#[test]
fn an_undo_gains_a_worker_no_branch() {
    in_both_formats(|f| {
        f.grant("made");
        f.guarded("git branch made; git switch -q release");
        f.guarded("git switch -q w1");
        f.guarded("treeguard undo");
        f.refused("git commit --allow-empty -m x");
        f.guarded("git switch -q w1; git commit -q --allow-empty -m own; git branch -f made");
        f.plain("git -C \"$OTHER\" switch -q made");
        f.treeguard(["undo", "--force"]).run().exits(1).says("refs/heads/made");
    });
}

#[test]
fn sync_and_merge_with_commit_are_one_step_each() {
    in_both_formats(|f| {
        f.in_main("mkdir news; echo 1 >news/file; git rm -q docs/guide.md; git add -A; git commit -qm news");
        f.guarded("echo own >own; git add own; git commit -qm own; echo wip >wip");
        let before = f.files_and_git();
        f.plain("treeguard sync w1");
        assert_eq!(f.story().last().unwrap(), "command: removed docs/guide.md, added news/file");
        f.plain("treeguard undo");
        assert_eq!(f.files_and_git(), before);
        f.plain("treeguard merge w1 --commit");
        assert_eq!(f.steps().last().unwrap()["command"], "git commit, before a merge");
        assert_eq!(f.plain("treeguard undo; git status --porcelain"), "?? wip");
    });
}

#[test]
fn work_in_a_submodule_or_a_made_worktree_is_undone_but_not_the_making_of_one() {
    let f = Fixture::nested();
    f.grant("sub");
    f.guarded(r#"git submodule -q add "$ORIGIN" lib; git commit -qm lib; git worktree add -q -b sub .worktrees/sub"#);
    f.treeguard(["undo"]).run().exits(1).says("worktree");
    for dir in ["lib", ".worktrees/sub"] {
        f.guarded(&format!("cd {dir}; echo 1 >one; git add one; git commit -qm one; echo wip >>one"));
        f.guarded(&format!("git -C {dir} reset -q --hard HEAD~"));
        assert_eq!(
            f.plain(&format!("treeguard undo; cd {dir}; git log -1 --format=%s; git status --porcelain")),
            "one\n M one"
        );
    }
}

#[test]
fn an_undo_stops_where_another_branch_or_commit_is_checked_out_by_now() {
    for (step, later) in [
        ("git branch x", "git switch -q x"),
        ("echo x >new; git add new; git commit -qm new", "git switch -qc mine"),
        ("git switch -qc x", "git branch -f w1 $(git commit-tree -p HEAD -m later 'HEAD^{tree}')"),
        ("git switch -qc x", "echo x >new; git add new; git commit -qm new"),
    ] {
        let f = Fixture::nested();
        f.guarded(step);
        f.plain(later);
        f.treeguard(["undo"]).run().exits(1).says("HEAD");
        assert_eq!(f.plain("treeguard undo --force; git branch --show-current"), "w1", "after {later}");
    }
}

#[test]
fn a_switch_from_outside_before_a_step_is_sealed_is_not_taken_for_the_steps() {
    let f = Fixture::nested();
    let step = f.guard(&[], "echo x >new; git add new; git commit -qm new; echo ready; await switched");
    let step = step.spawn().until_it_prints("ready");
    f.plain("git switch -qc mine");
    f.release("switched");
    step.wait().ok();
    f.treeguard(["undo"]).run().exits(1).says("HEAD");
}
