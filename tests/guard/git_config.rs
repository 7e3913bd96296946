//! Git's config, hooks and excludes: the shared ones apply, and the worker's changes are its own.

use crate::support::{Fixture, assert_absent, in_both_layouts, write};

#[test]
fn the_workers_settings_last_and_reach_nobody_else() {
    in_both_layouts(|f| {
        f.guarded(
            r#"git config user.name Bot; git remote set-url origin /elsewhere; git -C "$MAIN" config by.main yes"#,
        );
        f.in_main("git config added.later yes");
        let settings =
            "for key in user.name remote.origin.url by.main added.later; do git config $key || echo none; done | xargs";
        assert_eq!(f.guarded(settings), "Bot /elsewhere yes yes");
        assert_eq!(f.second_worker().guarded(settings), format!("Tester {} none yes", f.origin.display()));
    });
}

#[test]
fn a_shared_setting_can_be_unset() {
    let f = Fixture::nested();
    f.guarded("git remote remove origin");
    assert_eq!(f.guarded("git remote; git branch --remotes"), "");
}

#[test]
fn awkward_values_survive() {
    let f = Fixture::nested();
    let value = r#"$' a "b" \\ #c;\td\ne '"#;
    f.in_main(&format!(
        r#"git config 'odd.Sub "x".shared' {value}; git config --add many.key 1; git config --add many.key 2"#
    ));
    f.guarded(&format!("git config odd.own {value}; git config --add many.key 3"));
    f.guarded(&format!(
        r#"same "$(git config 'odd.Sub "x".shared')" {value}; same "$(git config odd.own)" {value}
        same "$(git config --get-all many.key | xargs)" "1 2 3""#
    ));
}

#[test]
fn automatic_housekeeping_is_off() {
    assert_eq!(Fixture::nested().guarded("git config gc.auto; git config maintenance.auto"), "0\nfalse");
}

#[test]
fn the_identity_from_a_conditional_include_is_kept() {
    in_both_layouts(|f| {
        write(f.home.join("work.gitconfig"), "[user]\nemail = me@work.example\n");
        f.plain(r#"git config --global "includeIf.gitdir:$MAIN/.git/.path" work.gitconfig"#);
        assert_eq!(f.plain("git config user.email"), "me@work.example");
        assert_eq!(f.guarded("git commit -q --allow-empty -m x; git log -1 --format=%ae"), "me@work.example");
    });
}

#[test]
fn a_relative_include_of_the_shared_config_still_applies() {
    in_both_layouts(|f| {
        f.in_main("git config -f .git/team.inc team.name red; git config include.path team.inc");
        assert_eq!(f.guarded("git config team.name"), "red");
    });
}

#[test]
fn shared_hooks_run_and_the_workers_hooks_are_its_own() {
    in_both_layouts(|f| {
        f.in_main(
            r#"printf '#!/bin/sh\necho shared >>~/ran\n' >.git/hooks/post-commit; chmod +x .git/hooks/post-commit"#,
        );
        f.guarded(r#"printf '#!/bin/sh\necho own >>~/ran\n' >"$COMMON/hooks/pre-commit"; chmod +x "$COMMON/hooks/pre-commit""#);
        assert_eq!(
            f.guarded(r#"git commit -q --allow-empty -m x; xargs <~/ran; rm ~/ran "$COMMON/hooks/post-commit""#),
            "own shared"
        );
        assert_eq!(f.guarded("git commit -q --allow-empty -m y; cat ~/ran"), "own");
        assert_absent(f.common.join("hooks/pre-commit"));
    });
}

#[test]
fn the_workers_excludes_add_to_the_shared_ones() {
    let f = Fixture::nested();
    f.in_main("echo shared.tmp >>.git/info/exclude");
    f.guarded("echo own.tmp >>$COMMON/info/exclude; touch own.tmp shared.tmp");
    assert_eq!(f.guarded("git status --porcelain"), "");
    assert_eq!(f.plain("git status --porcelain"), "?? own.tmp");
}
