//! What becomes of a write, and by which rule.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Allowed,
    Private,
    Redirected,
    Blocked,
}

impl Decision {
    pub fn is_escape(self) -> bool {
        self >= Self::Redirected
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Private => "private",
            Self::Redirected => "redirected",
            Self::Blocked => "blocked",
        }
    }
}

/// Why a decision was taken. The names are in the log, so they never change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rule {
    pub name: &'static str,
    pub reason: &'static str,
    /// The setting that changes it.
    pub setting: Option<&'static str>,
}

macro_rules! rules {
    ($($constant:ident $name:literal $setting:expr, $reason:literal;)*) => {
        impl Rule {
            $(pub const $constant: Self = Self { name: $name, reason: $reason, setting: $setting };)*
            pub const ALL: &[Self] = &[$(Self::$constant),*];
        }
    };
}

rules! {
    WORKTREE "worktree" None, "it lies in the worker's own worktree";
    INHERITED "inherited" Some("inherit"), "it is inherited from the main checkout, so the worker changes a copy of its own";
    INHERITED_ADD "inherited-add" Some("inherit"), "it is inherited and may hold secrets, so `git add` takes it only by its name; have .gitignore name it again";
    PRIVATE_FOLDER "private-folder" Some("private"), "it lies in a private folder, so the worker changes a private copy";
    SHARED "shared-folder" Some("share"), "it lies in a folder that all workers share, which is not logged";
    MAIN "main-checkout" Some("on_escape"), "it lies in the main checkout, which no worker may change";
    MAIN_NATIVE "main-native" Some("native"), "it lies in the main checkout, and a write cannot be redirected to files that stay on the real disk";
    BLOCKLIST "block-list" Some("block"), "it lies in the main checkout, at a path that the policy blocks";
    MAIN_UNLINK "main-unlink" None, "the main checkout's path shows the worker's own files, so removing one there would destroy the only copy";
    MAIN_SUBMODULE "main-submodule" None, "it lies in a submodule that the worker has not checked out, so git would not see it";
    OTHER_WORKTREE "other-worktree" None, "it belongs to another worktree";
    PROTECTED "protected" Some("protect"), "it lies in a folder that the policy protects";
    HIDDEN "hidden" Some("hide"), "the policy hides that file, or one in that folder, from workers";
    CHECKOUT "holds-a-checkout" None, "a checkout lies there, and cannot be moved or removed";
    GIT_LINK "git-link" None, "it ties a checkout to its repository";
    GIT_OWN "git-own" None, "it is one of this worktree's own git files";
    GIT_FOREIGN "git-other-checkout" None, "it is a git file of another checkout";
    GIT_LAYOUT "git-layout" None, "the repository's structure depends on it";
    GIT_OBJECTS "git-objects" None, "all checkouts share the objects, which may be added but never changed or removed";
    OWN_BRANCH "own-branch" Some("own"), "the branch is the worker's own";
    OTHER_BRANCH "other-branch" Some("own"), "the branch is not the worker's own";
    UNLOCKED_REF "unlocked-ref" None, "a ref is removed through git, which holds its lock meanwhile";
    GIT_PRIVATE "git-private" None, "each worker has its own stash, tags, remote refs, config and hooks";
    PACKED_REFS "packed-refs" None, "all checkouts share packed-refs, and a worker may only drop its own refs from it";
    GIT_DEPTH "git-depth" None, "a shallow or partial fetch would change the history that all checkouts share";
    PUSH "push" None, "it drops no commit from a branch that is not the worker's own";
    PUSH_OTHER_BRANCH "push-other-branch" Some("own"), "it would rewind or delete a branch that is not the worker's own";
    PUSH_UNCHECKED "push-unchecked" Some("own"), "it is forced and skips git's hooks, so it could rewind a branch that is not the worker's own";
    REFTABLE "reftable" None, "all checkouts share the list of reftables, and a worker may only add to it, through git";
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Verdict {
    pub decision: Decision,
    pub rule: Rule,
}

impl Verdict {
    pub const fn allowed(rule: Rule) -> Self {
        Self { decision: Decision::Allowed, rule }
    }

    pub const fn private(rule: Rule) -> Self {
        Self { decision: Decision::Private, rule }
    }

    pub const fn redirected(rule: Rule) -> Self {
        Self { decision: Decision::Redirected, rule }
    }

    pub const fn blocked(rule: Rule) -> Self {
        Self { decision: Decision::Blocked, rule }
    }
}
