//! The pinned root, and the everyday git that must work inside and be seen outside.

use crate::support::{Fixture, in_both_layouts, read, text};

const GITFILE: &[&str] = &["--dot-git", "file"];

#[test]
fn tools_that_look_for_the_root_find_the_worktree() {
    in_both_layouts(|f| {
        f.guarded_with(
            &["--dot-git", "directory"],
            r#"test -d .git; fails test -e .git/commondir; fails test -L .git/objects; fails test -L .git/refs
            same "$(cat .git/HEAD)" "ref: refs/heads/w1"
            cd src/app
            same "$(git rev-parse --show-toplevel)" "$WT"
            same "$(realpath "$(git rev-parse --git-common-dir)")" "$WT/.git"
            same "$(git worktree list --porcelain | sed -n '1s/^worktree //p')" "$WT""#,
        );
        assert!(f.wt.join(".git").is_file());
    });
}

#[test]
fn with_the_gitfile_the_root_that_it_names_leads_to_the_same_files() {
    in_both_layouts(|f| {
        f.guarded_with(
            GITFILE,
            r#"test -f .git; root=$(realpath "$(git rev-parse --git-common-dir)/.."); same "$root" "$MAIN"
            echo found >"$root/new"; git add new; git commit -qm work; git tag mine; git config user.name Bot"#,
        );
        f.refused_with(GITFILE, "git branch -f release");
        f.refused_with(GITFILE, "rm .git");
        assert_eq!(f.in_main("git show w1:new"), "found");
    });
}

#[test]
fn auto_keeps_the_gitfile_for_every_program() {
    let f = Fixture::nested();
    for agent in ["claude", "gemini", "any"] {
        let path = f.install(agent, "#!/bin/sh\nstat -c %F .git\n");
        assert_eq!(f.treeguard(["run", "--", agent]).ok(), "regular file", "for {agent}");
        assert_eq!(f.treeguard(["run", "--", text(&path)]).ok(), "regular file", "for {path:?}");
    }
    assert_eq!(f.treeguard(["run", "--dot-git", "directory", "--", "claude"]).ok(), "directory");
}

#[test]
fn commits_and_the_index_are_visible_outside_at_once() {
    in_both_layouts(|f| {
        let script = "echo a >a; git add a; git commit -qm work; echo b >b; git add b; echo done; await end";
        let worker = f.guard(&[], script).spawn().until_it_prints("done");
        assert_eq!(f.plain("git status --porcelain; git reflog -1 --format=%gs w1"), "A  b\ncommit: work");
        f.in_main("git merge -q w1");
        assert_eq!(read(f.main.join("a")), "a");
        f.release("end");
        worker.wait().ok();
    });
}

#[test]
fn git_at_mains_path_tells_the_truth_and_changes_nothing() {
    in_both_layouts(|f| {
        f.guarded("echo a >a; git add a; git commit -qm work");
        assert_eq!(f.guarded(r#"cd "$MAIN"; git branch --show-current; git log --format=%s"#), "main\nfirst");
        for command in
            ["merge w1", "commit --allow-empty -m x", "reset w1", "checkout -b new", "add -A", "cherry-pick w1"]
        {
            f.refused(&format!(r#"git -C "$MAIN" {command}"#));
        }
        assert_eq!(f.plain("git status --porcelain --branch; git log -1 --format=%s"), "## w1\nwork");
    });
}

#[test]
fn git_aimed_at_one_checkout_from_the_other_leaves_the_workers_index_alone() {
    in_both_layouts(|f| {
        f.guarded(
            r#"echo staged >README.md; git add -u; echo unstaged >README.md; touch docs/guide.md
            git -C "$MAIN" status; fails git -C "$MAIN" checkout -- .; fails test . -ef "$MAIN"
            cd "$MAIN"; touch new; git -C "$WT" add new"#,
        );
        assert_eq!(f.plain("git status --porcelain; git show :README.md"), "MM README.md\nA  new\nstaged");
    });
}

#[test]
fn git_variables_that_name_this_worktree_are_dropped_and_can_be_set_again() {
    in_both_layouts(|f| {
        let script = r#"same "${GIT_DIR-unset} ${GIT_WORK_TREE-unset}" "unset unset"; git commit -q --allow-empty -m one
            export GIT_DIR=$MAIN/.git/worktrees/w1 GIT_WORK_TREE=$WT; echo x >x; git add x; git commit -qm two"#;
        f.contained(f.guard(&[], script).env("GIT_DIR", f.common.join("worktrees/w1")).env("GIT_WORK_TREE", &f.wt))
            .ok();
        assert_eq!(f.plain("git log --format=%s | xargs; git status --porcelain"), "two one first");
    });
}

#[test]
fn a_rebase_can_stop_in_one_run_and_go_on_in_the_next() {
    in_both_layouts(|f| {
        f.in_main("echo upstream >docs/guide.md; git commit -qam upstream");
        f.guarded("echo mine >docs/guide.md; git commit -qam mine; fails git rebase main");
        assert_eq!(f.plain("git diff --name-only --diff-filter=U"), "docs/guide.md");
        f.guarded("echo merged >docs/guide.md; git add -u; git -c core.editor=true rebase --continue");
        assert_eq!(f.plain("git log --format=%s w1 | xargs; git show w1:docs/guide.md"), "mine upstream first\nmerged");
    });
}

#[test]
fn history_tools_work() {
    for options in [&[], GITFILE] {
        let f = Fixture::nested();
        f.guarded_with(
            options,
            r#"for n in 1 2 3 4; do echo $n >f$n; git add f$n; git commit -qm c$n; done
            git bisect start HEAD main; git bisect run test ! -e f3; same "$(git log -1 --format=%s bisect/bad)" c3; git bisect reset
            git revert --no-edit HEAD; git reset --hard HEAD~2; git cherry-pick ORIG_HEAD~
            GIT_SEQUENCE_EDITOR='sed -i 2s/pick/fixup/' git rebase -i main
            git format-patch -1 --stdout >"$T/patch"; git reset --hard HEAD~; git am "$T/patch""#,
        );
        assert_eq!(f.plain("git log --format=%s | xargs; git status --porcelain"), "c4 c3 c1 first");
    }
}

#[test]
fn a_detached_head_can_commit() {
    let f = Fixture::nested();
    f.plain("git switch -q --detach");
    f.guarded("git mv README.md README; git commit -qm loose");
    assert_eq!(f.plain("git log -1 --format=%s; git log -1 --format=%s w1"), "loose\nfirst");
}

#[test]
fn removing_the_git_folders_loses_no_history() {
    in_both_layouts(|f| {
        f.guarded(r#"echo x >x; git add x; git commit -qm precious; fails rm -rf .git; fails rm -rf "$MAIN/.git""#);
        assert_eq!(f.plain("git branch --show-current; git show w1:x"), "w1\nx");
        assert_eq!(f.guarded("git log -1 --format=%s"), "precious");
    });
}

#[test]
fn housekeeping_harms_nobody() {
    in_both_layouts(|f| {
        f.second_worker().plain("echo unreferenced >staged; git add staged");
        f.guarded(
            r#"git commit -q --allow-empty -m before
            git gc --prune=now || true; git repack -adq || true; git prune || true; git pack-refs --all --prune || true
            git reflog expire --all --expire=now || true; git worktree prune || true; git commit-graph write --reachable || true
            fails git worktree remove --force "$OTHER"; git commit -q --allow-empty -m after"#,
        );
        assert_eq!(
            f.plain(r#"git -C "$OTHER" show :staged; git log --format=%s | xargs"#),
            "unreferenced\nafter before first"
        );
    });
}

#[test]
fn objects_can_be_touched_and_never_changed() {
    let f = Fixture::nested();
    let object = f.plain("git rev-parse HEAD | sed s,..,$COMMON/objects/\\&/,");
    f.guarded(&format!("touch -c {object}"));
    for change in
        ["rm -f $o", "mv $o $COMMON/objects/gone", "chmod u+w $o; : >$o", "echo x >$COMMON/objects/info/alternates"]
    {
        f.refused(&format!("o={object}; {change}"));
    }
}

#[test]
fn a_fetch_cannot_make_the_repository_shallow_or_partial() {
    let f = Fixture::nested();
    f.plain(
        r#"git clone -q "$ORIGIN" ~/fork; cd ~/fork; git config uploadpack.allowFilter true
        for n in 1 2; do echo $n >new; git add new; git commit -qm "fork $n"; done"#,
    );
    f.guarded(r#"git remote add fork "file://$HOME/fork""#);
    f.refused("git fetch --depth 1 fork");
    f.refused("git fetch --filter blob:none fork");
}

#[test]
fn locks_that_others_hold_do_not_stop_the_worker() {
    in_both_layouts(|f| {
        f.in_main("cd .git; touch index.lock HEAD.lock config.lock packed-refs.lock refs/stash.lock");
        f.guarded("git config some.key 1; echo x >README.md; git stash -q; git stash pop -q; git commit -qam x; git tag t; git fetch -q");
        f.in_main("cd .git; rm index.lock HEAD.lock config.lock packed-refs.lock refs/stash.lock");
    });
}

#[test]
fn a_worker_can_make_use_and_remove_a_worktree_of_its_own() {
    for (options, place) in [(&[][..], "$WT/.worktrees/sub"), (GITFILE, "$MAIN/.claude/worktrees/sub")] {
        in_both_layouts(|f| {
            f.guarded_with(
                options,
                &format!(
                    r#"git worktree add -q -b sub "{place}"
                    (cd "{place}"; rm README.md; echo sub >sub.txt; git add -A; git commit -qm sub)
                    git merge -q sub; git worktree remove "{place}"; git branch -qd sub"#
                ),
            );
            assert_eq!(f.plain("git log -1 --format=%s; cat sub.txt; git worktree list | wc -l"), "sub\nsub\n3");
        });
    }
}
