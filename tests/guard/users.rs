//! A repository that a group of users shares.

use crate::support::*;

#[test]
fn all_that_users_share_is_open_to_the_group_and_a_workers_own_state_is_not() {
    let f = Fixture::nested();
    f.guarded("echo before it was shared >README.md");
    f.in_main("git config core.sharedRepository group");
    f.plain(
        r#"umask 077; treeguard run -- sh -c 'git stash -q; touch "$MAIN/stray"'; treeguard scan --baseline; treeguard new third"#,
    );
    let closed = f.in_main(
        r"cd .git; find treeguard refs/treeguard \( -type d -o -path 'treeguard/*' \) ! -perm -g=rw -prune -print |
        sed 's|workers/.*|workers/ID|' | sort -u; stat -L -c %a worktrees/w1/treeguard",
    );
    assert_eq!(closed, "treeguard/workers/ID\n700");
}

/// Only root can act as two users. For anyone else, the test above checks the modes that this one depends on.
#[test]
fn two_users_work_side_by_side_and_neither_touches_the_others_worker() {
    if !rustix::process::geteuid().is_root() {
        return not_tested("it takes root to act as two users");
    }
    let f = Fixture::without_git(Layout::Nested);
    let script = r#"mkdir "$T/dev"; mount -t tmpfs none "$T/dev"; mknod -m 666 "$T/dev/fuse" c 10 229
        mount --bind "$T/dev/fuse" /dev/fuse; cp --remove-destination "$(realpath "$T/bin/treeguard")" "$T/bin/treeguard"
        git config --global safe.directory '*'; chmod -R a+rX "$T"; chmod 1777 "$T/tmp"
        chgrp -R 61100 "$MAIN"; chmod -R g+w "$MAIN"; find "$MAIN" -type d -exec chmod g+s {} +; cd "$MAIN"; umask 002
        as() {
            install -D -o "$1" "$HOME/.gitconfig" "$T/home-$1/.gitconfig"; chown "$1" "$T/home-$1"
            setpriv --reuid "$1" --regid "$1" --groups 61100 env -u XDG_RUNTIME_DIR HOME="$T/home-$1" "${@:2}"
        }
        printf '[hooks]\npre_merge = "true"\n' >.treeguard.toml
        as 61101 git init -q --shared=group; as 61101 git add -A; as 61101 git commit -qm first
        work='echo $0 >"$MAIN/$0"; git add -A; git commit -qm $0; git branch team/$0; echo x >README.md; git stash -q'
        for user in 61101 61102; do
            as $user treeguard new u$user -- sh -ec "$work" $user; as $user treeguard run -w u$user rm $user
            as $user treeguard undo u$user
            fails as $user treeguard merge u$user; as $user treeguard approve
        done
        for words in 'remove --force u61101' 'undo u61101' 'run -w u61101 true' '-C .worktrees/u61101 run true'; do
            fails as 61102 treeguard $words 2>"$T/said"; grep 'belongs to another user' "$T/said"
        done
        as 61102 treeguard status 2>&1 | grep 'belongs to another user'
        for user in 61102 61101; do
            same "$(as $user treeguard log --escapes --json | grep -o '"worker":"[^"]*' | sort -u | wc -l)" 2
            as $user git gc -q --prune=now; as $user treeguard clean; as $user treeguard scan || [ $? = 1 ]
            as $user treeguard run -w u$user -- git stash pop -q; as $user treeguard merge u$user --commit
            as $user treeguard remove u$user
        done
        same "$(cat 6110? | xargs)" '61101 61102'"#;
    let script = format!(". \"$T/prelude.sh\"; {script}");
    f.command("unshare").args(["--mount", "bash", "-c", &script]).ok();
}
