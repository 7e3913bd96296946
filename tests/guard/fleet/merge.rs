use crate::support::{Fixture, Layout, eventually};
use rustix::process::Signal;

#[test]
fn merges_keep_mains_own_uncommitted_work() {
    let f = Fixture::apart();
    f.sh(r#"commit "$WT" one 1; commit "$OTHER" two 2
        echo staged >>README.md; git add README.md; echo edited >>docs/guide.md; touch untracked"#);
    assert_eq!(f.order(&["merge", "w1", "--json"]).json()["result"], "fast-forward");
    assert_eq!(f.order(&["merge", "w2", "--json"]).json()["result"], "merge-commit");
    assert_eq!(f.order(&["merge", "w2", "--json"]).json()["result"], "up-to-date");
    assert_eq!(f.sh("cat one two; git status --porcelain"), "1\n2\nM  README.md\n M docs/guide.md\n?? untracked");
}

#[test]
fn a_conflict_leaves_main_exactly_as_it_was() {
    let f = Fixture::nested();
    f.sh(r#"commit "$OTHER" fine 1; commit "$OTHER" README.md theirs; commit . README.md ours"#);
    f.declines(&["merge", "w2"]).says("README.md");
    f.declines(&["merge", "w2", "--squash"]).says("README.md");
}

#[test]
fn nothing_in_main_that_git_lacks_is_overwritten() {
    for (in_main, by_worker, named) in [
        ("echo mine >README.md", "commit . README.md theirs", "README.md"),
        ("echo mine >README.md; git add README.md", "git rm -q README.md; git commit -qm gone", "README.md"),
        (
            "echo mine >README.md; git update-index --assume-unchanged README.md",
            "commit . README.md theirs",
            "README.md",
        ),
        ("echo mine >notes", "commit . notes theirs", "notes"),
        ("echo SECRET=1 >.env", "commit . .env theirs", ".env"),
        ("echo SECRET=1 >.env", "commit . .env/file theirs", ".env"),
        ("mkdir data; echo rows >data/only-copy", "commit . data theirs", "data/only-copy"),
        ("echo SECRET=1 >docs/.env", "git rm -rq docs; commit . docs theirs", "docs/.env"),
        ("git init -q data; commit data file 1", "commit . data theirs", "data"),
    ] {
        let f = Fixture::nested();
        f.sh(&format!(r#"{in_main}; cd "$OTHER"; {by_worker}"#));
        f.declines(&["merge", "w2"]).says("in the way").says(named);
    }
}

#[test]
fn locks_and_unfinished_commands_in_main_refuse() {
    let f = Fixture::nested();
    f.sh(r#"commit "$OTHER" file 1"#);
    for lock in ["index.lock", "refs/heads/main.lock", "HEAD.lock"] {
        f.sh(&format!("touch .git/{lock}"));
        f.declines(&["merge", "w2"]).says(lock);
        f.sh(&format!("rm .git/{lock}"));
    }
    f.sh(r#"commit "$WT" README.md theirs; commit . README.md ours; fails git rebase w1"#);
    f.declines(&["merge", "w2"]).says("`git rebase` is in progress");
}

#[test]
fn a_checkout_that_fails_half_way_is_undone() {
    let f = Fixture::nested();
    f.sh(r#"
        commit . .gitattributes 'z-last filter=broken'; git -C "$WT" merge -q main
        (cd "$WT"; commit . README.md changed; commit . a/new/file 1; git rm -q docs/guide.md; commit . z-last 1)
        git config filter.broken.required true; git config filter.broken.clean cat; git config filter.broken.smudge false
        state() { git rev-parse HEAD; git status --porcelain; find . -name .git -prune -o -name .worktrees -prune -o -print | sort; cat README.md; }
        before=$(state)
        fails treeguard merge w1
        same "$(state)" "$before""#);
}

#[test]
fn an_interrupt_while_main_is_written_does_not_cut_that_short() {
    let f = Fixture::nested();
    f.install("slow", "#!/bin/bash\n. \"$T/prelude.sh\"; touch \"$T/writing\"; await filter; cat");
    f.sh(r#"commit . .gitattributes 'b filter=slow'; for name in a b c; do commit "$WT" $name 1; done
        git config filter.slow.smudge slow"#);
    let merge = f.order(&["merge", "w1"]).spawn();
    eventually("main is being written", || f.top.join("writing").exists());
    merge.signal_group(Signal::INT);
    f.release("filter");
    merge.wait().dies_of(Signal::INT).says("merged 3 commits");
    assert_eq!(f.sh("cat a b c; git status --porcelain"), "1\n1\n1");
}

#[test]
fn uncommitted_files_of_the_worker_need_a_decision() {
    let f = Fixture::nested();
    f.sh(r#"commit "$OTHER" done 1; echo 2 >"$OTHER/forgotten"; echo SECRET=1 >.env"#);
    f.declines(&["merge", "w2"]).says("forgotten").says("--commit");
    f.sh(r#"treeguard merge w2 --only-commits; test -f done; test ! -e forgotten
        treeguard merge w2 --commit -m '-$(x) "the rest"'; test -f forgotten
        same "$(git show --name-only --format=%s)" $'-$(x) "the rest"\n\nforgotten'"#);
}

#[test]
fn a_worker_can_go_on_after_a_squash() {
    let f = Fixture::nested();
    f.sh(r#"
        treeguard new a; commit .worktrees/a file 1; commit .worktrees/a file 2
        treeguard merge a --squash
        same "$(git log --format=%B -1)" $'file: 1\n\nfile: 2\nWorker: a'; has a ahead 0; said=$(treeguard diff a); same "$said" ""
        commit .worktrees/a file 3; has a ahead 1
        treeguard merge a --squash -m Third
        commit .worktrees/a file 4; treeguard sync a; treeguard merge a
        same "$(git log --format=%s | xargs)" "file: 4 Third file: 1 first"
        treeguard remove a; fails git rev-parse -q --verify a"#);
}

#[test]
fn a_squash_that_was_undone_counts_as_unmerged_again() {
    let f = Fixture::nested();
    f.sh(r#"commit "$WT" file 1; treeguard merge w1 --squash -m Squashed; git reset -q --hard HEAD^
        refused "1 unmerged commit" treeguard remove w1"#);
}

#[test]
fn the_base_stays_when_main_changes_branches_and_into_overrules_it() {
    let f = Fixture::nested();
    f.sh(r#"
        treeguard new a; commit .worktrees/a file 1; git switch -qc elsewhere
        treeguard merge a; test ! -e file; git cat-file -e main:file
        commit .worktrees/a file 2; treeguard merge a --into release; same "$(git show release:file)" 2
        fails treeguard merge a --into 'release~1'
        treeguard remove a"#);
}

#[test]
fn a_running_workers_branch_is_not_merged_into() {
    let f = Fixture::nested();
    f.sh(r#"commit "$OTHER" file 1"#);
    let agent = f.guard(&[], "echo ready; await end").spawn().until_it_prints("ready");
    f.declines(&["merge", "w2", "--into", "w1"]).says("which is running");
    f.release("end");
    agent.wait().ok();
}

#[test]
fn a_git_that_is_too_old_to_merge_is_named_and_nothing_changes() {
    let f = Fixture::nested();
    let git = which::which("git").unwrap();
    f.install("git", &format!("#!/bin/sh\ncase $* in *merge-tree*) exit 129 ;; esac\nexec '{}' \"$@\"", git.display()));
    f.sh(r#"commit "$WT" one 1; commit . two 2"#);
    for command in ["sync", "merge"] {
        f.contained(f.treeguard([command, "w1"]).dir(&f.main)).exits(2).says("git 2.38 or later");
    }
}

#[test]
fn the_life_works_with_sha_256_and_reftable() {
    for options in ["--object-format=sha256", "--ref-format=reftable"] {
        let f = Fixture::without_git(Layout::Nested);
        // Git has had reftable since 2.45; an older one repeats the first case.
        let is_known = f.script(&format!(r#"git init -q {options} "$T/probe""#)).run().status.success();
        f.commit_project(if is_known { options } else { "--object-format=sha256" });
        f.sh(r#"treeguard new a; commit .worktrees/a one 1; commit . two 2; has a branch '"a"'
            treeguard sync a; treeguard merge a; test -f one; treeguard remove a; said=$(git branch --list a); same "$said" """#);
    }
}

#[test]
fn only_a_submodule_is_called_one() {
    let f = Fixture::nested();
    f.sh(r#"cd "$WT"; git clone -q "$ORIGIN" 'inner copy'; git add -A 2>/dev/null; git commit -qm inner"#);
    let merged = f.order(&["merge", "w1"]).run().exits(0).says("'inner copy' is a repository of its own");
    assert!(!merged.stderr.contains("submodule"), "{merged}");
    f.sh(r#"cd "$WT"; git submodule -q add "$ORIGIN" lib; git commit -qm lib"#);
    let merged = f.order(&["merge", "w1"]).run().exits(0).says("the submodule lib has changed");
    assert!(!merged.stderr.contains("inner"), "{merged}");
}

#[test]
fn a_merge_that_fills_the_disk_leaves_main_as_it_was() {
    let f = Fixture::nested();
    f.sh(
        r#"cd "$WT"; for n in {1..50}; do seq 5000 >new$n; done; seq 9000 >README.md; git add -A; git commit -qm work"#,
    );
    let script = r#". "$T/prelude.sh"; cp -a "$MAIN" "$T/copy"; mount -t tmpfs -o size=8m small "$MAIN"; cp -a "$T/copy/." "$MAIN"; cd "$MAIN"
        for room in 30 400; do
            head -c "$(($(df -k --output=avail . | tail -1) - room))K" /dev/zero >.git/filling
            fails treeguard merge w1; rm .git/filling; said=$(git status --porcelain); same "$said" ''
        done
        treeguard merge w1"#;
    let [program, flags @ ..] = crate::faults::OWN_NAMESPACES;
    f.command(program).args(flags).args(["bash", "-c", script]).ok();
}

#[test]
fn a_merge_that_is_killed_is_rolled_back_or_finished_by_the_next_command() {
    // The filter runs as git writes a file. It kills the merge, and also that git if that is asked for.
    let filter = r#"#!/bin/bash
        [ ! -e "$T/pid" ] || { kill -9 $(<"$T/pid") $([ "$KILL_GIT" = no ] || cut -d' ' -f5 /proc/$$/stat); rm "$T/pid"; }; cat"#;
    for (kills_git, outcome, subject) in [("yes", "rolled back", "first"), ("no", "finished", "work")] {
        let f = Fixture::nested();
        f.install("killer", filter);
        f.sh(r#"cd "$WT"; echo work | tee README.md a-new >z-last; git add -A; git commit -qm work
            echo 'z-last filter=killer' >"$MAIN/.git/info/attributes"; git config filter.killer.smudge killer"#);
        f.script(r#"echo $$ >"$T/pid"; exec treeguard merge w1"#)
            .env("KILL_GIT", kills_git)
            .run()
            .dies_of(Signal::KILL);
        eventually("the merge is recovered", || f.order(&["status"]).run().exits(0).stderr.contains(outcome));
        assert_eq!(f.sh("git status --porcelain; git log -1 --format=%s"), subject);
        f.order(&["merge", "w1"]).ok();
    }
}
