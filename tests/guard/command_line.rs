//! What a new user types first.

use crate::support::Fixture;

#[test]
fn each_command_takes_the_workers_name_as_its_first_word() {
    let f = Fixture::nested();
    f.in_main(
        r#"same "$(treeguard run w2 -- printenv TREEGUARD_WORKER)" w2
        same "$(treeguard try w2 -- printenv TREEGUARD_WORKER)" w2
        treeguard mount w2; treeguard private w2; treeguard unmount w2
        cd "$WT"; same "$(treeguard run echo -- w2)" "-- w2"; same "$(treeguard run -- echo -- w2)" "-- w2""#,
    );
    f.treeguard(["run", "w22", "--", "true"]).run().exits(125).says("w2");
}

#[test]
fn list_is_status_and_no_suggestion_names_a_hidden_command() {
    let f = Fixture::nested();
    assert_eq!(f.treeguard(["list"]).ok(), f.treeguard(["status"]).ok());
    f.treeguard(["histroy"]).run().exits(2).says("history");
    for (slip, hidden) in [("hok", "'hook'"), ("claude", "claude-shell")] {
        assert!(!f.treeguard([slip]).run().exits(2).stderr.contains(hidden));
    }
}
