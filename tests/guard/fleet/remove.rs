//! `remove` and `clean`.

use crate::support::{Fixture, assert_absent, read};
use serde_json::{Value, json};

/// `w2` holds work: a plain removal and a clean both leave it. Returns the answer of a forced removal, after a gc.
#[track_caller]
fn holds(f: &Fixture, what: &str) -> Value {
    // `clean` looks only at a worktree that has had a guard.
    f.sh("mkdir -p .git/worktrees/w2/treeguard; printf w2 >.git/worktrees/w2/treeguard/worker");
    f.declines(&["remove", "w2"]).says(what);
    f.contained(f.order(&["clean"])).exits(0).says(what);
    let removed = f.order(&["remove", "w2", "--force", "--json"]).json();
    assert_absent(&f.other);
    f.sh("treeguard clean; git reflog expire --expire=now --all; git gc -q --prune=now");
    removed
}

fn saved(removed: &Value, index: usize) -> &str {
    removed["saved"][index].as_str().unwrap_or_else(|| panic!("{removed}"))
}

/// Makes each removal so many days old.
fn age_removals(f: &Fixture, days: u32) {
    f.sh(&format!(
        r#"treeguard status --removed; then=$(date -u -d '{days} days ago' +%FT%TZ)
        sed -i -E 's/"time":"[^"]*"/"time":"'$then'"/' .git/treeguard/workers/*/history/removed"#
    ));
}

#[test]
fn a_merged_worker_goes_with_the_branch_that_new_made_and_no_other() {
    let f = Fixture::nested();
    let before = f.inventory().lines().count();
    f.sh(r#"treeguard new a; commit .worktrees/a file 1; treeguard merge a
        mkdir -p .worktrees/a/target/locked; touch .worktrees/a/target/{CACHEDIR.TAG,locked/x}; chmod 500 .worktrees/a/target/locked"#);
    let removed = f.order(&["remove", "a", "--json"]).json();
    let advice = ["to bring it back within 14 days: treeguard undo -w a"];
    assert_eq!(
        removed,
        json!({"worker": "a", "id": removed["id"], "deleted_branch": "a", "saved": [], "advice": advice})
    );
    assert_eq!(f.inventory().lines().count(), before);
    f.sh(r#"cd "$WT"; treeguard remove .; cd "$MAIN"; git rev-parse --verify w1"#);
}

#[test]
fn the_printed_command_brings_forced_work_back() {
    let f = Fixture::nested();
    f.sh(r#"
        treeguard new a; cd .worktrees/a; commit . committed 1
        echo staged >README.md; git add README.md; echo later >README.md
        echo new >$'odd \xff name'; rm -r docs; ln -s issues docs; chmod +x committed
        cp -a . "$T/copy"; cd "$MAIN"
        refused "1 unmerged commit" treeguard remove a
        treeguard remove --force a 2>"$T/said"
        git reflog expire --expire=now --all; git gc -q --prune=now
        eval "$(sed -n 's/.*to bring it back: //p' "$T/said")"
        diff -r --no-dereference -x .git "$T/copy" .worktrees/a; test -x .worktrees/a/committed
        same "$(git -C .worktrees/a show :README.md)" staged
        treeguard new b --from "$(sed -n 's/.*saved its work as //p' "$T/said")"
        diff -r --no-dereference -x .git "$T/copy" .worktrees/b; same "$(git show b^:README.md)" staged
        refused "1 unmerged commit" treeguard remove a"#);
}

#[test]
fn a_private_stash_is_work() {
    let f = Fixture::nested();
    f.second_worker().guarded("echo one >README.md; git stash -q; echo two >new; git stash -qu");
    assert_eq!(f.worker("w2")["stashes"], 2);
    let removed = holds(&f, "2 stashed changes");
    f.sh(&format!("git stash apply -q {}; git stash apply -q {}", saved(&removed, 1), saved(&removed, 2)));
    assert_eq!(f.sh("cat README.md new"), "one\ntwo");
    assert_eq!(f.sh("treeguard undo -w w2; treeguard run -w w2 -- git stash list | wc -l"), "2");
}

#[test]
fn commits_on_a_detached_head_are_work_even_once_left() {
    let f = Fixture::nested();
    f.sh(r#"cd "$OTHER"; git checkout -q --detach; commit . left 1; git checkout -q w2; git checkout -q --detach; commit . current 2"#);
    let removed = holds(&f, "1 unmerged commit; 1 commit on no branch");
    assert_eq!(f.sh(&format!("git show {}:current {}:left", saved(&removed, 0), saved(&removed, 1))), "2\n1");
}

#[test]
fn a_rebase_in_progress_is_work_with_its_autostash() {
    let f = Fixture::nested();
    f.sh(
        r#"commit . README.md ours; cd "$OTHER"; git checkout -q --detach; commit . README.md theirs; commit . later 1
        echo stashed >docs/guide.md; fails git rebase --autostash main; echo half settled >README.md"#,
    );
    let removed = holds(&f, "`git rebase` in progress");
    let [work, stash, original] = [0, 1, 2].map(|index| saved(&removed, index));
    assert_eq!(
        f.sh(&format!("git show {work}:README.md {stash}:docs/guide.md {original}:later")),
        "half settled\nstashed\n1"
    );
}

#[test]
fn edits_that_git_was_told_to_overlook_are_work() {
    for setup in [
        "git update-index --assume-unchanged README.md; echo hidden >README.md",
        "git update-index --skip-worktree README.md; echo hidden >README.md",
    ] {
        let f = Fixture::nested();
        f.sh(&format!(r#"cd "$OTHER"; {setup}"#));
        let removed = holds(&f, "README.md");
        assert_eq!(f.sh(&format!("git show {}:README.md", saved(&removed, 0))), "hidden");
    }
}

#[test]
fn a_sparse_checkout_is_saved_whole() {
    let f = Fixture::nested();
    f.sh(r#"cd "$OTHER"; git config status.showUntrackedFiles no; git sparse-checkout set --sparse-index src; mkdir far; echo 1 >far/new"#);
    let removed = holds(&f, "far/new");
    assert_eq!(f.sh(&format!("git diff --name-status main {}", saved(&removed, 0))), "A\tfar/new");
}

#[test]
fn files_that_a_filter_would_change_are_also_kept_as_they_are() {
    let f = Fixture::nested();
    f.sh(r#"git config filter.strip.clean 'head -1'; echo '* filter=strip' >.git/info/attributes; printf 'code\nresults' >"$OTHER/notebook""#);
    holds(&f, "notebook");
    f.order(&["undo", "-w", "w2"]).ok();
    assert_eq!(read(f.other.join("notebook")), "code\nresults");
}

#[test]
fn ignored_files_and_private_changes_are_kept_until_their_time_is_up() {
    let f = Fixture::nested();
    f.sh("echo A=main >.env");
    f.guarded("echo A=mine >.env; mkdir -p data src/__pycache__; echo rows >data/results; touch src/__pycache__/x");
    f.order(&["remove", "w1"]).run().exits(0).says("within 30 days");
    assert_eq!(f.sh("for file in data/results .env; do treeguard restore -w w1 --print $file; done"), "rows\nA=mine");
    f.order(&["restore", "-w", "w1", "--print", "src/__pycache__/x"]).run().exits(1);
    f.sh(r#"mkdir "$OTHER/data"; touch "$OTHER/work"; echo x >"$OTHER/data/x"; treeguard remove -f w2
        treeguard new unused; treeguard remove unused"#);
    for (days, expired) in [(13, json!([])), (15, json!(["unused"])), (31, json!(["w1"]))] {
        age_removals(&f, days);
        assert_eq!(f.order(&["clean", "--json"]).json()["expired"], expired);
    }
    f.order(&["undo", "-w", "w1"]).run().exits(2).says("there is no worker");
    assert_eq!(f.sh(r#"treeguard undo -w w2; cat "$OTHER/data/x""#), "x");
}

#[test]
fn repositories_inside_the_worktree_are_work() {
    for place in ["inner", "data/deep/inner", "node_modules/pad/inner"] {
        let f = Fixture::nested();
        f.sh(&format!(r#"cd "$OTHER"; git init -q {place}; commit {place} file 1; git init -q empty"#));
        holds(&f, place);
        f.order(&["undo", "-w", "w2"]).ok();
        let folder = f.other.join(place);
        assert_eq!(f.command("git").args(["show", "HEAD:file"]).dir(folder).ok(), "1");
    }
}

#[test]
fn a_worktree_that_the_worker_made_is_work() {
    let f = Fixture::nested();
    f.second_worker().guarded("git worktree add -q -b sub .worktrees/sub; echo 1 >.worktrees/sub/file");
    f.declines(&["remove", "w2"]).says("sub lies within");
    let removed = f.order(&["remove", "w2", "--force", "--json"]).json();
    assert_eq!(f.sh(&format!("git show {}:file", removed["saved"][0])), "1");
}

#[test]
fn a_submodules_unpushed_commits_are_work_even_after_the_merge() {
    let f = Fixture::nested();
    f.sh(r#"
        git submodule -q add "$ORIGIN" lib; git commit -qm lib
        for tree in "$WT" "$OTHER"; do git -C "$tree" merge -q main; git -C "$tree" submodule -q update --init; done
        mkdir "$WT/lib/data"; echo rows >"$WT/lib/data/x"
        treeguard remove w1; same "$(treeguard restore -w w1 --print lib/data/x)" rows
        commit "$OTHER/lib" inner 1; git -C "$OTHER" commit -qam 'Move lib'"#);
    f.order(&["merge", "w2"]).run().exits(0).says("submodule");
    f.sh(r#"git -C "$OTHER" submodule -q deinit -f lib"#);
    holds(&f, "inner checkout (lib)");
    f.sh(r#"treeguard undo -w w2; git -C "$OTHER" submodule -q update --init --no-fetch; test -f "$OTHER/lib/inner""#);
}

#[test]
fn an_agent_is_running_whether_guarded_or_not() {
    let f = Fixture::nested();
    let script = "echo ready; await end";
    let agents = [f.guard(&[], script), f.second_worker().shell(script)].map(|it| it.spawn().until_it_prints("ready"));
    f.declines(&["remove", "w1"]).says("w1 is running");
    f.declines(&["remove", "w2"]).says("runs in its folder");
    f.release("end");
    agents.into_iter().for_each(|agent| drop(agent.wait().ok()));
}

#[test]
fn force_spares_locked_worktrees_and_those_that_hold_another() {
    let f = Fixture::nested();
    f.sh(r#"git worktree lock --reason 'on a stick' "$OTHER"; git worktree add -q "$WT/.worktrees/inner""#);
    f.declines(&["remove", "-f", "w2"]).says("on a stick");
    f.declines(&["remove", "-f", "w1"]).says("inner");
    f.sh(r#"git worktree unlock "$OTHER"; rm -r "$OTHER"; git init -q "$OTHER""#);
    f.declines(&["remove", "-f", "w2"]).says("no longer just the worktree");
}

#[test]
fn a_folder_that_cannot_be_read_is_not_taken_for_empty() {
    let f = Fixture::nested();
    // Root reads everything, and so finds an uncommitted file.
    f.sh(r#"mkdir "$WT/closed"; echo 1 >"$WT/closed/file"; chmod 0 "$WT/closed"
        refused closed treeguard remove w1; chmod 700 "$WT/closed"; test -f "$WT/closed/file""#);
}

#[test]
fn what_is_mounted_in_a_worktree_is_not_deleted_with_it() {
    let f = Fixture::nested();
    f.sh(r#"mkdir "$T/store" "$WT/node_modules"; touch "$T/store/file"
        refused "is mounted" unshare -Urm sh -c 'mount --bind "$T/store" "$WT/node_modules" && treeguard remove -f w1'
        test -f "$T/store/file""#);
}

#[test]
fn a_deleted_folders_commits_and_index_are_still_work() {
    let f = Fixture::nested();
    f.sh(r#"cd "$OTHER"; git checkout -q --detach; commit . one 1; echo 2 >two; git add two; rm -r "$OTHER""#);
    let removed = holds(&f, "1 unmerged commit; 1 uncommitted file");
    assert_eq!(f.sh(&format!("git show {0}:one {0}:two", saved(&removed, 0))), "1\n2");
}

#[test]
fn a_squash_made_elsewhere_counts_as_merged_and_the_branch_stays() {
    let f = Fixture::nested();
    f.sh("treeguard new a; commit .worktrees/a file 1; commit .worktrees/a file 2; git merge -q --squash a; git commit -qm Squashed");
    f.order(&["remove", "a"]).run().exits(0).says("kept the branch a");
}

#[test]
fn clean_removes_the_merged_and_the_abandoned_only() {
    let f = Fixture::nested();
    f.sh(r#"
        treeguard new merged; commit .worktrees/merged file 1; treeguard merge merged
        treeguard new abandoned -- true
        treeguard new deleted; rm -r .worktrees/deleted
        treeguard new fresh
        treeguard new mounted -- true; treeguard mount -C .worktrees/mounted
        treeguard new working -- touch file2
        treeguard run -w w1 true; touch -d '2 hours ago' .git/worktrees/w1/commondir
        mkdir -p .worktrees/.treeguard-trash-00/half"#);
    let names = |args: &[&str]| {
        let cleaned = f.order(args).json();
        Vec::from_iter(
            cleaned["removed"].as_array().unwrap().iter().map(|it| it["worker"].as_str().unwrap().to_owned()),
        )
    };
    let (before, expected) = (f.inventory(), ["abandoned", "deleted", "merged", "w1"]);
    assert_eq!(names(&["clean", "--dry-run", "--json"]), expected);
    assert_eq!(f.inventory(), before);
    assert_eq!(names(&["clean", "--json"]), expected);
    assert_eq!(f.sh("ls -A .worktrees | xargs"), "fresh mounted w2 working");
}

#[test]
fn clean_drops_an_anchor_only_when_another_ref_has_its_work() {
    let f = Fixture::nested();
    f.guarded("git tag light; echo precious >README.md; git stash -q");
    f.sh(r#"git worktree remove "$WT""#);
    assert_eq!(f.order(&["clean", "--json"]).json()["anchors"], json!([]));
    age_removals(&f, 31);
    let cleaned = f.order(&["clean", "--json"]).json();
    assert_eq!((cleaned["anchors"].as_array().unwrap().len(), cleaned["saved"].as_array().unwrap().len()), (1, 1));
    assert_eq!(f.sh(&format!("git gc -q --prune=now; git show {}:README.md", saved(&cleaned, 0))), "precious");
}

#[test]
fn a_worktree_that_is_part_of_an_image_is_removed() {
    let f = Fixture::nested();
    f.plain("mkdir data; echo kept >data/file");
    let script = r#"mkdir "$T"/{upper,work}; cd /
        mount -t overlay -o "userxattr,redirect_dir=nofollow,lowerdir=$MAIN,upperdir=$T/upper,workdir=$T/work" image "$MAIN"
        cd "$MAIN"; treeguard remove w1; ls .worktrees .git/worktrees | grep -c w2; treeguard restore -w w1 --print data/file
        test ! -e .worktrees/w1; test ! -e .git/worktrees/w1"#;
    let [program, flags @ ..] = crate::faults::OWN_NAMESPACES;
    assert_eq!(f.command(program).args(flags).args(["bash", "-ec", script]).ok(), "2\nkept");
}
