//! By main's path an inherited file is main's own, until the worker has changed it.

use super::with_dependencies;
use crate::support::read;

#[test]
fn set_up_scripts_work_and_can_be_run_again() {
    let f = with_dependencies();
    let copy = r#"cp "$MAIN/.env" .env; cp -r "$MAIN/node_modules" .; same "$(cat .env node_modules/pad/index.js | xargs)" "PORT=1 pad""#;
    f.guarded(&format!("{copy}; {copy}; rm -r .env node_modules; {copy}"));
    for _ in 0..2 {
        assert_eq!(f.guarded(r#"sed s/1/2/ "$MAIN/.env" >.env; cat .env "$MAIN/.env" | xargs"#), "PORT=2 PORT=2");
    }
    assert_eq!(f.guarded(r#"{ echo A=1; cat "$MAIN/.env"; } >.env; xargs <.env"#), "A=1 PORT=1");
    assert_eq!(f.second_worker().guarded(r#"ln -sf "$MAIN/.env" .env; cat .env"#), "PORT=1");
}

#[test]
fn what_is_written_or_removed_there_shows_there() {
    let f = with_dependencies();
    f.guarded(r#": >"$MAIN/.env"; rm "$MAIN/node_modules/pad/index.js""#);
    f.guarded(r#"for top in . "$MAIN"; do [ -f "$top/.env" ]; [ ! -s "$top/.env" ]; [ ! -e "$top/node_modules/pad/index.js" ]; done"#);
    assert_eq!(f.guarded(r#"cat "$MAIN/.env" >.env; cat .env"#), "PORT=1");
}

#[test]
fn copying_or_moving_between_the_two_paths_loses_nothing() {
    let f = with_dependencies();
    assert_eq!(
        f.guarded(r#"cp -r node_modules .env "$MAIN"; cat .env node_modules/pad/index.js | xargs"#),
        "PORT=1 pad"
    );
    f.guarded(r#"rm .env; cp "$MAIN/.env" .env; fails mv "$MAIN/.env" .env"#);
    assert_eq!(read(f.wt.join(".env")), "PORT=1");
    f.guarded(
        r#"echo PORT=2 >.env; fails cp "$MAIN/.env" .env; fails cp .env "$MAIN/.env"; cat .env >"$MAIN/.env" || true"#,
    );
    assert_eq!(f.treeguard(["restore", ".env", "--print"]).ok(), "PORT=2");
}

#[test]
fn once_git_tracks_it_it_is_an_ordinary_file() {
    let f = with_dependencies();
    f.guarded("git add -f .env; git commit -qm env");
    f.in_main("echo PORT=9 >.env");
    assert_eq!(f.guarded(r#"cat "$MAIN/.env"; echo A=1 >>.env; echo B=1 >>"$MAIN/.env""#), "PORT=1");
    f.logged("allowed", f.wt.join(".env"));
    f.logged("redirected", f.main.join(".env"));
    assert_eq!(f.treeguard(["private", "--json"]).ok(), "[]");
}
