//! What is checked out. An index, and a move of a branch, make sense only on top of it.

use super::state::{Key, PathState};
use super::text::Text;
use crate::repo::{ObjectId, RefName};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// `None` if it is detached.
    pub branch: Option<Text>,
    /// `None` on a branch that has no commit yet.
    pub commit: Option<Text>,
}

/// What was checked out around a step that changed anything of git's.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Heads {
    pub before: Head,
    pub after: Head,
    /// The times of its first and its last such change, which order steps that ran side by side.
    pub first: i64,
    pub last: i64,
}

impl Head {
    pub fn key() -> Key {
        Key::of_ref(&RefName::new(&b"HEAD"[..]))
    }

    /// By a function that gives each ref's state.
    pub fn by(state_of: impl Fn(&Key) -> PathState) -> Self {
        let value =
            |key: &Key| if let PathState::Value(parts) = state_of(key) { parts.into_iter().next() } else { None };
        let own = value(&Self::key());
        let branch =
            own.as_ref().and_then(|own| own.bytes().strip_prefix(b"ref: ")).map(|name| Text::new(name.to_vec()));
        let mut head = Self { branch, commit: None };
        head.commit = head.branch_key().map_or(own, |key| value(&key));
        head
    }

    pub fn branch_key(&self) -> Option<Key> {
        Some(Key::of_ref(&RefName::new(self.branch.as_ref()?.bytes())))
    }

    pub fn commit_id(&self) -> Option<ObjectId> {
        ObjectId::parse(self.commit.as_ref()?.bytes())
    }

    /// `None` for a ref that is neither `HEAD` nor its branch.
    pub fn state_of(&self, key: &Key) -> Option<PathState> {
        let of_branch = || self.commit.clone().map_or(PathState::Absent, |commit| PathState::Value(vec![commit]));
        (*key == Self::key()).then(|| self.state()).or_else(|| (self.branch_key()? == *key).then(of_branch))
    }

    /// That of `HEAD` itself.
    pub fn state(&self) -> PathState {
        let symbolic = self.branch.as_ref().map(|name| Text::new([b"ref: ", name.bytes()].concat()));
        PathState::Value(symbolic.or_else(|| self.commit.clone()).into_iter().collect())
    }
}
