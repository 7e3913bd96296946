//! What a fresh worktree lacks is copied from main, and is then the worktree's own.

mod at_main;
mod environments;
mod faults;
mod following;
mod secrets;

use crate::support::{Fixture, in_both_layouts, read, write};

pub fn install_dependencies(f: &Fixture) {
    write(f.main.join(".env"), "PORT=1\n");
    write(f.main.join("node_modules/pad/index.js"), "pad\n");
    write(f.main.join("node_modules/pad/lib/util.js"), "util\n");
    write(f.main.join("src/node_modules/inner/index.js"), "inner\n");
    write(f.main.join("target/app"), "built\n");
}

fn with_dependencies() -> Fixture {
    let f = Fixture::nested();
    install_dependencies(&f);
    f
}

#[test]
fn dependencies_are_there_and_build_output_is_not() {
    in_both_layouts(|f| {
        install_dependencies(f);
        let seen = f.guarded("cat .env node_modules/pad/index.js src/node_modules/*/index.js | xargs; ls -A | xargs; git status --porcelain");
        assert_eq!(seen, "PORT=1 pad inner\n.env .git .gitignore README.md docs issues node_modules src");
        assert_eq!(f.plain("git status --porcelain --ignored"), "!! .env\n!! node_modules/\n!! src/node_modules/");
    });
}

#[test]
fn changes_by_either_path_are_private_and_last() {
    in_both_layouts(|f| {
        install_dependencies(f);
        f.guarded(
            r#"echo PORT=2 >>.env; echo added >"$MAIN/node_modules/added.js"
            chmod 700 node_modules/pad/index.js; rm "$MAIN/node_modules/pad/lib/util.js""#,
        );
        let look = "cat .env | xargs; find node_modules -type f | sort | xargs; test -x node_modules/pad/index.js && echo runs || true";
        let changed = "PORT=1 PORT=2\nnode_modules/added.js node_modules/pad/index.js\nruns";
        assert_eq!(f.guarded(look), changed);
        assert_eq!(f.guarded(&format!(r#"cd "$MAIN"; {look}"#)), changed);
        assert_eq!(f.second_worker().guarded(look), f.in_main(look));
        f.logged("private", f.wt.join(".env"));
        f.logged("private", f.main.join("node_modules/added.js"));
        assert_eq!(f.plain(look), changed);
    });
}

#[test]
fn an_inherited_folder_can_be_renamed_with_one_call() {
    let f = with_dependencies();
    let rename = "python3 -c 'import os, sys; os.rename(*sys.argv[1:])'";
    f.guarded(&format!("{rename} node_modules/pad node_modules/.retired; mkdir node_modules/pad"));
    assert_eq!(f.guarded("ls node_modules/pad; cat node_modules/.retired/lib/util.js"), "util");
    f.guarded(&format!("{rename} node_modules vendored; fails test -e node_modules"));
    assert_eq!(read(f.wt.join("vendored/.retired/index.js")), "pad");
}

#[test]
fn a_folder_removed_and_made_again_starts_empty() {
    let f = with_dependencies();
    f.guarded("rm -r node_modules/pad; mkdir -p node_modules/pad/lib");
    assert_eq!(f.guarded("find node_modules -type f"), "");
}

#[test]
fn what_was_removed_stays_removed() {
    let f = with_dependencies();
    f.guarded("rm -r node_modules");
    f.plain("rm .env");
    f.in_main("echo PORT=2 >.env; touch new");
    f.guarded("fails test -e node_modules; fails test -e .env; mkdir node_modules; echo fresh >node_modules/new.js");
    assert_eq!(f.plain("cat node_modules/*"), "fresh");
}

#[test]
fn what_the_worktree_has_before_its_first_start_stays() {
    let f = with_dependencies();
    f.plain("echo OWN=1 >.env; mkdir -p src/node_modules/own");
    assert_eq!(
        f.guarded("cat .env; ls src/node_modules node_modules | xargs; echo MORE=1 >>.env"),
        "OWN=1\nnode_modules: pad src/node_modules: own"
    );
    f.logged("allowed", f.wt.join(".env"));
    assert_eq!(f.treeguard(["private", "--json"]).ok(), "[]");
}

#[test]
fn copies_have_mains_modes_and_times_but_no_pipes_and_no_build_state() {
    let f = with_dependencies();
    f.in_main(
        r#"cd node_modules; chmod 600 ../.env; chmod 755 pad/index.js; ln -s pad/index.js near; touch -d @1.5 pad/lib/util.js
        printf 'odd\n' >$'\xff\n'; truncate -s 64M holes; chmod 555 pad/lib
        mkfifo pipe; mkdir .cache .tmp .vite; touch .cache/x pad/app.tsbuildinfo"#,
    );
    f.guarded_with(&["--native"], "true");
    let look = r"find .env node_modules -name '.[ctv]*' -prune -o ! -type p ! -name '*.tsbuildinfo' -printf '%p %y %m %T@ %l\n' | sort | cat -v";
    assert_eq!(f.plain(look), f.in_main(look));
    f.plain("fails ls -d node_modules/{pipe,.cache,.tmp,.vite} 2>/dev/null | fails grep .; [ ! -e node_modules/pad/app.tsbuildinfo ]");
    assert_eq!(f.plain("stat -c %b node_modules/holes"), "0");
    f.plain(r#"chmod 755 {.,"$MAIN"}/node_modules/pad/lib"#);
}

#[test]
fn a_symlink_in_main_is_copied_as_what_it_leads_to() {
    let f = Fixture::nested();
    f.in_main(r#"echo PORT=1 >"$T/secrets"; ln -s "$T/secrets" .env; ln -s nowhere .env.local; echo '.env.*' >>.git/info/exclude"#);
    f.guarded(
        r#"[ ! -L .env ]; [ ! -L .env.local ]; cp "$MAIN/.env" .env; echo PORT=2 >>.env; echo PORT=3 >>"$MAIN/.env""#,
    );
    assert_eq!(f.plain(r#"xargs <.env; cat "$T/secrets""#), "PORT=1 PORT=2 PORT=3\nPORT=1");
}

#[test]
fn hard_links_are_made_only_on_request_and_no_write_passes_through_them() {
    let f = with_dependencies();
    f.policy("inherit_links = true");
    let links = "stat -c %h .env node_modules/pad/{index.js,lib/util.js} | xargs";
    f.guarded("echo more >>node_modules/pad/index.js");
    assert_eq!(f.plain(links), "1 1 2");
    f.second_worker().guarded("true");
    f.guarded_with(&["--native"], "true");
    assert_eq!(f.plain(links), "1 1 1");
    assert_eq!(f.treeguard(["private", "--json"]).json().as_array().map(Vec::len), Some(1));
}

#[test]
fn a_submodule_that_is_not_checked_out_stays_empty() {
    let f = Fixture::nested();
    f.in_main(
        r#"git submodule add -q "$ORIGIN" lib; git commit -qm lib; echo x >lib/.env; git -C "$WT" merge -q main"#,
    );
    assert_eq!(f.guarded("ls -A lib"), "");
    f.plain("git submodule update -q --init");
    assert_eq!(f.guarded("cat lib/.env"), "x");
}

#[test]
fn a_symlink_to_mains_twin_reaches_the_inherited_copy() {
    in_both_layouts(|f| {
        install_dependencies(f);
        f.plain(r#"ln -s "$MAIN/node_modules" node_modules; ln -sr "$MAIN/.env" .env"#);
        assert_eq!(
            f.guarded(
                "echo PORT=2 >.env; cat .env node_modules/pad/index.js; rm -r node_modules/pad; ls node_modules/"
            ),
            "PORT=2\npad"
        );
    });
}

#[test]
fn only_what_git_ignores_in_main_is_inherited() {
    let f = Fixture::nested();
    f.in_main("echo x >.envrc; mkdir .venv; echo '*' >.venv/.gitignore; echo x >.venv/pyvenv.cfg");
    f.guarded("fails test -e .envrc; test -f .venv/pyvenv.cfg");
}

#[test]
fn inherited_secrets_are_never_committed() {
    let f = with_dependencies();
    f.guarded("git rm -q .gitignore; git add -A; git commit -qm careless");
    assert_eq!(f.plain("git show --format= --name-status"), "D\t.gitignore");
}

#[test]
fn a_new_file_beside_an_inherited_one_can_be_committed() {
    let f = Fixture::nested();
    f.in_main("mkdir .claude; echo {} >.claude/settings.local.json; echo settings.local.json >>.git/info/exclude");
    f.guarded("test -f .claude/settings.local.json; echo rules >.claude/rules.md; git add -A; git commit -qm rules");
    assert_eq!(f.plain("git ls-files .claude; git status --porcelain"), ".claude/rules.md");
}

#[test]
fn a_worktree_is_never_inherited() {
    let f = Fixture::nested();
    f.policy(r#"inherit = [".claude/worktrees"]"#);
    f.in_main(
        "echo .claude >>.git/info/exclude; git worktree add -q .claude/worktrees/w3; echo {} >.claude/settings.json",
    );
    f.guarded("test -f .claude/settings.json; fails test -e .claude/worktrees/w3/README.md");
    f.refused(r#"touch "$MAIN/.claude/worktrees/w3/stray""#);
}

#[test]
fn worktreeinclude_and_the_policy_add_patterns_and_take_them_away() {
    let f = with_dependencies();
    f.in_main("mkdir data; touch data/{seed.sql,big.dump,local.yml}");
    write(f.main.join(".worktreeinclude"), "\u{feff}data/*.sql\r\n# a comment\r\n");
    f.policy(r#"inherit = ["data/local.yml", "!node_modules"]"#);
    assert_eq!(f.guarded("ls data | xargs; test -e .env; fails test -e node_modules"), "local.yml seed.sql");
}

#[test]
fn run_and_status_say_when_the_lockfiles_differ() {
    let f = with_dependencies();
    f.in_main(r#"echo old >package-lock.json; git add -A; git commit -qm lock; git -C "$WT" merge -q main"#);
    assert_eq!(f.treeguard(["run", "--", "true"]).run().exits(0).stderr, "");
    f.plain("echo new >package-lock.json");
    f.treeguard(["run", "--", "true"]).run().exits(0).says("package-lock.json");
    assert!(f.status().to_string().contains("package-lock.json"), "{}", f.status());
    f.guarded("mkdir node_modules/.cache; echo edit >>node_modules/pad/index.js");
    f.treeguard(["run", "--", "true"]).run().exits(0).says("package-lock.json");
    f.guarded("echo installed >node_modules/.package-lock.json");
    assert_eq!(f.treeguard(["run", "--", "true"]).run().exits(0).stderr, "");
    assert_eq!(f.status()["differing_lockfiles"], serde_json::json!([]));
    let unstarted = f.second_worker();
    unstarted.plain("echo other >package-lock.json");
    assert!(f.treeguard(["status"]).run().stderr.contains("w2 has main's dependencies"));
}

#[test]
fn removing_the_worktree_takes_the_record_along() {
    let f = with_dependencies();
    f.guarded("echo PORT=2 >.env");
    f.in_main(r#"git worktree remove "$WT"; git worktree add -q "$WT" w1"#);
    assert_eq!(f.guarded("cat .env"), "PORT=1");
}
