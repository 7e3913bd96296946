//! What becomes of a change to a ref, by its name.

use super::verdict::{Rule, Verdict};
use crate::repo::RefName;
use crate::sys::files;
use globset::{Glob, GlobMatcher};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RefKind {
    Branch,
    Remote,
    Stash,
    /// One of treeguard's own.
    Hidden,
    /// Each checkout has its own, as with `HEAD` and `refs/bisect`.
    PerCheckout,
    /// A tag, a note, and all the rest.
    Other,
}

impl RefKind {
    pub fn of(name: &[u8]) -> Self {
        let Some(rest) = name.strip_prefix(b"refs/") else { return Self::PerCheckout };
        match rest.split(|&byte| byte == b'/').next().unwrap_or_default() {
            b"bisect" | b"rewritten" | b"worktree" => Self::PerCheckout,
            b"heads" => Self::Branch,
            b"remotes" => Self::Remote,
            b"stash" => Self::Stash,
            b"treeguard" => Self::Hidden,
            _ => Self::Other,
        }
    }
}

/// `is_own` tells whether a branch, or a remote ref of the same name, is the worker's.
pub fn decide_ref(name: &RefName, is_own: impl Fn(&RefName) -> bool) -> Verdict {
    match RefKind::of(name.as_bytes()) {
        RefKind::Branch | RefKind::Remote if is_own(name) => Verdict::allowed(Rule::OWN_BRANCH),
        RefKind::Branch => Verdict::blocked(Rule::OTHER_BRANCH),
        RefKind::Remote | RefKind::Stash | RefKind::Other => Verdict::private(Rule::GIT_PRIVATE),
        RefKind::PerCheckout => Verdict::allowed(Rule::GIT_OWN),
        RefKind::Hidden => Verdict::blocked(Rule::GIT_LAYOUT),
    }
}

/// As `decide_ref`, for a name in the shared reftable stack. That holds main's own refs too, and takes any bytes.
pub fn decide_shared_ref(name: &RefName, is_own: impl Fn(&RefName) -> bool) -> Verdict {
    match RefKind::of(name.as_bytes()) {
        _ if !name.is_well_formed() => Verdict::blocked(Rule::REFTABLE),
        RefKind::PerCheckout => Verdict::blocked(Rule::GIT_FOREIGN),
        _ => decide_ref(name, is_own),
    }
}

/// The `own` setting. A `*` also matches slashes, `!` takes a branch away, and the last pattern that matches wins.
pub struct OwnPatterns(Vec<(GlobMatcher, bool)>);

impl OwnPatterns {
    pub fn new(patterns: &[String]) -> Result<Self, globset::Error> {
        let parse = |text: &String| {
            let (pattern, grants) = text.strip_prefix('!').map_or((&**text, true), |rest| (rest, false));
            Ok((Glob::new(pattern.strip_prefix("refs/heads/").unwrap_or(pattern))?.compile_matcher(), grants))
        };
        patterns.iter().map(parse).collect::<Result<_, _>>().map(Self)
    }

    /// `None` if no pattern speaks of it.
    pub fn grant(&self, branch: &RefName) -> Option<bool> {
        let short = files::path(branch.short_branch()?);
        self.0.iter().rfind(|(pattern, _)| pattern.is_match(short)).map(|&(_, grants)| grants)
    }
}

#[test]
fn the_last_pattern_of_own_wins() {
    let own = OwnPatterns::new(&["*", "!refs/heads/release/*", "release/mine"].map(String::from)).unwrap();
    let granted = ["a/b", "release/1", "release/mine"].map(|name| own.grant(&RefName::branch(name)));
    assert_eq!(granted, [Some(true), Some(false), Some(true)]);
}

#[test]
fn the_shared_stack_takes_neither_mains_head_nor_a_name_that_is_no_path() {
    for name in ["HEAD", "ORIG_HEAD", "refs/bisect/bad", "refs/tags/../../config", "refs/tags/a.lock", "refs//a"] {
        assert_eq!(decide_shared_ref(&RefName::new(name), |_| true).decision, super::Decision::Blocked, "{name}");
    }
}
