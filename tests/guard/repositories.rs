//! Every kind of repository is guarded, or says in one line what is not.

use crate::support::{Fixture, Layout, assert_absent, git_is_at_least, read};

/// What must hold in any repository: work is committed, an escape is redirected, and others are safe.
#[track_caller]
fn assert_guarded(f: &Fixture) {
    for dot_git in ["directory", "file"] {
        let options = ["--dot-git", dot_git];
        let script = format!(
            r#"said=$(git status --porcelain); same "$said" ""; same "$(git rev-parse --show-toplevel)" "$WT"
            echo {dot_git} >"$MAIN/README.md"; git stash -q; git stash pop -q; git commit -qam {dot_git}"#
        );
        f.guarded_with(&options, &script);
        assert_eq!(f.plain("git show w1:README.md; git status --porcelain"), dot_git);
        f.refused_with(&options, "git update-ref refs/heads/main HEAD");
        f.refused_with(&options, r#"echo x >"$OTHER/README.md""#);
    }
}

fn made_with(init_options: &str, then: &str) -> Fixture {
    let f = Fixture::without_git(Layout::Apart);
    f.commit_project(init_options);
    f.in_main(then);
    f.add_worktrees();
    f
}

/// Main is a clone, made with these options, of a remote that has three commits.
fn cloned_with(options: &str) -> Fixture {
    let f = Fixture::without_git(Layout::Apart);
    f.commit_project("");
    f.in_main(&format!(
        r#"for n in 2 3; do echo $n >docs/guide.md; git commit -qam "guide $n"; done; git push -q origin main
        git -C "$ORIGIN" config uploadpack.allowFilter true
        cd "$T"; rm -rf "$MAIN"; git clone -q {options} "file://$ORIGIN" "$MAIN""#
    ));
    f.add_worktrees();
    f
}

/// A bare repository at `git_folder`, with `main` checked out in a worktree like any other.
fn bare(git_folder: &str, then: &str) -> Fixture {
    let mut f = Fixture::without_git(Layout::Apart);
    f.commit_project("");
    f.common = f.top.join(git_folder);
    [f.main, f.wt, f.other] = ["trunk", "w1", "w2"].map(|name| f.top.join("project").join(name));
    f.plain(&format!(
        r#"git clone -q --bare "$ORIGIN" {git_folder}; git -C {git_folder} worktree add -q "$MAIN" main; {then}"#
    ));
    f.add_worktrees();
    f
}

#[test]
fn in_a_bare_layout_every_other_worktree_is_blocked() {
    for f in [
        bare("project/.bare", "echo 'gitdir: ./.bare' >project/.git"),
        bare("project/.git", ""),
        bare("project", ""),
        bare("elsewhere.git", ""),
    ] {
        for dot_git in ["directory", "file"] {
            let options = ["--dot-git", dot_git];
            f.guarded_with(
                &options,
                &format!("echo {dot_git} >README.md; git commit -qam {dot_git}; git config user.name Bot"),
            );
            assert_eq!(f.in_main("git show w1:README.md"), dot_git);
            f.refused_with(&options, r#"echo x >"$MAIN/README.md""#);
            f.refused_with(&options, r#"echo x >"$OTHER/README.md""#);
            f.refused_with(&options, &format!("git --git-dir='{}' branch -f release w1", f.common.display()));
        }
    }
}

#[test]
fn a_bare_layout_keeps_its_policy_in_the_git_folder() {
    let f = bare("elsewhere.git", r#"echo 'dot_git = "file"' >elsewhere.git/.treeguard.toml"#);
    f.guarded("test -f .git");
}

#[test]
fn a_separate_git_folder_is_guarded() {
    let mut f = Fixture::without_git(Layout::Nested);
    f.common = f.top.join("store.git");
    f.commit_project(r#"--separate-git-dir "$T/store.git""#);
    f.add_worktrees();
    assert_guarded(&f);
    f.refused(r#"git --git-dir="$T/store.git" branch -f release w1"#);
    f.refused(r#"rm "$MAIN/.git""#);
}

#[test]
fn a_separate_git_folder_whose_checkout_cannot_be_found_is_never_passed_over_in_silence() {
    // Git records no way back from such a folder to its main checkout.
    let mut f = Fixture::without_git(Layout::Apart);
    f.common = f.top.join("store.git");
    f.commit_project(r#"--separate-git-dir "$T/store.git""#);
    f.add_worktrees();
    f.treeguard(["run", "--", "true"]).run().says("not guarded").says("treeguard status");
    f.in_main("treeguard status");
    assert_guarded(&f);
}

#[test]
fn paths_through_symlinks_are_guarded() {
    let f = Fixture::without_git(Layout::Nested);
    f.commit_project("");
    f.plain(r#"ln -s "$MAIN" ~/link; cd ~/link; git worktree add -q -b w1 ~/link/.worktrees/w1; git worktree add -q -b w2 "$OTHER""#);
    f.plain(r#"echo "gitdir: $HOME/link/.git/worktrees/w1" >.git"#);
    assert_guarded(&f);
    f.contained(f.shell(r#"cd ~/link/.worktrees/w1/src; treeguard run -- sh -c 'echo x >~/link/leak; echo y >here'"#))
        .ok();
    assert_eq!(f.plain("cat leak src/here"), "x\ny");
}

#[test]
fn a_submodule_set_up_inside_works_outside() {
    for dot_git in ["directory", "file"] {
        let f = made_with(
            "",
            "git init -q ~/lib; git -C ~/lib commit -q --allow-empty -m lib; git submodule -q add ~/lib deps/lib; git commit -qm lib",
        );
        f.guarded_with(
            &["--dot-git", dot_git],
            "git submodule -q update --init; cd deps/lib; echo x >x; git add x; git commit -qm patched; cd -; git commit -qam bump",
        );
        assert_eq!(f.plain("git -C deps/lib log -1 --format=%s; git status --porcelain"), "patched");
        f.refused(r#"git --git-dir="$MAIN/.git/modules/deps/lib" tag stray"#);
        assert_guarded(&f);
    }
}

#[test]
fn a_worktree_of_a_submodule_is_guarded() {
    let mut f = Fixture::without_git(Layout::Apart);
    f.commit_project("");
    f.plain(r#"git init -q super; cd super; git submodule -q add "$ORIGIN" part; git commit -qm part"#);
    (f.main, f.common) = (f.top.join("super/part"), f.top.join("super/.git/modules/part"));
    f.add_worktrees();
    assert_guarded(&f);
}

#[test]
fn git_lfs_stores_and_finds_its_objects() {
    let f = made_with("", "git lfs install; git lfs track '*.bin'; echo old >old.bin; git add -A; git commit -qm lfs");
    f.guarded(r#"rm old.bin; git checkout old.bin; same "$(cat old.bin)" old; echo new >new.bin; git add -A; git commit -qm new"#);
    assert!(f.plain("git show HEAD:new.bin").contains("oid sha256:"));
    f.refused(r#"rm -rf "$COMMON/lfs/objects""#);
    assert_guarded(&f);
    assert_eq!(f.in_main("git merge -q w1; cat old.bin new.bin"), "old\nnew");
}

#[test]
fn a_sparse_checkout_is_guarded_with_either_index() {
    for index in ["--no-sparse-index", "--sparse-index"] {
        let f = Fixture::apart();
        f.plain(&format!("git sparse-checkout set {index} src"));
        assert_guarded(&f);
        f.guarded("fails test -e docs; git sparse-checkout add docs");
        assert_eq!(f.plain("git sparse-checkout list | xargs; cat docs/guide.md"), "docs src\nguide");
    }
}

#[test]
fn a_sparse_checkout_begun_inside_holds_outside() {
    let f = Fixture::apart();
    f.guarded("git sparse-checkout set src");
    assert_absent(f.wt.join("docs"));
    assert_eq!(f.plain("git status --porcelain; git sparse-checkout list"), "src");
    assert_eq!(f.in_main("git config core.sparseCheckout || echo unset"), "unset");
}

#[test]
fn a_split_index_is_guarded() {
    assert_guarded(&made_with("", "git config core.splitIndex true; git update-index --split-index"));
}

#[test]
fn a_shallow_clone_can_be_deepened() {
    let f = cloned_with("--depth 1");
    assert_guarded(&f);
    assert_eq!(f.guard(&[], "git fetch -q --deepen 1; git rev-list --count origin/main").ok(), "2");
}

#[test]
fn a_partial_clone_fetches_what_it_lacks() {
    let f = cloned_with("--filter blob:none");
    assert_eq!(f.guarded("git show HEAD~2:docs/guide.md"), "guide");
    assert_guarded(&f);
}

#[test]
fn a_clone_that_borrows_its_objects_is_guarded() {
    assert_guarded(&cloned_with(r#"--reference "$ORIGIN""#));
}

#[test]
fn sha256_is_guarded() {
    let f = made_with("--object-format sha256", "git pack-refs --all");
    assert_guarded(&f);
    assert_eq!(f.guarded("git tag -d v1 >/dev/null; git tag; git rev-parse HEAD").len(), 64);
}

#[test]
fn relative_worktree_paths_are_guarded() {
    if git_is_at_least(2, 48) {
        let f = made_with("", "git config worktree.useRelativePaths true");
        assert!(read(f.wt.join(".git")).starts_with("gitdir: ../"));
        assert_guarded(&f);
    }
}

#[test]
fn a_worktree_on_a_branch_with_no_commit_is_guarded() {
    let f = Fixture::nested();
    f.plain("git switch -q --orphan fresh");
    f.guarded(r#"echo x >"$MAIN/new"; git add new; git commit -qm root"#);
    assert_eq!(f.in_main("git ls-tree --name-only fresh"), "new");
}
