//! A guard lingers after its last process, and the wrong results that this could bring.

use crate::support::*;

/// `again [OPTIONS] -- COMMAND...` runs a command, and `guard` prints the pid of the guard that a command gets.
fn lingering(f: &Fixture, script: &str) -> String {
    f.plain(&format!(
        r#"export TREEGUARD_LINGER=600
        again() {{ treeguard run --quiet "$@"; }}
        guard() {{ again "$@" -- treeguard status --json | grep -m 1 -oP '"pid": \K\d+'; }}
        has_ended() {{ ! grep -qs 'State:.[RSD]' "/proc/$1/status"; }}
        {script}"#
    ))
}

#[test]
fn the_next_run_finds_the_same_guard_which_to_all_else_has_ended() {
    let f = Fixture::nested();
    lingering(
        &f,
        r#"mkdir ~/.codex; first=$(guard); again -- sh -c 'echo edit >README.md'
        same "$(treeguard status --json | grep -c '"pid": null')" 2
        treeguard history | grep -q 'changed README.md'
        same "$(guard)" "$first"
        treeguard unmount --json | grep -q '"worker": null'; soon has_ended "$first""#,
    );
}

#[test]
fn it_ends_when_its_time_is_up_or_its_worktree_goes() {
    let f = Fixture::nested();
    lingering(
        &f,
        r#"soon has_ended "$(TREEGUARD_LINGER=1 guard)"
        pid=$(guard); cd "$MAIN"; git worktree remove "$WT"; soon has_ended "$pid"
        cd "$OTHER"; pid=$(guard); cd "$MAIN"; treeguard remove w2; soon has_ended "$pid""#,
    );
    let f = Fixture::nested();
    f.guard(&[], "true").env("TREEGUARD_LINGER", "soon").run().exits(125).says("no number of seconds");
}

#[test]
fn it_passes_on_no_id_option_or_policy() {
    lingering(
        &Fixture::nested(),
        r#"again --id BUG-1 -- true; same "$(again -- printenv TREEGUARD_WORKER)" w1
        fails again --on-escape block -- touch "$MAIN/a"; again -- touch "$MAIN/a"
        again --dot-git directory -- test -d .git; again -- test -f .git
        mkdir ~/cache; again --private ~/cache -- true; again -- touch ~/cache/real; [ -e ~/cache/real ]
        echo 'block = ["b"]' >"$MAIN/.treeguard.toml"; fails again -- touch "$MAIN/b"; [ ! -e b ]"#,
    );
}

#[test]
fn what_changed_meanwhile_counts_as_for_a_new_guard() {
    lingering(
        &Fixture::nested(),
        r#"printf 'protect = ["~/keys"]\nnative = ["target"]\n' >"$MAIN/.treeguard.toml"
        again -- cat README.md; echo edited >README.md; same "$(again -- cat README.md)" edited
        mkdir ~/keys; fails again -- touch ~/keys/new
        mv ~/keys ~/old; mkdir ~/keys; fails again -- touch ~/keys/new
        rmdir target; again -- mountpoint -q target
        git worktree add -q --detach ~/late; fails again -- touch ~/late/stray
        git config --global core.abbrev 11; same "$(again -- git config core.abbrev)" 11
        git switch -qc granted; again -- git commit -q --allow-empty -m mine"#,
    );
}

#[test]
fn so_does_what_a_guard_reads_only_at_its_start_or_never_hears_of() {
    lingering(
        &Fixture::nested(),
        r#"ln README.md ~/link; again -- ls -l; echo longer >>~/link; same "$(again -- stat -c %s README.md)" 14
        rm -r "$MAIN/.git/treeguard/log"; again -- touch "$MAIN/logged"; treeguard log --escapes | grep -q logged
        echo '*.tmp' >~/ignore; touch a.tmp; fails again -- rm "$MAIN/a.tmp"
        git config --global core.excludesFile ~/ignore; again -- rm "$MAIN/a.tmp"
        echo 'share = ["data"]' >"$MAIN/.treeguard.toml"; again -- test -d data
        echo mine >data/tracked; git add -f data; git commit -qm data; same "$(again -- cat data/tracked)" mine
        echo KEY=1 >"$MAIN/.env"; again -- true; echo 'inherit = ["!.env"]' >>"$MAIN/.treeguard.toml"
        again -- sh -c 'git worktree add -q --detach inner && test ! -e inner/.env'"#,
    );
}

#[test]
fn a_file_that_becomes_ignored_is_hidden_from_the_next_run() {
    lingering(
        &Fixture::nested(),
        r#"echo 'hide = ["key"]' >"$MAIN/.treeguard.toml"; echo secret >"$MAIN/key"; git -C "$MAIN" add key
        again -- cat "$MAIN/key"
        git -C "$MAIN" rm -q --cached key; echo key >>"$MAIN/.gitignore"; fails again -- cat "$MAIN/key""#,
    );
}

#[test]
fn undo_and_drop_reach_what_it_holds() {
    lingering(
        &Fixture::nested(),
        r#"again -- git tag one; treeguard undo; said=$(again -- git tag --list one); same "$said" ""
        again -- git config my.key 1; treeguard private --drop .git/config; fails again -- git config my.key
        again -- sh -c 'echo edit >README.md; git stash -q; touch "$COMMON/worktrees/w1/index.lock"'
        soon test ! -e "$MAIN/.git/worktrees/w1/index.lock"; again -- git stash pop -q; same "$(<README.md)" edit"#,
    );
}
