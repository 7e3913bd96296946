//! What becomes of a change to a ref, by its name.

use super::verdict::{Rule, Verdict};
use crate::repo::RefName;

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
