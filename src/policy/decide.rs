//! (zone, change, facts) -> decision.

use super::{GitPart, OnEscape};
use serde::{Deserialize, Serialize};

/// The kind of place that a path leads to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Zone {
    Worktree,
    /// An inherited file, by the worktree's path.
    Inherited,
    /// The same, by the main checkout's path.
    InheritedAtMain,
    /// A path in main that the worktree has only a symlink to.
    Linked,
    PrivateFolder,
    /// The main checkout's path.
    Main,
    OtherWorktree,
    /// A checkout's `.git` file, or a repository nested in main.
    GitLink,
    Git(GitPart),
}

impl Zone {
    /// Whether the path is the worktree's, and leads straight to the same path on disk.
    pub fn is_in_worktree(self) -> bool {
        matches!(self, Self::Worktree | Self::Inherited)
    }

    /// Whether a change there lands in the worktree, by either checkout's path.
    pub fn lands_in_worktree(self) -> bool {
        self.is_in_worktree() || matches!(self, Self::Main | Self::InheritedAtMain)
    }

    /// Whether a change there lands in a file that is the worker's alone, and not git's.
    pub fn is_workers(self) -> bool {
        self.lands_in_worktree() || matches!(self, Self::Linked | Self::PrivateFolder)
    }
}

/// What a call would do to one path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Create,
    /// Its content, owner or extended attributes.
    Edit,
    Chmod,
    Touch,
    Remove,
    MakeDir,
    RemoveDir,
    /// It is the source of a rename.
    MoveOut,
    /// It is the destination of a rename.
    MoveIn,
}

/// What a decision may depend on. Each is asked only where it matters, since some are slow to find out.
pub trait Facts {
    fn on_escape(&self) -> OnEscape;
    fn exists(&self) -> bool;
    fn is_dir(&self) -> bool;
    fn is_lock(&self) -> bool;
    /// The `block` setting matches it.
    fn is_blocklisted(&self) -> bool;
    fn is_ignored(&self) -> bool;
    /// It was inherited, and git has since come to track it.
    fn is_tracked_now(&self) -> bool;
    /// A checkout lies at or beneath it.
    fn holds_a_checkout(&self) -> bool;
    /// It lies in a worktree that the worker made.
    fn in_own_worktree(&self) -> bool;
    fn made_by_this_process(&self) -> bool;
    fn made_by_this_worker(&self) -> bool;
    /// It stands for one of the worker's own branches.
    fn is_own_ref(&self) -> bool;
    fn holds_ref_lock(&self) -> bool;
    fn repository_is_shallow(&self) -> bool;
    fn repository_is_partial(&self) -> bool;
}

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
    PRIVATE_FOLDER "private-folder" Some("private"), "it lies in a private folder, so the worker changes a private copy";
    SHARED "shared-folder" Some("share"), "it lies in a folder that all workers share, which is not logged";
    MAIN "main-checkout" Some("on_escape"), "it lies in the main checkout, which no worker may change";
    BLOCKLIST "block-list" Some("block"), "it lies in the main checkout, at a path that the policy blocks";
    MAIN_UNLINK "main-unlink" None, "the main checkout's path shows the worker's own files, so removing one there would destroy the only copy";
    OTHER_WORKTREE "other-worktree" None, "it belongs to another worktree";
    CHECKOUT "holds-a-checkout" None, "a checkout lies there, and cannot be moved or removed";
    GIT_LINK "git-link" None, "it ties a checkout to its repository";
    GIT_OWN "git-own" None, "it is one of this worktree's own git files";
    GIT_FOREIGN "git-other-checkout" None, "it is a git file of another checkout";
    GIT_LAYOUT "git-layout" None, "the repository's structure depends on it";
    GIT_OBJECTS "git-objects" None, "all checkouts share the objects, which may be added but never changed or removed";
    OWN_BRANCH "own-branch" Some("own"), "the branch is the worker's own";
    OTHER_BRANCH "other-branch" Some("own"), "the branch is not the worker's own";
    UNLOCKED_REF "unlocked-ref" None, "a branch is removed through git, which holds its lock meanwhile";
    GIT_PRIVATE "git-private" None, "each worker has its own stash, tags, remote refs, config and hooks";
    PACKED_REFS "packed-refs" None, "all checkouts share packed-refs, and a worker may only drop its own refs from it";
    GIT_DEPTH "git-depth" None, "a shallow or partial fetch would change the history that all checkouts share";
    REFTABLE "reftable" None, "with reftable all refs share one table, which cannot be guarded ref by ref";
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Verdict {
    pub decision: Decision,
    pub rule: Rule,
}

impl Verdict {
    pub const fn new(decision: Decision, rule: Rule) -> Self {
        Self { decision, rule }
    }
}

const fn allowed(rule: Rule) -> Verdict {
    Verdict::new(Decision::Allowed, rule)
}

const fn private(rule: Rule) -> Verdict {
    Verdict::new(Decision::Private, rule)
}

const fn blocked(rule: Rule) -> Verdict {
    Verdict::new(Decision::Blocked, rule)
}

const fn allowed_if(condition: bool, rule: Rule) -> Verdict {
    if condition { allowed(rule) } else { blocked(rule) }
}

pub fn decide(zone: Zone, change: Change, facts: &impl Facts) -> Verdict {
    match zone {
        Zone::OtherWorktree => blocked(Rule::OTHER_WORKTREE),
        Zone::GitLink => blocked(Rule::GIT_LINK),
        Zone::Git(part) => under_git(part, change, facts),
        _ if matches!(change, Change::MoveOut | Change::MoveIn | Change::RemoveDir) && facts.holds_a_checkout() => {
            blocked(Rule::CHECKOUT)
        }
        Zone::Worktree => allowed(Rule::WORKTREE),
        Zone::Inherited if facts.is_tracked_now() => allowed(Rule::WORKTREE),
        // The last step of `mv MAIN/.env .env`.
        Zone::InheritedAtMain if change == Change::Remove && facts.made_by_this_process() => blocked(Rule::MAIN_UNLINK),
        Zone::Inherited | Zone::InheritedAtMain | Zone::Linked => private(Rule::INHERITED),
        Zone::PrivateFolder => private(Rule::PRIVATE_FOLDER),
        Zone::Main => at_main(change, facts),
    }
}

fn at_main(change: Change, facts: &impl Facts) -> Verdict {
    if facts.in_own_worktree() {
        allowed(Rule::WORKTREE)
    } else if facts.on_escape() == OnEscape::Block {
        blocked(Rule::MAIN)
    } else if facts.is_blocklisted() {
        blocked(Rule::BLOCKLIST)
    } else if change == Change::Remove && !facts.made_by_this_process() && !facts.is_ignored() {
        blocked(Rule::MAIN_UNLINK)
    } else {
        Verdict::new(Decision::Redirected, Rule::MAIN)
    }
}

fn under_git(part: GitPart, change: Change, facts: &impl Facts) -> Verdict {
    use Change::*;
    let takes_away = matches!(change, Remove | RemoveDir | MoveOut) && !facts.is_lock();
    let adds = || matches!(change, Create | MakeDir) || (change == MoveIn && !facts.exists());
    match part {
        GitPart::Frame if change == MakeDir => private(Rule::GIT_PRIVATE),
        GitPart::Hidden | GitPart::Frame | GitPart::ModulesLink => blocked(Rule::GIT_LAYOUT),
        GitPart::OwnLink => blocked(Rule::GIT_LINK),
        GitPart::Foreign => blocked(Rule::GIT_FOREIGN),
        GitPart::OwnHead | GitPart::Config | GitPart::Exclude if takes_away => blocked(Rule::GIT_LAYOUT),
        GitPart::Own | GitPart::OwnHead => allowed(Rule::GIT_OWN),
        GitPart::ObjectInfo => blocked(Rule::GIT_OBJECTS),
        GitPart::Promisor if !facts.repository_is_partial() => blocked(Rule::GIT_DEPTH),
        GitPart::Promisor => allowed_if(!takes_away || facts.made_by_this_worker(), Rule::GIT_OBJECTS),
        GitPart::Object => {
            allowed_if(adds() || change == Touch || (change == Chmod && facts.made_by_this_worker()), Rule::GIT_OBJECTS)
        }
        // Whoever made a folder of objects, other checkouts put theirs in it too.
        GitPart::ObjectScratch | GitPart::LfsScratch if change == MoveOut && facts.is_dir() => {
            blocked(Rule::GIT_OBJECTS)
        }
        GitPart::ObjectScratch => {
            allowed_if(adds() || change == Touch || facts.made_by_this_worker(), Rule::GIT_OBJECTS)
        }
        GitPart::LfsScratch => allowed(Rule::GIT_OBJECTS),
        // Git makes and prunes the folders of `fix/a` as it goes; an empty folder is nobody's branch.
        GitPart::Branch if matches!(change, MakeDir | RemoveDir) => allowed(Rule::OWN_BRANCH),
        GitPart::Branch | GitPart::RemoteRef
            if !matches!(change, MakeDir | RemoveDir) && !facts.is_dir() && facts.is_own_ref() =>
        {
            // Git renames a reflog aside, with no lock, when it renames a branch.
            let unlocked = change == Remove && takes_away && !facts.holds_ref_lock();
            if unlocked { blocked(Rule::UNLOCKED_REF) } else { allowed(Rule::OWN_BRANCH) }
        }
        GitPart::Branch => blocked(Rule::OTHER_BRANCH),
        GitPart::PackedRefs if change != MoveIn => blocked(Rule::PACKED_REFS),
        GitPart::Shallow => allowed_if(
            facts.repository_is_shallow() || (facts.is_lock() && facts.made_by_this_worker()),
            Rule::GIT_DEPTH,
        ),
        GitPart::Reftable => allowed(Rule::REFTABLE),
        GitPart::Stash
        | GitPart::RemoteRef
        | GitPart::OtherRef
        | GitPart::PackedRefs
        | GitPart::Config
        | GitPart::Exclude
        | GitPart::Overlaid
        | GitPart::Scratch => private(Rule::GIT_PRIVATE),
    }
}
