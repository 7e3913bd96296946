//! The MCP server, driven by the official Python SDK.

use super::life::AGENT;
use crate::support::{Fixture, text, write};
use std::path::PathBuf;

/// The words that run one scenario of the client.
fn client(f: &Fixture, scenario: &str) -> [String; 3] {
    let usual = || concat!(env!("CARGO_MANIFEST_DIR"), "/target/mcp-sdk").into();
    let python = std::env::var_os("TREEGUARD_TEST_MCP_SDK").map_or_else(usual, PathBuf::from).join("bin/python");
    assert!(python.exists(), "the MCP SDK is not at {}; scripts/test installs it", python.display());
    let program = f.top.join("mcp_client.py");
    write(&program, include_str!("../programs/mcp_client.py"));
    [text(&python), text(&program), scenario].map(String::from)
}

#[test]
fn an_orchestrator_takes_four_workers_through_their_life() {
    let f = Fixture::nested();
    let _server = f.tmux_server();
    f.install("agent", AGENT);
    f.command("env").args(client(&f, "life")).dir(&f.main).ok();
    assert_eq!(f.sh("cat by-*.txt | xargs; git status --porcelain; ls .worktrees | xargs"), "a b c d\nw1 w2");
}

#[test]
fn refusals_reach_the_orchestrator_with_their_cause() {
    let f = Fixture::nested();
    f.policy("[hooks]\npre_merge = 'echo 3 tests fail; false'");
    f.sh(r#"treeguard approve; commit "$OTHER" file 1"#);
    let before = f.inventory();
    f.contained(f.command("env").args(client(&f, "refusals")).dir(&f.main)).ok();
    assert_eq!(f.inventory(), before);
}

#[test]
fn inside_a_guard_the_server_only_reads_and_undoes_the_workers_own_steps() {
    let f = Fixture::nested();
    f.guarded("rm README.md");
    f.sh(r#"commit "$OTHER" file 1"#);
    f.contained(f.treeguard(["run", "--"]).args(client(&f, "inside"))).ok();
}

#[test]
fn the_server_ends_with_its_input() {
    let f = Fixture::nested();
    assert_eq!(f.order(&["mcp"]).ok(), "");
}
