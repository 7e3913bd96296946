//! A copy that cannot be finished leaves nothing, and says where it stopped.

use super::with_dependencies;
use crate::faults::OWN_NAMESPACES;
use crate::support::{Fixture, Running, eventually, text};
use rustix::process::Signal;

const LEFT: &str = r#"git status --porcelain --ignored; find "$(git rev-parse --git-dir)" -name draft"#;

#[test]
fn a_symlink_loop_is_named_and_can_be_left_out() {
    let f = with_dependencies();
    f.in_main("ln -s .envrc .envrc; echo .envrc >>.git/info/exclude");
    f.guard(&[], "true").run().exits(125).says(text(&f.main.join(".envrc"))).says(r#"inherit = ["!/.envrc"]"#);
    assert_eq!(f.plain(LEFT), "");
    f.policy(r#"inherit = ["!/.envrc"]"#);
    f.guarded("test -f .env");
}

#[test]
fn an_unreadable_file_or_folder_is_named_and_can_be_left_out() {
    for path in ["node_modules/pad/index.js", "node_modules/pad/lib"] {
        let f = with_dependencies();
        // Without its capabilities, root may not read them either.
        let mortal = r#"[ "$(id -u)" != 0 ] || set -- setpriv --bounding-set=-dac_override,-dac_read_search"#;
        let start = || f.shell(&format!(r#"{mortal}; "$@" treeguard run --quiet -- test -f .env"#)).run();
        f.in_main(&format!("chmod 0 {path}"));
        start().exits(125).says(text(&f.main.join(path))).says("Permission denied");
        assert_eq!(f.plain(LEFT), "");
        f.policy(format!(r#"inherit = ["!/{path}"]"#));
        start().exits(0);
        f.in_main(&format!("chmod 755 {path}"));
    }
}

#[test]
fn a_disk_without_the_blocks_or_the_inodes_leaves_no_half_folder() {
    for (options, words) in [("size=200k", "are free"), ("nr_inodes=40", "No space left")] {
        let f = Fixture::apart();
        f.in_main("mkdir node_modules; for n in {1..60}; do seq 2000 >node_modules/$n; done; echo x >.env");
        let script = format!(
            r#"cp -a "$WT" "$T/copy"; mount -t tmpfs -o {options} small "$WT"; cp -a "$T/copy/." "$WT"; cd "$WT"
            treeguard run -- true || echo "status $?"; ls -A | xargs
            mount -o remount,size=4m,nr_inodes=400 "$WT"; treeguard run -- ls node_modules | wc -l"#
        );
        let outcome = f.command(OWN_NAMESPACES[0]).args(&OWN_NAMESPACES[1..]).args(["bash", "-ec", &script]).run();
        let outcome = outcome.exits(0).says(text(&f.main.join("node_modules"))).says(words);
        assert_eq!(outcome.stdout, "status 125\n.git .gitignore README.md docs issues src\n60\n");
    }
}

/// A first start that is in the middle of its copy, and stays there until it is continued.
fn stopped_midway(f: &Fixture) -> Running {
    f.in_main("mkdir -p node_modules/many; cd node_modules/many; seq 6000 | xargs touch");
    let draft = f.common.join("worktrees/w1/treeguard/inherited/draft");
    let start = f.guard(&[], "echo ran").spawn();
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(30);
    while !draft.exists() {
        assert!(std::time::Instant::now() < deadline, "no draft was made");
    }
    start.signal(Signal::STOP);
    start
}

#[test]
fn an_interrupt_leaves_nothing() {
    let f = with_dependencies();
    let start = stopped_midway(&f);
    start.signal(Signal::TERM);
    start.signal(Signal::CONT);
    assert_eq!(start.wait().dies_of(Signal::TERM).stdout, "");
    assert_eq!(f.plain(LEFT), "");
}

#[test]
fn after_a_kill_starts_that_race_all_find_one_whole_copy() {
    let f = with_dependencies();
    let start = stopped_midway(&f);
    start.signal(Signal::KILL);
    start.wait();
    assert_eq!(f.plain("git status --porcelain --ignored"), "");
    let starts: Vec<_> = (0..3).map(|_| f.guard(&[], "ls node_modules/many | wc -l").spawn()).collect();
    starts.into_iter().for_each(|start| assert_eq!(start.wait().ok(), "6000"));
    assert_eq!(f.plain(r#"treeguard private --json; find "$(git rev-parse --git-dir)" -name draft"#), "[]");
}

#[test]
fn a_long_copy_shows_its_progress() {
    let f = with_dependencies();
    let start = stopped_midway(&f);
    // It is stopped and continued until it has lasted a second, however quick the disk is.
    let mut rounds = 0..;
    eventually("the copy has started", || {
        start.signal(Signal::CONT);
        std::thread::sleep(std::time::Duration::from_micros(500));
        start.signal(Signal::STOP);
        rounds.next().is_some() && f.common.join("worktrees/w1/treeguard/inherited/draft/1/many").exists()
    });
    std::thread::sleep(std::time::Duration::from_millis(1200));
    start.signal(Signal::CONT);
    start.wait().exits(0).says("inheriting files from main");
}

#[test]
fn a_mishap_in_main_does_not_stop_a_workspace_that_runs() {
    let f = with_dependencies();
    f.treeguard(["mount"]).ok();
    f.in_main("ln -s .envrc .envrc; echo .envrc >>.git/info/exclude");
    f.treeguard(["run", "--", "test", "-f", ".env"]).run().exits(0).says("nothing new was inherited");
}
