//! What is particular to reftable. The git model and the fleet's tests run in both formats.

use crate::support::{Fixture, Layout, eventually, git_is_at_least, read};
use std::os::unix::fs::PermissionsExt;

fn with_reftable(test: impl Fn(&Fixture)) {
    for hash in ["sha1", "sha256"].iter().filter(|_| git_is_at_least(2, 45)) {
        test(&Fixture::made_with(Layout::Nested, &format!("--ref-format=reftable --object-format={hash}")));
    }
}

#[test]
fn what_is_not_the_workers_is_blocked_and_each_ref_is_logged() {
    with_reftable(|f| {
        f.guarded("git commit -q --allow-empty -m work; git tag mine");
        assert_eq!(f.logged("allowed", f.common.join("refs/heads/w1")).rule, "own-branch");
        f.logged("private", f.common.join("refs/tags/mine"));
        for script in [
            "git branch -D release",
            "git push -q . HEAD:release",
            r#"git -C "$MAIN" symbolic-ref HEAD refs/heads/release"#,
            "git update-ref main-worktree/HEAD w1",
            "git reflog expire --expire=now --all",
            r"printf 'create refs/heads/new w1\nupdate refs/heads/main w1\n' | git update-ref --stdin",
            r#": >"$MAIN/.git/reftable/tables.list""#,
            r#"cd "$MAIN/.git/reftable"; head -1 tables.list >new; mv new tables.list"#,
            r#"rm -rf "$MAIN/.git""#,
        ] {
            f.refused(script);
        }
        f.logged("blocked", f.common.join("refs/heads/release"));
        f.logged("blocked", f.common.join("HEAD"));
        assert_eq!(f.guarded("git branch --list new; git tag; git log -1 --format=%s"), "mine\nv1\nwork");
    });
}

#[test]
fn private_refs_keep_their_logs_and_objects_and_can_be_dropped() {
    with_reftable(|f| {
        f.in_main("echo theirs >>README.md; git stash -q");
        f.guarded(
            r#"said=$(git stash list); same "$said" ""; for n in 1 2 3; do echo $n >>README.md; git stash -qm $n; done; git stash drop -q stash@{1}
            git tag -d v1; git tag -am v2 v2"#,
        );
        f.treeguard(["unmount"]).run();
        f.in_main("git gc -q --prune=now");
        let look =
            "git stash list --format=%gs; git describe; git stash show -p | tail -1; git for-each-ref refs/treeguard";
        assert_eq!(f.guarded(look), "On w1: 3\nOn w1: 1\nv2\n+3");
        f.treeguard(["private", "--drop", ".git/refs/tags/v1"]).ok();
        assert_eq!(f.guarded("git tag"), "v1\nv2");
    });
}

#[test]
fn many_private_refs_that_move_one_by_one_keep_their_values_logs_and_objects() {
    with_reftable(|f| {
        let look = r#"git for-each-ref --format='%(refname) %(subject)' refs/many refs/treeguard
            for n in 1 2 70 100; do git log -g --format=%gs refs/many/$n; done"#;
        let moves = r#"commit=HEAD; for round in a b; do
                commit=$(git commit-tree -p $commit -m $round HEAD^{tree})
                for n in $(seq 100); do git update-ref --create-reflog -m $round$n refs/many/$n $commit; done
            done
            git update-ref -d refs/many/2; git update-ref --create-reflog -m again refs/many/2 $commit
            git update-ref -d refs/many/3"#;
        let seen = f.guarded(&format!("{moves}; {look}"));
        assert_eq!(seen.lines().filter(|line| line.starts_with("refs/many/") && line.ends_with(" b")).count(), 99);
        assert_eq!(Vec::from_iter(seen.lines().skip(99)), ["b1", "a1", "again", "b70", "a70", "b100", "a100"]);
        f.treeguard(["unmount"]).run();
        f.in_main("soon git gc -q --prune=now");
        assert_eq!(f.guarded(look), seen);
    });
}

#[test]
fn an_own_branch_keeps_its_reflog_through_a_rename_and_loses_it_with_the_branch() {
    with_reftable(|f| {
        f.guarded("git switch -qc a; git commit -q --allow-empty -m one; git branch -m a/b; git commit -q --allow-empty -m two; git switch -q w1");
        assert_eq!(f.in_main("git reflog --format=%gs a/b | grep ^commit"), "commit: two\ncommit: one");
        f.guarded("git branch -qD a/b");
        f.in_main("fails git reflog exists refs/heads/a/b; fails git reflog exists refs/heads/a");
    });
}

#[test]
fn a_branch_that_moves_under_a_transaction_is_not_overwritten() {
    with_reftable(|f| {
        let script = r#"new=$(git commit-tree -m mine HEAD^{tree})
            { printf 'start\nupdate refs/heads/w1 %s\nprepare\n' $new; await moved; echo commit; } | fails git update-ref --stdin"#;
        let worker = f.guard(&[], script).spawn().until_it_prints("prepare: ok");
        f.plain("git update-ref main-worktree/refs/bisect/x w1; git -C \"$MAIN\" update-ref refs/heads/w1 $(git commit-tree -m theirs HEAD^{tree})");
        f.release("moved");
        worker.wait().exits(0);
        assert_eq!(f.guarded("git log -1 --format=%s"), "theirs");
    });
}

#[test]
fn a_stack_that_only_workers_write_is_compacted_and_keeps_its_modes() {
    with_reftable(|f| {
        f.guarded("for n in $(seq 40); do git branch b$n; done; seq -f 'create refs/heads/many/%g HEAD' 500 | git update-ref --stdin");
        let list = f.common.join("reftable/tables.list");
        eventually("it is compacted", || read(&list).lines().count() < 25);
        assert_eq!(
            f.in_main("git branch --list 'b*' 'many/*' | wc -l; git rev-parse many/499 main | uniq | wc -l"),
            "540\n1"
        );
        for table in std::fs::read_dir(list.parent().unwrap()).unwrap().filter_map(|it| it.unwrap().metadata().ok()) {
            assert_eq!(table.permissions().mode() & 0o002, 0);
        }
    });
}
