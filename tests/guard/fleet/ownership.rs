//! The fleet's commands, the guard and git agree on what is a worker's.

use crate::support::{Fixture, assert_absent, in_both_formats, read, write};

#[test]
fn sync_and_merge_refuse_a_branch_that_the_guard_would() {
    in_both_formats(|f| {
        f.sh("git branch -f release $(git commit-tree -p HEAD -m team HEAD^{tree}); commit . news 1");
        f.guarded("git switch -q release");
        f.declines(&["sync", "w1", "--push"]).says("release").says("own");
        f.declines(&["merge", "w1"]).says("release");
        f.policy(r#"own = ["*", "!w2"]"#);
        f.order(&["sync", "w1"]).ok();
        f.declines(&["sync", "w2"]).says("w2");
        f.second_worker().refused("git commit --allow-empty -m x");
    });
}

#[test]
fn only_an_own_branchs_settings_are_shared() {
    in_both_formats(|f| {
        f.guarded("git config branch.future.pushRemote elsewhere; git branch -q --track mine origin/main");
        assert_eq!(f.sh("git config --get-regexp '^branch.*remote$'"), "branch.mine.remote origin");
        f.guarded("git branch -qD mine");
        f.sh("fails git config --get-regexp '^branch'");
    });
}

#[test]
fn remove_keeps_a_commit_that_a_detached_head_was_left_on_and_forgets_a_popped_stash() {
    in_both_formats(|f| {
        f.guarded("echo wip >>README.md; git stash -q");
        f.sh("git gc -q");
        f.guarded("git stash pop -q; git checkout -q README.md");
        assert_eq!(f.worker("w1")["stashes"], 0);
        f.guarded("git switch -q --detach; git commit -q --allow-empty -m keep; git commit -q --allow-empty -m oops; git reset -q HEAD~; git switch -q w1");
        f.declines(&["remove", "w1"]).says("1 commit on no branch");
    });
}

#[test]
fn a_command_under_way_is_noticed() {
    in_both_formats(|f| {
        f.sh(r#"commit "$WT" README.md one; commit "$WT" README.md two; commit . README.md main"#);
        for (command, name) in
            [("cherry-pick main", "cherry-pick"), ("revert HEAD~", "revert"), ("revert HEAD~ HEAD", "revert")]
        {
            f.plain(&format!("fails git {command}"));
            assert_eq!(f.worker("w1")["in_progress"], name);
            f.plain(&format!("git {name} --abort"));
        }
        f.guarded("git branch lower HEAD~");
        f.sh(r#"cd "$OTHER"; git reset -q --hard w1; fails git rebase --update-refs main"#);
        f.refused("git update-ref refs/heads/lower w1");
        f.declines(&["merge", "w1", "--into", "lower"]).says("in progress");
    });
}

#[test]
fn a_worktree_that_a_worker_makes_is_a_worker_like_any_other() {
    in_both_formats(|f| {
        write(f.main.join(".env"), "KEY=1");
        for (look, name) in [("auto", "one"), ("file", "two")] {
            f.guarded_with(&["--dot-git", look], &format!(
                r#"sub=$MAIN/.claude/worktrees/{name}; git worktree add -q -b {name} "$sub"; said=$(git status --porcelain); same "$said" ""
                cd "$sub"; same $(<.env) KEY=1; echo {name} >{name}; git add -A; git commit -qm {name}; echo more >>{name}
                cd "$WT"; git worktree add -q --detach passing; git worktree move passing moved
                said=$(git status --porcelain); same "$said" ""; git worktree remove moved"#
            ));
            f.treeguard(["unmount"]).run();
        }
        assert_eq!(f.plain("git status --porcelain; git -C .claude/worktrees/one status --porcelain"), " M one");
        f.guarded("git worktree add -q --detach helper; echo own >own");
        f.sh("git gc -q --prune=now; treeguard merge w1 --commit; treeguard merge one --commit; treeguard remove one");
        assert_eq!(f.sh("git ls-files one own helper .claude; cat one"), "one\nown\none\nmore");
        f.declines(&["remove", "w1"]).says("lies within");
        f.order(&["remove", "w1", "--force"]).ok();
        assert_absent(&f.wt);
        assert_eq!(
            f.sh(
                "git show $(git for-each-ref --format='%(refname)' 'refs/treeguard/saved/two-*'):two; ls .git/worktrees"
            ),
            "two\nmore\nw2"
        );
    });
}

#[test]
fn no_work_in_a_made_worktree_is_lost_to_its_name_a_move_or_a_prune() {
    let f = Fixture::nested();
    f.guarded(r#"git worktree add -q --detach api; mkdir api/api; echo x >api/api/new; same "$(git -C api status -s)" "?? api/""#);
    f.sh(r#"git worktree move "$WT/api" "$T/moved"; mkdir "$T/private""#);
    f.guarded("git worktree prune");
    f.sh(r#"same "$(git -C "$T/moved" status -s)" "?? api/""#);

    let private = ["--private", crate::support::text(&f.top.join("private"))].map(String::from);
    let private = private.each_ref().map(String::as_str);
    f.guarded_with(
        &private,
        r#"git worktree add -q --detach "$T/private/sub"; git -C "$T/private/sub" commit -q --allow-empty -m kept"#,
    );
    f.sh("git worktree prune; git gc -q --prune=now");
    assert_eq!(f.guarded_with(&private, r#"git -C "$T/private/sub" log -1 --format=%s"#), "kept");
}

#[test]
fn a_worktree_of_its_own_gains_a_worker_no_branch() {
    let f = Fixture::nested();
    f.guarded("git worktree add -q --detach .worktrees/sub; git -C .worktrees/sub switch -q release");
    f.refused("git -C .worktrees/sub commit --allow-empty -m x");
    f.sh("commit . news 1");
    f.declines(&["sync", "sub"]).says("release");
}

#[test]
fn new_works_with_git_crypt_and_with_git_3s_rule_for_bare_repositories() {
    let f = Fixture::apart();
    f.sh(r#"git crypt init; commit . .gitattributes 'secret filter=git-crypt diff=git-crypt'; commit . secret plain
        treeguard new locked -- bash -ec 'echo more >>secret; git commit -qam more'; treeguard merge locked
        git cat-file blob HEAD:secret | grep -qa GITCRYPT; treeguard try -- grep -q more secret"#);
    assert_eq!(read(f.main.join("secret")), "plain\nmore");
    f.sh(r#"git clone -q --bare "$ORIGIN" "$T/app.git"; git -C "$T/app.git" worktree add -q "$T/trunk" main
        git config --global safe.bareRepository explicit; cd "$T/app.git"
        treeguard new task --from main -- git commit -q --allow-empty -m work
        treeguard try -- true; treeguard merge task; treeguard remove task; same "$(git -C "$T/trunk" log -1 --format=%s)" work"#);
}

#[test]
fn a_made_worktree_keeps_its_branch_through_a_sync_but_wins_none_back() {
    crate::support::in_both_formats(|f| {
        let commit = "git -C .worktrees/sub commit -q --allow-empty -m more";
        f.guarded(&format!("git worktree add -q -b sub .worktrees/sub; {commit}; git branch taken"));
        f.sh("commit . news 1; treeguard sync sub; git branch -f taken main");
        f.guarded(commit);
        f.guarded("git -C .worktrees/sub switch -q taken");
        f.refused(commit);
    });
}
