//! Copies of virtual environments and shims name the worktree, so they run its code outside the guard too.

use crate::support::{Fixture, in_both_layouts, text};

/// A real virtual environment at `$1`, with an editable install of the project and a launcher as pip writes it.
const MAKE: &str = r##"make() {
    python3 -m venv --without-pip "$1"; echo .venv >>"$MAIN/.git/info/exclude"
    echo "$MAIN/src" >"$(echo "$1"/lib/python*/site-packages)/app.pth"
    case $1 in
        *" "*) printf '#!/bin/sh\n%s\n%s\n' "'''exec' \"$1/bin/python\" \"\$0\" \"\$@\"" "' '''" ;;
        *) echo "#!$1/bin/python" ;;
    esac >"$1/bin/value"
    echo 'import app, sys; print(app.VALUE, sys.prefix)' >>"$1/bin/value"; chmod +x "$1/bin/value"
    echo 'VALUE = "worker"' >"$WT/src/app/__init__.py"
}; export PYTHONDONTWRITEBYTECODE=1"##;

fn check(f: &Fixture, place: &str) {
    f.in_main(&format!(r#"{MAKE}; make "{place}"; [ -e .venv ] || ln -s "{place}" .venv"#));
    let (own, quiet) = (format!("worker {}/.venv", text(&f.wt)), "export PYTHONDONTWRITEBYTECODE=1");
    let activated =
        format!(r#"{quiet}; . "{place}/bin/activate"; treeguard run --quiet -- sh -c 'value; echo "$VIRTUAL_ENV"'"#);
    assert_eq!(f.plain(&activated), format!("{own}\n{}/.venv", text(&f.wt)));
    assert_eq!(f.plain(&format!("{quiet}; .venv/bin/value; . .venv/bin/activate; value")), format!("{own}\n{own}"));
    assert!(f.in_main(&format!("{quiet}; .venv/bin/value")).starts_with("main "));
    assert_eq!(f.treeguard(["private", "--json"]).ok(), "[]");
}

#[test]
fn a_virtual_environment_runs_the_workers_code() {
    in_both_layouts(|f| check(f, "$MAIN/.venv"));
}

#[test]
fn so_does_one_that_main_has_only_a_symlink_to() {
    in_both_layouts(|f| check(f, "$T/environments/app"));
}

#[test]
fn shims_and_symlinks_that_name_main_name_the_worktree() {
    in_both_layouts(|f| {
        f.in_main(
            r#"mkdir -p node_modules/.pnpm/a/node_modules/.bin; cd node_modules; echo outer >../../outer
            printf '#!/bin/sh\necho "%s:%s"\n' "$MAIN/node_modules/a" "$MAIN-2" >.pnpm/a/node_modules/.bin/a
            ln -s "$MAIN/src" absolute; ln -s ../src relative; ln -s ../../outer outer; echo "$MAIN" >text"#,
        );
        f.guarded("true");
        f.plain(
            r#"cd node_modules; same "$(sh .pnpm/a/node_modules/.bin/a)" "$WT/node_modules/a:$MAIN-2"
            same "$(readlink absolute) $(readlink relative) $(cat outer) $(cat text)" "$WT/src ../src outer $MAIN""#,
        );
    });
}
