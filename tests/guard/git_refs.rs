//! Branches, tags, remote refs and the stash: what is the worker's, and what it can only read.

use crate::support::*;

#[test]
fn branches_of_others_stay_put_whether_loose_or_packed() {
    in_both_layouts(|f| {
        f.guarded("git commit -q --allow-empty -m work");
        for storage in ["true", "git pack-refs --all"] {
            f.in_main(storage);
            for change in [
                "git update-ref refs/heads/main w1",
                "git update-ref refs/heads/w2 w1",
                "git update-ref -d refs/heads/release",
                "git branch -m release renamed",
                "git fetch . w1:release",
                r#"git rev-parse w1 >"$MAIN/.git/refs/heads/main""#,
            ] {
                f.refused(change);
            }
        }
        assert_eq!(f.logged("blocked", f.common.join("refs/heads/release.lock")).rule, "other-branch");
    });
}

#[test]
fn a_branch_in_use_elsewhere_cannot_be_checked_out() {
    in_both_layouts(|f| {
        f.turned_down("git switch main", "is already");
        f.turned_down("git checkout w2", "is already");
        assert_eq!(f.plain("git branch --show-current"), "w1");
    });
}

#[test]
fn branches_that_the_worker_made_are_real_and_stay_its_own() {
    in_both_layouts(|f| {
        f.guarded("git switch -qc try/one; git commit -q --allow-empty -m one; git branch -m try/two; git branch extra; git switch -q w1");
        assert_eq!(f.in_main("git log -1 --format=%s try/two; git pack-refs --all"), "one");
        f.second_worker().refused("git branch -D extra");
        f.guarded("git branch -qD extra; git branch -f try/two main");
        assert_eq!(f.in_main("git branch --list extra 'try/*'; git log -1 --format=%s try/two"), "  try/two\nfirst");
    });
}

#[test]
fn checking_a_branch_out_grants_it_only_from_outside() {
    let f = Fixture::nested();
    f.in_main("git branch old; git branch given");
    f.guarded("git switch -q old");
    f.refused("git commit --allow-empty -m stray");
    f.plain("git switch -q given");
    f.grant("given");
    f.guarded("git commit -q --allow-empty -m granted");
    assert_eq!(f.in_main("git log -1 --format=%s old; git log -1 --format=%s given"), "first\ngranted");
}

#[test]
fn a_branch_is_lost_once_someone_else_moves_it_or_checks_it_out() {
    let f = Fixture::nested();
    f.guarded("git branch moved; git branch used; git commit -q --allow-empty -m work");
    f.in_main(r#"git branch -f moved "$(git commit-tree -m theirs 'HEAD^{tree}')"; git -C "$OTHER" switch -q used"#);
    for branch in ["moved", "used"] {
        f.refused(&format!("git update-ref refs/heads/{branch} w1"));
        f.refused(&format!("git update-ref -d refs/heads/{branch}"));
    }
}

#[test]
fn the_own_setting_grants_existing_branches() {
    let f = Fixture::nested();
    f.in_main("git branch stack/one");
    f.policy(r#"own = ["stack/*", "w2"]"#);
    f.grant("stack/one");
    f.guarded("git commit -q --allow-empty -m work; git branch -f stack/one");
    f.refused("git branch -f release");
    f.refused("git update-ref refs/heads/w2 w1");
    assert_eq!(f.in_main("git log -1 --format=%s stack/one"), "work");
}

#[test]
fn branches_that_move_outside_are_current_inside() {
    let f = Fixture::nested();
    let script = "git log --format=%s main release; echo ready; await moved; git log -1 --format=%s main; git branch --list release";
    let worker = f.guard(&[], script).spawn().until_it_prints("ready");
    f.in_main("git commit -q --allow-empty -m newer; git pack-refs --all; git branch -qD release");
    f.release("moved");
    assert_eq!(worker.wait().ok(), "first\nready\nnewer");
}

#[test]
fn tags_and_notes_are_private_and_last() {
    for storage in ["true", "git pack-refs --all"] {
        let f = Fixture::nested();
        f.in_main(storage);
        f.guarded("git tag -d v1; git tag -am mine v2; git notes add -m remark");
        f.in_main("git tag v3; git gc -q --prune=now");
        assert_eq!(f.guarded("git tag | xargs; git cat-file -t v2; git notes show"), "v2 v3\ntag\nremark");
        assert_eq!(f.second_worker().guarded("git tag | xargs"), "v1 v3");
    }
}

#[test]
fn each_worker_has_its_own_stash() {
    in_both_layouts(|f| {
        f.in_main("echo user >README.md; git stash -q; git pack-refs --all");
        f.guarded(r#"said=$(git stash list); same "$said" ""; for n in older newer; do echo $n >README.md; git stash -q; done"#);
        f.second_worker().turned_down("git stash pop", "No stash");
        f.second_worker().guarded("git stash clear");
        f.in_main("git gc -q --prune=now");
        assert_eq!(f.guarded("git stash drop -q; git stash pop -q; cat README.md; git stash list"), "older");
    });
}

#[test]
fn a_stash_outlives_its_worktree() {
    let f = Fixture::nested();
    let stash = f.guarded("echo parked >README.md; git stash -q; git rev-parse stash");
    f.in_main(r#"git worktree remove "$WT"; git gc -q --prune=now"#);
    assert_eq!(f.in_main(&format!("git show {stash}:README.md")), "parked");
}

#[test]
fn the_anchors_of_private_refs_are_hidden() {
    let f = Fixture::nested();
    f.guarded("echo x >README.md; git stash -q");
    assert_ne!(f.in_main("git for-each-ref refs/treeguard"), "");
    for storage in ["true", "git pack-refs --all"] {
        f.in_main(storage);
        assert_eq!(f.guarded(r#"git for-each-ref refs/treeguard; git -C "$MAIN" for-each-ref refs/treeguard"#), "");
    }
}

#[test]
fn fetching_is_private_and_pushing_sets_an_upstream_that_holds_outside() {
    in_both_layouts(|f| {
        f.in_main(
            r#"git push -q origin main:finished; git pack-refs --all; git clone -q "$ORIGIN" ~/peer; cd ~/peer
            git commit -q --allow-empty -m upstream; git push -q origin main :finished"#,
        );
        f.guarded(
            r#"git fetch -q --prune; fails git rev-parse -q --verify origin/finished
            git merge -q origin/main; git commit -q --allow-empty -m work; git push -qu origin w1"#,
        );
        assert_eq!(f.plain("git log --format=%s '@{upstream}' | xargs"), "work upstream first");
        assert_eq!(f.in_main("git log --format=%s origin/main origin/finished"), "first");

        f.in_main("git -C ~/peer commit -q --allow-empty -m newest; git -C ~/peer push -q; git fetch -q");
        assert_eq!(f.guarded("git log -1 --format=%s origin/main"), "newest");
    });
}

#[test]
fn a_fetch_in_main_fails_no_fetch_of_the_workers() {
    for before in
        [":", "git pack-refs --all", r#"treeguard -C "$WT" run -- git update-ref refs/remotes/origin/news HEAD"#]
    {
        let f = Fixture::nested();
        let push = |names: &str| {
            f.in_main(&format!(
                r#"cd "$ORIGIN"; news=$(git commit-tree -m "news $RANDOM" -p $(git rev-parse -q --verify news || echo main) main^{{tree}})
                for name in {names}; do git update-ref refs/heads/$name $news; done; echo $news"#
            ))
        };
        push("news");
        f.in_main(&format!("git fetch -q; {before}"));
        let news = push("news added");
        // By the time the origin packs objects, the worker's git has read its refs.
        let hook = f.install("slowly", "#!/bin/bash\n. \"$T/prelude.sh\"; : >\"$T/packing\"; await go; exec \"$@\"\n");
        let fetch = format!(
            "git fetch -q --upload-pack 'git -c uploadpack.packObjectsHook={} upload-pack'; git rev-parse origin/{{news,added}} | uniq",
            hook.display()
        );
        let worker = f.guard(&[], &fetch).spawn();
        eventually("the worker downloads", || f.top.join("packing").exists());
        f.in_main("git fetch -q");
        f.release("go");
        assert_eq!(worker.wait().ok(), news, "after `{before}`");
        let later = push("news added");
        f.in_main("git fetch -q");
        assert_eq!(f.guarded("git rev-parse origin/{news,added} | uniq"), later);
    }
}

#[test]
fn a_branch_stays_deleted_though_main_packs_it_meanwhile() {
    for packed_before in [":", "git pack-refs --all --no-prune"] {
        let f = Fixture::nested();
        f.guarded("git branch side");
        f.in_main(packed_before);
        // These are the steps of `git branch -D`, with a stop before the last.
        let delete = r#"cd "$COMMON"; : >refs/heads/side.lock; : >packed-refs.lock
            if grep -qs side packed-refs; then grep -v side packed-refs >packed-refs.new; mv packed-refs.new packed-refs; fi
            echo ready; await packed; rm refs/heads/side packed-refs.lock refs/heads/side.lock"#;
        let worker = f.guard(&[], delete).spawn().until_it_prints("ready");
        f.in_main("git pack-refs --all --no-prune; grep -q side .git/packed-refs");
        f.release("packed");
        worker.wait().ok();
        assert_eq!(f.in_main("git branch --list side"), "", "after `{packed_before}`");
    }
}

#[test]
fn packing_inside_loses_no_branch_that_is_packed_already() {
    let f = Fixture::nested();
    f.guarded("git branch side");
    f.in_main("git pack-refs --all --no-prune");
    f.guard(&[], "git pack-refs --all || true").ok();
    f.in_main("git rev-parse --verify side; git rev-parse --verify w1");
}

#[test]
fn a_guard_that_ends_while_git_removes_its_worktree_leaves_the_stash_anchored() {
    crate::support::in_both_formats(|f| {
        f.treeguard(["mount"]).ok();
        let stash = f.guarded("echo work >>README.md; git stash -q; git rev-parse stash");
        f.plain("rm -r \"$(git rev-parse --git-dir)\"/treeguard/layer/git/{refs,logs}; treeguard unmount");
        assert_eq!(f.in_main("git for-each-ref --format='%(objectname)' refs/treeguard"), stash);
    });
}
